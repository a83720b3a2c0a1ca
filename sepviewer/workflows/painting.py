"""The brush, and strokes as a view shows them."""

from collections.abc import Sequence

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.strokes import Strokes, cell_box
from sepviewer.workflows.viewing import View, voxel_size


def strokes_picture(view: View, strokes: Strokes) -> Array | None:
    """The strokes in a view, or None if it holds none."""
    picture = None
    for corner, cell in strokes.cells.items():
        if corner[0] == view.frame and view.starts[0] <= corner[1] < view.stops[0]:
            picture = np.zeros(view.shape, np.uint8) if picture is None else picture
            view.merge(picture, cell[None], cell_box(corner)[1:])
    return picture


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
