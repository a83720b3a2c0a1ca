"""What every step's page has in common."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QScrollArea, QVBoxLayout, QWidget

from sepviewer.gui.base.controls import Choice, label
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Step, Workspace


class Page(QScrollArea):
    """A column of controls, with an optional `panel` of plots that goes under the canvas.

    Its optional `side` goes beside the canvas, and the page shows and hides that itself.
    """

    panel_changed = Signal()
    step: Step
    title: str
    panel_open = True
    panel_share = 0.4
    """How much of the height the panel takes at first."""

    def __init__(self, state: Workspace, jobs: JobRunner) -> None:
        super().__init__(widgetResizable=True)
        self.state, self.jobs = state, jobs
        self.panel: QWidget | None = None
        self.side: QWidget | None = None
        self.remembered: dict[str, Choice] = {}
        """Choices that are kept from one run to the next."""
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def arrange(self, *widgets: QWidget) -> None:
        body = QWidget()
        layout = QVBoxLayout(body)
        layout.setContentsMargins(12, 8, 12, 8)
        for widget in (label(self.title, "title"), *widgets):
            layout.addWidget(widget)
        layout.addStretch(1)
        self.setWidget(body)
