"""The Transformer's order of operations, once, for every framework, layout and precision.

Each function takes a layer and calls the parts it declares. Masks go to `attend` untouched, so the same
lines run on padded batches (batch, length, width), on packed ones (tokens, width) and on one cached step.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from padless.core.ops import Tensor

Layer = Any
Mask = Any

CACHED: Any = object()  # in place of a memory whose keys and values the cache already holds


@dataclass
class Watched:
    """In place of a mask: asks each `attend` that gets it to note its attention weights."""

    mask: Mask
    weights: list[Tensor] = field(default_factory=list)


def embed(layer: Layer, ids: Tensor, positions: Tensor, types: Tensor) -> Tensor:
    x = layer.tokens(ids)
    if layer.settings.scaled:
        x = x * layer.settings.d_model**0.5
    if layer.positions is not None:
        x = x + layer.positions(positions)
    if layer.types is not None:
        x = x + layer.types(ids * 0 if types is None else types)
    return layer.dropout(x if layer.norm is None else layer.norm(x))


def attention(layer: Layer, query: Tensor, key: Tensor, value: Tensor, mask: Mask, causal: bool) -> Tensor:
    """`key` defaults to `query`, and `value` to `key`."""
    key = query if key is None else key
    value = key if value is None else value
    keys, values = (None, None) if key is CACHED else (layer.key(key), layer.value(value))
    return layer.out(layer.attend(layer.query(query), keys, values, mask=mask, causal=causal))


def feed_forward(layer: Layer, x: Tensor) -> Tensor:
    hidden = layer.expand(x)  # with its activation
    if layer.gate is not None:
        hidden = hidden * layer.gate(x)
    return layer.contract(hidden)


def residual(layer: Layer, x: Tensor, branch: Callable[[Tensor], Tensor], norm: Layer) -> Tensor:
    """The paper's "Add & Norm". `add` applies dropout to the branch."""
    if layer.settings.norm_first:
        return layer.add(x, branch(norm(x)))
    return norm(layer.add(x, branch(x)))


def encoder_layer(layer: Layer, x: Tensor, mask: Mask) -> Tensor:
    x = residual(layer, x, lambda h: layer.attention(h, mask=mask), layer.attention_norm)
    return residual(layer, x, layer.feed_forward, layer.feed_forward_norm)


def decoder_layer(layer: Layer, x: Tensor, memory: Tensor, target_mask: Mask, memory_mask: Mask) -> Tensor:
    x = residual(layer, x, lambda h: layer.attention(h, mask=target_mask, causal=True), layer.attention_norm)
    if memory is not None:
        if layer.cross_attention is None:
            raise ValueError("this decoder was built with cross_attention=False, so it takes no memory")
        x = residual(
            layer, x, lambda h: layer.cross_attention(h, memory, mask=memory_mask), layer.cross_attention_norm
        )
    return residual(layer, x, layer.feed_forward, layer.feed_forward_norm)


def stack(layers: Any, final_norm: Layer, x: Tensor, *inputs: Tensor, **masks: Mask) -> Tensor:
    """An encoder or a decoder. Only one that norms first has a `final_norm`."""
    for layer in layers:
        x = layer(x, *inputs, **masks)
    return x if final_norm is None else final_norm(x)


def encode(model: Layer, source: Tensor, mask: Mask, positions: Tensor = None) -> Tensor:
    return model.encoder(model.embedding(source, positions), mask=mask)


def decode(
    model: Layer,
    target: Tensor,
    memory: Tensor,
    target_mask: Mask,
    memory_mask: Mask,
    positions: Tensor = None,
) -> Tensor:
    x = target_embedding(model)(target, positions)
    return model.decoder(x, memory, target_mask=target_mask, memory_mask=memory_mask)


def target_embedding(model: Layer) -> Layer:
    return model.embedding if model.target_embedding is None else model.target_embedding


def output_table(model: Layer) -> Layer:
    """The table whose rows score the next token."""
    return target_embedding(model).tokens if model.output_tokens is None else model.output_tokens


def transformer(model: Layer, source: Tensor, target: Tensor, masks: tuple[Mask, Mask, Mask]) -> Tensor:
    """Logits for the token after each target token. `masks` are for encoder, decoder and cross."""
    source_mask, target_mask, memory_mask = masks
    memory = encode(model, source, source_mask)
    return output_table(model).scores(decode(model, target, memory, target_mask, memory_mask))


def text_encoder(
    model: Layer, ids: Tensor, mask: Mask, positions: Tensor = None, types: Tensor = None
) -> Tensor:
    """A vector for each text or each token; or, with a head, a logit for each label."""
    x = model.encoder(model.embedding(ids, positions, types), mask=mask)
    if model.pool is not None:
        x = model.pool(x, mask=mask)
    if model.settings.output_width is not None:
        x = x[:, : model.settings.output_width]
    if model.pooler is not None:
        x = model.pooler(x)
    return x if model.head is None else model.head(model.dropout(x))


def series_encoder(
    model: Layer, patches: Tensor, history: Tensor, positions: Tensor, mask: Mask
) -> tuple[Tensor, Tensor]:
    """A linear forecast from the history, and what the encoder makes of its patches."""
    x = model.encoder(model.dropout(model.patch(patches) + model.positions(positions)), mask=mask)
    return model.linear(history), model.head(model.dropout(model.pooler(model.flatten(x))))
