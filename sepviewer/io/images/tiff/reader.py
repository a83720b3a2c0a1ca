"""Reading TIFF in its many dialects, also in several files. Large files are read by region."""

import contextlib
import dataclasses
import math
import struct
import weakref
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from sepviewer.data.arrays import ArrayLike
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.lazy_arrays import EAGER_BYTES, MAX_BYTES, OnDisk, impossible_size, mapped
from sepviewer.io.images.series import (
    as_image,
    at_position,
    check_planes,
    check_series,
    count_positions,
    is_slide_label,
    with_missing,
)
from sepviewer.io.images.tiff.colours import as_values
from sepviewer.io.images.tiff.metadata import read_details
from sepviewer.io.images.tiff.ome_sets import MemberKeys, OmeSet, companion_set, ome_set, own_uuid
from sepviewer.io.images.tiff.vendors import is_scn_overview

_MAX_SEGMENT_BYTES = 2**32  # a compressed strip or tile is decoded whole
_POSITIONS = "RM"  # tifffile's codes of stage positions and mosaic tiles


def read_tiff(path: Path, index: int, lazy: bool) -> Image:
    """Read one series of a TIFF.

    A member of a set has as its series the images that it holds planes of.
    """
    with contextlib.ExitStack() as opened:
        tiff = opened.enter_context(tifffile.TiffFile(path))
        _check_complete(tiff)
        files: tuple[Path, ...] = ()
        if ome := _ome_set(tiff, path):
            count = check_series(index, len(ome.own))
            described, position = ome.own[index], 0
            files = described.files
            tiff = opened.enter_context(
                tifffile.TiffFile(path, omexml=ome.xml_of(described), is_shaped=False)
            )
            series = tiff.series[0]
        else:
            if tiff.is_mmstack:
                _check_claimed_stack(tiff, path)
            elif _is_appended_slices(tiff):
                tiff = opened.enter_context(tifffile.TiffFile(path, is_shaped=False))
            places = _places(tiff)
            count = check_series(index, len(places))
            series, position = places[index]
        _check_size(tiff, series)
        details = read_details(tiff, series)
        owners = _owners(series, position, _inner_axes(series))

        pixels: ArrayLike
        whole = count_positions(series.axes, series.shape, _inner_axes(series)) == 1
        if not lazy and series.nbytes <= EAGER_BYTES and whole:
            pixels = series.asarray().reshape(series.shape)
        elif series.dataoffset is not None and series.keyframe.parent is tiff:
            stored = series.dtype.newbyteorder(tiff.byteorder)
            pixels = mapped(path, series.shape, stored, series.dataoffset)
        else:
            pixels = _decoded(series)
            weakref.finalize(pixels, opened.pop_all().close)
        if _has_alpha(series):
            pixels = OnDisk((*pixels.shape[:-1], 3), pixels.dtype, pixels.__getitem__)
            details["notes"] = ("The transparency channel is left out.",)
        pixels, axes = at_position(pixels, series.axes, position, _inner_axes(series))
        image = as_image(pixels, axes, series_count=count, **details)
        image = as_values(image, series, tiff.imagej_metadata or {})
    if owners is None:
        return image
    holders = dict.fromkeys(filter(None, owners.ravel().tolist()))
    image = dataclasses.replace(image, members=tuple(holders) * (len(holders) > 1))
    missing = np.argwhere(np.broadcast_to(owners, image.data.shape[:3]) == "")
    return with_missing(image, missing, [file.name for file in files if not file.is_file()])


def read_companion(path: Path, index: int, lazy: bool) -> Image:
    """Read a series of the set that a companion file describes."""
    present = [[f for f in image.files if f.is_file()] for image in companion_set(path).images]
    members = dict.fromkeys(files[0] for files in present if files)
    return read_set(list(members), index, lazy)


def read_set(members: list[Path], index: int, lazy: bool) -> Image:
    """Read one of the images that these files hold, counting each image once."""
    places: dict[Hashable, tuple[Path, int]] = {}
    known: MemberKeys = {}
    for member in members:
        for series, key in enumerate(set_keys(member, known) or [member]):
            places.setdefault(key, (member, series))
    count = check_series(index, len(places))
    return dataclasses.replace(read_tiff(*[*places.values()][index], lazy), series_count=count)


def set_keys(path: Path, known: MemberKeys | None = None) -> list[Hashable] | None:
    """Return, for a member of a set, a key for each series that is the same from every member.

    `known` gathers those of the other members, so that a set's description is parsed once.
    """
    path, known = path.resolve(), {} if known is None else known
    with tifffile.TiffFile(path) as tiff:
        if tiff.is_mmstack and "_MMStack" in path.name:
            prefix = path.with_name(path.name.partition("_MMStack")[0])
            return [(prefix, position) for position in _own_positions(tiff)]
        if known and (keys := known.get((path, own_uuid(tiff.ome_metadata or "")))):
            return keys
        if (ome := _ome_set(tiff, path)) and ome.has_others:
            known |= ome.member_keys
            return [image.key for image in ome.own]
    return None


