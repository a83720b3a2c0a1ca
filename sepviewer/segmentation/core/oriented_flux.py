"""Optimally oriented flux (Law and Chung 2008), the thesis's baseline for tubes."""

from collections.abc import Sequence

import numpy as np
import scipy

from sepviewer.data.arrays import Array
from sepviewer.data.features import gaussian_radius
from sepviewer.kernels.convolution import gaussian_taps
from sepviewer.segmentation.core.gaussian_derivatives import HESSIAN_ORDERS


def flux_filters(radii: Sequence[float], steps: Sequence[float], margin: Sequence[int]) -> Array:
    """Return for each radius, the filters that give the entries of the flux matrix.

    The flux of the gradient through a sphere equals the Hessian summed over its ball, which is
    smoothed by one pixel and divided by the sphere's area.
    """
    grid = np.ogrid[tuple(slice(-reach, reach + 1) for reach in margin)]
    distance = np.sqrt(sum((axis * step) ** 2 for axis, step in zip(grid, steps, strict=True)))
    filters = []
    for radius in radii:
        ball = np.clip(radius + 0.5 - distance, 0, 1)
        ball *= radius / len(steps) / ball.sum()  # a ball's volume over its area
        for orders in HESSIAN_ORDERS[len(steps)]:
            entry = ball
            for axis, (order, step) in enumerate(zip(orders, steps, strict=True)):
                taps = gaussian_taps(1 / step, order, gaussian_radius(1 / step))
                entry = scipy.ndimage.convolve1d(entry, taps, axis, mode="constant")
            filters.append(entry)
    return np.array(filters)
