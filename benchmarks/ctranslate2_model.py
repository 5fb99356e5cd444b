"""A padless checkpoint as a CTranslate2 model, weight for weight."""

from pathlib import Path

import numpy as np
from ctranslate2.specs import TransformerSpec

from padless.checkpoint import Checkpoint
from padless.model.positions import sinusoids


def convert(saved: Checkpoint, folder: Path) -> None:
    """For pre-norm models with ReLU, sinusoids and tied embeddings. A token's name is its id."""
    weights, settings = saved.weights, saved.config.settings
    spec = TransformerSpec.from_config(
        (settings["encoder_layers"], settings["decoder_layers"]), settings["num_heads"]
    )

    def linear(part: object, *names: str) -> None:
        part.weight, part.bias = (
            np.concatenate([weights[f"{n}.{kind}"] for n in names]) for kind in ("weight", "bias")
        )

    def norm(part: object, name: str) -> None:
        part.gamma, part.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def sublayer(part: object, linears: list, name: str, *groups: str) -> None:
        norm(part.layer_norm, f"{name}_norm")
        for one, group in zip(linears, groups, strict=True):
            linear(one, *(f"{name}.{member}" for member in group.split()))

    for side, stack in ("encoder", spec.encoder), ("decoder", spec.decoder):
        stack.position_encodings.encodings = sinusoids(
            np, np.arange(1024, dtype=np.float32), settings["d_model"]
        )
        norm(stack.layer_norm, f"{side}.final_norm")
        for number, layer in enumerate(stack.layer):
            name, own, forward = f"{side}.layers.{number}", layer.self_attention, layer.ffn
            sublayer(own, own.linear, f"{name}.attention", "query key value", "out")
            sublayer(
                forward, [forward.linear_0, forward.linear_1], f"{name}.feed_forward", "expand", "contract"
            )
            if side == "decoder":
                sublayer(
                    layer.attention,
                    layer.attention.linear,
                    f"{name}.cross_attention",
                    "query",
                    "key value",
                    "out",
                )
    for part in spec.encoder.embeddings[0], spec.decoder.embeddings, spec.decoder.projection:
        part.weight = weights["embedding.tokens.weight"]

    names = [str(token) for token in range(settings["vocab_size"])]
    spec.register_source_vocabulary(names)
    spec.register_target_vocabulary(names)
    config, special = spec.config, {role: str(token) for role, token in saved.config.special_tokens.items()}
    config.unk_token, config.eos_token, config.add_source_eos = special["padding"], special["end"], True
    config.bos_token = config.decoder_start_token = special["start"]
    spec.validate()
    spec.optimize("int8")
    folder.mkdir(parents=True, exist_ok=True)
    spec.save(str(folder))
