"""What a caller hands over as a series, made into tables that name their times in a column."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from padless.data.files.lines import is_file
from padless.errors import PadlessError

STEP = "step"  # the column that counts the rows of an array


def as_tables(source: object, value_name: str) -> list[object]:
    """A list of files or tables continues one series. Values with no name get `value_name`."""
    if isinstance(source, list | tuple) and source and all(map(_is_whole_table, source)):
        return [_with_times(one, value_name) for one in source]
    return [_with_times(source, value_name)]


def _is_whole_table(item: object) -> bool:
    if isinstance(item, Mapping):
        return any(np.ndim(column) for column in item.values())  # and not one record
    return item is not None and (is_file(item) or hasattr(item, "columns") or hasattr(item, "to_frame"))


def _with_times(source: Any, value_name: str) -> object:
    """Each library's objects are known by their methods, so that none has to be imported."""
    if hasattr(type(source), "reset_index"):
        return _from_pandas(source, value_name)
    if is_file(source) or isinstance(source, Mapping) or hasattr(source, "columns"):
        return source
    is_array = hasattr(source, "__array__") or isinstance(source, list | tuple | range)
    if not is_array or not len(source) or isinstance(next(iter(source)), Mapping):
        return source
    if hasattr(next(iter(source)), "_asdict") or getattr(getattr(source, "dtype", None), "names", None):
        return source
    values = _numbers(source)
    if values.ndim > 2:
        raise PadlessError(
            f"an array has a row for each step and a column for each target, not {values.shape}"
        )
    columns = values.reshape(len(values), -1).T
    names = [value_name] if len(columns) == 1 else [f"value {n + 1}" for n in range(len(columns))]
    return {STEP: np.arange(len(values))} | dict(zip(names, columns, strict=True))


def _numbers(source: Any) -> np.ndarray:
    """A masked value or None is a gap."""
    with suppress(TypeError, ValueError):
        array = np.ma.asarray(source.tolist() if hasattr(source, "detach") else source)
        if array.dtype.kind not in "Mmc":
            return np.ma.filled(array.astype(float), np.nan)
    raise PadlessError(
        "an array must hold numbers alone. To give times too, use a data frame or a dict of columns."
    )


def _from_pandas(source: Any, value_name: str) -> object:
    """The index becomes columns, unless it only numbers the rows of a frame."""
    frame = (
        source.to_frame(value_name if source.name is None else source.name) if source.ndim == 1 else source
    )
    if frame.columns.nlevels > 1:
        frame = frame.set_axis([" ".join(map(str, names)).strip() for names in frame.columns], axis=1)
    if hasattr(frame.index, "to_timestamp"):
        frame = frame.to_timestamp()
    index, is_numbered = frame.index, frame.index.dtype.kind in "iu"
    if is_numbered and index.name is None and frame.shape[1] > 1:
        return frame
    unnamed = STEP if is_numbered else "index"
    names = [unnamed if name is None else name for name in index.names]
    if any(name in frame.columns for name in names):
        return frame
    return frame.rename_axis(names).reset_index(allow_duplicates=True)
