"""What the sorter does: its least certain objects, its dictionaries, and how often it is right."""

from typing import Any

import numpy as np
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QIcon, QImage, QPixmap
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QTabWidget

from sepviewer.banks.montage import make_montage
from sepviewer.data.arrays import Array
from sepviewer.gui.base.controls import column, label, row
from sepviewer.gui.base.document import Selection
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.widgets.gallery import Gallery
from sepviewer.gui.widgets.plots import Plot
from sepviewer.measuring.result import Measurement
from sepviewer.object_classes.classifier import SPARSITIES, Sorter
from sepviewer.object_classes.thumbnails import atom_pictures, least_certain

_SIDE, _SHOWN = 56, 40
_ROW = Qt.ItemDataRole.UserRole


class SorterPanel(QTabWidget):
    def __init__(self, state: Workspace, jobs: JobRunner) -> None:
        super().__init__()
        self._state, self._jobs = state, jobs
        self.crops, self.confusion = _grid(), _grid()
        self.crops.setIconSize(QSize(_SIDE, _SIDE))
        self.crops.horizontalHeader().hide()
        for header in (self.crops.horizontalHeader(), self.crops.verticalHeader()):
            header.setDefaultSectionSize(_SIDE + 8)
        self.atoms = Gallery(state, jobs, "Dictionary")
        self.accuracy = Plot(
            state, jobs, "Share of each code kept, %", "Right, %", {"Right": "accent o"}
        )
        self.verdict, self._atoms_of = label(role="hint"), label(role="hint")
        hint = label(
            "Least certain first. Click one to see it; double-click to give it the chosen class.",
            "hint",
        )
        self.addTab(column(hint, self.crops, stretch=self.crops), "Gallery")
        self.addTab(column(self._atoms_of, self.atoms, stretch=self.atoms), "Dictionaries")
        self.addTab(
            column(self.verdict, both := row(self.confusion, self.accuracy), stretch=both),
            "Accuracy",
        )
        self.confusion.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.confusion.horizontalHeader().setMinimumSectionSize(64)
        self.confusion.setMinimumWidth(440)
        self.setContentsMargins(6, 0, 0, 0)
        self.crops.itemClicked.connect(lambda item: state.go_to(Selection(item.data(_ROW))))
        self.crops.itemDoubleClicked.connect(
            lambda item: state.sorting.example_toggled.emit(item.data(_ROW))
        )
        self.accuracy.picked.connect(
            lambda percent: state.sorting.configure(sparsity=percent / 100)
        )
        self.currentChanged.connect(self._refresh)
        for signal in (state.measuring.events.measurement, state.events.step):
            signal.connect(self._refresh)
        state.sorting.events.selected_class.connect(self._show_atoms)

    def _refresh(self) -> None:
        measurement, sorter = self._state.measuring.measurement, self._state.measuring.sorter
        self._jobs.cancel("sorter panel")
        # Their rows would be those of other objects by now.
        self.crops.clearContents()
        self.confusion.clearContents()
        self.accuracy.clear_curves()
        self.verdict.setText("Checking…" if sorter else "Click examples of two classes first.")
        self._show_atoms()
        if not (measurement and sorter and self._state.step is Step.OBJECTS):
            self.crops.setRowCount(0)
        elif self.currentIndex() == 0:
            self._jobs.submit(
                "sorter panel", lambda _: _doubtful(measurement, sorter), self._show_crops
            )
        elif self.currentIndex() == 2:
            self._jobs.submit(
                "sorter panel",
                lambda job: _checks(sorter, job),
                self._show_checks,
                label="Checking the examples",
            )

    def _show_crops(self, classes: dict[str, list[tuple[int, float, Array]]]) -> None:
        self.crops.setRowCount(len(classes))
        self.crops.setColumnCount(max(map(len, classes.values())))
        self.crops.setVerticalHeaderLabels(list(classes))
        for line, entries in enumerate(classes.values()):
            for place, (object_row, certainty, picture) in enumerate(entries):
                image = QImage(picture.data, _SIDE, _SIDE, _SIDE, QImage.Format.Format_Grayscale8)
                item = QTableWidgetItem(QIcon(QPixmap.fromImage(image)), "")
                item.setData(_ROW, object_row)
                item.setToolTip(f"Certainty {certainty:.2f}")
                self.crops.setItem(line, place, item)

    def _show_atoms(self) -> None:
        sorter, number = self._state.measuring.sorter, self._state.sorting.selected_class
        numbers = [entry.number for entry in sorter.classes] if sorter else []
        self._jobs.cancel("atoms")
        self.atoms.image.setVisible(number in numbers)
        self._atoms_of.setText("The chosen class has a dictionary once two classes have examples.")
        if sorter and number in numbers and self.currentIndex() == 1:
            index = numbers.index(number)
            self._jobs.submit(
                "atoms",
                lambda _: make_montage(atom_pictures(sorter.dictionaries[index])),
                self.atoms.show_montage,
            )
            name = sorter.classes[index].name
            self._atoms_of.setText(f"The patterns of “{name}”, with the most used at top left.")

    def _show_checks(self, checks: tuple[Sorter, Array, dict[float, float]]) -> None:
        sorter, counts, curve = checks
        names = [entry.name for entry in sorter.classes]
        self.confusion.setRowCount(len(names))
        self.confusion.setColumnCount(len(names))
        self.confusion.setVerticalHeaderLabels(names)
        self.confusion.setHorizontalHeaderLabels([f"as {name}" for name in names])
        for (own, given), count in np.ndenumerate(counts):
            item = QTableWidgetItem(str(count) if counts[own].any() else "–")
            item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
            colour = QColor(
                self.accuracy.theme.accent if own == given else self.accuracy.theme.second
            )
            colour.setAlphaF(0.7 * count / max(1, counts[own].sum()))
            item.setBackground(colour)
            self.confusion.setItem(own, given, item)
        self.verdict.setText(
            f"{counts.trace()} of {counts.sum()} examples are sorted rightly when held out."
            if curve
            else "A check needs a second example of some class."
        )
        if curve:
            self.accuracy.show_curve(
                "Right", [100 * share for share in curve], list(curve.values())
            )
            self.accuracy.mark(100 * sorter.record.sparsity, curve[sorter.record.sparsity])
            self.accuracy.setYRange(0, 100)


def _grid() -> QTableWidget:
    grid = QTableWidget()
    grid.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    grid.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
    grid.setTabKeyNavigation(False)
    return grid


def _doubtful(measurement: Measurement, sorter: Sorter) -> dict[str, list[Any]]:
    classes = measurement.objects["object_class"]
    return {
        f"{entry.name} ({np.sum(classes == entry.name):,})": least_certain(
            measurement, entry.name, _SHOWN, _SIDE
        )
        for entry in sorter.classes
    }


def _checks(sorter: Sorter, job: Job) -> tuple[Sorter, Array, dict[float, float]]:
    shares, counts = sorted({*SPARSITIES, sorter.record.sparsity}), {}
    for done, share in enumerate(shares):
        counts[share] = sorter.confusion(
            share, job.progress.part(done / len(shares), (done + 1) / len(shares))
        )
    curve = {share: 100 * own.trace() / own.sum() for share, own in counts.items() if own.any()}
    return sorter, counts[sorter.record.sparsity], curve
