"""Finding which of the banks at hand does best on the user's strokes."""

from PySide6.QtWidgets import QVBoxLayout, QWidget

from sepviewer.gui.base.controls import button, label, show_text
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.segmentation.bank_choice import BankTrial, best_trial, try_banks


class BankFinder(QWidget):
    def __init__(self, state: Workspace, jobs: JobRunner) -> None:
        super().__init__()
        self._state, self._jobs = state, jobs
        tip = "Try each bank on strokes that it was not trained on, and use the best"
        self.button, self.outcome = (
            button("Find the best bank", self._find, tip),
            label(role="hint"),
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.button)
        layout.addWidget(self.outcome)
        state.painting.strokes_changed.connect(self._forget)
        state.segmentation.events.settings.connect(self._forget)
        self._forget()

    def _forget(self) -> None:
        self._jobs.cancel("find bank")
        show_text(self.outcome, "")
        self.button.setEnabled(any(document.strokes.blocks for document in self._state.documents))

    def _find(self) -> None:
        (images, strokes), settings = (
            self._state.painting.painted,
            self._state.segmentation.settings,
        )
        self._jobs.submit(
            "find bank",
            lambda job: try_banks(images, strokes, settings, job.progress),
            self._show,
            label="Trying the banks",
        )

    def _show(self, trials: list[BankTrial]) -> None:
        (*banks, plain), best = trials, best_trial(trials)
        self._state.segmentation.settings = best.settings
        lines = [f"Without a bank, held-out strokes score {plain.score:.3f} (best F)."]
        lines += [
            f"{own.name}: {own.score - plain.score:+.3f}{', in use' * (own is best)}"
            for own in banks
        ]
        show_text(self.outcome, "\n".join(lines))
