"""Evidence that an image is on another scale than the training images.

A pixel is taken to be an offset, plus a gain times the light. Cells come and go, so they say
nothing of the gain. The background does: another gain multiplies its level and its noise by one
factor, where more light raises the noise only by the square root.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from sepviewer.data.arrays import Array
from sepviewer.data.features import Background
from sepviewer.kernels.jit import kernel

_END_SHARE = 0.2  # of an image, at its dark or its bright end, that is taken for background
_SIGNAL_SIGMAS = 3.0
_ONE_FACTOR = 1.2  # two estimates of a gain agree within this ratio
_NEAR = 1.4  # training makes a model tolerate this ratio, so a gain so near a usual one is that
_BIT_DEPTHS = np.array([16, 255, 256, 257, 4095, 65535])
_USUAL_GAINS = np.concatenate([[1], _BIT_DEPTHS, 1 / _BIT_DEPTHS])
_MOST_BY_LIGHT = 4.0  # how much a field full of cells may raise the noise
_MOST_BLEACHING = 16.0


class Rescaling(NamedTuple):
    """An image's values are `offset` + `gain` × those that it would have had in training."""

    gain: float = 1.0
    offset: float = 0.0

    def after(self, other: Rescaling) -> Rescaling:
        return Rescaling(self.gain * other.gain, self.offset + self.gain * other.offset)


class BackgroundStats(NamedTuple):
    """The dark or the bright end of an image, taken as its background.

    Of what stands out from it, `faint` is the lower quartile of the contrast, and `signal` the
    typical contrast of the strong structures. Both are 0 in an empty field.
    """

    level: float = 0.0
    noise: float = 0.0
    faint: float = 0.0
    signal: float = 0.0


class IntensityStats(NamedTuple):
    """A sample of one channel, in the image's units. `noise` is that of all of it."""

    median: float = 0.0
    noise: float = 0.0
    dark: BackgroundStats = BackgroundStats()
    bright: BackgroundStats = BackgroundStats()

    def side(self, bright: bool) -> BackgroundStats:
        return self.bright if bright else self.dark


