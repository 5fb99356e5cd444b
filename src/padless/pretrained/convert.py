"""A Hugging Face checkpoint, by its family's table, as a padless one."""

import re
from dataclasses import asdict
from typing import Any

import numpy as np

from padless.core import checkpoint
from padless.core.checkpoint import KINDS, Checkpoint, Config, damaged
from padless.core.errors import PadlessError
from padless.pretrained import encoders, generators
from padless.pretrained.families import ASSUMED, FAMILIES, Family
from padless.pretrained.files import Files
from padless.pretrained.vocabularies import read_tokenizer
from padless.pretrained.weights import read_weights

OTHER_SPELLINGS = {
    r"LayerNorm\.gamma$": "LayerNorm.weight",
    r"LayerNorm\.beta$": "LayerNorm.bias",
    r"^(en|de)coder\.embed_tokens": "shared",
}


def convert(files: Files) -> Checkpoint:
    files.need("config.json")
    theirs = files.json("config.json")
    if "padless_format" in theirs:
        return _ours_from_the_hub(files)
    family = FAMILIES.get(str(theirs.get("model_type")))
    if family is None:
        raise PadlessError(
            f"{files.name} is a {theirs.get('model_type', 'model of no known type')!r} model. "
            f"padless opens {', '.join(FAMILIES)}."
        )
    for key, value in ASSUMED.items():
        if theirs.get(key, value) != value:
            raise PadlessError(
                f"{files.name} has {key}={theirs[key]!r:.60}, and padless opens only {value!r}."
            )
    try:
        return _convert(files, family, theirs)
    except (KeyError, TypeError) as error:
        raise damaged(files.name, f"{error} is missing or wrong") from None


def _convert(files: Files, family: Family, theirs: dict[str, Any]) -> Checkpoint:
    settings = family.fixed | {ours: theirs[key] for ours, key in family.settings.items() if key in theirs}
    settings["activation"] = settings["activation"].replace("swish", "silu")
    settings |= {
        "vocab_size": theirs["vocab_size"],
        "padding_id": theirs.get("pad_token_id") or 0,
        "positions": "learned",
        "max_length": theirs["max_position_embeddings"],
    }
    KINDS[family.kind](**settings)  # what is impossible is refused before the weights are fetched
    saved = Checkpoint(
        Config(kind=family.kind, settings=settings, training={"imported_from": files.name}), {}
    )
    read_tokenizer(files, theirs, saved)
    head = encoders.describe(files, family, theirs, saved) if family.kind == "TextEncoder" else {}

    found = {_plain_name(name, family): weight for name, weight in read_weights(files).items()}
    for ours, their in (family.names | head).items():
        for number in range(settings[f"{ours.split('.')[0]}_layers"] if "#" in ours else 1):
            our_part, their_part = ours.replace("#", str(number)), their.replace("#", str(number))
            for kind in "weight", "bias":
                if kind == "weight" or f"{their_part}.bias" in found:
                    saved.weights[f"{our_part}.{kind}"] = np.asarray(
                        found[f"{their_part}.{kind}"], np.float32
                    )
            if our_part.endswith("positions"):
                table = saved.weights[f"{our_part}.weight"][family.unused_positions :]
                saved.weights[f"{our_part}.weight"], settings["max_length"] = table, len(table)
    if family.kind == "Transformer":
        generators.describe(files, theirs, found, saved)
    saved.config.settings = asdict(saved.settings)
    return saved


def _plain_name(name: str, family: Family) -> str:
    name = name.removeprefix(family.prefix)
    for pattern, plain in OTHER_SPELLINGS.items():
        name = re.sub(pattern, plain, name)
    return name


def _ours_from_the_hub(files: Files) -> Checkpoint:
    for name in checkpoint.FILES:
        files.find(name)
    return checkpoint.read(files.need(checkpoint.CONFIG).parent)
