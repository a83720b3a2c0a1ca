"""Separating a bank, and how its error falls with rank."""

import functools
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepviewer.core import cp
from sepviewer.data.arrays import describe_shape
from sepviewer.data.bank import FilterBank, Separation
from sepviewer.data.errors import SepviewerError
from sepviewer.workflows.progress import Progress
from sepviewer.workflows.separable import SeparableBank

MAX_RANK = 256
_DEFAULT_RANKS = {2: 25, 3: 16}


@dataclass(frozen=True)
class SeparateSettings:
    """What `separate` takes. With the bank, these fix the result.

    `rank` is by default 25 in 2D and 16 in 3D. `sparsity` goes from 0 to 1, at which 85 % of
    the taps are zero. `ridge` keeps components from diverging. Sweeps stop once ten of them
    lower the error by less than `tolerance`.
    """

    rank: int | None = None
    sparsity: float = 0.0
    ridge: float = cp.RIDGE
    tolerance: float = cp.TOLERANCE
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.sparsity <= 1:
            raise SepviewerError(f"Sparsity goes from 0 to 1, not {self.sparsity}.")
        if not (0 <= self.ridge <= 1 and 0 <= self.tolerance <= 1 and self.seed >= 0):
            raise SepviewerError("The ridge and tolerance go from 0 to 1, and a seed from 0 up.")

    def rank_for(self, bank: FilterBank) -> int:
        most = highest_rank(bank)
        if self.rank is None:
            return min(_DEFAULT_RANKS[len(bank.size)], most)
        if not isinstance(self.rank, numbers.Integral) or not 1 <= self.rank <= most:
            raise SepviewerError(
                f"The rank of a {describe_shape(bank.filters.shape)} bank is a whole number "
                f"from 1 to {most}, not {self.rank}."
            )
        return int(self.rank)


def highest_rank(bank: FilterBank) -> int:
    return min(cp.highest_rank(bank.filters.shape), MAX_RANK)


def as_dense(bank: Any) -> FilterBank:
    if isinstance(bank, Separation):
        return SeparableBank.of(bank).reconstruct()
    return bank if isinstance(bank, FilterBank) else FilterBank(bank)


def separate(
    bank: Any,
    rank: int | None = None,
    sparsity: float = 0.0,
    *,
    progress: Progress | None = None,
    **settings: Any,
) -> SeparableBank:
    """Approximate a bank by `rank` separable filters that all its filters share.

    The other keywords are those of `SeparateSettings`.
    """
    progress = progress or Progress()
    for solver in iterate(as_dense(bank), SeparateSettings(rank, sparsity, **settings)):
        progress(solver.sweeps / (solver.sweeps + 100))  # the number of sweeps is open
    return SeparableBank.of(solver.separation())


def iterate(
    bank: FilterBank, settings: SeparateSettings, start: Separation | None = None
) -> Iterator[cp.Sweeps]:
    """Yield the solver as it improves. Without a `start`, it ends where `separate` does."""
    return cp.alternate(
        bank.filters,
        settings.rank_for(bank),
        np.random.default_rng(settings.seed),
        ridge=settings.ridge,
        tolerance=settings.tolerance,
        sparsity=settings.sparsity,
        start=start,
    )


@functools.lru_cache(maxsize=8)
def settled(bank: FilterBank, settings: SeparateSettings) -> SeparableBank:
    """`separate`, remembered, so that training again does not separate again."""
    return separate(bank, **vars(settings))


def error_by_rank(bank: FilterBank, settings: SeparateSettings, most: int) -> Iterator[float]:
    """Yield the error at ranks 1 to `most`, each started from the one before."""
    best: Separation | None = None
    for rank in range(1, most + 1):
        *_, solver = iterate(bank, SeparateSettings(rank, seed=settings.seed), best)
        # A lower rank's answer, with a zero filter added, is an answer at this rank too.
        if best is None or solver.error < best.error:
            best = solver.separation()
        yield best.error
