"""Opening, relabelling and saving images."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sepviewer.data.arrays import AXES, Array, Box, RegionArray, describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, as_image
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles, split
from sepviewer.io.files import PathLike
from sepviewer.io.images import registry

_COPY_PIXELS = 2**22
_SLACK = 1e-6


def read_image(
    path: PathLike | Sequence[PathLike],
    series: int = 0,
    *,
    axes: str | None = None,
    spacing: Sequence[float | None] | None = None,
    interval: float | None = None,
    in_order: bool = False,
    lazy: bool = False,
) -> Image:
    """Open an image. A large one stays on disk, and is read by region.

    Parameters
    ----------
    path : path or sequence of paths
        A file, a folder of slices, or a list of files that are one channel each.
    series : int
        Which of the file's images to open, counted from 0.
    axes : str, optional
        What the file's axes really are, as in "ZYX", if it says otherwise.
    spacing : (y, x) or (z, y, x), optional
        The voxel size in µm, in place of the file's.
    interval : float, optional
        The seconds between time points, in place of the file's.
    in_order : bool
        Take a list of files as it is ordered, even if their names number the channels.
    lazy : bool
        Leave a small image on disk too.

    Returns
    -------
    Image
        Its `data` is (T, C, Z, Y, X), and its `notes` say what was assumed.
    """
    files = [path] if isinstance(path, str | os.PathLike) else path
    image = registry.read_channel_files(list(map(Path, files)), series, lazy, in_order)
    image = image if interval is None else dataclasses.replace(image, interval=interval)
    image = image if axes is None else with_axes(image, axes)
    return image if spacing is None else with_spacing(image, spacing)


def write_image(
    path: PathLike,
    image: Any,
    *,
    dtype: DTypeLike | None = None,
    sources: Sequence[Image] = (),
    progress: Progress | None = None,
) -> None:
    """Save an image, never over its own file.

    Parameters
    ----------
    path : path
        Its ending chooses the format: .tif, .ome.tif, .zarr, .h5 or .png.
    image : Image or array
        An array is (y, x) or (z, y, x).
    dtype : {"uint8", "uint16"}, optional
        Scale probabilities to this type's range; 0.5 and above land in its upper half.
    sources : sequence of Image
        Further images whose files must not be replaced.
    progress : Progress, optional
        Is told the fraction done, and can cancel the call.
    """
    image = as_image(image)
    if dtype is not None and not is_type(dtype, image.data.dtype):
        image = dataclasses.replace(image, data=_Levels(image, dtype))
    width = image.data.shape[-1]
    most = (1, image.channels, 1, max(1, _COPY_PIXELS // width), width)
    with registry.region_writer(Path(path), image, [image, *sources]) as regions:

        def copy(box: Box) -> None:
            regions[box] = np.asarray(image.data[box])

        run_tiles(copy, split(image.data.shape, most), 1, progress)


def axes_of(image: Image) -> str:
    """Return the axes that an image really has, such as "ZYX"."""
    return "".join(a for a, n in zip(AXES, image.data.shape, strict=True) if n > 1 or a in "YX")


def given_axes(image: Image) -> str:
    """Return the `axes` with which `read_image` gives this image again.

    Swapped ones are not in order.
    """
    return image.renamed_axes or axes_of(image)


def opened_from(image: Image) -> list[str]:
    """Return the `path` with which `read_image` gives this image again; empty if it has no file."""
    return [*image.channel_files] or [*filter(None, [image.source])]


def with_axes(image: Image, axes: str) -> Image:
    """Rename the axes that `axes_of` lists: "TYX" turns a stack of slices into a movie."""
    old, new = axes_of(image)[:-2], axes.upper().removesuffix("YX")
    if len(new) != len(old) or len(set(new) & set("TCZ")) != len(old):
        sizes = describe_shape(tuple(image.data.shape[AXES.index(a)] for a in axes_of(image)))
        raise SepviewerError(
            f"The axes {axes!r} do not fit {image.name}, which is {sizes}, read as "
            f"{axes_of(image)}. Give one of T, C and Z for each axis before YX."
        )
    if new == old:
        return image
    spare = iter(axis for axis in "TCZ" if axis not in old)
    order = [AXES.index(old[new.index(a)] if a in new else next(spare)) for a in "TCZ"]
    return dataclasses.replace(
        image,
        data=_Transposed(image, (*order, 3, 4)),
        spacing=(image.spacing[0] if order[2] == 2 else None, *image.spacing[1:]),
        channel_names=image.channel_names if order[1] == 1 else (),
        notes=(),
        palette_indices=None,
        missing=frozenset((p[order[0]], p[order[1]], p[order[2]]) for p in image.missing),
        renamed_axes=given_axes(image).translate(str.maketrans(old, new)),
    )


def with_spacing(image: Image, spacing: Sequence[float | None]) -> Image:
    """Replace the voxel size by (z, y, x) or (y, x) in µm."""
    new = dataclasses.replace(image, spacing=spacing)  # type: ignore[arg-type]
    return new if new.spacing == image.spacing else dataclasses.replace(new, typed_spacing=True)


def as_levels(probabilities: Array, dtype: np.dtype[Any]) -> Array:
    # In float64, so that a value just under 0.5 stays under half.
    return np.rint(np.multiply(probabilities, np.iinfo(dtype).max, dtype=np.float64)).astype(dtype)


def is_type(asked: Any, dtype: DTypeLike) -> bool:
    try:
        return bool(np.dtype(asked) == dtype)
    except TypeError:
        return False


class _Levels(RegionArray):
    """Probabilities, scaled and rounded to the range of an integer type."""

    def __init__(self, image: Image, dtype: DTypeLike) -> None:
        if image.data.dtype.kind != "f" or not any(is_type(dtype, t) for t in ("u1", "u2")):
            raise SepviewerError(
                f"Cannot save {image.data.dtype} values as {dtype}: only probabilities are "
                "converted, to uint8 or uint16."
            )
        self._image, self.shape, self.dtype = image, image.data.shape, np.dtype(dtype)

    def read(self, box: Box) -> Array:
        values = np.asarray(self._image.data[box])
        if not ((values >= -_SLACK) & (values <= 1 + _SLACK)).all():
            raise SepviewerError(
                f"{self._image.name} has values outside 0 to 1, so they are not probabilities; "
                f"save it without converting to {self.dtype}."
            )
        return as_levels(values, self.dtype)


class _Transposed(RegionArray):
    def __init__(self, image: Image, order: tuple[int, ...]) -> None:
        self._data, self._order = image.data, order
        self.shape, self.dtype = tuple(image.data.shape[i] for i in order), image.data.dtype

    def read(self, box: Box) -> Array:
        stored = tuple(box[self._order.index(axis)] for axis in range(len(AXES)))
        return np.asarray(self._data[stored]).transpose(self._order)
