"""How good the model is: against a truth mask, or else on held-out strokes."""

from functools import partial

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QWidget

from sepviewer.data.errors import Cancelled
from sepviewer.gui.actions.import_export import ImportExport
from sepviewer.gui.base.controls import Choice, button, column, label, row, small_button
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.gui.widgets.plots import Plot
from sepviewer.segmentation.evaluation import Quality, cross_validate, score
from sepviewer.segmentation.model import Model

_MOST_POINTS = 400


class QualityPanel(QWidget):
    closed = Signal()

    def __init__(self, state: Workspace, jobs: JobRunner, results: ImportExport) -> None:
        super().__init__()
        self._state, self._jobs = state, jobs
        self.quality: Quality | None = None
        self.source, self.figures = label(role="hint"), label()
        self.figures.setToolTip(
            "F-measure: the overlap with the truth, which is 1 if perfect.\n"
            "Area under ROC: 1 if every structure pixel outscores every background pixel.\n"
            "Variation of information: the disagreement, which is 0 if perfect.\n"
            "Rand index: the share of pixel pairs that are rightly together or apart."
        )
        self.truth = button("Truth mask…", results.load_truth, "Score against a full mask")
        self.field = button("Field of view…", results.load_field, "Count the mask only inside this")
        self.which = Choice({}, lambda _: self._plot(), "The class whose curves are shown")
        self.roc = Plot(state, jobs, "False positive rate", "Recall", {"ROC": "accent"})
        self.precision = Plot(state, jobs, "Recall", "Precision", {"Precision": "second"})
        title = label("Quality", "heading")
        filler = QWidget()
        side = column(
            row(title, small_button("Close", self.closed.emit), stretch=title),
            self.source,
            self.figures,
            self.which,
            filler,
            row(self.truth, self.field),
            stretch=filler,
        )
        side.setFixedWidth(270)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(8, 0, 0, 4)
        for widget in (side, self.roc, self.precision):
            layout.addWidget(widget)
        for signal in (
            state.segmentation.events.model,
            state.segmentation.truth_changed,
            state.events.document,
        ):
            signal.connect(self.measure)

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self.measure()

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self._jobs.cancel("quality")

    def measure(self) -> None:
        self._jobs.cancel("quality")
        self._show(None)
        self.field.setEnabled(bool(self._state.document and self._state.document.truth))
        if self.isVisible():
            self.source.setText("Paint some strokes first.")
            self._state.segmentation.with_model(self._start)

    def _start(self, model: Model) -> None:
        state, truths = self._state, self._state.segmentation.truths
        if not self.isVisible():  # it was hidden while the model was being trained
            return
        if truths:
            self.source.setText("Against the truth mask" + "s" * (len(truths) > 1))
            run = partial(score, model, [*truths], [*truths.values()], None)
        else:
            self.source.setText(
                "The quick model, on strokes held out in turn. Expect less on whole images."
            )
            run = partial(
                cross_validate,
                *state.painting.painted,
                state.segmentation.settings,
                model.sensitivity,
            )

        def work(job: Job) -> Quality:
            return run(job.progress)

        def failed(error: Exception) -> None:
            self.figures.setText("Stopped." if isinstance(error, Cancelled) else str(error))

        self.figures.setText("Measuring…")
        self._jobs.submit("quality", work, self._show, label="Measuring quality", failed=failed)

    def _show(self, quality: Quality | None) -> None:
        self.quality = quality
        self.figures.setText(
            f"F-measure {quality.f:.3f} (best possible {quality.best_f:.3f})\n"
            f"Area under ROC {quality.auc:.3f}\n"
            f"Variation of information {quality.variation_of_information:.3f} bits\n"
            f"Rand index {quality.rand_index:.3f}"
            if quality
            else ""
        )
        self.which.set_options(quality.curves if quality else {})
        self.which.setVisible(self.which.count() > 1)
        self._plot()

    def _plot(self) -> None:
        self.roc.clear_curves()
        self.precision.clear_curves()
        if curves := self.which.value:
            # Evenly along the curve, since most thresholds crowd at its ends.
            along = curves.recall + curves.false_rate
            at = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _MOST_POINTS)))
            self.roc.show_curve("ROC", curves.false_rate[at], curves.recall[at])
            self.precision.show_curve("Precision", curves.recall[at], curves.precision[at])
