"""Working the window with the mouse and keyboard, for tests, benchmarks and screenshots."""

import contextlib
import os
import time
from unittest import mock

import numpy as np
import platformdirs
from PySide6.QtCore import QEventLoop, QPoint, QPointF, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QCheckBox,
    QComboBox,
    QLabel,
    QMessageBox,
    QPushButton,
    QWidget,
)

LEFT = Qt.MouseButton.LeftButton


def pause(seconds):
    """Run the event loop. Unlike QTest.qWait, this lets the workers have the interpreter."""
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the window did not get there in time"
        pause(0.002)


def settle(window):
    """Wait until no job runs and no timer is about to start one."""

    def quiet():
        return window.jobs.idle and not any(
            timer.isSingleShot() and timer.interval() < 500 and timer.isActive()
            for timer in window.findChildren(QTimer)
        )

    wait_for(lambda: quiet() and (pause(0.02), quiet())[1])


def click(widget):
    assert widget.isVisible() and widget.isEnabled()
    QTest.mouseClick(widget, LEFT)


def click_row(rows, index):
    QTest.mouseClick(rows.viewport(), LEFT, pos=rows.visualItemRect(rows.item(index)).center())


def pick(menu_button, text):
    (action,) = [action for action in menu_button.menu().actions() if action.text() == text]
    action.trigger()


def click_in(figure, x, y):
    """Click a plot or a gallery at a point in its own units."""
    scene = figure.getPlotItem().vb.mapViewToScene(QPointF(x, y))
    QTest.mouseMove(figure.viewport(), figure.mapFromScene(scene))
    QTest.mouseClick(figure.viewport(), LEFT, pos=figure.mapFromScene(scene))


def tick(checkbox):
    QTest.mouseClick(checkbox, LEFT, pos=QPoint(6, checkbox.height() // 2))


def click_step(window, title):
    click_row(window.steps, [page.title for page in window.pages.values()].index(title))


def go_to(window, title):
    click_step(window, title)
    settle(window)


def choose(choice, text):
    """Pick an entry of a drop-down list with the arrow keys."""
    wanted = choice.findText(text)
    assert wanted >= 0, text
    for _ in range(abs(choice.currentIndex() - wanted)):
        QTest.keyClick(choice, Qt.Key.Key_Down if choice.currentIndex() < wanted else Qt.Key.Key_Up)
    assert choice.currentIndex() == wanted


def type_into(field, text):
    field.selectAll()
    QTest.keyClicks(field, str(text))
    QTest.keyClick(field, Qt.Key.Key_Return)


def drag(widget, points, button=LEFT):
    QTest.mousePress(widget, button, pos=points[0])
    for point in points[1:]:
        QTest.mouseMove(widget, point)
    QTest.mouseRelease(widget, button, pos=points[-1])


def drag_slider(slider, fraction):
    """Drag the handle to a fraction of the slider's length."""
    span = slider.maximum() - slider.minimum()
    now = (slider.value() - slider.minimum()) / span
    places = np.linspace(now, fraction, 8) * (slider.width() - 16) + 8
    drag(slider, [QPoint(round(x), slider.height() // 2) for x in places])


def screen_point(window, *voxel):
    """Where napari draws a position of the slice, found without the product's own mapping."""
    canvas = window.viewport.canvas
    layer, view = canvas.viewer.layers[0], canvas.view
    data = (np.array(voxel) - np.take(view.starts, view.axes)) / np.take(view.steps, view.axes)
    scene = canvas._qt_viewer.canvas.view
    x, y, *_ = (scene.transform * scene.scene.transform).map(layer.data_to_world(data)[::-1])
    return QPointF(x, y).toPoint()


def paint(window, index, *voxels):
    """Choose the class in this row of the list, and drag through (row, column) positions."""
    click_row(window.segment.classes.list, index)
    drag(window.viewport.canvas.surface, [screen_point(window, *voxel) for voxel in voxels])


def reply(window, choice):
    """Click a button of the open question."""
    (box,) = [box for box in window.findChildren(QMessageBox) if box.isVisible()]
    (button,) = [button for button in box.buttons() if button.text() == choice]
    click(button)
    settle(window)


def messages(window):
    """Dismiss the open message boxes, and return what they said."""
    boxes = [box for box in window.findChildren(QMessageBox) if box.isVisible()]
    texts = [box.text() for box in boxes]
    for box in boxes:
        box.close()
    return texts


def clipped(window):
    """Describe each control on show whose text, or whose edge, is cut off."""
    faults = []
    for widget in window.findChildren(QWidget):
        if not (widget.isVisible() and isinstance(widget, QAbstractButton | QLabel | QComboBox)):
            continue
        text = widget.currentText() if isinstance(widget, QComboBox) else widget.text()
        need = widget.fontMetrics().horizontalAdvance(text)
        if isinstance(widget, QLabel) and widget.wordWrap():
            short = widget.heightForWidth(widget.width()) > widget.height() + 2
        else:
            trim = {QComboBox: 24, QCheckBox: 18, QPushButton: 10}
            short = (
                need + sum(n for kind, n in trim.items() if isinstance(widget, kind))
                > widget.width() + 2
            )
        shown = widget.visibleRegion().boundingRect()
        if text and (short or shown.size() != widget.size()):
            faults.append(f"{type(widget).__name__} {text!r}")
    return faults


def photograph(window, path):
    pause(0.3)
    window.screen().grabWindow(window.winId()).save(str(path))


@contextlib.contextmanager
def own_folders(home):
    """Keep a window, and any that it starts, out of the user's preferences and logs."""
    with contextlib.ExitStack() as stack:
        for kind in ("config", "cache", "data", "log"):
            (folder := home / kind).mkdir(parents=True)
            variable = f"XDG_{kind.upper().replace('LOG', 'STATE')}_HOME"
            stack.enter_context(mock.patch.dict(os.environ, {variable: str(folder)}))
            stack.enter_context(
                mock.patch.object(platformdirs, f"user_{kind}_path", lambda *a, f=folder, **k: f)
            )
        yield
