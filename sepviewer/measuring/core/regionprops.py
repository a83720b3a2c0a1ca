"""Each object's moments, surface, container and intensities, from its runs."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from sepviewer.data.arrays import Array, Box
from sepviewer.data.run_length import Runs
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.run_length import face_steps, overlaps, runs_in

Voxel = tuple[float, ...]
"""The (z, y, x) size of a voxel, in the unit of the results."""


@dataclass(frozen=True, eq=False)
class Moments:
    """`centres` is (n, 3) and `spreads` (n, 3, 3), in units. `anchors` is a voxel inside each."""

    voxels: Array
    centres: Array
    spreads: Array
    anchors: Array


def moments(objects: Runs, voxel: Voxel) -> Moments:
    corners = np.column_stack(objects.corners)
    voxels, centres, spreads, anchors = _moments(
        corners, objects.lengths, objects.values, objects.count
    )
    return Moments(voxels, centres * voxel, spreads * np.outer(voxel, voxel), anchors)


@kernel
def _moments(corners: Array, lengths: Array, values: Array, count: int) -> tuple[Array, ...]:
    voxels, centres = np.zeros(count, np.int64), np.zeros((count, 3))
    for run, length in enumerate(lengths):
        voxels[values[run] - 1] += length
        for axis in range(3):
            middle = corners[run, axis] + (axis == 2) * (length - 1) / 2
            centres[values[run] - 1, axis] += length * middle
    for own in range(count):
        for axis in range(3):
            centres[own, axis] /= voxels[own]
    spreads, offset = np.zeros((count, 3, 3)), np.empty(3)
    anchors, best = np.zeros((count, 3), np.int64), np.zeros(count)
    for run, length in enumerate(lengths):
        own = values[run] - 1
        share = length / voxels[own]
        for axis in range(3):
            offset[axis] = corners[run, axis] + (axis == 2) * (length - 1) / 2 - centres[own, axis]
        for a in range(3):
            for b in range(3):
                spreads[own, a, b] += share * offset[a] * offset[b]
        spreads[own, 2, 2] += share * (length**2 - 1) / 12
        # The middle of a long run near the centre is likely to stay inside after retraining.
        merit = (
            length / (length + np.sqrt(offset[0] ** 2 + offset[1] ** 2 + offset[2] ** 2)) * length
        )
        if merit > best[own]:
            best[own] = merit
            for axis in range(3):
                anchors[own, axis] = corners[run, axis] + (axis == 2) * (length // 2)
    return voxels, centres, spreads, anchors


def solid_spreads(spreads: Array, voxel: Voxel, flat: bool) -> Array:
    """Return the second moments with each voxel as a box rather than a point, without Z if flat."""
    return np.asarray(spreads + np.diag(np.square(voxel)) / 12)[:, flat:, flat:]


def principal_lengths(spreads: Array, voxel: Voxel, flat: bool) -> Array:
    """Return the axes, shortest first, of the ellipsoid that has the voxels' second moments."""
    solid = solid_spreads(spreads, voxel, flat)
    if not flat:
        return np.sqrt(20 * np.linalg.eigvalsh(solid))
    mean = (solid[:, 0, 0] + solid[:, 1, 1]) / 2
    excess = np.hypot(solid[:, 0, 0] - mean, solid[:, 0, 1])
    return 4 * np.sqrt(np.column_stack([mean - excess, mean + excess]))


def surfaces(objects: Runs, voxel: Voxel) -> Array:
    """Return the perimeter or surface area, by Crofton's formula: from how often lines leave an
    object.
    """
    voxels, total = objects.sum_by_object(objects.lengths), np.zeros(objects.count)
    for direction, weight in _crofton(voxel, objects.shape[0] == 1):
        total += weight * (voxels - _staying(objects, int(np.dot(direction, objects.strides))))
    return total


def _staying(objects: Runs, step: int) -> Array:
    """Return how many of each object's voxels have a voxel of the same object one step on."""
    own, other, shared = overlaps(objects, objects, step)
    within = shared * (objects.values[own] == objects.values[other])
    return np.bincount(objects.values[own], within, objects.count + 1)[1:]


