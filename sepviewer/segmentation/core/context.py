"""Revising class scores from their surroundings, which is where a bank earns its place.

A pixel on a faint stretch of a fibre scores low by itself. But in the map of scores it lies on
a ridge, and one of the bank's filters matches that ridge well. How much that match counts for
each class, and how widely the scores are smoothed, is fitted to the strokes.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
import scipy

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.bank import CPFactors
from sepviewer.data.classifiers import Context
from sepviewer.kernels.convolution import outer_products, plan_filters
from sepviewer.segmentation.core.engine import NUMBA, Engine
from sepviewer.segmentation.core.gaussian_derivatives import smoothing_factors
from sepviewer.segmentation.core.mlp import softmax

_SIGMAS = (0.5, 1.3, 3.0, 6.0)
_MOST_SHAPES = 24
_CENTRED = 0.6  # a filter is a ridge if its middle tap is this near its strongest
_ELONGATED = 2.0
_SURE = 4.0  # log-odds are cut here, so that a strong fibre does not light up its neighbours
_MATCH_UNIT = 8.0
_RIDGE = 0.005
_STRIP_PIXELS, _DEVICE_PIXELS = 4096, 2**22


def untrained_context(bank: CPFactors | None, classes: int, background: int) -> Context:
    """Return the stage with its shapes chosen.

    The class at index `background` has no shape to match.
    """
    blend = (1.0,) + (0.0,) * (len(_SIGMAS) - 1)
    if bank is None:
        one = np.ones((1, 1), np.float32)
        return Context(_SIGMAS, blend, (0.0,) * classes, (one, one), one)
    *depth, y, x = bank.factors
    mixing = bank.weights / (abs(bank.weights).max() or 1)
    if depth:  # a 3D filter's middle slice
        mixing = mixing * depth[0][:, depth[0].shape[1] // 2]
    filters = np.tensordot(mixing, outer_products([y, x]), 1)
    middle = filters[:, y.shape[1] // 2, x.shape[1] // 2]
    flat = filters.reshape(len(filters), -1)
    peaks, norms = abs(flat).max(axis=1), np.linalg.norm(flat, axis=1)
    # Round spots are left out: smoothing covers them, and they would match specks of noise.
    points = (
        np.indices(filters.shape[1:]).reshape(2, -1) - np.array(filters.shape[1:])[:, None] // 2
    )
    core = (flat * np.sign(middle)[:, None]).clip(0) ** 2
    across, along = np.linalg.eigvalsh(np.einsum("np,ip,jp->nij", core, points, points)).T
    ridges = (abs(middle) >= _CENTRED * peaks) & (along > _ELONGATED * across)
    shapes = np.flatnonzero(ridges & (norms > 0.3 * norms.max()))
    shapes = (shapes if len(shapes) else np.argsort(-norms))[:_MOST_SHAPES]
    scales = np.where(middle[shapes] < 0, -1, 1) / (_MATCH_UNIT * norms[shapes].clip(1e-12))
    gains = tuple(float(index != background) for index in range(classes))
    return Context(_SIGMAS, blend, gains, (y, x), (mixing[shapes] * scales[:, None]).astype("f4"))


class ContextFilter:
    """A context stage, planned once. Scores are (classes, z, y, x), with its margin around."""

    def __init__(self, stage: Context, engine: Engine = NUMBA) -> None:
        self._stage, self._engine = stage, engine
        self._smoothing = plan_filters(smoothing_factors(stage.sigmas))
        self._bank = plan_filters(stage.factors)
        self._mixing = engine.upload(stage.mixing)
        self._blend = engine.upload(np.array([stage.blend]))

    def __call__(self, scores: Sequence[Floats]) -> Floats:
        result = self._engine.empty((len(scores), *self._inner_shape(scores)))
        result[0] = 0
        for index, gain in enumerate(self._stage.gains):
            # Only differences between scores count, so the first class can serve as zero.
            if index:
                smoothed = self._smoothed(scores[index] - scores[0])
                self._engine.multiply(
                    self._blend, smoothed.reshape(len(smoothed), -1), result[index].reshape(1, -1)
                )
            if gain:
                result[index] += gain * self._matches(scores, index)
        return result

    def terms(self, scores: Sequence[Floats]) -> Floats:
        """Return, as (classes, sigmas + 1, z, y, x), what `blend` and, last, `gains` are the
        weights of.
        """
        shape = self._inner_shape(scores)
        terms = np.zeros((len(scores), len(self._stage.sigmas) + 1, *shape), np.float32)
        for index, gain in enumerate(self._stage.gains):
            if index:
                terms[index, :-1] = self._smoothed(scores[index] - scores[0])
            if gain:
                terms[index, -1] = self._matches(scores, index)
        return terms

    def _inner_shape(self, scores: Sequence[Floats]) -> tuple[int, ...]:
        return tuple(n - 2 * m for n, m in zip(scores[0].shape, self._stage.margin, strict=True))

    def _smoothed(self, score: Floats) -> Floats:
        out = self._engine.empty((len(self._stage.sigmas), *self._inner_shape([score])))
        self._engine.convolve(self._smoothing, score, self._stage.margin, out)
        return out

    def _matches(self, scores: Sequence[Floats], index: int) -> Floats:
        engine, xp = self._engine, self._engine.xp
        rival = functools.reduce(xp.maximum, (s for k, s in enumerate(scores) if k != index))
        lead = (scores[index] - rival).clip(-_SURE, _SURE)
        best = engine.empty(self._inner_shape(scores))
        (_, top, left), (depth, height, width) = self._stage.margin, best.shape
        pixels = _STRIP_PIXELS if engine.is_cpu else _DEVICE_PIXELS
        rows, slices = 4 * max(1, pixels // 4 // width), max(1, pixels // (height * width))
        for z, y in itertools.product(range(0, depth, slices), range(0, height, rows)):
            strip = best[z : z + slices, y : y + rows]
            responses = engine.empty((self._bank.filter_count, *strip.shape))
            engine.convolve(self._bank, lead, (z, top + y, left), responses)
            matches = engine.empty((len(self._mixing), math.prod(strip.shape)))
            engine.multiply(self._mixing, responses.reshape(len(responses), -1), matches)
            strip[:] = xp.amax(matches, 0).reshape(strip.shape)
        return best


def apply_context(stage: Context, terms: Floats) -> Array:
    """Return (classes, pixels) scores from their (classes, terms, pixels)."""
    return np.array(stage.blend) @ terms[:, :-1] + np.array(stage.gains)[:, None] * terms[:, -1]


def fit_context(stage: Context, terms: Floats, targets: Array) -> tuple[Context, Array]:
    """Fit to the (classes, terms, pixels) of painted pixels; return it, and a bias for each class.

    `targets` counts classes from 0, and each class weighs the same.
    """
    classes, sigmas = len(terms), len(stage.sigmas)
    share = 1 / np.bincount(targets)[targets]
    share /= share.sum()
    truth = np.eye(classes)[targets].T

    def loss(values: Array) -> tuple[float, Array]:
        blend, gains, bias = np.split(values, [sigmas, sigmas + classes])
        scores: Array = blend @ terms[:, :-1] + gains[:, None] * terms[:, -1] + bias[:, None]
        chances = softmax(scores)
        error = (chances - truth) * share
        slopes = np.einsum("ktn,kn->kt", terms, error)
        gradient = np.concatenate([slopes[:, :-1].sum(axis=0), slopes[:, -1], error.sum(axis=1)])
        fit = -share @ np.log((chances * truth).sum(axis=0) + 1e-300)
        return float(fit + _RIDGE / 2 * values @ values), gradient + _RIDGE * values

    start = np.concatenate([stage.blend, np.zeros(2 * classes)])
    bounds = [(0, None)] * (sigmas + classes) + [(None, None)] * classes
    solution = scipy.optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-6).x
    blend, gains, bias = np.split(solution, [sigmas, sigmas + classes])
    return dataclasses.replace(
        stage, blend=tuple(blend.tolist()), gains=tuple(gains.tolist())
    ), bias
