"""How good a model is: against a truth mask, or on strokes that it has not seen."""

import dataclasses
import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, Box, box_shape, whole
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, as_images
from sepviewer.data.model import ModelRecord
from sepviewer.data.strokes import Strokes, block_box
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.execution.timing import fastest_seconds
from sepviewer.images.labels import masks_as_strokes
from sepviewer.images.streaming import RunOptions
from sepviewer.segmentation.core import metrics
from sepviewer.segmentation.core.folds import stroke_folds
from sepviewer.segmentation.model import Model
from sepviewer.segmentation.prediction import Predictor, biased_logits
from sepviewer.segmentation.settings import TrainSettings
from sepviewer.segmentation.trainer import Trainer
from sepviewer.segmentation.training_samples import fully_labelled

_FOLDS = 4
_TIMED_BOX = (4, 256, 256)


@dataclass(frozen=True, eq=False)
class Quality:
    """Scores, pooled over all pixels and averaged over the classes other than background.

    `f` is that of `Model.segment`, and `best_f` the highest at any threshold. `curves` has the
    ROC and precision–recall of each of those classes, by name.
    """

    auc: float
    f: float
    best_f: float
    variation_of_information: float
    rand_index: float
    pixels: int
    curves: dict[str, metrics.Curves]
    notes: tuple[str, ...] = ()

    def figures(self) -> dict[str, float]:
        return {
            name: value for name, value in vars(self).items() if name not in ("curves", "notes")
        }


