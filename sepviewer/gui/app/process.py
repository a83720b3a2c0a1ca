"""Settings of the whole process, which the window makes and the napari plugin does not."""

import contextlib
import ctypes
import gc
import platform
from collections.abc import Iterator

_ON_GLIBC = platform.libc_ver()[0] == "glibc"
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Call before threads start. Each would get a heap whose free end `trim_heap` cannot reach.

    With both, the window holds a sixth less memory after eight images. glibc reads this setting
    once, so it lasts until the program ends.
    """
    if _ON_GLIBC:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Give freed memory back to the system."""
    if _ON_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def freeze_libraries() -> None:
    """Spare the garbage collector the libraries' objects, which live for good.

    napari collects whenever a layer goes, and this halves the time that closing an image takes.
    """
    gc.freeze()


@contextlib.contextmanager
def restoring_collector() -> Iterator[None]:
    """Undo `freeze_libraries` when the window ends, even by a failure."""
    try:
        yield
    finally:
        gc.unfreeze()
