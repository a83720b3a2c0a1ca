"""What rank and sparsity buy, as curves that fill in point by point."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from sepviewer.banks.core import cp
from sepviewer.banks.separable import SeparableBank
from sepviewer.banks.separation import Bank, SeparateSettings, as_dense, iterate
from sepviewer.data.arrays import Array
from sepviewer.data.bank import CPFactors
from sepviewer.execution.progress import Progress
from sepviewer.execution.timing import fastest_seconds
from sepviewer.kernels.fft_convolution import FFTConvolver

SPARSITIES = np.arange(21) / 20
_TRIAL_SHAPES = {2: (256, 256), 3: (16, 96, 96)}
_TRIAL_FILTERS = 8
_TRIALS = 4


def svd_floor(bank: Bank, most: int) -> Array:
    """Return the error below which no `most` or fewer filters can get, separable or not."""
    return np.pad(cp.svd_floor(as_dense(bank).filters), (0, most))[:most]


def error_by_rank(
    bank: Bank, seed: int, most: int, progress: Progress | None = None
) -> Iterator[float]:
    """Yield the error of ALS at ranks 1 to `most`, each started from the one before."""
    best: CPFactors | None = None
    for rank in range(1, most + 1):
        for solver in iterate(bank, SeparateSettings(rank, seed=seed), best):  # noqa: B007
            (progress or Progress()).check()
        # A lower rank's answer, with a zero filter added, is an answer at this rank too.
        if best is None or solver.error < best.error:
            best = solver.separation()
        yield best.error


def error_by_sparsity(
    bank: Bank, settings: SeparateSettings, progress: Progress
) -> Iterator[tuple[float, float]]:
    """Yield the error and the share of zeros at each of `SPARSITIES`, from one solver's path."""
    levels, last = iter(SPARSITIES), None
    level = next(levels, None)
    for solver in iterate(bank, dataclasses.replace(settings, sparsity=1.0)):
        progress.check()
        reached = solver.sparsity if isinstance(solver, cp.ALSSolver) else None
        if reached is not None and level == 0 and last:
            yield last.error, last.zeros
            level = next(levels, None)
        last = solver.separation()
        while level and reached is not None and reached >= level:
            yield last.error, last.zeros
            level = next(levels, None)
    while last and level is not None:  # the path ended early: no sparser bank has any filter left
        yield last.error, last.zeros
        level = next(levels, None)


def knee(errors: Sequence[float]) -> int:
    """Return the rank at which the error curve lies furthest below the line between its ends."""
    chord = np.linspace(errors[0], errors[-1], len(errors))
    return 1 + int(np.argmax(chord - errors))


def speed_ups(bank: Bank, most: int) -> Iterator[tuple[int, float]]:
    """Yield ranks, and how many times faster each filters than the dense bank does by FFT.

    Both are timed here and now, on one thread.
    """
    rng, filters = np.random.default_rng(0), as_dense(bank).filters
    image = rng.random(_TRIAL_SHAPES[len(bank.size)], np.float32)
    padded = np.pad(image, [(0, taps - 1) for taps in bank.size])
    spectra = FFTConvolver(filters[:_TRIAL_FILTERS], padded.shape)
    dense = (
        fastest_seconds(lambda: list(spectra.convolve(padded)), _TRIALS)
        * len(filters)
        / len(spectra)
    )
    for rank in np.unique(np.geomspace(1, most, 9).round().astype(int)).tolist():
        factors = tuple(rng.random((rank, taps), np.float32) for taps in bank.size)
        trial = SeparableBank(factors, np.eye(1, rank), 0.0)
        yield rank, dense / fastest_seconds(partial(trial.apply, image, threads=1), _TRIALS)
