"""Refining the model: its progress, the choice between the two models, and the tuned filters."""

import dataclasses

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHBoxLayout, QWidget

from sepviewer.banks.montage import make_montage
from sepviewer.data.errors import Cancelled
from sepviewer.gui.base.controls import Choice, button, column, form, label, row, small_button
from sepviewer.gui.base.document import Refinement
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.gui.widgets.gallery import Gallery
from sepviewer.gui.widgets.plots import Plot
from sepviewer.refining.refine import Checkpoint, iter_checkpoints, layer_filters

_TIMES = {"10 seconds": 10, "1 minute": 60, "5 minutes": 300, "15 minutes": 900, "1 hour": 3600}


class RefinePanel(QWidget):
    closed = Signal()

    def __init__(self, state: Workspace, jobs: JobRunner) -> None:
        super().__init__()
        self._state, self._jobs = state, jobs
        self._checkpoints: list[Checkpoint] = []
        self._training_key: object = None
        self.time = Choice(_TIMES, lambda _: None, "Longer is better, above all with many labels")
        self.time.show_value(60)
        self.start = button("Start", self._toggle, role="main")
        models = {"The quick model": False, "The refined model": True}
        self.which = Choice(models, self._use, "Switch between them to compare their overlays")
        self.verdict = label("Tunes a stack of separable filters on your strokes.", "hint")
        curves = {"Refined": "accent o", "Before": "muted --"}
        self.errors = Plot(
            state, jobs, "Seconds", "Held-out error, %", curves, legend_corner=(4, -4)
        )
        self.layer = Choice({}, lambda _: self._show_filters(), "Whose filters are shown")
        self.filters = Gallery(state, jobs, "Refined filters")
        title = label("Refine", "heading")
        side = column(
            row(title, small_button("Close", self.closed.emit), stretch=title),
            form({"For": self.time, "Use": self.which}),
            self.start,
            self.verdict,
            stretch=self.verdict,
        )
        side.setFixedWidth(270)
        self._gallery = column(self.layer, self.filters, stretch=self.filters)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(8, 0, 0, 4)
        for widget, share in ((side, 0), (self.errors, 3), (self._gallery, 2)):
            layout.addWidget(widget, share)
        for signal in (state.segmentation.events.model, state.segmentation.events.refinement):
            signal.connect(self._refresh)
        for signal in (state.painting.strokes_changed, state.segmentation.events.settings):
            signal.connect(self._on_edit)
        self._refresh()

    def _on_edit(self) -> None:
        if (
            job := self._jobs.active("refine")
        ) and self._training_key != self._state.segmentation.training_key:
            self._jobs.stop(job)

    def _toggle(self) -> None:
        if job := self._jobs.active("refine"):
            self._jobs.stop(job)
        else:
            self._state.segmentation.once_trained(self._begin)

    def _begin(self) -> None:
        state, seconds = self._state, self.time.value
        if (model := state.segmentation.model) is None:
            return
        (images, strokes), self._training_key, self._checkpoints = (
            state.painting.painted,
            state.segmentation.training_key,
            [],
        )

        def work(job: Job) -> None:
            rounds = []
            for latest in iter_checkpoints(model, images, strokes, seconds, progress=job.progress):
                rounds.append(latest)
                job.publish(list(rounds))

        self.errors.clear_curves()
        self.verdict.setText("Starting…")
        self._jobs.submit(
            "refine", work, self._end, label="Refining", preview=self._show, failed=self._end
        )
        self._refresh()

    def _show(self, rounds: list[Checkpoint]) -> None:
        known, last, self._checkpoints = self._checkpoints[-1:], rounds[-1], rounds
        times = [entry.seconds for entry in rounds]
        self.errors.show_curve("Refined", times, [100 * entry.error for entry in rounds])
        self.errors.show_curve("Before", [0, last.seconds], [100 * last.first_error] * 2)
        self.errors.setYRange(
            0,
            100
            * max(2.5 * last.first_error, 1.2 * rounds[len(rounds) // 2].error, 1.2 * last.error),
        )
        self.verdict.setText(self._verdict("so far"))
        if last.improved and not (known and known[0].best is last.best):
            self._state.segmentation.refinement = Refinement(last.best, self._training_key)

    def _verdict(self, when: str) -> str:
        if not self._checkpoints or not (last := self._checkpoints[-1]).improved:
            return f"No better on held-out labels {when}, so the model stays as it was."
        fall = f"from {last.first_error:.2%} to {last.best_error:.2%}"
        return f"The error on held-out labels fell {fall} {when}."

    def _end(self, error: Exception | None) -> None:
        stopped = isinstance(error, Cancelled)
        self.verdict.setText(self._verdict("before it stopped" if error else "in this time"))
        if error and not stopped:
            self.verdict.setText(str(error))
            self._jobs.failed.emit(error)
        self._refresh()

    def _use(self, refined: bool) -> None:
        if refinement := self._state.segmentation.refinement:
            self._state.segmentation.refinement = dataclasses.replace(
                refinement, training_key=self._state.segmentation.training_key, in_use=refined
            )

    def _refresh(self) -> None:
        state, running = self._state, bool(self._jobs.active("refine"))
        self.start.setText("Stop, and keep the best" if running else "Start")
        self.start.setEnabled(running or bool(state.segmentation.model))
        self.time.setEnabled(not running)
        self.which.setEnabled(bool(state.segmentation.refinement))
        loaded = bool(state.segmentation.model and state.segmentation.model.refined)
        self.which.show_value(
            state.segmentation.refinement.in_use if state.segmentation.refinement else loaded
        )
        self._show_filters()

    def _show_filters(self) -> None:
        state = self._state
        model = (
            state.segmentation.refinement.model
            if state.segmentation.refinement
            else state.segmentation.model
        )
        layers = layer_filters(model) if model else []
        self._gallery.setVisible(bool(layers))
        if len(layers) != self.layer.count():
            self.layer.set_options({f"Filters of layer {n + 1}": n for n in range(len(layers))})
        if layers:
            self.filters.show_montage(make_montage(layers[self.layer.value]))
