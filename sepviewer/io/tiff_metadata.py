"""What TIFF dialects say about voxel size, channels and classes."""

import re
from typing import Any
from xml.dom import minidom
from xml.etree import ElementTree

from sepviewer.data.image import Image, Spacing
from sepviewer.io.calibration import from_resolution, micrometres
from sepviewer.io.own_details import OWN_KEY, own_details, own_json

_INFO_KEY = f"{OWN_KEY} = "
_NOT_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_TIFFFILE_IMAGEJ_VERSION = "1.11a"
_LSM_PLACEHOLDER_METRES = 1e-12  # a single plane states a depth such as 1e-19 m


def read_details(tiff: Any, index: int) -> dict[str, Any]:
    """Return the `Image` fields, other than pixels, of a series in an open `TiffFile`."""
    series = tiff.series[index]
    if series.kind == "ome":
        return _ome_details(tiff.ome_metadata, index)
    if series.kind == "lsm":
        return _lsm_details(tiff.lsm_metadata)
    tags = series.keyframe.tags
    y, x = (_pixel_length(tags.valueof(name)) for name in ("YResolution", "XResolution"))
    if imagej := tiff.imagej_metadata:
        return {"spacing": _imagej_spacing(imagej, y, x), **_own_details(imagej.get("Info", ""))}
    unit = _RESOLUTION_UNITS.get(int(series.keyframe.resolutionunit))
    return {"spacing": (None, from_resolution(y, unit), from_resolution(x, unit))}


def imagej_options(image: Image) -> dict[str, Any]:
    """The keywords with which `tifffile.imwrite` makes a calibrated ImageJ hyperstack."""
    z, y, x = image.spacing
    metadata: dict[str, Any] = {"axes": "TZCYXS", "Info": _INFO_KEY + own_json(image)}
    if any(image.spacing):
        metadata["unit"] = "um" if x else "pixel"
        for key, size in (("yunit", y), ("zunit", z)):
            if bool(size) != bool(x) and (size or key == "yunit"):
                metadata[key] = "um" if size else "pixel"
    if z:
        metadata["spacing"] = z
    return {"imagej": True, "metadata": metadata, "resolution": (1 / (x or 1), 1 / (y or 1))}


def ome_options(image: Image) -> dict[str, Any]:
    """The same for OME-TIFF, which holds the pixel types that ImageJ's dialect does not."""
    sizes = zip("ZYX", image.spacing, strict=True)
    metadata: dict[str, Any] = {f"PhysicalSize{axis}": size for axis, size in sizes if size}
    return {"ome": True, "bigtiff": True, "metadata": {"axes": "TZCYX", **metadata}}


def with_ome_text(xml: str, image: Image) -> bytes:
    """Add the user's text to OME-XML here, since tifffile does not escape all of it."""
    document = minidom.parseString(xml)
    channels = document.getElementsByTagName("Channel")
    for channel, name in zip(channels, image.channel_names, strict=False):
        channel.setAttribute("Name", _NOT_XML.sub(" ", name))
    description = document.createElement("Description")
    description.appendChild(document.createTextNode(_INFO_KEY + own_json(image)))
    pixels = document.getElementsByTagName("Pixels")[0]
    document.getElementsByTagName("Image")[0].insertBefore(description, pixels)
    return document.toxml("UTF-8")


def _pixel_length(resolution: tuple[int, int] | None) -> float | None:
    return resolution[1] / resolution[0] if resolution and resolution[0] else None


def _imagej_spacing(metadata: dict[str, Any], y: float | None, x: float | None) -> Spacing:
    if "scales" in metadata:  # SCIFIO lists every axis, and its resolution tags use another unit
        columns = (str(metadata.get(key, "")).split(",") for key in ("axes", "scales", "units"))
        sizes = {axis: micrometres(size, unit) for axis, size, unit in zip(*columns, strict=False)}
        return sizes.get("Z"), sizes.get("Y"), sizes.get("X")
    unit = metadata.get("unit")
    # ImageJ itself leaves out a z step of exactly one unit.
    implied = metadata.get("slices", 1) > 1 and metadata.get("ImageJ") != _TIFFFILE_IMAGEJ_VERSION
    convert = from_resolution if unit == "inch" else micrometres
    return (
        convert(metadata.get("spacing", 1.0 if implied else None), metadata.get("zunit", unit)),
        convert(y, metadata.get("yunit", unit)),
        convert(x, unit),
    )


def _ome_details(xml: str, index: int) -> dict[str, Any]:
    image = ElementTree.fromstring(xml).findall("{*}Image[{*}Pixels]")[index]
    pixels = image.findall("{*}Pixels")[0]
    spacing = tuple(
        micrometres(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    )
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    own = _own_details(image.findtext("{*}Description", ""))
    return {"spacing": spacing, "channel_names": names if all(names) else (), **own}


def _lsm_details(metadata: dict[str, Any]) -> dict[str, Any]:
    sizes = (metadata[f"VoxelSize{axis}"] for axis in "ZYX")
    return {
        "spacing": [micrometres(s, "m") if s > _LSM_PLACEHOLDER_METRES else None for s in sizes],
        "channel_names": tuple((metadata.get("ChannelColors") or {}).get("ColorNames", ())),
    }


def _own_details(info: str) -> dict[str, Any]:
    for line in str(info).splitlines():
        if line.startswith(_INFO_KEY):
            return own_details(line.removeprefix(_INFO_KEY))
    return {}
