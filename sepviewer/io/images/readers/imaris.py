"""Reading Imaris files, from version 5.5 on, at full resolution."""

import contextlib
import itertools
from collections.abc import Container
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from sepviewer.data.image import Image
from sepviewer.io.images.calibration import micrometres, usual_interval
from sepviewer.io.images.lazy_arrays import in_parts
from sepviewer.io.images.readers.hdf5 import open_nodes, readable
from sepviewer.io.images.series import check_series


def read_imaris(path: Path, index: int, lazy: bool) -> Image:
    nodes = open_nodes(path)
    # Further images are in DataSet1 and DataSetInfo1, and so on.
    count = ("DataSet" in nodes) + _count(nodes, "DataSet{}", first=1)
    series_count = check_series(index, count)
    level, info = f"DataSet{index or ''}/ResolutionLevel 0", f"DataSetInfo{index or ''}"
    frames = _count(nodes, level + "/TimePoint {}")
    channels = _count(nodes, level + "/TimePoint 0/Channel {}")
    volumes = {
        (t, c): readable(nodes[f"{level}/TimePoint {t}/Channel {c}/Data"])
        for t, c in np.ndindex(frames, channels)
    }
    first, extents = volumes[0, 0], nodes.get(f"{info}/Image")
    # Volumes are padded to whole chunks.
    shape = [int(_text(first.parent, f"ImageSize{axis}") or _text(extents, axis)) for axis in "ZYX"]
    return Image(
        in_parts(
            (frames, channels), shape, first.dtype, lambda at, box: volumes[at[0], at[1]][box]
        ),
        (_step(extents, 2, shape[0]), _step(extents, 1, shape[1]), _step(extents, 0, shape[2])),
        channel_names=tuple(
            _text(nodes.get(f"{info}/Channel {c}"), "Name").replace("(name not specified)", "")
            for c in range(channels)
        ),
        series_count=series_count,
        interval=_interval(nodes.get(f"{info}/TimeInfo"), frames),
    )


def _interval(info: Any, frames: int) -> float | None:
    with contextlib.suppress(ValueError):  # converters leave out the times, or write their own kind
        stamps = [datetime.fromisoformat(_text(info, f"TimePoint{t + 1}")) for t in range(frames)]
        return usual_interval([(stamp - stamps[0]).total_seconds() for stamp in stamps])
    return None


def _count(names: Container[str], pattern: str, first: int = 0) -> int:
    return next(n for n in itertools.count(first) if pattern.format(n) not in names) - first


def _step(extents: Any, axis: int, size: int) -> float | None:
    low, high = (float(_text(extents, f"Ext{end}{axis}") or "nan") for end in ("Min", "Max"))
    return micrometres(abs(high - low) / size, _text(extents, "Unit") or "um")


def _text(node: Any, name: str) -> str:
    """Decode Imaris's text, which is an array of single bytes."""
    value = "" if node is None else node.attrs.get(name, "")
    if isinstance(value, str):
        return value
    return np.asarray(value).tobytes().rstrip(b"\0").decode(errors="replace")
