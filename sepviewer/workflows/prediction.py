"""Applying a model tile by tile. No more than a few thousand pixels' features exist at a time."""

import math
import threading
from collections.abc import Callable, Sequence

import numpy as np

from sepviewer.core.convolution import convolve, plan_filters
from sepviewer.core.edges import widened
from sepviewer.core.features import Features
from sepviewer.core.invariants import smoothing_factors
from sepviewer.core.network import Scorer, softmax, strongest
from sepviewer.core.resampling import interpolation
from sepviewer.data.arrays import Array, Box, Floats, box_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, describe_spacing
from sepviewer.data.stages import ModelRecord
from sepviewer.workflows.frames import Exposures, Frame, working_shape
from sepviewer.workflows.progress import Progress
from sepviewer.workflows.tiling import run_tiles, split, thread_count

# A tile is read once, with its margin. Its features are made in pieces that stay in cache.
_TILE_2D, _TILE_3D = (1, 256, 1024), (32, 256, 256)
_PIECE_2D, _PIECE_3D = (1, 16, 320), (4, 32, 160)
_MULTIPLES = (4, 16, 32)


class Predictor:
    """A model made ready for one image. Its methods may be called from several threads."""

    def __init__(self, record: ModelRecord, image: Image, exposures: Exposures | None = None):
        if image.channels != record.channels:
            raise SepviewerError(
                f"{image.name} has {_channels(image.channels)}, "
                f"but the model was trained on {_channels(record.channels)}."
            )
        self.record, self.image = record, image
        self._features = Features(record.features, len(record.normalise.levels))
        self._scorer = Scorer(record.head)
        smoothing = record.decide.smoothing
        self._smoother = plan_filters(smoothing_factors([smoothing])) if smoothing else None
        self._volumetric = self._features.margin[0] > 0
        self._shape = working_shape(image, record.resample, self._volumetric)
        self._exposures = exposures or Exposures()
        self._frames: dict[int, Frame] = {}
        self._frame_lock = threading.Lock()
        self._per_thread = threading.local()

    @property
    def notes(self) -> tuple[str, ...]:
        if self._shape == self.image.volume_shape:
            return ()
        return (
            f"{self.image.name} has voxels of {describe_spacing(self.image.spacing)}; it was "
            f"resampled to the model's {describe_spacing(self.record.resample.spacing)}.",
        )

    def probabilities(self, frame: int, box: Box) -> Floats:
        """(classes, z, y, x) in a box of the image; a class that was never painted gets 0."""
        numbers = [entry.number for entry in self.record.classes]
        result = np.zeros((len(numbers), *box_shape(box)), np.float32)
        result[np.searchsorted(numbers, self.record.head.numbers)] = softmax(
            self._logits(frame, box)
        )
        if (missing := self._frame(frame).missing(box)) is not None:
            result[:, missing] = np.equal(numbers, self.record.background)[:, None]
        return result

    def classes(self, frame: int, box: Box) -> Array:
        """(z, y, x) class numbers in a box of the image."""
        logits = self._logits(frame, box)
        numbers = np.array(self.record.head.numbers, np.uint8)
        result = strongest(logits.reshape(len(logits), -1), numbers).reshape(logits.shape[1:])
        if (missing := self._frame(frame).missing(box)) is not None:
            result[missing] = self.record.background
        return result

    def run(
        self,
        work: Callable[[int, Box], None],
        tile: int | Sequence[int] | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Call `work(frame, box)` on tiles that cover the image."""
        boxes = self._tiles(tile, thread_count(threads))
        tiles = [(frame, box) for frame in range(self.image.frames) for box in boxes]
        run_tiles(lambda item: work(*item), tiles, threads, progress)

    def _tiles(self, tile: int | Sequence[int] | None, threads: int) -> list[Box]:
        shape = self.image.volume_shape
        if tile is not None:
            if np.min(tile) < 1:
                raise SepviewerError(f"A tile is at least 1 pixel wide, not {tile}.")
            return split(shape, np.broadcast_to(tile, 3).tolist())
        # Sized on the model's grid, where the memory is spent.
        usual = _TILE_3D if self._volumetric else _TILE_2D
        depth, height, width = (
            max(1, min(side, side * own // working))
            for side, own, working in zip(usual, shape, self._shape, strict=True)
        )
        while True:
            boxes = split(shape, (depth, height, width), _MULTIPLES)
            if threads == 1 or height <= 64 or len(boxes) * self.image.frames >= 4 * threads:
                return boxes
            height //= 2

    def _frame(self, index: int) -> Frame:
        with self._frame_lock:
            if index not in self._frames:
                stage = self.record.normalise
                self._frames[index] = Frame(self.image, index, stage, self._shape, self._exposures)
            return self._frames[index]

    def _logits(self, frame: int, box: Box) -> Floats:
        taps = list(map(interpolation, box, self.image.volume_shape, self._shape))
        logits = self._smoothed(frame, tuple(tap.span for tap in taps))
        for axis, tap in enumerate(taps, 1):
            logits = tap.apply(logits, axis)
        return np.ascontiguousarray(logits)

    def _smoothed(self, frame: int, region: Box) -> Floats:
        margin = self.record.decide.margin
        scores = self._scores(frame, widened(region, margin))
        if self._smoother is None:
            return scores
        smoothed = np.empty((len(scores), *box_shape(region)), np.float32)
        for rough, out in zip(scores, smoothed, strict=True):
            convolve(self._smoother, rough, margin, out[None])
        return smoothed

    def _scores(self, frame: int, region: Box) -> Floats:
        sources = self._features.prepare(self._frame(frame).read(region, self._features.margin))
        scores = np.empty((len(self.record.head.numbers), *box_shape(region)), np.float32)
        most = _PIECE_3D if self._volumetric else _PIECE_2D
        if not hasattr(self._per_thread, "table"):
            self._per_thread.table = self._features.new_table(math.prod(most))
        for piece in split(scores.shape[1:], most, _MULTIPLES):
            shape = box_shape(piece)
            table = self._features.fill(sources, piece, self._per_thread.table)
            scores[:, *piece] = self._scorer(table, math.prod(shape)).reshape(-1, *shape)
        return scores


def _channels(count: int) -> str:
    return "1 channel" if count == 1 else f"{count} channels"
