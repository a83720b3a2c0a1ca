"""Images, and the classes that a segmentation carries."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from sepviewer.data.arrays import AXES, Array, ArrayLike, AxesView, Box, as_tczyx, describe_shape
from sepviewer.data.errors import SepviewerError

Spacing = tuple[float | None, float | None, float | None]
"""Voxel size (z, y, x) in µm; None where it is unknown."""

SAME_SIZE = 1.1
"""Voxel sizes within this ratio count as equal."""
MAX_CLASS = 255
MAX_CHANNELS = 64

# Okabe and Ito's palette, then Tol's: both stay distinct under colour blindness.
_COLOURS = (
    *("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00"),
    *("#44aa99", "#882255", "#999933", "#332288", "#ddcc77"),
)


@dataclass(frozen=True)
class PixelClass:
    """A class of pixels: its number in strokes and results, its name and its `#rrggbb` colour."""

    number: int
    name: str
    colour: str

    def __post_init__(self) -> None:
        if not 1 <= self.number <= MAX_CLASS:
            raise SepviewerError(f"Class numbers go from 1 to {MAX_CLASS}, not {self.number}.")
        if not re.fullmatch("#[0-9a-fA-F]{6}", self.colour):
            raise SepviewerError(f"A class colour is written #rrggbb, not {self.colour!r}.")

    @classmethod
    def numbered(cls, number: int) -> Self:
        name = {1: "Background", 2: "Structure"}.get(number, f"Class {number}")
        return cls(number, name, _COLOURS[(number - 1) % len(_COLOURS)])


@dataclass(frozen=True, eq=False)
class Image:
    """Pixels with their calibration. `data` is always T, C, Z, Y, X, and may be lazy.

    A model's results also carry its `classes`, and the number of the `background` class.
    `notes` are sentences for the user on what was assumed in reading or making the image.
    `source` is the file it was read from, and `series` its number among `series_count` there.
    `renamed_axes` is the correction, if any, that was made to that file's axes, and
    `typed_spacing` says that the voxel size is the user's.
    A palette picture has its colours in `data` and its
    `palette_indices` beside them, since those are its meaning when it holds labels.
    `interval` is the seconds between time points, if known. `missing` has the (t, c, z) of planes
    that were never acquired; they read as zeros. `members` are all the files that hold its pixels,
    if there are several, and `channel_files` those that were opened as its channels.
    `provenance` says what made a result, in values that JSON can hold.
    """

    data: ArrayLike
    spacing: Spacing = (None, None, None)
    name: str = "image"
    channel_names: tuple[str, ...] = ()
    classes: tuple[PixelClass, ...] = ()
    background: int = 0
    notes: tuple[str, ...] = ()
    source: str | None = None
    series: int = 0
    palette_indices: ArrayLike | None = None
    provenance: Mapping[str, Any] = field(default_factory=dict)
    series_count: int = 1
    renamed_axes: str | None = None
    typed_spacing: bool = False
    interval: float | None = None
    missing: frozenset[tuple[int, int, int]] = frozenset()
    members: tuple[str, ...] = ()
    channel_files: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        shape = self.data.shape
        if len(shape) != len(AXES):
            raise SepviewerError(
                f"Image data has the five axes T, C, Z, Y, X, not {len(shape)}; "
                "use Image.from_array to name an array's axes."
            )
        if not all(shape):
            raise SepviewerError(f"{self.name} is empty: its size is {describe_shape(shape)}.")
        if np.dtype(self.data.dtype).kind not in "buif":
            raise SepviewerError(f"{self.name} holds {self.data.dtype} values, not real numbers.")
        object.__setattr__(self, "spacing", _checked_spacing(self.spacing))
        if self.interval is not None and not 0 < self.interval < math.inf:
            raise SepviewerError(f"The time between frames must be positive, not {self.interval}.")

    @classmethod
    def from_array(
        cls,
        array: Any,
        axes: str | None = None,
        spacing: Sequence[float | None] | None = None,
        **details: Any,
    ) -> Self:
        """Wrap an array without copying it; a lazy one stays lazy.

        `axes` names each axis, as in "ZYX" or "YXC". `spacing` is (z, y, x) or (y, x) in µm.
        """
        if not hasattr(array, "shape"):
            raise SepviewerError(
                f"Expected an Image or an array, not {type(array).__name__}; "
                "read_image opens a file."
            )
        axes = _plain_axes(array.shape) if axes is None else axes.upper()
        if len(axes) != len(array.shape) or len(set(axes) & set(AXES)) != len(axes):
            raise SepviewerError(
                f"The axes {axes!r} do not fit an array of {describe_shape(array.shape)}: "
                "give one of T, C, Z, Y and X for each axis, none twice."
            )
        data = as_tczyx(array, axes) if isinstance(array, np.ndarray) else AxesView(array, axes)
        return cls(data, _checked_spacing((None, None) if spacing is None else spacing), **details)

    @property
    def frames(self) -> int:
        return self.data.shape[0]

    @property
    def channels(self) -> int:
        return self.data.shape[1]

    @property
    def volume_shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape[2:])

    @property
    def label_shape(self) -> tuple[int, ...]:
        """T, Z, Y, X: the shape of this image's strokes."""
        return (self.frames, *self.volume_shape)

    @property
    def files(self) -> tuple[str, ...]:
        """Every file that it is read from."""
        return self.members or tuple(filter(None, [self.source]))

    def lacks(self, frame: int, channel: int, slices: slice = slice(None)) -> list[bool]:
        """Return whether each of these slices is missing."""
        return [(frame, channel, z) in self.missing for z in range(self.volume_shape[0])[slices]]

    def with_gaps(self, frame: int, channel: int, box: Box, block: Array) -> Array:
        """Return the `block` that was read from a ZYX box, with NaN in the missing slices."""
        if not (self.missing and any(lacking := self.lacks(frame, channel, box[0]))):
            return block
        return np.where(np.array(lacking)[:, None, None], np.float32(np.nan), block)

    @property
    def numbers_objects(self) -> bool:
        """Whether this is the label image of a measurement."""
        return "objects" in self.provenance

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.data[(slice(None),) * len(AXES)], dtype=dtype, copy=copy)


