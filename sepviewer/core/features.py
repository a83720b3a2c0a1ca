"""Running a model's feature stages on a block of normalised pixels."""

import math
from collections.abc import Sequence

import numpy as np

from sepviewer.core.convolution import convolve, plan_filters
from sepviewer.core.invariants import derivative_factors, fill_invariants
from sepviewer.data.arrays import Box, Floats, box_shape
from sepviewer.data.stages import FeatureStage, Invariants, Responses


class Features:
    """Feature stages, planned once. A table of features has a row for each, a column a pixel."""

    def __init__(self, stages: Sequence[FeatureStage], channels: int) -> None:
        self._steps = [
            _Responses(stage) if isinstance(stage, Responses) else _Invariants(stage)
            for stage in stages
        ]
        self.count = channels * sum(step.count for step in self._steps)
        self.margin = tuple(max(sizes) for sizes in zip(*(s.margin for s in stages), strict=True))

    def new_table(self, pixels: int) -> Floats:
        """Room for the features of that many pixels, with scratch rows below them."""
        rows = self.count + max(step.scratch for step in self._steps)
        # Rows an odd number of cache lines apart do not evict each other.
        width = 16 * (-(-pixels // 16) | 1)
        storage = np.empty(rows * width + 16, np.float32)
        aligned = -storage.ctypes.data % 64 // storage.itemsize
        return storage[aligned:][: rows * width].reshape(rows, width)

    def fill(self, block: Floats, box: Box, table: Floats) -> Floats:
        """Compute the features in `box` of a (C, Z, Y, X) block; return the table's filled rows.

        `box` is counted from the block's first pixel inside `margin`.
        """
        corner = [span.start + margin for span, margin in zip(box, self.margin, strict=True)]
        shape, row = box_shape(box), 0
        for channel in block:
            for step in self._steps:
                step.fill(channel, corner, shape, table[row:][: step.count], table[self.count :])
                row += step.count
        return table[: self.count]


class _Responses:
    scratch = 0

    def __init__(self, stage: Responses) -> None:
        self._plan, self.count = plan_filters(stage.factors), stage.per_channel

    def fill(
        self, source: Floats, corner: list[int], shape: tuple[int, ...], out: Floats, _: Floats
    ) -> None:
        convolve(self._plan, source, corner, _as_volumes(out, shape))


class _Invariants:
    def __init__(self, stage: Invariants) -> None:
        self._plan = plan_filters(derivative_factors(stage.scales, stage.steps))
        self._axes, self.count = len(stage.steps), stage.per_channel
        self.scratch = self._plan.filter_count

    def fill(
        self, source: Floats, corner: list[int], shape: tuple[int, ...], out: Floats, spare: Floats
    ) -> None:
        derivatives = spare[: self.scratch]
        volumes = _as_volumes(derivatives, shape)
        convolve(self._plan, source, corner, volumes)
        fill_invariants(derivatives, self._axes, math.prod(shape), out[1:])
        own = tuple(slice(at, at + size) for at, size in zip(corner, shape, strict=True))
        np.subtract(source[own], volumes[0], out=_as_volumes(out, shape)[0])


def _as_volumes(rows: Floats, shape: tuple[int, ...]) -> Floats:
    return rows[:, : math.prod(shape)].reshape(len(rows), *shape)
