"""Bringing a channel to a common intensity range, whatever its exposure and bit depth."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from sepviewer.core.simd import kernel
from sepviewer.data.arrays import Array, Floats
from sepviewer.data.stages import ChannelLevels

FILL_REACH = 3
"""How far `fill_gaps` looks for valid pixels."""
_LIMIT = 16.0  # normalised values are clipped here, which tames hot pixels
_QUIETEST = 0.005  # noise, as a share of the scale, is never assumed to be below this
# Over a million pixels, noise alone reaches a contrast of about 5, or 9 if correlated.
_WHITE_CONTRAST, _EMPTY_CONTRAST, _FULL_CONTRAST = 5.0, 9.0, 14.0


@dataclass(frozen=True)
class Exposure:
    """A channel's sample, in the image's units.

    `low` and `high` are the levels of its dark and bright structures. `contrast` is the
    strongest local structure, in standard deviations of what noise alone would give.
    """

    median: float
    low: float
    high: float
    noise: float
    contrast: float


def measure_exposure(patches: Iterable[Array]) -> Exposure:
    """Summarise 2D patches of one channel, ignoring NaN and single hot pixels."""
    blocks = [_summarise_blocks(_at_least_one_block(patch)) for patch in patches]
    values, roughness, detail = (
        _finite(np.concatenate([block[row].ravel() for block in blocks])) for row in range(3)
    )
    if not len(values):
        return Exposure(0.0, 0.0, 0.0, 0.0, 0.0)
    values.sort()
    median = float(values[len(values) // 2])
    # A trimmed mean square, since the median of photon-starved noise is zero.
    roughness.sort()
    smoothest = roughness[: len(roughness) - len(roughness) // 100]
    noise = float(np.sqrt(np.sum(smoothest**2) / max(1, len(smoothest))))
    block_noise = noise / 3
    low = median - _structure_level(median - values[::-1], 3 * block_noise)
    high = median + _structure_level(values - median, 3 * block_noise)
    # Blocks of blocks have a third of the noise, and show faint structures that are wide.
    wide = [_summarise_blocks(_at_least_one_block(block[0]))[2].ravel() for block in blocks]
    detail = np.concatenate([detail, 3 * _finite(np.concatenate(wide))])
    peak = float(np.partition(detail, -3)[-3]) if len(detail) >= 3 else high - low
    contrast = peak / block_noise if noise else (np.inf if high > low else 0.0)
    return Exposure(median, low, high, noise, contrast)


def training_levels(channel: int, exposures: Sequence[Exposure]) -> ChannelLevels:
    """Describe the typical training frame, passing over frames that hold only noise."""
    enough = min(_FULL_CONTRAST, max(exposure.contrast for exposure in exposures))
    usable = sorted((e for e in exposures if e.contrast >= enough), key=_own_scale)
    typical = usable[len(usable) // 2]
    scale = _own_scale(typical)
    noise = max(typical.noise / scale, _QUIETEST)
    return ChannelLevels(channel, typical.low, scale, (typical.median - typical.low) / scale, noise)


def offset_and_scale(exposure: Exposure, trained: ChannelLevels) -> tuple[float, float]:
    """Map a frame's dark and bright structures to 0 and 1.

    A frame with no structure has no such levels, and stretching its noise would make objects
    of it. Its median and its noise are matched to those of training instead.
    """
    presence = float(np.interp(exposure.contrast, (_EMPTY_CONTRAST, _FULL_CONTRAST), (0, 1)))
    own = _own_scale(exposure)
    if exposure.noise:
        # Correlated noise makes stronger blips than its deviation suggests.
        blips = exposure.noise * max(1.0, exposure.contrast / _WHITE_CONTRAST)
        quiet = max(own, blips / trained.noise)
    else:
        quiet = own if exposure.high > exposure.low else trained.scale
    scale = own**presence * quiet ** (1 - presence)
    level = presence * (exposure.median - exposure.low) / own + (1 - presence) * trained.median
    return exposure.median - level * scale, scale


def normalise(raw: Array, offset: float, scale: float, out: Floats) -> None:
    """Write (raw − offset) / scale, clipped; values that are not finite become NaN."""
    if raw.dtype.itemsize <= 2 and raw.dtype.kind != "f":
        np.subtract(raw, np.float32(offset), out=out)
        out *= np.float32(1 / scale)
    else:
        shifted = np.subtract(raw, offset, dtype=np.float64)
        shifted[np.isinf(shifted)] = np.nan
        with np.errstate(over="ignore"):
            np.divide(shifted, scale, out=out, casting="same_kind")
    np.clip(out, -_LIMIT, _LIMIT, out=out)


def fill_gaps(volume: Floats, fallback: float) -> None:
    """Replace NaN by the mean of nearby valid pixels in its slice, or else by `fallback`."""
    for plane in volume:
        gaps = np.isnan(plane)
        if not gaps.any():
            continue
        known = np.where(gaps, 0, plane), (~gaps).astype(np.float32)
        for reach in (1, FILL_REACH):
            total, share = (
                ndimage.uniform_filter(part, 2 * reach + 1, output=np.float64)[gaps]
                for part in known
            )
            found = share > 1e-3
            plane[gaps] = np.where(found, total / np.maximum(share, 1e-3), fallback)
            gaps[gaps] = ~found


def _own_scale(exposure: Exposure) -> float:
    return max(exposure.high - exposure.low, 4 * exposure.noise) or abs(exposure.median) or 1.0


def _structure_level(ascending: Array, floor: float) -> float:
    """The height below which 80 % of the signal above `floor` lies.

    Unlike a percentile of the pixels, this does not depend on how much of the field is empty.
    """
    signal = ascending[np.searchsorted(ascending, floor, side="right") :] - floor
    if not len(signal):
        return 0.0
    mass = np.cumsum(signal)
    return float(signal[np.searchsorted(mass, 0.8 * mass[-1])])


def _finite(values: Array) -> Array:
    return values[np.isfinite(values)]


def _at_least_one_block(patch: Array) -> Array:
    if min(patch.shape) < 3:
        patch = np.pad(patch, [(0, max(0, 3 - size)) for size in patch.shape], mode="symmetric")
    return np.array(patch, np.float64, order="C")


@kernel
def _summarise_blocks(patch: Array) -> Array:
    """For each 3×3 block: its mean without the extremes, its roughness, and its local contrast."""
    height, width = patch.shape[0] // 3, patch.shape[1] // 3
    summary = np.full((3, height, width), np.nan)
    values, roughness, detail = summary[0], summary[1], summary[2]
    for row in range(height):
        for column in range(width):
            y, x = 3 * row, 3 * column
            total, least, most, count = 0.0, np.inf, -np.inf, 0
            for dy in range(3):
                for dx in range(3):
                    value = patch[y + dy, x + dx]
                    if np.isfinite(value):
                        total, count = total + value, count + 1
                        least, most = min(least, value), max(most, value)
            if count > 2:
                flat = least == most  # then rounding must not pass for signal
                values[row, column] = least if flat else (total - least - most) / (count - 2)
                # From the corners, since the noise of neighbouring pixels is often correlated.
                twist = patch[y, x] - patch[y, x + 2] - patch[y + 2, x] + patch[y + 2, x + 2]
                roughness[row, column] = abs(twist) / 2
    # Against blocks two away, so that uneven lighting is not taken for structure.
    for row in range(2, height - 2):
        for column in range(2, width - 2):
            around = values[row - 2, column] + values[row + 2, column]
            around += values[row, column - 2] + values[row, column + 2]
            detail[row, column] = abs(values[row, column] - around / 4)
    return summary
