"""Fitting a file's series and axes to T, C, Z, Y and X."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from sepviewer.data.arrays import AXES, Array, ArrayLike, Box, describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.lazy_arrays import OnDisk

MAX_PLANES, _MOST_MISSING = 10_000_000, 200_000
_SLIDE_LABELS = ("label", "macro", "thumbnail", "map", "overview")


def check_series(index: int, count: int) -> int:
    """Refuse a series that the file lacks, and return the count."""
    if not count:
        raise SepviewerError("It holds no image.")
    if not 0 <= index < count:
        raise SepviewerError(f"It has {count} series, so none numbered {index}.")
    return count


def check_planes(claimed: int, held: int = MAX_PLANES - _MOST_MISSING) -> None:
    """Refuse a header that claims far more planes than are, or can be, `held`."""
    if claimed > min(MAX_PLANES, held + _MOST_MISSING):
        raise SepviewerError(
            f"Its header claims {claimed:,} planes, far more than it can hold: it is damaged."
        )


def is_slide_label(name: str | None) -> bool:
    """Return whether a picture of this name only shows a slide's label or its whole glass."""
    return str(name).lower().removesuffix(" image") in _SLIDE_LABELS


def count_positions(axes: str, shape: Sequence[int], inner: str = AXES) -> int:
    """Count the series in an array.

    Axes beyond the `inner` ones, such as stage positions and mosaic tiles, count as series.
    """
    return math.prod(size for axis, size in zip(axes, shape, strict=True) if axis not in inner)


def at_position(
    pixels: ArrayLike, axes: str, index: int, inner: str = AXES
) -> tuple[ArrayLike, str]:
    """Return one of the series that `count_positions` counts, and its axes."""
    extra = [i for i, axis in enumerate(axes) if axis not in inner]
    place = np.unravel_index(index, [pixels.shape[i] for i in extra]) if extra else ()
    return _fixed(pixels, axes, dict(zip(extra, map(int, place), strict=True)))


def as_image(pixels: ArrayLike, stated: str, spacing: Any = None, **details: Any) -> Image:
    """Map axis codes onto TCZYX, with notes. S is colour; unnamed axes become Z, then T, then C."""
    units = [i for i, axis in enumerate(stated) if pixels.shape[i] == 1 and axis not in "YX"]
    pixels, stated = _fixed(pixels, stated, dict.fromkeys(units, 0))
    if "C" in stated and "S" in stated:
        pixels, stated = _colours_as_channels(pixels, stated)
    axes = list(stated.replace("S", "C"))
    unnamed = [i for i, axis in enumerate(axes) if axis not in AXES]
    free = [axis for axis in "ZTC" if axis not in axes]
    if len(unnamed) > len(free):
        raise SepviewerError(
            f"Its axes are {stated} ({describe_shape(pixels.shape)}), which do not fit time, "
            "channel, z, y and x. Save one position at a time."
        )
    for place, axis in zip(unnamed[::-1], free, strict=False):
        axes[place] = axis
    guessed = " and ".join(f"{pixels.shape[i]} as {axes[i]}" for i in unnamed)
    notes = (f"The file does not name its axes; read {guessed}.",) * bool(unnamed)
    details["notes"] = notes + details.get("notes", ())
    return Image.from_array(pixels, "".join(axes), spacing, **details)


def with_missing(
    image: Image, planes: Iterable[Sequence[int]], absent: Collection[str] = ()
) -> Image:
    """Mark (t, c, z) planes that are not there, perhaps because the files `absent` are not.

    Time points that an acquisition was stopped before are left out.
    """
    missing = np.reshape(np.array(planes, int), (-1, 3))
    if not len(missing):
        return image
    shape = image.data.shape
    check_planes(len(missing), 0)
    lacking, names = np.bincount(missing[:, 0], minlength=shape[0]), sorted(absent)
    files = ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
    if absent and lacking.all():
        raise SepviewerError(f"It is incomplete without {files}; put all its files in one folder.")
    begun = np.flatnonzero(lacking < shape[1] * shape[2])
    frames = check_series(0, int(begun.max(initial=-1)) + 1)
    why = f"are in {files}, which cannot be found" if absent else "were never acquired"
    note = f"{len(missing):,} of its {math.prod(shape[:3]):,} planes {why}, and are not measured."
    return dataclasses.replace(
        image,
        data=OnDisk((frames, *shape[1:]), image.data.dtype, image.data.__getitem__),
        missing=frozenset(map(tuple, missing[missing[:, 0] < frames].tolist())),
        notes=(*image.notes, note),
    )


def _fixed(pixels: ArrayLike, axes: str, fixed: dict[int, int]) -> tuple[ArrayLike, str]:
    """Return the array at these indices of some of its axes, and the other axes."""
    kept = [i for i in range(len(axes)) if i not in fixed]

    def read(box: Box) -> Array:
        key: dict[int, Any] = fixed | dict(zip(kept, box, strict=True))
        return pixels[tuple(key[i] for i in range(len(axes)))]

    shape, left = [pixels.shape[i] for i in kept], "".join(axes[i] for i in kept)
    if isinstance(pixels, np.ndarray):
        return read((slice(None),) * len(kept)), left
    return OnDisk(shape, pixels.dtype, read) if fixed else pixels, left


def _colours_as_channels(pixels: ArrayLike, axes: str) -> tuple[ArrayLike, str]:
    c, s, left = axes.index("C"), axes.index("S"), axes.replace("S", "")
    samples, at = pixels.shape[s], left.index("C")
    parts = [_fixed(pixels, axes, {c: n, s: k})[0] for n, k in np.ndindex(pixels.shape[c], samples)]

    def read(box: Box) -> Array:
        return np.stack([part[(*box[:at], *box[at + 1 :])] for part in parts[box[at]]], at)

    shape = (*parts[0].shape[:at], len(parts), *parts[0].shape[at:])
    return OnDisk(shape, pixels.dtype, read), left


def bare_axes(shape: tuple[int, ...]) -> str:
    """Guess the axis codes of an array that names none. A short last axis is channels."""
    last = "YXC" if len(shape) > 2 and shape[-1] <= 4 < shape[-2] else "YX"
    return last.rjust(len(shape), "?")
