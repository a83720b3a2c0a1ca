"""Linear interpolation between grids, one box at a time, the same however an image is tiled."""

import math
from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Taps:
    """For each output pixel along one axis, the source `indices` it mixes and their `weights`."""

    indices: Array
    weights: Floats

    @property
    def span(self) -> slice:
        """The source pixels that are needed."""
        return slice(int(self.indices.min()), int(self.indices.max()) + 1)

    def apply(self, block: Array, axis: int) -> Array:
        """Interpolate a block that holds `span` along `axis`."""
        indices = self.indices - self.span.start
        if indices.shape[1] == 1:
            if np.array_equal(indices[:, 0], np.arange(block.shape[axis])):
                return block
            return block.take(indices[:, 0], axis)
        trailing = (1,) * (block.ndim - 1 - axis % block.ndim)
        terms = (
            block.take(column, axis) * weight.reshape(-1, *trailing)
            for column, weight in zip(indices.T, self.weights.T, strict=True)
        )
        return sum(terms, start=next(terms))


def selection(indices: Array) -> Taps:
    """Taps that pick source pixels as they are."""
    return Taps(indices[:, None], np.ones((len(indices), 1), np.float32))


def interpolation(positions: Array, size: int, source_size: int) -> Taps:
    """Taps for the pixels at `positions` of a `size`-pixel axis that covers `source_size` pixels.

    When shrinking, the triangle widens, so that thin structures are averaged and not missed.
    """
    if size == source_size:
        return selection(positions)
    ratio = source_size / size
    reach = max(1.0, ratio)
    centres = (positions[:, None] + 0.5) * ratio - 0.5
    indices = np.floor(centres - reach).astype(np.int64) + 1 + np.arange(math.ceil(2 * reach))
    weights = np.maximum(0, 1 - abs(indices - centres) / reach)
    weights /= weights.sum(axis=1, keepdims=True)
    return Taps(indices.clip(0, source_size - 1), weights.astype(np.float32))


def nearest(positions: Array, size: int, target_size: int) -> Array:
    """The pixels of a `target_size`-pixel axis that hold `positions` of a `size`-pixel one."""
    return (2 * positions + 1) * target_size // (2 * size)


def squeeze_axis(filters: Array, axis: int, factor: float) -> Array:
    """Shorten filters along an axis for voxels `factor` times as long, keeping centre and sum."""
    size = filters.shape[axis]
    radius = max(1, round((size - 1) / 2 / factor))
    old = np.clip((np.arange(size) - (size - 1) / 2) / factor, -radius, radius)
    shares = np.maximum(0, 1 - abs(np.arange(-radius, radius + 1)[:, None] - old))
    return np.moveaxis(np.tensordot(shares, filters, (1, axis)), 0, axis)
