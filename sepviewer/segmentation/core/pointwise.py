"""Formulas of one pixel, written so that they take numba's scalars and a device's arrays alike."""

from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

_formula = register_jitable(error_model="numpy", forceinline=True)

# 2·cos(acos(r)/3) is smooth in √(1 + r). Unlike acos, a polynomial vectorises.
_LARGEST_ROOT = (
    np.polynomial.Chebyshev.interpolate(
        lambda s: 2 * np.cos(np.arccos(s * s - 1) / 3), 6, domain=[0, np.sqrt(2)]
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(np.float32)
)
_HALF, _THIRD, _SIXTH, _ONE, _TINY = np.array([1 / 2, 1 / 3, 1 / 6, 1, 1e-12], np.float32)
_OUTER_SLOPE = np.float32(0.3)


def root(value: Any) -> Any:
    return value**0.5


def _within_one(value: Any) -> Any:
    return value.clip(-1, 1)


overload(root)(lambda value: lambda value: np.sqrt(value))
overload(_within_one)(lambda value: lambda value: min(max(value, -_ONE), _ONE))


@_formula
def compress_tails(value: Any, centre: Any, gain: Any) -> Any:
    """Standardise, and flatten the tails so that a few strong edges do not rule the fit."""
    standard = (value - centre) * gain
    inner = _within_one(standard)
    return inner + (standard - inner) * _OUTER_SLOPE


@_formula
def eigenvalues_2d(yy: Any, xx: Any, yx: Any) -> tuple[Any, Any]:
    mean, half = (yy + xx) * _HALF, (yy - xx) * _HALF
    spread = root(half * half + yx * yx)
    return mean + spread, mean - spread


@_formula
def eigenvalues_3d(zz: Any, yy: Any, xx: Any, d: Any, e: Any, f: Any) -> tuple[Any, Any, Any]:
    """Return the eigenvalues from the largest down, by Smith's closed form (Comm.

    ACM 4, 1961). d, e, f are zy, zx, yx.
    """
    mean = (zz + yy + xx) * _THIRD
    a, b, c = zz - mean, yy - mean, xx - mean
    spread = root((a * a + b * b + c * c) * _SIXTH + (d * d + e * e + f * f) * _THIRD)
    determinant = a * (b * c - f * f) - d * (d * c - f * e) + e * (d * f - b * e)
    safe = spread + _TINY
    ratio = determinant * _HALF / (safe * safe * safe)
    up, down = _largest_root(root(abs(ratio + _ONE))), _largest_root(root(abs(ratio - _ONE)))
    return mean + spread * up, mean + spread * (down - up), mean - spread * down


@_formula
def _largest_root(value: Any) -> Any:
    total = value * _LARGEST_ROOT[0] + _LARGEST_ROOT[1]
    for power in range(2, len(_LARGEST_ROOT)):
        total = total * value + _LARGEST_ROOT[power]
    return total
