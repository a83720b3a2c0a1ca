"""Reading MRC and CCP4 maps, and DeltaVision's variant of them."""

import gzip
import math
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from sepviewer.data.image import Image
from sepviewer.io.images.calibration import micrometres, usual_interval
from sepviewer.io.images.lazy_arrays import MAX_GZIP_RATIO, impossible_size, mapped
from sepviewer.io.images.series import check_series

_HEADER_BYTES = 1024
_PRIISM_IDS = (b"\xa0\xc0", b"\xc0\xa0")  # -16224 at byte 96, in either byte order
_IMOD_STAMP, _IMOD_STAMP_OFFSET = 1146047817, 152


def read_mrc(path: Path, index: int, lazy: bool) -> Image:
    import mrcfile

    check_series(index, 1)
    packed = path.suffix.lower() == ".gz"
    with path.open("rb") as file:
        if file.read(98)[96:] in _PRIISM_IDS and not packed:
            return read_deltavision(path, index, lazy)
    with warnings.catch_warnings():
        # Much microscope software leaves out the identifiers that the 2014 standard asks for.
        warnings.simplefilter("ignore", RuntimeWarning)
        with mrcfile.open(path, permissive=True, header_only=True) as file:
            header = file.header
    shape = mrcfile.utils.data_shape_from_header(header)
    dtype = np.uint8 if _is_unsigned(header) else mrcfile.utils.data_dtype_from_header(header)
    pixels = (_unpacked if packed else mapped)(
        path, shape, dtype, _HEADER_BYTES + int(header.nsymbt)
    )
    order = [int(header.maps), int(header.mapr), int(header.mapc)]
    axes = "".join("XYZ"[n - 1] for n in order) if sorted(order) == [1, 2, 3] else "ZYX"
    z, y, x = (
        micrometres(float(header.cella[axis]) / samples, "angstrom") if samples > 0 else None
        for axis, samples in zip("zyx", map(int, (header.mz, header.my, header.mx)), strict=True)
    )
    has_depth = header.ispg != 0 or header.mz > 1  # otherwise a stack of separate pictures
    return Image.from_array(pixels, ("T" + axes)[-len(shape) :], (z if has_depth else None, y, x))


def read_deltavision(path: Path, index: int, lazy: bool) -> Image:
    import mrc

    check_series(index, 1)
    with mrc.DVFile(path) as file:
        pixels = mapped(path, file.shape, file.dtype, _HEADER_BYTES + file.hdr.ext_hdr_len)
        waves = [getattr(file.hdr, f"wave{n}", 0) for n in range(1, file.sizes["C"] + 1)]
        return Image.from_array(
            pixels,
            file.axes,
            [micrometres(getattr(file.voxel_size, axis), "um") for axis in "zyx"],
            channel_names=tuple(f"{wave} nm" if wave else "" for wave in waves),
            interval=_interval(file),
        )


def _interval(file: Any) -> float | None:
    """Return the seconds between time points.

    Each section's entry in the extended header has its time as the second of its floats.
    """
    header, frames = file.hdr, file.sizes.get("T", 1)
    entry = 4 * (header.n_ints + header.n_floats)
    if header.n_floats < 2 or header.ext_hdr_len < entry * header.n_sections:
        return None
    stride = entry * math.prod(file.shape[file.axes.index("T") + 1 : -2]) if frames > 1 else 0
    kind = file.dtype.str[0].replace("|", "=") + "f4"
    times = np.ndarray(frames, kind, file.ext_hdr.buffer, 4 * header.n_ints + 4, (stride,))
    return usual_interval(times)


def _unpacked(path: Path, shape: tuple[int, ...], dtype: Any, offset: int) -> Any:
    """Read the pixels of a gzip stream, which cannot be read by region."""
    size, held = math.prod(shape) * np.dtype(dtype).itemsize, path.stat().st_size
    if not 0 <= size <= held * MAX_GZIP_RATIO:
        raise impossible_size(shape, held)
    with gzip.open(path) as file:
        file.seek(offset)
        return np.frombuffer(file.read(size), dtype).reshape(shape)


def _is_unsigned(header: Any) -> bool:
    """Return whether a map's bytes are unsigned.

    Bytes are signed by the standard, but IMOD's are so only where it sets a flag.
    """
    stamp, flags = struct.unpack_from("<ii", header.tobytes(), _IMOD_STAMP_OFFSET)
    return header.mode == 0 and stamp == _IMOD_STAMP and not flags & 1
