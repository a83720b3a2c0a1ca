"""Objects, centrelines and crops as the window shows them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from sepviewer.core.outlines import borders
from sepviewer.data.arrays import Array
from sepviewer.data.examples import PIXELS, Portraits
from sepviewer.data.image import Image
from sepviewer.data.measuring import Scale
from sepviewer.data.network import Centrelines
from sepviewer.workflows.finding import Found
from sepviewer.workflows.measurement import Labels, Measurement
from sepviewer.workflows.portraits import portraits_of
from sepviewer.workflows.progress import Progress
from sepviewer.workflows.viewing import View, read_view, voxel_size

_MOST_SEGMENTS = 300_000
_SHOWN_ATOMS = 6


def object_picture(view: View, found: Found, progress: Progress) -> Array:
    """The number of the object at each place of a view."""
    frames = [found] * (view.frame + 1)
    return read_view(view, Image(Labels(frames)), progress)[0].astype(np.int32)


def outlined(numbers: Array, chosen: Array) -> Array:
    """The edges of the objects for which `chosen`, indexed by their numbers, is true."""
    if not chosen.any():
        return np.zeros(numbers.shape, bool)
    # Padded, so that an object which the view cuts is closed there.
    edges = borders(np.pad(numbers, 1))[(slice(1, -1),) * numbers.ndim]
    edges[edges] = chosen[numbers[edges]]
    return edges


def object_at(view: View, numbers: Array, voxel: Array, reach: float) -> int:
    """The object under a click, or the nearest within `reach` voxels, or 0."""
    place = ((voxel - view.starts) / view.steps)[view.axes]
    low, high = (np.rint(place + side * reach).astype(int) for side in (-1, 1))
    low, high = np.maximum(low, 0), np.maximum(high + 1, 0)
    near = np.argwhere(numbers[tuple(map(slice, low, high))]) + low
    return int(numbers[*near[np.square(near - place).sum(axis=1).argmin()]]) if len(near) else 0


def line_segments(view: View, lines: Centrelines, branch: int | None = None) -> Array:
    """(n, 2, shown axes) ends, in the canvas's units, of the pieces that pass through a view."""
    firsts = lines.segments
    firsts = firsts if branch is None else firsts[lines.branch_of_point[firsts] == branch]
    voxel = np.array(Scale.of(view.image).voxel)
    ends = np.stack([lines.positions[firsts], lines.positions[firsts + 1]], axis=1) / voxel
    reach = 0.5 + lines.radii[firsts, None] / voxel
    after, before = (
        ends.max(axis=1) + reach > view.starts,
        ends.min(axis=1) - reach + 1 < view.stops,
    )
    ends = ends[(after & before).all(axis=1)]
    return (ends * voxel_size(view.image))[:: 1 + len(ends) // _MOST_SEGMENTS, :, view.axes]


def path_segments(view: View, corners: Sequence[Sequence[float]], z: float = 0) -> Array:
    """The same for a closed path of (y, x) voxels; from the side there is nothing to show."""
    if view.normal or not len(corners):
        return np.empty((0, 2, len(view.axes)))
    points = np.column_stack([np.full(len(corners), z), corners]) * voxel_size(view.image)
    return np.stack([points, np.roll(points, -1, axis=0)], axis=1)[..., view.axes]


def least_certain(found: Measurement, name: str, count: int, side: int) -> list[Any]:
    """The row, the certainty and a picture of each of a class's most doubtful objects."""
    table = found.objects
    doubtful = table["certainty"][table["object_class"] == name].nsmallest(count)
    if doubtful.empty:
        return []
    largest = table[f"major_axis_{found.scale.unit}"][table["certainty"].notna()].quantile(0.9)
    radius = largest / 3 / found.scale.voxel[2]
    pictures = _thumbnails(portraits_of(found, doubtful.index.to_numpy()), radius, side)
    return list(zip(doubtful.index.tolist(), doubtful.tolist(), pictures, strict=True))


def _thumbnails(portraits: Portraits, largest: float, side: int) -> Array:
    """uint8 (n, side, side) pictures, in which a radius of `largest` pixels fills the square."""
    cover, patterns = portraits.pictures[:, 0], portraits.pictures[:, 1:]
    shades = 0.6 * cover + (0.2 * patterns.mean(axis=1) if portraits.channels else 0.3 * cover)
    # Thin branches cover only a small part of any pixel of a crop.
    shades /= np.maximum(cover.max(axis=(1, 2, 3), keepdims=True), 1e-6)
    pictures = np.zeros((len(portraits), side, side), np.float32)
    for picture, shade, radius in zip(
        pictures, shades.max(axis=1), portraits.figures[:, PIXELS], strict=True
    ):
        step = len(shade) / side / np.clip(radius / largest, 0.3, 1)
        offset = (len(shade) - 1 - step * (side - 1)) / 2
        scipy.ndimage.affine_transform(shade, [step, step], offset, picture.shape, picture, order=1)
    return (255 * pictures.clip(0, 1)).astype(np.uint8)


def atom_pictures(dictionaries: Sequence[Array]) -> Array:
    """The products of the most used atoms along y and x; in 3D, with the first along z."""
    *deep, down, across = (atoms.T for atoms in dictionaries[1:])
    pairs = itertools.product(down[:_SHOWN_ATOMS], across[:_SHOWN_ATOMS])
    flat = np.array([np.outer(*pair) for pair in pairs])
    return flat[:, None] * deep[0][0][:, None, None] if deep else flat
