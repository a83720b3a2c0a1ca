"""A brush stroke that is still being drawn."""

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.strokes import Strokes
from sepviewer.images.brush import brush
from sepviewer.images.view import View


class Draft:
    """`strokes` are those that it began from, with the stroke so far painted over them."""

    def __init__(self, strokes: Strokes) -> None:
        self.strokes = strokes
        self._last: Array | None = None

    def extend(self, view: View, voxel: Array, size: int, number: int) -> Strokes:
        """Paint a line to a (z, y, x) voxel. It stays in that voxel's slice, which may be new."""
        last = voxel if self._last is None else self._last
        start, self._last = np.where(np.arange(3) == view.normal, voxel, last), voxel
        self.strokes = brush(self.strokes, view, start.tolist(), voxel.tolist(), size, number)
        return self.strokes
