"""Keeps the model in step with the strokes, and the overlay in step with the model and the view."""

import dataclasses

from PySide6.QtCore import QObject, QTimer

from sepviewer.data.arrays import Array
from sepviewer.data.errors import Cancelled, SepviewerError
from sepviewer.gui.base.document import Overlay
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.segmentation.overlay import LiveOverlay, OverlaySpec, OverlayStyle, result_picture
from sepviewer.segmentation.prediction import Predictor
from sepviewer.segmentation.trainer import Trainer


class LiveSegmentation(QObject):
    def __init__(self, state: Workspace, jobs: JobRunner, parent: QObject) -> None:
        super().__init__(parent)
        self._state, self._jobs = state, jobs
        self._trainer, self._handed_over = Trainer(), False
        self._tiles: tuple[object, LiveOverlay] | None = None
        # One edit can change both classes and strokes; the timer makes that one request.
        self._soon = QTimer(self, singleShot=True)
        self._soon.timeout.connect(self._train)
        for signal in (
            state.painting.strokes_changed,
            state.segmentation.events.settings,
            state.painting.events.classes,
            state.segmentation.events.loaded_model,
        ):
            signal.connect(self._outdate)
        state.segmentation.events.refinement.connect(self._outdate)
        for signal in (state.segmentation.result_changed, state.canvas.events.view):
            signal.connect(self._render)
        for signal in (state.segmentation.truth_changed, state.canvas.events.style):
            signal.connect(self._render)
        state.painting.events.selected_class.connect(self._on_class)
        state.events.step.connect(self._on_step)
        self._outdate()

    def _on_class(self) -> None:
        if self._state.canvas.style is OverlayStyle.PROBABILITY:
            self._render()

    def _on_step(self) -> None:
        if self._state.shows_objects != self._handed_over:
            self._render()

    def _outdate(self) -> None:
        self._state.segmentation.training = True
        self._jobs.cancel("train")
        self._jobs.cancel("overlay")
        # While a slider of these steps moves, its pictures come first.
        self._soon.start(300 if self._state.step in (Step.FILTERS, Step.DENOISE) else 0)

    def _train(self) -> None:
        state = self._state
        images, strokes = state.painting.painted
        painted = {number for entry in strokes for number in entry.counts}
        if (refinement := state.segmentation.refinement) and refinement.in_use:
            numbers = set(refinement.model.sensitivity)
            if refinement.training_key == state.segmentation.training_key and numbers <= {
                c.number for c in state.painting.classes
            }:
                state.segmentation.adopt_model(
                    refinement.model.with_classes(state.painting.classes)
                )
                return
            state.segmentation.refinement = dataclasses.replace(refinement, in_use=False)
            state.announced.emit("The quick model is back, since the strokes or settings changed.")
        if not painted:
            self._trainer, self._tiles = Trainer(), None  # they hold on to closed images
        if len(painted) < 2:
            if not painted and state.segmentation.loaded_model:
                state.segmentation.adopt_model(state.segmentation.loaded_model)
                return
            names = [entry.name for entry in state.painting.classes if entry.number not in painted]
            wanted = " and on ".join(f"“{name}”" for name in names[: 2 - len(painted)])
            advice = f"Paint a few strokes on {wanted}." if names else "Add a second class."
            state.segmentation.adopt_model(None, advice)
            return
        settings = dataclasses.replace(state.segmentation.settings, classes=state.painting.classes)

        def failed(error: Exception) -> None:
            stopped = isinstance(error, Cancelled)
            state.segmentation.adopt_model(
                None, "Stopped. Paint a stroke to go on." if stopped else str(error)
            )
            self._report(error)

        self._jobs.submit(
            "train",
            lambda job: self._trainer.fit(images, strokes, settings, progress=job.progress),
            state.segmentation.adopt_model,
            label="Learning from the strokes",
            failed=failed,
        )

    def _render(self) -> None:
        state = self._state
        view, document, visible = state.canvas.view, state.document, state.canvas.visible
        model = state.segmentation.applied_model
        if state.shows_objects:
            self._handed_over = True
            return
        if self._handed_over:
            self._handed_over, state.canvas.overlay = False, None
        state.segmentation.refusal = None
        if not (view and model and document and view.image is document.image):
            self._jobs.cancel("overlay")
            state.canvas.overlay = None
            return
        look = OverlaySpec(
            model.record, state.canvas.style, state.painting.selected_class, document.truth
        )
        result = (
            document.result
            if state.canvas.style in (OverlayStyle.FILLED, OverlayStyle.OUTLINED)
            else None
        )
        # A new sensitivity makes a new model, but one with the same head and the same scores.
        identity = (
            model.record.classifier,
            model.record.blend,
            view.image,
            model.spacing,
            model.channel_names,
        )

        def work(job: Job) -> str:
            if result:
                job.publish(result_picture(view, result, look, job.progress))
                return " ".join(result.notes)
            # Overlay jobs run one at a time, so this needs no lock.
            if not (tiles := self._tiles) or tiles[0] != identity:
                predictor = Predictor(model.record, view.image, self._trainer.cache)
                tiles = self._tiles = identity, LiveOverlay(predictor)
            overlay = tiles[1]
            if overlay.render(view, visible, look, job.publish, job.progress):
                return " ".join(overlay.predictor.notes)
            return "The live overlay covers this view's middle. Zoom in, or segment everything."

        def show(picture: Array) -> None:
            state.canvas.overlay = Overlay(view, picture, look.style)

        def failed(error: Exception) -> None:
            if not isinstance(error, Cancelled):
                state.canvas.overlay, state.segmentation.advice = None, str(error)
                self._report(error)

        self._jobs.submit(
            "overlay",
            work,
            lambda advice: setattr(state.segmentation, "advice", advice),
            label="Updating the overlay",
            preview=show,
            failed=failed,
        )

    def _report(self, error: Exception) -> None:
        """Show a refusal as advice in the page; a dialog after every stroke would be a pest."""
        self._state.segmentation.refusal = type(error)
        if not isinstance(error, SepviewerError | Cancelled):
            self._jobs.failed.emit(error)
