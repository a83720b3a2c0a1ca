"""The brush, and strokes as a view shows them."""

from collections.abc import Sequence

import numpy as np
import scipy

from sepviewer.data.arrays import Array, box_between
from sepviewer.data.errors import SepviewerError
from sepviewer.data.strokes import Corner, Strokes, block_box
from sepviewer.images.view import View, display_spacing

MARK = 255
_MARK_RADIUS = 14
_FILL_REACH = 2048


def strokes_picture(view: View, strokes: Strokes, mark: Corner | None = None) -> Array | None:
    """Return the strokes in a view, or None if it has none. A ring of `MARK` surrounds `mark`."""
    blocks = [(block[None], block_box(corner)) for corner, block in strokes.blocks.items()]
    if mark:
        distance = np.hypot(*np.ogrid[(slice(-_MARK_RADIUS, _MARK_RADIUS + 1),) * 2])
        ring = np.uint8(MARK) * (abs(distance - _MARK_RADIUS) < 0.5)
        starts = np.subtract(mark, (0, 0, _MARK_RADIUS, _MARK_RADIUS))
        blocks.append((ring[None], box_between(starts, starts + np.array((1, 1, *ring.shape)))))
    picture = None
    for block, (frame, *box) in blocks:
        if frame.start == view.frame and view.starts[0] <= box[0].start < view.stops[0]:
            picture = np.zeros(view.shape, np.uint8) if picture is None else picture
            view.merge(picture, block, tuple(box))
    return picture


def enclosed_area(strokes: Strokes, view: View, point: Sequence[float]) -> tuple[Corner, Array]:
    """Return the stroke at a (z, y, x) point of a view's slice, or the area that strokes enclose
    there.

    Returns the arguments of `Strokes.painted`.
    """
    seed, shape = np.rint(point).astype(int), view.image.volume_shape
    if (seed < 0).any() or (seed >= shape).any():
        raise SepviewerError("Click inside the image to fill.")
    reach = _FILL_REACH * np.isin(range(3), view.axes)
    low, high = np.maximum(seed - reach, 0), np.minimum(seed + reach + 1, shape)
    labels = strokes[view.frame, *map(slice, low.tolist(), high.tolist(), strict=True)]
    inner = tuple(seed - low)
    areas, _ = scipy.ndimage.label(labels == labels[inner])
    area = areas == areas[inner]
    (bounds,) = scipy.ndimage.find_objects(area.astype(np.uint8))
    # A shape may lie against the image's edge, or in a corner, but not reach right across.
    if not labels[inner] and any(bounds[axis] == slice(0, area.shape[axis]) for axis in view.axes):
        raise SepviewerError("Nothing encloses this place. Paint a closed outline, then fill it.")
    return (view.frame, *(low + [span.start for span in bounds]).tolist()), area[bounds]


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
    sizes = np.array(display_spacing(view.image))
    sizes /= sizes[view.axes].min()
    first, last = np.rint(start), np.rint(end)
    radius = diameter / 2
    reach = np.where(np.isin(range(3), view.axes), np.floor(radius / sizes), 0)
    low = np.maximum(np.minimum(first, last) - reach, 0).astype(int)
    high = np.minimum(np.maximum(first, last) + reach + 1, view.image.volume_shape).astype(int)
    if (low >= high).any():
        return strokes

    grid = np.ogrid[box_between(low, high)]
    offsets = [(axis - at) * size for axis, at, size in zip(grid, first, sizes, strict=True)]
    line = (last - first) * sizes
    along = sum(map(np.multiply, offsets, line, strict=True)) / max(line @ line, 1e-9)
    across = [o - np.clip(along, 0, 1) * step for o, step in zip(offsets, line, strict=True)]
    inside = sum(part**2 for part in across) <= radius**2
    return strokes.painted((view.frame, *low.tolist()), np.asarray(inside), number)
