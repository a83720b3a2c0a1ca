"""The connected regions of a mask, and their boundaries."""

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.run_length import Runs
from sepviewer.kernels.graphs import set_numbers, unite
from sepviewer.kernels.run_length import (
    overlaps,
)


def label(runs: Runs, diagonal: bool = True) -> Runs:
    """Number the connected parts of equal value from 1, in the order of their first voxels."""
    plane, row, _ = runs.strides
    steps = [row] + ([plane - row, plane, plane + row] if diagonal else [plane])
    parents = np.arange(len(runs), dtype=np.int32)
    mixed = len(runs) and runs.values.min() != runs.values.max()
    for step in steps if runs.shape[0] > 1 else steps[:1]:
        first, second, _ = overlaps(runs, runs, step, int(diagonal))
        if mixed:
            alike = runs.values[first] == runs.values[second]
            first, second = first[alike], second[alike]
        unite(parents, first, second)
    return runs.with_values(set_numbers(parents) + 1)


def find_boundaries(numbers: Array) -> Array:
    """Return the pixels that share a side with one of another value."""
    edges = np.zeros(numbers.shape, bool)
    for axis in range(numbers.ndim):
        values, marks = numbers.swapaxes(0, axis), edges.swapaxes(0, axis)
        steps = values[1:] != values[:-1]
        marks[1:] |= steps
        marks[:-1] |= steps
    return edges
