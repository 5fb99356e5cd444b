"""Arrays in temporary files that are mapped into memory, so that they may be larger than it."""

import mmap
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np

Arrays = dict[str, np.ndarray]
ALIGNMENT = 64  # bytes


class Place(NamedTuple):
    """Where an array lies among a store's files."""

    file: int
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def view(self, contents: list[bytes | mmap.mmap]) -> np.ndarray:
        return np.ndarray(self.shape, self.dtype, contents[self.file], self.offset)


class ArrayStore:
    """Its files hold the user's texts, so they have no names: nobody else can open them, and the system
    frees them once they are closed and no longer mapped, even if the process is killed.
    """

    def __init__(self, folder: Path | None) -> None:
        """They take their room on the disk of `folder`, or else of the temporary folder."""
        self.files: list[IO[bytes]] = []  # those that places refer to
        self._folder, self._closing = folder, ExitStack()
        self._mapped: list[tuple[np.ndarray, Place]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._mapped.clear()
        self._closing.close()

    def new_file(self) -> IO[bytes]:
        return self._closing.enter_context(tempfile.TemporaryFile(dir=self._folder))

    def concatenate(self, blocks: Iterable[Mapping[str, np.ndarray]]) -> Arrays:
        """For each name, the blocks' arrays of that name one after another. They are read-only."""
        places: dict[str, Place] = {}
        for block in blocks:
            for name, rows in block.items():
                if name not in places:
                    places[name] = Place(len(self.files), 0, rows.dtype.str, (0, *rows.shape[1:]))
                    self.files.append(self.new_file())
                place = places[name]
                self.files[place.file].write(rows.astype(place.dtype, copy=False).tobytes())
                places[name] = place._replace(shape=(place.shape[0] + len(rows), *rows.shape[1:]))
        arrays = {}
        for name, place in places.items():
            arrays[name] = np.ndarray(place.shape, place.dtype, map_file(self.files[place.file]))
            self._mapped.append((arrays[name], place))
        return arrays

    def put(self, arrays: Mapping[str, np.ndarray]) -> dict[str, Place]:
        """Write those that are not in its files already."""
        file, places = self.new_file(), {}
        for name, array in arrays.items():
            place = next((place for mapped, place in self._mapped if mapped is array), None)
            if place is None:
                place = Place(len(self.files), file.tell(), array.dtype.str, array.shape)
                file.write(array.tobytes())
                file.write(bytes(-file.tell() % ALIGNMENT))
            places[name] = place
        file.flush()
        self.files.append(file)
        return places


def map_file(file: IO[bytes]) -> bytes | mmap.mmap:
    """Read-only. Processes that map one file share its memory, and the system may take that back."""
    file.flush()
    if os.fstat(file.fileno()).st_size == 0:  # which cannot be mapped
        return b""
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
