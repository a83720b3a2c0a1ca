"""The table of image formats."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from sepviewer.data.arrays import Array, ArrayLike, Box, describe_shape, whole
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.files import printable, protect_inputs, reading, replacing, replacing_folder
from sepviewer.io.images.channel_files import channel_tokens, group_channels, stack_channels
from sepviewer.io.images.lazy_arrays import EAGER_BYTES, MAX_BYTES, OnDisk
from sepviewer.io.images.readers.czi import read_czi
from sepviewer.io.images.readers.hdf5 import read_hdf5
from sepviewer.io.images.readers.imaris import read_imaris
from sepviewer.io.images.readers.lif import read_lif
from sepviewer.io.images.readers.mrc import read_deltavision, read_mrc
from sepviewer.io.images.readers.nd2 import read_nd2
from sepviewer.io.images.readers.nifti import read_nifti
from sepviewer.io.images.readers.nrrd import read_nrrd
from sepviewer.io.images.readers.olympus import read_olympus
from sepviewer.io.images.readers.ome_zarr import check_only_zarr, is_zarr, read_ome_zarr
from sepviewer.io.images.readers.pillow import read_picture
from sepviewer.io.images.series import check_planes
from sepviewer.io.images.slice_folders import stack_slices
from sepviewer.io.images.tiff.ome_sets import COMPANION, MemberKeys
from sepviewer.io.images.tiff.reader import read_companion, read_set, read_tiff, set_keys
from sepviewer.io.images.tiff.writer import write_ome_tiff, write_tiff
from sepviewer.io.images.writers.hdf5 import write_hdf5
from sepviewer.io.images.writers.ome_zarr import write_ome_zarr
from sepviewer.io.images.writers.png import write_png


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
    Format("BMP", (".bmp",), read_picture),
    Format("OME companion", (COMPANION,), read_companion, article="an"),
    Format("whole-slide", (".svs", ".ndpi", ".scn", ".qptiff"), read_tiff),
    Format("MetaMorph", (".stk",), read_tiff),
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
        "MRC",
        (".mrc", ".mrcs", ".map", ".ccp4", ".rec", ".st", ".ali", ".map.gz", ".mrc.gz"),
        read_mrc,
        article="an",
    ),
    Format("NRRD", (".nrrd", ".nhdr"), read_nrrd, article="an"),
    Format("NIfTI", (".nii", ".nii.gz"), read_nifti),
)
_BY_SUFFIX = {suffix: entry for entry in FORMATS for suffix in entry.suffixes}
SUFFIXES = tuple(_BY_SUFFIX)


def read_image(path: Path, series: int = 0, lazy: bool = False) -> Image:
    """Open an image. With `lazy`, even a small one is left on disk where its format allows."""
    with reading(path, "an image"):
        format_ = _folder_format(path) if path.is_dir() else _format_of(path)
    kind = f"{format_.article} {format_.name} image" if format_ else "an image"
    with reading(path, kind):
        version = _version(path)
        if format_ is None:
            names = ", ".join(entry.name for entry in FORMATS)
            raise SepviewerError(
                f"Its format is not one of {names}. Open it in Fiji and use File > Save As > Tiff."
            )
        image = format_.read(path, series, lazy)
        pixels = _settled(image.data, path, version, kind, lazy)
        check_planes(math.prod(pixels.shape[:3]))
    # Fiji keeps a file's description when the user splits its channels.
    names_fit = len(image.channel_names) == image.channels and all(image.channel_names)
    count = image.series_count
    several = (f"The file holds {count} series; this is series {series}.",) * (count > 1)
    if not all(
        min(plane) >= 0 and np.less(plane, pixels.shape[:3]).all() for plane in image.missing
    ):
        image = dataclasses.replace(image, missing=frozenset())  # an editor has since cut it
    return dataclasses.replace(
        image,
        notes=several + image.notes,
        data=pixels,
        name=printable(path.name or path.resolve().name),
        source=str(path.resolve()),
        series=series,
        channel_names=image.channel_names if names_fit else (),
    )


def read_channel_files(files: Sequence[Path], series: int, lazy: bool, in_order: bool) -> Image:
    """Open files as the channels of one image. Unless `in_order`, their numbers order them."""
    if len(files) < 2:
        if not files:
            raise SepviewerError("No file was given.")
        return read_image(files[0], series, lazy)
    groups = {} if in_order else group_channels(files)
    if 1 < len(groups) < len(files):
        names = ", ".join(path.name for path in groups)
        raise SepviewerError(f"These files are of several images ({names}); give those of one.")
    if len(groups) == 1 and all(token[-1].isdigit() for token in channel_tokens(files)):
        (files,) = groups.values()
    image = stack_channels(files, [read_image(file, series, lazy=True) for file in files])
    size = math.prod(image.data.shape) * image.data.dtype.itemsize
    data = image.data if lazy or size > EAGER_BYTES else np.asarray(image)
    return dataclasses.replace(image, data=data, name=printable(image.name))


def series_keys(path: Path, known: MemberKeys | None = None) -> list[Hashable] | None:
    """Return a key for each series of a set's file; every file of the set gives the same keys."""
    entry = None if path.is_dir() else _format_of(path)
    if not entry or entry.read is not read_tiff:
        return None
    with reading(path, f"{entry.article} {entry.name} image"):
        return set_keys(path, known)


