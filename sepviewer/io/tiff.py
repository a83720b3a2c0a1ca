"""Reading TIFF: plain, ImageJ, OME and Zeiss LSM. Large files are read by region."""

import contextlib
import math
import struct
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from sepviewer.data.arrays import ArrayLike
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.on_disk import EAGER_BYTES, MAX_BYTES, OnDisk, impossible_size, mapped
from sepviewer.io.series import at_position, check_series, count_positions, name_axes
from sepviewer.io.tiff_metadata import read_details

_MAX_SEGMENT_BYTES = 2**32  # a compressed strip or tile is decoded whole


def read_tiff(path: Path, index: int, lazy: bool) -> Image:
    with contextlib.ExitStack() as opened:
        tiff = opened.enter_context(tifffile.TiffFile(path))
        _check_complete(tiff)
        if _is_appended_slices(tiff):
            tiff = opened.enter_context(tifffile.TiffFile(path, is_shaped=False))
        # An LSM file's second series is thumbnails; its positions are axes of the first.
        lsm = tiff.series[0].kind == "lsm"
        count = (
            count_positions(tiff.series[0].axes, tiff.series[0].shape) if lsm else len(tiff.series)
        )
        check_series(index, count)
        notes: tuple[str, ...] = ()
        number = 0 if lsm else index
        series = tiff.series[number]
        _check_size(tiff, series)
        details = read_details(tiff, number)

        pixels: ArrayLike
        if not lazy and series.nbytes <= EAGER_BYTES:
            pixels = series.asarray().reshape(series.shape)
        elif series.dataoffset is not None and series.keyframe.parent is tiff:
            stored = series.dtype.newbyteorder(tiff.byteorder)
            pixels = mapped(path, series.shape, stored, series.dataoffset)
        else:
            pixels = _decoded(series)
            weakref.finalize(pixels, opened.pop_all().close)
        if _has_alpha(series):
            pixels = OnDisk((*pixels.shape[:-1], 3), pixels.dtype, pixels.__getitem__)
            notes += ("The transparency channel is left out.",)
        pixels, stated = at_position(pixels, series.axes, index) if lsm else (pixels, series.axes)
    axes, guesses = name_axes(stated, pixels.shape)
    return Image.from_array(pixels, axes, notes=guesses + notes, series_count=count, **details)


def _decoded(series: Any) -> OnDisk:
    """Compressed or scattered pixels, of which only the strips or tiles asked for are decoded."""
    import zarr  # slow to import, and small files never need it

    class InRanges(zarr.storage.WrapperStore):
        """zarr asks for a `RangeByteRequest` of a chunk, which tifffile's store refuses."""

        async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
            whole = await super().get(key, prototype)
            if whole is None or byte_range is None:
                return whole
            return whole[byte_range.start : byte_range.end]

    array = zarr.open(InRanges(series.aszarr(level=0)), mode="r")
    return OnDisk(series.shape, series.dtype, lambda box: np.ascontiguousarray(array[box]))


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
    if impossible or series.nbytes > MAX_BYTES:
        raise impossible_size(series.shape, held)
    stated = (tiff.imagej_metadata or {}).get("images", 1)
    if series.kind == "generic" and stated > len(tiff.pages):
        raise SepviewerError(f"It is truncated: it holds {len(tiff.pages)} of {stated} images.")
