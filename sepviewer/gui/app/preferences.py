"""The layout and the tools' settings, kept from one run to the next."""

from PySide6.QtCore import QByteArray
from PySide6.QtWidgets import QMainWindow

from sepviewer.gui.base import dialogs
from sepviewer.gui.base.controls import Choice, Fold
from sepviewer.gui.base.state.canvas import MOST_BRUSH
from sepviewer.gui.base.workspace import Workspace
from sepviewer.gui.widgets.page import Page


def remember(window: QMainWindow, state: Workspace) -> None:
    stored = dialogs.preferences()
    stored.setValue("geometry", window.saveGeometry())
    for key, value in _numbers(window, state).items():
        stored.setValue(key, value)


def recall(window: QMainWindow, state: Workspace) -> None:
    stored = dialogs.preferences()
    window.restoreGeometry(stored.value("geometry", QByteArray(), QByteArray))  # type: ignore[arg-type]
    values: dict[str, int] = {
        key: stored.value(key, value, int)  # type: ignore[misc]
        for key, value in _numbers(window, state).items()
    }
    state.canvas.brush_size = min(max(values["brush"], 1), MOST_BRUSH)
    state.canvas.opacity = min(max(values["opacity"], 0), 100) / 100
    for page in window.findChildren(Page):
        page.panel_share = min(max(values[f"{page.step.value}/panel"], 10), 90) / 100
        for key, widget in _controls(page).items():
            if isinstance(widget, Fold):
                widget.heading.setChecked(bool(values[key]))
            elif 0 <= values[key] < widget.count():
                widget.setCurrentIndex(values[key])


def _controls(page: Page) -> dict[str, Fold | Choice]:
    folds = {fold.heading.text(): fold for fold in page.findChildren(Fold)}
    return {
        f"{page.step.value}/{name}": widget for name, widget in (folds | page.remembered).items()
    }


def _numbers(window: QMainWindow, state: Workspace) -> dict[str, int]:
    numbers = {"brush": state.canvas.brush_size, "opacity": round(100 * state.canvas.opacity)}
    for page in window.findChildren(Page):
        numbers[f"{page.step.value}/panel"] = round(100 * page.panel_share)
        for key, widget in _controls(page).items():
            is_fold = isinstance(widget, Fold)
            numbers[key] = int(widget.heading.isChecked() if is_fold else widget.currentIndex())  # type: ignore[union-attr]
    return numbers
