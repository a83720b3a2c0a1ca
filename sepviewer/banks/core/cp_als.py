"""The compiled sweeps of CP decomposition by alternating least squares: see `cp`.

Factors are stacked in one (rows, rank) matrix, so that every loop runs along the rank. `ends`
holds the bounds of the filter, z, y and x modes in it; a 2D bank has one z row, fixed at 1.
"""

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.simd import address, multiply, sum_products, sum_row

_ROUNDING = 4e-7  # times the rank: what keeps a singular system solvable in float32
_TRUSTED = 1e-3  # below this, a squared error found by subtraction is mostly rounding
_LASSO_PASSES = 2
_FASTEST = 0.95


@kernel
def run_sweeps(
    bank: Floats,
    transposed: Floats,
    ends: Array,
    modes: Array,
    factors: Floats,
    ahead: Floats,
    state: Array,
    ridge: float,
    cuts: Array,
    sweeps: int,
) -> None:
    """Improve the `modes` of `factors` of a unit-norm (N, pixels) bank in place; 0 comes last.

    Each mode is solved against the others pushed `ahead` along their last step, and the push
    shrinks whenever the objective rises (extrapolation with restarts). `state` carries the
    squared error, the objective, the push and its ceiling from one call to the next.
    """
    rank = factors.shape[1]
    pixels, lines = _workspace(bank, ends, factors)
    targets = np.empty_like(factors)
    grams, system = np.empty((4, rank, rank), np.float32), np.empty((rank, rank), np.float32)
    for mode in range(4):
        _gram(ahead[ends[mode] : ends[mode + 1]], grams[mode])
    for _ in range(sweeps):
        # In proportion to the error, so that it vanishes for a bank that can be fitted exactly.
        damping = ridge * state[0]
        multiply(transposed, ahead[: ends[1]], pixels)
        penalty = 0.0
        for mode in modes:
            rows = slice(ends[mode], ends[mode + 1])
            pushed, target = ahead[rows], targets[rows]
            if mode:
                _contract(pixels, ahead, ends, mode, lines, target)
            else:
                _spatial_products(ahead, ends, lines, pixels)
                multiply(bank, pixels, target)
            _product_of_others(grams, mode, system)
            _update(pushed, target, system, damping, cuts[mode])
            if mode == 0:
                state[0] = _quick_squared_error(bank, pushed, pixels, target, system)
            if cuts[mode]:
                for value in pushed.reshape(-1):
                    penalty += 2 * cuts[mode] * abs(value)
            _push(factors[rows].reshape(-1), pushed.reshape(-1), np.float32(state[2]))
            _gram(pushed, grams[mode])

        energy = _balance(factors, ahead, grams, ends, modes)
        objective = state[0] * np.exp(min(ridge * energy, 50.0)) + penalty
        if objective > state[1]:
            _push(ahead.reshape(-1), factors.reshape(-1), np.float32(0))
            for mode in modes:
                _gram(ahead[ends[mode] : ends[mode + 1]], grams[mode])
            state[3], state[2] = state[2], state[2] / 1.5
        else:
            state[2], state[3] = min(state[3], state[2] * 1.05), min(_FASTEST, state[3] * 1.02)
        state[1] = objective


@kernel
def squared_error(bank: Floats, ends: Array, factors: Floats) -> float:
    pixels, lines = _workspace(bank, ends, factors)
    _spatial_products(factors, ends, lines, pixels)
    return _squared_residual(bank, factors[: ends[1]], pixels)


@kernel
def _workspace(bank: Floats, ends: Array, factors: Floats) -> tuple[Floats, Floats]:
    """Return room for a value of each component at each pixel of a filter, and at each of its
    lines.
    """
    pixels, rank = bank.shape[1], factors.shape[1]
    lines = pixels // (ends[4] - ends[3])
    return np.empty((pixels, rank), np.float32), np.empty((lines, rank), np.float32)


@kernel
def _balance(factors: Floats, ahead: Floats, grams: Floats, ends: Array, modes: Array) -> float:
    """Give each component one norm in every mode (Eq. 4.36); return Σ‖component‖²."""
    rank = factors.shape[1]
    gains, energy = np.empty((4, rank), np.float32), 0.0
    for r in range(rank):
        squared = 1.0
        for mode in modes:
            squared *= grams[mode, r, r]
        energy += squared
        even = squared ** (1 / len(modes))
        for mode in modes:
            # A faded component is set to zero before it reaches the slow denormal numbers.
            gains[mode, r] = np.sqrt(even / grams[mode, r, r]) if squared > 1e-24 else 0.0
    line = factors.strides[0]
    for mode in modes:
        gain = address(gains[mode])
        for stack in (address(factors), address(ahead)):
            for row in range(stack + ends[mode] * line, stack + ends[mode + 1] * line, line):
                sum_products(row, row, 0, gain, 0, 1, rank)
        _gram(ahead[ends[mode] : ends[mode + 1]], grams[mode])
    return energy


@kernel
def _transposed(matrix: Floats) -> Floats:
    result = np.empty((matrix.shape[1], len(matrix)), np.float32)
    for i in range(len(matrix)):
        for j in range(len(result)):
            result[j, i] = matrix[i, j]
    return result


@kernel
def _gram(factor: Floats, out: Floats) -> None:
    multiply(_transposed(factor), factor, out)


@kernel
def _product_of_others(grams: Floats, mode: int, out: Floats) -> None:
    result = address(out)
    sum_products(result, address(grams[mode - 1]), 0, address(grams[mode - 2]), 0, 1, out.size)
    sum_products(result, result, 0, address(grams[mode - 3]), 0, 1, out.size)


