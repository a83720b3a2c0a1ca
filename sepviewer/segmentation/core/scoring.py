"""From normalised pixels to class scores: a model's middle stages, on one engine."""

import functools
from collections.abc import Callable
from typing import Any

from sepviewer.data.classifiers import MLP, Forest, Logistic, PixelClassifier
from sepviewer.data.model import ModelRecord
from sepviewer.segmentation.core.classifiers import forest_scores, logistic_scores
from sepviewer.segmentation.core.engine import NUMBA, Engine
from sepviewer.segmentation.core.features import uses_fft


def scorer_for(head: PixelClassifier, engine: Engine = NUMBA) -> Callable[[Any, int], Any]:
    """Return a function from a feature table, and its number of pixels, to (classes, pixels)
    scores.
    """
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
