"""The kernels against NumPy in float64. As a script it needs neither PyTorch nor pytest, so it runs anywhere.

It runs the checks named on the command line, or else all, and prints which instructions were used.
"""

import sys
from functools import partial

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from padless.checkpoint import Checkpoint, Config
from padless.kernels import attention, cached_attention, norm, processor, top
from padless.kernels.linear import linear, pack, quantised
from padless.kernels.steps import NARROW_SUMS, WEIGHT_OFFSET
from padless.model.layouts import PackedLayout
from padless.model.settings import EncoderSettings
from padless.numpy.layers import Encoder
from padless.numpy.weights import Weights

TOLERANCE = {"float32": 1e-6, "int16": 2e-4, "bfloat16": 5e-3, "int8": 2e-2}  # of the largest possible sum
OFFSETS = np.array([0, 1, 38, 54, 61])

FLAT = np.kron([1, 1, 1, -1], [1, 1, 1, -1])  # still of one size once its columns are turned
AWKWARD_ROWS = {
    "normal": lambda noise: noise,
    "outliers": lambda noise: noise * np.where(np.abs(noise) > 2.5, 1e4, 1),
    "constant": np.ones_like,
    "signs": np.sign,
    "flat": lambda noise: np.resize(FLAT, noise.shape[1]) * np.sign(noise[:, :1]),
    "one column": lambda noise: noise * (np.arange(noise.shape[1]) == 0),
    "one pair when turned": lambda noise: np.resize([1.0, 0.0], noise.shape[1]) * noise[:, :1],
    "tiny": lambda noise: noise * 1e-25,
    "huge": lambda noise: noise * 1e14,
}


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def stored_integers(x, precision, is_weight):
    """What the kernels multiply, as int64, without the offset and the start words."""
    stored, scales = quantised(x, precision, is_weight=is_weight)
    width = x.shape[1] + -x.shape[1] % (32 if precision == "int8" else 16)
    if precision == "int8" and is_weight:
        stored = (stored.view(np.uint8) - np.uint8(WEIGHT_OFFSET)).view(np.int8)
    elif precision == "int8" and NARROW_SUMS:
        stored = stored[:, np.arange(width) // 32 * 36 + np.arange(width) % 32]
    return stored[:, :width].astype(np.int64), scales


def product(x, weight, bias, precision):
    out = np.full((len(x), len(weight)), np.nan, np.float32)
    return linear(quantised(x, precision), pack(weight, bias, precision), out)


def plain_attention(query, key, value, heads, causal=False):
    query, key, value = (x.reshape(len(x), heads, -1).swapaxes(0, 1) for x in (query, key, value))
    weights = np.exp(query.astype(np.float64) @ key.swapaxes(1, 2) / query.shape[2] ** 0.5)
    weights = np.tril(weights) if causal else weights
    return np.hstack(weights @ value / weights.sum(2, keepdims=True))


def plain_packed_attention(query, key, value, heads, causal=False):
    sequences = zip(*(np.split(x, OFFSETS[1:-1]) for x in (query, key, value)), strict=True)
    return np.vstack([plain_attention(*sequence, heads, causal) for sequence in sequences])


def plain_norm(x, weight, bias):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * weight + bias


def check_products(precision):
    """Every number of rows that a tile can be left with, and then several blocks of rows."""
    shapes = [(rows, 11 * rows + 5, 140 - 10 * rows) for rows in range(1, 14)] + [(250, 1100, 17)]
    for rows, inputs, outputs in shapes:
        x, weight, bias = randn(rows, inputs), randn(outputs, inputs), randn(outputs)
        size = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(weight, axis=1))
        found, expected = product(x, weight, bias, precision), x.astype(np.float64) @ weight.T + bias
        assert_allclose(found / size, expected / size, atol=TOLERANCE[precision])
        assert_array_equal(product(x[-1:], weight, bias, precision), found[-1:])


def check_overflow(precision):
    """A sum is largest where a row meets itself or its negative."""
    for width in 1, 33, 64, 200, 30_001:
        x = np.vstack([make(randn(1, width)) for make in AWKWARD_ROWS.values()]).astype(np.float32)
        weight = np.vstack([x, -x])
        left, left_scales = stored_integers(x, precision, is_weight=False)
        right, right_scales = stored_integers(weight, precision, is_weight=True)
        expected = (left @ right.T) * left_scales.astype(np.float64) * right_scales.T
        assert_allclose(product(x, weight, None, precision), expected, rtol=1e-6, atol=1e-29)


def check_norm():
    for rows, width in (1, 3), (9, 16), (20, 75):
        (x, update), (weight, bias) = randn(2, rows, width) + 2, randn(2, width)
        summed, out = np.empty((2, rows, width), np.float32)
        norm.add_norm(x, update, 0.0, 0, weight, bias, 1e-5, True, summed, out, 0, 1)
        assert_array_equal(summed, x + update)
        assert_allclose(out, plain_norm(summed.astype(np.float64), weight, bias), atol=2e-5)