@kernel
def _outer(first: int, count: int, second: int, length: int, out: Floats) -> None:
    """Write the Khatri–Rao product of `count` rows at `first` with `length` rows at `second`."""
    row, line, rank = address(out), out.strides[0], out.shape[1]
    for i in range(count):
        for j in range(length):
            sum_products(row, first + i * line, 0, second + j * line, 0, 1, rank)
            row += line


@kernel
def _spatial_products(factors: Floats, ends: Array, lines: Floats, out: Floats) -> None:
    """Write the separable filters, as (pixels, rank)."""
    depth, height, width = ends[2] - ends[1], ends[3] - ends[2], ends[4] - ends[3]
    _outer(address(factors[ends[1]]), depth, address(factors[ends[2]]), height, lines)
    _outer(address(lines), depth * height, address(factors[ends[3]]), width, out)


@kernel
def _contract(
    mixed: Floats, factors: Floats, ends: Array, mode: int, lines: Floats, out: Floats
) -> None:
    """Sum the (pixels, rank) mixed filters against every spatial factor but `mode`'s."""
    depth, height, width = ends[2] - ends[1], ends[3] - ends[2], ends[4] - ends[3]
    z, y, x = address(factors[ends[1]]), address(factors[ends[2]]), address(factors[ends[3]])
    line, rank = out.strides[0], out.shape[1]
    source, partial, result = address(mixed), address(lines), address(out)
    if mode == 3:
        _outer(z, depth, y, height, lines)
        for i in range(width):
            at = i * line
            sum_products(
                result + at, source + at, width * line, partial, line, depth * height, rank
            )
        return
    for i in range(depth * height):
        sum_products(partial + i * line, source + i * width * line, line, x, line, width, rank)
    for i in range(len(out)):
        at = i * line
        if mode == 2:
            sum_products(result + at, partial + at, height * line, z, line, depth, rank)
        else:
            sum_products(result + at, partial + height * at, line, y, line, height, rank)


@kernel
def _update(factor: Floats, target: Floats, system: Floats, damping: float, cut: float) -> None:
    """Minimise ½‖bank − model‖² + ½·damping·Σ‖component‖² + cut·‖factor‖₁ over one factor."""
    rows, rank = factor.shape
    damped, residual = system.copy(), np.empty_like(factor)
    for r in range(rank):
        damped[r, r] = damped[r, r] * (1 + damping) + 1e-20
    multiply(factor, damped, residual)
    _add(residual.reshape(-1), np.float32(-1), target.reshape(-1))
    if cut == 0:
        # Solving for the step, not the factor, lets later sweeps correct float32's rounding.
        step = np.empty_like(factor)
        multiply(residual, _inverse(damped), step)
        _add(factor.reshape(-1), np.float32(1), step.reshape(-1))
        return
    for _ in range(_LASSO_PASSES):
        for r in range(rank):
            for i in range(rows):
                pull = residual[i, r] + damped[r, r] * factor[i, r]
                value = np.float32(np.sign(pull) * max(abs(pull) - cut, 0.0) / damped[r, r])
                change, factor[i, r] = value - factor[i, r], value
                if change:
                    for other in range(rank):
                        residual[i, other] -= change * damped[r, other]


@kernel
def _add(total: Floats, keep: float, extra: Floats) -> None:
    for i in range(len(total)):
        total[i] = keep * total[i] + extra[i]


@kernel
def _inverse(matrix: Floats) -> Floats:
    """Invert a positive definite matrix through its Cholesky factor, whose rows come one by one.

    At this size a call to LAPACK costs several times as much.
    """
    size, floor = len(matrix), _ROUNDING * len(matrix)
    # Gram–Schmidt on [matrix | identity] leaves [Lᵀ | L⁻¹].
    rows, column = np.zeros((size, 2 * size), np.float32), np.empty((1, size), np.float32)
    for k in range(size):
        pivot = matrix[k, k] * (1 + floor)
        for j in range(k):
            pivot -= rows[j, k] * rows[j, k]
        scale = 1 / np.sqrt(max(pivot, floor * matrix[k, k]))
        for j in range(k):
            column[0, j] = -scale * rows[j, k]
        column[0, k], rows[k, size + k] = scale, 1
        for j in range(k, size):
            rows[k, j] = matrix[k, j]
        sum_row(address(rows[k]), address(rows), rows.strides[0], address(column), k + 1, 2 * size)
    lower, inverse = rows[:, size:].copy(), np.empty_like(matrix)
    _gram(lower, inverse)
    return inverse


@kernel
def _push(current: Floats, updated: Floats, push: float) -> None:
    for i in range(len(current)):
        value = updated[i]
        updated[i] = value + push * (value - current[i]) if value else value
        current[i] = value


@kernel
def _quick_squared_error(
    bank: Floats, weights: Floats, filters: Floats, target: Floats, system: Floats
) -> float:
    modelled = np.empty_like(weights)
    multiply(weights, system, modelled)
    _add(modelled.reshape(-1), np.float32(-0.5), target.reshape(-1))
    squared = 1 - 2 * _inner(weights, modelled)
    return squared if squared > _TRUSTED else _squared_residual(bank, weights, filters)


@kernel
def _squared_residual(bank: Floats, weights: Floats, filters: Floats) -> float:
    residual = np.empty_like(bank)
    multiply(weights, _transposed(filters), residual)
    _add(residual.reshape(-1), np.float32(-1), bank.reshape(-1))
    return _inner(residual, residual)


@kernel
def _inner(first: Floats, second: Floats) -> float:
    sums, line = np.empty(first.shape[1], np.float32), first.strides[0]
    sum_products(address(sums), address(first), line, address(second), line, len(first), len(sums))
    total = 0.0
    for i in range(len(sums)):
        total += sums[i]
    return total
