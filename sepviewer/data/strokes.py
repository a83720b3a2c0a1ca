"""Painted labels, stored only where there is paint."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sepviewer.data.arrays import Array, Box, RegionArray, box_shape, overlap
from sepviewer.data.image import MAX_CLASS

BLOCK = 64
"""The side of the squares in which strokes are stored."""

Corner = tuple[int, ...]
"""A (t, z, y, x), such as the first of a block."""


@dataclass(frozen=True, eq=False)
class Strokes(RegionArray):
    """Class numbers over T, Z, Y, X, with 0 for unpainted.

    Painting returns new strokes that share the untouched blocks. So a worker can train on one
    version while the user paints the next, and undo is a list of versions.

    If they are `binary`, they came from a mask whose class 2 stands for any structure.
    """

    shape: tuple[int, ...]
    blocks: Mapping[Corner, Array] = field(default_factory=dict)
    binary: bool = False
    dtype = np.dtype(np.uint8)

    def read(self, box: Box) -> Array:
        out = np.zeros(box_shape(box), np.uint8)
        frames, planes = (range(s.start, s.stop, s.step) for s in box[:2])
        for corner, block in self.blocks.items():
            in_slices = corner[0] in frames and corner[1] in planes
            if in_slices and (shared := overlap(box, block_box(corner))):
                out[shared[0]] = block[None, None][shared[1]]
        return out

    def painted(self, corner: Corner, where: Array, number: int) -> Strokes:
        """Set the voxels of a ZYX mask whose first voxel is at `corner`; 0 erases."""
        frame, front, top, left = corner
        patch = (slice(top, top + where.shape[1]), slice(left, left + where.shape[2]))
        rows, columns = (range(s.start - s.start % BLOCK, s.stop, BLOCK) for s in patch)
        blocks = dict(self.blocks)
        for (z, mask), y, x in itertools.product(enumerate(where, front), rows, columns):
            key = (frame, z, y, x)
            shared = overlap(patch, block_box(key)[2:])
            if shared is None or not mask[shared[0]].any():
                continue
            block = blocks.pop(key, _BLANK).copy()
            block[shared[1]][mask[shared[0]]] = number
            if block.any():
                blocks[key] = block
        return Strokes(self.shape, blocks)

    def without(self, number: int) -> Strokes:
        """Erase one class everywhere."""
        return self.where({key: block != number for key, block in self.blocks.items()})

    def where(self, masks: Mapping[Corner, Array]) -> Strokes:
        """Keep the paint that each block's mask covers."""
        kept = ((key, block * masks[key]) for key, block in self.blocks.items())
        return Strokes(self.shape, {key: block for key, block in kept if block.any()})

    @cached_property
    def counts(self) -> dict[int, int]:
        """Painted pixels by class number."""
        total = sum(
            (np.bincount(block.ravel(), minlength=MAX_CLASS + 1) for block in self.blocks.values()),
            start=np.zeros(MAX_CLASS + 1, np.int64),
        )
        return {int(number): int(total[number]) for number in np.flatnonzero(total) if number}


def split_into_blocks(corner: Corner, plane: Array) -> Iterator[tuple[Corner, Array]]:
    """Yield the painted blocks of a uint8 plane whose first pixel is at a block's `corner`."""
    frame, z, top, left = corner
    padded = np.pad(plane, [(0, -size % BLOCK) for size in plane.shape])
    grid = padded.reshape(-1, BLOCK, padded.shape[1] // BLOCK, BLOCK).swapaxes(1, 2)
    for row, column in np.argwhere(grid.any(axis=(2, 3))).tolist():
        yield (frame, z, top + row * BLOCK, left + column * BLOCK), grid[row, column].copy()


def block_box(corner: Corner) -> Box:
    return tuple(slice(at, at + n) for at, n in zip(corner, (1, 1, BLOCK, BLOCK), strict=True))


_BLANK = np.zeros((BLOCK, BLOCK), np.uint8)
