"""Filter banks made from formulas."""

import itertools
from collections.abc import Sequence

import numpy as np

from sepviewer.data.arrays import Array


def standardise(filters: Array) -> Array:
    """Return each filter with zero mean and unit norm; one that is flat becomes zero."""
    flat = filters.reshape(len(filters), -1)
    flat = flat - flat.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(flat, axis=1, keepdims=True)
    return (flat / np.where(norms > 1e-12, norms, np.inf)).reshape(filters.shape)


def gaussian_derivative_bank(size: Sequence[int], orientations: int = 12) -> Array:
    """Return edges and ridges at three widths, each drawn out along its length, and three spots.

    In 3D the ridges are tubes and the edges are plates.
    """
    grid = _grid(size)
    reach = (min(size) - 1) / 2
    widths = np.geomspace(0.8, max(1.0, reach / 3.5), 3)
    squared = (grid**2).sum(axis=-1)
    filters = [_mexican_hat(squared / width**2, len(size)) for width in widths]
    for width, direction in itertools.product(widths, _directions(len(size), orientations)):
        along = grid @ direction
        across = squared - along**2
        length = max(reach / 2.2, width)
        fade = np.exp(-0.5 * (along / length) ** 2)
        filters.append(_mexican_hat(across / width**2, len(size) - 1) * fade)
        filters.append(along * np.exp(-0.5 * ((along / width) ** 2 + across / length**2)))
    return standardise(np.array(filters))


def gabor_bank(size: Sequence[int], orientations: int = 8) -> Array:
    """Return even and odd waves under a Gaussian, at three wavelengths."""
    grid = _grid(size)
    squared = (grid**2).sum(axis=-1)
    wavelengths = np.geomspace(3.5, max(4.0, min(size) / 2), 3)
    directions, phases = _directions(len(size), orientations), (0, np.pi / 2)
    filters = [
        np.cos(2 * np.pi * (grid @ direction) / length + phase) * np.exp(-2 * squared / length**2)
        for length, direction, phase in itertools.product(wavelengths, directions, phases)
    ]
    return standardise(np.array(filters))


def leung_malik_bank(size: Sequence[int]) -> Array:
    """Return Leung and Malik's 48 filters: edges, bars, Gaussians and Laplacians, scaled from 49
    taps.
    """
    grid = _grid(size) * 49 / min(size)
    squared = (grid**2).sum(axis=-1)
    edges, bars, spots = [], [], []
    for sigma, angle in itertools.product(2 ** (np.arange(1, 4) / 2), np.arange(6) * np.pi / 6):
        across = grid @ (np.cos(angle), -np.sin(angle)) / sigma
        bell = np.exp(-0.5 * (across**2 + (squared / sigma**2 - across**2) / 9))
        edges.append(across * bell)
        bars.append((across**2 - 1) * bell)
    for sigma in 2 ** (np.arange(1, 5) / 2):
        spots.append(np.exp(-0.5 * squared / sigma**2))
        spots += [-_mexican_hat(squared / width**2, 2) for width in (sigma, 3 * sigma)]
    return standardise(np.array(edges + bars + spots))


def _mexican_hat(squared: Array, axes: int) -> Array:
    return (axes - squared) * np.exp(-0.5 * squared)


def _grid(size: Sequence[int]) -> Array:
    return np.moveaxis(np.indices(size), 0, -1) - (np.array(size) - 1) / 2


def _directions(axes: int, count: int) -> Array:
    """Return unit vectors spread over a half circle, or a half sphere along a golden spiral."""
    turns = np.arange(count)
    if axes == 2:
        return np.column_stack([np.sin(np.pi * turns / count), np.cos(np.pi * turns / count)])
    z, angle = (turns + 0.5) / count, np.pi * (3 - 5**0.5) * turns
    radius = np.sqrt(1 - z**2)
    return np.column_stack([z, radius * np.sin(angle), radius * np.cos(angle)])