def measure_intensity(patches: Iterable[Array]) -> IntensityStats:
    """Summarise 2D patches of one channel, ignoring NaN and single hot pixels."""
    blocks = np.concatenate([_summarise_blocks(_at_least_one_block(p)) for p in patches], axis=1)
    values, roughness, varies = blocks[:, np.isfinite(blocks).all(axis=0)]
    if not len(values):
        return IntensityStats()
    # Constant areas are padding or saturation, unless they are most of the image.
    if varies.mean() > 0.5:
        values, roughness = values[varies > 0], roughness[varies > 0]
    else:  # what is left beside a zeroed background is the structures' edges, and not noise
        roughness = roughness * (values != np.median(values))
    ordered, end = np.sort(values), int(_END_SHARE * len(values))
    dark = _side(ordered, roughness[values <= ordered[end]])
    bright = _side(-ordered[::-1], roughness[values >= ordered[-1 - end]])
    median = float(ordered[len(ordered) // 2])
    return IntensityStats(median, _noise(roughness), dark, bright._replace(level=-bright.level))


def find_rescaling(
    own: BackgroundStats, pixel_type: str, trained: Background, scale: float
) -> Rescaling:
    """Return how a channel with this background relates to training's, whose signal spanned
    `scale`.
    """
    by_level = _ratio(own.level, trained.level) if abs(trained.level) > trained.noise else None
    by_noise = _ratio(own.noise, trained.noise)
    if by_level and by_noise and _within(by_level / by_noise, _ONE_FACTOR):
        return Rescaling(_usual(by_level))
    if pixel_type == trained.pixel_type or (by_level and _within(by_level, _NEAR)):
        return Rescaling()
    # Another type may hold the same values, or may have been stretched to fit its range.
    gain = by_noise or by_level or _gain_without_background(own, pixel_type, trained, scale)
    if by_level and by_noise and by_level < 1 and _within(by_level / by_noise**2, _NEAR):
        return Rescaling(by_level)  # counts of fewer photons
    highest = trained.level + (0 if trained.bright else scale)
    in_range = abs(own.level - trained.level) < 2 * scale and _holds(pixel_type, highest)
    if in_range and 1 / _NEAR < gain < _MOST_BY_LIGHT:
        return Rescaling()
    return Rescaling(_usual(gain), own.level - _usual(gain) * trained.level)


def shared_gain(each: Sequence[Rescaling], trained: Sequence[Background]) -> list[Rescaling]:
    """Choose one gain for a colour image's channels: the mildest, since a stain can fake one."""
    gain = min((own.gain for own in each), key=lambda gain: abs(math.log(gain)))
    if gain == 1:
        return [own if own.gain == 1 else Rescaling() for own in each]
    return [
        Rescaling(gain, own.offset and own.offset + (own.gain - gain) * background.level)
        for own, background in zip(each, trained, strict=True)
    ]


def bleaching(sides: Sequence[BackgroundStats]) -> Array:
    """Return the share of its first signal that is left at each of a movie's evenly spaced samples.

    Only a steady fall counts. A median over neighbouring steps leaves out sudden ones, as when a
    bright cell leaves, and nothing counts once the signal is lost in the noise.
    """
    signals = np.array([side.signal for side in sides])
    clear = signals > 2 * _SIGNAL_SIGMAS * np.array([side.noise for side in sides])
    steps = np.diff(np.log(np.where(clear, signals, 1))) * (clear[1:] & clear[:-1])
    if len(steps) < 3:
        return np.ones(len(sides))
    steady = scipy.ndimage.median_filter(steps, 5, mode="mirror")
    left = np.exp(np.append(0, np.cumsum(steady))).clip(1 / _MOST_BLEACHING, 1)
    return left if left[-1] < 1 / _NEAR else np.ones(len(sides))


def _gain_without_background(
    own: BackgroundStats, pixel_type: str, trained: Background, scale: float
) -> float:
    """Return the gain of an image whose background was set to zero.

    For an image whose background was set to zero, only a change of bit depth is considered.
    """
    ratio = _ratio(own.faint, trained.faint) or 1.0
    fractions = pixel_type.startswith("float") and own.signal <= 1
    if ratio < 1 and not fractions and _holds(pixel_type, trained.level + scale):
        return 1.0  # dimmer things, and not another encoding
    return _nearest_usual(ratio)


def _holds(pixel_type: str, value: float) -> bool:
    return pixel_type != "uint8" or value < 256 * _NEAR


def _ratio(own: float, trained: float) -> float | None:
    ratio = own / trained if trained else 0
    return ratio if 0 < ratio < math.inf else None


def _within(ratio: float, most: float) -> bool:
    return 1 / most < ratio < most


def _nearest_usual(gain: float) -> float:
    return float(_USUAL_GAINS[abs(np.log(_USUAL_GAINS / gain)).argmin()])


def _usual(gain: float) -> float:
    nearest = _nearest_usual(gain)
    return nearest if _within(gain / nearest, _NEAR) else gain


def _side(ascending: Array, roughness: Array) -> BackgroundStats:
    level, noise = float(ascending[int(_END_SHARE / 2 * len(ascending))]), _noise(roughness)

    def above(floor: float, share: float) -> float:
        first = int(np.searchsorted(ascending, level + floor, side="right"))
        rest = ascending[first:]
        return float(rest[int(share * len(rest))]) - level if len(rest) else 0.0

    floor = _SIGNAL_SIGMAS * noise
    # Haze and uneven lighting also stand out from the noise, but by far less than the structures.
    return BackgroundStats(
        level, noise, above(floor, 0.25), above(max(floor, above(floor, 0.95) / 4), 0.5)
    )


def _noise(roughness: Array) -> float:
    """Return a trimmed mean square, since the median of photon-starved noise is zero."""
    kept = len(roughness) - len(roughness) // 100
    return float(np.sqrt(np.mean(np.partition(roughness, kept - 1)[:kept] ** 2)))


def _at_least_one_block(patch: Array) -> Array:
    if min(patch.shape) < 3:
        patch = np.pad(patch, [(0, max(0, 3 - size)) for size in patch.shape], mode="symmetric")
    return np.array(patch, np.float64, order="C")


@kernel
def _summarise_blocks(patch: Array) -> Array:
    """Return, for each 3×3 block, its mean without the extremes, its roughness, and whether it
    varies.
    """
    height, width = patch.shape[0] // 3, patch.shape[1] // 3
    summary = np.full((3, height * width), np.nan)
    for block in range(height * width):
        y, x = 3 * (block // width), 3 * (block % width)
        total, least, most, count = 0.0, np.inf, -np.inf, 0
        for dy in range(3):
            for dx in range(3):
                value = patch[y + dy, x + dx]
                if np.isfinite(value):
                    total, count = total + value, count + 1
                    least, most = min(least, value), max(most, value)
        if count > 2:
            flat = least == most  # then rounding must not pass for signal
            summary[0, block] = least if flat else (total - least - most) / (count - 2)
            # From the corners, since the noise of neighbouring pixels is often correlated.
            twist = patch[y, x] - patch[y, x + 2] - patch[y + 2, x] + patch[y + 2, x + 2]
            summary[1, block], summary[2, block] = abs(twist) / 2, not flat
    return summary
