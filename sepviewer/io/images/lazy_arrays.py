"""Pixels that stay in their file, and are read by region."""

import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sepviewer.data.arrays import Array, Box, RegionArray, box_shape, describe_shape
from sepviewer.data.errors import SepviewerError

EAGER_BYTES = 2**27
"""An image up to this size is read into memory at once."""

MAX_BYTES = 2**44
MAX_GZIP_RATIO = 1032


class OnDisk(RegionArray):
    """An array whose boxes come from a function, in this machine's byte order."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike, read: Callable[[Box], Any]) -> None:
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype).newbyteorder("=")
        self._read = read

    def read(self, box: Box) -> Array:
        return np.asarray(self._read(box), self.dtype)


def in_parts(
    counts: Sequence[int],
    part_shape: Sequence[int],
    dtype: DTypeLike,
    read_part: Callable[[tuple[int, ...], Box], Any],
) -> OnDisk:
    """Make a lazy array from a grid of separately stored parts, such as planes.

    `read_part` gives a box of one.
    """

    def read(box: Box) -> Array:
        outer, inner = box[: len(counts)], box[len(counts) :]
        indices = list(itertools.product(*(range(s.start, s.stop, s.step or 1) for s in outer)))
        parts = np.empty((len(indices), *box_shape(inner)), dtype)
        for part, index in zip(parts, indices, strict=True):
            part[...] = read_part(index, inner)
        return parts.reshape(box_shape(box))

    return OnDisk((*counts, *part_shape), dtype, read)


def mapped(
    path: Path,
    shape: Sequence[int],
    dtype: DTypeLike,
    offset: int,
    strides: Sequence[int] | None = None,
) -> OnDisk:
    """Make a lazy array of uncompressed pixels.

    Mapping the file for each read keeps none of it in this process.
    """
    path, sizes, stored = path.resolve(), tuple(map(int, shape)), np.dtype(dtype)
    if strides is None:
        span = math.prod(sizes) * stored.itemsize
    else:
        span = stored.itemsize + sum((n - 1) * step for n, step in zip(sizes, strides, strict=True))
    if min(offset, *sizes) < 0 or offset + span > path.stat().st_size:
        raise impossible_size(sizes, path.stat().st_size)

    def read(box: Box) -> Array:
        content = np.memmap(path, np.uint8, "r", offset, span)
        return np.ndarray(sizes, stored, content, strides=strides)[box].copy()

    return OnDisk(sizes, stored, read)


def impossible_size(shape: tuple[int, ...], file_bytes: int) -> SepviewerError:
    return SepviewerError(
        f"Its header claims {describe_shape(shape)} pixels, which a file of "
        f"{file_bytes:,} bytes does not hold: it is truncated or damaged."
    )
