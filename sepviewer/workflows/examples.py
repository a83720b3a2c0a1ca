"""Choosing painted pixels to learn from, and computing their features."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepviewer.core.features import Features
from sepviewer.core.poses import POSES, posed
from sepviewer.core.resampling import nearest
from sepviewer.data.arrays import Array, Floats, box_shape, whole
from sepviewer.data.image import MAX_CLASS
from sepviewer.data.strokes import Corner, Strokes
from sepviewer.workflows.frames import Frame

_MOST_VIEWS = 1536  # bounds the time and memory of training, however much is labelled
_PER_CLASS = 64  # pixels of a class taken from one view of a cell
_GAIN_JITTER = 0.3
_OFFSET_JITTER = 0.05
_MOST_NOISE = 0.02


@dataclass(frozen=True, eq=False)
class PaintedCell:
    """A cell of one image's strokes, to be seen in `views` poses; it stands for `weight` cells."""

    image: int
    corner: Corner
    numbers: Array
    views: int
    weight: float


@dataclass(frozen=True, eq=False)
class Examples:
    """Features as (pixels, features), with each pixel's class and the pixels it stands for."""

    rows: Floats
    numbers: Array
    weights: Array


def choose_cells(strokes: Sequence[Strokes], seed: int) -> list[PaintedCell]:
    """Take every painted cell or, when there are too many, a sample that holds every class."""
    cells = [(i, key, s.cells[key]) for i, s in enumerate(strokes) for key in sorted(s.cells)]
    if len(cells) <= _MOST_VIEWS:
        views = min(POSES, 2 ** int(math.log2(_MOST_VIEWS / len(cells))))
        return [PaintedCell(*cell, views, 1.0) for cell in cells]
    holds = np.array([np.bincount(c.ravel(), minlength=MAX_CLASS + 1)[1:] > 0 for *_, c in cells])
    holds = holds[:, holds.any(axis=0)]
    chance = (holds * np.minimum(1, _MOST_VIEWS / holds.shape[1] / holds.sum(axis=0))).max(axis=1)
    taken = np.flatnonzero(np.random.default_rng(seed).random(len(cells)) < chance)
    return [PaintedCell(*cells[index], 1, 1 / chance[index]) for index in taken]


def cell_examples(
    cell: PaintedCell, frame: Frame, features: Features, square: bool, seed: int
) -> Examples:
    """Features of a cell's painted pixels, seen turned, mirrored, brighter, dimmer and noisier.

    The result depends on this cell alone, so it can be kept while other cells are painted.
    Only `square` pixels can be given a quarter turn.
    """
    painted = np.argwhere(cell.numbers[None]) + cell.corner[1:]
    numbers = cell.numbers[cell.numbers > 0]
    first = painted.min(axis=0)
    bounds = tuple(map(slice, first.tolist(), (painted.max(axis=0) + 1).tolist()))
    if (missing := frame.missing(bounds)) is not None:
        present = ~missing[tuple((painted - first).T)]
        painted, numbers = painted[present], numbers[present]
    if not len(numbers):
        return Examples(np.empty((0, features.count), np.float32), numbers, np.empty(0))

    points = nearest(painted, np.array(frame.image.volume_shape), np.array(frame.shape))  # type: ignore[arg-type]
    box = tuple(map(slice, points.min(axis=0).tolist(), (points.max(axis=0) + 1).tolist()))
    shape = box_shape(box)
    places = np.ravel_multi_index(tuple((points - points.min(axis=0)).T), shape)
    block = np.array(frame.read(box, features.margin))
    table = features.new_table(math.prod(shape))
    members = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    shares = np.concatenate(
        [np.full(min(len(m), _PER_CLASS), max(1, len(m) / _PER_CLASS)) for m in members]
    )
    square = square and features.margin[1] == features.margin[2]

    rng = np.random.default_rng([seed, *cell.corner])
    rows, classes = [], []
    for pose in rng.permutation(POSES)[: cell.views].tolist():
        # Posing the pixels' indices along with the block says where each one went.
        order = posed(np.arange(math.prod(shape)).reshape(shape), pose, square)
        moved = np.empty(order.size, np.int64)
        moved[order.ravel()] = np.arange(order.size)
        view = _exposed(posed(block, pose, square), rng)
        filled = features.fill(features.prepare(view), whole(order.shape), table)
        chosen = np.concatenate([rng.permutation(m)[:_PER_CLASS] for m in members])
        rows.append(filled.T[moved[places[chosen]]])
        classes.append(numbers[chosen])
    weights = np.tile(shares / cell.views, cell.views)
    return Examples(np.concatenate(rows), np.concatenate(classes), weights)


def _exposed(block: Floats, rng: np.random.Generator) -> Floats:
    per_channel = (len(block), 1, 1, 1)
    gain = np.exp(_GAIN_JITTER * (rng.standard_normal() + 0.3 * rng.standard_normal(per_channel)))
    view = np.multiply(block, gain.astype(np.float32), order="C")
    view += (_OFFSET_JITTER * rng.standard_normal(per_channel)).astype(np.float32)
    strength = np.float32(_MOST_NOISE * rng.uniform(-1, 1))
    if strength > 0:
        noise = _white_noise(view.size.bit_length() + 1)
        start = rng.integers(len(noise) - view.size)
        view += strength * noise[start : start + view.size].reshape(view.shape)
    return view


@functools.lru_cache(maxsize=8)
def _white_noise(bits: int) -> Floats:
    """Drawing fresh noise for every view would take longer than filtering it."""
    return np.random.default_rng(bits).standard_normal(2**bits, np.float32)
