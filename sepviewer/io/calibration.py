"""Lengths as files state them, in micrometres."""

import math

_MICROMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e4),
    **dict.fromkeys(("m", "meter", "metre"), 1e6),
    **dict.fromkeys(("å", "\\u00c5", "angstrom"), 1e-4),
    **dict.fromkeys(("in", "inch", "inche"), 25400.0),
    "pm": 1e-6,
    "\ufffdm": 1.0,  # a Latin-1 µ, read as UTF-8
}
_SCREEN_AND_PRINT_DPI = (72, 75, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 400, 600, 1200)


def micrometres(length: float | str | None, unit: str | None) -> float | None:
    """Convert a length; None when it is missing, not positive, or in no unit of length."""
    factor = _MICROMETRES.get(str(unit).strip().lower().removesuffix("s"))
    if length is None or factor is None:
        return None
    size = float(length) * factor
    # Twelve digits undo the rounding of TIFF's fractions, so 0.33 reads back as 0.33.
    return float(f"{size:.12g}") if 0 < size < math.inf else None


def from_resolution(length: float | None, unit: str | None) -> float | None:
    """A pixel's size from a picture's resolution, unless that is meant for a screen or printer."""
    size = micrometres(length, unit)
    if size is None:
        return None
    dpi = _MICROMETRES["inch"] / size
    usual = any(math.isclose(dpi, other, rel_tol=0.01) for other in _SCREEN_AND_PRINT_DPI)
    lowest = max(_SCREEN_AND_PRINT_DPI) if unit == "inch" else min(_SCREEN_AND_PRINT_DPI)
    return None if usual or dpi < lowest else size
