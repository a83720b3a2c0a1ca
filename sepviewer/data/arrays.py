"""Array types, and arrays that are read one region at a time."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Box = tuple[slice, ...]
"""One slice per axis, each with its start and stop."""

AXES = "TCZYX"


class ArrayLike(Protocol):
    """Anything that can be sliced: a NumPy, zarr, dask or HDF5 array, or a `RegionArray`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, key: Any, /) -> Any: ...


Margin = tuple[int, ...]
"""How many pixels a stage reads beyond its output, along z, y and x."""


class RegionArray(ABC):
    """NumPy-style indexing for an array that only knows how to `read` a box."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @abstractmethod
    def read(self, box: Box) -> Array:
        """Return a non-empty box, whose slices lie in bounds and have positive steps."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype=dtype)

    def __getitem__(self, key: Any) -> Array:
        keys = list(key) if isinstance(key, tuple) else [key]
        at = next((i for i, entry in enumerate(keys) if entry is Ellipsis), len(keys))
        before, after = keys[:at], keys[at + 1 :]
        keys = before + [slice(None)] * (self.ndim - len(before) - len(after)) + after
        if len(keys) > self.ndim:
            raise IndexError(f"too many indices for an array of {self.ndim} axes")
        box, picks = [], list[int | slice]()
        for entry, size in zip(keys, self.shape, strict=True):
            if isinstance(entry, slice):
                indices = range(size)[entry]
                picks.append(slice(None, None, 1 if indices.step > 0 else -1))
                indices = indices[picks[-1]]  # type: ignore[assignment]
                box.append(slice(indices.start, min(indices.stop, size), indices.step))
            else:
                index = range(size)[operator.index(entry)]
                picks.append(0)
                box.append(slice(index, index + 1, 1))
        shape = box_shape(tuple(box))
        block = self.read(tuple(box)) if all(shape) else np.empty(shape, self.dtype)
        return block[tuple(picks)]


class AxesView(RegionArray):
    """Shows an array whose axes are any of T, C, Z, Y and X, in any order, as TCZYX."""

    def __init__(self, source: ArrayLike, axes: str) -> None:
        self._source, self._axes = source, axes
        self.shape = tuple(source.shape[axes.index(a)] if a in axes else 1 for a in AXES)
        self.dtype = np.dtype(source.dtype)

    def read(self, box: Box) -> Array:
        block = self._source[tuple(box[AXES.index(axis)] for axis in self._axes)]
        return as_tczyx(np.asarray(block), self._axes)


def as_tczyx(array: Array, axes: str) -> Array:
    """Return a five-axis view of an array in memory."""
    ordered = array.transpose([axes.index(axis) for axis in AXES if axis in axes])
    return ordered[tuple(slice(None) if axis in axes else None for axis in AXES)]


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, size) for size in shape)


def box_between(starts: Iterable[Any], stops: Iterable[Any]) -> Box:
    return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))


def box_within(box: Box, outer: Box) -> Box:
    """Return `box` as counted from the start of `outer`."""
    return tuple(
        slice(s.start - o.start, s.stop - o.start) for s, o in zip(box, outer, strict=True)
    )


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(len(range(s.start, s.stop, s.step or 1)) for s in box)


def overlap(grid: Box, block: Box) -> tuple[Box, Box] | None:
    """Locate the points of `grid`, which may have steps, that lie in `block`.

    Returns their index into an array that holds `grid` and into one that holds `block`.
    """
    in_grid, in_block = [], []
    for points, span in zip(grid, block, strict=True):
        step = points.step or 1
        first = max(0, -((points.start - span.start) // step))
        last = -((points.start - min(points.stop, span.stop)) // step)
        if first >= last:
            return None
        start = points.start + first * step - span.start
        in_grid.append(slice(first, last))
        in_block.append(slice(start, start + (last - first - 1) * step + 1, step))
    return tuple(in_grid), tuple(in_block)


def describe_shape(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
