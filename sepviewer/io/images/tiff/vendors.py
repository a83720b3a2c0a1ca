"""Voxel sizes, intervals and channel names in instruments' own TIFF tags."""

import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sepviewer.io.images.calibration import micrometres, seconds, usual_interval

Details = dict[str, Any]
_LSM_PLACEHOLDER_METRES = 1e-12  # a single plane states a depth such as 1e-19 m
_SEM_COLUMNS = 1024  # Zeiss states "Pixel Size" for a picture of this width


def vendor_details(tiff: Any, series: Any) -> Details:
    """Return the `Image` fields that an open `TiffFile` states in its maker's way."""
    page = series.keyframe
    if series.kind == "lsm":
        return _lsm(tiff.lsm_metadata)
    if page.is_micromanager or series.kind in ("mmstack", "ndtiff"):
        return _micromanager(tiff, page)
    if series.kind == "stk":
        return _stk(tiff.stk_metadata)
    if tiff.is_metaseries:
        info = tiff.metaseries_metadata.get("PlaneInfo", {})
        calibrated = info.get("spatial-calibration-state") is True
        unit = info.get("spatial-calibration-units") if calibrated else None
        return _flat(*(micrometres(info.get(f"spatial-calibration-{a}"), unit) for a in "yx"))
    if tiff.is_fei:
        scan = tiff.fei_metadata.get("Scan", {})
        return _flat(*(micrometres(scan.get(f"Pixel{side}"), "m") for side in ("Height", "Width")))
    if tiff.is_sem:
        return _zeiss_sem(tiff.sem_metadata, page.imagewidth)
    if tiff.is_svs and (size := re.search(r"\|\s*MPP = ([\d.,]+)", tiff.pages.first.description)):
        return _flat(*[micrometres(size[1].replace(",", "."), "um")] * 2)
    if series.kind == "scn":
        view = _scn_views(tiff, series)[1]
        sides = ("Y", page.imagelength), ("X", page.imagewidth)
        return _flat(*(micrometres(int(view[f"size{a}"]) / count, "nm") for a, count in sides))
    if series.kind == "qpi" and page.samplesperpixel == 1:
        names = (ElementTree.fromstring(own.description).findtext("Name", "") for own in series)
        return {"channel_names": tuple(names)}
    return {}


def is_scn_overview(tiff: Any, series: Any) -> bool:
    """Return whether a series is Leica's picture of the whole glass, whose view is the
    collection's.
    """
    whole, view = _scn_views(tiff, series)
    return all(view.get(key) == whole.get(key) for key in ("sizeX", "sizeY"))


def _scn_views(tiff: Any, series: Any) -> tuple[dict[str, str], dict[str, str]]:
    """Return the extent of the whole glass and of the series, in nanometres."""
    collection = ElementTree.fromstring(tiff.scn_metadata).findall("{*}collection")[0]
    own = f"{{*}}image/{{*}}pixels/{{*}}dimension[@ifd='{series.keyframe.index}']/../../{{*}}view"
    return collection.attrib, collection.findall(own)[0].attrib


def _flat(y: float | None, x: float | None) -> Details:
    return {"spacing": (None, y or x, x)} if x else {}


def _lsm(metadata: Details) -> Details:
    sizes = (metadata[f"VoxelSize{axis}"] for axis in "ZYX")
    stated = seconds(metadata.get("TimeIntervall"), "s")
    return {
        "spacing": [micrometres(s, "m") if s > _LSM_PLACEHOLDER_METRES else None for s in sizes],
        "channel_names": tuple((metadata.get("ChannelColors") or {}).get("ColorNames", ())),
        "interval": stated if metadata.get("DimensionTime", 1) > 1 else None,
    }


def _micromanager(tiff: Any, page: Any) -> Details:
    """Read Micro-Manager's metadata.

    Its ImageJ header says µm, though its resolution tags are per centimetre.
    """
    summary = (tiff.micromanager_metadata or {}).get("Summary", {})
    plane = page.tags.valueof("MicroManagerMetadata") or {}
    size = micrometres(summary.get("PixelSize_um") or plane.get("PixelSizeUm"), "um")
    stated = "PixelSize_um" in summary or "PixelSizeUm" in plane  # as 0 if it is not calibrated
    if not stated and page.resolutionunit == 3 and page.resolution[0] > 1:
        size = micrometres(1 / page.resolution[0], "cm")
    return {
        "spacing": (micrometres(abs(float(summary.get("z-step_um") or 0)), "um"), size, size),
        "channel_names": tuple(map(str, summary.get("ChNames") or ())),
        "interval": seconds(summary.get("Interval_ms"), "ms"),
    }


def _stk(metadata: Details) -> Details:
    unit = metadata.get("SpatialCalibration") and metadata.get("CalibrationUnits")
    y, x = (micrometres(metadata.get(f"{axis}Calibration"), unit) for axis in "YX")
    z = micrometres(abs(float(np.median(metadata["ZDistance"]))), "um")
    times = metadata.get("DatetimeCreated")
    elapsed = () if z or times is None else (times - times[0]) / np.timedelta64(1, "s")
    return {"spacing": (z, y, x), "interval": usual_interval(elapsed)}


def _zeiss_sem(metadata: Details, columns: int) -> Details:
    # Each entry is a title, a value and a unit.
    for key, factor in (("ap_image_pixel_size", 1), ("ap_pixel_size", _SEM_COLUMNS / columns)):
        if len(entry := metadata.get(key, ())) == 3:
            return _flat(*[micrometres(factor * entry[1], entry[2])] * 2)
    return {}
