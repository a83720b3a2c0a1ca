"""Choosing painted pixels to learn from, and computing their features."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, Box, Floats, Margin, box_between, box_shape, whole
from sepviewer.data.image import MAX_CLASS
from sepviewer.data.strokes import BLOCK, Corner, Strokes
from sepviewer.images.normalised import NormalisedFrame
from sepviewer.kernels.flips import FLIPS, flipped
from sepviewer.kernels.padding import expand_box
from sepviewer.kernels.resampling import nearest
from sepviewer.segmentation.core.augmentation import NoiseJitter
from sepviewer.segmentation.core.features import Features
from sepviewer.segmentation.core.scale_selection import contrast_by_width

_MOST_VIEWS = 1536  # bounds the time and memory of training, however much is labelled
_PER_CLASS = 64  # pixels of a class taken from one view of a tile
_NOISE = NoiseJitter(times=2.5, floor=0.005)
_MOST_PATCHES, _PATCH_FEATURES = 32, 4000
_MASK_COVER = 0.7
_SAMPLE_SIDE = 40
_WIDTH_REACH = 128
_EVEN_STEPS = np.array([0.618034, 0.754878, 0.569840])  # a low-discrepancy sequence in z, y and x


@dataclass(frozen=True, eq=False)
class PaintedTile:
    """A tile of one image's strokes, to be seen in `views` flips; it stands for `weight` tiles."""

    image: int
    corner: Corner
    numbers: Array
    views: int
    weight: float

    @cached_property
    def key(self) -> Hashable:
        return self.corner, self.numbers.tobytes()

    @cached_property
    def classes(self) -> set[int]:
        return set(np.flatnonzero(np.bincount(self.numbers.ravel())).tolist())


@dataclass(frozen=True, eq=False)
class TrainingSamples:
    """Features as (pixels, features), with each pixel's class and the pixels it stands for."""

    rows: Floats
    numbers: Array
    weights: Array


def choose_tiles(strokes: Sequence[Strokes], seed: int) -> list[PaintedTile]:
    """Take every painted tile or, when there are too many, a sample that holds every class."""
    tiles = [(i, key, s.blocks[key]) for i, s in enumerate(strokes) for key in sorted(s.blocks)]
    if len(tiles) <= _MOST_VIEWS:
        views = min(FLIPS, 2 ** int(math.log2(_MOST_VIEWS / len(tiles))))
        return [PaintedTile(*tile, views, 1.0) for tile in tiles]
    holds = np.array([np.bincount(c.ravel(), minlength=MAX_CLASS + 1)[1:] > 0 for *_, c in tiles])
    holds = holds[:, holds.any(axis=0)]
    chance = (holds * np.minimum(1, _MOST_VIEWS / holds.shape[1] / holds.sum(axis=0))).max(axis=1)
    taken = np.flatnonzero(np.random.default_rng(seed).random(len(tiles)) < chance)
    return [PaintedTile(*tiles[index], 1, 1 / chance[index]) for index in taken]


def fully_labelled(strokes: Sequence[Strokes]) -> bool:
    """Return whether these are masks, which fill the tiles that they touch, rather than strokes."""
    labelled = sum(sum(entry.counts.values()) for entry in strokes)
    areas = (
        min(BLOCK, s.shape[2] - y) * min(BLOCK, s.shape[3] - x)
        for s in strokes
        for *_, y, x in s.blocks
    )
    return labelled > _MASK_COVER * sum(areas)


def some_tiles(tiles: list[PaintedTile], numbers: Sequence[int], most: int) -> list[PaintedTile]:
    """Return up to `most` tiles for each class, chosen by place so that painting seldom changes
    them.
    """
    ranked = sorted(tiles, key=lambda tile: hash((tile.image, *tile.corner)))
    chosen = ([tile for tile in ranked if number in tile.classes][:most] for number in numbers)
    return list(dict.fromkeys(itertools.chain(*chosen)))


