"""Fitting a Poisson–Gaussian noise model, and stabilising its variance."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.denoising import NoiseModel
from sepviewer.denoising.core.patches import cosine_basis
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.simd import multiply

_SIDE = 8
_MOST_BLOCKS, _LEAST_IN_BIN = 2**14, 48
_PITCH = np.add.outer(np.arange(_SIDE), np.arange(_SIDE)).ravel()
_LOW, _MIDDLE, _HIGH = (_PITCH > 0) & (_PITCH < 6), (_PITCH >= 6) & (_PITCH < 8), _PITCH >= 8
_MOST_COLOUR = 8.0  # coarse detail over fine, in blocks that may pass for noise
_ROUNDING = 0.13  # a little over the variance that whole numbers alone give
# Anscombe's 3/8 would even the noise more, but its inverse is biased below a few photons.
_PEDESTAL = 2.0


def estimate_noise(planes: Array, sigma: float | None = None) -> NoiseModel:
    """Fit a Poisson–Gaussian noise model to (n, y, x) raw values.

    With `sigma`, only their level and clipping are measured.
    """
    values = planes.astype(np.float64)
    values[np.isinf(values)] = np.nan
    finite = values[~np.isnan(values)]
    if not len(finite) or (low := finite.min()) == (high := finite.max()):
        return NoiseModel()
    at_low, at_high = np.count_nonzero(finite == low), np.count_nonzero(finite == high)
    many = max(8, 1e-4 * len(finite))
    clipping = (low if at_low > many else -math.inf), (high if at_high > many else math.inf)
    level = float(np.median(finite[:: 1 + len(finite) // 9973]))
    if sigma is not None:
        return NoiseModel(float(sigma) ** 2, 0.0, level, *clipping)
    if at_low + at_high == len(finite):  # a mask or a drawing
        return NoiseModel()
    means, variances, weights = _variance_by_level(_blocks(values, clipping[1]))
    if not len(means) or variances.max() <= _ROUNDING * (
        planes.dtype.kind != "f" and at_low <= many
    ):
        return NoiseModel()
    even = float(np.quantile(variances, 0.5, weights=weights, method="inverted_cdf"))
    # Relative to `even`, since an image's units may be 1e-30 or 1e30.
    places, ratios = (means - level) / math.sqrt(even), variances / even
    slope, intercept = _line(places, ratios, weights)
    fitted = np.maximum(slope * places + intercept, ratios.min())
    misfits = [np.sum(weights * abs(np.log(ratios / model))) for model in (fitted, 1)]
    if slope <= 0 or fitted.max() < 1.3 * fitted.min() or misfits[0] > 0.6 * misfits[1]:
        return NoiseModel(even, 0.0, level, *clipping)
    gain = slope * math.sqrt(even)
    return NoiseModel(even * fitted.min(), gain, level - intercept * even / gain, *clipping)


def variance_law(noise: NoiseModel, strength: float) -> Floats:
    """Return what `variance_at` needs to know of the noise in `anscombe` values."""
    photons = noise.least / noise.gain**2 if noise.gain else 0
    least, knee = photons / (photons + _PEDESTAL), 4 * _PEDESTAL * bool(noise.gain)
    return np.array([strength**2, least, knee], np.float32)


@kernel
def variance_at(level: np.float32, law: Floats) -> np.float32:
    """Return the noise variance of a transformed value. It is 1 but where photons are few."""
    return law[0] * max(law[1], np.float32(1) - law[2] / max(level, np.float32(1e-3)) ** 2)


def anscombe(raw: Array, noise: NoiseModel) -> Floats:
    """Apply the generalised Anscombe transform, whose offset here is 2, to make the noise's σ 1."""
    values = np.subtract(raw, noise.zero, dtype=np.float64)
    values /= noise.gain or math.sqrt(noise.least)
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    if not noise.gain:
        return values
    # A straight line below zero photons, so that nothing darker than expected is lost.
    return 2 * np.sqrt(np.maximum(values, 0) + _PEDESTAL) + np.minimum(values, 0) / _PEDESTAL**0.5


def inverse_anscombe(means: Floats, noise: NoiseModel) -> Array:
    """Invert `anscombe` for a mean of pixels, without the bias of its square root."""
    if not noise.gain:
        return np.multiply(means, math.sqrt(noise.least), dtype=np.float64) + noise.zero
    knee = 2 * _PEDESTAL**0.5
    squares = np.square(np.maximum(means, knee), dtype=np.float64)
    photons = (squares + 1 - knee**2 / squares) / 4 - _PEDESTAL
    return (photons + np.minimum(means - knee, 0) * _PEDESTAL**0.5) * noise.gain + noise.zero


