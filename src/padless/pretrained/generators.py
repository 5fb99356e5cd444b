"""What an imported encoder-decoder needs beyond its table: its generation settings, and Marian's quirks."""

from typing import Any

import numpy as np

from padless.core.checkpoint import Checkpoint
from padless.core.errors import PadlessError
from padless.core.ops import NUMPY
from padless.core.positions import sinusoids
from padless.pretrained.files import Files
from padless.pretrained.generation import read_generation, translator_task


def describe(files: Files, theirs: dict[str, Any], found: dict[str, np.ndarray], saved: Checkpoint) -> None:
    settings, weights = saved.config.settings, saved.weights
    for size in "ffn_dim", "attention_heads":
        if theirs[f"encoder_{size}"] != theirs[f"decoder_{size}"]:
            raise PadlessError(f"{files.name}'s encoder and decoder differ in {size}, which padless's cannot")
    if "Classification" in "".join(theirs.get("architectures") or []) or not theirs.get(
        "tie_word_embeddings", True
    ):
        raise PadlessError(
            f"{files.name} has a head of its own; padless opens BART and Marian only to generate text"
        )
    is_marian = theirs["model_type"] == "marian"
    bias = np.asarray(found.get("final_logits_bias", np.zeros(settings["vocab_size"])), np.float32).ravel()
    weights["embedding.tokens.bias" if is_marian else "target_embedding.tokens.bias"] = bias

    wishes, special = read_generation(files, theirs), saved.config.special_tokens
    start = wishes.decoder_start_token_id
    special["start"] = theirs["decoder_start_token_id"] if start is None else start
    saved.config.task = translator_task(wishes, settings, special["end"], files.name)
    if is_marian:
        saved.config.task["sentence_rules"] = files.json("tokenizer_config.json").get("source_lang") or "en"
        _mend_marian(saved)


def _mend_marian(saved: Checkpoint) -> None:
    settings, weights = saved.config.settings, saved.weights
    # Its sinusoids have all the sines first.
    table = sinusoids(NUMPY, np.arange(settings["max_length"], dtype=np.float64), settings["d_model"])
    weights["embedding.positions.weight"] = np.hstack([table[:, 0::2], table[:, 1::2]]).astype(np.float32)
    # It starts its output with the padding token, which padless would mask. A copy of it starts instead.
    start = saved.config.special_tokens["start"]
    tokens = weights["embedding.tokens.weight"]
    weights["embedding.tokens.weight"] = np.vstack([tokens, tokens[start]])
    weights["embedding.tokens.bias"] = np.append(weights["embedding.tokens.bias"], np.float32(-1e4))
    saved.config.special_tokens["start"], settings["vocab_size"] = len(tokens), len(tokens) + 1
