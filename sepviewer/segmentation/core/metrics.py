"""Scoring a segmentation from counts that add up tile by tile."""

from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array, Floats

BINS = 2**15
_WIDEST_MARGIN = 32.0  # in log-odds, so a bin is 0.002 wide


@dataclass(frozen=True, eq=False)
class Curves:
    """ROC and precision–recall at each threshold, from the strictest down."""

    false_rate: Array
    recall: Array
    precision: Array

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.recall, self.false_rate))

    @property
    def best_f(self) -> float:
        sums = np.maximum(self.precision + self.recall, 1e-30)
        return float(np.max(2 * self.precision * self.recall / sums))


def margin_counts(log_odds: Floats, truth: Array) -> Array:
    """Return a (2, BINS) histogram of log-odds: of pixels outside the class, then inside it."""
    bins = ((log_odds / _WIDEST_MARGIN + 1) * (BINS / 2)).clip(0, BINS - 1).astype(np.intp)
    return np.bincount(bins + BINS * truth, minlength=2 * BINS).reshape(2, BINS)


def curves(counts: Array) -> Curves:
    used = counts[:, counts.any(axis=0)][:, ::-1]
    wrong, right = np.pad(used.cumsum(axis=1), ((0, 0), (1, 0)))
    precision = np.divide(right, wrong + right, out=np.ones(len(right)), where=wrong + right > 0)
    return Curves(wrong / max(1, wrong[-1]), right / max(1, right[-1]), precision)


def f_measure(confusion: Array, index: int) -> float:
    both = confusion[index].sum() + confusion[:, index].sum()
    return float(2 * confusion[index, index] / both) if both else 1.0


def variation_of_information(confusion: Array) -> float:
    """Return the variation of information, in bits, between the two partitions of the pixels into
    classes.
    """

    def entropy(counts: Array) -> float:
        shares = counts[counts > 0] / counts.sum()
        return float(-np.sum(shares * np.log2(shares)))

    alone = entropy(confusion.sum(axis=0)) + entropy(confusion.sum(axis=1))
    return max(0.0, 2 * entropy(confusion) - alone)


def rand_index(confusion: Array) -> float:
    """Return the share of pixel pairs that both partitions put together, or both apart."""

    def pairs(counts: Array) -> float:
        return float(np.sum(counts * (counts - 1.0)))

    disagreeing = pairs(confusion.sum(axis=0)) + pairs(confusion.sum(axis=1)) - 2 * pairs(confusion)
    return 1 - disagreeing / (pairs(confusion.sum()) or 1)
