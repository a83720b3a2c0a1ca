"""The first result of training: class scores on patches around the strokes, and anywhere."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepviewer.data.arrays import Array, Floats, Margin
from sepviewer.data.classifiers import DeepClassifier, Logistic, PixelClassifier
from sepviewer.images.normalised import NormalisedFrame
from sepviewer.segmentation.core.class_balance import depth_in_class
from sepviewer.segmentation.core.classifiers import logistic_scores
from sepviewer.segmentation.core.features import Features
from sepviewer.segmentation.core.scoring import classifier_for
from sepviewer.segmentation.settings import FeatureSpec
from sepviewer.segmentation.training_samples import Patch, patch_around

Place = tuple[NormalisedFrame, Hashable, Callable[[], Any]]
"""A frame, a key for the place, and a function that gives the last arguments of `patch_around`."""


class ScoredPatch(NamedTuple):
    """(classes, 1, y, x) `scores` with their margin, and each labelled pixel's `depth_in_class`."""

    patch: Patch
    scores: Floats
    depths: Array


class PatchScorer:
    """`remembered` keeps each patch's features from one training to the next.

    With `masks`, depths come from the labels, since a class-balanced result makes fibres too fat.
    """

    def __init__(
        self,
        spec: FeatureSpec,
        features: Features,
        head: PixelClassifier,
        margin: Margin,
        masks: bool,
        remembered: Callable[[Hashable, Callable[[], Patch]], Patch],
    ) -> None:
        self._spec, self._features, self._margin = spec, features, margin
        self._numbers, self._classify = head.numbers, classifier_for(head)
        self._masks, self._remembered = masks, remembered
        self._deep: tuple[Features, Logistic] | None = None

    def add_deep(self, planes: Features, deep: DeepClassifier) -> None:
        self._deep = planes, Logistic(deep.weights, self._numbers)

    def __call__(self, place: Place) -> ScoredPatch:
        patch, (_, top, left) = self._patch(place, self._features), self._margin
        scores = self._classify(patch.table, pixels := math.prod(patch.shape))
        if self._deep:
            planes, regression = self._deep
            scores += logistic_scores(regression, self._patch(place, planes).table, pixels)
        scores, depths = scores.reshape(-1, *patch.shape), np.zeros(len(patch.places))
        if patch.numbers.any():
            rows, columns = np.divmod(patch.places, patch.shape[2] - 2 * left)
            rows, columns, votes = rows + top, columns + left, scores[:, 0]
            if self._masks:
                votes = (votes == votes.max(axis=0)).astype(np.float32)
                votes[:, rows, columns] = np.equal.outer(self._numbers, patch.numbers)
            depths = depth_in_class(votes, rows, columns)
        return ScoredPatch(patch, scores, depths)

    def _patch(self, place: Place, features: Features) -> Patch:
        frame, key, locate = place
        return self._remembered(
            (self._spec.key_of(features is not self._features), frame.key, key, self._margin),
            lambda: patch_around(frame, features, self._margin, *locate()),
        )


def has_wide_structures(scored: Sequence[ScoredPatch], background: int) -> bool:
    """Return whether most of some class's painted pixels lie clear of the first result's edges."""
    numbers = np.concatenate([own.patch.numbers for own in scored])
    depths = np.concatenate([own.depths for own in scored])
    return any(np.median(depths[numbers == n]) > 1 for n in set(numbers.tolist()) - {background})
