"""Running a model's feature stages on a block of normalised pixels."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sepviewer.data.arrays import Box, Floats, Margin, box_between, box_shape, whole
from sepviewer.data.deep_bank import DeepBank
from sepviewer.data.features import (
    DenseResponses,
    FeatureStage,
    Invariants,
    OrientedFlux,
    Responses,
    Texture,
)
from sepviewer.kernels.convolution import plan_filters
from sepviewer.kernels.fft_convolution import FFTConvolver
from sepviewer.segmentation.core.deep import DeepRunner
from sepviewer.segmentation.core.engine import NUMBA, Engine
from sepviewer.segmentation.core.gaussian_derivatives import (
    derivative_factors,
    fill_invariants,
    smoothing_factors,
)
from sepviewer.segmentation.core.oriented_flux import flux_filters

_BANK_SCALE = 4.0
# Pieces whose features stay in cache or, for the FFT, that are large beside their margins.
_PIECES = {False: ((1, 16, 320), (4, 32, 160)), True: ((1, 128, 320), (16, 64, 96))}
LARGE_PIECES = ((1, 2048, 2048), (32, 256, 512))
"""For a device, in 2D and 3D."""


def uses_fft(stages: Sequence[object]) -> bool:
    return any(isinstance(stage, DenseResponses | OrientedFlux) for stage in stages)


class Features:
    """Feature stages, planned once. A table of features has a row for each, a column a pixel."""

    def __init__(
        self, stages: Sequence[FeatureStage | DeepBank], channels: int, engine: Engine = NUMBA
    ) -> None:
        self.stages, self._engine = stages, engine
        self._steps = [_STEPS[type(stage)](stage, engine) for stage in stages]
        self._counts = [stage.per_channel for stage in stages]
        self.count = channels * sum(self._counts)
        self.margin = tuple(max(sizes) for sizes in zip(*(s.margin for s in stages), strict=True))
        self.scales = np.array([s for step in self._steps for s in step.scales] * channels, "f4")
        """The width of each feature, in pixels."""
        pieces = _PIECES[uses_fft(stages)] if engine.is_cpu else LARGE_PIECES
        self.piece = pieces[self.margin[0] > 0]

    def new_table(self, pixels: int) -> Floats:
        """Return room for the features of that many pixels, with scratch rows below them."""
        rows = self.count + max(step.scratch for step in self._steps)
        # Rows an odd number of cache lines apart do not evict each other.
        width = 16 * (-(-pixels // 16) | 1)
        return self._engine.empty((rows, width))

    def of_ones(self) -> Floats:
        """Return one channel's features of a constant image: how each follows an offset."""
        ones = np.ones([1 + 2 * reach for reach in self.margin], np.float32)
        filled = self.fill(self.prepare([ones]), whole((1, 1, 1)), self.new_table(1))
        return filled[: sum(self._counts), 0].copy()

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
    def __init__(self, stage: Responses, engine: Engine) -> None:
        self._engine = engine
        self._plan, self.scales = plan_filters(stage.factors), [_BANK_SCALE] * stage.per_channel
        self._mixing = None if stage.mixing is None else engine.upload(stage.mixing)
        self.scratch = 0 if stage.mixing is None else self._plan.filter_count

    def fill(
        self, source: Floats, corner: list[int], shape: tuple[int, ...], out: Floats, spare: Floats
    ) -> None:
        responses = out if self._mixing is None else spare[: self.scratch]
        self._engine.convolve(self._plan, source, corner, _as_volumes(responses, shape))
        if self._mixing is not None:
            self._engine.multiply(self._mixing, responses, out[:, : math.prod(shape)])


