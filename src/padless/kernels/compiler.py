"""How kernels are compiled."""

import hashlib
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import nrt

# No fast-math: a row's result must not depend on how the compiler regroups a sum.
OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


Kernel: TypeAlias = Any  # Numba's dispatcher, for which it has no types


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compiled on first use and cached on disk: beside the source, or else in the user's cache folder."""
    compiled = numba.njit(function, **OPTIONS)
    with suppress(RuntimeError):  # neither is writable
        compiled._cache = _Cache(function)
    return compiled


def address_of(compiled: Kernel, kinds: tuple[numba.types.Type, ...]) -> int:
    """Of the machine code for arguments of these types."""
    compiled.compile(kinds)
    result = compiled.overloads[kinds]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def helper(function: Callable[..., Any]) -> Kernel:
    """A piece of a kernel. It allocates nothing, so it is spared the counting of references."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, _nrt=False, **OPTIONS)


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(self.cache_path, function.__name__, None)

    def load_overload(self, signature: object, context: object) -> object:
        """Numba would first import all that it can compile, which takes longer than a short command."""
        nrt.rtsys.initialize(context)
        return self._load_overload(signature, context)


class _CacheFiles(IndexDataCacheFile):
    """A file for each compilation, named after all that went into it.

    Numba's own index can give the wrong code, and so wrong answers: it misses a change in another file that a
    kernel calls into, and processes that compile at the same time can claim the same numbered file.
    """

    def save(self, key: object, data: object) -> None:
        content, path = self._dump(data), self._data_path(self._name(key))
        with suppress(OSError), self._open_for_write(path) as file:  # the disk may be full
            file.write(_checksum(content) + content)

    def load(self, key: object) -> object:
        """None, and so compiled again, unless the file is whole. Damaged machine code could do anything."""
        with suppress(OSError):
            stored = Path(self._data_path(self._name(key))).read_bytes()
            if stored[:4] == _checksum(stored[4:]) and stored[4:]:
                return pickle.loads(stored[4:])
        return None

    def _name(self, key: object) -> str:
        digest = hashlib.sha256(f"{key} {_SOURCES.hexdigest()} {numba.__version__} {sys.version}".encode())
        return f"{self._index_name.removesuffix('.nbi')}.{digest.hexdigest()[:24]}.nbc"


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
