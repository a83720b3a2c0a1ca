"""K-SVD denoising's last step: each pixel becomes the mean of the coded patches that hold it.

Volumes here are `noise.evened`, and `law` is their `noise.variance_law`.
"""

from collections.abc import Callable, Sequence

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.denoising.core.noise_model import variance_at
from sepviewer.denoising.core.omp import OMPCoder, dot, encode
from sepviewer.denoising.core.patches import gather, pixel_offsets
from sepviewer.kernels.jit import kernel, summing_kernel

_CHUNK = 4096


def error_bound(pixels: int) -> float:
    """Return the squared error at which OMP stops.

    Noise alone stays under this in nearly every patch. For 8×8 it is Elad and Aharon's 1.15².
    """
    return pixels * (1 + (1.15**2 - 1) * (64 / pixels) ** 0.5)


def detailed_patches(
    volume: Floats, corners: Array, size: Sequence[int], law: Floats
) -> tuple[Floats, Array, Floats]:
    """Return the patches that are more than noise, less their means and in units of their own
    noise.

    Also returns which those are, and every patch's mean and deviation.
    """
    offsets = pixel_offsets(size, volume.shape)
    patches = np.empty((len(corners), len(offsets)), np.float32)
    detailed, moments = np.empty(len(corners), bool), np.empty((len(corners), 2), np.float32)
    bound = np.float32(error_bound(len(offsets)))
    count = _extract(volume.ravel(), corners, offsets, law, bound, patches, detailed, moments)
    return patches[:count], detailed, moments


def average_patches(
    coder: OMPCoder,
    volume: Floats,
    corners: Array,
    size: Sequence[int],
    law: Floats,
    check: Callable[[], object],
) -> Floats:
    """Denoise by the patches at `corners`. A pixel that none holds comes out as NaN."""
    offsets = pixel_offsets(size, volume.shape)
    sums = np.zeros((volume.size, 2), np.float32)
    bound = np.float32(error_bound(len(offsets)))
    for first in range(0, len(corners), _CHUNK):
        check()
        some = corners[first : first + _CHUNK]
        residuals, detailed, moments = detailed_patches(volume, some, size, law)
        encode(coder, residuals, float(bound))
        _spread(volume.ravel(), some, offsets, bound, residuals, detailed, moments, sums)
    return weighted_mean(sums).reshape(volume.shape)


def weighted_mean(sums: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return sums[:, 0] / sums[:, 1]


@summing_kernel
def mean_of(patch: Floats) -> np.float32:
    total = np.float32(0)
    for p in range(len(patch)):
        total += patch[p]
    return total / np.float32(len(patch))


@kernel
def _extract(
    volume: Floats,
    corners: Array,
    offsets: Array,
    law: Floats,
    bound: np.float32,
    patches: Floats,
    detailed: Array,
    moments: Floats,
) -> int:
    count = 0
    for n in range(len(corners)):
        patch = patches[count]
        gather(volume, corners[n], offsets, patch)
        mean = mean_of(patch)
        deviation = np.sqrt(variance_at(mean, law))
        scale = np.float32(1) / deviation
        for p in range(len(patch)):
            patch[p] = (patch[p] - mean) * scale
        moments[n, 0], moments[n, 1], detailed[n] = mean, deviation, dot(patch, patch) > bound
        count += detailed[n]
    return count


@kernel
def _spread(
    volume: Floats,
    corners: Array,
    offsets: Array,
    bound: np.float32,
    residuals: Floats,
    detailed: Array,
    moments: Floats,
    sums: Floats,
) -> None:
    count = 0
    for n in range(len(corners)):
        corner, mean, deviation = corners[n], moments[n, 0], moments[n, 1]
        if not detailed[n]:
            for offset in offsets:
                sums[corner + offset, 0] += mean
                sums[corner + offset, 1] += np.float32(1)
            continue
        residual = residuals[count]
        # A code that ran out of atoms leaves signal behind, and that share is not removed.
        removed = deviation * min(np.float32(1), bound / dot(residual, residual))
        for p in range(len(offsets)):
            at = corner + offsets[p]
            sums[at, 0] += volume[at] - removed * residual[p]
            sums[at, 1] += np.float32(1)
        count += 1
