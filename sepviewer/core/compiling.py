"""How every compiled function of the product is declared."""

import hashlib
from collections.abc import Callable
from importlib import resources
from typing import Any

from numba import njit

Function = Callable[..., Any]

_SOURCES = sorted(
    entry.read_bytes()
    for entry in resources.files(__package__).iterdir()
    if entry.name.endswith(".py")
)
_EDITION = hashlib.sha256(b"".join(_SOURCES)).hexdigest()[:8]


def kernel(function: Function, fastmath: set[str] | bool = False) -> Any:
    """Compiled at its first call, cached on disk, and free of the GIL."""
    # Numba's cache watches only a kernel's own file, not those of the functions that it calls.
    # After an upgrade it would run their old code, so its files are named after all of them.
    function.__qualname__ += f"_{_EDITION}"
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # neither the installation nor the user's home can be written to
        return njit(**options)(function)


def summing_kernel(function: Function) -> Any:
    """Its sums may be reordered, and so vectorised. The order depends only on their length."""
    return kernel(function, {"reassoc", "contract"})
