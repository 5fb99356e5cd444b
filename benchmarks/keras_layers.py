"""padless.keras against keras-hub's `TransformerEncoder`: a `fit` step and `predict`, in tokens a second.

Both classify ids with the same embedding, pooling, head, optimiser and compile settings, and both drop out
at the same rate in the same three places of each layer. Only the encoder differs. "full" batches have no
padding; in "padded" ones the lengths are spread evenly from a quarter of the width to all of it.
"""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import keras
import numpy as np

from padless.keras import Encoder

LAYERS, D_MODEL, HEADS, D_FF, DROPOUT = 2, 256, 4, 1024, 0.1
VOCABULARY, CLASSES, ROUNDS = 1000, 10, 3
# Batch and length; and the steps in a round, for fit and for predict.
SIZES = {(1, 8): (40, 200), (256, 8): (4, 12), (64, 32): (4, 12), (4, 512): (4, 12), (2, 4096): (1, 2)}


def run(data: Path | None, jit_compile: bool = False) -> dict[str, Any]:
    """`ratio` is the geometric mean of the rows. The inputs are made up, so `data` is not read."""
    rows = []
    for (batch, length), counts in SIZES.items():
        ours = [Encoder(LAYERS, D_MODEL, HEADS, D_FF, dropout=DROPOUT, attention_dropout=DROPOUT)]
        theirs = [_peer()(D_FF, HEADS, dropout=DROPOUT) for _ in range(LAYERS)]
        models = [_classifier(encoder, length, jit_compile) for encoder in (ours, theirs)]
        for verb, steps in zip(("fit", "predict"), counts, strict=True):
            for padding in ("full", "padded")[: min(batch, 2)]:
                ids = _ids(batch, length, steps, padding == "padded")
                seconds = _race([_timer(model, verb, ids, batch) for model in models])
                our_speed, their_speed = (np.count_nonzero(ids) / steps / step for step in seconds)
                rows.append(
                    {
                        "case": f"{verb}, {batch} x {length}, {padding}",
                        "unit": "tokens/s",
                        "ours": float(our_speed),
                        "peer": "keras-hub",
                        "theirs": float(their_speed),
                        "ratio": float(our_speed / their_speed),
                    }
                )
    return {"ratio": geometric_mean(row["ratio"] for row in rows), "rows": rows}


def _peer() -> Any:
    """keras-hub 0.32 imports two private functions from where Keras kept them before 3.16."""
    from keras.src import backend
    from keras.src.backend.common import masking

    backend.get_keras_mask, backend.set_keras_mask = masking.get_keras_mask, masking.set_keras_mask
    import keras_hub

    return keras_hub.layers.TransformerEncoder


def _classifier(encoder: list[Any], length: int, jit_compile: bool) -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input((length,), dtype="int32"),
            keras.layers.Embedding(VOCABULARY, D_MODEL, mask_zero=True),
            *encoder,
            keras.layers.GlobalAveragePooling1D(),
            keras.layers.Dense(CLASSES),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-5), loss, jit_compile=jit_compile)
    return model


def _ids(batch: int, length: int, steps: int, padded: bool) -> np.ndarray:
    ids = np.random.default_rng(0).integers(1, VOCABULARY, (steps * batch, length), np.int32)
    lengths = np.linspace(length // 4 if padded else length, length, batch).round()
    return ids * (np.arange(length) < np.tile(lengths, steps)[:, None])


class _StepClock(keras.callbacks.Callback):
    """Times the steps alone: each call of `fit` or `predict` also spends a while making its data pipeline."""

    def __init__(self) -> None:
        self.seconds: list[float] = []

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.seconds.append(time.perf_counter() - self.began)

    on_predict_batch_begin, on_predict_batch_end = on_train_batch_begin, on_train_batch_end


def _timer(model: keras.Model, verb: str, ids: np.ndarray, batch: int) -> Callable[[], list[float]]:
    arrays = (ids, ids[:, 0] % CLASSES) if verb == "fit" else (ids,)

    def step_seconds() -> list[float]:
        clock = _StepClock()
        getattr(model, verb)(*arrays, batch_size=batch, verbose=0, callbacks=[clock])
        return clock.seconds

    return step_seconds


def _race(timers: list[Callable[[], list[float]]]) -> list[float]:
    """Each contestant's median step, over rounds in which they take turns. The first round compiles."""
    rounds = [[timer() for timer in timers] for _ in range(1 + ROUNDS)][1:]
    return [median(step for steps in turns for step in steps) for turns in zip(*rounds, strict=True)]
