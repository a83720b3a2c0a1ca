"""Teaching a classifier to tolerate exposure: random gains, as wide as the strokes allow.

Every feature scales with the contrast, so gains are applied to features that are already computed.
"""

from collections.abc import Callable, Sequence

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.segmentation.core.augmentation import IntensityJitter
from sepviewer.segmentation.core.mlp import (
    BATCH,
    PILOT_STEPS,
    MLPRunner,
    balanced_draws,
    fit_mlp,
    softmax,
)

Labelled = tuple[Floats, Array, Array]
"""(pixels, features), each pixel's class, and how many labelled pixels it stands for."""

LEAST_GAINS = (1 / 6, 1 / 2, 0.85)
"""The lower ends of the ranges of gain that are tried, from the widest."""
_EMPTY_SHARE = 0.05
_MISSED_SHARE = 0.2  # of a class's weight in a trial, that goes to what the widest gains miss
_FEWEST_MISSED = 20  # fewer pixels are slips of the brush, and get less
# Any fit is better with narrower gains: on ten real tasks, by up to 2.6 times in its loss.
_WORSE, _NEGLIGIBLE_LOSS = 3.0, 0.04


def jitter_features(
    flat: Floats, jitter: IntensityJitter, seed: int, rows: Floats, least: float
) -> Floats:
    """Return (pixels, features) as if each pixel's surroundings had another gain and offset.

    `flat` holds one channel's features of an image of ones.
    """
    return _apply_gains(rows, flat, *jitter.draw(len(rows), least, np.random.default_rng(seed)))


def with_empty_fields(
    flat: Floats, jitter: IntensityJitter, seed: int, examples: Labelled, background: int
) -> Labelled:
    """Add the structures at a few hundredths of their contrast, as examples of background.

    Strokes show only background that has structures near it, and never an empty well.
    """
    (rows, numbers, weights), rng = examples, np.random.default_rng([seed, 1])
    chosen = rng.choice(np.flatnonzero(numbers != background), BATCH)
    each = _EMPTY_SHARE * weights[numbers == background].sum() / BATCH
    return (
        np.concatenate([rows, _apply_gains(rows[chosen], flat, *jitter.draw_empty(BATCH, rng))]),
        np.append(numbers, np.full(BATCH, background, numbers.dtype)),
        np.append(weights, np.full(BATCH, each)),
    )


def _apply_gains(rows: Floats, flat: Floats, gains: Floats, offsets: Floats) -> Floats:
    result = rows.reshape(len(rows), -1, len(flat)) * gains[..., None]
    level = np.flatnonzero(abs(flat) > 1e-4)
    result[..., level] += offsets[..., None] * flat[level]
    return result.reshape(rows.shape)


def allowed_gains(
    rows: Floats,
    numbers: Array,
    weights: Array,
    scales: Floats,
    augment: Callable[[Floats, float], Floats],
    choices: Sequence[float],
    seed: int,
) -> tuple[float, Array]:
    """Return the lowest of `choices` of least gain that keeps the classes apart, and weights to fit
    with.

    A few dim things among much plain background are easily outvoted. So the pixels that a trial fit
    with the widest gains gets wrong are given more weight, and if narrower gains then fit them far
    better, it is brightness that tells them apart.
    """
    classes = np.unique(numbers, return_inverse=True)[1]

    def chances(least: float, shares: Array) -> Array:
        sample = balanced_draws(classes, shares, 8 * BATCH)
        each = np.full(len(sample), weights.sum() / len(sample))
        table = augment(rows[sample], least)
        *_, fit = fit_mlp(table, classes[sample], each, scales, seed, PILOT_STEPS)
        return softmax(MLPRunner(fit)(rows.T, len(rows)))[classes, np.arange(len(rows))]

    missed = weights * (chances(choices[0], weights) < 0.5)
    totals, misses = np.bincount(classes, weights), np.bincount(classes, missed)
    if not missed.any():
        return choices[0], weights
    boosted = weights + missed * (_MISSED_SHARE * totals / misses.clip(_FEWEST_MISSED))[classes]
    shares = boosted / np.bincount(classes, boosted)[classes]

    def loss(least: float) -> float:
        return float(-shares @ np.log(chances(least, boosted) + 1e-3))

    allowed = _WORSE * loss(choices[-1]) + _NEGLIGIBLE_LOSS
    widest = next((least for least in choices[:-1] if loss(least) <= allowed), choices[-1])
    return widest, weights if widest == choices[0] else boosted * weights.sum() / boosted.sum()
