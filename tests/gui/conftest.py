import threading

import platformdirs
import pytest
from driving import messages, pause, settle
from PySide6.QtWidgets import QFileDialog

import sepviewer as sv
from sepviewer.gui.application import start_application
from sepviewer.gui.window import MainWindow


@pytest.fixture(scope="session")
def qapp():
    return start_application()


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Keep the tests out of the user's preferences and logs."""
    for kind in ("config", "cache", "data", "log"):
        (folder := tmp_path / "home" / kind).mkdir(parents=True)
        monkeypatch.setattr(platformdirs, f"user_{kind}_path", lambda *a, f=folder, **k: f)
        monkeypatch.setenv(f"XDG_{kind.upper().replace('LOG', 'STATE')}_HOME", str(folder))


@pytest.fixture
def window(qtbot):
    window = MainWindow()
    window.show()
    window.activateWindow()
    qtbot.waitActive(window)
    pause(0.05)
    yield window
    unexpected = messages(window)
    window.shut_down()
    window.hide()
    window.deleteLater()
    pause(0.01)
    assert not unexpected
    assert not [
        thread for thread in threading.enumerate() if thread.name.startswith("sepviewer-job")
    ]


@pytest.fixture
def answer(monkeypatch):
    """Sets what the next file chooser returns."""

    def choose(path):
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(path)], ""))
        for name in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, name, lambda *_: (str(path), ""))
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
