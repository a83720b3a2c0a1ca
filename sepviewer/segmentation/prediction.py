"""Applying a model tile by tile. No more than a few thousand pixels' features exist at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, Box, Floats, box_shape, box_within
from sepviewer.data.errors import SepviewerError
from sepviewer.data.features import Resample
from sepviewer.data.image import Image, describe_spacing
from sepviewer.data.model import ModelRecord
from sepviewer.denoising.lazy import DenoisedInputs
from sepviewer.execution.tiling import Tile, split
from sepviewer.images.channels import match_channels
from sepviewer.images.files import as_levels
from sepviewer.images.normalised import NormalisedFrame, working_shape
from sepviewer.images.sampling import IntensityStatsCache
from sepviewer.images.streaming import RunOptions, plan_tiles
from sepviewer.kernels.padding import expand_box, mirrored_part
from sepviewer.kernels.resampling import interpolation
from sepviewer.segmentation.core.context import ContextFilter
from sepviewer.segmentation.core.engine import NUMBA, Engine
from sepviewer.segmentation.core.mlp import argmax_classes, softmax
from sepviewer.segmentation.core.scoring import make_scorer, runs_on_devices
from sepviewer.segmentation.devices import engine_for
from sepviewer.segmentation.intensity_scale import ImageScale

# A tile is read once, with its margin. Its features are made in pieces that stay in cache.
_TILES, _DEVICE_TILES = ((1, 640, 640), (24, 256, 512)), ((1, 2048, 2048), (64, 512, 512))
_LEAST_SIDE = 32
_CERTAIN = 1e4


def engine_of(record: ModelRecord, device: str | None) -> Engine:
    engine = engine_for(device)
    return engine if runs_on_devices(record) else NUMBA


def biased_logits(record: ModelRecord, scores: Floats) -> Floats:
    """Apply a model's last stage to (classes, …) scores, giving log-probabilities but for a sum."""
    offsets = np.add(record.bias.shift, record.bias.sensitivity, dtype=np.float32)
    return scores + offsets.reshape(-1, *[1] * (scores.ndim - 1))


def class_map(record: ModelRecord, logits: Floats) -> Array:
    numbers = np.array(record.classifier.numbers, np.uint8)
    return argmax_classes(logits.reshape(len(logits), -1), numbers).reshape(logits.shape[1:])


@dataclass(frozen=True, eq=False)
class ImageCache:
    """What is worked out about images once, and serves every model that meets them."""

    stats: IntensityStatsCache = field(default_factory=IntensityStatsCache)
    denoised: DenoisedInputs = field(default_factory=DenoisedInputs)


