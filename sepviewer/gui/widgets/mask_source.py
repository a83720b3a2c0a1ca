"""Says why there are no objects yet, and offers the ways to get some."""

from PySide6.QtWidgets import QVBoxLayout, QWidget

from sepviewer.gui.actions.import_export import ImportExport
from sepviewer.gui.base.controls import Choice, button, checkbox, form, label, show_text
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Workspace

_KINDS = {
    "Automatic": None,
    "Classes": "classes",
    "Numbered objects": "objects",
    "All one class": "binary",
    "Probabilities": "probability",
}


class MaskSource(QWidget):
    def __init__(self, state: Workspace, jobs: JobRunner, results: ImportExport) -> None:
        super().__init__()
        self._state, self._jobs = state, jobs
        self.advice = label(role="advice")
        self.segment = button("Segment and measure", results.segment_everything, role="main")
        self.is_mask = checkbox(
            "This image is a mask already",
            state.measuring.set_is_mask,
            "Measure its own values: a result, a mask or numbered objects from any program.",
        )
        self.kind = Choice(
            _KINDS, state.measuring.set_mask_kind, "What the mask's values stand for"
        )
        self._kind_row = form({"Its values": self.kind})
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.advice, self.segment, self.is_mask, self._kind_row):
            layout.addWidget(widget)
        for signal in (state.changed, state.segmentation.result_changed, state.objects_edited):
            signal.connect(self._refresh, max_args=0)
        jobs.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        state, document = self._state, self._state.document
        if not state.shows_objects:
            return
        has_mask = bool(document and (document.is_mask or document.result))
        busy = (
            state.segmentation.training
            or self._jobs.active("segment")
            or self._jobs.active("measure")
        )
        if not document:
            advice = "Open an image first."
        elif state.measuring.measurement or state.measuring.advice:
            advice = state.measuring.advice
        elif busy:
            advice = "Working…"
        else:
            advice = (
                ""
                if has_mask or state.segmentation.model
                else "Paint some strokes in Segment first."
            )
        show_text(self.advice, advice)
        self.segment.setVisible(
            bool(document and state.segmentation.model) and not (has_mask or busy)
        )
        self.is_mask.setVisible(
            bool(document and (document.is_mask or not document.strokes.blocks))
        )
        own = document and (document.image.classes or document.image.numbers_objects)
        self._kind_row.setVisible(bool(document and document.is_mask and not own))
        self.kind.show_value(document.mask_kind if document else None)
        self.is_mask.setChecked(bool(document and document.is_mask))
