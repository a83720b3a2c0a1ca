"""The controls for learning a bank."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDoubleSpinBox, QSpinBox, QVBoxLayout, QWidget

from sepviewer.banks.learning import MAX_COUNT, LearnSettings, learn
from sepviewer.banks.montage import Montage, make_montage
from sepviewer.banks.separation import Bank
from sepviewer.data.errors import Cancelled
from sepviewer.gui.base.controls import Choice, Fold, button, form
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Workspace

_DEFAULTS = LearnSettings()


class LearnForm(QWidget):
    """`advanced` has the gallery and the objective so far; `ended` the bank, or None."""

    began = Signal()
    advanced = Signal(object, object)
    ended = Signal(object)

    def __init__(self, state: Workspace, jobs: JobRunner) -> None:
        super().__init__()
        self._state, self._jobs = state, jobs
        self._latest: Bank | None = None
        sources = {"All open images": "all", "This image": "one", "The visible region": "visible"}
        self.source = Choice(sources, lambda _: None)
        self.channel = Choice(
            {}, lambda _: None, "Automatic takes the one with the clearest detail"
        )
        self.method = Choice(
            {"Any shape": "non-sep", "Separable": "sep-direct"},
            lambda _: None,
            "Any shape is the thesis's NON-SEP, and Separable its SEP-DIRECT.",
        )
        self.count = _automatic(0, MAX_COUNT, "", "Automatic is 121 in 2D, and 49 in 3D.")
        self.taps = _automatic(2, 64, " px", "Along x; the other axes follow the voxel size.")
        self.penalty = QDoubleSpinBox(minimum=0.01, maximum=2, singleStep=0.02)
        self.penalty.setValue(_DEFAULTS.penalty)
        self.penalty.setToolTip("Higher learns only strong structures; lower learns noise too (λ).")
        self.steps = QSpinBox(minimum=1, maximum=5000, singleStep=50, value=_DEFAULTS.steps)
        self.button = button(
            "", self._toggle, "Learn a bank of one layer, which helps to follow fibres"
        )
        rows = {"From": self.source, "Channel": self.channel, "Filters": self.count}
        rows |= {"Size": self.taps, "Kind": self.method, "Selectivity": self.penalty}
        self.options = Fold("Learning options", form({**rows, "Steps": self.steps}))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.button)
        layout.addWidget(self.options)
        for signal in (state.events.document, state.image_changed):
            signal.connect(self._list_channels)
        self._list_channels()

    def _list_channels(self) -> None:
        looks = self._state.document.displays if self._state.document else ()
        self.channel.set_options({"Automatic": None} | {l.name: c for c, l in enumerate(looks)})  # noqa: E741
        self._show_button()

    def _show_button(self) -> None:
        running = bool(self._jobs.active("learn"))
        self.button.setText("Stop, and keep these filters" if running else "Learn from my images")
        self.button.setEnabled(running or bool(self._state.document))

    def _toggle(self) -> None:
        state = self._state
        if job := self._jobs.active("learn"):
            self._jobs.stop(job)
            return
        if state.document is None:
            return
        documents = state.documents if self.source.value == "all" else [state.document]
        images = [document.image for document in documents]
        visible = (
            (slice(None), *state.canvas.visible[1:]) if self.source.value == "visible" else None
        )
        settings = LearnSettings(
            self.count.value() or None,
            self.taps.value() if self.taps.value() > self.taps.minimum() else None,
            self.method.value,
            self.channel.value,
            visible,
            self.penalty.value(),
            self.steps.value(),
        )

        def work(job: Job) -> None:
            objectives = {}
            for step, latest in enumerate(learn(images, settings, progress=job.progress), 1):
                if step in (1, 2, 4, 7) or step % 10 == 0:
                    objectives[step] = latest.objective()
                job.publish((latest.bank, make_montage(latest.bank.filters), dict(objectives)))

        self._latest = None
        self._jobs.submit(
            "learn",
            work,
            self._end,
            label="Learning filters",
            preview=self._advance,
            failed=self._end,
        )
        self._show_button()
        self.began.emit()

    def _advance(self, preview: tuple[Bank, Montage, dict[int, float]]) -> None:
        self._latest = preview[0]
        self.advanced.emit(*preview[1:])

    def _end(self, error: Exception | None) -> None:
        self._show_button()
        self.ended.emit(self._latest)
        if error and not isinstance(error, Cancelled):
            self._jobs.failed.emit(error)


def _automatic(lowest: int, highest: int, suffix: str, tip: str) -> QSpinBox:
    """Make a box for a number whose lowest value stands for automatic."""
    box = QSpinBox(minimum=lowest, maximum=highest, suffix=suffix)
    box.setSpecialValueText("Automatic")
    box.setToolTip(tip)
    return box