class Predictor:
    """A model made ready for one image. Its methods may be called from several threads.

    `clean` is the image as the model's first stage denoises it, if that has been done already.
    """

    def __init__(
        self,
        record: ModelRecord,
        image: Image,
        cache: ImageCache | None = None,
        device: str | None = None,
        clean: Image | None = None,
    ) -> None:
        used, cache = [levels.channel for levels in record.normalise.levels], cache or ImageCache()
        self.channels = match_channels(
            image, record.channels, record.channel_names, used, "the model was trained on"
        )
        self.record, self.image = record, clean or cache.denoised.of(image, record.denoise)
        self.engine = engine = engine_of(record, device)
        with engine.working():
            self._scorer = make_scorer(record, engine)
            self._context_filter = record.context and ContextFilter(record.context, engine)
        self._volumetric, self._margin = record.volumetric, record.margin
        self.shape = working_shape(image, record.resample, self._volumetric)
        """The image's size on the model's grid."""
        self._scale = ImageScale(image, self.channels, record.normalise, cache.stats)
        self._blended = record.blend and Predictor(
            record.with_cnn(record.blend.stack, 1, record.bias.shift),
            image,
            cache,
            device,
            clean,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        own = working_shape(self.image, Resample(self.record.resample.spacing), self._volumetric)
        if own == self.image.volume_shape:
            return self._scale.notes
        return (
            *self._scale.notes,
            f"{self.image.name} has voxels of {describe_spacing(self.image.spacing)}; it was "
            f"resampled to the model's {describe_spacing(self.record.resample.spacing)}.",
        )

    def probabilities(self, frame: int, box: Box) -> Floats:
        """Return (classes, z, y, x) probabilities in a box of the image; a class that was never
        painted gets 0.
        """
        numbers = [entry.number for entry in self.record.classes]
        result = np.zeros((len(numbers), *box_shape(box)), np.float32)
        logits = biased_logits(self.record, self.scores(frame, box))
        result[np.searchsorted(numbers, self.record.classifier.numbers)] = softmax(logits)
        return result

    def classes(self, frame: int, box: Box) -> Array:
        """Return (z, y, x) class numbers in a box of the image."""
        return class_map(self.record, biased_logits(self.record, self.scores(frame, box)))

    def result(self, dtype: np.dtype[Any] | None, tile: Tile) -> Array:
        """Return a tile's probabilities as `dtype` or, for None, class numbers."""
        if dtype is None:
            return self.classes(*tile)
        probabilities = self.probabilities(*tile)
        return probabilities if dtype.kind == "f" else as_levels(probabilities, dtype)

    def scores(self, frame: int, box: Box) -> Floats:
        """Return (painted classes, z, y, x) scores from all stages but the last, which is cheap to
        change.
        """
        taps = list(map(interpolation, box, self.image.volume_shape, self.shape, strict=True))
        scores = self.grid_scores(frame, tuple(tap.span for tap in taps))
        for axis, tap in enumerate(taps, 1):
            scores = tap.apply(scores, axis)
        if (missing := self.frame(frame).missing(box)) is not None:
            background = np.equal(self.record.classifier.numbers, self.record.background)
            scores[:, missing] = _CERTAIN * background[:, None]
        return np.ascontiguousarray(scores)

    def missing_planes(self, count: int) -> frozenset[tuple[int, int, int]]:
        """Return the planes of a `count`-channel result where a used channel was not acquired."""
        places = {(t, z) for t, channel, z in self.image.missing if channel in self.channels}
        return frozenset((t, channel, z) for t, z in places for channel in range(count))

    def plan(self, options: RunOptions) -> tuple[list[Tile], int]:
        # Sized on the model's grid, where the memory is spent.
        most = (_TILES if self.engine.is_cpu else _DEVICE_TILES)[self._volumetric]
        usual = [
            max(1, min(side, side * own // working))
            for side, own, working in zip(most, self.image.volume_shape, self.shape, strict=True)
        ]
        task = f"Segmenting {self.image.name}"
        return plan_tiles(self.image, usual, self._bytes_for, options, task, self.engine.is_cpu)

    def _bytes_for(self, tile: Sequence[int]) -> float:
        """Return an upper bound on a tile's peak memory, fitted to measurements."""
        context = self.record.context.margin if self.record.context else 0
        ratios = np.divide(self.shape, self.image.volume_shape)
        inner = np.multiply(tile, ratios)
        padded = inner + 2 * np.add(self._margin, context)
        finer = np.prod(np.maximum(1, 1 / ratios))  # both grids are held, so the finer counts
        channels = (14 if self._volumetric else 28) * len(self.record.normalise.levels)
        table = self._scorer.working_bytes(inner.tolist())
        classes = 16 * len(self.record.classes)
        own = float(finer * (channels * np.prod(padded) + classes * np.prod(inner)) + table)
        return own + (self._blended._bytes_for(tile) if self._blended else 0)

    def frame(self, index: int) -> NormalisedFrame:
        stage, rescalings = self.record.normalise, self._scale.at(index)
        return NormalisedFrame(self.image, index, stage, self.shape, self.channels, rescalings)

    def grid_scores(self, frame: int, region: Box) -> Floats:
        """Return the scores in a region of the model's own grid."""
        scores = self._own_scores(frame, region)
        if self._blended and self.record.blend:
            weight = np.float32(self.record.blend.weight)
            scores = (1 - weight) * scores + weight * self._blended.grid_scores(frame, region)
        return scores

    def _own_scores(self, frame: int, region: Box) -> Floats:
        """Score a region, halving it if it is too large for the device."""
        try:
            return self._context_scores(frame, region)
        except self.engine.out_of_memory:
            if max(box_shape(region)) <= _LEAST_SIDE:
                raise SepviewerError(
                    f"The device {self.engine.name} has run out of memory; use the device cpu."
                ) from None
        # Outside the handler, whose traceback holds the memory.
        axis = int(np.argmax(box_shape(region)))
        span = region[axis]
        ends = span.start, (span.start + span.stop) // 2, span.stop
        halves = (
            (*region[:axis], slice(*part), *region[axis + 1 :]) for part in (ends[:2], ends[1:])
        )
        return np.concatenate([self._own_scores(frame, half) for half in halves], axis + 1)

    def _context_scores(self, frame: int, region: Box) -> Floats:
        engine, context, scorer = self.engine, self.record.context, self._scorer
        wide = expand_box(region, context.margin) if context else region
        inner, grid = mirrored_part(wide, self.shape), scorer.grid
        outer = (
            inner[0],
            *(slice(s.start // grid * grid, s.stop + -s.stop % grid) for s in inner[1:]),
        )
        block, shape = self.frame(frame).read(outer, self._margin), box_shape(outer)
        with engine.working():
            scores = engine.empty((len(self.record.classifier.numbers), *shape))
            pieces = split(shape, scorer.piece, scorer.multiples)
            scorer.fill(list(map(engine.upload, block)), pieces, scores)
            scores = scores[:, *box_within(inner, outer)]
            if self._context_filter:
                mirrored = [engine.mirror(score, wide, self.shape) for score in scores]
                scores = self._context_filter(mirrored)
            return engine.download(scores)
