"""From a mask to objects: connected parts, holes, enclosed regions and borders."""

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.run_length import Runs
from sepviewer.kernels.regions import label
from sepviewer.kernels.run_length import (
    difference,
    face_steps,
    full,
    intersection,
    merge_adjacent,
    overlaps,
    overwrite,
)

_PINHOLE_AREA = 0.4  # of the square of an object's mean width


def select_objects(objects: Runs, wanted: Array) -> Runs:
    """Return the objects for which `wanted` is true, numbered afresh."""
    if wanted.all():
        return objects
    chosen = objects[wanted[objects.values - 1]]
    return chosen.with_values(np.cumsum(wanted)[chosen.values - 1])


def on_sides(objects: Runs) -> Array:
    """Return, as (3, 2, objects), whether each touches the first and the last voxels along z, y and
    x.
    """
    z, y, x = objects.corners
    depth, height, width = objects.shape
    sides = np.zeros((3, 2, objects.count), bool)
    tests = (
        (z == 0, z == depth - 1),
        (y == 0, y == height - 1),
        (x == 0, x + objects.lengths == width),
    )
    for axis in range(depth == 1, 3):
        for side, touching in enumerate(tests[axis]):
            sides[axis, side, objects.values[touching] - 1] = True
    return sides


def _at_edge(objects: Runs) -> Array:
    return np.asarray(on_sides(objects).any(axis=(0, 1)))


def on_border(objects: Runs, region: Runs | None) -> Array:
    """Return whether each object may go on beyond the image or the measured region."""
    touching = _at_edge(objects)
    if region is not None:
        beyond = difference(full(objects.shape), region)
        for step in face_steps(objects):
            touching[objects.values[overlaps(objects, beyond, step)[0]] - 1] = True
    return touching


def _gaps(runs: Runs) -> Runs:
    # By faces only, since what is connected by corners must also enclose.
    return label(difference(full(runs.shape), runs), diagonal=False)


def fill_holes(runs: Runs) -> Runs:
    """Fill each hole that one value surrounds. In a stack, a hole is closed on every side."""
    gaps = _gaps(runs)
    holes = select_objects(gaps, ~_at_edge(gaps))
    return overwrite(runs, _in_one_value(holes, runs)) if len(holes) else runs


def fill_pinholes(objects: Runs) -> Runs:
    """Fill the holes in each slice that are far narrower than their object's fibres.

    Thinning would go round each on both sides, and so make two branch points of it.
    """
    depth, height, width = objects.shape
    # The slices one under another, with the blank row between them as the outside.
    slices = Runs(
        (1, depth * (height + 1) - 1, width), objects.begins, objects.ends, objects.values
    )
    # Only a gap between two runs of a row can be part of a hole.
    rows, areas = slices.begins // (width + 1), slices.sum_by_object(slices.lengths)
    between = np.flatnonzero(rows[1:] == rows[:-1])
    above, _, shared = overlaps(slices, slices, width + 1)
    perimeters = 2 * (
        areas
        + slices.sum_by_object(np.ones(len(slices)))
        - slices[above].sum_by_object(shared, len(areas))
    )
    largest = _PINHOLE_AREA * (2 * areas / perimeters) ** 2
    lengths = slices.begins[between + 1] - slices.ends[between]
    small = between[(lengths > 0) & (lengths <= largest[slices.values[between] - 1])]
    if not len(small):
        return objects
    gaps = label(
        Runs(slices.shape, slices.ends[small], slices.begins[small + 1], np.ones(len(small), "i4")),
        False,
    )
    # Such gaps make a hole if there is nothing else above and below them.
    open_ = 2 * gaps.lengths
    for step in (-width - 1, width + 1):
        for others in (slices, gaps):
            own, _, shared = overlaps(gaps, others, step)
            open_ = open_ - np.bincount(own, shared, len(gaps))
    owners = np.zeros(gaps.count, np.int64)
    owners[gaps.values - 1] = slices.values[small] - 1
    holes = select_objects(
        gaps,
        (gaps.sum_by_object(open_) == 0) & (gaps.sum_by_object(gaps.lengths) <= largest[owners]),
    )
    if not len(holes):
        return objects
    whole = overwrite(slices, _in_one_value(holes, slices))
    return Runs(objects.shape, whole.begins, whole.ends, whole.values)


def _in_one_value(holes: Runs, runs: Runs) -> Runs:
    """Return each hole with the value on both sides of it, or with 0 if there are several."""
    left = runs.values[np.searchsorted(runs.ends, holes.begins)]
    right = runs.values[np.searchsorted(runs.begins, holes.ends)]
    around = np.empty(holes.count + 1, np.int32)
    around[holes.values] = left
    around[holes.values[(left != around[holes.values]) | (left != right)]] = 0
    return holes.with_values(around[holes.values])


def fill_cavities(objects: Runs) -> Runs:
    """Fill a stack's objects, over any islands in them. A shell would thin to a surface."""
    mask = merge_adjacent(objects.with_values(1))
    solid = fill_holes(mask)
    if solid is mask:
        return objects
    wholes, parts = label(solid), label(mask)
    firsts = wholes.begins[np.unique(wholes.values, return_index=True)[1]]
    outer = np.isin(parts.values, parts.values[np.searchsorted(parts.begins, firsts)])
    return fill_holes(intersection(objects, parts[outer]))


def relabel_sequential(objects: Runs) -> Runs:
    """Number any values from 1, in the order of their first voxels."""
    _, firsts, index = np.unique(objects.values, return_index=True, return_inverse=True)
    return objects.with_values(np.argsort(np.argsort(firsts))[index] + 1)


def enclosed_regions(membranes: Runs) -> Runs:
    """Return the regions between membranes.

    One that reaches right across the image is their outside.
    """
    gaps = _gaps(membranes)
    sides = on_sides(gaps)
    return select_objects(gaps, ~(sides[1, 0] & sides[1, 1] | sides[2, 0] & sides[2, 1]))
