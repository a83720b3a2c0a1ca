"""Where to put the line between classes, when training has weighed them all alike.

Strokes run along the middle of structures and keep clear of their edges, so a classifier that
splits the difference makes a rare class too fat. Nor do strokes say how rare a class is, and
estimating that by EM collapses on very rare ones. So a class is held back by a share of its own
strokes' typical lead, which bounds the shift, and only as far as it is seen to be rare and thin:
the strokes on a wide object keep as clear of its edge as those on the background do.
"""

import numpy as np
import scipy

from sepviewer.data.arrays import Array
from sepviewer.kernels.regions import find_boundaries

_LEAD_SHARE = 0.35
_MOST_HOLD = 3.0  # a lead grows with brightness, so more would erase the dimmer objects whole
_RARITY = (0.7, 2.0)  # log-odds against the commonest class at which the shift starts, and is full
_THIN = 6.0  # pixels from a stroke to its structure's edge, beyond which the shift shrinks
_ROUNDS = 10
_PRIOR_SHARE = 0.9  # F is highest a little on the generous side of the Bayes decision


def shifts_from_strokes(
    painted: Array, targets: Array, anywhere: Array, background: int, depths: Array
) -> Array:
    """Return what to add to each class's score, from (classes, pixels) scores on and off strokes.

    `depths` has each painted pixel's `depth_in_class`.
    """
    holds, thinness = np.zeros(len(painted)), np.ones(len(painted))
    for index in np.unique(targets):
        holds[index] = _LEAD_SHARE * max(0, np.median(_lead(painted, index)[targets == index]))
        thinness[index] = _THIN / max(_THIN, np.median(depths[targets == index]))
    holds[background] = 0
    # The shares depend on the shifts, so the two are settled together, starting from strict.
    shifts = -holds * (np.arange(len(holds)) != np.bincount(anywhere.argmax(axis=0)).argmax())
    for _ in range(_ROUNDS):
        winners = (anywhere + shifts[:, None]).argmax(axis=0)
        counts = np.bincount(winners, minlength=len(holds)) + 1
        rarity = np.interp(np.log(counts.max() / counts), _RARITY, (0, 1))
        shifts = (shifts - thinness * np.minimum(holds * rarity, _MOST_HOLD)) / 2
    return shifts


def depth_in_class(scores: Array, rows: Array, columns: Array) -> Array:
    """Return how far these pixels of (classes, y, x) scores lie from another class."""
    coarse = scipy.ndimage.uniform_filter(scores, (1, 3, 3))[:, ::2, ::2].argmax(axis=0)
    edges = find_boundaries((coarse + 1).astype(np.uint16))
    edges[[0, -1]] = edges[:, [0, -1]] = True
    return 2 * scipy.ndimage.distance_transform_edt(~edges)[rows // 2, columns // 2] + 1


def shifts_from_masks(counts: Array) -> Array:
    """Return the classes' shifts where whole images are labelled, so that `counts` tell how common
    each class is.
    """
    return _PRIOR_SHARE * np.log(counts / counts.max())


def _lead(scores: Array, index: int) -> Array:
    return scores[index] - np.delete(scores, index, axis=0).max(axis=0)
