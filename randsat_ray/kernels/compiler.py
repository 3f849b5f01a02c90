"""The `kernel` decorator: numba's njit with a disk cache that is safe to share and never stale."""

import contextlib
import functools
import hashlib
import os
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast, overload

import numba
from filelock import FileLock
from llvmlite import binding
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile

from randsat_ray.installation import get_cache_root, hash_sources
from randsat_ray.kernels import stopwatch

# The cache is keyed by every other source file, so a new or renamed package is covered by default.
KERNEL_FREE_PACKAGES = ("cli", "experiments", "figures", "formats", "scheduler", "search", "store", "sweep")


@overload
def kernel[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]: ...
def kernel[Function: Callable[..., Any]](function: Function | None = None, /, **options: Any) -> Any:
    """Compile a function on its first call. Options go to `numba.njit`."""
    if function is None:
        return functools.partial(kernel, **options)
    if function.__module__.startswith(tuple(f"randsat_ray.{package}" for package in KERNEL_FREE_PACKAGES)):
        raise ValueError(
            f"{function.__module__} defines a kernel: remove its package from KERNEL_FREE_PACKAGES"
        )
    compiled = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
    directory = _create_cache_directory()
    if directory and not numba.config.DISABLE_JIT and Path(function.__code__.co_filename).is_file():
        compiled._cache = _LockedCache(function, directory)
    return cast(Function, compiled)


# A sum vectorises only if it may be reordered. This is for loops that store nothing: they need no run-time
# check for overlapping arrays, so the order cannot depend on the arrays' addresses.
reduction_kernel = kernel(fastmath={"reassoc", "contract"})


@functools.cache
def _create_cache_directory() -> Path | None:
    """Return the directory for these sources, processor and compiler, or None if it is not writable."""
    # numba checks only the file of the function that it loads, not those of its callees or constants.
    source_hash = hash_sources(excluded=KERNEL_FREE_PACKAGES)
    processor = binding.get_host_cpu_name() + binding.get_host_cpu_features().flatten()
    target = f"{processor} {numba.__version__} {numba.config.BOUNDSCHECK}"
    directory = (
        get_cache_root()
        / f"kernels-{source_hash}-{hashlib.blake2b(target.encode(), digest_size=4).hexdigest()}"
    )
    with contextlib.suppress(OSError):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory if os.access(directory, os.W_OK) else None


class _CheckedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """A damaged index or data file is a cache miss, and is overwritten by the next save."""

    def save(self, key: Any, data: Any) -> None:
        payload = self._dump((key, data))
        super().save(key, (zlib.crc32(payload), payload))

    def load(self, key: Any) -> Any:
        # Unpickling damaged bytes can raise any exception.
        with contextlib.suppress(Exception):
            checksum, payload = super().load(key)
            if zlib.crc32(payload) == checksum:
                stored_key, data = pickle.loads(payload)
                return data if stored_key == key else None
        return None

    def _load_index(self) -> Any:
        with contextlib.suppress(Exception):
            return super()._load_index()
        return {}


class _LockedCache(FunctionCache):  # type: ignore[misc]
    """Without the lock, two writers can save different signatures under one name."""

    def __init__(self, function: Callable[..., Any], directory: Path) -> None:
        previous_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(directory)
        try:
            super().__init__(function)
        finally:
            numba.config.CACHE_DIR = previous_directory
        self._lock_file = directory / "lock"
        self._cache_file = _CheckedCacheFile(
            self._cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A cache that cannot be written only costs compile time.
        with contextlib.suppress(OSError, NotImplementedError), FileLock(self._lock_file, timeout=10):
            super().save_overload(signature, compiled)


class _PauseStopwatch(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        stopwatch.pause_clocks()

    def on_end(self, _: object) -> None:
        stopwatch.resume_clocks()


event.register("numba:compiler_lock", _PauseStopwatch())
