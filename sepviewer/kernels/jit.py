"""How every compiled function of the product is declared."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

Function = Callable[..., Any]


def _sources(folder: Traversable, numerics: bool) -> Iterator[bytes]:
    """Yield the modules of `kernels`, and of every feature's `core`."""
    for entry in folder.iterdir():
        if entry.is_dir() and entry.name not in ("__pycache__", "resources"):
            yield from _sources(entry, numerics or entry.name in ("kernels", "core"))
        elif numerics and entry.name.endswith(".py"):
            yield entry.read_bytes()


_SOURCES = sorted(_sources(resources.files("sepviewer"), False))
_EDITION = hashlib.sha256(b"".join(_SOURCES)).hexdigest()[:8]


class _OptionalCache(FunctionCache):
    """Numba's own cache fails the call when the disk or the user's quota is full."""

    def save_overload(self, signature: Any, code: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, code)


def kernel(function: Function, fastmath: set[str] | bool = False) -> Any:
    """Compile a function with numba at its first call, cached on disk and free of the GIL."""
    # Numba's cache watches only a kernel's own file, not those of the functions that it calls.
    # After an upgrade it would run their old code, so its files are named after all of them.
    function.__qualname__ += f"_{_EDITION}"
    compiled = njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    with contextlib.suppress(RuntimeError):  # if no folder can be written to, nothing is cached
        compiled._cache = _OptionalCache(function)
    return compiled


def summing_kernel(function: Function) -> Any:
    """Compile a kernel whose sums may be reordered, and so vectorised.

    The order depends only on their length.
    """
    return kernel(function, {"reassoc", "contract"})
