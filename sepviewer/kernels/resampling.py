"""Linear interpolation between grids, one box at a time, the same however an image is tiled."""

import math
from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Taps:
    """How to make part of an axis from the `span` of another.

    Each output pixel mixes some `indices` of that span by `weights`; without any, it is a copy.
    """

    span: slice
    indices: Array | None = None
    weights: Floats | None = None

    def apply(self, block: Array, axis: int) -> Array:
        if self.indices is None or self.weights is None:
            return block
        trailing = (1,) * (block.ndim - 1 - axis)
        terms = (
            block.take(column, axis) * weight.reshape(-1, *trailing)
            for column, weight in zip(self.indices.T, self.weights.T, strict=True)
        )
        return sum(terms, start=next(terms))


def interpolation(span: slice, size: int, source_size: int) -> Taps:
    """Return taps for a span of a `size`-pixel axis that covers the same length as `source_size`
    pixels.

    When shrinking, the triangle widens, so that thin structures are averaged and not missed.
    """
    if size == source_size:
        return Taps(span)
    ratio = source_size / size
    reach = max(1.0, ratio)
    centres = (np.arange(span.start, span.stop)[:, None] + 0.5) * ratio - 0.5
    indices = np.floor(centres - reach).astype(np.int64) + 1 + np.arange(math.ceil(2 * reach))
    weights = np.maximum(0, 1 - abs(indices - centres) / reach)
    weights /= weights.sum(axis=1, keepdims=True)
    indices = indices.clip(0, source_size - 1)
    first, last = int(indices.min()), int(indices.max())
    return Taps(slice(first, last + 1), indices - first, weights.astype(np.float32))


def nearest(positions: Array, size: int | Array, target_size: int | Array) -> Array:
    """Map `positions` on an axis of `size` pixels to an axis of `target_size` pixels."""
    return (2 * positions + 1) * target_size // (2 * size)


def squeeze_axis(filters: Array, axis: int, factor: float) -> Array:
    """Shorten filters along an axis for voxels `factor` times as long, keeping centre and sum."""
    size = filters.shape[axis]
    radius = max(1, round((size - 1) / 2 / factor))
    old = np.clip((np.arange(size) - (size - 1) / 2) / factor, -radius, radius)
    shares = np.maximum(0, 1 - abs(np.arange(-radius, radius + 1)[:, None] - old))
    return np.moveaxis(np.tensordot(shares, filters, (1, axis)), 0, axis)