def evaluate(
    model: Model,
    images: Sequence[Any],
    masks: Sequence[Any],
    within: Sequence[Any] | None = None,
    *,
    mask_kind: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Quality:
    """Score a model against the true mask of each image.

    Parameters
    ----------
    model : Model
        The model to score.
    images : sequence of Image or array
        An array is (y, x) or (z, y, x).
    masks : sequence of Image or array
        A complete mask of each image, read as `train` reads masks.
    within : sequence of Image or array, optional
        The field of view of each mask, outside which nothing is scored.
    mask_kind : {"classes", "objects", "binary", "probability"}, optional
        What the values of a mask mean. By default that is inferred, and noted in the result.
    threads : int, optional
        How many threads to use; by default one for each available core.
    progress : Progress, optional
        Is told the fraction done, and can cancel the call.

    Returns
    -------
    Quality
        With `auc`, `f`, `best_f`, `variation_of_information`, `rand_index` and `curves`.
    """
    pictures = as_images(images)
    truths, notes = masks_as_strokes(masks, within, pictures, mask_kind)
    return dataclasses.replace(score(model, pictures, truths, threads, progress), notes=notes)


def score(
    model: Model,
    images: Sequence[Image],
    truths: Sequence[Strokes],
    threads: int | None = None,
    progress: Progress | None = None,
) -> Quality:
    tally, progress = _ScoreCounts(truth_groups(model.record, truths)), progress or Progress()
    for index, (image, truth) in enumerate(zip(images, truths, strict=True)):
        share = progress.part(index / len(images), (index + 1) / len(images))
        tally.add(model, image, truth, threads, share)
    return tally.quality(model.record)


def cross_validate(
    images: Sequence[Image],
    strokes: Sequence[Strokes],
    settings: TrainSettings,
    sensitivity: dict[int, float],
    progress: Progress,
) -> Quality:
    """Score each stroke by a model trained without it.

    Pixels of one stroke are nearly copies of each other, so holding out pixels would flatter.
    """
    folds, trainer, tally = stroke_folds(strokes, _FOLDS, settings.seed), Trainer(), None
    for index, (kept, held) in enumerate(folds):
        share = progress.part(index / len(folds), (index + 1) / len(folds))
        model = trainer.fit(images, kept, settings, progress=share.part(0, 0.8))
        model = model.with_sensitivity({n: sensitivity.get(n, 0) for n in model.sensitivity})
        tally = tally or _ScoreCounts(
            {number: (number,) for number in model.record.classifier.numbers}
        )
        for image, truth in zip(images, held, strict=True):
            tally.add(model, image, truth, None, share.part(0.8, 1))
    assert tally
    return tally.quality(model.record)


def score_by_rank(
    images: Sequence[Image],
    strokes: Sequence[Strokes],
    truths: dict[Image, Strokes],
    settings: TrainSettings,
    ranks: Sequence[int],
    progress: Progress,
) -> Iterator[tuple[int, Quality, float]]:
    """Yield each rank, its quality, and its seconds per million pixels on one thread.

    The quality is against `truths` or, with none, cross-validated.
    """
    for index, rank in enumerate(ranks):
        share = progress.part(index / len(ranks), (index + 1) / len(ranks))
        separation = dataclasses.replace(settings.separation, rank=rank)
        chosen = dataclasses.replace(settings, separation=separation)
        model = Trainer().fit(images, strokes, chosen, progress=share.part(0, 0.2))
        if truths:
            quality = score(model, [*truths], [*truths.values()], progress=share.part(0.2, 1))
        else:
            quality = cross_validate(images, strokes, chosen, {}, share.part(0.2, 1))
        painted = next(image for image, s in zip(images, strokes, strict=True) if s.blocks)
        yield rank, quality, _seconds_per_megapixel(Predictor(model.record, painted))


def truth_groups(record: ModelRecord, truths: Sequence[Strokes]) -> dict[int, tuple[int, ...]]:
    """Return the model's classes that count as each class of the truth."""
    present, painted = {n for truth in truths for n in truth.counts}, record.classifier.numbers
    # With only one structure in both, its number does not matter.
    renumbered = len(painted) == 2 and present == {1, 2} and painted != (1, 2)
    if renumbered or all(truth.binary for truth in truths):
        return {1: (record.background,), 2: tuple(n for n in painted if n != record.background)}
    if unknown := present - set(painted):
        raise SepviewerError(
            f"The truth has {len(present)} classes, and its class {min(unknown)} is none of the "
            f"model's, which are {', '.join(map(str, painted))}."
        )
    return {number: (number,) for number in painted}


class _ScoreCounts:
    def __init__(self, groups: dict[int, tuple[int, ...]]) -> None:
        self._groups, self._lock = groups, threading.Lock()
        self._confusion = np.zeros((len(groups), len(groups)), np.int64)
        self._margins = np.zeros((len(groups), 2, metrics.BINS), np.int64)

    def add(
        self, model: Model, image: Image, truth: Strokes, threads: int | None, progress: Progress
    ) -> None:
        if not truth.blocks:
            return
        predictor, numbers = Predictor(model.record, image), model.record.classifier.numbers
        members = [np.isin(numbers, group) for group in self._groups.values()]
        group_of = np.argmax(members, axis=0)
        if fully_labelled([truth]):
            frames = {key[0] for key in truth.blocks}
            tiles, threads = predictor.plan(RunOptions(threads=threads))
            places = [tile for tile in tiles if tile[0] in frames]
        else:
            places = [(key[0], _clipped(block_box(key)[1:], image)) for key in truth.blocks]

        def work(place: tuple[int, Box]) -> None:
            labels = truth[place[0], *place[1]]
            if not (known := labels > 0).any():
                return
            logits = biased_logits(model.record, predictor.scores(*place))[:, known]
            wanted = np.searchsorted(list(self._groups), labels[known])
            pairs = wanted * len(members) + group_of[logits.argmax(axis=0)]
            confusion = np.bincount(pairs, minlength=self._confusion.size)
            margins = [
                metrics.margin_counts(_pooled(logits[rows]) - _pooled(logits[~rows]), wanted == k)
                for k, rows in enumerate(members)
            ]
            with self._lock:
                self._confusion += confusion.reshape(self._confusion.shape)
                self._margins += margins

        run_tiles(work, places, threads, progress)

    def quality(self, record: ModelRecord) -> Quality:
        names = {entry.number: entry.name for entry in record.classes}
        scored = [
            (index, group)
            for index, group in enumerate(self._groups.values())
            if group != (record.background,) and self._margins[index].any(axis=1).all()
        ]
        if not scored:
            raise SepviewerError("A score needs truth for both a structure and what is not it.")
        each = [metrics.curves(self._margins[index]) for index, _ in scored]
        titles = [" + ".join(names[number] for number in group) for _, group in scored]
        return Quality(
            float(np.mean([curve.auc for curve in each])),
            float(np.mean([metrics.f_measure(self._confusion, index) for index, _ in scored])),
            float(np.mean([curve.best_f for curve in each])),
            metrics.variation_of_information(self._confusion),
            metrics.rand_index(self._confusion),
            int(self._confusion.sum()),
            dict(zip(titles, each, strict=True)),
        )


def _pooled(logits: Array) -> Array:
    return logits[0] if len(logits) == 1 else np.logaddexp.reduce(logits, axis=0)


def _clipped(box: Box, image: Image) -> Box:
    return tuple(
        slice(s.start, min(s.stop, n)) for s, n in zip(box, image.volume_shape, strict=True)
    )


def _seconds_per_megapixel(predictor: Predictor) -> float:
    box = _clipped(whole(_TIMED_BOX), predictor.image)
    return fastest_seconds(lambda: predictor.classes(0, box), 5) / math.prod(box_shape(box)) * 1e6
