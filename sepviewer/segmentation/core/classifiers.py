"""The thesis's classifiers: a random forest, kept as arrays, and ℓ1 logistic regression."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.classifiers import Forest, Logistic
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.simd import multiply
from sepviewer.segmentation.core.mlp import balanced_draws

_TREES = 100
_PIXELS = 20_000
_CHUNK = 256


def fit_forest(
    rows: Floats, numbers: Array, weights: Array, seed: int, threads: int
) -> Iterator[Forest]:
    """Grow the forest in ten steps, yielding it after each."""
    from sklearn.ensemble import RandomForestClassifier  # slow to import

    chosen, repeats = np.unique(balanced_draws(numbers, weights, _PIXELS), return_counts=True)
    forest = RandomForestClassifier(
        min_samples_leaf=3, max_samples=0.5, warm_start=True, random_state=seed, n_jobs=threads
    )
    for tenth in range(1, 11):
        forest.set_params(n_estimators=_TREES * tenth // 10)
        forest.fit(rows[chosen], numbers[chosen], repeats)
        yield as_arrays(forest)


def as_arrays(forest: Any) -> Forest:
    """Lay the trees of a fitted scikit-learn forest end to end."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])[:-1]
    nodes = [
        np.column_stack([tree.feature, tree.children_left + root, tree.children_right + root])
        for tree, root in zip(trees, roots, strict=True)
    ]
    exact = np.concatenate([tree.threshold for tree in trees])
    # Rounded down, a threshold parts float32 features just as it did in float64.
    rounded = exact.astype(np.float32)
    thresholds = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    shares = np.concatenate([tree.value[:, 0] for tree in trees], dtype=np.float32)
    table, classes = np.concatenate(nodes, dtype=np.int32), tuple(forest.classes_.tolist())
    return Forest(roots, table, thresholds, shares, int(forest.n_features_in_), classes)


def forest_scores(forest: Forest, table: Floats, count: int) -> Floats:
    """Return (classes, count) log-probabilities for a feature table's first `count` columns."""
    if len(table) != forest.inputs or count > table.shape[1]:
        raise ValueError(f"a table of {table.shape} does not fit this forest")
    votes = np.zeros((count, len(forest.numbers)), np.float32)
    _vote(table, forest.roots, forest.nodes, forest.thresholds, forest.shares, votes)
    return np.log((votes.T + 0.05) / len(forest.roots))


def fit_logistic(rows: Floats, numbers: Array, weights: Array, seed: int) -> Iterator[Logistic]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    chosen = balanced_draws(numbers, weights, _PIXELS)
    centre, spread = rows[chosen].mean(axis=0), np.maximum(rows[chosen].std(axis=0), 1e-4)
    standard = (rows[chosen] - centre) / spread
    regression = LogisticRegression(
        alpha=10, l1_ratio=1, solver="saga", max_iter=10, warm_start=True, random_state=seed
    )
    for _ in range(10):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            regression.fit(standard, numbers[chosen])
        slopes = regression.coef_ / spread
        layer = np.column_stack([slopes, regression.intercept_ - slopes @ centre])
        layer = layer if len(layer) > 1 else np.vstack([0 * layer, layer])
        yield Logistic(layer.astype(np.float32), tuple(regression.classes_.tolist()))


def logistic_scores(head: Logistic, table: Floats, count: int) -> Floats:
    if len(table) != head.inputs or count > table.shape[1]:
        raise ValueError(f"a table of {table.shape} does not fit this regression")
    scores = np.empty((len(head.numbers), count), np.float32)
    multiply(np.ascontiguousarray(head.layer[:, :-1], np.float32), table, scores)
    return scores + head.layer[:, -1:]


@kernel
def _vote(
    table: Floats, roots: Array, nodes: Array, thresholds: Floats, shares: Floats, votes: Floats
) -> None:
    for start in range(0, len(votes), _CHUNK):
        for root in roots:
            for pixel in range(start, min(start + _CHUNK, len(votes))):
                node = root
                while nodes[node, 0] >= 0:
                    node = nodes[node, 1 + (table[nodes[node, 0], pixel] > thresholds[node])]
                for k in range(votes.shape[1]):
                    votes[pixel, k] += shares[node, k]
