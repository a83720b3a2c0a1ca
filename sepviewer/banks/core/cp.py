"""CP decomposition of a filter bank (SEP-TD and SEP-TD-SP in Tekin 2013, chapter 5).

For a bank Z of unit norm, alternating least squares minimises

    ½‖Z − Σ_r w_r ∘ s_r‖² + ½·λ·Σ_r ‖w_r ∘ s_r‖² + Σ_n ½·λ_n·‖A_n‖₁

over the weights w and the separable filters s, whose factors together are the A_n. Without the
second term components grow and cancel each other, which ruins them as features. The third is
Eq. 5.7, on factors of equal norm (Eq. 4.36).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sepviewer.banks.core.cp_als import run_sweeps, squared_error
from sepviewer.data.arrays import Array, Floats
from sepviewer.data.bank import CPFactors

RIDGE = 0.005
"""λ, as a multiple of the squared error."""
TOLERANCE = 4e-4
"""Sweeps stop once two rounds running have each lowered the error by less than this."""
ROUND = 10
MOST_ZEROS = 0.85
"""The share of taps that are zero at a sparsity of 1."""

_MOST_ROUNDS = 300
_STEEP = 0.02  # a round that takes this share off the error is progress, however small the error
_EXACT = 2e-6
_FRESH_STARTS = 16
_STRENGTHS = np.geomspace(1e-4, 4, 100)


def highest_rank(shape: Sequence[int]) -> int:
    """Return the rank at which any bank of this shape is reproduced exactly."""
    return math.prod(shape) // max(shape)


def svd_floor(filters: Array) -> Array:
    """Return, for ranks 1, 2…, the truncated SVD's error, which no separation can get below."""
    matrix = unit_bank(filters)[0].reshape(len(filters), -1).astype(np.float64)
    narrow = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    energies = np.linalg.eigvalsh(narrow @ narrow.T).clip(0)
    return np.sqrt(np.append(np.cumsum(energies)[-2::-1], 0))


def unit_bank(filters: Array) -> tuple[Floats, float]:
    """Return the bank divided by its norm, and that norm."""
    peak = float(max(filters.max(), -filters.min())) or 1.0
    scaled = (filters / peak).astype(np.float32, copy=False)
    norm = math.sqrt(np.einsum("i,i->", scaled.ravel(), scaled.ravel(), dtype=np.float64))
    scaled /= norm or 1.0
    # Tails this small change no sum, but their products are denormal, and slow on many CPUs.
    scaled[abs(scaled) < 1e-12] = 0
    return scaled, peak * norm


def normalise_factors(factors: Sequence[Array], weights: Array, error: float) -> CPFactors:
    """Order components by size, with unit-norm factors whose largest tap is positive."""
    weights, units = weights.astype(np.float64), []
    for factor in factors:
        peaks = np.take_along_axis(factor, abs(factor).argmax(axis=1)[:, None], axis=1)
        scales = np.linalg.norm(factor, axis=1, keepdims=True) * np.sign(peaks)
        units.append(factor / np.where(scales == 0, 1, scales))
        weights = weights * scales.T
    peak = abs(weights).max() or 1.0
    order = np.argsort(-np.linalg.norm(weights / peak, axis=0), kind="stable")
    ordered = tuple(np.ascontiguousarray(unit[order], np.float32) for unit in units)
    return CPFactors(ordered, np.ascontiguousarray(weights[:, order]), error)


@dataclass(frozen=True, eq=False)
class Estimate:
    """What the other methods yield; `ALSSolver` offers the same without building it each time."""

    sweeps: int
    result: CPFactors

    @property
    def error(self) -> float:
        return self.result.error

    def separation(self) -> CPFactors:
        return self.result


def cp_als(
    filters: Array,
    rank: int,
    rng: np.random.Generator,
    ridge: float,
    tolerance: float,
    start: CPFactors | None = None,
) -> Iterator[ALSSolver]:
    """Decompose a bank, yielding the solver after every `ROUND` sweeps; the last is the answer."""
    solver = ALSSolver(filters, rank, rng, start)
    yield from solver.converge(ridge, tolerance if ridge else 0.0)
    if not ridge:
        yield from solver.start_over()


