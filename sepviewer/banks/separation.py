"""Separating a bank, by any of the thesis's methods."""

import numbers
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from threadpoolctl import threadpool_limits

from sepviewer.banks.core import cp
from sepviewer.banks.core.cp_gradient import cp_conjugate_gradient
from sepviewer.banks.core.cp_layers import lower_rank
from sepviewer.banks.core.nuclear_norm import sep_comb
from sepviewer.banks.separable import SeparableBank
from sepviewer.data.arrays import Floats, describe_shape
from sepviewer.data.bank import CPFactors, FilterBank
from sepviewer.data.deep_bank import DeepBank
from sepviewer.data.errors import SepviewerError
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import thread_count
from sepviewer.io.resources import resource

MAX_RANK = 256
METHODS = ("als", "gradient", "sep-comb")
SAMPLE_STEP = 1 / 48
"""The normalised value of one grey level in the file of `sample_scenes`."""
DEFAULT_RANKS = {2: 25, 3: 16}

Bank = FilterBank | CPFactors
Solver = cp.ALSSolver | cp.Estimate


@dataclass(frozen=True)
class SeparateSettings:
    """The settings that `separate` describes. With the bank, these fix the result."""

    rank: int | None = None
    sparsity: float = 0.0
    method: str = "als"
    emphasis: tuple[float, ...] | None = None
    ridge: float = cp.RIDGE
    tolerance: float = cp.TOLERANCE
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.sparsity <= 1:
            raise SepviewerError(f"Sparsity goes from 0 to 1, not {self.sparsity}.")
        if self.method not in METHODS:
            raise SepviewerError(f"The method is one of {', '.join(METHODS)}, not {self.method!r}.")
        if not (0 <= self.ridge <= 1 and 0 <= self.tolerance <= 1 and self.seed >= 0):
            raise SepviewerError("The ridge and tolerance go from 0 to 1, and a seed from 0 up.")
        if self.emphasis is not None:
            object.__setattr__(self, "emphasis", tuple(self.emphasis))

    def rank_for(self, bank: Bank | DeepBank) -> int:
        if isinstance(bank, DeepBank):
            if self.rank is not None and not (
                isinstance(self.rank, numbers.Integral) and self.rank > 0
            ):
                raise SepviewerError(f"The rank is a whole number from 1 up, not {self.rank}.")
            return min(int(self.rank or bank.rank), bank.rank)
        most = highest_rank(bank)
        if self.rank is None:
            own = bank.rank if isinstance(bank, CPFactors) else DEFAULT_RANKS[len(bank.size)]
            return min(own, most)
        if not isinstance(self.rank, numbers.Integral) or not 1 <= self.rank <= most:
            raise SepviewerError(
                f"The rank of a {describe_shape(bank.shape)} bank is a whole number "
                f"from 1 to {most}, not {self.rank}."
            )
        return int(self.rank)

    def emphasis_for(self, bank: Bank) -> tuple[float, ...]:
        # The thesis penalises the mixing weights half as much as the filters.
        weights = self.emphasis or (1.0,) * len(bank.size) + (0.5,)
        weights = weights[-len(bank.shape) :] if len(weights) == 4 else weights  # z is optional
        if len(weights) != len(bank.shape) or not (min(weights) >= 0 < max(weights) < np.inf):
            raise SepviewerError(
                f"This bank takes {len(bank.shape)} factor weights, one for each axis and one for "
                f"the mixing, none negative and not all zero; {weights} does not fit."
            )
        return weights


def highest_rank(bank: Bank | DeepBank) -> int:
    if isinstance(bank, DeepBank):
        return bank.rank
    own = bank.rank if isinstance(bank, CPFactors) else 1
    return max(own, min(cp.highest_rank(bank.shape), MAX_RANK))


def as_dense(bank: Bank) -> FilterBank:
    return SeparableBank.of(bank).reconstruct() if isinstance(bank, CPFactors) else bank


