"""Training a forecaster. Nothing here is shown a step of the backtest's period."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

import msgspec
import numpy as np

from padless.checkpoint import Checkpoint
from padless.data.series import read
from padless.errors import PadlessError
from padless.model.settings import SeriesEncoderSettings
from padless.tasks.forecast.backtest import LEVELS, MEDIAN, chance_of_gains
from padless.tasks.forecast.examples import Origins
from padless.tasks.forecast.linear import MOST_FITTED, MOST_VALUES, Fit, Sample, ridge
from padless.tasks.forecast.periods import layout_of, long_enough_to_train, periods_of
from padless.tasks.forecast.result import understood
from padless.tasks.forecast.seen import fingerprints
from padless.tasks.forecast.settings import ForecastSettings, Layout
from padless.tasks.forecast.windows import Batch, Windows, channel_deviations, to_arrays
from padless.torch.series_encoder import SeriesEncoder
from padless.training import session, sizing
from padless.training.session import Session

WINDOWS_IN_A_BATCH = 128
MOST_VALIDATED = 4000  # windows, at each check
EPOCHS, FEWEST_STEPS, MOST_STEPS = 8, 100, 800  # with no budget


class Banded(Protocol):
    """What calibration needs of the forecaster, whose own file imports this one."""

    def band(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...


Model = TypeVar("Model", bound=Banded)


def train(
    task: type[Model], source: object, horizon: int, split: Sequence[int] | None, **options: Any
) -> Model:
    reading = {name: options.pop(name, None) for name in read.OPTIONS}
    return session.train(task, partial(_fit, task, source, reading, horizon, split), **options)


def _fit(
    task: Callable[..., Model],
    source: object,
    reading: dict[str, Any],
    horizon: int,
    split: Sequence[int] | None,
    run: Session,
) -> Model:
    options, series = run.options, read.read_series(source, encoding=run.encoding, **reading)
    run.say(understood(series))
    if run.start_from is not None or options.pick("vocab_size", "decoder_layers", "positions"):
        raise PadlessError(
            "--from, --vocab-size, --decoder-layers and --positions do not apply to forecasting"
        )
    series = long_enough_to_train(series, horizon, split)
    trained, seen, tested = periods_of(series, horizon, split)
    checksum = zlib.crc32(
        np.ascontiguousarray(series.values).data, zlib.crc32(series.times([0, 1]).tobytes())
    )
    run.note_data("training", series.name, len(series), f"{checksum:08x}")
    run.depends_on(horizon=int(horizon), split=[int(trained), int(seen - trained), int(tested - seen)])
    known = replace(series, values=series.values[..., :seen])
    layout = layout_of(series, horizon, trained)
    arrays, deviations = to_arrays(known, layout), channel_deviations(known, trained)
    windows, first = Windows(arrays), min(layout.lookback, trained // 4)  # earlier windows are mostly padding
    learned, checked = windows.within(first, trained), windows.within(trained, seen, MOST_VALIDATED)
    if not len(learned[0]) or not len(checked[0]):
        raise PadlessError(
            f"{series.name} has no values to train or to validate on. Set the periods with --split."
        )
    most = min(MOST_VALUES // (layout.lookback * (1 + len(series.covariates)) + horizon), MOST_FITTED)
    sample = Sample.of(windows, deviations, first, trained, most)
    valid = Sample.of(windows, deviations, trained, seen, most // 3)
    linear = _linear_path(sample, valid, layout)
    reach = np.nan_to_num(np.nanquantile(np.abs(linear(sample.batch) - sample.batch.future), 0.8, 0)).clip(
        1e-3
    )

    saved = _first_checkpoint(sample.batch, linear, run)
    patches = saved.settings.patches
    tokens, batch_tokens = len(learned[0]) * patches, WINDOWS_IN_A_BATCH * patches
    recipe = sizing.recipe_of(
        options, tokens, batch_tokens=batch_tokens, learning_rate=0.0005, weight_decay=0.1, frozen=("linear",)
    )
    if options.minutes is None and options.steps is None:
        steps = min(max(EPOCHS * tokens // recipe.batch_tokens, FEWEST_STEPS), MOST_STEPS)
        run.options = msgspec.structs.replace(options, steps=steps)
    settings = ForecastSettings(
        layout=layout,
        calendar=series.calendar,
        targets=series.targets,
        covariates=series.covariates,
        trained_until=int(series.times(trained - 1)),
        seen_until=int(series.times(seen - 1)),
        left_out=(int(series.times(tested)), int(series.times(len(series) - 1)))
        if tested < len(series)
        else None,
        reading=series.reading,
        fingerprints=fingerprints(known),
        reach=reach.tolist(),
        offsets=(LEVELS - 0.5).tolist(),
    )

    saved.config.task = msgspec.to_builtins(settings)

    def with_settings(**changes: Any) -> Model:
        saved.config.task = msgspec.to_builtins(msgspec.structs.replace(settings, **changes))
        return task(saved, device=run.machine.device, threads=run.machine.threads)

    def assess(valid_loss: float | None) -> tuple[Model, dict[str, Any]]:
        model, facts = with_settings(), {"rows": series.rows, "seen_until": series.stamp(seen - 1)}
        if valid_loss is None:
            model.band(windows.batch(checked[0][:1], checked[1][:1]))
            return model, facts
        trust, few = (
            _trust(model, layout, valid),
            Sample.of(windows, deviations, first, trained, MOST_VALIDATED),
        )
        return with_settings(
            trust=trust, offsets=_calibrate(with_settings(trust=trust), layout, few.batch, valid.batch)
        ), facts

    shared = arrays | {"deviations": deviations, "reach": reach}
    examples = [
        shared | {"channels": channels, "origins": origins} for channels, origins in (learned, checked)
    ]
    # For calibration, and for the backtest that follows in the same command.
    run_later = 3 * len(valid.origins) + (tested - seen) * len(deviations)
    seconds = 2 + run_later * (1e-6 * patches + 4e-8 * layout.lookback + 4e-7 * horizon)
    return run.fit(Origins, saved, recipe, (examples[0], examples[1]), assess, seconds)


def _linear_path(sample: Sample, valid: Sample, layout: Layout) -> Fit:
    """Ridge regression, shrunk towards the last value or the window's mean. Returns get none."""
    inputs = sample.batch.history.shape[1]
    if layout.are_prices:
        return Fit(np.zeros((inputs, layout.horizon), np.float32), np.zeros(layout.horizon, np.float32))
    last_value = np.eye(1, inputs, layout.lookback - 1)[0]
    return ridge(sample, valid, [last_value, 0 * last_value])