class ALSSolver:
    """The state of alternating least squares, in the layout of `cp_als`."""

    def __init__(
        self,
        filters: Array,
        rank: int,
        rng: np.random.Generator,
        start: CPFactors | None,
        sweeps: int = 0,
    ) -> None:
        self._rng = rng
        bank, self._norm = unit_bank(filters)
        self._bank = bank.reshape(len(bank), -1)
        self._transposed = np.ascontiguousarray(self._bank.T)
        self._ends = np.cumsum([0, len(bank), *(1, *bank.shape[1:])[-3:]])
        self._spatial = [1, 2, 3][4 - bank.ndim :]
        self._factors = np.ones((self._ends[-1], rank), np.float32)
        self._cuts = np.zeros(4)
        self.sweeps = sweeps
        self.sparsity: float | None = None
        """How far along the path of `sparsify` the factors are, once on it."""
        kept = 0
        if start is not None and self._norm:
            alive = np.flatnonzero(start.weights.any(axis=0))[:rank]
            kept = len(alive)
            self._mode(0)[:, :kept] = start.weights[:, alive] / self._norm
            for mode, factor in zip(self._spatial, start.factors, strict=True):
                self._mode(mode)[:, :kept] = factor[alive].T
        self._seed(kept, start.error if start else 1.0)

    @property
    def error(self) -> float:
        return math.sqrt(max(0.0, self._state[0])) if self._norm else 0.0

    def separation(self) -> CPFactors:
        factors = [self._mode(mode).T for mode in self._spatial]
        weights = self._mode(0).astype(np.float64) * self._norm
        return normalise_factors(factors, weights, self.error)

    def converge(self, ridge: float, tolerance: float) -> Iterator[ALSSolver]:
        best, stalls = math.inf, 0
        for _ in range(_MOST_ROUNDS):
            self._run(ridge, ROUND)
            yield self
            gain = best - self.error
            if self.error < _EXACT:
                return
            enough = min(tolerance, _STEEP * self.error) or 1e-4 * self.error
            # One slow round may be an overshoot, or a plateau that the next one leaves.
            stalls = 0 if gain >= enough else stalls + 1
            if stalls >= 2:
                return
            best = min(best, self.error)

    def start_over(self) -> Iterator[ALSSolver]:
        """Try fresh starts, and keep the best: without a ridge, local minima are common."""
        best = self.error, self._factors.copy()
        for _ in range(_FRESH_STARTS):
            if best[0] < 10 * _EXACT:
                break
            self._seed(0, 1.0)
            yield from self.converge(0.0, 0.0)
            best = min(best, (self.error, self._factors.copy()), key=lambda pair: pair[0])
        self._restore(*best)
        yield self

    def sparsify(
        self, ridge: float, sparsity: float, emphasis: Sequence[float]
    ) -> Iterator[ALSSolver]:
        """Raise the ℓ1 weight step by step, until the filters' taps hold their share of zeros.

        `emphasis` holds the relative weight of each spatial factor and, last, of the weights.
        Every sparsity follows the same path, so a higher one never gives fewer zeros.
        """
        modes = (*self._spatial, 0)
        sizes = np.prod([np.linalg.norm(self._mode(mode), axis=0) for mode in modes], axis=0)
        # A lasso step zeroes what lies below cut / norm^(2·modes − 2), against a typical tap of
        # norm / √size. Scaling by both lets one path serve every bank and rank.
        typical = float(np.median(sizes)) ** (2 - 1 / len(modes))
        counted = [m for m, weight in zip(self._spatial, emphasis, strict=False) if weight] or [0]
        for strength in _STRENGTHS:
            before = self.error, self._factors.copy()
            for mode, weight in zip(modes, emphasis, strict=True):
                share = strength * weight / max(emphasis)
                self._cuts[mode] = share * typical / math.sqrt(len(self._mode(mode)))
            self._restart(self.error)
            self._run(ridge, ROUND)
            emptied = not self._mode(0).any()
            if emptied:
                self._restore(*before)
            taps = np.concatenate([self._mode(mode) for mode in counted])
            self.sparsity = float(np.mean(taps == 0)) / MOST_ZEROS
            yield self
            if emptied or self.sparsity >= sparsity:
                return

    def _mode(self, mode: int) -> Floats:
        return self._factors[self._ends[mode] : self._ends[mode + 1]]

    def _seed(self, first: int, error: float) -> None:
        """Start the components from `first` on at random, too weak to disturb the others."""
        for mode in (0, *self._spatial):
            fresh = self._mode(mode)[:, first:]
            fresh[:] = self._rng.standard_normal(fresh.shape, np.float32) / math.sqrt(len(fresh))
        self._mode(0)[:, first:] *= 0.01
        self._restart(error)

    def _restore(self, error: float, factors: Floats) -> None:
        self._factors[:] = factors
        self._restart(error)

    def _restart(self, error: float) -> None:
        self._ahead = self._factors.copy()
        self._state = np.array([error**2, np.inf, 0.5, 1.0])

    def _run(self, ridge: float, sweeps: int) -> None:
        modes = np.array([*self._spatial[::-1], 0])
        arrays = (self._bank, self._transposed, self._ends, modes, self._factors, self._ahead)
        run_sweeps(*arrays, self._state, float(ridge), self._cuts, sweeps)
        self.sweeps += sweeps
        # The sweep's own figure is for the pushed factors, not for these.
        self._state[0] = squared_error(self._bank, self._ends, self._factors)