def separate(
    bank: Any,
    rank: int | None = None,
    sparsity: float = 0.0,
    *,
    method: str = "als",
    emphasis: tuple[float, ...] | None = None,
    ridge: float = cp.RIDGE,
    tolerance: float = cp.TOLERANCE,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Any:
    """Approximate a bank by a few separable filters that all its filters share (CP decomposition).

    Parameters
    ----------
    bank : FilterBank, SeparableBank, DeepBank or array
        (N, y, x) or (N, z, y, x) filters. A deep bank takes only `rank` and `sparsity`. Its rank is
        that of its first layer, up to the rank that it has, and the other layers get the same share
        of their width.
    rank : int, optional
        The number of separable filters; by default 25 in 2D and 16 in 3D, or a separable bank's
        own.
    sparsity : float
        From 0 to 1, at which 85 % of the taps are zero.
    method : {"als", "gradient", "sep-comb"}
        Alternating least squares, conjugate gradients, or the thesis's SEP-COMB.
    emphasis : tuple of float, optional
        The weight of the ℓ1 penalty on each spatial factor and, last, on the mixing weights.
    ridge : float
        From 0 to 1. It keeps components from diverging.
    tolerance : float
        The method stops once its rounds lower the error by less than this share.
    seed : int
        Fixes the random choices, so that equal inputs give equal results.
    threads : int, optional
        The most threads for its linear algebra. The sweeps of "als" follow one another on one.
    progress : Progress, optional
        Is told the fraction done, and can cancel the call.

    Returns
    -------
    SeparableBank or DeepBank
        With `rank` filters, their (N, rank) mixing `weights`, and its relative `error`. A deep bank
        stays deep.
    """
    progress = progress or Progress()
    bank = bank if isinstance(bank, Bank | DeepBank) else FilterBank(bank)
    settings = SeparateSettings(rank, sparsity, method, emphasis, ridge, tolerance, seed)
    with threadpool_limits(thread_count(threads)) if threads is not None else nullcontext():
        if isinstance(bank, DeepBank):
            return _separate_deep(bank, settings, progress)
        for solver in iterate(bank, settings):
            progress(solver.sweeps / (solver.sweeps + 200))  # the number of sweeps is open
    return SeparableBank.of(solver.separation())


def _separate_deep(bank: DeepBank, settings: SeparateSettings, progress: Progress) -> DeepBank:
    rank = settings.rank_for(bank)
    if rank == bank.rank and not settings.sparsity:
        return bank
    return lower_rank(bank, rank, settings.sparsity, sample_scenes(), progress)


def sample_scenes() -> Floats:
    """Return the normalised picture of generated scenes on which deep banks are separated."""
    return np.load(resource("banks/scenes.npy")) * np.float32(SAMPLE_STEP)


def iterate(
    bank: Bank, settings: SeparateSettings, start: CPFactors | None = None
) -> Iterator[Solver]:
    """Yield the solver as it improves. Without a `start` for ALS, it ends where `separate` does."""
    rank, emphasis = settings.rank_for(bank), settings.emphasis_for(bank)
    filters, rng = as_dense(bank).filters, np.random.default_rng(settings.seed)
    steps: Iterable[Solver]
    if isinstance(bank, CPFactors) and rank == bank.rank:
        steps = [cp.Estimate(0, CPFactors(bank.factors, bank.weights, 0.0))]
    elif settings.method == "gradient":
        steps = cp_conjugate_gradient(filters, rank, rng, settings.ridge, settings.tolerance)
    elif settings.method == "sep-comb":
        steps = sep_comb(filters, rank, rng, settings.ridge)
    else:
        steps = cp.cp_als(filters, rank, rng, settings.ridge, settings.tolerance, start)
    for solver in steps:
        yield solver
    if settings.sparsity:
        sparse = cp.ALSSolver(filters, rank, rng, solver.separation(), solver.sweeps)
        yield from sparse.sparsify(settings.ridge, settings.sparsity, emphasis)


@cached(LRUCache(8), key=lambda bank, settings, progress=None: (bank, settings), lock=Lock())
def separate_cached(
    bank: Bank | DeepBank, settings: SeparateSettings, progress: Progress | None = None
) -> Any:
    """Call `separate` through a cache, so that training again does not separate again."""
    return separate(bank, **vars(settings), progress=progress)
