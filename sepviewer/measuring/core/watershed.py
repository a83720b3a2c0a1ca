"""Splitting touching objects at their necks: a watershed of the distance to the background."""

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.run_length import Runs
from sepviewer.kernels.graphs import root
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.run_length import encode
from sepviewer.measuring.core.packed_voxels import PackedVoxels, pack_voxels
from sepviewer.measuring.core.regionprops import Voxel

_LEAST_NARROWING = 0.1


def watershed_split(objects: Runs, voxel: Voxel) -> Runs:
    """Number the parts of objects from 1. The runs are sorted by object, before and after."""
    packed, sizes = pack_voxels(objects), voxel[objects.shape[0] == 1 :]
    depths = distances(packed, np.array(voxel))
    cells = np.flatnonzero(packed.run_at >= 0)
    # The grid alone makes a smooth ridge ripple by about this much.
    ripple = 0.5 * max(sizes) + 0.25 * min(sizes)
    parts = _flood(packed, depths, cells[np.argsort(-depths[cells], kind="stable")], ripple)
    labelled = encode(parts[None, None], (0, 0, 0), (1, 1, len(parts)))
    run = packed.run_at[labelled.begins]
    shift = objects.begins[run] - packed.firsts[run]
    return Runs(objects.shape, labelled.begins + shift, labelled.ends + shift, labelled.values)


@kernel
def distances(packed: PackedVoxels, voxel: Array) -> Array:
    """Compute the distance to the background, by Felzenszwalb and Huttenlocher's envelopes."""
    run_at, steps = packed.run_at, packed.steps
    squares = np.where(run_at >= 0, np.float32(1e30), np.float32(0))
    most, middle = np.count_nonzero(squares) + 3, steps.shape[1] // 2
    line, heights = np.empty(most, np.int32), np.empty(most)
    apexes, bounds = np.empty(most, np.int32), np.empty(most)
    for axis in range(2, -1 if middle > 1 else 0, -1):
        rows, along, unit = (3, 1, 0)[axis], int(axis == 2), voxel[axis] ** 2
        for first in range(len(run_at)):
            if (
                run_at[first] < 0
                or run_at[first + steps[run_at[first], middle - rows] - along] >= 0
            ):
                continue
            cell, length, heights[0] = first, 1, 0
            while run_at[cell] >= 0:
                line[length], heights[length] = cell, squares[cell] / unit
                cell, length = cell + steps[run_at[cell], middle + rows] + along, length + 1
            heights[length], top, apexes[0], bounds[0] = 0, 0, 0, -np.inf
            for at in range(1, length + 1):
                while True:
                    last = apexes[top]
                    meeting = ((heights[at] - heights[last]) / (at - last) + at + last) / 2
                    if meeting > bounds[top]:
                        break
                    top -= 1
                top += 1
                apexes[top], bounds[top] = at, meeting
            for at in range(length - 1, 0, -1):
                while bounds[top] > at:
                    top -= 1
                squares[line[at]] = unit * (heights[apexes[top]] + (at - apexes[top]) ** 2)
    return np.sqrt(squares)


@kernel
def _flood(packed: PackedVoxels, depths: Array, order: Array, ripple: float) -> Array:
    """Grow basins from the deepest cells. Where two meet, one that barely rises above joins."""
    run_at, steps = packed.run_at, packed.steps
    peaks = np.full(len(run_at), -1, np.int32)

    for cell in order:
        steepest = -1
        for row in range(steps.shape[1]):
            for other in range(
                cell + steps[run_at[cell], row] - 1, cell + steps[run_at[cell], row] + 2
            ):
                if peaks[other] >= 0 and (steepest < 0 or depths[other] > depths[steepest]):
                    steepest = other
        own = peaks[cell] = cell if steepest < 0 else root(peaks, steepest)
        for row in range(steps.shape[1]):
            for other in range(
                cell + steps[run_at[cell], row] - 1, cell + steps[run_at[cell], row] + 2
            ):
                rival = own if peaks[other] < 0 or peaks[other] == own else root(peaks, other)
                if rival == own:
                    continue
                low, high = (rival, own) if depths[rival] < depths[own] else (own, rival)
                if depths[low] - depths[cell] < max(ripple, _LEAST_NARROWING * depths[low]):
                    own = peaks[low] = high
    parts, count = np.zeros(len(run_at), np.int32), 0
    for cell in range(len(run_at)):
        if peaks[cell] >= 0:
            peak = root(peaks, cell)
            if not parts[peak]:
                count += 1
                parts[peak] = count
            parts[cell] = parts[peak]
    return parts
