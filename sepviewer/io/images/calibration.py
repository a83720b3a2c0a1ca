"""Lengths and times as files state them, in micrometres and seconds."""

import math
import re
from typing import Any

import numpy as np

from sepviewer.data.errors import SepviewerError

_MICROMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e4),
    **dict.fromkeys(("m", "meter", "metre"), 1e6),
    **dict.fromkeys(("å", "\\u00c5", "angstrom"), 1e-4),
    **dict.fromkeys(("in", "inch", "inche"), 25400.0),
    **dict.fromkeys(("pm", "picometer", "picometre"), 1e-6),
    "\ufffdm": 1.0,  # a Latin-1 µ, read as UTF-8
}
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "μs", "\\u00b5s", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("ns", "nanosecond"), 1e-9),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
}
_SCREEN_AND_PRINT_DPI = (72, 75, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 400, 600, 1200)


def micrometres(length: float | str | None, unit: str | None) -> float | None:
    """Convert a length; None when it is missing, not positive, or in no unit of length."""
    return _converted(length, _MICROMETRES.get(str(unit).strip().lower().removesuffix("s")))


def seconds(time: float | str | None, unit: str | None) -> float | None:
    """Convert a time; None when it is missing, not positive, or in no unit of time."""
    return _converted(time, _SECONDS.get(str(unit).strip().lower()))


def typed_seconds(text: str) -> float | None:
    """Parse a time such as "30", "1,5 min" or "2h"; None if nothing is typed."""
    match = re.fullmatch(r"(\d*[.,]?\d+) *(\D*)", text.strip())
    time = match and seconds(match[1].replace(",", "."), match[2] or "s")
    if text.strip() and not time:
        raise SepviewerError(f"A time is like 30 s, 5 min or 2 h, not “{text.strip()}”.")
    return time or None


def usual_interval(times: Any) -> float | None:
    """Return the median step between time stamps in seconds."""
    return seconds(float(np.median(np.diff(times))), "s") if len(times) > 1 else None


def _converted(amount: float | str | None, factor: float | None) -> float | None:
    if amount is None or factor is None:
        return None
    size = float(amount) * factor
    # Twelve digits undo the rounding of TIFF's fractions, so 0.33 reads back as 0.33.
    return float(f"{size:.12g}") if 0 < size < math.inf else None


def from_resolution(length: float | None, unit: str | None) -> float | None:
    """Return a pixel's size from a picture's resolution, unless that is meant for a screen or
    printer.
    """
    size = micrometres(length, unit)
    if size is None:
        return None
    dpi = _MICROMETRES["inch"] / size
    usual = any(math.isclose(dpi, other, rel_tol=0.01) for other in _SCREEN_AND_PRINT_DPI)
    lowest = max(_SCREEN_AND_PRINT_DPI) if unit == "inch" else min(_SCREEN_AND_PRINT_DPI)
    return None if usual or dpi < lowest else size
