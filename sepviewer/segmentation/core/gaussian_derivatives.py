"""Rotation invariants of Gaussian derivatives: band-passes, gradient size, Hessian eigenvalues."""

import itertools
from collections.abc import Sequence

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.features import gaussian_radius
from sepviewer.kernels.convolution import gaussian_taps
from sepviewer.kernels.jit import kernel
from sepviewer.segmentation.core.pointwise import eigenvalues_2d, eigenvalues_3d

# The derivatives' orders along each axis: value, gradient, Hessian diagonal, off-diagonal.
_ORDERS_2D = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
_ORDERS_3D = (
    *((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)),
    *((2, 0, 0), (0, 2, 0), (0, 0, 2), (1, 1, 0), (1, 0, 1), (0, 1, 1)),
)
HESSIAN_ORDERS = {2: _ORDERS_2D[3:], 3: _ORDERS_3D[4:]}


def smoothing_factors(sigmas: Sequence[float]) -> list[Array]:
    """Return 2D Gaussians, as separable filters."""
    radius = gaussian_radius(max(sigmas))
    return [np.array([gaussian_taps(sigma, 0, radius) for sigma in sigmas])] * 2


def derivative_factors(scales: Sequence[float], steps: Sequence[float]) -> list[Array]:
    """Return the separable filters whose responses `fill_invariants` reads."""
    orders = _ORDERS_2D if len(steps) == 2 else _ORDERS_3D
    return [
        np.array(
            [
                gaussian_taps(scale / step, order[axis], gaussian_radius(max(scales) / step))
                for scale, order in itertools.product(scales, orders)
            ]
        )
        for axis, step in enumerate(steps)
    ]


@kernel
def fill_invariants(derivatives: Floats, axes: int, count: int, out: Floats) -> None:
    """Turn the first `count` columns of derivative responses into invariants.

    For each scale, `out` gets the smoothed value less the next scale's (the last is left as it
    is), the gradient's size, and the Hessian's eigenvalues from the largest down.
    """
    given, made = (6, 4) if axes == 2 else (10, 5)
    scales = len(derivatives) // given
    for scale in range(scales):
        rows, target = derivatives[scale * given :], out[scale * made :]
        value, band = rows[0], target[0]
        if scale + 1 < scales:
            coarser = rows[given]
            for i in range(count):
                band[i] = value[i] - coarser[i]
        else:
            for i in range(count):
                band[i] = value[i]
        if axes == 2:
            _shape_2d(rows, count, target)
        else:
            _shape_3d(rows, count, target)


@kernel
def _shape_2d(rows: Floats, count: int, out: Floats) -> None:
    y, x, yy, xx, yx = rows[1], rows[2], rows[3], rows[4], rows[5]
    slope, larger, smaller = out[1], out[2], out[3]
    for i in range(count):
        slope[i] = np.sqrt(y[i] * y[i] + x[i] * x[i])
    for i in range(count):
        larger[i], smaller[i] = eigenvalues_2d(yy[i], xx[i], yx[i])


@kernel
def _shape_3d(rows: Floats, count: int, out: Floats) -> None:
    z, y, x = rows[1], rows[2], rows[3]
    zz, yy, xx, zy, zx, yx = rows[4], rows[5], rows[6], rows[7], rows[8], rows[9]
    slope, largest, middle, smallest = out[1], out[2], out[3], out[4]
    for i in range(count):
        slope[i] = np.sqrt(z[i] * z[i] + y[i] * y[i] + x[i] * x[i])
    for i in range(count):
        largest[i], middle[i], smallest[i] = eigenvalues_3d(
            zz[i], yy[i], xx[i], zy[i], zx[i], yx[i]
        )


@kernel
def fill_detail_sizes(slopes: Floats, gradient: Floats, laplacian: Floats) -> None:
    y, x, yy, xx = slopes[0], slopes[1], slopes[2], slopes[3]
    for i in range(len(gradient)):
        gradient[i], laplacian[i] = np.sqrt(y[i] * y[i] + x[i] * x[i]), abs(yy[i] + xx[i])
