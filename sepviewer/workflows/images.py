"""Opening, relabelling and saving images."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sepviewer.data.arrays import AXES, Array, Box, RegionArray, describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, as_image
from sepviewer.io import images
from sepviewer.io.files import PathLike
from sepviewer.workflows.progress import Progress
from sepviewer.workflows.tiling import run_tiles, split

_COPY_PIXELS = 2**22


def read_image(
    path: PathLike,
    series: int = 0,
    *,
    axes: str | None = None,
    spacing: Sequence[float | None] | None = None,
) -> Image:
    """Open an image file or a folder of slices. A large one stays on disk, and is read by region.

    `axes` and `spacing` correct what the file says: see `with_axes` and `with_spacing`.
    """
    image = images.read_image(Path(path), series)
    image = image if axes is None else with_axes(image, axes)
    return image if spacing is None else with_spacing(image, spacing)


def write_image(
    path: PathLike, image: Any, *, sources: Sequence[Image] = (), progress: Progress | None = None
) -> None:
    """Save an image as a calibrated TIFF, never over its own file or one of `sources`."""
    image = as_image(image)
    width = image.data.shape[-1]
    most = (1, image.channels, 1, max(1, _COPY_PIXELS // width), width)
    with images.region_writer(Path(path), image, [image, *sources]) as regions:

        def copy(box: Box) -> None:
            regions[box] = np.asarray(image.data[box])

        run_tiles(copy, split(image.data.shape, most), 1, progress)


def axes_of(image: Image) -> str:
    """The axes that an image really has, such as "ZYX"."""
    return "".join(a for a, n in zip(AXES, image.data.shape, strict=True) if n > 1 or a in "YX")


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
    )


def with_spacing(image: Image, spacing: Sequence[float | None]) -> Image:
    """Replace the voxel size by (z, y, x) or (y, x) in µm."""
    return dataclasses.replace(image, spacing=spacing)  # type: ignore[arg-type]


class _Transposed(RegionArray):
    def __init__(self, image: Image, order: tuple[int, ...]) -> None:
        self._data, self._order = image.data, order
        self.shape, self.dtype = tuple(image.data.shape[i] for i in order), image.data.dtype

    def read(self, box: Box) -> Array:
        stored = tuple(box[self._order.index(axis)] for axis in range(len(AXES)))
        return np.asarray(self._data[stored]).transpose(self._order)
