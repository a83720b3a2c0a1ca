import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import tifffile
from driving import choose, click, drag, go_to, messages, paint, settle, type_into, wait_for
from PySide6.QtCore import QMimeData, QPoint, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication
from superqt import QDoubleRangeSlider

import sepviewer as sv
from sepviewer.gui.base.jobs import JobRunner

STACK = np.arange(5 * 32 * 48, dtype=np.uint16).reshape(5, 32, 48)


def test_a_drop_on_the_canvas_opens_good_files_and_names_bad_ones(window, open_image, tmp_path):
    open_image(STACK)
    sv.write_image(tmp_path / "good.tif", STACK[0])
    (tmp_path / "bad.tif").write_text("notes")
    files = QMimeData()
    files.setUrls([QUrl.fromLocalFile(tmp_path / name) for name in ("bad.tif", "good.tif")])
    details = (Qt.DropAction.CopyAction, files, Qt.MouseButton.NoButton, Qt.KeyboardModifier(0))
    for kind in (QDragEnterEvent, QDropEvent):
        QApplication.sendEvent(window.windowHandle(), kind(QPoint(900, 300), *details))
    settle(window)
    assert "bad.tif" in messages(window)[0]
    assert [document.image.name for document in window.state.documents] == ["image.tif", "good.tif"]
    np.testing.assert_array_equal(window.viewport.canvas.viewer.layers[0].data, STACK[0])


def test_axes_and_voxel_size_are_corrected_and_strokes_follow(window, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK)
    window.open([tmp_path / "a.tif"])
    go_to(window, "Segment")
    paint(window, 1, (5, 40))
    go_to(window, "Images")
    assert "5 as Z" in window.images.notes.text()
    choose(window.images.axes, "time")
    settle(window)
    assert window.state.document.strokes[2, 0, 5, 40] == 2
    type_into(window.images.sizes[2], "0,25")
    settle(window)
    assert window.state.document.image.spacing == (None, 0.25, 0.25)
    assert tuple(window.viewport.canvas.viewer.layers[0].scale) == (0.25, 0.25)
    type_into(window.images.sizes[2], "-1")
    assert "positive" in messages(window)[0]
    assert window.images.sizes[2].text() == "0.25"


def test_the_contrast_slider_reaches_the_canvas(window, open_image):
    open_image(STACK)
    (slider,) = [s for s in window.images.findChildren(QDoubleRangeSlider) if s.isVisible()]
    middle = slider.height() // 2
    drag(slider, [QPoint(7, middle), QPoint(slider.width() // 2, middle)])
    low, _ = window.viewport.canvas.viewer.layers[0].contrast_limits
    assert low == pytest.approx(STACK.max() / 2, rel=0.1)


def test_a_newer_job_cancels_the_older_and_nothing_queues(qapp):
    jobs, gate, ran, answers = JobRunner(), threading.Event(), [], []
    for number in range(20):
        jobs.submit("key", lambda _, n=number: (gate.wait(), ran.append(n), n)[2], answers.append)
    gate.set()
    wait_for(lambda: jobs.idle)
    jobs.shut_down()
    assert (ran, answers) == ([0, 19], [19])


def test_cancel_stops_long_work_and_a_crash_is_one_sentence(window):
    def endless(job):
        while not threading.Event().wait(0.005):
            job.progress(0.5)

    window.jobs.submit("long", endless, label="Working")
    wait_for(window.status.cancel.isVisible)
    click(window.status.cancel)
    window.jobs.submit("faulty", lambda _: 1 / 0)
    settle(window)
    (message,) = messages(window)
    assert "division by zero" in message
    assert "sepviewer.log" in message


CLOSING = """
import sys
from PySide6.QtCore import QTimer
from sepviewer.__main__ import main
from sepviewer.gui.app.application import start_application

application = start_application()

def poll():
    for window in application.topLevelWidgets():
        if hasattr(window, "state") and window.state.canvas.view:
            if sys.argv[1] == "3D" and window.state.canvas.view.is_slice:
                window.viewport.mode.setCurrentText("3D")
                window.state.image_changed.emit()
            elif sys.argv[1] == "busy" and not window.jobs.active("sample"):
                window.menus.actions["Retina (2D)"].trigger()
                QTimer.singleShot(300, window.close)
                timer.stop()
            else:
                window.close()

timer = QTimer(interval=50, timeout=poll)
timer.start()
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize("moment", ["2D", "3D", "busy"])
def test_a_file_argument_opens_and_the_window_closes_cleanly(qapp, tmp_path, moment):
    sv.write_image(path := tmp_path / "a.tif", STACK)
    done = subprocess.run(
        [sys.executable, "-c", CLOSING, moment, path], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert "thread" not in done.stderr.lower()
    assert (
        "Traceback"
        not in done.stderr + (tmp_path / "home/log/sepviewer/log/sepviewer.log").read_text()
    )


def test_without_opengl_there_is_a_plain_explanation():
    environment = {**os.environ, "QT_QPA_PLATFORM": "minimal"}
    done = subprocess.run(
        [sys.executable, "-m", "sepviewer"],
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 1
    assert "needs OpenGL" in done.stderr


def test_a_new_window_leaves_room_for_its_title_bar(window):
    assert window.height() + 30 <= window.screen().availableSize().height()
