"""Reading NIfTI-1 and -2 as stored: i, j and k are x, y and z, whatever the orientation."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from sepviewer.data.image import Image
from sepviewer.io.images.calibration import micrometres, seconds
from sepviewer.io.images.lazy_arrays import MAX_GZIP_RATIO, OnDisk, impossible_size, mapped
from sepviewer.io.images.series import as_image, check_series

_UNITS = {1: "m", 2: "mm", 3: "um"}
_TIME_UNITS = {8: "s", 16: "ms", 24: "us"}
_SPACE_UNIT_BITS, _TIME_UNIT_BITS = 0b111, 0b111000


def read_nifti(path: Path, index: int, lazy: bool) -> Image:
    import nibabel

    check_series(index, 1)
    file = nibabel.load(path, mmap=False)
    proxy, held = file.dataobj, path.stat().st_size
    shape, axes = proxy.shape[::-1], "XYZTC??"[: proxy.ndim][::-1]
    stored: Any
    if path.suffix.lower() != ".gz":
        stored = mapped(path, shape, proxy.dtype, proxy.offset)
    elif math.prod(shape) * proxy.dtype.itemsize > held * MAX_GZIP_RATIO:
        raise impossible_size(shape, held)
    else:
        stored = proxy.get_unscaled().T  # one stream, which cannot be read by region

    pixels = stored
    if stored.dtype.names:  # red, green, blue and perhaps alpha
        axes += "C"
        pixels = OnDisk(
            (*shape, 3),
            np.uint8,
            lambda box: structured_to_unstructured(stored[box[:-1]])[..., box[-1]],
        )
    elif (proxy.slope, proxy.inter) != (1, 0):
        dtype = np.result_type(stored.dtype, np.float32)
        pixels = OnDisk(shape, dtype, lambda box: stored[box] * float(proxy.slope) + proxy.inter)
    unit = _UNITS.get(int(file.header["xyzt_units"]) & _SPACE_UNIT_BITS)
    spacing = [micrometres(size, unit) for size in file.header.get_zooms()[:3]]
    time_unit = _TIME_UNITS.get(int(file.header["xyzt_units"]) & _TIME_UNIT_BITS)
    interval = seconds(file.header.get_zooms()[3], time_unit) if proxy.ndim > 3 else None
    return as_image(pixels, axes, spacing[::-1], interval=interval)
