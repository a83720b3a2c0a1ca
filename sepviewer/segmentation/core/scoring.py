"""From normalised pixels to class scores: a model's features, then its classifier."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sepviewer.data.arrays import Box, Margin, box_between, box_shape
from sepviewer.data.classifiers import MLP, Forest, Logistic, PixelClassifier
from sepviewer.data.cnn import SeparableCNN
from sepviewer.data.model import ModelRecord
from sepviewer.segmentation.core.classifiers import forest_scores, logistic_scores
from sepviewer.segmentation.core.cnn import CNNRunner
from sepviewer.segmentation.core.deep import DeepRunner, scoring_bank
from sepviewer.segmentation.core.engine import NUMBA, Engine
from sepviewer.segmentation.core.features import LARGE_PIECES, Features, uses_fft

_CNN_PIECES = ((1, 216, 640), (24, 128, 256))


class Scorer(ABC):
    """One kind of model, made ready on an engine. It may be called from several threads.

    It works on pieces of at most `piece` pixels, whose sides are `multiples`. A block must start
    and end at multiples of `grid` in y and x, so that any tiling pools alike.
    """

    piece: tuple[int, ...]
    multiples: tuple[int, ...]
    grid = 1

    @abstractmethod
    def working_bytes(self, shape: Sequence[float]) -> float:
        """Return the memory that scoring a block of this size takes, beside the block itself."""

    @abstractmethod
    def fill(self, block: list[Any], pieces: Sequence[Box], scores: Any) -> None:
        """Fill (classes, z, y, x) `scores` from channels that have the model's margin around."""


class FeatureScorer(Scorer):
    """The quick model: a table of features, and a classifier of single pixels."""

    multiples = (4, 16, 32)

    def __init__(self, record: ModelRecord, engine: Engine) -> None:
        self._features = Features(record.features, len(record.normalise.levels), engine)
        self._classify = classifier_for(record.classifier, engine)  # type: ignore[arg-type]
        self.piece, self._on_cpu = self._features.piece, engine.is_cpu
        self._spare_tables: list[Any] = []

    def working_bytes(self, shape: Sequence[float]) -> float:
        piece = self.piece if self._on_cpu else np.minimum(shape, self.piece)
        return float(8 * self._features.count * np.prod(piece))

    def fill(self, block: list[Any], pieces: Sequence[Box], scores: Any) -> None:
        features, sources = self._features, self._features.prepare(block)
        try:
            table = self._spare_tables.pop()
        except IndexError:
            table = features.new_table(
                math.prod(self.piece if self._on_cpu else box_shape(pieces[0]))
            )
        for piece in pieces:
            filled, size = features.fill(sources, piece, table), box_shape(piece)
            scores[:, *piece] = self._classify(filled, math.prod(size)).reshape(-1, *size)
        if self._on_cpu:  # a new table would fault its pages in again; torch keeps its own
            self._spare_tables.append(table)


class DeepScorer(FeatureScorer):
    """The quick model with a deep bank, whose scores are added to the classifier's."""

    def __init__(self, record: ModelRecord, engine: Engine) -> None:
        super().__init__(record, engine)
        deep, channels = record.deep, range(len(record.normalise.levels))
        assert deep
        self._engine, self._bank, self._margin = engine, deep.bank, record.margin
        self._runners = [DeepRunner(scoring_bank(deep, channel), engine) for channel in channels]
        self._biases = engine.upload(deep.weights[:, -1, None, None, None])
        self.grid = deep.bank.grid

    def working_bytes(self, shape: Sequence[float]) -> float:
        padded = np.add(shape, 2 * np.array(self._bank.margin))
        planes = max((len(layer) + layer.rank) / 4**layer.level for layer in self._bank.layers)
        at_once = np.prod(padded[1:] if self._on_cpu else padded)
        return super().working_bytes(shape) + float(8 * planes * at_once)

    def fill(self, block: list[Any], pieces: Sequence[Box], scores: Any) -> None:
        super().fill([self._cropped(own, self._features.margin) for own in block], pieces, scores)
        scores += self._biases
        part = self._engine.empty(scores.shape)
        for run, channel in zip(self._runners, block, strict=True):
            for readout in run(self._cropped(channel, self._bank.margin)):
                run.enlarge(readout, self._bank.margin, part)
                scores += part

    def _cropped(self, channel: Any, margin: Margin) -> Any:
        spare = np.subtract(self._margin, margin)
        return channel[box_between(spare, channel.shape - spare)]


class CNNScorer(Scorer):
    """The refined model: separable layers, and a linear readout."""

    def __init__(self, record: ModelRecord, engine: Engine) -> None:
        cnn = record.classifier
        assert isinstance(cnn, SeparableCNN)
        self._cnn, self._run, self._xp = cnn, CNNRunner(cnn, engine), engine.xp
        self.piece = (_CNN_PIECES if engine.is_cpu else LARGE_PIECES)[record.volumetric]
        self.grid, self.multiples = cnn.grid, (1, cnn.grid, cnn.grid)

    def working_bytes(self, shape: Sequence[float]) -> float:
        piece = np.minimum(shape, self.piece) + 2 * np.array(self._cnn.margin)
        return float(16 * len(self._cnn.entry) * np.prod(piece))

    def fill(self, block: list[Any], pieces: Sequence[Box], scores: Any) -> None:
        for piece in pieces:
            spans = zip(piece, self._cnn.margin, strict=True)
            wide = tuple(slice(span.start, span.stop + 2 * reach) for span, reach in spans)
            scores[:, *piece] = self._run(self._xp.stack([channel[wide] for channel in block]))


def make_scorer(record: ModelRecord, engine: Engine) -> Scorer:
    quick = DeepScorer if record.deep else FeatureScorer
    return (quick if record.features else CNNScorer)(record, engine)


def classifier_for(head: PixelClassifier, engine: Engine = NUMBA) -> Callable[[Any, int], Any]:
    """Return a function from a feature table and its pixel count to (classes, pixels) scores."""
    if isinstance(head, MLP):
        return engine.scorer(head)
    if isinstance(head, Forest):
        return functools.partial(forest_scores, head)
    return functools.partial(logistic_scores, head)


def runs_on_devices(record: ModelRecord) -> bool:
    """Return whether a model can run on a GPU.

    The thesis's forests, regressions and FFT features have kernels for the CPU alone.
    """
    return not (uses_fft(record.features) or isinstance(record.classifier, Forest | Logistic))
