"""Reading Zeiss CZI. Each scene is a series, and its tiles are stitched."""

import math
import threading
import weakref
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sepviewer.data.arrays import Array, Box
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.calibration import micrometres, seconds, usual_interval
from sepviewer.io.images.lazy_arrays import in_parts
from sepviewer.io.images.series import check_planes, check_series, with_missing

_CACHE_BYTES = 2**27  # of decoded tiles, which neighbouring regions share
_BAND_ROWS = 2048  # an overview of a whole slide must not hold all of it at once

Planes = dict[tuple[int, ...], list[Any]]
"""The subblocks of each (T, C, Z), in the order in which they cover each other."""


def read_czi(path: Path, index: int, lazy: bool) -> Image:
    import czifile

    file, lock = czifile.CziFile(path), threading.Lock()
    weakref.finalize(lock, file.close)  # the lock lives for as long as pixels can be read
    # The library would go on with whichever subblocks it finds in this file.
    directory: Any = czifile.CziSegment(file, file.header.directory_position).data()
    if any(block.file_part for block in directory.entries):
        raise SepviewerError("It is one part of a CZI in several files; save it as one in ZEN.")
    # Views, phases and illuminations are series too. No axis need be numbered from 0.
    series = _planes_by_series(file)
    series_count = check_series(index, len(series))
    place = sorted(series)[index]
    planes = series[place]
    times, slices = (
        range(min(p[i] for p in planes), max(p[i] for p in planes) + 1) for i in (0, 2)
    )
    types = {p[1]: blocks[0].pixel_type for own in series.values() for p, blocks in own.items()}
    channels = sorted(types)
    check_planes(len(times) * len(channels) * len(slices), len(planes))
    samples = [(c, sample) for c in channels for sample in range(min(3, types[c].samples))]
    dtype = np.result_type(*(kind.dtype for kind in types.values()))
    bounds = {plane: np.array([_bounds(b) for b in blocks]) for plane, blocks in planes.items()}
    scene = np.array(
        [_bounds(b) for b in file.filtered_subblock_directory if b.scene_index == place[0]]
    )
    (top, left), (bottom, right) = (
        scene[:, 0].min(axis=0).tolist(),
        scene[:, 1].max(axis=0).tolist(),
    )
    largest = max(math.prod(b.stored_shape) for blocks in planes.values() for b in blocks)
    file.maxcache = max(1, _CACHE_BYTES // (largest * dtype.itemsize))

    def read_region(plane: tuple[int, ...], x: int, y: int, width: int, height: int) -> Array:
        starts, stops = bounds.get(plane, np.empty((0, 2, 2))).swapaxes(0, 1)
        touched = np.flatnonzero(
            ((starts < (y + height, x + width)) & (stops > (y, x))).all(axis=1)
        )
        if not len(touched):
            return np.zeros((height, width, 3), dtype)
        blocks = tuple(planes[plane][i] for i in touched)
        with lock:  # one worker, since more would cover overlapping tiles in any order
            pixels = czifile.CziImage(file, blocks, roi=(x, y, width, height)).asarray(maxworkers=1)
        return pixels.reshape(height, width, -1)

    def read_plane(at: tuple[int, ...], box: Box) -> Array:
        channel, sample = samples[at[1]]
        plane, rows, columns = (
            (times[at[0]], channel, slices[at[2]]),
            range(top, bottom)[box[0]],
            box[1],
        )
        height, width, bands = max(1, _BAND_ROWS // rows.step), columns.stop - columns.start, []
        for band in (rows[i : i + height] for i in range(0, len(rows), height)):
            pixels = read_region(
                plane, left + columns.start, band[0], width, band[-1] - band[0] + 1
            )
            bands.append(pixels[:: rows.step, :: columns.step, sample].copy())
        return np.concatenate(bands)

    counts = len(times), len(samples), len(slices)
    pixels = in_parts(counts, (bottom - top, right - left), dtype, read_plane)
    details = _details(file.metadata() or "<ImageDocument/>", channels)
    if len(times) > 1 and not details["interval"] and file.header.attachment_directory_position:
        details["interval"] = usual_interval(() if file.timestamps is None else file.timestamps)
    absent = [
        p for p in np.ndindex(counts) if (times[p[0]], samples[p[1]][0], slices[p[2]]) not in planes
    ]
    return with_missing(Image(pixels, series_count=series_count, **details), absent)


def _planes_by_series(file: Any) -> dict[tuple[Any, ...], Planes]:
    """Group the subblocks of full resolution by their scene and other coordinates."""
    series: dict[tuple[Any, ...], Planes] = defaultdict(dict)
    for block in file.filtered_subblock_directory:
        if any(
            n != 1 for axis, n in zip(block.dims, block.shape, strict=True) if axis not in "YXS"
        ):
            raise SepviewerError("It is a line scan or a correlation record, not an image.")
        starts = dict(zip(block.dims, block.start, strict=True))
        plane = tuple(starts.get(axis, 0) for axis in "TCZ")
        others = sorted((axis, at) for axis, at in starts.items() if axis not in "TCZYXS")
        series[block.scene_index, *others].setdefault(plane, []).append(block)
    return series


def _bounds(block: Any) -> list[list[int]]:
    """Return a subblock's (y, x) start and stop."""
    return [[ends[block.dims.index(axis)] for axis in "YX"] for ends in (block.start, block.stop)]


def _details(xml: str, used: list[int]) -> dict[str, Any]:
    root = ElementTree.fromstring(xml)
    distances = "Metadata/Scaling/Items/Distance[@Id='{}']/Value"
    channels = root.findall("Metadata/Information/Image/Dimensions/Channels/Channel")
    channels = [channels[number] for number in used] if len(channels) > used[-1] else channels
    return {
        "spacing": tuple(
            micrometres(root.findtext(distances.format(axis)) or None, "m") for axis in "ZYX"
        ),
        "channel_names": tuple(channel.get("Name", "") for channel in channels),
        "interval": seconds(root.findtext(".//Dimensions/T/Positions/Interval/Increment"), "s"),
    }
