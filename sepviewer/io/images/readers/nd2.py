"""Reading Nikon ND2. Each stage position is a series."""

import contextlib
import math
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, Box
from sepviewer.data.image import Image
from sepviewer.io.images.calibration import micrometres, usual_interval
from sepviewer.io.images.lazy_arrays import in_parts
from sepviewer.io.images.series import at_position, check_series, count_positions

_MOST_STAMPS = 20


def read_nd2(path: Path, index: int, lazy: bool) -> Image:
    import nd2

    with contextlib.ExitStack() as opened:
        file = opened.enter_context(nd2.ND2File(path))
        loops = {axis: size for axis, size in file.sizes.items() if axis not in "CYXS"}
        counts, axes = tuple(loops.values()), "".join(loops)
        series_count = check_series(index, count_positions(axes, counts))
        channels, height, width, samples = (file.sizes.get(axis, 1) for axis in "CYXS")
        lock = threading.Lock()

        def read_plane(at: tuple[int, ...], box: Box) -> Array:
            number = int(np.ravel_multi_index(at[:-1], counts)) if counts else 0
            channel, sample = divmod(at[-1], samples)
            with lock:
                frame = file.read_frame(number).reshape(channels, height, width, samples)
                # Colour is stored as blue, green, red.
                return frame[channel, ..., -1 - sample][box].copy()

        details = _details(file)
        details["interval"] = _interval(file, axes, counts)
        stored = in_parts((*counts, channels * samples), (height, width), file.dtype, read_plane)
        weakref.finalize(stored, opened.pop_all().close)
    return Image.from_array(
        *at_position(stored, axes + "CYX", index), series_count=series_count, **details
    )


def _interval(file: Any, axes: str, counts: tuple[int, ...]) -> float | None:
    """Return the interval from the frames' time stamps, since the period that was set is 0 for "no
    delay".
    """
    if "T" not in axes or file.is_legacy:
        return None
    at = axes.index("T")
    stride = math.prod(counts[at + 1 :])
    frames = (file.frame_metadata(t * stride) for t in range(min(counts[at], _MOST_STAMPS)))
    return usual_interval([frame.channels[0].time.relativeTimeMs / 1000 for frame in frames])


def _details(file: Any) -> dict[str, Any]:
    channels = getattr(file.metadata, "channels", None)
    if not channels:
        return {}
    # The library reports 1 µm for an axis that is not calibrated.
    sizes = zip(channels[0].volume.axesCalibration, channels[0].volume.axesCalibrated, strict=True)
    return {
        "spacing": [micrometres(size, "um") if known else None for size, known in sizes][::-1],
        "channel_names": tuple(entry.channel.name for entry in channels),
    }