@contextlib.contextmanager
def region_writer(path: Path, like: Image, sources: Sequence[Image] = ()) -> Iterator[Regions]:
    """Write an image shaped as `like`. It appears at `path` only when complete."""
    format_ = _format_of(path)
    if format_ is None or format_.write is None:
        suffixes = " or ".join(entry.suffixes[0] for entry in FORMATS if entry.write)
        raise SepviewerError(f"Cannot write {path}: the name must end in {suffixes}.")
    protect_inputs(path, [file for image in sources for file in image.files])
    place = replacing_folder(path, check_only_zarr) if format_ is _OME_ZARR else replacing(path)
    with place as scratch, format_.write(scratch, like) as regions:
        yield regions


def check_replaceable(path: Path) -> None:
    """Refuse to replace a folder that holds more than an image."""
    if path.is_dir():
        check_only_zarr(path)


def image_files(folder: Path) -> list[Path]:
    """Return the images directly inside a folder, less the hidden ones."""
    named = (path for path in folder.glob("[!.]*") if path.name.lower().endswith(SUFFIXES))
    return sorted(path for path in named if not path.name.lower().endswith(COMPANION))


def _version(path: Path) -> tuple[int, ...]:
    """Return what changes when a file is written again.

    A folder's time changes with any hidden file.
    """
    status = path.stat()
    return (
        (status.st_ino,) if path.is_dir() else (status.st_ino, status.st_size, status.st_mtime_ns)
    )


def _settled(
    pixels: ArrayLike, path: Path, version: tuple[int, ...], kind: str, lazy: bool
) -> ArrayLike:
    """Load a small image. Damage found later in a large one is still refused by name."""
    if isinstance(pixels, np.ndarray):
        return pixels
    size = math.prod(pixels.shape) * pixels.dtype.itemsize
    if size > MAX_BYTES:
        shape = describe_shape(pixels.shape)
        raise SepviewerError(f"Its header claims {shape} pixels, over 16 TB: it may be damaged.")

    place = path.resolve()

    def read(box: Box) -> Array:
        with reading(path, kind):
            try:
                return pixels[box]
            finally:  # afterwards, so that a change during the read is seen too
                if _version(place) != version:
                    raise SepviewerError("It has been changed since it was opened. Open it again.")

    guarded = OnDisk(pixels.shape, pixels.dtype, read)
    return guarded if lazy or size > EAGER_BYTES else guarded.read(whole(pixels.shape))


def _folder_format(folder: Path) -> Format:
    return _OME_ZARR if is_zarr(folder) else Format("stacked", (), _read_slices)


def _read_slices(folder: Path, index: int, lazy: bool) -> Image:
    files = slice_files(folder)
    if series_keys(files[0]):
        return read_set(files, index, lazy)
    return stack_slices(files, index, lambda path: read_image(path, lazy=True))


def slice_files(folder: Path) -> list[Path]:
    """Return the files of the commonest format, so that a preview beside them does no harm."""
    by_format: dict[Format, list[Path]] = {}
    for path in image_files(folder.resolve()):
        if (entry := _format_of(path)) and path.is_file():
            by_format.setdefault(entry, []).append(path)
    if not by_format:
        raise SepviewerError("The folder holds no image files.")
    return max(by_format.values(), key=len)


def _format_of(path: Path) -> Format | None:
    """Return a file's format. The longest suffix decides, so that .ome.tif wins over .tif."""
    return _BY_SUFFIX.get(max(filter(path.name.lower().endswith, SUFFIXES), key=len, default=""))
