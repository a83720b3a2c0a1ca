"""One filter in detail, beside the canvas."""

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from sepviewer.banks.montage import Montage
from sepviewer.banks.report import BankReport, FilterReport, as_volume, report_filter
from sepviewer.data.strokes import Strokes
from sepviewer.gui.base.controls import checkbox, column, label, row, small_button
from sepviewer.gui.base.document import ChannelDisplay, Document
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.gui.widgets.gallery import Gallery
from sepviewer.gui.widgets.plots import Plot
from sepviewer.images.view import Contrast

_AXIS_COLOURS = {"x": "accent", "y": "second", "z": "third"}
_FULL = Contrast((0, 1), (0, 1))
_LOOKS = (ChannelDisplay("Positive", "red", _FULL), ChannelDisplay("Negative", "cyan", _FULL))


class FilterInspector(QWidget):
    closed = Signal()
    offers_volume = True

    def __init__(self, state: Workspace, jobs: JobRunner) -> None:
        super().__init__()
        self._state, self._jobs = state, jobs
        self.report: FilterReport | None = None
        self.setFixedWidth(620)
        self.title = label(role="heading")
        self.volume = checkbox("Show as a volume", lambda _: self._show_volume())
        styles = {
            f"{axis} {kind}": colour + dashes
            for axis, colour in _AXIS_COLOURS.items()
            for kind, dashes in (("separable", ""), ("dense", " --"))
        }
        self.profiles = Plot(
            state, jobs, "Pixels from the middle", "Profile", styles, legend_corner=None
        )
        self.profiles.setToolTip(
            "Through the strongest value: x blue, y orange, z green.\n"
            "Dashed is the dense filter, and solid its separable form."
        )
        self.weights = Plot(state, jobs, "Filter", "Weight", {"Weight": "accent |"})
        self.weights.setToolTip(
            "The mixing weights that tie this filter to those of the other kind"
        )
        self.responses = [
            Gallery(state, jobs, f"{kind} response") for kind in ("Dense", "Separable")
        ]
        self._pictures = row(*(column(label(g.name, "hint"), g, stretch=g) for g in self.responses))
        close = small_button("Close", self.closed.emit)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 2, 4, 0)
        layout.setSpacing(4)
        layout.addWidget(row(self.title, self.volume, close, stretch=self.title), 0, 0, 1, 2)
        layout.addWidget(self.profiles, 1, 0)
        layout.addWidget(self.weights, 2, 0)
        layout.addWidget(self._pictures, 1, 1, 2, 1)
        self._pictures.setFixedWidth(340)
        self.hide()

    def inspect(self, report: BankReport, index: int, is_separable: bool) -> None:
        document, place = self._state.document, None
        if document:
            centre = document.point
            if (view := self._state.canvas.view) and view.image is document.image and view.is_slice:
                centre = [(span.start + span.stop) // 2 for span in self._state.canvas.visible]
            shown = [channel for channel, look in enumerate(document.displays) if look.visible] or [
                0
            ]
            place = document.image, document.frame, shown[(len(shown) - 1) // 2], tuple(centre)
        self._jobs.submit(
            "inspect", lambda _: report_filter(report, index, is_separable, place), self._show
        )

    def dismiss(self) -> None:
        self._jobs.cancel("inspect")
        self.hide()
        self.report = self._state.canvas.inspected_filter = None

    def _show(self, report: FilterReport) -> None:
        self.report = report
        self.title.setText(report.title)
        self.profiles.clear_curves()
        for axis, pair in report.profiles.items():
            for kind, taps in zip(("dense", "separable"), pair, strict=True):
                self.profiles.show_curve(
                    f"{axis} {kind}", np.arange(len(taps)) - len(taps) // 2, taps
                )
        self.weights.show_curve("Weight", np.arange(len(report.weights)) + 1, report.weights)
        self._pictures.setVisible(report.responses is not None)
        for gallery, response in zip(self.responses, report.responses or (), strict=False):
            gallery.show_montage(Montage(response, response.shape, response[None]))
        self.volume.setVisible(self.offers_volume and report.dense.ndim == 3)
        self.show()
        self._show_volume()

    def _show_volume(self) -> None:
        if self.report and self.report.dense.ndim == 3 and self.volume.isChecked():
            image = as_volume(self.report.dense, self.report.title)
            self._state.canvas.inspected_filter = Document(
                image, Strokes(image.label_shape), _LOOKS
            )
        else:
            self._state.canvas.inspected_filter = None
