"""Masks and objects as runs of equal voxels, whose size follows their outlines."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sepviewer.data.arrays import Array


@dataclass(frozen=True, eq=False)
class Runs:
    """Sorted intervals of a flattened ZYX volume, each with a value that is never 0.

    The volume is flattened with a blank column after each row and a blank row after each slice.
    So a neighbour is always a constant step away, and never wraps round an edge.
    """

    shape: tuple[int, ...]
    begins: Array
    ends: Array
    values: Array

    def __len__(self) -> int:
        return len(self.values)

    @property
    def strides(self) -> tuple[int, int, int]:
        return strides_of(self.shape)

    @property
    def lengths(self) -> Array:
        return self.ends - self.begins

    @property
    def corners(self) -> tuple[Array, Array, Array]:
        """The z, y and x of each run's first voxel."""
        z, within = np.divmod(self.begins, self.strides[0])
        return z, *np.divmod(within, self.strides[1])

    @property
    def count(self) -> int:
        """How many objects there are, if the values number them from 1."""
        return int(self.values.max(initial=0))

    def __getitem__(self, which: Any) -> Self:
        return type(self)(self.shape, self.begins[which], self.ends[which], self.values[which])

    def with_values(self, values: Any) -> Self:
        new = np.empty(len(self), np.int32)
        new[:] = values
        return type(self)(self.shape, self.begins, self.ends, new)

    def sum_by_object(self, amounts: Array, count: int = 0) -> Array:
        """Sum an amount for each run over each object, of which there are at least `count`."""
        return np.bincount(self.values, amounts, count + 1)[1:]

    def at(self, voxels: Any) -> Array:
        """Return the values at (n, 3) voxels; 0 where there is no run."""
        places = np.reshape(voxels, (-1, 3)).astype(np.int64) @ self.strides
        index = np.searchsorted(self.ends, places, side="right")
        hit = index < len(self)
        hit[hit] = self.begins[index[hit]] <= places[hit]
        values = np.zeros(len(places), np.int32)
        values[hit] = self.values[index[hit]]
        return values


def strides_of(shape: tuple[int, ...]) -> tuple[int, int, int]:
    return (shape[1] + 1) * (shape[2] + 1), shape[2] + 1, 1
