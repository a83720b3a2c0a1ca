"""Reading TIFF: plain, ImageJ and OME. Large files are read by region."""

import contextlib
import math
import struct
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from sepviewer.data.arrays import AXES, Array, ArrayLike, Box, RegionArray, describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.files import reading
from sepviewer.io.tiff_metadata import read_details

KIND = "a TIFF image"
_EAGER_BYTES = 2**27
_MAX_BYTES = 2**44
_MAX_SEGMENT_BYTES = 2**32  # a compressed strip or tile is decoded whole


def read_tiff(path: Path, index: int, lazy: bool) -> Image:
    with contextlib.ExitStack() as opened:
        tiff = opened.enter_context(tifffile.TiffFile(path))
        _check_complete(tiff)
        if _is_appended_slices(tiff):
            tiff = opened.enter_context(tifffile.TiffFile(path, is_shaped=False))
        if not 0 <= index < len(tiff.series):
            raise SepviewerError(f"It has {len(tiff.series)} series, so none numbered {index}.")
        series = tiff.series[index]
        _check_size(tiff, series)
        details = read_details(tiff, index)
        axes, notes = _name_axes(series.axes, series.shape)
        if len(tiff.series) > 1:
            notes.append(f"The file holds {len(tiff.series)} series; this is series {index}.")

        pixels: ArrayLike
        if not lazy and series.nbytes <= _EAGER_BYTES:
            pixels = series.asarray().reshape(series.shape)
        elif series.dataoffset is not None and series.keyframe.parent is tiff:
            pixels = _Mapped(path, series, tiff.byteorder)
        else:
            pixels = _Decoded(path, series)
            weakref.finalize(pixels, opened.pop_all().close)
        if _has_alpha(series):
            pixels = _WithoutAlpha(pixels)
            notes.append("The transparency channel is left out.")
    return Image.from_array(pixels, axes, notes=tuple(notes), **details)


class _Mapped(RegionArray):
    """Uncompressed pixels. Mapping the file for each read keeps none of it in this process."""

    def __init__(self, path: Path, series: Any, byte_order: str) -> None:
        self.shape, self.dtype = tuple(series.shape), np.dtype(series.dtype)
        self._path, self._offset = path.resolve(), series.dataoffset
        self._stored = self.dtype.newbyteorder(byte_order)

    def read(self, box: Box) -> Array:
        with reading(self._path, KIND):
            mapped = np.memmap(self._path, self._stored, "r", self._offset, self.shape)
            return np.array(mapped[box], self.dtype)


class _Decoded(RegionArray):
    """Compressed or scattered pixels, of which only the strips or tiles asked for are decoded."""

    def __init__(self, path: Path, series: Any) -> None:
        import zarr  # slow to import, and small files never need it

        self._path, self._array = path, zarr.open(series.aszarr(level=0), mode="r")
        self.shape, self.dtype = tuple(series.shape), np.dtype(series.dtype)

    def read(self, box: Box) -> Array:
        with reading(self._path, KIND):
            return self._array[box]


class _WithoutAlpha(RegionArray):
    def __init__(self, pixels: ArrayLike) -> None:
        self._pixels = pixels
        self.shape, self.dtype = (*pixels.shape[:-1], 3), pixels.dtype

    def read(self, box: Box) -> Array:
        return self._pixels[box]


def _has_alpha(series: Any) -> bool:
    page = series.keyframe
    colour = page.photometric == tifffile.PHOTOMETRIC.RGB and series.dtype == np.uint8
    return colour and series.axes.endswith("S") and tuple(page.extrasamples) in ((1,), (2,))


def _is_appended_slices(tiff: Any) -> bool:
    """Slices that tifffile wrote one by one each describe themselves as a series."""
    kinds = {(series.kind, series.shape, series.dtype, len(series)) for series in tiff.series}
    first = tiff.series[0]
    return len(tiff.series) > 1 and kinds == {("shaped", first.shape, first.dtype, 1)}


def _check_complete(tiff: Any) -> None:
    """tifffile only logs a broken chain of pages, and would hand over a shorter stack."""
    if not len(tiff.pages):
        raise SepviewerError("It is truncated, or holds no image.")
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    link = tiff.filehandle.read(tiff.tiff.offsetsize)
    broken = len(link) < tiff.tiff.offsetsize or struct.unpack(tiff.tiff.offsetformat, link)[0]
    last = tiff.pages[-1]
    ends = map(sum, zip(last.dataoffsets, last.databytecounts, strict=False))
    if broken or (max(ends, default=0) > tiff.filehandle.size and not tiff.is_lsm):
        raise SepviewerError("It is truncated: the file ends before its last image does.")


def _check_size(tiff: Any, series: Any) -> None:
    page, held = series.keyframe, series.keyframe.parent.filehandle.size
    if page.compression == tifffile.COMPRESSION.NONE:
        impossible = page.size * np.min(page.bitspersample) // 8 > held
    else:
        impossible = math.prod(page.chunks) * series.dtype.itemsize > _MAX_SEGMENT_BYTES
    impossible |= len(page.dataoffsets) < math.prod(page.chunked)
    if series.dataoffset is not None:
        impossible |= series.dataoffset + series.nbytes > held
    if impossible or series.nbytes > _MAX_BYTES:
        raise SepviewerError(
            f"Its header claims {describe_shape(series.shape)} pixels, which a file of "
            f"{held:,} bytes does not hold: it is truncated or damaged."
        )
    stated = (tiff.imagej_metadata or {}).get("images", 1)
    if series.kind == "generic" and stated > len(tiff.pages):
        raise SepviewerError(f"It is truncated: it holds {len(tiff.pages)} of {stated} images.")


def _name_axes(stated: str, shape: tuple[int, ...]) -> tuple[str, list[str]]:
    """Map tifffile's axis codes onto TCZYX. Unnamed ones become Z, then T, then C."""
    axes = list(stated if "C" in stated else stated.replace("S", "C"))
    unnamed = [i for i, axis in enumerate(axes) if axis not in AXES]
    free = [axis for axis in "ZTC" if axis not in axes]
    if len(unnamed) > len(free) or "S" in axes:
        raise SepviewerError(
            f"Its axes are {stated} ({describe_shape(shape)}), which do not fit time, channel, "
            "z, y and x. Save one position, or one colour, at a time."
        )
    for place, axis in zip(sorted(unnamed, key=lambda i: (shape[i] == 1, -i)), free, strict=False):
        axes[place] = axis
    guessed = [f"{shape[i]} as {axes[i]}" for i in unnamed if shape[i] > 1]
    notes = [f"The file does not name its axes; read {' and '.join(guessed)}."] if guessed else []
    return "".join(axes), notes
