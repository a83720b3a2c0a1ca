"""Segmenting the open image, and taking results, models and labels to and from files."""

import dataclasses
import itertools
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from sepviewer.data.image import Image, PixelClass
from sepviewer.data.strokes import Strokes
from sepviewer.gui.actions.saving import save_in_background
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.document import Document
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.images.files import read_image, write_image
from sepviewer.images.ilastik import read_ilastik_strokes
from sepviewer.images.labels import (
    Labels,
    as_strokes,
    carry_strokes,
    masks_as_strokes,
    strokes_image,
)
from sepviewer.io.files import scratch_folder
from sepviewer.io.ilastik import is_ilastik
from sepviewer.io.images.registry import FORMATS
from sepviewer.io.models import SUFFIX
from sepviewer.segmentation.model import Model, load_model

_MOST_IN_MEMORY = 2**29
IMAGE_KINDS = {entry.suffixes[0]: entry.name for entry in FORMATS if entry.write}


class ImportExport(QObject):
    """The actions that the Segment page and the File menu share."""

    def __init__(self, state: Workspace, jobs: JobRunner, parent: QWidget) -> None:
        super().__init__(parent)
        self._state, self._jobs, self._parent = state, jobs, parent
        self._numbers = itertools.count()
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        state.segmentation.events.model.connect(self._drop_stale_work)

    def segment_everything(self) -> None:
        state = self._state
        if (document := state.document) is None:
            return

        def start(model: Model) -> None:
            image = document.image
            out = self._scratch_file() if math.prod(image.label_shape) > _MOST_IN_MEMORY else None

            def done(result: Image) -> None:
                document.result = result
                state.segmentation.result_changed.emit()
                state.announced.emit(f"Segmented {image.name}.")

            self._jobs.submit(
                "segment",
                lambda job: model.segment(image, out, progress=job.progress),
                done,
                label=f"Segmenting {image.name}",
            )

        state.segmentation.with_model(start)

    def export(self, probabilities: bool = False) -> None:
        kind = "probabilities" if probabilities else "classes"
        document, path = self._state.document, self.ask_target(kind, IMAGE_KINDS)
        if document is None or path is None:
            return

        def start(model: Model) -> None:
            image, result = document.image, document.result
            apply = model.predict if probabilities else model.segment

            def write(job: Job) -> None:
                if result and not probabilities:
                    write_image(path, result, progress=job.progress)
                else:
                    apply(image, path, progress=job.progress)

            self._save(path, write)

        self._state.segmentation.with_model(start)

    def export_strokes(self) -> None:
        document, path = self._state.document, self.ask_target("strokes", IMAGE_KINDS)
        if document and path:
            image = strokes_image(document.strokes, document.image, self._state.painting.classes)
            self._save(path, lambda job: write_image(path, image, progress=job.progress))

    def import_strokes(self) -> None:
        def read(labels: list[Image], image: Image) -> Labels:
            return Labels([as_strokes(labels[0], image)])

        self._import(["strokes"], read, self._state.painting.paint)

    def import_mask(self, with_field: bool = False) -> None:
        """Use a full mask as the strokes."""
        self._import(
            ["a mask", "its field of view"][: 1 + with_field],
            _read_mask,
            self._state.painting.paint,
        )

    def load_truth(self) -> None:
        self._import(["the truth mask"], _read_mask, self._set_truth)

    def load_field(self) -> None:
        """Keep only the part of the truth that lies inside a field of view."""
        if (document := self._state.document) and (truth := document.truth) is not None:
            mask = strokes_image(truth, document.image, self._state.painting.classes)

            def read(field: list[Image], image: Image) -> Labels:
                (inside,), _ = _read_mask([mask, *field], image)
                return Labels([dataclasses.replace(inside, binary=truth.binary)])

            self._import(["the field of view"], read, self._set_truth)

    def _set_truth(self, document: Document, truth: Strokes, _: object) -> None:
        document.truth = truth
        self._state.step = Step.SEGMENT
        self._state.segmentation.truth_changed.emit()

    def _import(
        self,
        wanted: list[str],
        read: Callable[[list[Image], Image], Labels],
        use: Callable[[Document, Strokes, tuple[PixelClass, ...]], object],
    ) -> None:
        document, paths = self._state.document, []
        kinds = dialogs.IMAGES + ";;ilastik projects (*.ilp)" * (wanted == ["strokes"])
        for what in wanted:
            if not document or not (
                path := dialogs.choose_file(self._parent, f"Open {what}", kinds)
            ):
                return
            paths.append(path)
        assert document
        image = document.image

        def work(job: Job) -> tuple[Labels, tuple[PixelClass, ...]]:
            labels = [_read_labels(path, document.image) for path in paths]
            return read(labels, image), labels[0].classes

        def done(imported: tuple[Labels, tuple[PixelClass, ...]]) -> None:
            (strokes,), notes = imported[0]
            use(document, carry_strokes(strokes, document.image), imported[1])
            for note in notes:
                self._state.announced.emit(note)

        self._jobs.submit("import", work, done, label=f"Reading {wanted[0]}")

    def save_model(self) -> None:
        if path := self.ask_target("model", {SUFFIX: "sepviewer model"}):

            def start() -> None:
                if model := self._state.segmentation.model:
                    self._save(path, lambda _: model.save(path))

            self._state.segmentation.once_trained(start)

    def open_model(self) -> None:
        state, kind = self._state, dialogs.file_kind("sepviewer models", SUFFIX)

        def done(model: Model) -> None:
            if any(document.strokes.blocks for document in state.documents):
                state.announced.emit(
                    "The model is used once the strokes, which train one, are gone."
                )
            else:
                state.painting.classes, state.painting.selected_class = (
                    model.classes,
                    model.classes[-1].number,
                )
                state.segmentation.sensitivity = model.sensitivity
            state.segmentation.loaded_model = model

        if path := dialogs.choose_file(self._parent, "Open a model", kind):
            self._jobs.submit("open model", lambda _: load_model(path), done)

    def shut_down(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    def ask_target(self, what: str, kinds: dict[str, str]) -> Path | None:
        stem = f"{Path(self._state.document.image.name).stem}_" if self._state.document else ""
        return dialogs.choose_target(self._parent, f"Save the {what}", stem + what, kinds)

    def _save(self, path: Path, write: Callable[[Job], object]) -> None:
        save_in_background(self._state, self._jobs, path, write)

    def _scratch_file(self) -> Path:
        self._scratch = self._scratch or scratch_folder()
        return Path(self._scratch.name, f"{next(self._numbers)}.tif")

    def _drop_stale_work(self) -> None:
        if self._jobs.active("segment"):
            self._jobs.cancel("segment")
            self._state.announced.emit("Segmenting stopped, because the model changed.")
        for path in Path(self._scratch.name).glob("*.tif") if self._scratch else ():
            path.unlink(missing_ok=True)


def _read_labels(path: Path, image: Image) -> Image:
    return read_ilastik_strokes(path, image) if is_ilastik(path) else read_image(path)


def _read_mask(labels: list[Image], image: Image) -> Labels:
    return masks_as_strokes(labels[:1], labels[1:] or None, [image])
