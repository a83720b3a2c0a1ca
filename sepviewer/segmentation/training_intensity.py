"""The intensity scale of a new model. The strokes set it, so nothing else in the field can."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.features import Normalise, TrainingIntensity
from sepviewer.data.image import Image
from sepviewer.images.sampling import IntensityStatsCache
from sepviewer.images.view import is_colour_picture
from sepviewer.kernels import normalisation
from sepviewer.segmentation.intensity_scale import ChannelHistory, ImageScale
from sepviewer.segmentation.training_samples import PaintedTile

_QUIETEST = 0.005  # noise, as a share of the scale, is never assumed to be below this
_LONE_SHARE = 0.03  # a brush of five pixels around a lone one paints about one in twenty


@dataclass(frozen=True, eq=False)
class TrainingImage:
    """An image as it was given and as the model sees it, and its channels in the model's order."""

    given: Image
    seen: Image
    channels: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class PaintedPixels:
    """A (channels, y, x) box around a tile's strokes, and the class numbers over it."""

    image: int
    frame: int
    values: Array
    numbers: Array

    @classmethod
    def of(cls, tile: PaintedTile, image: TrainingImage) -> PaintedPixels:
        frame, z, top, left = tile.corner
        rows, columns = np.nonzero(tile.numbers)
        y, x = (slice(max(0, int(at.min()) - 1), at.max() + 2) for at in (rows, columns))
        box = slice(top + y.start, top + y.stop), slice(left + x.start, left + x.stop)
        values = np.array([image.seen.data[frame, c, z, *box] for c in image.channels], np.float64)
        numbers = np.pad(tile.numbers, (0, 1))[y, x][: values.shape[1], : values.shape[2]]
        return cls(tile.image, frame, values, numbers * np.isfinite(values).all(axis=0))


def training_levels(
    images: Sequence[TrainingImage],
    painted: Sequence[PaintedPixels],
    background: int,
    same_scale: bool,
    cache: IntensityStatsCache,
) -> Normalise:
    """Put the first image's background at 0, and the class farthest from it at about 1 or −1."""
    first, frame = images[0], min((p.frame for p in painted if not p.image), default=0)
    numbers = np.concatenate([part.numbers.ravel() for part in painted])
    alike = np.concatenate(
        [
            np.full(p.numbers.size, images[p.image].given.data.dtype == first.given.data.dtype)
            for p in painted
        ]
    )
    raw = np.concatenate([part.values.reshape(len(part.values), -1) for part in painted], axis=1)
    ground, others = (
        alike & own for own in (numbers == background, numbers * (numbers != background) > 0)
    )
    rough = []
    for channel, values in zip(first.channels, raw, strict=True):
        bright = ground.any() and others.any() and values[ground].mean() > values[others].mean()
        history = ChannelHistory(first.given, channel, bool(bright), cache)
        level, noise, _, signal = cache.of(first.seen, frame, channel).side(bool(bright))
        unit = signal or 4 * noise or abs(level) or 1.0
        rough.append(TrainingIntensity(channel, level, unit, 0.0, 1.0, history.background))
    stage = Normalise(tuple(rough), same_scale, is_colour_picture(first.given))

    scales = {
        index: ImageScale(images[index].given, images[index].channels, stage, cache)
        for index in {part.image for part in painted}
    }
    contrasts = []
    for part in painted:
        gains, offsets = np.transpose(scales[part.image].at(part.frame))[..., None, None]
        zero = np.reshape([entry.offset for entry in rough], (-1, 1, 1))
        contrasts.append((part.values - offsets) / gains - zero)
    table = np.concatenate([part.reshape(len(part), -1) for part in contrasts], axis=1)
    members = [numbers == number for number in np.unique(numbers[numbers > 0])]
    fitted = []
    for entry, values in zip(rough, table, strict=True):
        noise = cache.of(first.seen, frame, entry.channel).noise
        span = max([4 * noise, *(np.quantile(abs(values[own]), 0.95) for own in members)])
        # Both are rounded, so that a new stroke seldom changes them, and features are kept.
        scale = entry.scale * 2 ** (round(2 * math.log2(span / entry.scale)) / 2 if span else 0)
        ground = values[numbers == background]
        median = round(32 * np.median(ground) / scale) / 32 if len(ground) else 0.0
        fitted.append(
            dataclasses.replace(
                entry, scale=scale, median=median, noise=max(noise / scale, _QUIETEST)
            )
        )
    lone = np.concatenate([_lone(part, fitted).ravel() for part in contrasts])
    wanted = any(lone[own].mean() > _LONE_SHARE for own in members if numbers[own][0] != background)
    return dataclasses.replace(stage, levels=tuple(fitted), despeckle=not wanted)


def _lone(contrasts: Array, fitted: Sequence[TrainingIntensity]) -> Array:
    """Return where a channel has what would be taken for a hot pixel."""
    lone = np.zeros(contrasts.shape[1:], bool)
    for plane, entry in zip(contrasts, fitted, strict=True):
        volume = (plane[None] / entry.scale).astype(np.float32)
        lone |= (normalisation.remove_hot_pixels(volume, entry.noise) != volume)[0]
    return lone
