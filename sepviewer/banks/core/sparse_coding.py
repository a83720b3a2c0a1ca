"""Convolutional sparse coding by an active set: the inner problem of Eq. 3.3 in Tekin 2013.

    min over t of  ½‖x − Σ_j f_j * t_j‖² + λ‖t‖₁

Nearly all of t is zero, so it is kept as a list of atoms: a filter, a place and an amplitude.
Each round correlates the residual with every filter once, adds the best local matches, and
descends on the listed amplitudes alone, which costs little. Arrays are ZYX, with one slice in 2D.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from sepviewer.data.arrays import Array, Floats
from sepviewer.kernels.fft_convolution import FFTConvolver
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.simd import address, sum_products

_PASSES = 6
_APART = 5  # atoms added in one round are local maxima over this many pixels


@dataclass(frozen=True, eq=False)
class Code:
    """`atoms` is (n, 4): the filter, and the z, y and x of its first tap."""

    atoms: Array
    amplitudes: Floats
    residual: Floats

    def objective(self, penalty: float) -> float:
        fit = np.sum(self.residual**2, dtype=float) / 2
        return float(fit + penalty * np.sum(abs(self.amplitudes), dtype=float))


def correlator(filters: Floats, shape: tuple[int, ...]) -> FFTConvolver:
    flipped = filters[:, ::-1, ::-1, ::-1]
    return FFTConvolver(flipped[:, 0] if filters.shape[1] == 1 else flipped, shape)


def encode(
    signal: Floats, filters: Floats, spectra: FFTConvolver, penalty: float, rounds: int
) -> Code:
    """Code a signal with unit-norm filters, of which `spectra` is the `correlator`."""
    residual = np.array(signal, np.float32, order="C")
    atoms, amplitudes = np.empty((0, 4), np.int64), np.empty(0, np.float32)
    places = tuple(np.subtract(signal.shape, filters.shape[1:]) + 1)
    for _ in range(rounds):
        best, which = np.zeros(places, np.float32), np.zeros(places, np.int32)
        for index, match in enumerate(spectra.convolve(residual)):
            _keep_best(np.ascontiguousarray(match).reshape(-1), index, best.ravel(), which.ravel())
        peaks = (best > penalty * 1.001) & (best == scipy.ndimage.maximum_filter(best, _APART))
        if not peaks.any():
            break
        order = np.argsort(-best[peaks], kind="stable")
        atoms = np.concatenate([np.column_stack([which[peaks], *np.nonzero(peaks)])[order], atoms])
        amplitudes = np.concatenate([np.zeros(len(order), np.float32), amplitudes])
        _descend(residual, filters, atoms, amplitudes, penalty)
        atoms, amplitudes = atoms[amplitudes != 0], amplitudes[amplitudes != 0]
    return Code(atoms, amplitudes, residual)


def filter_gradient(code: Code, shape: tuple[int, ...]) -> tuple[Floats, Array]:
    """Return the objective's gradient in (N, z, y, x) filters, and each filter's Σ amplitude²."""
    gradient = np.zeros(shape, np.float32)
    _gather(code.residual, code.atoms, code.amplitudes, gradient)
    return gradient, np.bincount(code.atoms[:, 0], code.amplitudes**2, shape[0])


@kernel
def _keep_best(match: Floats, index: int, best: Floats, which: Array) -> None:
    for i in range(len(match)):
        size = abs(match[i])
        which[i] = index if size > best[i] else which[i]
        best[i] = max(size, best[i])


@kernel
def _descend(
    residual: Floats, filters: Floats, atoms: Array, amplitudes: Floats, penalty: float
) -> None:
    _, depth, height, width = filters.shape
    sums = np.empty((depth, width), np.float32)
    for _ in range(_PASSES):
        for i in range(len(atoms)):
            taps, z, y, x = filters[atoms[i, 0]], atoms[i, 1], atoms[i, 2], atoms[i, 3]
            pull = amplitudes[i]
            for dz in range(depth):
                under = address(residual[z + dz, y, x:])
                line, step = residual.strides[1], taps.strides[1]
                sum_products(address(sums[dz]), under, line, address(taps[dz]), step, height, width)
                for dx in range(width):
                    pull += sums[dz, dx]
            value = np.float32(np.sign(pull) * max(abs(pull) - penalty, 0.0))
            change = value - amplitudes[i]
            if abs(change) > 0.01 * penalty or value == 0 != change:
                amplitudes[i] = value
                for dz in range(depth):
                    for dy in range(height):
                        row = residual[z + dz, y + dy, x:]
                        for dx in range(width):
                            row[dx] -= change * taps[dz, dy, dx]


@kernel
def _gather(residual: Floats, atoms: Array, amplitudes: Floats, gradient: Floats) -> None:
    for i in range(len(atoms)):
        total, z, y, x = gradient[atoms[i, 0]], atoms[i, 1], atoms[i, 2], atoms[i, 3]
        for dz in range(total.shape[0]):
            for dy in range(total.shape[1]):
                row = residual[z + dz, y + dy, x:]
                for dx in range(total.shape[2]):
                    total[dz, dy, dx] -= amplitudes[i] * row[dx]
