"""Running a model's feature stages on a block of normalised pixels."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sepviewer.core.convolution import convolve, plan_filters
from sepviewer.core.invariants import (
    derivative_factors,
    fill_invariants,
    gaussian_taps,
    smoothing_factors,
)
from sepviewer.data.arrays import Box, Floats, box_shape
from sepviewer.data.stages import (
    FeatureStage,
    Invariants,
    Margin,
    Responses,
    Texture,
    gaussian_radius,
)


class Features:
    """Feature stages, planned once. A table of features has a row for each, a column a pixel."""

    def __init__(self, stages: Sequence[FeatureStage], channels: int) -> None:
        self._steps = [_STEPS[type(stage)](stage) for stage in stages]
        self._counts = [stage.per_channel for stage in stages]
        self.count = channels * sum(self._counts)
        self.margin = tuple(max(sizes) for sizes in zip(*(s.margin for s in stages), strict=True))
        self.scales = np.array([s for step in self._steps for s in step.scales] * channels, "f4")
        """The width of each feature, in pixels."""

    def new_table(self, pixels: int) -> Floats:
        """Room for the features of that many pixels, with scratch rows below them."""
        rows = self.count + max(step.scratch for step in self._steps)
        # Rows an odd number of cache lines apart do not evict each other.
        width = 16 * (-(-pixels // 16) | 1)
        storage = np.empty(rows * width + 16, np.float32)
        aligned = -storage.ctypes.data % 64 // storage.itemsize
        return storage[aligned:][: rows * width].reshape(rows, width)

    def prepare(self, block: Iterable[Floats]) -> list[list[Any]]:
        """Do the work that all pieces of a (C, Z, Y, X) block share. It includes `margin`."""
        return [[step.prepare(channel, self.margin) for step in self._steps] for channel in block]

    def fill(self, prepared: list[list[Any]], box: Box, table: Floats) -> Floats:
        """Compute the features in `box` of a prepared block; return the table's filled rows.

        `box` is counted from the block's first pixel inside `margin`.
        """
        shape, row = box_shape(box), 0
        for sources in prepared:
            for step, count, (source, margin) in zip(
                self._steps, self._counts, sources, strict=True
            ):
                corner = [span.start + extra for span, extra in zip(box, margin, strict=True)]
                step.fill(source, corner, shape, table[row : row + count], table[self.count :])
                row += count
        return table[: self.count]


class _Step(ABC):
    """One stage's work on one channel."""

    scales: Sequence[float]
    scratch = 0

    def prepare(self, channel: Floats, margin: Margin) -> tuple[Floats, Margin]:
        """Return what `fill` reads, and the margin that is left around it."""
        return channel, margin

    @abstractmethod
    def fill(
        self, source: Floats, corner: list[int], shape: tuple[int, ...], out: Floats, spare: Floats
    ) -> None: ...


class _Responses(_Step):
    def __init__(self, stage: Responses) -> None:
        self._plan, self.scales = plan_filters(stage.factors), [1.4] * stage.per_channel

    def fill(
        self, source: Floats, corner: list[int], shape: tuple[int, ...], out: Floats, spare: Floats
    ) -> None:
        convolve(self._plan, source, corner, _as_volumes(out, shape))


class _Invariants(_Step):
    def __init__(self, stage: Invariants) -> None:
        self._plan = plan_filters(derivative_factors(stage.scales, stage.steps))
        self._axes, self.scratch = len(stage.steps), self._plan.filter_count
        self.scales = [stage.scales[0], *(s for s in stage.scales for _ in range(2 + self._axes))]

    def fill(
        self, source: Floats, corner: list[int], shape: tuple[int, ...], out: Floats, spare: Floats
    ) -> None:
        derivatives = spare[: self.scratch]
        volumes = _as_volumes(derivatives, shape)
        convolve(self._plan, source, corner, volumes)
        fill_invariants(derivatives, self._axes, math.prod(shape), out[1:])
        own = tuple(slice(at, at + size) for at, size in zip(corner, shape, strict=True))
        np.subtract(source[own], volumes[0], out=_as_volumes(out, shape)[0])


class _Texture(_Step):
    def __init__(self, stage: Texture) -> None:
        radius = gaussian_radius(max(stage.scales))
        self._details = [
            plan_filters([taps, taps[::-1]])
            for scale in stage.scales
            for taps in [np.array([gaussian_taps(scale, order, radius) for order in (0, 2)])]
        ]
        self._pools = plan_filters(smoothing_factors(stage.pools))
        self.scales = stage.pools * len(stage.scales)

    def prepare(self, channel: Floats, margin: Margin) -> tuple[Floats, Margin]:
        corner = np.subtract(margin, self._pools.margin)
        shape = channel.shape - 2 * corner
        sizes, curvatures = (
            np.empty((len(self._details), *shape), "f4"),
            np.empty((2, *shape), "f4"),
        )
        for plan, size in zip(self._details, sizes, strict=True):
            convolve(plan, channel, corner.tolist(), curvatures)
            np.abs(np.add(curvatures[0], curvatures[1], out=size), out=size)
        return sizes, self._pools.margin

    def fill(
        self, source: Floats, corner: list[int], shape: tuple[int, ...], out: Floats, spare: Floats
    ) -> None:
        count = self._pools.filter_count
        for index, size in enumerate(source):
            convolve(self._pools, size, corner, _as_volumes(out[index * count :][:count], shape))


_STEPS: dict[type, Any] = {Responses: _Responses, Invariants: _Invariants, Texture: _Texture}


def _as_volumes(rows: Floats, shape: tuple[int, ...]) -> Floats:
    return rows[:, : math.prod(shape)].reshape(len(rows), *shape)
