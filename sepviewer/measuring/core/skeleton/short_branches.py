"""Finding short, thick branches, which thinning wears away before they become thin."""

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.run_length import Runs
from sepviewer.kernels.jit import kernel
from sepviewer.measuring.core.skeleton.branch_geometry import BranchPaths

_MOST_SEARCHED = 24
_PROMINENCE = 0.7
_ROD = 1.25
_AT_ONCE = 1024


@kernel
def short_branch_tips(
    outline: Array, owners: Array, curves: BranchPaths, sizes: Array
) -> tuple[Array, Array]:
    """Return the entries of `outline` that stand out from a branch by much of its radius, and their
    distances from its centreline.

    The surface is the usual distance of the farthest voxels nearby, and not the radius, since a
    microscope draws every fibre out along z.
    """
    positions, fine, coarse = curves.positions, sizes.min(), sizes.max()
    farthest, entries = np.zeros(len(positions)), np.zeros(len(positions), np.int64)
    path_of = np.empty(len(positions), np.int32)
    for path in range(len(curves.lengths)):
        for at in range(curves.bounds[path], curves.bounds[path + 1]):
            path_of[at] = path
    for entry, owner in enumerate(owners):
        at, z, y, x = curves.places[owner], outline[entry, 0], outline[entry, 1], outline[entry, 2]
        if at < 0:
            continue
        square = (z - positions[at, 0]) ** 2 + (y - positions[at, 1]) ** 2
        square += (x - positions[at, 2]) ** 2
        path = int(path_of[at])
        if square > (curves.mean_radii[path] + fine) ** 2 and square > farthest[at]:
            # Its own point may be some way along from the nearest.
            reach = min(2 + int(np.sqrt(square) / fine), _MOST_SEARCHED)
            low, high = curves.bounds[path], curves.bounds[path + 1] - 1
            for piece in range(max(low, at - reach), min(high, at + reach)):
                nearer = _square_distance(z, y, x, positions, piece)
                if nearer < square:
                    square, at = nearer, piece
        if square > farthest[at]:
            farthest[at], entries[at] = square, entry
    farthest, chosen = np.sqrt(farthest), np.zeros(len(positions), np.bool_)
    for at in range(len(positions)):
        path = int(path_of[at])
        radius = curves.mean_radii[path]
        least = _PROMINENCE * max(radius, coarse, 2 * fine)
        if farthest[at] < radius + least:
            continue
        first, stop, reach = curves.bounds[path], curves.bounds[path + 1], int(radius / fine) + 1
        if farthest[at] == farthest[max(first, at - reach) : min(stop, at + reach + 1)].max():
            around = farthest[max(first, at - 6 * reach) : min(stop, at + 6 * reach + 1)]
            # Whether most of those are below the surface that it would stand out from.
            level = min(farthest[at] - least, farthest[at] / (1 + _PROMINENCE))
            chosen[at] = 2 * np.sum(around < level) >= len(around)
    return entries[chosen], farthest[chosen]


def solidity(objects: Runs, centres: Array, radii: Array, voxel: Array) -> Array:
    """Return the share of the ball, or in a plane the disc, around each centre that is in an
    object.
    """
    grid = np.mgrid[-3:4, -3:4, -3:4].reshape(3, -1).T / 3.3
    ball = grid[(np.linalg.norm(grid, axis=1) <= 1) & ((grid[:, 0] == 0) | (objects.shape[0] > 1))]
    ordered, shares = objects[np.argsort(objects.begins, kind="stable")], []
    for start in range(0, len(centres), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        places = np.rint((centres[part, None] + radii[part, None, None] * ball) / voxel)
        inside = ((places >= 0) & (places < objects.shape)).all(axis=2)
        shares.append(np.mean(inside & (ordered.at(places) > 0).reshape(inside.shape), axis=1))
    return np.concatenate(shares)


@kernel
def rod_ends(outline: Array, owners: Array, diameters: Array) -> Array:
    """Return the two ends of each object that was worn to a point, though it is longer than wide.

    `diameters` are those of a ball of such a point's volume, and 0 for other points.
    """
    ends, spans = np.full((len(diameters), 3), -1, np.int64), np.empty(len(diameters))
    # The voxel farthest from any is one end, and the one farthest from that is the other.
    for sweep in (1, 2):
        spans[:] = 0
        for entry, point in enumerate(owners):
            if diameters[point]:
                ends[point, 0], square = entry if ends[point, 0] < 0 else ends[point, 0], 0.0
                for axis in range(3):
                    square += (outline[entry, axis] - outline[ends[point, sweep - 1], axis]) ** 2
                if square >= spans[point]:
                    spans[point], ends[point, sweep] = square, entry
    rods = np.flatnonzero(spans > (_ROD * diameters) ** 2)
    return np.concatenate((ends[rods, 1], ends[rods, 2]))


@kernel
def _square_distance(z: float, y: float, x: float, positions: Array, piece: int) -> float:
    square, along, span = 0.0, 0.0, 1e-30
    for axis, place in enumerate((z, y, x)):
        offset = place - positions[piece, axis]
        step = positions[piece + 1, axis] - positions[piece, axis]
        square, along, span = square + offset**2, along + offset * step, span + step**2
    share = min(1.0, max(0.0, along / span))
    return max(0.0, square + share * (share * span - 2 * along))
