"""Reading NRRD. Raw pixels stay on disk; compressed ones are one stream, and are decoded whole."""

import math
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from sepviewer.data.arrays import ArrayLike
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.calibration import micrometres
from sepviewer.io.on_disk import mapped
from sepviewer.io.series import check_series, name_axes

_SPATIAL_KINDS = ("domain", "space", "???", "none")


def read_nrrd(path: Path, index: int, lazy: bool) -> Image:
    import nrrd

    check_series(index, 1)
    pixels: ArrayLike
    with path.open("rb") as file:
        header = nrrd.read_header(file)
        fields = {name.replace(" ", ""): value for name, value in header.items()}
        holder = _beside(path, fields["datafile"]) if "datafile" in fields else path
        if header["encoding"] == "raw" and not (fields.get("lineskip") or fields.get("byteskip")):
            dtype = nrrd.reader._determine_datatype(header)
            start = 0 if "datafile" in fields else file.tell()
            pixels = mapped(holder, header["sizes"][::-1], dtype, start)
        else:
            pixels = nrrd.read_data(header, file, str(path), index_order="C")
    codes, sizes = _describe_axes(header)
    axes, notes = name_axes(codes[::-1], pixels.shape)
    return Image.from_array(pixels, axes, [sizes.get(axis) for axis in "ZYX"], notes=notes)


def _beside(header: Path, name: str) -> Path:
    """A detached header may name any path, and on Windows that includes other computers."""
    stated = PureWindowsPath(name)  # which understands both kinds of slash
    if stated.anchor or ".." in stated.parts:
        raise SepviewerError(f"Its pixels are in {name}, which is outside its folder.")
    if not (header.parent / name).is_file():
        raise SepviewerError(f"Its pixels are in {name}, which is missing.")
    return header.parent / name


def _describe_axes(header: dict[str, Any]) -> tuple[str, dict[str, float | None]]:
    """The code of each axis, fastest first, and the steps of those in space."""
    count, directions = header["dimension"], header.get("space directions")
    if directions is None:
        steps, units = header.get("spacings", [None] * count), header.get("units", [None] * count)
    else:
        steps = [math.nan if row is None else np.linalg.norm(row) for row in directions]
        units = header.get("space units", [None])[:1] * count
    codes, sizes, spatial = "", {}, iter("XYZ")
    for kind, step, unit in zip(header.get("kinds", ["???"] * count), steps, units, strict=True):
        if kind == "time":
            codes += "T"
        elif kind not in _SPATIAL_KINDS or (directions is not None and math.isnan(step)):
            codes += "?" if "C" in codes else "C"
        else:
            codes += next(spatial, "?")
            sizes[codes[-1]] = micrometres(step and abs(step), unit)
    return codes, sizes
