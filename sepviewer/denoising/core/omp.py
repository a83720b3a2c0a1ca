"""Sparse coding of patches by error-bounded orthogonal matching pursuit, and K-SVD's update.

The pursuit is the order-recursive kind, on the Gram matrix: each step takes the atom that lowers
the residual most, and no residual is ever formed.
"""

from typing import NamedTuple

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.denoising.core.patches import unit_rows
from sepviewer.kernels.jit import kernel, summing_kernel
from sepviewer.kernels.simd import FLOAT, address, multiply, sum_row

MOST_ATOMS = 16
"""In one patch's code."""
_INDEX_MASK = 4095  # an atom's number rides in the low bits of its score
_DEPENDENT = 1e-3  # an atom this little outside the span of those chosen is passed over
_BATCH = 32
_WORTH_MIXING = 0.8  # two thin products are slower, for each multiplication, than one wide one


class OMPCoder(NamedTuple):
    """A dictionary of unit `atoms`, (N, P), whose transpose is `analysis`, or else that @ `mixing`.

    The second form serves a separable dictionary: R responses, mixed into N correlations.
    """

    atoms: Floats
    gram: Floats
    analysis: Floats
    mixing: Floats


class Codes(NamedTuple):
    """For each patch: how many atoms it uses, which, and their coefficients."""

    counts: Array
    chosen: Array
    values: Floats


def make_coder(filters: Array, weights: Array | None = None) -> OMPCoder:
    """Make an OMP coder from (N, …) atoms, or from (R, …) separable filters and their (N, R)
    weights.

    A patch's mean is kept apart, so the atoms lose theirs.
    """
    rows = filters.reshape(len(filters), -1).astype(np.float64)
    rows = rows / (abs(rows).max() or 1)
    rows = rows - rows.mean(axis=1, keepdims=True)
    dense = rows if weights is None else np.einsum("nr,rp->np", weights, rows)
    norms = np.linalg.norm(dense, axis=1)
    scales = np.where(norms > 1e-6 * norms.max(), 1 / np.maximum(norms, 1e-300), 0)[:, None]
    atoms = (dense * scales).astype(np.float32)
    analysis, gram = np.ascontiguousarray(atoms.T), np.empty((len(atoms),) * 2, np.float32)
    multiply(atoms, analysis, gram)
    if weights is None or len(rows) * sum(atoms.shape) >= _WORTH_MIXING * atoms.size:
        return OMPCoder(atoms, gram, analysis, np.empty((0, 0), np.float32))
    factors = (np.ascontiguousarray(part.T, np.float32) for part in (rows, weights * scales))
    return OMPCoder(atoms, gram, *factors)


def mixtures(filters: Array, atoms: Array) -> Array:
    """Return the (N, R) weights by which R filters come closest to N atoms, means apart."""
    basis, targets = (part.reshape(len(part), -1).astype(np.float64) for part in (filters, atoms))
    basis -= basis.mean(axis=1, keepdims=True)
    return np.linalg.lstsq(basis.T, targets.T, rcond=1e-4)[0].T


def encode(coder: OMPCoder, patches: Floats, bound: float) -> Codes:
    """Code each row until its squared error is within `bound`, and leave the residual in it."""
    count = len(patches)
    codes = Codes(
        np.empty(count, np.int32),
        np.zeros((count, MOST_ATOMS), np.int32),
        np.zeros((count, MOST_ATOMS), np.float32),
    )
    _encode(*coder, patches, np.float32(bound), *codes)
    return codes


def ksvd_update(atoms: Floats, residuals: Floats, codes: Codes) -> Floats:
    """Run one K-SVD sweep, with a step of power iteration for each SVD. `residuals` is used up.

    Atoms that no patch uses become the residuals that are worst.
    """
    atoms = atoms.copy()
    patches, slots = np.nonzero(np.arange(MOST_ATOMS) < codes.counts[:, None])
    used = codes.chosen[patches, slots].astype(np.int16)
    order, uses = np.argsort(used, kind="stable"), np.bincount(used, minlength=len(atoms))
    _sweep(atoms, residuals, patches[order], codes.values[patches, slots][order], np.cumsum(uses))
    unused = np.flatnonzero(uses == 0)[: len(residuals)]
    if len(unused):
        worst = np.argsort(-np.einsum("np,np->n", residuals, residuals))[: len(unused)]
        atoms[unused] = unit_rows(residuals[worst])
    return atoms