def dither(values: Array, corner: tuple[int, ...]) -> Array:
    """Round ZYX values so that local means are kept. Plain rounding makes 0.4 photons none."""
    # Steps from the generalised golden ratio spread the thresholds evenly along every axis.
    steps = 0.6710436067, 0.5698402910, 0.7548776662
    z, y, x = np.ix_(
        *((at + np.arange(n)) * s % 1 for at, n, s in zip(corner, values.shape, steps, strict=True))
    )
    thresholds = z + y + x
    thresholds -= np.floor(thresholds)
    return np.floor(values + (0.002 + 0.996 * thresholds))


def _blocks(planes: Array, ceiling: float) -> Array:
    """Return flattened blocks, but for those that are incomplete, saturated or blank."""
    if min(planes.shape[1:]) < _SIDE:
        return np.empty((0, _SIDE**2))
    step = int(np.clip(math.sqrt(planes.size / _MOST_BLOCKS), 2, _SIDE))
    windows = sliding_window_view(planes, (_SIDE, _SIDE), axis=(1, 2))[:, ::step, ::step]
    blocks = windows.reshape(-1, _SIDE**2)
    low, high = blocks.min(axis=1), blocks.max(axis=1)
    usable = (low < high) & (high < ceiling)
    if np.mean(low == high) > 0.1:
        # Beside blank regions, a block of flat runs is an edge or a line, and not rare photons.
        usable &= np.count_nonzero(np.diff(blocks), axis=1) > _SIDE**2 // 2
    return blocks[usable]


def _variance_by_level(blocks: Array) -> Array:
    """Return the mean, noise variance and weight of each range of brightness in which noise shows.

    After Ponomarenko et al.: white noise is independent between frequencies, so blocks can be
    chosen for their lack of coarse detail, and measured by their fine detail, without bias.
    """
    if len(blocks) < _LEAST_IN_BIN:
        return np.empty((3, 0))
    means = blocks.mean(axis=1)
    centred = np.subtract(blocks, means[:, None], out=blocks)
    unit = float(np.median(abs(centred[:: 1 + len(blocks) // 256]).max(axis=1)))
    centred /= unit
    centred = np.clip(centred, -1e9, 1e9, out=centred).astype(np.float32)
    power = np.empty_like(centred)
    multiply(centred, np.ascontiguousarray(cosine_basis((_SIDE, _SIDE)).T), power)
    power *= power
    coarse, order = power[:, _LOW].mean(axis=1), np.argsort(means, kind="stable")
    # Ever smaller bins towards the top, where a sparse image has its structures.
    shares = np.concatenate([np.arange(1, 8) / 8, 1 - 0.5 ** np.arange(4, 12)])
    ends = [0]
    for end in (shares * len(order)).astype(int).tolist():
        if min(end - ends[-1], len(order) - end) >= _LEAST_IN_BIN:
            ends.append(end)
    rows = []
    for members in np.split(order, ends[1:]):
        flat = members[np.argsort(coarse[members])[: max(len(members) // 4, _LEAST_IN_BIN // 2)]]
        spectrum = power[flat].mean(axis=0)
        bands = (np.median(spectrum[band]) for band in (_LOW, _MIDDLE, _HIGH))
        rows.append([means[flat].mean(), len(members), *bands])
    levels, counts, low, middle, high = np.transpose(rows)
    noisy = (high > 1e-10) & (low < _MOST_COLOUR * high)
    if counts[noisy].sum() < len(blocks) / 4:
        return np.empty((3, 0))
    # Sharp edges reach the finest detail too, but tilt the spectrum more than the noise does.
    tilt = middle / np.maximum(high, 1e-10)
    kept = (high > 1e-10) & (tilt < 1.4 * max(1, np.median(tilt[noisy])))
    return np.array([levels, high * unit**2, np.sqrt(counts)])[:, kept]


def _line(x: Array, y: Array, weights: Array) -> tuple[float, float]:
    """Return the slope and intercept with the least relative error, by reweighted least squares."""
    design, trust = np.column_stack([x, np.ones_like(x)]) / y[:, None], weights
    for _ in range(12):
        root = np.sqrt(trust)
        line = np.linalg.lstsq(design * root[:, None], root)[0]
        trust = weights / np.maximum(abs(design @ line - 1), 0.03)
    return float(line[0]), float(line[1])
