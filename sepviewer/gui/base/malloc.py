"""Giving freed memory back to the system. glibc keeps it, so a long day's work would only grow."""

import ctypes
import platform

_ON_GLIBC = platform.libc_ver()[0] == "glibc"
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Call before threads start. Each would get a heap whose free end `trim_heap` cannot reach."""
    if _ON_GLIBC:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def trim_heap() -> None:
    if _ON_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
