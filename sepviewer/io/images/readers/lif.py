"""Reading Leica LIF. Each image, and each tile of an unmerged mosaic, is a series."""

from pathlib import Path
from typing import Any

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.calibration import micrometres, seconds
from sepviewer.io.images.lazy_arrays import in_parts, mapped
from sepviewer.io.images.series import at_position, check_series, count_positions

_DESCRIPTION = "Data/Image/ImageDescription"
_AXES = {"1": "X", "2": "Y", "3": "Z", "4": "T"}
_WAVELENGTHS = ("5", "9")  # of emission and of excitation


def read_lif(path: Path, index: int, lazy: bool) -> Image:
    import liffile

    with liffile.LifFile(path) as file:
        if file.type != liffile.LifFileType.LIF:
            raise SepviewerError("It only lists other files. Save the project as LIF in LAS X.")
        # Raw lifetime data is a stream of photons, not pixels.
        images = [image for image in file.images if isinstance(image, liffile.LifImage)]
        series = [(image, n) for image in images for n in range(count_positions(*_grid(image)))]
        series_count = check_series(index, len(series))
        image, position = series[index]
        start = image.memory_block.offset

    # The description gives the step in bytes along every axis, so any order or padding maps.
    axes, shape = _grid(image)
    dimensions = _dimensions(image)
    strides = [int(entry["BytesInc"]) for entry in dimensions]
    offsets, names = _channels(image)
    channels = [mapped(path, shape, image.dtype, start + offset, strides) for offset in offsets]
    stored = in_parts([len(channels)], shape, image.dtype, lambda at, box: channels[at[0]][box])
    steps = dict(zip(axes, map(_step, dimensions), strict=True))
    return Image.from_array(
        *at_position(stored, "C" + axes, position),
        [steps.get(axis) for axis in "ZYX"],
        channel_names=names,
        interval=steps.get("T"),
        series_count=series_count,
    )


def _dimensions(image: Any, spectral: bool = False) -> list[dict[str, str]]:
    entries = image.xml_element.findall(f"{_DESCRIPTION}/Dimensions/DimensionDescription")
    return [entry.attrib for entry in entries if (entry.get("DimID") in _WAVELENGTHS) == spectral]


def _grid(image: Any) -> tuple[str, list[int]]:
    dimensions = _dimensions(image)
    axes = "".join(_AXES.get(entry["DimID"], "?") for entry in dimensions)
    return axes, [int(entry["NumberOfElements"]) for entry in dimensions]


def _channels(image: Any) -> tuple[list[int], tuple[str, ...]]:
    """Return each channel's offset and name. A spectral scan has one for each wavelength."""
    entries = image.xml_element.findall(f"{_DESCRIPTION}/Channels/ChannelDescription")
    if sorted(entry.get("ChannelTag") for entry in entries) == ["1", "2", "3"]:  # red, green, blue
        entries.sort(key=lambda entry: entry.get("ChannelTag"))
    offsets = [int(entry.get("BytesInc")) for entry in entries]
    for scan in _dimensions(image, spectral=True):
        count, stride = int(scan["NumberOfElements"]), int(scan["BytesInc"])
        if not 0 < count * stride <= image.memory_block.size:
            raise SepviewerError(f"It is damaged: it cannot hold {count:,} wavelengths.")
        offsets = [offset + n * stride for offset in offsets for n in range(count)]
    return offsets, tuple(entry.get("LUTName", "") for entry in entries)


def _step(dimension: dict[str, str]) -> float | None:
    """Return the step along an axis.

    The length runs from the first pixel's centre to the last one's, in either direction.
    """
    gaps = int(dimension["NumberOfElements"]) - 1
    convert = seconds if dimension["DimID"] == "4" else micrometres
    return convert(abs(float(dimension["Length"])) / gaps, dimension["Unit"]) if gaps else None