class _Dense(_Step):
    def __init__(self, stage: DenseResponses, engine: Engine = NUMBA) -> None:
        self._filters, self.scales = stage.filters, [_BANK_SCALE] * stage.per_channel
        self._spectra = functools.lru_cache(8)(functools.partial(FFTConvolver, stage.filters))

    def responses(
        self, source: Floats, corner: list[int], shape: tuple[int, ...]
    ) -> Iterator[Floats]:
        taps = (1, *self._filters.shape[1:])[-3:]
        starts = [at - (n - 1) // 2 for at, n in zip(corner, taps, strict=True)]
        part = source[box_between(starts, np.add(starts, shape) + taps - 1)]
        # Rounded up, so that pieces of similar sizes share the filters' transforms.
        sizes = tuple(-(-n // 16) * 16 for n in part.shape[1 - self._filters.ndim :])
        return self._spectra(sizes).convolve(part)

    def fill(
        self, source: Floats, corner: list[int], shape: tuple[int, ...], out: Floats, spare: Floats
    ) -> None:
        for row, response in zip(
            _as_volumes(out, shape), self.responses(source, corner, shape), strict=True
        ):
            row[:] = response


class _Flux(_Step):
    def __init__(self, stage: OrientedFlux, engine: Engine) -> None:
        self._axes, self._radii, self.scales = len(stage.steps), len(stage.radii), [1.0, 1.0]
        filters = flux_filters(stage.radii, stage.steps, stage.margin[-self._axes :])
        self._dense, self._entries = _Dense(DenseResponses(filters)), len(filters) // self._radii
        self.scratch = 2 * self._axes + 3 + self._entries

    def fill(
        self, source: Floats, corner: list[int], shape: tuple[int, ...], out: Floats, spare: Floats
    ) -> None:
        count, first = math.prod(shape), 1 + self._axes
        derivatives, invariants = np.split(spare[: self.scratch], [first + self._entries])
        derivatives[:first], out[:] = 0, -np.inf
        responses = self._dense.responses(source, corner, shape)
        for _ in range(self._radii):
            for row in _as_volumes(derivatives[first:], shape):
                row[:] = next(responses)
            fill_invariants(derivatives, self._axes, count, invariants)
            # The eigenvalues across a tube are all but the one along it.
            values, (bright, dark) = invariants[2:, :count], out[:, :count]
            np.maximum(bright, -values[1:].sum(axis=0), out=bright)
            np.maximum(dark, values[:-1].sum(axis=0), out=dark)


class _Invariants(_Step):
    def __init__(self, stage: Invariants, engine: Engine) -> None:
        self._engine = engine
        self._plan = plan_filters(derivative_factors(stage.scales, stage.steps))
        self._axes, self.scratch = len(stage.steps), self._plan.filter_count
        self.scales = [stage.scales[0], *(s for s in stage.scales for _ in range(2 + self._axes))]

    def fill(
        self, source: Floats, corner: list[int], shape: tuple[int, ...], out: Floats, spare: Floats
    ) -> None:
        derivatives = spare[: self.scratch]
        volumes = _as_volumes(derivatives, shape)
        self._engine.convolve(self._plan, source, corner, volumes)
        self._engine.invariants(derivatives, self._axes, math.prod(shape), out[1:])
        own = tuple(slice(at, at + size) for at, size in zip(corner, shape, strict=True))
        self._engine.xp.subtract(source[own], volumes[0], out=_as_volumes(out, shape)[0])


class _Texture(_Step):
    def __init__(self, stage: Texture, engine: Engine) -> None:
        self._engine = engine
        # The first and second derivatives along y and along x.
        self._details = [
            plan_filters([factor[1:5] for factor in derivative_factors([scale], (1.0, 1.0))])
            for scale in stage.scales
        ]
        self._pools = plan_filters(smoothing_factors(stage.pools))
        self._directional = stage.directional
        self.scales = stage.pools * (stage.per_channel // len(stage.pools))

    def prepare(self, channel: Floats, margin: Margin) -> tuple[Floats, Margin]:
        front, top, left = np.subtract(margin, self._pools.margin).tolist()
        depth, height, width = np.subtract(channel.shape, (2 * front, 2 * top, 2 * left)).tolist()
        kinds = 4 if self._directional else 2
        engine = self._engine
        at_once = 1 if engine.is_cpu else depth
        sizes = engine.empty((len(self._details), kinds, depth, height, width))
        slopes = engine.empty((4, at_once, height, width))
        for (plan, out), z in itertools.product(
            zip(self._details, sizes, strict=True), range(0, depth, at_once)
        ):
            engine.convolve(plan, channel, (front + z, top, left), slopes)
            part = out[:, z : z + at_once]
            if self._directional:
                part[:] = abs(slopes)
            else:
                engine.detail_sizes(slopes.reshape(4, -1), part[0].ravel(), part[1].ravel())
        return sizes.reshape(-1, depth, height, width), self._pools.margin

    def fill(
        self, source: Floats, corner: list[int], shape: tuple[int, ...], out: Floats, spare: Floats
    ) -> None:
        count = self._pools.filter_count
        for index, size in enumerate(source):
            self._engine.convolve(
                self._pools, size, corner, _as_volumes(out[index * count :][:count], shape)
            )


class _Deep(_Step):
    """Gives every plane, for training. A model scores without them: see `scoring_bank`."""

    def __init__(self, stage: DeepBank, engine: Engine) -> None:
        self._run, self.scales = DeepRunner(stage, engine), [_BANK_SCALE] * stage.per_channel

    def prepare(self, channel: Floats, margin: Margin) -> tuple[Any, Margin]:
        return self._run(channel), margin

    def fill(
        self, source: Any, corner: list[int], shape: tuple[int, ...], out: Floats, spare: Floats
    ) -> None:
        volumes = _as_volumes(out, shape)
        for readout in source:
            self._run.enlarge(readout, corner, volumes[: len(readout.planes)])
            volumes = volumes[len(readout.planes) :]


_STEPS: dict[type, Any] = {
    DeepBank: _Deep,
    Responses: _Responses,
    DenseResponses: _Dense,
    OrientedFlux: _Flux,
    Invariants: _Invariants,
    Texture: _Texture,
}


def _as_volumes(rows: Floats, shape: tuple[int, ...]) -> Floats:
    return rows[:, : math.prod(shape)].reshape(len(rows), *shape)