@summing_kernel
def dot(first: Floats, second: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def add_scaled(target: Floats, scale: np.float32, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += scale * source[i]


@kernel
def _encode(
    atoms: Floats,
    gram: Floats,
    analysis: Floats,
    mixing: Floats,
    patches: Floats,
    bound: np.float32,
    counts: Array,
    chosen: Array,
    values: Floats,
) -> None:
    responses = np.empty((_BATCH, analysis.shape[1]), np.float32)
    correlations = np.empty((_BATCH, len(atoms)), np.float32) if len(mixing) else responses
    basis = np.empty((MOST_ATOMS + 1, len(atoms)), np.float32)
    spare, scores = np.empty(len(atoms), np.float32), np.empty(len(atoms), np.float32)
    weights, bits = np.empty(MOST_ATOMS + 1, np.float32), scores.view(np.int32)
    for first in range(0, len(patches), _BATCH):
        size = min(_BATCH, len(patches) - first)
        multiply(patches[first : first + size], analysis, responses[:size])
        if len(mixing):
            multiply(responses[:size], mixing, correlations[:size])
        for n in range(first, first + size):
            left, energy, used = correlations[n - first], dot(patches[n], patches[n]), 0
            for i in range(len(left)):
                spare[i], scores[i] = 1, left[i] * left[i]
            while energy > bound:
                best = _highest(bits)
                if not scores[best] > 1e-3 * bound:
                    break
                length = np.sqrt(spare[best])
                step = left[best] / length
                chosen[n, used], values[n, used], energy = best, step, energy - step * step
                # Row k of `basis` is each atom's product with the k-th orthonormalised choice.
                if energy <= bound or used + 1 == MOST_ATOMS:
                    basis[used, best], used = length, used + 1
                    break
                row, products = basis[used], gram[best]
                for i in range(len(row)):
                    row[i] = products[i]
                if used:
                    for k in range(used):
                        weights[k] = -basis[k, best] / length
                    weights[used], line = 1 / length, len(row) * FLOAT
                    sum_row(
                        address(row), address(basis), line, address(weights), used + 1, len(row)
                    )
                _project_out(row, step, left, spare, scores)
                used += 1
            counts[n] = used
            for k in range(used - 1, -1, -1):
                value = values[n, k]
                for later in range(k + 1, used):
                    value -= basis[k, chosen[n, later]] * values[n, later]
                values[n, k] = value / basis[k, chosen[n, k]]
                add_scaled(patches[n], -values[n, k], atoms[chosen[n, k]])


@kernel
def _highest(bits: Array) -> int:
    """Return the largest of positive floats.

    Positive floats are ordered as their bits are, and a maximum of integers vectorises.
    """
    best = np.int32(0)
    for i in range(len(bits)):
        best = max(best, np.int32(bits[i] & ~_INDEX_MASK | i))
    return int(best & _INDEX_MASK)


@kernel
def _project_out(
    row: Floats, step: np.float32, left: Floats, spare: Floats, scores: Floats
) -> None:
    for i in range(len(row)):
        correlation, room = left[i] - step * row[i], spare[i] - row[i] * row[i]
        left[i], spare[i] = correlation, room
        scores[i] = (
            correlation * correlation / room if room > np.float32(_DEPENDENT) else np.float32(0)
        )


@kernel
def _sweep(atoms: Floats, residuals: Floats, patches: Array, values: Floats, ends: Array) -> None:
    fresh, first = np.empty(atoms.shape[1], np.float32), 0
    for k in range(len(atoms)):
        old, uses, first = atoms[k], range(first, ends[k]), ends[k]
        fresh[:], weight = 0, np.float32(0)
        for use in uses:
            add_scaled(fresh, values[use], residuals[patches[use]])
            weight += values[use] * values[use]
        add_scaled(fresh, weight, old)
        length = np.sqrt(dot(fresh, fresh))
        if 0 < length < np.inf:
            for p in range(len(fresh)):
                fresh[p] /= length
            for use in uses:
                residual = residuals[patches[use]]
                add_scaled(residual, values[use], old)
                add_scaled(residual, -dot(residual, fresh), fresh)
            for p in range(len(fresh)):
                old[p] = fresh[p]
