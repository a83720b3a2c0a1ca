"""From a mask to objects: connected parts, holes, enclosed regions and borders."""

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.run_length import Runs
from sepviewer.kernels.regions import components
from sepviewer.kernels.run_length import (
    covered,
    everywhere,
    face_steps,
    inside,
    outside,
    overlaps,
    tidied,
)

_PINHOLE_AREA = 0.4  # of the square of an object's mean width


def kept(objects: Runs, wanted: Array) -> Runs:
    """The objects for which `wanted` is true, numbered afresh."""
    if wanted.all():
        return objects
    chosen = objects[wanted[objects.values - 1]]
    return chosen.valued(np.cumsum(wanted)[chosen.values - 1])


def on_sides(objects: Runs) -> Array:
    """(3, 2, objects): whether each touches the first and the last voxels along z, y and x."""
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
    """Whether each object may go on beyond the image, or beyond the region that is measured."""
    touching = _at_edge(objects)
    if region is not None:
        beyond = outside(everywhere(objects.shape), region)
        for step in face_steps(objects):
            touching[objects.values[overlaps(objects, beyond, step)[0]] - 1] = True
    return touching


def _gaps(runs: Runs) -> Runs:
    # By faces only, since what is connected by corners must also enclose.
    return components(outside(everywhere(runs.shape), runs), diagonal=False)


def filled(runs: Runs) -> Runs:
    """Fill each hole that one value surrounds. In a stack, a hole is closed on every side."""
    gaps = _gaps(runs)
    holes = kept(gaps, ~_at_edge(gaps))
    return covered(runs, _in_one_value(holes, runs)) if len(holes) else runs


def without_pinholes(objects: Runs) -> Runs:
    """Fill the holes in each slice that are far narrower than their object's fibres.

    Thinning would go round each on both sides, and so make two branch points of it.
    """
    depth, height, width = objects.shape
    # The slices one under another, with the blank row between them as the outside.
    sheet = Runs((1, depth * (height + 1) - 1, width), objects.begins, objects.ends, objects.values)
    # Only a gap between two runs of a row can be part of a hole.
    rows, areas = sheet.begins // (width + 1), sheet.total(sheet.lengths)
    between = np.flatnonzero(rows[1:] == rows[:-1])
    above, _, shared = overlaps(sheet, sheet, width + 1)
    perimeters = 2 * (
        areas + sheet.total(np.ones(len(sheet))) - sheet[above].total(shared, len(areas))
    )
    largest = _PINHOLE_AREA * (2 * areas / perimeters) ** 2
    lengths = sheet.begins[between + 1] - sheet.ends[between]
    small = between[(lengths > 0) & (lengths <= largest[sheet.values[between] - 1])]
    if not len(small):
        return objects
    gaps = components(
        Runs(sheet.shape, sheet.ends[small], sheet.begins[small + 1], np.ones(len(small), "i4")),
        False,
    )
    # Such gaps make a hole if there is nothing else above and below them.
    open_ = 2 * gaps.lengths
    for step in (-width - 1, width + 1):
        for others in (sheet, gaps):
            own, _, shared = overlaps(gaps, others, step)
            open_ = open_ - np.bincount(own, shared, len(gaps))
    owners = np.zeros(gaps.count, np.int64)
    owners[gaps.values - 1] = sheet.values[small] - 1
    holes = kept(gaps, (gaps.total(open_) == 0) & (gaps.total(gaps.lengths) <= largest[owners]))
    if not len(holes):
        return objects
    whole = covered(sheet, _in_one_value(holes, sheet))
    return Runs(objects.shape, whole.begins, whole.ends, whole.values)


def _in_one_value(holes: Runs, runs: Runs) -> Runs:
    """Each hole with the value on both sides of it, or with 0 if there are several."""
    left = runs.values[np.searchsorted(runs.ends, holes.begins)]
    right = runs.values[np.searchsorted(runs.begins, holes.ends)]
    around = np.empty(holes.count + 1, np.int32)
    around[holes.values] = left
    around[holes.values[(left != around[holes.values]) | (left != right)]] = 0
    return holes.valued(around[holes.values])


def without_cavities(objects: Runs) -> Runs:
    """Fill a stack's objects, over any islands in them. A shell would thin to a surface."""
    mask = tidied(objects.valued(1))
    solid = filled(mask)
    if solid is mask:
        return objects
    wholes, parts = components(solid), components(mask)
    firsts = wholes.begins[np.unique(wholes.values, return_index=True)[1]]
    outer = np.isin(parts.values, parts.values[np.searchsorted(parts.begins, firsts)])
    return filled(inside(objects, parts[outer]))


def renumbered(objects: Runs) -> Runs:
    """Number any values from 1, in the order of their first voxels."""
    _, firsts, index = np.unique(objects.values, return_index=True, return_inverse=True)
    return objects.valued(np.argsort(np.argsort(firsts))[index] + 1)


def enclosed(membranes: Runs) -> Runs:
    """The regions between membranes. One that reaches right across the image is their outside."""
    gaps = _gaps(membranes)
    sides = on_sides(gaps)
    return kept(gaps, ~(sides[1, 0] & sides[1, 1] | sides[2, 0] & sides[2, 1]))
