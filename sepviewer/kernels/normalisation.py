"""Bringing pixel values to a model's scale. Each depends only on its pixel and the neighbours."""

import numpy as np
import scipy

from sepviewer.data.arrays import Array, Floats
from sepviewer.kernels.jit import kernel

FILL_REACH = 3
"""How far `fill_gaps` looks for valid pixels."""
_LIMIT = 1e6  # keeps float32 finite
_KNEE = np.float32(2.0)
# Optics spread a point over its neighbours: a Gaussian spot of σ = 0.6 pixels stands out from
# the brightest of them by four times their range.
_HOT_RATIO, _HOT_STEP, _HOT_SIGMAS = 4.0, 0.25, 4.0


def normalise(raw: Array, offset: float, scale: float, out: Floats) -> None:
    """Write (raw − offset) / scale; values that are not finite become NaN."""
    if raw.dtype.itemsize <= 2 and raw.dtype.kind != "f":
        np.subtract(raw, np.float32(offset), out=out)
        out *= np.float32(1 / scale)
    else:
        shifted = np.subtract(raw, offset, dtype=np.float64)
        shifted[np.isinf(shifted)] = np.nan
        with np.errstate(over="ignore"):
            np.divide(shifted, scale, out=out, casting="same_kind")
        np.clip(out, -_LIMIT, _LIMIT, out=out)


@kernel
def compress_highlights(values: Floats) -> None:
    """Make values logarithmic beyond the knee, so that a bright thing hides no dim neighbour."""
    flat = values.reshape(-1)
    for start in range(0, len(flat), 64):
        part, beyond = flat[start : start + 64], 0
        for i in range(len(part)):  # vectorised, unlike the logarithm
            beyond += abs(part[i]) > _KNEE
        for i in range(len(part) if beyond else 0):
            if abs(part[i]) > _KNEE:
                part[i] = np.sign(part[i]) * (_KNEE + np.log1p(abs(part[i]) - _KNEE))


def remove_hot_pixels(volume: Floats, noise: float) -> Floats:
    """Replace each lone pixel that is far above or below its eight neighbours by their mean.

    `volume` is normalised ZYX, and `noise` the deviation of its noise.
    """
    return _without_hot_pixels(volume, np.float32(max(_HOT_STEP, _HOT_SIGMAS * noise)))


@kernel
def _without_hot_pixels(volume: Floats, step: float) -> Floats:
    result, (depth, height, width) = volume.copy(), volume.shape
    for z in range(depth if min(height, width) > 1 else 0):
        plane = volume[z]
        for y in range(height):
            row, beside = plane[y], plane[y - 1 if y else 1]
            for x in range(width):
                if abs(row[x] - beside[x]) <= step:
                    continue
                least, most, total, count = np.inf, -np.inf, 0.0, 0
                for j in range(max(0, y - 1), min(height, y + 2)):
                    for i in range(max(0, x - 1), min(width, x + 2)):
                        value = plane[j, i]
                        if (j != y or i != x) and not np.isnan(value):
                            least, most = min(least, value), max(most, value)
                            total, count = total + value, count + 1
                excess = max(row[x] - most, least - row[x])
                if count and excess > step + _HOT_RATIO * (most - least):
                    result[z, y, x] = total / count
    return result


def fill_gaps(volume: Floats, fallback: float) -> None:
    """Replace NaN by the mean of nearby valid pixels in its slice, or else by `fallback`."""
    for plane in volume:
        gaps = np.isnan(plane)
        if not gaps.any():
            continue
        known = np.where(gaps, 0, plane), (~gaps).astype(np.float32)
        for reach in (1, FILL_REACH):
            total, share = (
                scipy.ndimage.uniform_filter(part, 2 * reach + 1, output=np.float64)[gaps]
                for part in known
            )
            reached = share > 1e-3
            plane[gaps] = np.where(reached, total / np.maximum(share, 1e-3), fallback)
            gaps[gaps] = ~reached
