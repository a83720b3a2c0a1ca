"""What TIFF dialects say about voxel size, time, channels and classes."""

import re
from typing import Any
from xml.dom import minidom
from xml.etree import ElementTree

from sepviewer.data.image import Image, Spacing
from sepviewer.io.images.calibration import from_resolution, micrometres, seconds, usual_interval
from sepviewer.io.images.metadata import OWN_KEY, own_details, own_json
from sepviewer.io.images.tiff.vendors import vendor_details

_INFO_KEY = f"{OWN_KEY} = "
_NOT_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_TIFFFILE_IMAGEJ_VERSION = "1.11a"


def read_details(tiff: Any, series: Any) -> dict[str, Any]:
    """Return the `Image` fields, other than pixels, of a series in an open `TiffFile`.

    An OME-TIFF must have been opened with the description of that image alone.
    """
    if series.kind == "ome":
        return _ome_details(tiff.ome_metadata)
    tags = series.keyframe.tags
    y, x = (_pixel_length(tags.valueof(name)) for name in ("YResolution", "XResolution"))
    if imagej := tiff.imagej_metadata:
        details = {"spacing": _imagej_spacing(imagej, y, x), "interval": _imagej_interval(imagej)}
        details |= _own_details(imagej.get("Info", ""))
    else:
        unit = _RESOLUTION_UNITS.get(int(series.keyframe.resolutionunit))
        details = {"spacing": (None, from_resolution(y, unit), from_resolution(x, unit))}
    return details | vendor_details(tiff, series)


def imagej_options(image: Image) -> dict[str, Any]:
    """Return the keywords with which `tifffile.imwrite` makes a calibrated ImageJ hyperstack."""
    z, y, x = image.spacing
    metadata: dict[str, Any] = {"axes": "TZCYXS", "Info": _INFO_KEY + own_json(image)}
    if any(image.spacing):
        metadata["unit"] = "um" if x else "pixel"
        for key, size in (("yunit", y), ("zunit", z)):
            if bool(size) != bool(x) and (size or key == "yunit"):
                metadata[key] = "um" if size else "pixel"
    if z:
        metadata["spacing"] = z
    if image.interval:
        metadata["finterval"] = image.interval
    return {"imagej": True, "metadata": metadata, "resolution": (1 / (x or 1), 1 / (y or 1))}


def ome_options(image: Image) -> dict[str, Any]:
    """Return `tifffile.imwrite`'s keywords for OME-TIFF, which holds the pixel types that ImageJ's
    dialect does not.
    """
    sizes = zip("ZYX", image.spacing, strict=True)
    metadata: dict[str, Any] = {f"PhysicalSize{axis}": size for axis, size in sizes if size}
    metadata |= {"TimeIncrement": image.interval} if image.interval else {}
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
        sizes = {axis: micrometres(*scale) for axis, scale in _scifio_scales(metadata).items()}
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


def _scifio_scales(metadata: dict[str, Any]) -> dict[str, tuple[str, str]]:
    columns = (str(metadata.get(key, "")).split(",") for key in ("axes", "scales", "units"))
    return {axis: (size, unit) for axis, size, unit in zip(*columns, strict=False)}


def _imagej_interval(metadata: dict[str, Any]) -> float | None:
    if "scales" in metadata:
        return seconds(*_scifio_scales(metadata).get("Time", (None, None)))
    return seconds(metadata.get("finterval"), metadata.get("tunit", "s"))


def _ome_interval(pixels: ElementTree.Element) -> float | None:
    stamps: dict[int, float] = {}
    for plane in pixels.findall("{*}Plane[@DeltaT]"):
        time = float(plane.attrib["DeltaT"]) * (seconds(1, plane.get("DeltaTUnit", "s")) or 0)
        stamps.setdefault(int(plane.get("TheT", 0)), time)
    stated = seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    return stated or usual_interval([stamps[frame] for frame in sorted(stamps)])


def _ome_details(xml: str) -> dict[str, Any]:
    image = ElementTree.fromstring(xml).findall("{*}Image[{*}Pixels]")[0]
    pixels = image.findall("{*}Pixels")[0]
    spacing = tuple(
        micrometres(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    )
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    own = _own_details(image.findtext("{*}Description", ""))
    return {"spacing": spacing, "interval": _ome_interval(pixels), "channel_names": names, **own}


def _own_details(info: str) -> dict[str, Any]:
    for line in str(info).splitlines():
        if line.startswith(_INFO_KEY):
            return own_details(line.removeprefix(_INFO_KEY))
    return {}
