"""Reading NRRD. Raw pixels stay on disk; compressed ones are one stream, and are decoded whole."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from sepviewer.data.arrays import ArrayLike
from sepviewer.data.image import Image
from sepviewer.io.files import named_beside
from sepviewer.io.images.calibration import micrometres, seconds
from sepviewer.io.images.lazy_arrays import mapped
from sepviewer.io.images.series import as_image, check_series

_SPATIAL_KINDS = ("domain", "space", "???", "none")


def read_nrrd(path: Path, index: int, lazy: bool) -> Image:
    import nrrd

    check_series(index, 1)
    pixels: ArrayLike
    with path.open("rb") as file:
        header = nrrd.read_header(file)
        fields = {name.replace(" ", ""): value for name, value in header.items()}
        holder = (
            named_beside(path, fields["datafile"], "Its pixels are")
            if "datafile" in fields
            else path
        )
        if header["encoding"] == "raw" and not (fields.get("lineskip") or fields.get("byteskip")):
            dtype = nrrd.reader._determine_datatype(header)
            start = 0 if "datafile" in fields else file.tell()
            pixels = mapped(holder, header["sizes"][::-1], dtype, start)
        else:
            pixels = nrrd.read_data(header, file, str(path), index_order="C")
    codes, sizes = _describe_axes(header)
    return as_image(pixels, codes[::-1], [sizes.get(a) for a in "ZYX"], interval=sizes.get("T"))


def _describe_axes(header: dict[str, Any]) -> tuple[str, dict[str, float | None]]:
    """Return the code of each axis, fastest first, and the steps of those in space and time."""
    count, directions = header["dimension"], header.get("space directions")
    if directions is None:
        steps, units = header.get("spacings", [None] * count), header.get("units", [None] * count)
    else:
        steps = [math.nan if row is None else np.linalg.norm(row) for row in directions]
        units = header.get("space units", [None])[:1] * count
    codes, sizes, spatial = "", {}, iter("XYZ")
    for kind, step, unit in zip(header.get("kinds", ["???"] * count), steps, units, strict=True):
        if kind == "time":
            own = (header.get(key, [None] * count)[len(codes)] for key in ("spacings", "units"))
            codes, sizes["T"] = codes + "T", seconds(*own)
        elif kind not in _SPATIAL_KINDS or (directions is not None and math.isnan(step)):
            codes += "?" if "C" in codes else "C"
        else:
            codes += next(spatial, "?")
            sizes[codes[-1]] = micrometres(step and abs(step), unit)
    return codes, sizes
