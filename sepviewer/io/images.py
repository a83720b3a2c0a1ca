"""The table of image formats."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from sepviewer.data.arrays import Array, ArrayLike, Box, describe_shape, whole
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.czi import read_czi
from sepviewer.io.files import printable, protect_inputs, reading, replacing, replacing_folder
from sepviewer.io.hdf5 import read_hdf5
from sepviewer.io.hdf5_writer import write_hdf5
from sepviewer.io.imaris import read_imaris
from sepviewer.io.lif import read_lif
from sepviewer.io.mrc import read_deltavision, read_mrc
from sepviewer.io.nd2 import read_nd2
from sepviewer.io.nifti import read_nifti
from sepviewer.io.nrrd import read_nrrd
from sepviewer.io.olympus import read_olympus
from sepviewer.io.ome_zarr import check_only_zarr, is_zarr, read_ome_zarr
from sepviewer.io.ome_zarr_writer import write_ome_zarr
from sepviewer.io.on_disk import EAGER_BYTES, MAX_BYTES, OnDisk
from sepviewer.io.pictures import read_picture
from sepviewer.io.png_writer import write_png
from sepviewer.io.slices import stack_slices
from sepviewer.io.tiff import read_tiff
from sepviewer.io.tiff_writer import write_ome_tiff, write_tiff


class Regions(Protocol):
    """An image being written, one box over T, C, Z, Y, X at a time."""

    def __setitem__(self, box: Box, pixels: Array, /) -> None: ...


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Path, int, bool], Image]
    write: Callable[[Path, Image], contextlib.AbstractContextManager[Regions]] | None = None
    article: str = "a"


_OME_ZARR = Format("OME-Zarr", (".zarr",), read_ome_zarr, write_ome_zarr, article="an")
FORMATS = (
    Format("TIFF", (".tif", ".tiff", ".btf", ".tf8"), read_tiff, write_tiff),
    Format("OME-TIFF", (".ome.tif", ".ome.tiff"), read_tiff, write_ome_tiff, article="an"),
    Format("PNG", (".png",), read_picture, write_png),
    Format("JPEG", (".jpg", ".jpeg"), read_picture),
    Format("GIF", (".gif",), read_picture),
    Format("LSM", (".lsm",), read_tiff, article="an"),
    Format("CZI", (".czi",), read_czi),
    Format("LIF", (".lif",), read_lif),
    Format("ND2", (".nd2",), read_nd2, article="an"),
    Format("Olympus", (".oib", ".oif"), read_olympus, article="an"),
    Format("DeltaVision", (".dv", ".r3d"), read_deltavision),
    Format("Imaris", (".ims",), read_imaris, article="an"),
    Format("HDF5", (".h5", ".hdf5", ".hdf"), read_hdf5, write_hdf5, article="an"),
    _OME_ZARR,
    Format(
        "MRC", (".mrc", ".mrcs", ".map", ".ccp4", ".rec", ".st", ".ali"), read_mrc, article="an"
    ),
    Format("NRRD", (".nrrd", ".nhdr"), read_nrrd, article="an"),
    Format("NIfTI", (".nii", ".nii.gz"), read_nifti),
)
_BY_SUFFIX = {suffix: entry for entry in FORMATS for suffix in entry.suffixes}
SUFFIXES = tuple(_BY_SUFFIX)


def read_image(path: Path, series: int = 0, lazy: bool = False) -> Image:
    """Open an image. With `lazy`, even a small one is left on disk where its format allows."""
    with reading(path, "an image"):
        found = _folder_format(path) if path.is_dir() else _format_of(path)
    kind = f"{found.article} {found.name} image" if found else "an image"
    with reading(path, kind):
        path.stat()
        if found is None:
            names = ", ".join(entry.name for entry in FORMATS)
            raise SepviewerError(
                f"Its format is not one of {names}. Open it in Fiji and use File > Save As > Tiff."
            )
        image = found.read(path, series, lazy)
        pixels = _settled(image.data, path, kind, lazy)
    # Fiji keeps a file's description when the user splits its channels.
    names_fit = len(image.channel_names) == image.channels and all(image.channel_names)
    count = image.series_count
    several = (f"The file holds {count} series; this is series {series}.",) * (count > 1)
    return dataclasses.replace(
        image,
        notes=several + image.notes,
        data=pixels,
        name=printable(path.name or path.resolve().name),
        source=str(path.resolve()),
        series=series,
        channel_names=image.channel_names if names_fit else (),
    )


@contextlib.contextmanager
def region_writer(path: Path, like: Image, sources: Sequence[Image] = ()) -> Iterator[Regions]:
    """Write an image shaped as `like`. It appears at `path` only when complete."""
    found = _format_of(path)
    if found is None or found.write is None:
        suffixes = " or ".join(entry.suffixes[0] for entry in FORMATS if entry.write)
        raise SepviewerError(f"Cannot write {path}: the name must end in {suffixes}.")
    protect_inputs(path, [image.source for image in sources])
    place = replacing_folder(path, check_only_zarr) if found is _OME_ZARR else replacing(path)
    with place as scratch, found.write(scratch, like) as regions:
        yield regions


def check_replaceable(path: Path) -> None:
    """Refuse to replace a folder that holds more than an image."""
    if path.is_dir():
        check_only_zarr(path)


def image_files(folder: Path) -> list[Path]:
    """The images directly inside a folder, less the hidden ones."""
    return [path for path in sorted(folder.glob("[!.]*")) if path.name.lower().endswith(SUFFIXES)]


def _settled(pixels: ArrayLike, path: Path, kind: str, lazy: bool) -> ArrayLike:
    """Load a small image. Damage found later in a large one is still refused by name."""
    if isinstance(pixels, np.ndarray):
        return pixels
    size = math.prod(pixels.shape) * pixels.dtype.itemsize
    if size > MAX_BYTES:
        shape = describe_shape(pixels.shape)
        raise SepviewerError(f"Its header claims {shape} pixels, over 16 TB: it may be damaged.")

    def read(box: Box) -> Array:
        with reading(path, kind):
            return pixels[box]

    guarded = OnDisk(pixels.shape, pixels.dtype, read)
    return guarded if lazy or size > EAGER_BYTES else guarded.read(whole(pixels.shape))


def _folder_format(folder: Path) -> Format:
    return _OME_ZARR if is_zarr(folder) else Format("stacked", (), _read_slices)


def _read_slices(folder: Path, index: int, lazy: bool) -> Image:
    """Stack the files of the commonest format, so that a preview beside them does no harm."""
    by_format: dict[Format, list[Path]] = {}
    for path in sorted(folder.resolve().iterdir()):
        if (found := _format_of(path)) and not path.name.startswith(".") and path.is_file():
            by_format.setdefault(found, []).append(path)
    if not by_format:
        raise SepviewerError("The folder holds no image files.")
    files = max(by_format.values(), key=len)
    return stack_slices(files, index, lambda path: read_image(path, lazy=True))


def _format_of(path: Path) -> Format | None:
    """The longest suffix decides, so that .ome.tif wins over .tif."""
    return _BY_SUFFIX.get(max(filter(path.name.lower().endswith, SUFFIXES), key=len, default=""))
