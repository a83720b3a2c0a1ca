"""The training tiles, pseudo-labels and validation labels of refining."""

import math
from collections.abc import Sequence

import numpy as np

from sepviewer.data.arrays import Array, Box, box_shape, overlap
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.data.model import ModelRecord
from sepviewer.data.strokes import BLOCK, Strokes, block_box
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles, split
from sepviewer.kernels.resampling import nearest
from sepviewer.refining.core.batches import HELD_OUT, TrainingTile
from sepviewer.segmentation.core.folds import Fold, square_fold, stroke_folds
from sepviewer.segmentation.core.mlp import softmax
from sepviewer.segmentation.prediction import ImageCache, Predictor
from sepviewer.segmentation.training_samples import fully_labelled

_TILE_2D, _TILE_3D = (1, 640, 640), (16, 256, 256)
_MOST_BYTES, _MOST_UNPAINTED = 2**29, 2**22
_FOLDS, _MASK_FOLDS = 6, 24
_MOST_VALIDATED, _SURVEYED, _SURVEY_SIDE = 96, 32, 128

Place = tuple[int, int, Box]
"""An image, a time point, and a box of the model's grid."""


class RefiningDataset:
    def __init__(
        self,
        record: ModelRecord,
        images: Sequence[Image],
        strokes: Sequence[Strokes],
        device: str,
        threads: int,
        progress: Progress,
    ) -> None:
        self._images, self._device, self._threads = images, device, threads
        self._cache, self._rng = ImageCache(), np.random.default_rng(0)
        self._numbers, self.masks = record.classifier.numbers, fully_labelled(strokes)
        self._index = np.zeros(256, np.uint8)
        self._index[list(self._numbers)] = np.arange(1, len(self._numbers) + 1)
        self.kept, self._held = _hold_out(strokes, self.masks)
        predictors = self._predictors(record)
        self._places = self._choose(record, predictors, strokes)
        self.tiles = run_tiles(
            lambda place: self._tile(predictors[place[0]], place),
            self._places,
            threads,
            progress.part(0, 0.3),
        )
        if not self.masks:
            self.update_pseudo_labels(record, 1, progress.part(0.3, 1))
        self._survey = self._choose_survey()
        self._shares = self._wanted_shares()
        blocks = [
            (index, corner) for index, own in enumerate(self._held) for corner in sorted(own.blocks)
        ]
        self._validation_blocks = self._spread_over_classes(blocks)

    @property
    def fewest_held_out(self) -> int:
        """The held-out pixels of the class that has the fewest."""
        return min(sum(own.counts.get(n, 0) for own in self._held) for n in self._numbers)

    def update_pseudo_labels(self, record: ModelRecord, weight: float, progress: Progress) -> None:
        """Move the pseudo-labels of unpainted pixels towards this model's probabilities."""
        predictors = self._predictors(record)

        def update(entry: tuple[Place, TrainingTile]) -> None:
            (index, frame, box), pseudo_labels = entry[0], entry[1].pseudo_labels
            scores = predictors[index].grid_scores(frame, box) + _column(record.bias.shift, 4)
            new = np.moveaxis(softmax(scores), 0, -1)
            pseudo_labels[:] = np.rint((1 - weight) * pseudo_labels + 255 * weight * new)

        run_tiles(update, list(zip(self._places, self.tiles, strict=True)), self._threads, progress)

    def shifts(self, record: ModelRecord, progress: Progress) -> tuple[float, ...]:
        """Return what to add to a model's scores to give each class its share.

        That is the masks' or, since strokes cannot tell, the first model's.
        """
        predictors = self._predictors(record)

        def look(entry: tuple[int, Box]) -> Array:
            (index, frame, outer), tile = self._places[entry[0]], self.tiles[entry[0]]
            box = tuple(
                slice(o.start + s.start, o.start + s.stop)
                for o, s in zip(outer, entry[1], strict=True)
            )
            return predictors[index].grid_scores(frame, box)[
                :, self._counted(tile.labels[entry[1]])
            ]

        scores = np.concatenate(run_tiles(look, self._survey, self._threads, progress), axis=1)
        return _matching_shifts(scores, self._shares)

    def error(self, record: ModelRecord, progress: Progress) -> float:
        """Return the Brier score on the held-out labels, from 0 to 1.

        In strokes, classes weigh alike.
        """
        predictors, count = self._predictors(record), len(self._numbers)

        def validate(block: tuple[int, tuple[int, ...]]) -> Array:
            index, corner = block
            labels = self._index[self._held[index].blocks[corner]]
            rows, columns = np.nonzero(labels)
            low, high = (
                np.array([rows.min(), columns.min()]),
                np.array([rows.max(), columns.max()]) + 1,
            )
            box = (
                slice(corner[1], corner[1] + 1),
                *map(slice, (corner[2:] + low).tolist(), (corner[2:] + high).tolist(), strict=True),
            )
            scores = predictors[index].scores(corner[0], box)[:, 0, rows - low[0], columns - low[1]]
            own = labels[rows, columns] - 1
            misses = softmax(scores + _column(record.bias.shift, 2)) - np.eye(count)[own].T
            return np.array(
                [np.bincount(own, w, count) for w in (np.square(misses).sum(axis=0) / 2, None)]
            )

        errors, pixels = np.sum(
            run_tiles(validate, self._validation_blocks, self._threads, progress), axis=0
        )
        return float(
            errors.sum() / pixels.sum()
            if self.masks
            else np.mean(errors[pixels > 0] / pixels[pixels > 0])
        )

    def _predictors(self, record: ModelRecord) -> list[Predictor]:
        return [Predictor(record, image, self._cache, self._device) for image in self._images]

    def _choose(
        self, record: ModelRecord, predictors: list[Predictor], strokes: Sequence[Strokes]
    ) -> list[Place]:
        """Return boxes that hold labels, of every class first; then, for strokes, some that hold
        none.
        """
        size, bare = _TILE_3D if record.volumetric else _TILE_2D, []
        holding: dict[tuple[int, int, int], set[int]] = {}
        for index, (predictor, own) in enumerate(zip(predictors, strokes, strict=True)):
            boxes, shape = split(predictor.shape, size), np.array(own.shape[1:])
            steps, grid = np.array(box_shape(boxes[0])), np.array(predictor.shape)
            for corner, block in own.blocks.items():
                middle = np.argwhere(block[None])[np.count_nonzero(block) // 2] + corner[1:]
                number = np.ravel_multi_index(
                    nearest(middle, shape, grid) // steps, -(-grid // steps)
                )
                holding.setdefault((index, corner[0], int(number)), set()).update(
                    np.unique(block).tolist()
                )
            for _ in range(0 if self.masks else 64):
                bare.append(
                    (
                        index,
                        int(self._rng.integers(own.shape[0])),
                        int(self._rng.integers(len(boxes))),
                    )
                )
        keys = self._shuffled(list(holding))
        firsts = [
            next(key for key in keys if n in holding[key])
            for n in set().union(*holding.values()) - {0}
        ]
        voxel_bytes = 4 * len(record.normalise.levels) + len(self._numbers) + 1
        places, voxels, unpainted = [], 0, 0
        for key in dict.fromkeys([*firsts, *keys, *self._shuffled(bare)]):
            box = split(predictors[key[0]].shape, size)[key[2]]
            voxels += math.prod(box_shape(box))
            unpainted += math.prod(box_shape(box)) * (key not in holding)
            if key not in firsts and (
                voxels * voxel_bytes > _MOST_BYTES or unpainted > _MOST_UNPAINTED
            ):
                break
            places.append((key[0], key[1], box))
        return places

    def _tile(self, predictor: Predictor, place: Place) -> TrainingTile:
        index, frame, box = place
        source, shape = predictor.frame(frame), self._images[index].volume_shape
        pixels = np.stack(source.read(box, (0, 0, 0)), axis=-1)
        labels = np.zeros(box_shape(box), np.uint8)
        for part, held in ((self._held[index], True), (self.kept[index], False)):
            for corner, block in part.blocks.items():
                ends = [
                    nearest(np.array([s.start, s.stop - 1]), n, m)
                    for s, n, m in zip(block_box(corner)[1:], shape, predictor.shape, strict=True)
                ]
                if corner[0] != frame or not overlap(
                    box, tuple(slice(a - 1, b + 2) for a, b in ends)
                ):
                    continue
                own = np.argwhere(block[None]) + corner[1:]
                points = nearest(own, np.array(shape), np.array(predictor.shape)) - [
                    s.start for s in box
                ]
                inside = ((points >= 0) & (points < labels.shape)).all(axis=1)
                labels[*points[inside].T] = (
                    HELD_OUT if held else self._index[block[block > 0][inside]]
                )
        under = [
            nearest(np.arange(span.start, span.stop), working, size)
            for span, working, size in zip(box, predictor.shape, shape, strict=True)
        ]
        missing = source.missing(tuple(slice(int(at[0]), int(at[-1]) + 1) for at in under))
        if missing is not None:
            labels[missing[np.ix_(*(at - at[0] for at in under))]] = HELD_OUT
        return TrainingTile(pixels, labels, np.zeros((*labels.shape, len(self._numbers)), np.uint8))

    def _choose_survey(self) -> list[tuple[int, Box]]:
        """Choose parts of tiles to count classes on: those richest in each, and random ones."""
        depth = min(4, max(len(tile.labels) for tile in self.tiles))
        parts = [
            (index, box)
            for index, tile in enumerate(self.tiles)
            for box in split(tile.labels.shape, (depth, _SURVEY_SIDE, _SURVEY_SIDE))
        ]
        counts = np.array([self._counts(*part) for part in parts])
        # A rare class is measured where it is, since the same pixels are counted for both models.
        chances = (counts / np.maximum(counts.sum(axis=0), 1)).sum(axis=1)
        count = min(int(np.count_nonzero(chances)), _SURVEYED * (1 + self.masks) * 2 // (1 + depth))
        return [
            parts[i] for i in self._rng.choice(len(parts), count, False, chances / chances.sum())
        ]

    def _wanted_shares(self) -> Array:
        counts = np.sum([self._counts(*part) for part in self._survey], axis=0)
        return counts / counts.sum()

    def _counts(self, index: int, box: Box) -> Array:
        tile = self.tiles[index]
        classes = tile.labels[box] - 1 if self.masks else tile.pseudo_labels[box].argmax(axis=-1)
        return np.bincount(classes[self._counted(tile.labels[box])], minlength=len(self._numbers))

    def _counted(self, labels: Array) -> Array:
        return (labels != HELD_OUT) & ((labels > 0) | (not self.masks))

    def _spread_over_classes(
        self, blocks: list[tuple[int, tuple[int, ...]]]
    ) -> list[tuple[int, tuple[int, ...]]]:
        blocks, most = self._shuffled(blocks), max(2, _MOST_VALIDATED // len(self._numbers))
        holds = [
            set(np.unique(self._held[index].blocks[corner]).tolist()) for index, corner in blocks
        ]
        each = (
            [block for block, own in zip(blocks, holds, strict=True) if n in own][:most]
            for n in self._numbers
        )
        return list(dict.fromkeys(block for part in each for block in part))

    def _shuffled[Item](self, items: list[Item]) -> list[Item]:
        return [items[index] for index in self._rng.permutation(len(items))]


def _column(values: Sequence[float], axes: int) -> Array:
    return np.array(values, np.float32).reshape(-1, *[1] * (axes - 1))


def _matching_shifts(scores: Array, shares: Array) -> tuple[float, ...]:
    shifts = np.zeros(len(scores))
    for _ in range(1 if len(scores) == 2 else 6):
        for index in np.argsort(-shares)[1:]:
            if shares[index]:
                rivals = np.delete(scores + shifts[:, None], index, axis=0).max(axis=0)
                shifts[index] = np.quantile(rivals - scores[index], shares[index])
    return tuple(shifts.tolist())


def _hold_out(strokes: Sequence[Strokes], masks: bool) -> Fold:
    """Hold out whole strokes if there are enough, and else squares: blocks of a mask, or pieces of
    a stroke.
    """
    if not masks:
        try:
            return stroke_folds(strokes, _FOLDS, 0)[0]
        except SepviewerError:
            pass
    classes = {number for own in strokes for number in own.counts}
    few = sum(len(own.blocks) for own in strokes) < 4 * _MASK_FOLDS
    side, folds = (BLOCK, _MASK_FOLDS) if masks and not few else (BLOCK // 8, _FOLDS)
    for seed in range(8):
        parts = square_fold(strokes, side, folds, seed)
        if all({n for own in part for n in own.counts} == classes for part in parts):
            return parts
    raise SepviewerError("Refining holds some labels out to judge by; paint more of every class.")
