"""Keeps the measurements in step with the mask, and the objects' classes with their examples."""

import math
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, QTimer

from sepviewer.data.errors import Cancelled, SepviewerError
from sepviewer.data.object_classes import Example, ObjectCrops
from sepviewer.execution.budget import Budget
from sepviewer.gui.actions.import_export import ImportExport
from sepviewer.gui.base.document import Document
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.measuring.labelling import FrameObjects, ObjectLabeller
from sepviewer.measuring.masks import Mask, paintable, read_mask
from sepviewer.measuring.measure import measure_mask
from sepviewer.measuring.result import Measurement
from sepviewer.object_classes.classifier import Sorter
from sepviewer.object_classes.crops import crop_bytes, crop_objects
from sepviewer.object_classes.examples import recrop_examples

_MOST_UNASKED_VOXELS = 2**28
_MOST_KEPT_CROP_BYTES = 2**29


class LiveObjects(QObject):
    """It works only while a step that shows objects is open."""

    def __init__(self, state: Workspace, jobs: JobRunner, results: ImportExport) -> None:
        super().__init__(results)
        self._state, self._jobs, self._results = state, jobs, results
        self._measured: object = None
        self._sorted: object = None
        self._plain: Measurement | None = None
        # Each is used by the jobs of one key, which run one at a time.
        self._mask: tuple[object, Mask] | None = None
        self._crops: tuple[Measurement, ObjectCrops | None] | None = None
        self._soon = QTimer(self, singleShot=True)
        self._soon.timeout.connect(self._update)
        for signal in (
            state.events.step,
            state.events.document,
            state.measuring.events.settings,
            state.sorting.events.record,
        ):
            signal.connect(self._outdate)
        for signal in (
            state.segmentation.result_changed,
            state.image_changed,
            state.objects_edited,
        ):
            signal.connect(self._outdate)
        for signal in (state.events.documents, state.segmentation.events.training):
            signal.connect(self._outdate)
        state.events.document.connect(self._on_document)

    def _on_document(self) -> None:
        """Drop the objects at once, so that no click meets another image's objects."""
        self._forget()
        self._state.measuring.chosen_centre = None

    def _outdate(self) -> None:
        self._state.measuring.pending = True
        self._soon.start(0)

    def _update(self) -> None:
        state, document = self._state, self._state.document
        mask = document and (document.image if document.is_mask else document.result)
        if not document or not mask or (state.segmentation.training and not document.is_mask):
            self._forget()
            small = document and math.prod(document.image.label_shape) <= _MOST_UNASKED_VOXELS
            ready = (
                state.shows_objects and state.segmentation.model and not state.segmentation.training
            )
            if small and ready and not self._jobs.active("segment"):
                self._results.segment_everything()
            return
        wanted = (
            mask,
            document.image,
            document.mask_kind,
            state.measuring.settings,
            document.corrections,
        )
        if wanted != self._measured:
            if not state.shows_objects:
                self._forget()
                return
            if (
                state.measuring.measurement
                and state.measuring.measurement.image.label_shape != document.image.label_shape
            ):
                self._forget()
            self._measured = wanted
            self._measure(document)
        elif self._plain:
            self._sort(document, self._plain)

    def _forget(self) -> None:
        for key in ("measure", "sort"):
            self._jobs.cancel(key)
        self._measured = self._sorted = self._plain = self._mask = self._crops = None
        self._state.measuring.show(None, None)

    def _measure(self, document: Document) -> None:
        state, image = self._state, document.image
        source: tuple[Any, Any, Any] = (
            (image, None, document.mask_kind)
            if document.is_mask
            else (document.result, image, None)
        )
        settings, corrections, frame = (
            state.measuring.settings,
            document.corrections,
            document.frame,
        )
        self._plain, state.measuring.pending = None, True
        self._jobs.cancel("sort")

        def work(job: Job) -> Measurement:
            known, budget = self._mask, Budget()
            if not known or known[0] != source:
                mask = paintable(read_mask(*source, budget, job.progress.part(0, 0.2)))
                known = self._mask = source, mask
            labeller = ObjectLabeller(known[1], settings, corrections, budget)
            measurement = measure_mask(
                labeller, job.progress.part(0.2, 1), None, frame, job.publish
            )
            return measurement.with_tables()

        def preview(objects: FrameObjects) -> None:
            state.measuring.preview = objects

        def done(measurement: Measurement) -> None:
            self._plain = measurement
            self._sort(document, measurement)

        self._jobs.submit(
            "measure", work, done, label="Measuring", preview=preview, failed=self._fail
        )

    def _sort(self, document: Document, measurement: Measurement) -> None:
        state, own = self._state, document.examples
        others = [e for other in state.documents if other is not document for e in other.examples]
        record = state.sorting.record.including(others)
        wanted = measurement, state.sorting.record, others, own
        if wanted == self._sorted:
            state.measuring.pending = bool(self._jobs.active("sort"))
            return
        self._sorted = wanted
        if not record.including(own).can_sort:
            self._jobs.cancel("sort")
            state.measuring.show(measurement, None)
            return

        def work(job: Job) -> tuple[tuple[Example, ...], Measurement, Sorter]:
            examples = recrop_examples(measurement, own)
            sorter = Sorter(record.including(examples))
            known = self._known_crops(measurement)
            return examples, sorter.sort(measurement, job.progress, known).with_tables(), sorter

        def done(answer: tuple[Any, ...]) -> None:
            if document.examples == own:
                document.examples = answer[0]
                self._sorted = (*wanted[:3], answer[0])
                state.measuring.show(*answer[1:])

        def failed(error: Exception) -> None:
            self._fail(error, measurement)

        self._jobs.submit("sort", work, done, label="Sorting the objects", failed=failed)

    def _known_crops(self, measurement: Measurement) -> ObjectCrops | None:
        known, count = self._crops, len(measurement.objects)
        if not known or known[0] is not measurement:
            fits = 0 < count * crop_bytes(measurement) <= _MOST_KEPT_CROP_BYTES
            # Not cancelled with the job, or steady clicking would never let it end.
            known = self._crops = (
                measurement,
                crop_objects(measurement, np.arange(count)) if fits else None,
            )
        return known[1]

    def _fail(self, error: Exception, measurement: Measurement | None = None) -> None:
        stopped = isinstance(error, Cancelled)
        self._state.measuring.show(
            measurement, None, "Stopped. Change a setting to go on." if stopped else str(error)
        )
        if not isinstance(error, SepviewerError | Cancelled):
            self._jobs.failed.emit(error)
