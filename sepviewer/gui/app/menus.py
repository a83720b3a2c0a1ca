"""The menu bar, and with it every keyboard shortcut."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QMessageBox

import sepviewer
from sepviewer.gui.actions.open_images import open_grouped, open_images, open_sample
from sepviewer.gui.actions.projects import recent_projects
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.document import Tool
from sepviewer.gui.base.state.canvas import MOST_BRUSH
from sepviewer.gui.base.workspace import Step
from sepviewer.images.samples import neuron_sample, retina_sample
from sepviewer.segmentation.overlay import OverlayStyle

if TYPE_CHECKING:
    from sepviewer.gui.app.window import MainWindow

_Key = QKeySequence.StandardKey
_MOUSE = {
    "Zoom": "Wheel",
    "Move the image": "Right drag",
    "Step through slices": "Ctrl+wheel",
    "Choose a class": "1 to 9",
}


class Menus:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._state = window, window.state
        self.actions: dict[str, QAction] = {}
        self._conditions: dict[QAction, Callable[[], object]] = {}
        bar = window.menuBar()
        self._file(bar.addMenu("&File"))
        self._edit(bar.addMenu("&Edit"))
        self._view(bar.addMenu("&View"))
        menu = bar.addMenu("&Help")
        self._add(menu, "Shortcuts", self._show_shortcuts, "F1")
        self._add(menu, "About sepviewer", self._show_about)
        for signal in (
            self._state.changed,
            self._state.painting.strokes_changed,
            self._state.objects_edited,
        ):
            signal.connect(self._refresh, max_args=0)
        self._refresh()

    def _file(self, menu: QMenu) -> None:
        window, state, results = self._window, self._state, self._window.results

        def open_chosen() -> None:
            open_images(state, window.jobs, dialogs.choose_images(window))

        def open_folder() -> None:
            if folder := dialogs.choose_folder(window, "Open a folder as one image"):
                open_images(state, window.jobs, [folder])

        def open_channels() -> None:
            if files := dialogs.choose_images(window):
                open_grouped(state, window.jobs, [files])

        def trained() -> object:
            return state.segmentation.model and state.document

        self._add(menu, "Open images…", open_chosen, _Key.Open)
        self._add(menu, "Open a folder of slices, or OME-Zarr…", open_folder)
        self._add(menu, "Open files as the channels of one image…", open_channels)
        projects = window.projects
        self._add(menu, "Open a project…", projects.open, "Ctrl+Shift+O")
        recent = menu.addMenu("Recent projects")

        def list_recent() -> None:
            recent.clear()
            for path in recent_projects():
                entry = recent.addAction(str(path).replace("&", "&&"))
                entry.triggered.connect(lambda _, chosen=path: projects.open(chosen))
            recent.setEnabled(not recent.isEmpty())

        menu.aboutToShow.connect(list_recent)
        samples = menu.addMenu("Open a sample")
        for name, make in (("Retina (2D)", retina_sample), ("Neuron (3D)", neuron_sample)):
            self._add(samples, name, partial(open_sample, state, window.jobs, make))
        menu.addSeparator()
        self._add(menu, "New project", projects.new, _Key.New)
        self._add(menu, "Save the project", projects.save, _Key.Save)
        self._add(menu, "Save the project as…", partial(projects.save, ask=True), "Ctrl+Shift+S")
        menu.addSeparator()
        self._add(menu, "Open a model…", results.open_model)
        for text, action in (
            ("Import strokes…", results.import_strokes),
            ("Import a full mask…", results.import_mask),
            ("Import a full mask with its field of view…", partial(results.import_mask, True)),
            ("Compare with a truth mask…", results.load_truth),
        ):
            self._add(menu, text, action, when=lambda: state.document)
        menu.addSeparator()
        self._add(menu, "Export classes…", results.export, "Ctrl+E", trained)
        self._add(menu, "Export probabilities…", partial(results.export, True), when=trained)
        self._add(menu, "Export strokes…", results.export_strokes, when=lambda: state.document)
        figure = window.viewport.export_figure
        self._add(menu, "Export a figure of the view…", figure, when=lambda: state.document)
        self._add(
            menu, "Save the model…", results.save_model, when=lambda: state.segmentation.model
        )
        menu.addSeparator()
        self._add(menu, "Quit", window.close, "Ctrl+Q")

    def _edit(self, menu: QMenu) -> None:
        state = self._state

        def resize(change: int) -> None:
            step = change * max(1, state.canvas.brush_size // 5)
            state.canvas.brush_size = min(MOST_BRUSH, max(1, state.canvas.brush_size + step))

        self._add(menu, "Undo", state.undo, _Key.Undo, lambda: state.history.can_undo)
        self._add(menu, "Redo", state.redo, _Key.Redo, lambda: state.history.can_redo)
        menu.addSeparator()
        tools = {"Brush": Tool.BRUSH, "Eraser": Tool.ERASER, "Fill": Tool.FILL, "Move": Tool.PAN}
        for name, tool in tools.items():
            self._add(menu, name, partial(setattr, state.painting, "tool", tool), name[0])
        self._add(menu, "Smaller brush", partial(resize, -1), "[")
        self._add(menu, "Larger brush", partial(resize, 1), "]")
        for index in range(9):
            action = QAction(self._window, shortcut=QKeySequence(str(index + 1)))
            action.triggered.connect(lambda _, i=index: self._select_class(i))
            self._window.addAction(action)

    def _select_class(self, index: int) -> None:
        page = self._window.objects if self._state.step is Step.OBJECTS else self._window.segment
        page.classes.select(index)

    def _view(self, menu: QMenu) -> None:
        state, viewport = self._state, self._window.viewport

        def next_style() -> None:
            styles = list(OverlayStyle)
            state.canvas.style = styles[(styles.index(state.canvas.style) + 1) % len(styles)]

        def toggle_overlay() -> None:
            state.canvas.overlay_shown = not state.canvas.overlay_shown

        self._add(menu, "Fit the image", viewport.canvas.fit, "Ctrl+0")
        self._add(menu, "Next slice", partial(viewport.step, 1), "PgUp")
        self._add(menu, "Previous slice", partial(viewport.step, -1), "PgDown")
        self._add(menu, "Show me where to paint", self._window.segment.show_where, "N")
        menu.addSeparator()
        self._add(menu, "Next overlay", next_style, "O")
        self._add(menu, "Hide the overlay (hold)", toggle_overlay, "H")
        self.actions["Hide the overlay (hold)"].setAutoRepeat(False)
        self._add(menu, "Dark theme", lambda: setattr(state, "dark", not state.dark))
        self.actions["Dark theme"].setCheckable(True)

    def _add(
        self,
        menu: QMenu,
        text: str,
        call: Callable[[], object],
        key: str | QKeySequence.StandardKey = "",
        when: Callable[[], object] | None = None,
    ) -> None:
        action = self.actions[text] = menu.addAction(text)
        action.setShortcuts([QKeySequence(key)] if isinstance(key, str) else key)
        action.triggered.connect(lambda: call())
        if when:
            self._conditions[action] = when

    def _refresh(self) -> None:
        for action, condition in self._conditions.items():
            action.setEnabled(bool(condition()))
        self.actions["Dark theme"].setChecked(self._state.dark)

    def _show_shortcuts(self) -> None:
        native = QKeySequence.SequenceFormat.NativeText
        keys = {text: action.shortcut().toString(native) for text, action in self.actions.items()}
        rows = (
            f"<tr><td>{text.removesuffix('…')}</td><td>&emsp;<b>{key}</b></td></tr>"
            for text, key in {**_MOUSE, **keys}.items()
            if key
        )
        QMessageBox.about(self._window, "Shortcuts", f"<table>{''.join(rows)}</table>")

    def _show_about(self) -> None:
        text = f"sepviewer {sepviewer.__version__}\n\nLog file: {dialogs.log_path()}"
        QMessageBox.about(self._window, "About sepviewer", text)
