"""The Transformer's order of operations, written once for PyTorch, Keras and NumPy.

Each function takes a layer and calls its parts, whose types are in `protocols`. The same lines run on a
padded batch (batch, length, width), on a packed one (tokens, width) and on one cached step: see `layouts`.
"""

from padless.errors import PadlessError
from padless.model import protocols as p
from padless.model.cache import Cache
from padless.model.layouts import Layout, MaskOrLayout, as_layout
from padless.model.ops import T


def embed(layer: p.Embedding[T], ids: T, positions: T, types: T | None) -> T:
    x = layer.tokens(ids)
    if layer.settings.scaled:
        x = x * layer.settings.d_model**0.5
    if layer.positions is not None:
        x = x + layer.positions(positions)
    if layer.types is not None:
        x = x + layer.types(ids * 0 if types is None else types)
    if layer.norm is not None:
        x = layer.norm(x)
    return layer.dropout(x)


def attention(
    layer: p.Attention[T], query: T, key: T | None, value: T | None, layout: Layout, causal: bool
) -> T:
    """`key` defaults to `query`, and `value` to `key`."""
    key = query if key is None else key
    value = key if value is None else value
    queries = layer.query(query)
    keys, values = (None, None) if layout.holds_keys else (layer.key(key), layer.value(value))
    return layer.out(layer.attend(queries, keys, values, layout=layout, causal=causal))


def feed_forward(layer: p.FeedForward[T], x: T) -> T:
    hidden = layer.expand(x)  # with its activation
    if layer.gate is not None:
        hidden = hidden * layer.gate(x)
    return layer.contract(hidden)


def residual(layer: p.Layer[T], x: T, sublayer: p.Map[T], norm: p.Map[T]) -> T:
    """The paper's "Add & Norm". `add` applies dropout to the sublayer's output."""
    if layer.settings.norm_first:
        return layer.add(x, sublayer(norm(x)))
    return norm(layer.add(x, sublayer(x)))


def encoder_layer(layer: p.Layer[T], x: T, mask: MaskOrLayout[T]) -> T:
    x = residual(layer, x, lambda h: layer.attention(h, mask=mask), layer.attention_norm)
    return residual(layer, x, layer.feed_forward, layer.feed_forward_norm)


def decoder_layer(
    layer: p.DecoderLayer[T],
    x: T,
    memory: T | None,
    target_mask: MaskOrLayout[T],
    memory_mask: MaskOrLayout[T],
) -> T:
    x = residual(layer, x, lambda h: layer.attention(h, mask=target_mask, causal=True), layer.attention_norm)
    if memory is not None or (isinstance(memory_mask, Layout) and memory_mask.holds_keys):
        cross_attention, norm = _cross_attention(layer)
        x = residual(layer, x, lambda h: cross_attention(h, memory, mask=memory_mask), norm)
    return residual(layer, x, layer.feed_forward, layer.feed_forward_norm)


def encoder(stack: p.Encoder[T], x: T, mask: MaskOrLayout[T]) -> T:
    for layer in stack.layers:
        x = layer(x, mask=mask)
    return x if stack.final_norm is None else stack.final_norm(x)


def decoder(
    stack: p.Decoder[T], x: T, memory: T | None, target_mask: MaskOrLayout[T], memory_mask: MaskOrLayout[T]
) -> T:
    for layer in stack.layers:
        x = layer(x, memory, target_mask=target_mask, memory_mask=memory_mask)
    return x if stack.final_norm is None else stack.final_norm(x)


def remember_memory(stack: p.Decoder[T], memory: T, cache: Layout) -> None:
    """Write the keys and values of a packed memory (tokens, width) to a cache's fresh cells."""
    for layer in stack.layers:
        cross_attention, _ = _cross_attention(layer)
        cross_attention.attend.remember(cache, cross_attention.key(memory), cross_attention.value(memory))


def decoder_step(stack: p.Decoder[T], newest: T, cache: Cache) -> T:
    """The output for each row's newest token, (rows, width). The earlier tokens are in the cache."""
    cache.target.extend()
    return stack(newest, None, target_mask=cache.target, memory_mask=cache.memory)


def encode(model: p.Transformer[T], source: T, mask: MaskOrLayout[T], positions: T | None = None) -> T:
    return model.encoder(model.embedding(source, positions), mask=mask)


def decode(
    model: p.Transformer[T],
    target: T,
    memory: T | None,
    target_mask: MaskOrLayout[T],
    memory_mask: MaskOrLayout[T],
    positions: T | None = None,
) -> T:
    x = target_embedding(model)(target, positions)
    return model.decoder(x, memory, target_mask=target_mask, memory_mask=memory_mask)


def transformer(
    model: p.Transformer[T],
    source: T,
    target: T,
    source_mask: MaskOrLayout[T],
    target_mask: MaskOrLayout[T],
    memory_mask: MaskOrLayout[T],
) -> T:
    """Logits for the token after each target token."""
    memory = encode(model, source, source_mask)
    return model.output_table.scores(decode(model, target, memory, target_mask, memory_mask))


def text_encoder(
    model: p.TextEncoder[T], ids: T, mask: MaskOrLayout[T], positions: T | None = None, types: T | None = None
) -> T:
    """A vector for each text or each token; or, with a head, a logit for each label."""
    x = model.encoder(model.embedding(ids, positions, types), mask=mask)
    if model.pool is not None:
        x = model.pool(x, layout=as_layout(mask))
    if model.settings.output_width is not None:
        x = x[:, : model.settings.output_width]
    if model.pooler is not None:
        x = model.pooler(x)
    return x if model.head is None else model.head(model.dropout(x))


def series_encoder(
    model: p.SeriesEncoder[T], patches: T, history: T, positions: T, layout: Layout | None
) -> tuple[T, T]:
    """A linear forecast from the history, and what the encoder makes of its patches."""
    x = model.encoder(model.dropout(model.patch(patches) + model.positions(positions)), mask=layout)
    return model.linear(history), model.head(model.dropout(model.pooler(model.flatten(x))))


def target_embedding(model: p.Transformer[T]) -> p.Embedding[T]:
    return model.embedding if model.target_embedding is None else model.target_embedding


def _cross_attention(layer: p.DecoderLayer[T]) -> tuple[p.Attention[T], p.Map[T]]:
    if layer.cross_attention is None or layer.cross_attention_norm is None:
        raise PadlessError("this decoder was built with cross_attention=False, so it takes no memory")
    return layer.cross_attention, layer.cross_attention_norm
