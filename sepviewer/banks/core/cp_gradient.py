"""CP decomposition by nonlinear conjugate gradients on all factors at once (Tekin 2013, §4.3)."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from sepviewer.banks.core.cp import Estimate, normalise_factors, unit_bank
from sepviewer.data.arrays import Array
from sepviewer.kernels.convolution import outer_products

_STEPS_A_ROUND = 50
_MOST_ROUNDS = 60


def objective(bank: Array, factors: Sequence[Array], tikhonov: float) -> tuple[float, list[Array]]:
    """Return Eq. 4.35 and its gradient in each (R, size) factor, the weights' factor first."""
    filters = outer_products(factors[1:]).reshape(len(factors[0]), -1)
    residual = factors[0].T @ filters - bank.reshape(len(bank), -1)
    mixed = (factors[0] @ residual).reshape(-1, *bank.shape[1:])
    gradients = [filters @ residual.T]
    for axis in range(1, len(factors)):
        others = outer_products([*factors[1:axis], *factors[axis + 1 :]]).reshape(len(mixed), -1, 1)
        unfolded = np.moveaxis(mixed, axis, 1).reshape(*factors[axis].shape, -1)
        gradients.append((unfolded @ others)[..., 0])
    value = np.sum(residual**2) + tikhonov * sum(np.sum(factor**2) for factor in factors)
    return value / 2, [g + tikhonov * factor for g, factor in zip(gradients, factors, strict=True)]


def cp_conjugate_gradient(
    filters: Array, rank: int, rng: np.random.Generator, ridge: float, tolerance: float
) -> Iterator[Estimate]:
    """Yield an estimate after each round of Polak–Ribière steps, until the error settles."""
    unit, norm = unit_bank(filters)
    bank, ends = unit.astype(np.float64), rank * np.cumsum(unit.shape)[:-1]

    def unpack(vector: Array) -> list[Array]:
        return [part.reshape(rank, -1) for part in np.split(vector, ends)]

    def packed(vector: Array, tikhonov: float) -> tuple[float, Array]:
        value, gradients = objective(bank, unpack(vector), tikhonov)
        return value, np.concatenate([gradient.ravel() for gradient in gradients])

    vector = np.concatenate(
        [rng.standard_normal(rank * n) * 0.4 / math.sqrt(n) for n in bank.shape]
    )
    options = {"maxiter": _STEPS_A_ROUND, "gtol": 1e-12}
    error, steps = math.inf, 0
    for _ in range(_MOST_ROUNDS):
        # As in `cp`, the penalty follows the error; the first round lets components grow.
        tikhonov = ridge * error**2 if steps else 0.0
        solution = scipy.optimize.minimize(packed, vector, (tikhonov,), "CG", True, options=options)
        vector, steps, before = solution.x, steps + max(1, solution.nit), error
        weights, *factors = unpack(vector)
        error = math.sqrt(2 * packed(vector, 0.0)[0])
        yield Estimate(steps, normalise_factors(factors, weights.T * norm, error if norm else 0.0))
        if error < 1e-6 or abs(before - error) < min(tolerance, 0.02 * error):
            return
