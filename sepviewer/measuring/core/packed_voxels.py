"""Objects' voxels packed into one line, each a constant step from its neighbours.

Memory then follows the objects, and not their bounding boxes, which a fibre makes huge.
"""

from typing import NamedTuple

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.run_length import Runs
from sepviewer.kernels.jit import kernel

BYTES_A_VOXEL, BYTES_A_RUN = 36, 330
"""About the most that the work on packed voxels takes."""


class PackedVoxels(NamedTuple):
    """`run_at` is the run in each cell, or −1 in the shell of background around each object.

    A run's cells start at `firsts`, and its voxels at `corners`. `steps[run]` leads to the cells
    in the 3 rows around it or, in a stack, the 9 rows; its own row is the middle one.
    """

    run_at: Array
    steps: Array
    firsts: Array
    corners: Array


def pack_voxels(objects: Runs) -> PackedVoxels:
    """Pack runs that are sorted by object. Objects that touch in the image do not touch here."""
    plane, row, _ = objects.strides
    rows = np.add.outer([0] if objects.shape[0] == 1 else [-plane, 0, plane], [-row, 0, row])
    apart = (objects.values - objects.values[0]).astype(np.int64) * (plane * (objects.shape[0] + 3))
    run_at, steps, firsts = _pack(objects.begins + apart, objects.lengths, rows.ravel())
    return PackedVoxels(run_at, steps, firsts, np.column_stack(objects.corners).astype(np.int32))


@kernel
def position(packed: PackedVoxels, cell: int, voxel: Array) -> tuple[float, float, float]:
    run = np.uint32(packed.run_at[np.uint32(cell)])
    x = packed.corners[run, 2] + cell - packed.firsts[run]
    return packed.corners[run, 0] * voxel[0], packed.corners[run, 1] * voxel[1], x * voxel[2]


@kernel
def _pack(begins: Array, lengths: Array, rows: Array) -> tuple[Array, Array, Array]:
    """Merge the runs, widened and moved to each neighbouring row, and lay the result end to end."""
    count, never = len(begins), np.iinfo(np.int64).max
    steps = np.empty((count, len(rows)), np.int32)
    taken, upcoming = np.zeros(len(rows), np.int64), begins[0] + rows
    stop, shift = upcoming[0] - 1, 1 - upcoming[0]
    for _ in range(count * len(rows)):
        row, begin = 0, upcoming[0]
        for other in range(1, len(rows)):
            if upcoming[other] < begin:
                row, begin = other, upcoming[other]
        run = taken[row]
        shift -= max(0, begin - 1 - stop)
        stop = max(stop, begin + lengths[run] + 1)
        steps[run, row] = begin + shift
        taken[row] += 1
        upcoming[row] = begins[run + 1] + rows[row] if run + 1 < count else never
    run_at, firsts = np.full(stop + shift, -1, np.int32), steps[:, len(rows) // 2].copy()
    for run in range(count):
        for row in range(len(rows)):
            steps[run, row] -= firsts[run]
        for cell in range(firsts[run], firsts[run] + lengths[run]):
            run_at[cell] = run
    return run_at, steps, firsts
