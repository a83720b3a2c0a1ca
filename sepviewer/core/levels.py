"""Bringing a channel to a common intensity range, whatever its exposure and bit depth."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from sepviewer.core.compiling import kernel
from sepviewer.data.arrays import Array, Floats
from sepviewer.data.stages import ChannelLevels

FILL_REACH = 3
"""How far `fill_gaps` looks for valid pixels."""
_DISTINCT, _LEAST_FOR_MOMENTS = 3.0, 1000
_SQUARE, _SPECK_SQUARES = 12, 4  # in blocks; a small speck can lie on the corners of four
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
    non_gaussianity: float


def measure_exposure(patches: Iterable[Array]) -> Exposure:
    """Summarise 2D patches of one channel, ignoring NaN and single hot pixels."""
    blocks = [_summarise_blocks(_without_padding(_at_least_one_block(patch))) for patch in patches]
    values, roughness, detail = (
        _finite(np.concatenate([block[row].ravel() for block in blocks])) for row in range(3)
    )
    if not len(values):
        return Exposure(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    values.sort()
    median = float(values[len(values) // 2])
    # A trimmed mean square, since the median of photon-starved noise is zero.
    roughness.sort()
    smoothest = roughness[: len(roughness) - len(roughness) // 100]
    noise = float(np.sqrt(np.sum(smoothest**2) / max(1, len(smoothest))))
    block_noise = noise / 3
    low = median - _structure_level(median - values[::-1], 3 * block_noise)
    ceiling = _brightest_structure([block[0] for block in blocks], median, noise)
    high = median + _structure_level(np.minimum(values, ceiling) - median, 3 * block_noise)
    # Blocks of blocks have a third of the noise, and show faint structures that are wide.
    wide = [_summarise_blocks(_at_least_one_block(block[0]))[2].ravel() for block in blocks]
    shape = _non_gaussianity(detail)
    detail = abs(np.concatenate([detail, 3 * _finite(np.concatenate(wide))]))
    peak = float(np.partition(detail, -3)[-3]) if len(detail) >= 3 else high - low
    contrast = peak / block_noise if noise else (np.inf if high > low else 0.0)
    return Exposure(median, low, high, noise, contrast, shape)


def training_levels(channel: int, exposures: Sequence[Exposure]) -> ChannelLevels:
    """Describe the typical training frame, passing over frames that hold only noise."""
    # Frames of distinct objects, if there are any, say most about what is to be found.
    exposures = [e for e in exposures if e.non_gaussianity > _DISTINCT] or exposures
    enough = min(_FULL_CONTRAST, max(exposure.contrast for exposure in exposures))
    usable = sorted((e for e in exposures if e.contrast >= enough), key=_own_scale)
    typical = usable[len(usable) // 2]
    scale = _own_scale(typical)
    noise = max(typical.noise / scale, _QUIETEST)
    median = (typical.median - typical.low) / scale
    return ChannelLevels(
        channel, typical.low, scale, median, noise, typical.non_gaussianity > _DISTINCT
    )


def offset_and_scale(exposure: Exposure, trained: ChannelLevels) -> tuple[float, float]:
    """Map a frame's dark and bright structures to 0 and 1.

    A frame with no structure has no such levels, and stretching its noise would make objects
    of it. Its median and its noise are matched to those of training instead.
    """
    presence = float(np.interp(exposure.contrast, (_EMPTY_CONTRAST, _FULL_CONTRAST), (0, 1)))
    if trained.distinct and exposure.non_gaussianity < 1:
        presence = 0.0  # smoothed noise has contrast, but is nothing like training's objects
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
                scipy.ndimage.uniform_filter(part, 2 * reach + 1, output=np.float64)[gaps]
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


def _brightest_structure(grids: Sequence[Array], median: float, noise: float) -> float:
    """A ceiling that leaves out a lone speck, which would otherwise outweigh the whole sample.

    It is far brighter than all else, and lies in too few squares of the image to be the subject.
    """
    peaks = []
    for grid in grids:
        rows, columns = (np.arange(0, size, _SQUARE) for size in grid.shape)
        peaks.append(np.fmax.reduceat(np.fmax.reduceat(grid, rows, 0), columns, 1).ravel())
    heights = np.sort(_finite(np.concatenate(peaks)))[::-1] - median
    others = heights[_SPECK_SQUARES] if len(heights) > 2 * _SPECK_SQUARES else 0
    return median + 1.5 * others if 0 < 5 * noise < others < heights[0] / 4 else np.inf


def _non_gaussianity(detail: Array) -> float:
    """Below 1 for Gaussian noise, however correlated; objects make it skewed, peaked or flat."""
    standard = detail / (np.sqrt(np.mean(detail**2)) or 1) if len(detail) else detail
    if len(standard) < _LEAST_FOR_MOMENTS or not standard.any():
        return _DISTINCT - 1  # neither clearly noise nor clearly objects
    squares = standard * standard
    skew, kurtosis = abs(np.mean(squares * standard)), np.mean(squares * squares)
    return float(max(skew / 0.2, abs(kurtosis - 3) / 0.4, squares.max() / 5.5**2))


def _without_padding(patch: Array) -> Array:
    """Solid zeros far below all other values were left by stitching, and are no structure."""
    zeros = patch == 0
    if 0 < (count := np.count_nonzero(zeros)) < 0.4 * patch.size:
        dim = np.count_nonzero(patch < 0.25 * np.nanmedian(patch[::5, ::5])) - count
        solid = np.count_nonzero(zeros[1:, 1:] & zeros[:-1, :-1]) > 0.7 * count
        patch[zeros] = np.nan if solid and dim < 0.02 * count else 0
    return patch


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
            detail[row, column] = values[row, column] - around / 4
    return summary
