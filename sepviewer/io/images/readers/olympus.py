"""Reading Olympus OIB and OIF, which hold a TIFF for each plane, named as `s_C001Z002.tif`."""

import contextlib
import re
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

from sepviewer.data.arrays import Array, Box
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.calibration import micrometres, seconds
from sepviewer.io.images.lazy_arrays import in_parts
from sepviewer.io.images.series import at_position, check_series, count_positions

_Planes = dict[tuple[int, ...], str]


def read_olympus(path: Path, index: int, lazy: bool) -> Image:
    import oiffile

    with contextlib.ExitStack() as opened:
        file = opened.enter_context(oiffile.OifFile(path))
        outer, planes = _planes(file.glob("*.tif"))
        numbers = [sorted(set(column)) for column in zip(*planes, strict=True)]
        counts, lock = [len(column) for column in numbers], threading.Lock()
        series_count = check_series(index, count_positions(outer, counts))

        def read_plane(at: tuple[int, ...], box: Box) -> Array:
            name = planes.get(tuple(column[i] for column, i in zip(numbers, at, strict=True)))
            if name is None:
                raise SepviewerError("It is incomplete: some of its planes are missing.")
            with lock:
                return file.asarray(name)[box]

        first = file.asarray(min(planes.values()))
        stored = in_parts(counts, first.shape, first.dtype, read_plane)
        weakref.finalize(stored, opened.pop_all().close)
    # The rows of a line scan are depths or times.
    rows = "Y" if file.axes[-2] in outer or file.axes[-2] not in "ZT" else file.axes[-2]
    return Image.from_array(
        *at_position(stored, f"{outer}{rows}X", index),
        series_count=series_count,
        **_details(file.mainfile, rows),
    )


def _planes(names: Iterable[str]) -> tuple[str, _Planes]:
    """Return the axes that the names count, and each name by its numbers.

    Reference pictures end -R001.
    """
    by_axes: dict[str, _Planes] = {}
    for name in names:
        if match := re.fullmatch(r"s_((?:[A-Z]\d+)*)", PureWindowsPath(name).stem):
            numbers = tuple(map(int, re.findall(r"\d+", match[1])))
            by_axes.setdefault(re.sub(r"\d", "", match[1]), {})[numbers] = name
    if not by_axes:
        raise SepviewerError("It holds no image.")
    axes, planes = max(by_axes.items(), key=lambda entry: len(entry[1]))
    return axes if "C" in axes else axes.replace("L", "C"), planes  # L is wavelength


def _details(settings: dict[str, Any], rows: str) -> dict[str, Any]:
    plane = settings.get("Reference Image Parameter", {})
    y, x = (
        micrometres(plane.get(f"{side}ConvertValue"), plane.get(f"{side}Unit"))
        for side in ("Height", "Width")
    )
    z, interval, names = None, None, []
    for title, section in settings.items():
        if re.fullmatch(r"Channel \d+ Parameters", title):
            names.append(str(section.get("CH Name", "")))
        elif title.startswith("Axis") and section.get("AxisCode") == "Z" and section.get("MaxSize"):
            z = micrometres(abs(section.get("Interval", 0)), section.get("PixUnit"))
        elif title.startswith("Axis") and section.get("AxisCode") == "T":
            # FluoView gives the first and the last time, in milliseconds.
            span, gaps = (
                section.get("EndPosition", 0) - section.get("StartPosition", 0),
                section.get("MaxSize", 0) - 1,
            )
            interval = seconds(span / gaps, "ms") if gaps > 0 else None
    return {
        "interval": interval,
        "spacing": (z, y if rows == "Y" else None, x),
        "channel_names": tuple(names),
    }
