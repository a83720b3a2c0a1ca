"""The main window: the steps, the current step's controls and plots, and the canvas."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QEvent, QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent
from PySide6.QtWidgets import QListWidget, QMainWindow, QSplitter, QStackedWidget

from sepviewer.gui.actions.import_export import ImportExport
from sepviewer.gui.actions.open_images import open_images
from sepviewer.gui.actions.projects import Projects
from sepviewer.gui.app.menus import Menus
from sepviewer.gui.app.preferences import recall, remember
from sepviewer.gui.app.welcome import Welcome
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.controls import move_focus, row
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.theme import apply_theme, theme_for
from sepviewer.gui.base.workspace import Workspace
from sepviewer.gui.canvas.viewport import Viewport
from sepviewer.gui.steps.batch.page import BatchPage
from sepviewer.gui.steps.denoise.controller import LiveDenoising
from sepviewer.gui.steps.denoise.page import DenoisePage
from sepviewer.gui.steps.filters.page import FiltersPage
from sepviewer.gui.steps.images.page import ImagesPage
from sepviewer.gui.steps.measure.controller import LiveObjects
from sepviewer.gui.steps.measure.overlay import ObjectOverlay
from sepviewer.gui.steps.measure.page import MeasurePage
from sepviewer.gui.steps.objects.page import ObjectsPage
from sepviewer.gui.steps.segment.controller import LiveSegmentation
from sepviewer.gui.steps.segment.page import SegmentPage
from sepviewer.gui.widgets.status import StatusBar
from sepviewer.io.projects import is_project

_FRAME = QSize(8, 36)  # the system adds a title bar, whose size is unknown until the window shows


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.state = state = Workspace(dark=dialogs.preferences().value("theme") != "light")
        self.jobs = jobs = JobRunner(self)
        self.results = ImportExport(state, jobs, self)
        self._live = LiveSegmentation(state, jobs, self)
        self._live_objects = (
            LiveObjects(state, jobs, self.results),
            ObjectOverlay(state, jobs, self),
        )
        self._live_denoising = LiveDenoising(state, jobs)
        self.projects = Projects(state, jobs, self)
        self._leaving = False
        self.images = ImagesPage(state, jobs, self.projects)
        self.filters = FiltersPage(state, jobs)
        self.segment = SegmentPage(state, jobs, self.results)
        self.measure = MeasurePage(state, jobs, self.results)
        self.objects = ObjectsPage(state, jobs, self.results)
        self.denoise = DenoisePage(state, jobs, self.results)
        self.batch = BatchPage(state, jobs, self.projects)
        pages = (
            self.images,
            self.filters,
            self.segment,
            self.measure,
            self.objects,
            self.denoise,
            self.batch,
        )
        self.pages = {page.step: page for page in pages}
        self.viewport, self.welcome = Viewport(state, jobs), Welcome(state, jobs, self.projects)
        self.status = StatusBar(jobs)
        self._arrange()
        self.menus = Menus(self)

        jobs.failed.connect(lambda error: dialogs.show_failure(self, error))
        self.viewport.pointer.hovered.connect(self.status.position.setText)
        self.steps.currentRowChanged.connect(lambda row: setattr(state, "step", pages[row].step))
        state.announced.connect(self.status.announce)
        state.events.step.connect(self._show_step)
        state.events.document.connect(self._show_document)
        state.canvas.events.inspected_filter.connect(self._show_document)
        self.projects.changed.connect(self._show_document)
        state.segmentation.events.model.connect(self._show_device)
        state.events.dark.connect(self._show_theme)
        self._show_theme()
        self.resize((self.screen().availableSize() - _FRAME).boundedTo(QSize(1500, 900)))
        recall(self, state)
        self._show_step()
        self._show_document()

    def open(self, paths: Sequence[Path]) -> None:
        """Open the first project among these files or, if there is none, the images."""
        if projects := [path for path in paths if is_project(path)]:
            self.projects.open(projects[0])
        else:
            open_images(self.state, self.jobs, paths)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.open([Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()])
        # A move would tell the file manager to delete the original.
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_H and not event.isAutoRepeat():
            self.state.canvas.overlay_shown = True

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange:  # the key's release may go elsewhere
            self.state.canvas.overlay_shown = True
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.projects.unsaved and not self._leaving:
            event.ignore()
            self.projects.before_leaving(self._leave)
        else:
            self.shut_down()

    def focusNextPrevChild(self, forwards: bool) -> bool:
        return move_focus(self._body, forwards)

    def shut_down(self) -> None:
        remember(self, self.state)
        self.jobs.shut_down()
        self.projects.shut_down(self._leaving)
        self.results.shut_down()
        self.viewport.canvas.clear()

    def _leave(self) -> None:
        self._leaving = True
        QTimer.singleShot(0, self, self.close)

    def _arrange(self) -> None:
        self.steps = QListWidget()
        self.steps.setObjectName("steps")
        self.steps.addItems([page.title for page in self.pages.values()])
        self.steps.setFixedWidth(104)
        self.steps.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._controls, self._scene, self._panels = (QStackedWidget() for _ in range(3))
        self._controls.setFixedWidth(316)
        for page in self.pages.values():
            self._controls.addWidget(page)
            page.panel_changed.connect(self._show_step)
            if page.panel:
                self._panels.addWidget(page.panel)
        self._scene.addWidget(self.welcome)
        self._scene.addWidget(self.viewport)
        self._split = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        sides = [page.side for page in self.pages.values() if page.side]
        self._split.addWidget(row(self._scene, *sides, stretch=self._scene))
        self._split.addWidget(self._panels)
        self._split.splitterMoved.connect(self._keep_share)
        self._body = body = row(self.steps, self._controls, self._split, stretch=self._split)
        if layout := body.layout():
            layout.setSpacing(0)
        self.setCentralWidget(body)
        self.setStatusBar(self.status)

    def _keep_share(self) -> None:
        above, below = self._split.sizes()
        self.pages[self.state.step].panel_share = below / (above + below)

    def _show_step(self) -> None:
        page = self.pages[self.state.step]
        self.steps.setCurrentRow(list(self.pages).index(page.step))
        self._controls.setCurrentWidget(page)
        if page.panel:
            self._panels.setCurrentWidget(page.panel)
        self._panels.setVisible(page.panel is not None and page.panel_open)
        if page.panel:
            share = round(1000 * page.panel_share)
            self._split.setSizes([1000 - share, share])

    def _show_document(self) -> None:
        document = self.state.document
        self._scene.setCurrentWidget(
            self.viewport if document or self.state.canvas.inspected_filter else self.welcome
        )
        path = self.projects.path
        names = [document.image.name if document else "", path.name if path else ""]
        self.setWindowTitle(" – ".join([*filter(None, names), "sepviewer[*]"]))
        self.setWindowModified(self.projects.unsaved)

    def _show_device(self) -> None:
        if model := self.state.segmentation.model:  # in a job, since finding a GPU imports torch
            self.jobs.submit("device", lambda _: model.device().upper(), self.status.device.setText)

    def _show_theme(self) -> None:
        dialogs.preferences().setValue("theme", "dark" if self.state.dark else "light")
        apply_theme(self, theme_for(self.state.dark))