def place_in_set(path: Path, number: int) -> tuple[Path, int]:
    """Return the member and the series that tifffile shows as series `number` of a member."""
    with tifffile.TiffFile(path) as tiff:
        ome = _ome_set(tiff, path)
        present = [i for i in (ome.images if ome else ()) if any(map(Path.is_file, i.files))]
        if not ome or number >= len(present):
            return path, number
        files = present[number].files
        # It reads contiguous pixels from the open file, even those of another.
        if path not in files and tiff.series[number].dataoffset is not None:
            return path, 0
    member = path if path in files else next(filter(Path.is_file, files))
    return member, [image for image in present if member in image.files].index(present[number])


def read_stored_series(path: Path, index: int) -> Image:
    """Read a series just as tifffile gives it."""
    tiff = tifffile.TiffFile(path)
    series = tiff.series[index]
    _check_size(tiff, series)
    weakref.finalize(pixels := _decoded(series), tiff.close)
    image = as_image(pixels, series.axes)
    if (owners := _owners(series, 0, series.axes)) is None:
        return image
    missing = np.argwhere(np.broadcast_to(owners, image.data.shape[:3]) == "").tolist()
    return dataclasses.replace(image, missing=frozenset((t, c, z) for t, c, z in missing))


def _ome_set(tiff: Any, path: Path) -> OmeSet | None:
    """Parse the OME-XML, unless the file is Micro-Manager's.

    Micro-Manager's own index is surer than its OME-XML, which a crash leaves unwritten.
    """
    return ome_set(tiff, path) if tiff.is_ome and not tiff.is_mmstack else None


def _places(tiff: Any) -> list[tuple[Any, int]]:
    """Return each series of ours: one of tifffile's, and a position in it."""
    stored = tiff.series
    if stored[0].kind == "lsm":  # its second series is thumbnails
        stored = stored[:1]
    elif stored[0].kind == "scn":
        stored = [series for series in stored if not is_scn_overview(tiff, series)] or stored
    elif stored[0].kind not in ("shaped", "generic"):
        stored = [series for series in stored if not is_slide_label(series.name)] or stored
    places = [
        (series, position)
        for series in stored
        for position in range(count_positions(series.axes, series.shape, _inner_axes(series)))
    ]
    if stored[0].kind != "mmstack":
        return places
    # tifffile has joined the files beside this one, or else has counted from its first position.
    own = _own_positions(tiff)
    first = 0 if stored[0].is_multifile or len(places) > own[-1] else own[0]
    return [places[position - first] for position in own]


def _own_positions(tiff: Any) -> list[int]:
    return np.unique(tiff.micromanager_metadata["IndexMap"][:, 3]).tolist()


def _check_claimed_stack(tiff: Any, path: Path) -> None:
    metadata = tiff.micromanager_metadata
    keys, highest = ("Channels", "Slices", "Frames", "Positions"), metadata["IndexMap"].max(axis=0)
    sizes = (
        max(int(metadata["Summary"].get(k, 1)), int(n) + 1)
        for k, n in zip(keys, highest, strict=False)
    )
    check_planes(math.prod(sizes))


def _inner_axes(series: Any) -> str:
    """Return the axes of one of our series. An LSM file calls its positions P."""
    outer = _POSITIONS * (series.kind != "ome") + "P" * (series.kind == "lsm")
    return "".join(axis for axis in series.axes if axis not in outer)


def _owners(series: Any, position: int, inner: str) -> Any:
    """Return the file of each (t, c, z) plane, or ""; None where all must be in the one file."""
    if series.kind not in ("ome", "mmstack"):
        return None
    paths = [
        page.parent.filehandle.path if page is not None and any(page.databytecounts) else ""
        for page in series
    ]
    outer = len(series.shape) - len(series.keyframe.shape)
    shape = (*series.shape[:outer], *[1] * len(series.keyframe.shape))
    names, numbers = np.unique(paths, return_inverse=True)
    if len(paths) != math.prod(shape):
        return None
    # Each page stands for all its samples, and takes the same way to T, C and Z as its pixels.
    sizes = [
        1 if axis in "YX" else size for axis, size in zip(series.axes, series.shape, strict=True)
    ]
    sizes[-1] -= _has_alpha(series)
    grid = np.broadcast_to(numbers.reshape(shape), sizes)
    laid_out = as_image(*at_position(grid, series.axes, position, inner))
    return names.astype(object)[np.asarray(laid_out)[..., 0, 0]]


def _decoded(series: Any) -> OnDisk:
    """Return compressed or scattered pixels, of which only the strips or tiles asked for are
    decoded.
    """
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
    """Return whether each slice is a series, as when tifffile has written them one by one."""
    kinds = {(series.kind, series.shape, series.dtype, len(series)) for series in tiff.series}
    first = tiff.series[0]
    return len(tiff.series) > 1 and kinds == {("shaped", first.shape, first.dtype, 1)}


def _check_complete(tiff: Any) -> None:
    """Refuse a truncated file.

    tifffile only logs a broken chain of pages, and would hand over a shorter stack.
    """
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