@functools.lru_cache(16)
def _crofton(voxel: Voxel, flat: bool) -> list[tuple[tuple[int, ...], float]]:
    """Weigh the neighbours' directions so that a facet of any slant counts as nearly its area."""
    steps = [s for s in itertools.product((-1, 0, 1), repeat=3) if s > (0, 0, 0)]
    steps = [step for step in steps if not (flat and step[0])]
    index = np.arange(2000) + 0.5
    rise, turn = (1 - index / 1000) * (not flat), index * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - rise**2)
    normals = np.column_stack([rise, ring * np.sin(turn), ring * np.cos(turn)])
    crossings = abs(normals @ np.multiply(steps, voxel).T) / np.prod(voxel[flat:])
    weights = scipy.optimize.nnls(crossings, np.ones(len(normals)))[0]
    weights /= (crossings @ weights).mean()
    return [(step, 2 * weight) for step, weight in zip(steps, weights, strict=True) if weight]


def containers(objects: Runs, others: Sequence[Runs]) -> list[tuple[Array, Array]]:
    """Return, for each other set, which of its objects, from 1, each object's faces adjoin most,
    and what share of them does.
    """
    steps = face_steps(objects)
    faces = len(steps) * objects.sum_by_object(objects.lengths)
    for step in steps:
        faces -= _staying(objects, step)
    return [_most_adjoined(objects, other, faces) for other in others]


def _most_adjoined(objects: Runs, others: Runs, faces: Array) -> tuple[Array, Array]:
    keys, amounts, base = [], [], others.count + 1
    for step in face_steps(objects):
        own, other, shared = overlaps(objects, others, step)
        keys.append((objects.values[own] - 1).astype(np.int64) * base + others.values[other])
        amounts.append(shared)
    pairs, pair_of = np.unique(np.concatenate(keys), return_inverse=True)
    totals = np.bincount(pair_of, np.concatenate(amounts), len(pairs))
    order = np.argsort(totals, kind="stable")
    own, other = np.divmod(pairs[order], base)
    best, share = np.zeros(len(faces), np.int64), np.zeros(len(faces))
    best[own], share[own] = other, totals[order] / faces[own]
    return best, share


def pixel_rows(block: Array) -> Array:
    """Return a CZYX block with a row for each channel, in one of the few types that are compiled
    for.
    """
    usual = block.dtype in (np.uint8, np.uint16, np.float32)
    rows = np.ascontiguousarray(block, None if usual else np.float64).reshape(
        len(block), math.prod(block.shape[1:])
    )
    rows.flags.writeable = False
    return rows


class Intensities:
    """Statistics of each object in each channel, gathered block by block. NaN is left out."""

    def __init__(self, objects: Runs, channels: int) -> None:
        self._objects = objects
        self._sums = np.zeros((channels, objects.count, 6))
        self._sums[..., 4:] = np.inf, -np.inf

    def add(self, box: Box, block: Array) -> None:
        runs, firsts = runs_in(self._objects, box)
        for channel, sums in zip(pixel_rows(block), self._sums, strict=True):
            _gather(channel, firsts, runs.lengths, runs.values, sums)

    def results(self) -> dict[str, Array]:
        """Return each statistic as (channels, objects)."""
        count, origin, first, second, least, most = np.moveaxis(self._sums, 2, 0)
        count = np.where(count > 0, count, np.nan)
        return {
            "mean": origin + first / count,
            "sd": np.sqrt(np.maximum(0, second / count - (first / count) ** 2)),
            "min": least + 0 * count,
            "max": most + 0 * count,
            "total": origin * count + first,
        }


@kernel
def _gather(pixels: Array, firsts: Array, lengths: Array, values: Array, sums: Array) -> None:
    for run in range(len(firsts)):
        own = values[run] - 1
        # Summed from the object's first value, so that a large offset costs no precision.
        count, origin, first, second = sums[own, 0], sums[own, 1], sums[own, 2], sums[own, 3]
        least, most = sums[own, 4], sums[own, 5]
        for place in range(firsts[run], firsts[run] + lengths[run]):
            value = np.float64(pixels[place])
            if np.isfinite(value):
                origin = origin if count else value
                count, first, second = (
                    count + 1,
                    first + value - origin,
                    second + (value - origin) ** 2,
                )
                least, most = min(least, value), max(most, value)
        sums[own, 0], sums[own, 1], sums[own, 2], sums[own, 3] = count, origin, first, second
        sums[own, 4], sums[own, 5] = least, most
