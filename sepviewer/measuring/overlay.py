"""Objects and centrelines as the window shows them."""

from collections.abc import Sequence

import numpy as np

from sepviewer.data.arrays import Array, box_between
from sepviewer.data.centrelines import Centrelines
from sepviewer.data.image import Image
from sepviewer.data.measuring import Calibration
from sepviewer.execution.progress import Progress
from sepviewer.images.view import View, display_spacing, read_view
from sepviewer.kernels.regions import find_boundaries
from sepviewer.measuring.labelling import FrameObjects
from sepviewer.measuring.result import Labels

_MOST_SEGMENTS = 300_000


def object_picture(view: View, frame_objects: FrameObjects, progress: Progress) -> Array:
    """Return the number of the object at each place of a view."""
    frames = [frame_objects] * (view.frame + 1)
    return read_view(view, Image(Labels(frames)), progress)[0].astype(np.int32)


def outline_objects(numbers: Array, chosen: Array) -> Array:
    """Return the edges of the objects for which `chosen`, indexed by their numbers, is true."""
    if not chosen.any():
        return np.zeros(numbers.shape, bool)
    # Padded, so that an object which the view cuts is closed there.
    edges = find_boundaries(np.pad(numbers, 1))[(slice(1, -1),) * numbers.ndim]
    edges[edges] = chosen[numbers[edges]]
    return edges


def object_at(view: View, numbers: Array, voxel: Array, reach: float) -> int:
    """Return the object under a click, or the nearest within `reach` voxels, or 0."""
    place = ((voxel - view.starts) / view.steps)[view.axes]
    low, high = (np.rint(place + side * reach).astype(int) for side in (-1, 1))
    low, high = np.maximum(low, 0), np.maximum(high + 1, 0)
    near = np.argwhere(numbers[box_between(low, high)]) + low
    return int(numbers[*near[np.square(near - place).sum(axis=1).argmin()]]) if len(near) else 0


def line_segments(view: View, lines: Centrelines, branch: int | None = None) -> Array:
    """Return (n, 2, shown axes) ends, in the canvas's units, of the pieces that pass through a
    view.
    """
    firsts = lines.segments
    firsts = firsts if branch is None else firsts[lines.branch_of_point[firsts] == branch]
    voxel = np.array(Calibration.of(view.image).voxel)
    ends = np.stack([lines.positions[firsts], lines.positions[firsts + 1]], axis=1) / voxel
    reach = 0.5 + lines.radii[firsts, None] / voxel
    after, before = (
        ends.max(axis=1) + reach > view.starts,
        ends.min(axis=1) - reach + 1 < view.stops,
    )
    ends = ends[(after & before).all(axis=1)]
    return (ends * display_spacing(view.image))[:: 1 + len(ends) // _MOST_SEGMENTS, :, view.axes]


def path_segments(view: View, corners: Sequence[Sequence[float]], z: float = 0) -> Array:
    """Return the segments of a closed path of (y, x) voxels; from the side there is nothing to
    show.
    """
    if view.normal or not len(corners):
        return np.empty((0, 2, len(view.axes)))
    points = np.column_stack([np.full(len(corners), z), corners]) * display_spacing(view.image)
    return np.stack([points, np.roll(points, -1, axis=0)], axis=1)[..., view.axes]
