"""Painted labels, stored only where there is paint."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sepviewer.data.arrays import Array, Box, RegionArray, box_shape, overlap
from sepviewer.data.image import MAX_CLASS

CELL = 64
"""The side of the squares in which strokes are stored."""

Corner = tuple[int, ...]
"""A (t, z, y, x), such as the first of a cell."""


@dataclass(frozen=True, eq=False)
class Strokes(RegionArray):
    """Class numbers over T, Z, Y, X, with 0 for unpainted.

    Painting returns new strokes that share the untouched cells. So a worker can train on one
    version while the user paints the next, and undo is a list of versions.

    If they are `binary`, they came from a mask whose class 2 stands for any structure.
    """

    shape: tuple[int, ...]
    cells: Mapping[Corner, Array] = field(default_factory=dict)
    binary: bool = False
    dtype = np.dtype(np.uint8)

    def read(self, box: Box) -> Array:
        block = np.zeros(box_shape(box), np.uint8)
        frames, planes = (range(s.start, s.stop, s.step) for s in box[:2])
        for corner, cell in self.cells.items():
            in_slices = corner[0] in frames and corner[1] in planes
            if in_slices and (shared := overlap(box, cell_box(corner))):
                block[shared[0]] = cell[None, None][shared[1]]
        return block

    def painted(self, corner: Corner, where: Array, number: int) -> "Strokes":
        """Set the voxels of a ZYX mask whose first voxel is at `corner`; 0 erases."""
        frame, front, top, left = corner
        patch = (slice(top, top + where.shape[1]), slice(left, left + where.shape[2]))
        rows, columns = (range(s.start - s.start % CELL, s.stop, CELL) for s in patch)
        cells = dict(self.cells)
        for (z, mask), y, x in itertools.product(enumerate(where, front), rows, columns):
            key = (frame, z, y, x)
            shared = overlap(patch, cell_box(key)[2:])
            if shared is None or not mask[shared[0]].any():
                continue
            cell = cells.pop(key, _BLANK).copy()
            cell[shared[1]][mask[shared[0]]] = number
            if cell.any():
                cells[key] = cell
        return Strokes(self.shape, cells)

    def without(self, number: int) -> "Strokes":
        """Erase one class everywhere."""
        return self.where({key: cell != number for key, cell in self.cells.items()})

    def where(self, masks: Mapping[Corner, Array]) -> "Strokes":
        """Keep the paint that each cell's mask covers."""
        kept = ((key, cell * masks[key]) for key, cell in self.cells.items())
        return Strokes(self.shape, {key: cell for key, cell in kept if cell.any()})

    @cached_property
    def counts(self) -> dict[int, int]:
        """Painted pixels by class number."""
        total = sum(
            (np.bincount(cell.ravel(), minlength=MAX_CLASS + 1) for cell in self.cells.values()),
            start=np.zeros(MAX_CLASS + 1, np.int64),
        )
        return {int(number): int(total[number]) for number in np.flatnonzero(total) if number}


def split_into_cells(corner: Corner, plane: Array) -> Iterator[tuple[Corner, Array]]:
    """Yield the painted cells of a uint8 plane whose first pixel is at a cell's `corner`."""
    frame, z, top, left = corner
    padded = np.pad(plane, [(0, -size % CELL) for size in plane.shape])
    grid = padded.reshape(-1, CELL, padded.shape[1] // CELL, CELL).swapaxes(1, 2)
    for row, column in np.argwhere(grid.any(axis=(2, 3))).tolist():
        yield (frame, z, top + row * CELL, left + column * CELL), grid[row, column].copy()


def cell_box(corner: Corner) -> Box:
    return tuple(slice(at, at + n) for at, n in zip(corner, (1, 1, CELL, CELL), strict=True))


_BLANK = np.zeros((CELL, CELL), np.uint8)
