"""The brush."""

from collections.abc import Sequence

import numpy as np

from sepviewer.data.strokes import Strokes
from sepviewer.workflows.viewing import View, voxel_size


def brush(
    strokes: Strokes,
    view: View,
    start: Sequence[float],
    end: Sequence[float],
    diameter: float,
    number: int,
) -> Strokes:
    """Paint a line in a view's slice, between two (z, y, x) voxel positions; 0 erases.

    The tip is round on the screen, and `diameter` of the slice's finer pixels wide.
    """
    sizes = np.array(voxel_size(view.image))
    sizes /= sizes[view.axes].min()
    first, last = np.rint(start), np.rint(end)
    radius = diameter / 2
    reach = np.where(np.isin(range(3), view.axes), np.floor(radius / sizes), 0)
    low = np.maximum(np.minimum(first, last) - reach, 0).astype(int)
    high = np.minimum(np.maximum(first, last) + reach + 1, view.image.volume_shape).astype(int)
    if (low >= high).any():
        return strokes

    grid = np.ogrid[tuple(map(slice, low, high))]
    offsets = [(axis - at) * size for axis, at, size in zip(grid, first, sizes, strict=True)]
    line = (last - first) * sizes
    along = sum(map(np.multiply, offsets, line)) / max(line @ line, 1e-9)
    across = [o - np.clip(along, 0, 1) * step for o, step in zip(offsets, line, strict=True)]
    inside = sum(part**2 for part in across) <= radius**2
    return strokes.painted((view.frame, *low.tolist()), np.asarray(inside), number)
