"""Learning convolutional filters from crops: NON-SEP and SEP-DIRECT (Tekin 2013, Eqs. 3.3, 3.4).

Crops are (n, z, y, x) and filters (N, z, y, x), with one slice in 2D.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from sepviewer.banks.core.nuclear_norm import shrink_singular_values
from sepviewer.banks.core.sparse_coding import Code, filter_gradient
from sepviewer.data.arrays import Array, Floats
from sepviewer.kernels.convolution import outer_products

DUPLICATE = 0.95
"""Filters that correlate this well at some shift are the same filter."""
_DEAD = 0.1  # a filter that does less than this share of the average filter's work
_LOUDEST = 4.0  # local contrast is capped at this multiple of the typical
_MEMORY = 0.9
_MOST_RENEWALS = 3


def local_contrast(crops: Floats, size: Sequence[int]) -> Floats:
    window = (1, *(taps // 2 | 1 for taps in size))
    return np.sqrt(scipy.ndimage.uniform_filter(crops**2, window).clip(0))


def normalise_contrast(crops: Floats, size: Sequence[int]) -> Floats:
    """Return high-passed crops at a typical contrast of 1, faded out where filters cannot reach.

    The strongest edges are toned down, or a few of them, such as the rim of a field of view, would
    claim most of the filters.
    """
    contrast = local_contrast(crops, size)
    # Weighted by contrast, so that a background of zeros does not count.
    ranked = np.sort(contrast.ravel()[::7])
    mass = np.cumsum(np.sqrt(ranked), dtype=np.float64)
    typical = ranked[np.searchsorted(mass, 0.6 * mass[-1])] or contrast.max()
    fades = [
        np.clip(np.minimum(ramp, ramp[::-1]) * 2 / taps - 0.3, 0, 1)[None]
        if taps > 1
        else [[1] * n]
        for taps, n in zip(size, crops.shape[1:], strict=True)
        for ramp in [np.arange(n)]
    ]
    window = outer_products([np.array(fade, np.float32) for fade in fades])
    return crops * window / np.hypot(typical, contrast / _LOUDEST)


class Dictionary:
    """Unit-norm, zero-mean filters, and the running account of how much each is used."""

    def __init__(self, crops: Floats, count: int, size: Sequence[int], rng: np.random.Generator):
        self._size, self._rng = tuple(size), rng
        bells = [np.exp(-0.5 * ((np.arange(n) - (n - 1) / 2) / (n / 5)) ** 2)[None] for n in size]
        self._bell = outer_products(bells)[0].astype(np.float32)
        self.filters = self._patches(crops, count)
        self._usage: Array = np.zeros(count)

    def update(self, codes: Sequence[Code], rate: float, low_rank: float = 0.0) -> None:
        """Step towards the filters that best explain the codes; a `rate` of 1 goes all the way."""
        gradients, usages = zip(
            *(filter_gradient(c, self.filters.shape) for c in codes), strict=True
        )
        usage = np.sum(usages, axis=0)
        self._usage = _MEMORY * self._usage + (1 - _MEMORY) * usage if self._usage.any() else usage
        # Σ amplitude² is the objective's curvature in a filter whose atoms do not overlap.
        curvature = np.maximum(usage, self._usage) + 1e-12
        moved = self.filters - sum(gradients) * (rate / curvature)[:, None, None, None]
        self.filters = self._standardised(
            shrink_singular_values(moved, low_rank) if low_rank else moved
        )

    def centre(self) -> None:
        """Shift each filter by whole pixels, to bring its energy to the middle."""
        grid = np.indices(self._size).reshape(3, -1).T - (np.array(self._size) - 1) / 2
        offsets = self.filters.reshape(len(self.filters), -1) ** 2 @ grid
        # A little over a half, so that a filter between two places does not hop to and fro.
        for index in np.flatnonzero((abs(offsets) > 0.6).any(axis=1)):
            shifted = scipy.ndimage.shift(self.filters[index], -np.rint(offsets[index]), order=0)
            self.filters[index] = self._standardised(shifted[None])[0]

    def renew(self, young: bool) -> None:
        """Replace dead and duplicate filters by variations on the busiest.

        Fresh patches would mostly end up fitting noise; this spends filters where the work is.
        Only a `young` bank has time to replace those that are merely little used.
        """
        for _ in range(_MOST_RENEWALS):
            if not self._replace((_DEAD if young else 1e-9) * self._usage.mean()):
                return

    def _replace(self, least_usage: float) -> bool:
        used = self._usage[:, None] >= self._usage
        lesser = np.where(used & used.T, np.triu(used), used)
        duplicate = ((similarity(self.filters) > DUPLICATE) & lesser).any(axis=0)
        spent = np.flatnonzero(duplicate | (self._usage < least_usage))
        chance = np.sqrt(self._usage) + 1e-12
        for index in spent:
            parent = self._rng.choice(len(chance), p=chance / chance.sum())
            self.filters[index] = self._varied(self.filters[parent])
        self._usage[spent] = 2 * _DEAD * self._usage.mean()
        self.centre()
        return bool(len(spent))

    def _varied(self, taps: Floats) -> Floats:
        """Return the filter turned in its plane, stretched, and tilted out of it."""
        angle, centre = self._rng.uniform(0, 2 * np.pi), (np.array(self._size) - 1) / 2
        warp = np.eye(3) + 0.2 * self._rng.standard_normal((3, 3))
        warp[0] = warp[0] if self._size[0] > 1 else (1, 0, 0)
        warp[:, 1:] = warp[:, 1:] @ [
            [np.cos(angle), -np.sin(angle)],
            [np.sin(angle), np.cos(angle)],
        ]
        varied = scipy.ndimage.affine_transform(
            taps, warp, centre - warp @ centre, order=1, mode="grid-constant"
        )
        return self._standardised((varied * np.sqrt(self._bell))[None])[0]

    def by_usage(self) -> Floats:
        return self.filters[np.argsort(-self._usage, kind="stable")]

    def _patches(self, crops: Floats, count: int) -> Floats:
        """Return patches around places drawn by their energy, faded towards their borders."""
        windows: Any = np.lib.stride_tricks.sliding_window_view(crops, self._size, (1, 2, 3))
        places = tuple(self._rng.integers(n, size=20_000) for n in windows.shape[:4])
        chance = windows[..., *(n // 2 for n in self._size)][places].astype(float) ** 2 + 1e-12
        chosen = self._rng.choice(len(chance), count, replace=False, p=chance / chance.sum())
        patches = windows[tuple(axis[chosen] for axis in places)]
        noise = 0.01 * self._rng.standard_normal(patches.shape, np.float32)
        return self._standardised((patches + noise) * self._bell)

    def _standardised(self, filters: Array) -> Floats:
        # The mean is taken out of the middle, to leave the borders at zero.
        means = filters.sum(axis=(1, 2, 3), keepdims=True) / self._bell.sum()
        filters = filters - means * self._bell
        norms = np.sqrt(np.sum(filters**2, axis=(1, 2, 3), keepdims=True))
        return np.ascontiguousarray(filters / norms.clip(1e-20), np.float32)


def similarity(filters: Floats) -> Array:
    """Return the highest |correlation| of each pair of centred filters, over shifts of up to 2
    pixels.
    """
    reach = [min(2, taps - 1) for taps in filters.shape[1:]]
    padded = np.pad(filters, [(0, 0), *((n, n) for n in reach)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, filters.shape[1:], (1, 2, 3))
    flat, best = filters.reshape(len(filters), -1), np.zeros((len(filters), len(filters)))
    for shift in np.ndindex(windows.shape[1:4]):
        np.maximum(best, abs(flat @ windows[:, *shift].reshape(flat.shape).T), out=best)
    np.fill_diagonal(best, 0)
    return best