def _first_checkpoint(batch: Batch, linear: Fit, run: Session) -> Checkpoint:
    (_, patches, features), (history, horizon) = batch.patches.shape, linear.weight.shape
    sizes = {"patches": patches, "patch_features": features, "history": history, "horizon": horizon}
    shape = sizing.shape_of(SeriesEncoderSettings, run.options, 64, 128, encoder_layers=2, **sizes)
    saved = run.new_checkpoint(SeriesEncoder, sizing.with_dropout(shape, run.options, 0.3))
    saved.weights |= {"linear.weight": np.ascontiguousarray(linear.weight.T), "linear.bias": linear.bias}
    saved.weights["head.weight"][:] = 0  # so that training starts from the linear forecast
    return saved


def _trust(model: Banded, layout: Layout, valid: Sample) -> float:
    """The share of the encoder's shift that does best on validation, if it helps by more than chance.

    Picked for its validation loss, the encoder always seems to help a little; for prices the bar is high.
    """
    linear, median, _ = model.band(valid.batch)
    errors = {
        trust: np.nansum(
            np.abs(valid.batch.future - linear - trust * (median - linear)) * valid.importance, 1
        )
        for trust in (0.0, 0.25, 0.5, 0.75, 1.0)
    }
    best = min(errors, key=lambda trust: errors[trust].sum())
    gains = np.bincount(np.unique(valid.origins, return_inverse=True)[1], errors[0] - errors[best])
    chance = chance_of_gains(gains, layout.horizon)
    if layout.are_prices:
        return best if chance is not None and chance < 0.001 else 0.0
    return best if chance is None or chance < 0.05 else 0.0


def _calibrate(model: Banded, layout: Layout, learned: Batch, valid: Batch) -> list[float]:
    """The quantiles of its errors on validation; with few of those, partly of its errors in training."""
    found = []
    for batch in valid, learned:
        _, median, (down, up) = model.band(batch)
        errors = batch.future - median
        offsets = np.nanquantile(errors / np.where(errors < 0, down, up), LEVELS)
        # A price's past drift says nothing of its future, so its bands are not tilted by it.
        found.append((offsets - offsets[::-1]) / 2 if layout.are_prices else offsets)
    independent = len(valid.future) / np.sqrt(layout.horizon)
    share = independent / (independent + 100)
    offsets = share * found[0] + (1 - share) * found[1]
    return [*offsets[:MEDIAN].clip(max=0).tolist(), 0.0, *offsets[MEDIAN + 1 :].clip(min=0).tolist()]
