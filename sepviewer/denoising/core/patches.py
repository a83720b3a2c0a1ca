"""Overlapping patches of a volume: where they lie, and cosine bases for them."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.kernels.jit import kernel


def flat_places(places: Sequence[Array], shape: Sequence[int]) -> Array:
    """Return every combination of z, y and x places, as ascending indices into the flattened
    volume.
    """
    z, y, x = np.ix_(*places)
    return ((z * shape[1] + y) * shape[2] + x).ravel().astype(np.int64, copy=False).view(np.uint64)


def pixel_offsets(size: Sequence[int], shape: Sequence[int]) -> Array:
    """Return the offsets from a patch's corner to each of its pixels, in a flattened volume of
    `shape`.
    """
    return flat_places([np.arange(taps) for taps in size], shape)


def grid(span: slice, last: int, step: int) -> Array:
    """Return the corners in `span` of patches `step` apart along an axis, whose `last` is always
    one.

    They do not depend on the span, so neither does a result on its tiles.
    """
    places = np.arange(max(0, span.start), min(last + 1, span.stop))
    return places[(places % step == 0) | (places == last)]


@functools.cache
def cosine_basis(size: tuple[int, ...]) -> Floats:
    """Return the orthonormal DCT-II of a patch, a flattened function in each row."""
    waves = [np.cos(np.pi / n * np.outer(np.arange(n), np.arange(n) + 0.5)) for n in size]
    return unit_rows(functools.reduce(np.kron, waves))


def cosine_atoms(size: tuple[int, ...], count: int) -> Floats:
    """Return the `count` smoothest atoms of an overcomplete cosine dictionary, to start K-SVD."""
    for excess in itertools.count(1, 0.1):
        counts = [round(taps * excess) if taps > 1 else 1 for taps in size]
        if np.prod(counts) >= count:
            break
    waves, pitches = [], []
    for taps, n in zip(size, counts, strict=True):
        wave = np.cos(np.pi / n * np.outer(np.arange(n), np.arange(taps)))
        wave[1:] -= wave[1:].mean(axis=1, keepdims=True)
        waves.append(wave)
        pitches.append(np.arange(n) / n)
    smoothest = np.argsort(sum(np.ix_(*pitches)), axis=None, kind="stable")[:count]
    return unit_rows(functools.reduce(np.kron, waves)[smoothest])


def axis_aligned_atoms(atoms: Array) -> Array:
    """Return the numbers of those (N, …) atoms that vary along just one axis."""
    changes = (np.ptp(atoms, axis=axis).reshape(len(atoms), -1) for axis in range(1, atoms.ndim))
    return np.flatnonzero(sum(change.max(axis=1) > 1e-6 for change in changes) == 1)


def unit_rows(rows: Array) -> Floats:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.ascontiguousarray(rows / np.where(norms, norms, 1), np.float32)


@kernel
def gather(volume: Floats, corner: np.uint64, offsets: Array, patch: Floats) -> None:
    for p in range(len(offsets)):
        patch[p] = volume[corner + offsets[p]]
