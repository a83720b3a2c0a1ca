"""The galleries and plots of the Filters step."""

from typing import Any

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHBoxLayout, QTabWidget, QWidget

from sepviewer.banks.report import BankReport
from sepviewer.gui.base.controls import small_button
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.gui.widgets.gallery import Gallery
from sepviewer.gui.widgets.plots import Plot

_GALLERY_TIPS = {
    "Original": "The bank's own filters. Click one to inspect it.",
    "Reconstructed": "The same filters, mixed from the separable ones",
    "Residual": "What the mixtures miss, on the originals' scale",
    "Separable": "The filters that are really computed. Click one to inspect it.",
}


class BankPanel(QWidget):
    """`picked` gives a filter's index, and whether it is one of the separable ones."""

    picked = Signal(int, bool)

    def __init__(self, state: Workspace, jobs: JobRunner) -> None:
        super().__init__()
        self.galleries = {name: Gallery(state, jobs, f"{name} filters") for name in _GALLERY_TIPS}
        shared = state, jobs
        curves = {"Error": "accent o", "Lowest possible": "muted --", "Speed-up": "second"}
        self.by_rank = Plot(*shared, "Detail (rank)", "Filters' error, %", curves, right="Speed-up")
        curves = {"Error": "accent o", "Zeros": "second o"}
        self.by_sparsity = Plot(*shared, "Sparsity, %", "%", curves, legend_corner=(4, 4))
        self.by_filter = Plot(*shared, "Filter", "Filters' error, %", {"Error": "accent |"})
        self.convergence = Plot(*shared, "Round", "Filters' error, %", {"Error": "accent o"})
        self.learning = Plot(*shared, "Step", "Left unexplained", {"Left unexplained": "accent o"})
        curves = {"Best F": "accent o", "AUC": "third o", "ms per megapixel": "second o"}
        self.score_plot = Plot(
            *shared, "Detail (rank)", "Score", curves, "ms per megapixel", (-4, 60)
        )
        plots = {
            "Rank": (self.by_rank, "Click a point to choose its rank. Speed-up is measured here."),
            "Sparsity": (self.by_sparsity, "Click a point to choose its sparsity."),
            "Score": (
                self.score_plot,
                "The segmentation's score and time at each rank. It needs strokes.",
            ),
            "Filters": (self.by_filter, "Each filter's error. Click a bar to inspect the filter."),
            "Solver": (self.convergence, "How the error settled"),
            "Learning": (self.learning, "What the filters leave unexplained, while they learn"),
        }
        galleries = {name: (self.galleries[name], tip) for name, tip in _GALLERY_TIPS.items()}
        last = dict([galleries.popitem()])
        self.bank_tabs, self.separable_tabs, self.plot_tabs = map(_tabs, (galleries, last, plots))
        self.plot_tabs.setTabVisible(self.plot_tabs.indexOf(self.learning), False)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for tabs, share in ((self.bank_tabs, 34), (self.separable_tabs, 22), (self.plot_tabs, 44)):
            layout.addWidget(tabs, share)
        for name, gallery in self.galleries.items():
            gallery.picked.connect(lambda index, n=name: self.picked.emit(index, n == "Separable"))
        self.by_filter.picked.connect(lambda number: self.picked.emit(int(number) - 1, False))

    def show_report(self, report: BankReport, rank: int, sparsity: float) -> None:
        for name, montage in report.galleries.items():
            self.galleries[name].show_montage(montage)
        error = 100 * report.separable.error
        self.by_rank.mark(rank, error)
        self.by_sparsity.mark(100 * sparsity, error)
        self.by_filter.show_curve("Error", np.arange(len(report.errors)) + 1, 100 * report.errors)
        sweeps, errors = np.transpose(report.history)
        self.convergence.show_curve("Error", sweeps, 100 * errors)

    def show_deep(self, deep: bool) -> None:
        """Leave out what only a bank of one layer has."""
        self.plot_tabs.setTabVisible(self.plot_tabs.indexOf(self.convergence), not deep)
        self.by_rank.show_guides(not deep)

    def select(self, choice: tuple[int, bool] | None) -> None:
        for name, gallery in self.galleries.items():
            gallery.select(choice[0] if choice and choice[1] == (name == "Separable") else None)

    def show_learning(self, shown: bool) -> None:
        if shown:
            self.plot_tabs.setTabVisible(self.plot_tabs.indexOf(self.learning), True)
        self.bank_tabs.setCurrentIndex(0)
        self.plot_tabs.setCurrentWidget(self.learning if shown else self.by_rank)
        self.separable_tabs.setEnabled(not shown)


def _tabs(pages: dict[str, Any]) -> QTabWidget:
    tabs = QTabWidget()
    policy = tabs.sizePolicy()
    policy.setHorizontalPolicy(policy.Policy.Ignored)
    tabs.setSizePolicy(policy)
    for title, (widget, tip) in pages.items():
        tabs.setTabToolTip(tabs.addTab(widget, title), tip)

    def export() -> None:
        figure: Any = tabs.currentWidget()
        figure.export()

    tabs.setCornerWidget(small_button("Export", export, "Save as PNG, SVG or CSV"))
    return tabs