def most_patches(features: Features) -> int:
    """Return as many patches as are worth having, or as fit in the memory set aside for them."""
    return int(np.clip(_PATCH_FEATURES // features.count, 4, _MOST_PATCHES))


def random_places(
    frames: Sequence[NormalisedFrame], count: int, seed: int
) -> list[tuple[NormalisedFrame, Hashable, Callable[[], Any]]]:
    """Return small boxes from all over these frames, each with a key and the arguments of its
    patch.
    """
    places: list[tuple[NormalisedFrame, Hashable, Callable[[], Any]]] = []
    shifts = np.random.default_rng(seed).random((len(frames), 3))
    for index in range(count):
        turn, which = divmod(index, len(frames))
        frame, fractions = frames[which], (shifts[which] + turn * _EVEN_STEPS) % 1
        sides = np.minimum((1, _SAMPLE_SIDE, _SAMPLE_SIDE), frame.shape)
        starts = (fractions * (frame.shape - sides + 1)).astype(int)
        box = box_between(starts, (starts + sides))
        every = np.arange(0, sides.prod(), 3)
        arguments = partial(tuple, (box, every, np.zeros(len(every), np.uint8)))
        places.append((frame, tuple(starts.tolist()), arguments))
    return places


def tile_contrasts(tile: PaintedTile, frame: NormalisedFrame, number: int) -> Array:
    """Return (channels, widths, points) contrasts for a tile's pixels of one class: see
    `scale_selection`.
    """
    box, places, numbers = painted_points(tile, frame)
    points = np.column_stack(np.unravel_index(places[numbers == number], box_shape(box)[1:]))
    planes = frame.read(box, (0, _WIDTH_REACH, _WIDTH_REACH))
    return np.array([contrast_by_width(plane[0], points + _WIDTH_REACH) for plane in planes])


@dataclass(frozen=True, eq=False)
class Patch:
    """The features of a box and its margin, and which of the box's pixels are labelled as what."""

    table: Floats
    shape: tuple[int, ...]
    places: Array
    numbers: Array


def painted_points(tile: PaintedTile, frame: NormalisedFrame) -> tuple[Box, Array, Array]:
    """Return the box around a tile's strokes on the frame's grid, their flat indices in it, and
    classes.

    Pixels with no value are left out.
    """
    painted = np.argwhere(tile.numbers[None]) + tile.corner[1:]
    numbers = tile.numbers[tile.numbers > 0]
    first = painted.min(axis=0)
    missing = frame.missing(_bounds(painted))
    present = slice(None) if missing is None else ~missing[tuple((painted - first).T)]
    points = nearest(painted, np.array(frame.image.volume_shape), np.array(frame.shape))
    box = _bounds(points)
    places = np.ravel_multi_index(tuple((points - points.min(axis=0)).T), box_shape(box))
    return box, places[present], numbers[present]


def patch_around(
    frame: NormalisedFrame,
    features: Features,
    margin: Margin,
    box: Box,
    places: Array,
    numbers: Array,
) -> Patch:
    shape = box_shape(expand_box(box, margin))
    block = frame.read(expand_box(box, margin), features.margin)
    table = features.new_table(math.prod(shape))
    filled = features.fill(features.prepare(block), whole(shape), table)
    return Patch(filled.copy(), shape, places, numbers)


def tile_samples(
    tile: PaintedTile,
    frame: NormalisedFrame,
    features: Features,
    flips: Sequence[int],
    views: int,
    seed: int,
) -> TrainingSamples:
    """Return features of a tile's painted pixels, seen in `views` of `flips`, and with more noise.

    The result depends on this tile alone, so it can be kept while other tiles are painted.
    """
    box, places, numbers = painted_points(tile, frame)
    if not len(numbers):
        return TrainingSamples(np.empty((0, features.count), np.float32), numbers, np.empty(0))
    shape = box_shape(box)
    block = np.array(frame.read(box, features.margin))
    table = features.new_table(math.prod(shape))
    members = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    shares = np.concatenate(
        [np.full(min(len(m), _PER_CLASS), max(1, len(m) / _PER_CLASS)) for m in members]
    )

    rng = np.random.default_rng([seed, *tile.corner])
    rows, classes = [], []
    for flip in np.resize(rng.permutation(flips), views).tolist():
        # Posing the pixels' indices along with the block says where each one went.
        order = flipped(np.arange(math.prod(shape)).reshape(shape), flip, True)
        moved = np.empty(order.size, np.int64)
        moved[order.ravel()] = np.arange(order.size)
        view = _noisier(flipped(block, flip, True), frame.noise, rng)
        filled = features.fill(features.prepare(view), whole(order.shape), table)
        chosen = np.concatenate([rng.permutation(m)[:_PER_CLASS] for m in members])
        rows.append(filled.T[moved[places[chosen]]])
        classes.append(numbers[chosen])
    weights = np.tile(shares / views, views)
    return TrainingSamples(np.concatenate(rows), np.concatenate(classes), weights)


def _bounds(points: Array) -> Box:
    return box_between(points.min(axis=0), (points.max(axis=0) + 1))


def _noisier(block: Floats, own_noise: Sequence[float], rng: np.random.Generator) -> Floats:
    view = np.array(block, order="C")
    if (deviations := _NOISE.draw(own_noise, rng)).any():
        noise = _white_noise(view.size.bit_length() + 1)
        start = rng.integers(len(noise) - view.size)
        view += deviations[:, None, None, None] * noise[start:][: view.size].reshape(view.shape)
    return view


@functools.lru_cache(maxsize=8)
def _white_noise(bits: int) -> Floats:
    """Return a cached stretch of noise.

    Drawing fresh noise for every view would take longer than filtering it.
    """
    return np.random.default_rng(bits).standard_normal(2**bits, np.float32)
