"""The bare PyTorch layers beside torch.nn's, in float32, with dropout in the same places."""

import time
import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median

import torch
from torch import nn

import padless.torch as pt
from benchmarks import measure
from benchmarks.nn_transformer import drop_out_residuals_only

KINDS = "attention", "encoder", "decoder"
LAYERS, HEAD_WIDTH, SECONDS = 2, 64, 0.25
# Width, batch, longest length, and whether lengths are mixed: from an eighth of the longest up to it.
SIZES = [
    (128, 1, 8, False),
    (512, 1, 8, False),
    (128, 1, 64, False),
    (512, 1, 128, False),
    (128, 64, 32, False),
    (512, 16, 64, False),
    (256, 2, 512, False),
    (128, 1, 4096, False),
    (128, 4, 8, True),
    (128, 64, 32, True),
    (512, 16, 64, True),
    (256, 4, 512, True),
    (128, 2, 4096, True),
]


def contenders(kind: str, width: int, x: torch.Tensor, mask: torch.Tensor | None) -> list[tuple]:
    """Each is a module and its call. Ours comes first."""
    heads, hidden = width // HEAD_WIDTH, None if mask is None else ~mask
    shape, like = (width, heads, 4 * width), {"batch_first": True}
    if kind == "attention":
        ours, theirs = pt.MultiHeadAttention(width, heads), nn.MultiheadAttention(width, heads, **like)
        return [
            (ours, lambda: ours(x, mask=mask)),
            (theirs, lambda: theirs(x, x, x, hidden, need_weights=False)[0]),
        ]
    if kind == "encoder":
        ours, theirs = (
            pt.Encoder(LAYERS, *shape),
            nn.TransformerEncoder(nn.TransformerEncoderLayer(*shape, **like), LAYERS),
        )
        drop_out_residuals_only(theirs)
        return [(ours, lambda: ours(x, mask)), (theirs, lambda: theirs(x, src_key_padding_mask=hidden))]
    ours, theirs = (
        pt.Decoder(LAYERS, *shape),
        nn.TransformerDecoder(nn.TransformerDecoderLayer(*shape, **like), LAYERS),
    )
    drop_out_residuals_only(theirs)
    # Padding comes last, so the causal rule hides it, and torch.nn is spared a slower mask.
    later, memory = nn.Transformer.generate_square_subsequent_mask(x.shape[1]), x.flip(-1).detach()
    return [
        (ours, lambda: ours(x, memory, mask, mask)),
        (theirs, lambda: theirs(x, memory, later, memory_key_padding_mask=hidden, tgt_is_causal=True)),
    ]


def step(module: nn.Module, call: Callable, training: bool) -> Callable[[], float]:
    module.train(training)

    def seconds() -> float:
        with torch.inference_mode(not training):
            began = time.perf_counter()
            y = call()
            if training:
                y.backward(y.detach())
            took = time.perf_counter() - began
        module.zero_grad()
        return took

    return seconds


def race(timers: list[Callable[[], float]]) -> list[float]:
    """Median seconds, taking turns after one round to warm up."""
    rounds = max(3, round(SECONDS / sum([[timer() for timer in timers] for _ in range(2)][1])))
    return [
        median(turns) for turns in zip(*([timer() for timer in timers] for _ in range(rounds)), strict=True)
    ]


def run(data: Path) -> dict:
    warnings.simplefilter("ignore")  # torch.nn calls its nested tensors a prototype
    rows = []
    for kind, (width, batch, length, mixed), training in product(KINDS, SIZES, (False, True)):
        lengths = torch.linspace(length, length // 8 if mixed else length, batch).round()
        mask = torch.arange(length) < lengths[:, None] if mixed else None
        x = torch.randn(batch, length, width, requires_grad=training)
        size = f"width {width}, {batch} x {length}{', mixed' if mixed else ''}"
        if not measure.WANTED.search(size):
            continue
        ours, theirs = race([step(*one, training) for one in contenders(kind, width, x, mask)])
        rows.append(
            {
                "case": f"{kind}, {'training' if training else 'running'}, {size}",
                "unit": "tokens/s",
                "ours": float(lengths.sum()) / ours,
                "peer": "torch.nn",
                "theirs": float(lengths.sum()) / theirs,
                "ratio": theirs / ours,
            }
        )
    return {"ratio": geometric_mean(row["ratio"] for row in rows if "mixed" in row["case"]), "rows": rows}
