"""Giving freed memory back to the system."""

import ctypes
import platform


def trim_heap() -> None:
    """glibc keeps what each thread has freed, so a long day's work would only ever grow."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