def check_packed_attention():
    for heads, width, causal in (1, 5, False), (3, 24, True), (2, 64, False):
        given = randn(3, OFFSETS[-1], heads * width)
        rules = width, width**-0.5, attention.EVERYTHING, 0 if causal else attention.EVERYTHING
        out = np.empty_like(given[0])
        attention.attend(*given, OFFSETS, OFFSETS, *rules, attention.NO_BIASES, out, 0, 1)
        assert_allclose(out, plain_packed_attention(*given, heads, causal), atol=2e-5)


def check_cached_attention():
    """The cache holds bfloat16, and its cells are in no order."""
    heads, width, lengths = 2, 24, np.array([1, 6, 35])
    query, (key, value) = randn(3, heads * width), randn(2, 3 * 35, heads * width)
    cells = np.random.default_rng(0).permutation(len(key)).astype(np.int32)
    stores, out = np.zeros((1, len(key), 2 * heads * width), np.uint16), np.empty_like(query)
    cached_attention.remember(key, value, cells, stores, 0, 0, 1)
    kept = (stores[0].astype(np.uint32) << 16).view(np.float32)
    assert_allclose(kept[cells], np.hstack([key, value]), rtol=2**-8)
    table, rules = cells.reshape(3, 35), (width**-0.5, attention.EVERYTHING, attention.NO_BIASES)
    cached_attention.attention_for(width)(query, stores, 0, table, lengths, *rules, out, 0, 1)
    for row, length in enumerate(lengths):
        expected = plain_attention(query[[row]], *np.hsplit(kept[table[row, :length]], 2), heads)
        assert_allclose(out[[row]], expected, atol=2e-5)


def check_top():
    logits, banned = 3 * randn(5, 320), np.array([0, 3])
    logits[:, 300:], logits[0, 3] = -np.inf, 20
    expected = logits - np.log(np.exp(logits.astype(np.float64)).sum(1, keepdims=True))
    expected[:, banned] = -np.inf
    for count in 1, 4, 20:
        scores, ids = np.empty((5, count), np.float32), np.empty((5, count), np.int64)
        top.top_of_log_softmax(logits.copy(), banned, True, scores, ids, 0, 1)
        assert_array_equal(ids, np.argsort(-expected)[:, :count])
        assert_allclose(scores, np.take_along_axis(expected, ids, 1), atol=2e-5)


def check_replay():
    """An encoder of one layer, large enough for two threads to share each product."""
    width, heads, random = 64, 4, np.random.default_rng(0)
    maps = [f"attention.{name}" for name in ("query", "key", "value", "out")]
    maps += ["feed_forward.expand", "feed_forward.contract"]
    shapes = dict.fromkeys(maps, (width, width)) | {"attention_norm": width, "feed_forward_norm": width}
    shapes |= {"feed_forward.expand": (2 * width, width), "feed_forward.contract": (width, 2 * width)}
    arrays = {}
    for name, shape in shapes.items():
        weight = random.standard_normal(shape, np.float32) / 8
        arrays[f"layers.0.{name}.weight"] = weight
        arrays[f"layers.0.{name}.bias"] = random.standard_normal(len(weight), np.float32)

    def affine(name):
        return arrays[f"layers.0.{name}.weight"].astype(np.float64), arrays[f"layers.0.{name}.bias"]

    def mapped(name, x):
        weight, bias = affine(name)
        return x @ weight.T + bias

    x = randn(OFFSETS[-1], width)
    mixed = plain_packed_attention(*(mapped(name, x) for name in maps[:3]), heads)
    middle = plain_norm(x + mapped("attention.out", mixed), *affine("attention_norm"))
    update = mapped("feed_forward.contract", mapped("feed_forward.expand", middle).clip(min=0))
    expected = plain_norm(middle + update, *affine("feed_forward_norm"))

    saved, layout = Checkpoint(Config(kind="", settings={}), arrays), PackedLayout(OFFSETS, OFFSETS)
    settings = EncoderSettings(num_layers=1, d_model=width, num_heads=heads, d_ff=2 * width)
    alone, shared = (Encoder(Weights(saved, "the model", "float32", count), settings) for count in (1, 2))
    first = alone(x, mask=layout)
    assert_allclose(first, expected, atol=2e-5)
    for _ in range(50):
        assert_array_equal(shared(x, mask=layout), first)
    assert all(one.fewest_rows_to_share <= len(x) for one in shared.recordings.values())


CHECKS = {
    **{precision: partial(check_products, precision) for precision in TOLERANCE},
    **{f"{precision}-overflow": partial(check_overflow, precision) for precision in ("int8", "int16")},
    "norm": check_norm,
    "attention": check_packed_attention,
    "cached-attention": check_cached_attention,
    "top": check_top,
    "replay": check_replay,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CHECKS:
        CHECKS[name]()
    print(processor.integer_instructions())
