"""Pushing filters towards rank one through their nuclear norm, and SEP-COMB, which does so."""

import math
from collections.abc import Iterator

import numpy as np

from sepviewer.banks.core.cp import ROUND, Estimate, normalise_factors, unit_bank
from sepviewer.data.arrays import Array
from sepviewer.kernels.convolution import outer_products

_COMB_SWEEPS = 200
_COMB_THRESHOLDS = (0.002, 0.3)


def shrink_singular_values(filters: Array, threshold: float) -> Array:
    """Soft-threshold each filter's singular values, and restore its unit norm.

    `threshold` is relative to the largest value. In 2D this is the proximal step of the nuclear
    norm; a 3D filter takes that step for each of its three unfoldings in turn.
    """
    axes = [axis for axis in range(1, filters.ndim) if filters.shape[axis] > 1]
    for axis in axes if len(axes) > 2 else axes[:1]:
        moved = np.moveaxis(filters, axis, 1)
        matrix = moved.reshape(*moved.shape[:2], -1)
        squares, bases = np.linalg.eigh(matrix @ matrix.swapaxes(1, 2))
        values = np.sqrt(squares.clip(1e-30))
        kept = np.maximum(0, 1 - threshold * values[:, -1:] / values)
        matrix = (bases * kept[:, None]) @ (bases.swapaxes(1, 2) @ matrix)
        filters = np.moveaxis(matrix.reshape(moved.shape), 1, axis)
    norms = np.linalg.norm(filters.reshape(len(filters), -1), axis=1).clip(1e-30)
    return filters / norms.reshape(-1, *[1] * (filters.ndim - 1))


def leading_factors(filters: Array) -> list[Array]:
    """Return each filter's leading singular vector along each axis, as (N, size) arrays."""
    unfolded = (
        np.moveaxis(filters, axis, 1).reshape(len(filters), filters.shape[axis], -1)
        for axis in range(1, filters.ndim)
    )
    return [np.linalg.eigh(m @ m.swapaxes(1, 2))[1][..., -1] for m in unfolded]


def sep_comb(
    filters: Array, rank: int, rng: np.random.Generator, ridge: float
) -> Iterator[Estimate]:
    """Run SEP-COMB (Eq. 3.6): fit the bank by mixtures of `rank` filters of low nuclear norm.

    The penalty rises until the filters are separable; the weights are then fitted to their rank-one
    parts.
    """
    bank, norm = unit_bank(filters)
    flat = bank.reshape(len(bank), -1).astype(np.float64)
    basis = shrink_singular_values(rng.standard_normal((rank, *bank.shape[1:])), 0).reshape(
        rank, -1
    )
    damping = (ridge / 10 + 1e-9) * np.eye(rank)

    def mixing(rows: Array) -> Array:
        return np.linalg.solve(rows @ rows.T + damping, rows @ flat.T).T

    for sweep, threshold in enumerate(np.geomspace(*_COMB_THRESHOLDS, _COMB_SWEEPS), 1):
        weights = mixing(basis)
        gram, pull = weights.T @ weights, weights.T @ flat
        for k in np.flatnonzero(np.diag(gram) > 1e-20):
            free = basis[k] + (pull[k] - gram[k] @ basis) / gram[k, k]
            basis[k] = shrink_singular_values(free.reshape(1, *bank.shape[1:]), threshold).ravel()
        if sweep % ROUND == 0:
            factors = leading_factors(basis.reshape(rank, *bank.shape[1:]))
            rows = outer_products(factors).reshape(rank, -1)
            weights = mixing(rows)
            error = math.sqrt(np.sum((flat - weights @ rows) ** 2))
            yield Estimate(sweep, normalise_factors(factors, weights * norm, error))
