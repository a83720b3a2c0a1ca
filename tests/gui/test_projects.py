import numpy as np
import pytest
from driving import click, go_to, messages, paint, reply, settle, wait_for
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import sepviewer as sv
from sepviewer.gui.app.window import MainWindow


@pytest.fixture
def strokes(window, open_image, scene):
    document = open_image(scene[0])
    assert not window.isWindowModified()
    go_to(window, "Segment")
    paint(window, 0, (3, 3), (3, 30))
    paint(window, 1, *np.argwhere(scene[1])[[40, 44]])
    assert window.isWindowModified()
    return np.asarray(document.strokes)


@pytest.fixture
def second_window(window):
    windows = []

    def start():
        windows.append(MainWindow())
        windows[-1].show()
        windows[-1].projects.offer_recovery()
        return windows[-1]

    yield start
    for other in windows:
        other.shut_down()
        other.hide()
        other.deleteLater()


def test_saving_straight_after_a_stroke_and_reopening(
    window, strokes, answer, tmp_path, second_window, scene
):
    path = answer(tmp_path / "a.svproject")
    QTest.keyClick(window, Qt.Key.Key_S, Qt.KeyboardModifier.ControlModifier)
    settle(window)
    assert not window.isWindowModified()
    np.testing.assert_array_equal(
        *(m.predict(scene[0]) for m in (sv.load_model(path), window.state.segmentation.model))
    )
    other = second_window()
    click(other.welcome.recent[0])
    settle(other)
    np.testing.assert_array_equal(other.state.document.strokes, strokes)
    assert other.viewport.canvas.overlay_layer.data.any()
    assert not other.isWindowModified()


def test_closing_asks_and_can_be_cancelled(window, strokes, answer, tmp_path):
    window.close()
    reply(window, "Cancel")
    assert window.isVisible()
    path = answer(tmp_path / "a.svproject")
    window.close()
    reply(window, "Save")
    wait_for(lambda: not window.isVisible())
    assert sv.load_model(path)
    assert not list((tmp_path / "home/data").rglob("*.svproject"))


def test_strokes_come_back_after_a_crash_but_a_live_windows_are_left_alone(
    window, strokes, tmp_path, second_window
):
    wait_for(lambda: list((tmp_path / "home/data").rglob("*.svproject")))
    assert not messages(second_window())
    window.shut_down()
    other = second_window()
    reply(other, "Recover")
    np.testing.assert_array_equal(other.state.document.strokes, strokes)
    assert other.isWindowModified()


def test_a_missing_image_is_relinked(window, strokes, answer, tmp_path):
    path = answer(tmp_path / "a.svproject")
    window.menus.actions["New project"].trigger()
    reply(window, "Save")
    assert not window.state.documents
    (tmp_path / "image.tif").rename(tmp_path / "renamed.tif")
    window.open([path])
    settle(window)
    assert "image.tif" in window.images.missing.text()
    sv.write_image(answer(tmp_path / "wrong.tif"), np.zeros((97, 131), "u1"))
    click(window.images.relink)
    settle(window)
    assert "wrong.tif" in messages(window)[0]
    answer(tmp_path / "renamed.tif")
    click(window.images.relink)
    settle(window)
    np.testing.assert_array_equal(window.state.document.strokes, strokes)
    assert not window.images.relink.isVisible()
