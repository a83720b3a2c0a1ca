"""Small pictures of objects, turned to their principal axes and scaled to their spread."""

import functools
import itertools
from typing import Any

import numpy as np
import scipy

from sepviewer.data.arrays import Array, Box, Floats
from sepviewer.data.run_length import Runs
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.run_length import runs_in
from sepviewer.measuring.core.regionprops import Moments, Voxel, pixel_rows, solid_spreads

_REACH = 2.1
"""Half of a crop's width, in root-mean-square radii; a triangle's corners lie at 2."""
_TURNS = 24


def crop_shape(flat: bool) -> tuple[int, ...]:
    return (1, 20, 20) if flat else (12, 12, 12)


class CropAccumulator:
    """Gathers (objects, 1 + channels, z, y, x): the share of each cell that the object covers, and
    then each channel's departure from the object's mean, in its standard deviations."""

    def __init__(
        self, objects: Runs, moments: Moments, voxel: Voxel, means: Array, deviations: Array
    ) -> None:
        flat = objects.shape[0] == 1
        shape = crop_shape(flat)
        spreads = solid_spreads(moments.spreads, voxel, flat)
        variances, axes = np.linalg.eigh(spreads)
        self.radii = np.sqrt(variances.sum(axis=1))
        self.elongations = np.sqrt(variances[:, -1:] / variances[:, :-1])
        cells_a_unit = shape[-1] / (2 * _REACH * self.radii)
        self._turns = np.zeros((objects.count, 3, 3))
        self._turns[:, flat:, flat:] = (
            axes.swapaxes(1, 2) * np.outer(cells_a_unit, voxel[flat:])[:, None]
        )
        self._objects, self._centres = objects, moments.centres / voxel
        self._means = np.ascontiguousarray(np.nan_to_num(means))
        self._gains = np.ascontiguousarray(1 / np.where(deviations > 0, deviations, np.inf))
        # A voxel larger than a cell is cut up, so that it leaves no gaps.
        widths = np.outer(cells_a_unit, voxel) * (not flat, 1, 1)
        self._cuts = np.clip(np.ceil(widths), 1, 16).astype(np.int64)
        self._weights = widths[:, flat:].prod(axis=1) / self._cuts.prod(axis=1)
        self.pictures = np.zeros((objects.count, 1 + len(means), *shape), np.float32)

    def add(self, box: Box, block: Array) -> None:
        runs, firsts = runs_in(self._objects, box)
        places = np.column_stack([*runs.corners, runs.lengths, runs.values - 1, firsts])
        poses = self._centres, self._turns, self._cuts, self._weights
        _spread(places, pixel_rows(block), *poses, self._means, self._gains, self.pictures)


@kernel
def _spread(
    runs: Array,
    pixels: Array,
    centres: Array,
    turns: Array,
    cuts: Array,
    weights: Array,
    means: Array,
    gains: Array,
    out: Floats,
) -> None:
    """Share each piece of each voxel among the cells around where it lands."""
    _, planes, depth, height, width = out.shape
    amounts = np.empty(planes, np.float32)
    for run in range(len(runs)):
        own = runs[run, 4]
        turn, (nz, ny, nx), picture = turns[own], cuts[own], out[own]
        for step in range(runs[run, 3]):
            amounts[0] = weights[own]
            for channel in range(planes - 1):
                value = (pixels[channel, runs[run, 5] + step] - means[channel, own]) * gains[
                    channel, own
                ]
                amounts[channel + 1] = weights[own] * value if np.isfinite(value) else 0
            for i in range(nz):
                a = runs[run, 0] - centres[own, 0] + (i + 0.5) / nz - 0.5
                for j in range(ny):
                    b = runs[run, 1] - centres[own, 1] + (j + 0.5) / ny - 0.5
                    for k in range(nx):
                        c = runs[run, 2] + step - centres[own, 2] + (k + 0.5) / nx - 0.5
                        z = turn[0, 0] * a + turn[0, 1] * b + turn[0, 2] * c + (depth - 1) / 2
                        y = turn[1, 0] * a + turn[1, 1] * b + turn[1, 2] * c + (height - 1) / 2
                        x = turn[2, 0] * a + turn[2, 1] * b + turn[2, 2] * c + (width - 1) / 2
                        if not (0 <= z <= depth - 1 and 0 <= y < height - 1 and 0 <= x < width - 1):
                            continue
                        row, column = int(y), int(x)
                        down, right = y - row, x - column
                        for layer in range(int(z), min(int(z) + 2, depth)):
                            for plane in range(planes):
                                amount = amounts[plane] * (1 - abs(z - layer))
                                upper, lower = amount * (1 - down), amount * down
                                picture[plane, layer, row, column] += upper * (1 - right)
                                picture[plane, layer, row, column + 1] += upper * right
                                picture[plane, layer, row + 1, column] += lower * (1 - right)
                                picture[plane, layer, row + 1, column + 1] += lower * right


def posed(pictures: Floats, most: int) -> Floats:
    """Return crops as (objects, poses, planes, z, y, x), in up to `most` poses that alignment
    leaves open.

    Principal axes have no sign, and a round or many-cornered outline has none to speak of.
    """
    count, planes, *shape = pictures.shape
    columns = np.ascontiguousarray(pictures.reshape(count * planes, -1).T)
    turned = np.array([matrix @ columns for matrix in _pose_matrices(tuple(shape))[:most]])
    return turned.reshape(len(turned), *shape, count, planes).transpose(4, 0, 5, 1, 2, 3)


@functools.cache
def _pose_matrices(shape: tuple[int, ...]) -> list[Any]:
    """Return the flips first, and then ever finer turns, so that any first few are well spread."""
    flat = shape[0] == 1
    flips = [
        np.diag(signs) for signs in itertools.product([1] if flat else (1, -1), (1, -1), (1, -1))
    ]
    if flat:
        steps = sorted(range(_TURNS // 2), key=lambda step: f"{step:04b}"[::-1])
        turns = [_rotation(0, 2 * np.pi * step / _TURNS) for step in steps]
    else:
        swaps = [np.eye(3)[list(order)] for order in itertools.permutations(range(3))]
        turns = [*swaps, _rotation(2, np.pi / 4), _rotation(0, np.pi / 4)]
    middle, cells = (np.array(shape) - 1) / 2, np.argwhere(np.ones(shape))
    matrices = []
    for turn, flip in itertools.product(turns, flips):
        sources = ((cells - middle) @ (turn @ flip) + middle).round(9)
        around = np.floor(sources)[:, None] + np.argwhere(np.ones((2, 2, 2)))
        weights = (1 - abs(around - sources[:, None])).prod(axis=2)
        rows, corner = np.nonzero((weights > 0) & ((around >= 0) & (around < shape)).all(axis=2))
        columns = np.ravel_multi_index(tuple(around[rows, corner].astype(int).T), shape)
        entries = weights[rows, corner].astype(np.float32), (rows, columns)
        matrices.append(scipy.sparse.csr_array(entries, (len(cells), len(cells))))
    return matrices


def _rotation(axis: int, angle: float) -> Array:
    matrix, plane = np.eye(3), [(axis + 1) % 3, (axis + 2) % 3]
    cosine, sine = np.cos(angle), np.sin(angle)
    matrix[np.ix_(plane, plane)] = [[cosine, -sine], [sine, cosine]]
    return matrix
