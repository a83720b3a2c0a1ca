"""Reading Zeiss CZI. Each scene is a series, and its tiles are stitched."""

import struct
import threading
import weakref
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sepviewer.data.arrays import Array, Box
from sepviewer.data.image import Image
from sepviewer.io.images.calibration import micrometres, seconds, usual_interval
from sepviewer.io.images.lazy_arrays import in_parts
from sepviewer.io.images.series import check_planes, check_series, with_missing

_TYPES = {
    **dict.fromkeys(("Gray8", "Bgr24"), "u1"),
    **dict.fromkeys(("Gray16", "Bgr48"), "u2"),
    **dict.fromkeys(("Gray32Float", "Bgr96Float"), "f4"),
}
_BLUE_GREEN_RED = (2, 1, 0)
_CACHE_BYTES = 2**27  # of decoded tiles, which neighbouring regions share
_MOST_STAMPS = 1000
_BAND_ROWS = 2048  # an overview of a whole slide must not hold all of it at once


def read_czi(path: Path, index: int, lazy: bool) -> Image:
    from pylibCZIrw import czi

    cache = czi.CacheOptions(czi.CacheType.Standard, _CACHE_BYTES)
    file = czi.CziReader(str(path), cache_options=cache)
    blocks, types = _subblocks(file)
    scenes = file.scenes_bounding_rectangle_no_pyramid or {
        None: file.total_bounding_rectangle_no_pyramid
    }
    # Views, phases and illuminations are series too. No axis need be numbered from 0.
    places = sorted({place for place, _ in blocks})
    series_count = check_series(index, len(places))
    fixed = dict(places[index])
    scene = fixed.pop("S", None)
    area, present = (
        scenes[scene if scene in scenes else None],
        {p for at, p in blocks if at == places[index]},
    )
    times, channels, slices = (sorted(set(column)) for column in zip(*present, strict=True))
    times, slices = (range(own[0], own[-1] + 1) for own in (times, slices))  # type: ignore[assignment]
    channels = sorted(types)
    check_planes(len(times) * len(channels) * len(slices), len(present))
    samples = [
        (channel, sample)
        for channel in channels
        for sample in (_BLUE_GREEN_RED if types[channel].startswith("Bgr") else (0,))
    ]
    lock = threading.Lock()

    def read_plane(at: tuple[int, ...], box: Box) -> Array:
        channel, sample = samples[at[1]]
        plane = {"T": times[at[0]], "C": channel, "Z": slices[at[2]], **fixed}
        rows, columns = range(area.y, area.y + area.h)[box[0]], box[1]
        height, bands = max(1, _BAND_ROWS // rows.step), []
        for band in (rows[i : i + height] for i in range(0, len(rows), height)):
            width = columns.stop - columns.start
            region = area.x + columns.start, band[0], width, band[-1] - band[0] + 1
            with lock:
                pixels = file.read(roi=region, plane=plane, scene=scene, pixel_type=types[channel])
            bands.append(pixels[:: rows.step, :: columns.step, sample].copy())
        return np.concatenate(bands)

    dtype = np.result_type(*(_TYPES[name] for name in types.values()))
    pixels = in_parts((len(times), len(samples), len(slices)), (area.h, area.w), dtype, read_plane)
    weakref.finalize(pixels, file.close)
    details = _details(file.raw_metadata, channels)
    if len(times) > 1:
        details["interval"] = details["interval"] or usual_interval(_time_stamps(path))
    image = Image(pixels, series_count=series_count, **details)
    planes = np.ndindex(pixels.shape[:3])
    return with_missing(
        image, [p for p in planes if (times[p[0]], samples[p[1]][0], slices[p[2]]) not in present]
    )


def _subblocks(file: Any) -> tuple[set[tuple[Any, tuple[int, ...]]], dict[int, str]]:
    """Return each stored plane's other coordinates and its (T, C, Z); and each channel's pixel
    type.
    """
    blocks, types = set(), {}

    def add(_: int, info: Any) -> bool:
        place = info.coordinate.to_dict()
        plane = tuple(place.pop(axis, 0) for axis in "TCZ")
        blocks.add((tuple(sorted(place.items(), key=lambda item: item[0] != "S")), plane))
        types[plane[1]] = info.pixelType.name
        return True

    file.enumerate_subblocks(add)
    return blocks, types


def _time_stamps(path: Path) -> Any:
    """Return the attachment of that name, which the library does not read. Offsets are ZISRAW's."""
    with path.open("rb") as file:

        def unpack(layout: str, offset: int) -> tuple[Any, ...]:
            file.seek(offset)
            return struct.unpack(layout, file.read(struct.calcsize(layout)))

        (directory,) = unpack("<q", 104)
        for entry in range(unpack("<i", directory + 32)[0] if directory else 0):
            position, kind = unpack("<12xq20x8s", directory + 288 + 128 * entry)
            if kind.startswith(b"CZTIMS"):
                (count,) = unpack("<4xi", position + 288)
                return unpack(f"<{min(max(count, 0), _MOST_STAMPS)}d", position + 296)
    return ()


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
