import threading

import pytest
from driving import messages, own_folders, pause, settle
from PySide6.QtWidgets import QFileDialog

import sepviewer as sv
from sepviewer.gui.app.application import start_application
from sepviewer.gui.app.window import MainWindow


@pytest.fixture(scope="session")
def qapp():
    return start_application()


@pytest.fixture(autouse=True)
def home(tmp_path):
    with own_folders(tmp_path / "home"):
        yield


@pytest.fixture
def new_window(qtbot):
    windows = []

    def open_():
        windows.append(window := MainWindow())
        window.show()
        window.activateWindow()
        qtbot.waitActive(window)
        pause(0.05)
        return window

    yield open_
    unexpected = [text for window in windows for text in messages(window)]
    for window in windows:
        window.shut_down()
        window.hide()
        window.deleteLater()
    pause(0.01)
    assert not unexpected
    assert not [
        thread for thread in threading.enumerate() if thread.name.startswith("sepviewer-job")
    ]


@pytest.fixture
def window(new_window):
    return new_window()


@pytest.fixture
def answer(monkeypatch):
    """Sets what the next file chooser returns."""

    def choose(path):
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(path)], ""))
        for name in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, name, lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))
        return path

    return choose


@pytest.fixture
def open_image(window, tmp_path):
    def open_(image, name="image.tif"):
        sv.write_image(tmp_path / name, image)
        window.open([tmp_path / name])
        settle(window)
        return window.state.document

    return open_
