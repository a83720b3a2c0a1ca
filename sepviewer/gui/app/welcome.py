"""The first screen."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QWidget

from sepviewer.gui.actions.open_images import open_images, open_sample
from sepviewer.gui.actions.projects import Projects, recent_projects
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.controls import button, column, label, row
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.images.samples import neuron_sample, retina_sample


class Welcome(QWidget):
    def __init__(self, state: Workspace, jobs: JobRunner, projects: Projects) -> None:
        super().__init__()
        self.open_button = button(
            "Open images…",
            lambda: open_images(state, jobs, dialogs.choose_images(self)),
            role="main",
        )
        self.retina = button("Retina (2D)", lambda: open_sample(state, jobs, retina_sample))
        self.neuron = button("Neuron (3D)", lambda: open_sample(state, jobs, neuron_sample))
        self.recent = [
            button(path.stem[:40].replace("&", "&&"), partial(projects.open, path))
            for path in recent_projects()[:3]
        ]
        card = column(
            label("Paint a few strokes, see it segmented", "title"),
            label("Open an image or a stack, or drop files on this window.", "hint"),
            self.open_button,
            button("Open a project…", projects.open),
            label("Or try a sample, with its strokes already painted", "heading"),
            row(self.retina, self.neuron),
            *[label("Recent projects", "heading")] * bool(self.recent),
            *self.recent,
        )
        card.setMinimumWidth(290)
        card.setMaximumWidth(460)
        layout = QHBoxLayout(self)
        layout.addStretch(1)
        layout.addWidget(card, 100, Qt.AlignmentFlag.AlignVCenter)
        layout.addStretch(1)
