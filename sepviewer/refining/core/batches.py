"""Augmented training batches: crops with random rotation, scale, gain and noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.features import Normalise
from sepviewer.kernels.jit import kernel
from sepviewer.segmentation.core.augmentation import IntensityJitter, NoiseJitter

HELD_OUT = 255
"""In `TrainingTile.labels`: a pixel that is left out, for validation or for having no value."""

_ON_STROKES = 0.5
_TURNED, _SCALE = 0.6, 0.15
_NOISE = NoiseJitter(times=1.2, floor=0.003)
_EMPTY = 0.03  # the share of crops that show an empty field
_PSEUDO_LABEL_WEIGHT = 4.0
_FEW = 50


@dataclass(frozen=True, eq=False)
class TrainingTile:
    """A box of an image: (z, y, x, channels) `pixels`, and `labels` that count classes from 1.

    `pseudo_labels` are (z, y, x, classes) probabilities for unlabelled pixels, from 0 to 255.
    """

    pixels: Floats
    labels: Array
    pseudo_labels: Array


class BatchSampler:
    """With `masks`, labels count as often as they occur. Strokes say nothing of that, so each
    class's weigh the same, and the unpainted pixels follow `pseudo_labels`. `background` counts
    classes from 0."""

    def __init__(
        self,
        tiles: Sequence[TrainingTile],
        masks: bool,
        stage: Normalise,
        background: int,
        steps: Sequence[float],
        directional: bool,
        seed: int,
    ) -> None:
        self._tiles, self._masks, self._directional = tiles, masks, directional
        self._rng, self._aspect = np.random.default_rng(seed), steps[-2] / steps[-1]
        self._noise = [entry.noise for entry in stage.levels]
        self._jitter, self._least, self._background = (
            IntensityJitter.of(stage),
            stage.least_gain,
            background,
        )
        self._white = self._rng.standard_normal(2**16, np.float32)
        self._classes = tiles[0].pseudo_labels.shape[-1]
        self._places = [p for n in range(1, self._classes + 1) if len(p := self._labelled(n))]
        sizes = np.array([tile.labels.size for tile in tiles])
        self._shares = np.cumsum(sizes) / sizes.sum()

    def batch(self, count: int, depth: int, side: int) -> tuple[Floats, Floats]:
        """Return the arguments of `CNNTrainer.step`."""
        crops = np.empty((count, depth, side, side, len(self._noise)), np.float32)
        labelled, pseudo_labels = np.zeros((2, self._classes, count, depth, side, side), np.float32)
        rng, empty = self._rng, self._rng.random(count) < _EMPTY
        gains, offsets = np.where(
            empty[:, None],
            self._jitter.draw_empty(count, rng),
            self._jitter.draw(count, self._least, rng),
        )
        for index in range(count):
            tile, centre = self._place(depth, side)
            # Dimmer things lie in the same noise as bright ones.
            lost = np.sqrt(1 - gains[index].clip(0, 1) ** 2)
            added = _NOISE.draw(self._noise, rng) * np.maximum(gains[index], lost)
            light = np.array([gains[index], offsets[index], added], "f4")
            noise = self._white[rng.integers(2**15) :][: 2**15]
            arrays = tile.pixels, tile.labels, tile.pseudo_labels, crops, labelled, pseudo_labels
            _crop(*arrays, index, centre, self._pose(), light, noise)
        for wanted in (labelled, pseudo_labels):
            total = wanted[:, empty].sum(axis=0)
            wanted[:, empty] = 0
            wanted[self._background, empty] = total
        if self._masks:
            labelled /= labelled[0].size
        else:
            labelled /= self._classes * (labelled.sum(axis=(1, 2, 3, 4), keepdims=True) + _FEW)
            labelled += (
                np.float32(_PSEUDO_LABEL_WEIGHT / 255 / pseudo_labels[0].size) * pseudo_labels
            )
        return crops, np.moveaxis(labelled, 0, -1)

    def _labelled(self, number: int) -> Array:
        """Return some (tile, z, y, x) of a class."""
        parts = []
        for index, tile in enumerate(self._tiles):
            flat = np.flatnonzero(tile.labels == number)[:: 17 if self._masks else 1]
            parts.append(
                np.column_stack(
                    [np.full(len(flat), index), *np.unravel_index(flat, tile.labels.shape)]
                )
            )
        return np.concatenate(parts)

    def _place(self, depth: int, side: int) -> tuple[TrainingTile, Array]:
        rng = self._rng
        if self._masks or rng.random() < _ON_STROKES:
            places = self._places[rng.integers(len(self._places))]
            index, *centre = places[rng.integers(len(places))]
            reach = np.array([depth // 4, side // 3, side // 3])
            return self._tiles[index], centre + rng.integers(-reach, reach + 1)
        tile = self._tiles[int(np.searchsorted(self._shares, rng.random()))]
        return tile, rng.integers(tile.labels.shape)

    def _pose(self) -> Array:
        """Return the steps in the tile for a step along the crop's z, y and x."""
        rng, pose = self._rng, np.eye(3)
        if self._directional:
            return pose
        turned = rng.random() < _TURNED
        angle = rng.uniform(0, 2 * np.pi) if turned else rng.integers(4) * np.pi / 2
        scales = np.exp(turned * _SCALE * (rng.normal() + 0.5 * rng.normal(size=2)))
        cos, sin = np.round([np.cos(angle), np.sin(angle)], 9)
        pose[1:, 1:] = np.array([[cos, -sin / self._aspect], [sin * self._aspect, cos]]) * scales
        return pose * (1 - 2 * rng.integers(2, size=3))


@kernel
def _crop(
    pixels: Floats,
    labels: Array,
    pseudo_labels: Array,
    crops: Floats,
    labelled: Floats,
    copied: Floats,
    index: int,
    centre: Array,
    pose: Array,
    light: Floats,
    noise: Floats,
) -> None:
    """Interpolate within slices, with the tile mirrored at its edges."""
    _, depth, side, _, channels = crops.shape
    height, width = labels.shape[1:]
    drawn = 0
    for k in range(depth):
        z = int(_reflect(centre[0] + pose[0, 0] * (k - depth // 2), len(labels)))
        for i in range(side):
            for j in range(side):
                a, b = i - side // 2, j - side // 2
                y = _reflect(centre[1] + pose[1, 1] * a + pose[1, 2] * b, height)
                x = _reflect(centre[2] + pose[2, 1] * a + pose[2, 2] * b, width)
                down, right, out = (
                    np.float32(y - int(y)),
                    np.float32(x - int(x)),
                    crops[index, k, i, j],
                )
                for channel in range(channels):
                    out[channel] = light[1, channel] + light[2, channel] * noise[drawn & 2**15 - 1]
                    drawn += 1
                for corner in range(4):
                    weight = (down if corner & 2 else 1 - down) * (
                        right if corner & 1 else 1 - right
                    )
                    if weight == 0:
                        continue
                    row, column = int(y) + (corner >> 1), int(x) + (corner & 1)
                    for channel in range(channels):
                        out[channel] += weight * light[0, channel] * pixels[z, row, column, channel]
                    label = labels[z, row, column]
                    if label == 0:
                        for number in range(len(copied)):
                            copied[number, index, k, i, j] += (
                                weight * pseudo_labels[z, row, column, number]
                            )
                    elif label != HELD_OUT:
                        labelled[label - 1, index, k, i, j] += weight


@kernel
def _reflect(place: float, size: int) -> float:
    if 0 <= place <= size - 1:
        return place
    return 0.0 if size == 1 else size - 1 - abs(place % (2 * size - 2) - (size - 1))
