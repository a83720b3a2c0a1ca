"""Which axis of a stored array counts the filters: programs differ, and few files say."""

import numpy as np

from sepviewer.data.arrays import Array, describe_shape
from sepviewer.data.errors import SepviewerError

_USUAL = {
    2: ("YX",),
    3: ("NYX", "YXN"),
    4: ("NZYX", "ZYXN", "YXZN", "YXCN", "NCYX", "NYXC"),
}
_MOST_COLOURS = 4
_IMPLAUSIBLE_ASPECT = 2.5


def possible_layouts(shape: tuple[int, ...]) -> list[str]:
    """Return the usual layouts that fit an array, with those that give plausible filters first."""
    if len(shape) not in _USUAL:
        raise SepviewerError(f"An array of {describe_shape(shape) or 'one value'} is no bank.")
    fits = [
        a for a in _USUAL[len(shape)] if "C" not in a or 1 < shape[a.index("C")] <= _MOST_COLOURS
    ]
    return sorted(fits, key=lambda layout: not _plausible(layout, shape))


def evident_layout(shape: tuple[int, ...]) -> str | None:
    """Return the only layout that gives square filters, unless filters-first could be meant as
    well.
    """
    plausible = [layout for layout in possible_layouts(shape) if _plausible(layout, shape)]
    if len(plausible) != 1:
        return None
    aspect = max(shape[-2:]) / max(1, min(shape[-2:]))
    return plausible[0] if plausible[0][-1] != "N" or aspect >= _IMPLAUSIBLE_ASPECT else None


def arranged(values: Array, layout: str) -> Array:
    """Return (N, Y, X) or (N, Z, Y, X). Each colour of a filter becomes a filter of its own."""
    layout = layout.upper()
    order = [layout.index(axis) for axis in "NCZYX" if axis in layout]
    if not (len(order) == len(layout) == values.ndim and {"Y", "X"} <= set(layout)):
        raise SepviewerError(
            f"The layout {layout} does not fit an array of {describe_shape(values.shape)}: "
            "give Y, X and, as needed, N, Z and C, one for each axis."
        )
    ordered = values.transpose(order)
    size = ordered.shape[-2 - ("Z" in layout) :]
    return ordered.reshape(int(np.prod(ordered.shape[: -len(size)])), *size)


def _plausible(layout: str, shape: tuple[int, ...]) -> bool:
    sizes = dict(zip(layout, shape, strict=True))
    return sizes["Y"] == sizes["X"] >= sizes.get("Z", 0)
