"""Sorting objects into classes from a few examples, by SDTDL on their crops."""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import PixelClass
from sepviewer.data.object_classes import MICROMETRES, SHAPE, ObjectCrops, SorterRecord
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.io.files import PathLike
from sepviewer.io.object_classifiers import write_sorter
from sepviewer.measuring.result import Measurement
from sepviewer.object_classes.core.feature_weighting import FeatureWeighting
from sepviewer.object_classes.crops import crop_objects, rows_at_once

if TYPE_CHECKING:
    from sepviewer.object_classes.estimator import SDTDLClassifier

SPARSITIES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_MOST_TENSORS = 2400
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Sorter:
    """Gives objects their classes. Pass one to `measure`; `load_sorter` opens or trains one."""

    record: SorterRecord

    def __post_init__(self) -> None:
        if not self.record.can_sort:
            raise SepviewerError("Sorting objects needs examples of at least two classes.")

    @functools.cached_property
    def classes(self) -> tuple[PixelClass, ...]:
        """Those that have examples."""
        numbers = {example.number for example in self.record.examples}
        return tuple(entry for entry in self.record.classes if entry.number in numbers)

    @property
    def dictionaries(self) -> list[list[Array]]:
        """For each of `classes`: the atoms, in columns, of the planes' mode and of each axis."""
        used = next(iter(self._fits), self._calibrated(self._crops))
        return self._fitted(used)[1].dictionaries_

    def classify(self, crops: ObjectCrops) -> tuple[Array, Array]:
        """Return each one's index into `classes`, and a certainty from 0, for a tie, to 1."""
        if not self._crops.channels:
            crops = ObjectCrops(crops.pictures[:, :1], crops.figures[:, : SHAPE.stop])
        if crops.kind != self._crops.kind:
            raise SepviewerError(
                f"The objects are {crops.kind}, but the examples are {self._crops.kind}."
            )
        weighting, classifier = self._fitted(self._calibrated(crops))
        distances = classifier.distances(weighting.tensors(crops)[:, 0])
        nearest, next_nearest = np.sqrt(np.sort(distances, axis=1)[:, :2]).T
        return distances.argmin(axis=1), 1 - (nearest + 1e-30) / (next_nearest + 1e-30)

    def sort(
        self,
        measurement: Measurement,
        progress: Progress | None = None,
        known: ObjectCrops | None = None,
    ) -> Measurement:
        """Add `object_class` and `certainty` to the objects of the examples' pixel classes.

        `known` are the crops of all the objects, if they are at hand.
        """
        groups = [group for point in measurement.points for group in point.objects.classes]
        counts, own = [group.objects.count for group in groups], {group.number for group in groups}
        learned = {example.pixel_class for example in self.record.examples}
        wanted = [group.number in learned or None in learned or len(own) == 1 for group in groups]
        rows, most = np.flatnonzero(np.repeat(wanted, counts)), rows_at_once(measurement)
        names, certainty = np.full(sum(counts), None, object), np.full(sum(counts), np.nan)
        labels = np.array([entry.name for entry in self.classes], object)

        def work(part: Array) -> None:
            crops = crop_objects(measurement, part) if known is None else known[part]
            chosen, certainty[part] = self.classify(crops)
            names[part] = labels[chosen]

        parts = [rows[at : at + most] for at in range(0, len(rows), most)]
        run_tiles(work, parts[:1], 1)  # alone, since the first also fits the classifier
        run_tiles(work, parts[1:], measurement.budget.threads, progress)
        pieces = zip(
            *(np.split(column, np.cumsum(counts)) for column in (names, certainty)), strict=True
        )
        points = []
        for point in measurement.points:
            extra = (
                dict(zip(("object_class", "certainty"), next(pieces), strict=True))
                for _ in point.tables
            )
            # The new columns come first, and replace those of an earlier sorting.
            tables = (new | old | new for new, old in zip(extra, point.tables, strict=True))
            points.append(dataclasses.replace(point, tables=tuple(tables)))
        return dataclasses.replace(measurement, points=tuple(points), object_classes=tuple(labels))

    def confusion(self, sparsity: float | None = None, progress: Progress | None = None) -> Array:
        """Return held-out examples, counted by their own class in rows and by the one given in
        columns.

        A class's only example cannot be held out, so its row is empty.
        """
        examples, labels = self.record.examples, self._labels
        folds = np.full(len(labels), -1)
        for label in np.flatnonzero(np.bincount(labels) > 1):
            folds[labels == label] = np.arange(np.sum(labels == label)) % _FOLDS

        def test(fold: int) -> Array:
            kept = tuple(e for e, at in zip(examples, folds, strict=True) if at != fold)
            record = SorterRecord(self.classes, kept, sparsity or self.record.sparsity)
            given = Sorter(record).classify(self._crops[folds == fold])[0]
            pairs = labels[folds == fold] * len(self.classes) + given
            return np.bincount(pairs, minlength=len(self.classes) ** 2)

        counts = run_tiles(test, range(folds.max() + 1), None, progress)
        return sum(counts, np.zeros(len(self.classes) ** 2, int)).reshape(len(self.classes), -1)

    def save(self, path: PathLike) -> None:
        write_sorter(Path(path), self.record)

    @functools.cached_property
    def _crops(self) -> ObjectCrops:
        return ObjectCrops.joined([example.portrait for example in self.record.examples])

    @functools.cached_property
    def _labels(self) -> Array:
        numbers = [entry.number for entry in self.classes]
        return np.array([numbers.index(example.number) for example in self.record.examples])

    def _calibrated(self, crops: ObjectCrops) -> bool:
        """Convert the sizes of crops to the units of the examples.

        Sizes are compared in µm where both sides have them, and else in pixels.
        """
        return all(np.isfinite(p.figures[:, MICROMETRES]).all() for p in (crops, self._crops))

    @functools.cached_property
    def _fits(self) -> dict[bool, tuple[FeatureWeighting, SDTDLClassifier]]:
        return {}

    def _fitted(self, calibrated: bool) -> tuple[FeatureWeighting, SDTDLClassifier]:
        from sepviewer.object_classes.estimator import (
            SDTDLClassifier,  # scikit-learn is slow to import
        )

        if calibrated not in self._fits:
            weighting = FeatureWeighting(self._crops, self._labels, calibrated)
            tensors = weighting.tensors(self._crops, max(4, _MOST_TENSORS // len(self._labels)))
            labels = np.repeat(self._labels, tensors.shape[1])
            classifier = SDTDLClassifier(self.record.sparsity)
            self._fits[calibrated] = weighting, classifier.fit(np.concatenate(tensors), labels)
        return self._fits[calibrated]
