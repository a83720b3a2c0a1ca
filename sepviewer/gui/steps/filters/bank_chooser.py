"""Asks how to read an ambiguous bank file, by showing each way."""

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QListWidget, QVBoxLayout, QWidget

from sepviewer.banks.library import read_bank
from sepviewer.banks.montage import Montage, make_montage
from sepviewer.banks.separation import Bank
from sepviewer.data.arrays import describe_shape
from sepviewer.data.deep_bank import DeepBank
from sepviewer.gui.base.controls import label, row
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.gui.widgets.gallery import Gallery


class BankChooser(QDialog):
    chosen = Signal(object)

    def __init__(
        self,
        parent: QWidget,
        state: Workspace,
        jobs: JobRunner,
        path: Path,
        readings: list[tuple[str, str]],
    ) -> None:
        super().__init__(parent)
        self._jobs, self._path, self._readings = jobs, path, readings
        self._bank: Bank | None = None
        self.setWindowTitle(f"Import {path.name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.list = QListWidget()
        self.list.addItems([f"{key}  {_in_words(layout)}".strip() for key, layout in readings])
        self.list.setFixedWidth(340)
        self.gallery, self.about = Gallery(state, jobs, "Filters"), label()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.use = buttons.addButton("Use these filters", QDialogButtonBox.ButtonRole.AcceptRole)
        layout = QVBoxLayout(self)
        layout.addWidget(
            label("This file can be read in several ways. Choose the one that shows filters.")
        )
        layout.addWidget(row(self.list, self.gallery, stretch=self.gallery), 1)
        layout.addWidget(row(self.about, buttons, stretch=self.about))
        self.resize(820, 520)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(lambda: self.chosen.emit(self._bank))
        self.finished.connect(lambda: jobs.cancel("bank preview"))
        self.list.currentRowChanged.connect(self._preview)
        self.list.setCurrentRow(0)

    def _preview(self, index: int) -> None:
        def work(job: Job) -> tuple[Bank, Montage]:
            bank = read_bank(self._path, *self._readings[index])
            assert not isinstance(bank, DeepBank)  # its file is never ambiguous
            return bank, make_montage(bank.filters)

        def show(reading: tuple[Bank, Montage]) -> None:
            self._bank = reading[0]
            self.gallery.show_montage(reading[1])
            self.gallery.image.show()
            self.about.setText(
                f"{reading[0].shape[0]} filters of {describe_shape(reading[0].size)}"
            )
            self.use.setEnabled(True)

        self.use.setEnabled(False)
        self.gallery.image.hide()
        self._jobs.submit("bank preview", work, show, failed=lambda e: self.about.setText(str(e)))


def _in_words(layout: str) -> str:
    names = {"N": "filter", "C": "colour"}
    return f"({', '.join(names.get(axis, axis.lower()) for axis in layout)})"
