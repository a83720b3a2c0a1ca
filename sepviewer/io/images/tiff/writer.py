"""Writing calibrated TIFF, one region at a time."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import tifffile

from sepviewer.data.arrays import Array, Box, box_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.tiff.metadata import imagej_options, ome_options, with_ome_text
from sepviewer.io.images.writers.regions import class_palette, stored_type

_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_NEAREST_TYPE = {"int64": "int32", "uint64": "uint32"}


class TiffRegions:
    """Takes `regions[box] = pixels` from any thread, with a box over T, C, Z, Y, X.

    These are plain writes, since a full disk would kill a process that wrote to a memory map.
    """

    def __init__(self, file: BinaryIO, offset: int, shape: tuple[int, ...], dtype: str) -> None:
        self._file, self._offset, self._dtype = file, offset, np.dtype(dtype)
        self._shape = shape
        self._lock = threading.Lock()

    def __setitem__(self, box: Box, pixels: Array) -> None:
        block = np.ascontiguousarray(pixels, self._dtype)
        if pixels.dtype.itemsize > self._dtype.itemsize and not np.array_equal(block, pixels):
            raise SepviewerError(f"These {pixels.dtype} values do not fit TIFF's {self._dtype}.")
        block = block.reshape(box_shape(box))
        _, channels, depth, height, width = self._shape
        for t, c, z in np.ndindex(block.shape[:3]):
            page = ((box[0].start + t) * depth + box[2].start + z) * channels + box[1].start + c
            first = (page * height + box[3].start) * width + box[4].start
            plane = block[t, c, z]
            with self._lock:
                for y, run in enumerate([plane] if plane.shape[1] == width else plane):
                    self._file.seek(self._offset + (first + y * width) * self._dtype.itemsize)
                    self._file.write(run.data)


@contextlib.contextmanager
def write_tiff(path: Path, like: Image, ome: bool = False) -> Iterator[TiffRegions]:
    """Lay out a file with the size, type and details of `like`, ready for its pixels."""
    dtype = stored_type(like).name
    dtype = _NEAREST_TYPE.get(dtype, dtype)
    ome = ome or dtype not in _IMAGEJ_TYPES
    options = ome_options(like) if ome else imagej_options(like)
    if (palette := class_palette(like)) is not None:
        options.update(photometric="palette", colormap=257 * palette.T.astype(np.uint16))
    else:
        options.update(photometric="minisblack")
    frames, channels, depth, height, width = like.data.shape
    # Without an axis of samples, tifffile would take an image one pixel wide for one.
    shape = (frames, depth, channels, height, width, *[1] * ("imagej" in options))
    with warnings.catch_warnings():
        # Past 4 GB, ImageJ's dialect describes only the first page, as ImageJ itself does.
        warnings.filterwarnings("ignore", ".*truncating ImageJ file")
        offset, _ = tifffile.imwrite(
            path,
            shape=shape,
            dtype=dtype,
            returnoffset=True,
            **options,
        )
    if ome:
        tifffile.tiffcomment(path, with_ome_text(str(tifffile.tiffcomment(path)), like))
    with path.open("rb+") as file:
        yield TiffRegions(file, offset, like.data.shape, dtype)


def write_ome_tiff(path: Path, like: Image) -> contextlib.AbstractContextManager[TiffRegions]:
    return write_tiff(path, like, ome=True)