def as_image(source: Any) -> Image:
    """Accept an Image, or a plain YX or ZYX array."""
    return source if isinstance(source, Image) else Image.from_array(source)


def as_images(sources: Any) -> list[Image]:
    """Accept a list of what `as_image` does, or just one."""
    images = [as_image(s) for s in (sources if isinstance(sources, list | tuple) else [sources])]
    if not images:
        raise SepviewerError("No image was given.")
    return images


def describe_spacing(spacing: Spacing) -> str:
    known = [(axis, size) for axis, size in zip("zyx", spacing, strict=True) if size]
    if not known:
        return "unknown"
    sizes = " × ".join(f"{size:.4g}" for _, size in known)
    return f"{sizes} µm ({', '.join(axis for axis, _ in known)})"


def describe_interval(seconds: float) -> str:
    size, unit = next(
        (pair for pair in ((3600, "h"), (60, "min")) if seconds >= 2 * pair[0]), (1, "s")
    )
    return f"{seconds / size:.4g} {unit}"


def _plain_axes(shape: tuple[int, ...]) -> str:
    if len(shape) == 2:
        return "YX"
    if len(shape) == 3 and shape[-1] not in (3, 4):
        return "ZYX"
    doubt = "could be a colour image or a stack" if len(shape) == 3 else "is neither YX nor ZYX"
    raise SepviewerError(
        f"An array of {describe_shape(shape)} {doubt}, so its axes are ambiguous; "
        'name them, as in Image.from_array(array, axes="YXC").'
    )


def _checked_spacing(spacing: Sequence[float | None]) -> Spacing:
    if np.ndim(np.array(spacing, object)) != 1 or len(spacing) not in (2, 3):
        raise SepviewerError(f"A voxel size is (z, y, x) or (y, x) in µm, not {spacing}.")
    z, y, x = (None if size is None else float(size) for size in (None, *spacing)[-3:])
    if not all(size is None or (math.isfinite(size) and size > 0) for size in (z, y, x)):
        raise SepviewerError(f"A voxel size must be positive, not {tuple(spacing)}.")
    return z, y, x
