"""How wide the painted structures are."""

import numpy as np
import scipy

from sepviewer.data.arrays import Array, Floats

WIDTHS = 3.0 * 2 ** np.arange(7)
"""The widths that can be told apart, in pixels."""
_HINT, _PROOF = 0.4, 0.9  # shares of the contrast that must be of one sign


def contrast_by_width(plane: Floats, points: Array) -> Array:
    """Return, as (widths, points), how much each point stands out as part of a structure of each
    width.

    That is the difference of two Gaussian levels, taken from a pyramid so that wide ones are cheap.
    """
    contrasts, level = [], scipy.ndimage.gaussian_filter(plane, 1.0)
    for octave in range(len(WIDTHS)):
        blurred = scipy.ndimage.gaussian_filter(level, 3**0.5)
        at = points.T / 2**octave
        contrasts.append(
            scipy.ndimage.map_coordinates(level - blurred, at, order=1, mode="nearest")
        )
        level = blurred[::2, ::2]
    return np.array(contrasts)


def typical_width(contrasts: Array) -> float:
    """Return the least width at which a class's (channels, widths, points) stand out, all the same
    way.

    Noise and texture have either sign and cancel, so a class without a shape counts as narrow.
    """
    agreed = abs(contrasts.mean(axis=-1))
    agreement = agreed / abs(contrasts).mean(axis=-1).clip(1e-12)
    peaks = agreed >= scipy.ndimage.maximum_filter1d(agreed, 3, axis=1)
    (widths,) = np.nonzero((peaks & (agreement > _HINT)).any(axis=0))
    certain = len(widths) and agreement[:, widths[0]].max() > _PROOF
    return float(WIDTHS[widths[0] if certain else 0])
