"""Filters laid out as one picture."""

import math
from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array

_GAP = 2


@dataclass(frozen=True, eq=False)
class Montage:
    """`picture` runs from −1 to 1, with NaN between the filters, which go row by row."""

    picture: Array
    pitch: tuple[int, int]
    filters: Array

    def index_at(self, y: float, x: float) -> int | None:
        height, width = self.picture.shape
        index = int(y // self.pitch[0]) * (width // self.pitch[1]) + int(x // self.pitch[1])
        return index if 0 <= y < height and 0 <= x < width and index < len(self.filters) else None

    def corner(self, index: int) -> tuple[int, int]:
        row, column = divmod(index, self.picture.shape[1] // self.pitch[1])
        return row * self.pitch[0], column * self.pitch[1]


def make_montage(filters: Array, like: Array | None = None) -> Montage:
    """Lay out filters, each scaled by its own peak or by that of its counterpart in `like`.

    A 3D filter is shown as its central xy cut, with the yz cut to its right and the xz cut below.
    """
    peaks = abs(filters if like is None else like).reshape(len(filters), -1).max(axis=1)
    tiles = filters if filters.ndim == 3 else _cuts(filters)
    tiles = tiles / np.where(peaks > 0, peaks, 1)[:, None, None]
    height, width = (size + _GAP for size in tiles.shape[1:])
    columns = min(len(tiles), math.ceil(math.sqrt(len(tiles) * height / width)))
    rows = math.ceil(len(tiles) / columns)
    padding = ((0, rows * columns - len(tiles)), *[(_GAP // 2, _GAP // 2)] * 2)
    grid = np.pad(tiles.astype(np.float32), padding, constant_values=np.nan)
    picture = grid.reshape(rows, columns, height, width).swapaxes(1, 2)
    return Montage(picture.reshape(rows * height, -1), (height, width), filters)


def _cuts(filters: Array) -> Array:
    count, depth, height, width = filters.shape
    tiles = np.full((count, height + 1 + depth, width + 1 + depth), np.nan)
    tiles[:, :height, :width] = filters[:, depth // 2]
    tiles[:, :height, width + 1 :] = filters[..., width // 2].swapaxes(1, 2)
    tiles[:, height + 1 :, :width] = filters[:, :, height // 2]
    return tiles
