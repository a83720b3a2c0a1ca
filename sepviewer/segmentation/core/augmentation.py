"""How training and refining vary their examples: in gain, offset and noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.features import Normalise

_BRIGHTER = 0.7  # highlights are compressed, so the range need not reach as far up as down
_AS_PAINTED, _SLIGHT = 0.5, 0.08  # the share of pixels whose gain varies only slightly
_OWN = 0.1  # how channels differ; this and the last are shares of the range's logarithm
_OFFSET = 0.05
_EMPTY_GAIN = 0.07


@dataclass(frozen=True, eq=False)
class IntensityJitter:
    """How normalised channels may be lit otherwise.

    Contrast is scaled about each channel's painted background. More light also lifts that away
    from `zeros`, the pixel value of zero, by an unknown share: the rest is the camera's offset.
    """

    backgrounds: Array
    zeros: Array

    @classmethod
    def of(cls, stage: Normalise) -> IntensityJitter:
        backgrounds, zeros = np.transpose([(e.median, -e.offset / e.scale) for e in stage.levels])
        # A bright background is light, but a dark one is mostly the camera's offset.
        bright = [bool(entry.background and entry.background.bright) for entry in stage.levels]
        return cls(backgrounds, np.where(bright, zeros, (2 * backgrounds + zeros) / 3))

    def draw(self, count: int, least: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return (count, channels) gains and offsets: a value x becomes gain × x + offset."""
        shape, slight = (count, len(self.zeros)), _SLIGHT * rng.standard_normal(count)
        shared = np.where(
            rng.random(count) < _AS_PAINTED, slight, rng.uniform(-_BRIGHTER, 1, count)
        )
        gains = least ** (shared[:, None] + _OWN * rng.standard_normal(shape))
        lifts = rng.random((count, 1))
        pivots = self.backgrounds + lifts * (self.zeros - self.backgrounds)
        offsets = (1 - gains) * pivots + _OFFSET * rng.standard_normal(shape)
        return gains.astype(np.float32), offsets.astype(np.float32)

    def draw_empty(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw gains and offsets that leave so little contrast that the field counts as empty."""
        gains = np.repeat(rng.uniform(0, _EMPTY_GAIN, (count, 1)), len(self.zeros), axis=1)
        offsets = (1 - gains) * self.backgrounds + _OFFSET * rng.standard_normal(gains.shape)
        return gains.astype(np.float32), offsets.astype(np.float32)


@dataclass(frozen=True)
class NoiseJitter:
    """Adds white noise to half the examples: up to `times` a channel's own, plus `floor`."""

    times: float
    floor: float

    def draw(self, own_noise: Sequence[float], rng: np.random.Generator) -> Floats:
        """Return the deviation of the noise to add to each channel of one example."""
        most = self.times * np.array(own_noise) + self.floor
        return (max(0, rng.uniform(-1, 1)) * most).astype(np.float32)
