"""A Hugging Face checkpoint as a padless one, by its family's plan."""

import re
from dataclasses import asdict

import numpy as np

from padless import checkpoint
from padless.checkpoint import KINDS, Checkpoint, Config, damaged
from padless.pretrained.families import make_plan
from padless.pretrained.files import Files
from padless.pretrained.keys import Json
from padless.pretrained.plan import Plan, Weights
from padless.pretrained.weights import read_weights

OTHER_SPELLINGS = {
    r"LayerNorm\.gamma$": "LayerNorm.weight",
    r"LayerNorm\.beta$": "LayerNorm.bias",
    r"^(en|de)coder\.embed_tokens": "shared",
}


def convert(files: Files) -> Checkpoint:
    theirs = files.parse(checkpoint.CONFIG, Json)
    if "padless_format" in theirs:
        return _ours_from_the_hub(files)
    plan = make_plan(files, theirs)
    vocabulary = plan.vocabulary
    config = Config(
        kind=plan.kind,
        settings=asdict(KINDS[plan.kind](**plan.settings)),
        special_tokens={
            "padding": vocabulary.padding_id,
            "start": vocabulary.start_id,
            "end": vocabulary.end_id,
        },
        has_target_tokenizer=vocabulary.target_file is not None,
        task=plan.task,
        training={"imported_from": files.name} | ({"commit": files.hub.commit} if files.hub else {}),
    )
    target = vocabulary.target_file.text() if vocabulary.target_file else None
    return Checkpoint(config, _weights(files, plan), vocabulary.file.text(), target)


def _weights(files: Files, plan: Plan) -> Weights:
    """Those in float32 stay views of the mapped file."""
    theirs = {_plain_name(name, plan.prefix): weight for name, weight in read_weights(files).items()}
    ours = {}
    for our_part, their_part in plan.each_part():
        if f"{their_part}.weight" not in theirs:
            raise damaged(files.name, f"it has no floating-point weights for {their_part}")
        for kind in "weight", "bias":
            if (weight := theirs.get(f"{their_part}.{kind}")) is not None:
                ours[f"{our_part}.{kind}"] = np.require(weight, np.float32, ["C_CONTIGUOUS", "ALIGNED"])
    # The norms are small enough to read now, and they show a download that broke off.
    for name, weight in ours.items():
        if name.endswith("norm.weight") and not (weight.any() and np.isfinite(weight).all()):
            raise damaged(files.name, f"{name} is all zeros, or not finite")
    for edit in plan.edits:
        edit(ours, theirs)
    return ours


def _plain_name(name: str, prefix: str) -> str:
    name = name.removeprefix(prefix)
    for pattern, plain in OTHER_SPELLINGS.items():
        name = re.sub(pattern, plain, name)
    return name


def _ours_from_the_hub(files: Files) -> Checkpoint:
    for name in checkpoint.FILES:
        files.find(name)
    return checkpoint.read(files.need(checkpoint.CONFIG).parent)
