"""Objects' outlines, along the edges of their pixels."""

import itertools
from collections.abc import Iterator

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.run_length import Runs
from sepviewer.kernels.graphs import trace


def outlines(objects: Runs) -> Iterator[tuple[int, int, list[Array]]]:
    """Yield each object's number, a slice, and closed loops of (x, y) corners there.

    A pixel belongs to the object if an odd number of loops go round it.
    """
    z, y, x = (np.repeat(part, 4) for part in objects.corners)
    numbers = np.repeat(objects.values, 4)
    # A run has an upright edge at each end. Along each grid line, their ends pair up in order.
    y += np.tile([0, 1, 0, 1], len(objects))
    x += np.outer(objects.lengths, [0, 0, 1, 1]).ravel()
    level = np.lexsort((x, y, z, numbers)).astype(np.int32).reshape(-1, 2)
    upright = np.arange(len(x), dtype=np.int32).reshape(-1, 2)
    bounds, points, *_ = trace(len(x), np.concatenate([level, upright]))
    turning = np.zeros(len(x), bool)
    turning[level] = (x[level[:, 0]] != x[level[:, 1]])[:, None]
    corners, firsts = np.column_stack([x, y]), points[bounds[:-1]]
    keys = zip(numbers[firsts].tolist(), z[firsts].tolist(), strict=True)
    paths = zip(keys, itertools.pairwise(bounds.tolist()), strict=True)
    for (number, z_at), group in itertools.groupby(paths, lambda path: path[0]):
        loops = [points[start : stop - 1] for _, (start, stop) in group]
        yield number, z_at, [corners[loop[turning[loop]]] for loop in loops]
