"""Starting the window, or saying why it cannot start."""

import ctypes
import logging
import logging.handlers
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Any

from sepviewer.gui.app import process
from sepviewer.io.resources import resource

_WITHOUT_WINDOW = "The commands work without a window: see sepviewer --help."


@process.restoring_collector()
def run_window(paths: Sequence[Path]) -> int:
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(os.environ.get(name) for name in screens):
        return _refuse("There is no display to open the window on.")
    process.share_one_heap()
    try:
        application = start_application()
    except ImportError as error:
        return _refuse(f"The window needs a system library that is missing: {error}.")

    from PySide6.QtGui import QOpenGLContext
    from PySide6.QtWidgets import QMessageBox

    if not QOpenGLContext().create():
        reason = "The window needs OpenGL, which this display lacks; update the graphics driver."
        if application.platformName() not in ("offscreen", "minimal"):
            QMessageBox.critical(None, "sepviewer", f"{reason}\n\n{_WITHOUT_WINDOW}")
        return _refuse(reason)

    from sepviewer.gui.app.startup import prepare
    from sepviewer.gui.app.window import MainWindow
    from sepviewer.gui.base import dialogs

    _log_to(dialogs.log_path())
    window = MainWindow()
    window.jobs.when_rested = process.trim_heap
    window.viewport.canvas.started.connect(process.freeze_libraries)

    def report(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            application.exit(130)
            return
        logging.getLogger("sepviewer").error("Unexpected failure", exc_info=(kind, error, trace))
        dialogs.show_failure(window, error)

    sys.excepthook = report
    application.aboutToQuit.connect(window.shut_down)
    window.show()
    application.processEvents()  # the first paint, before a worker competes for the interpreter
    prepare(window.jobs, window.viewport.canvas)
    window.projects.offer_recovery()
    if paths:
        window.open(paths)
    return int(application.exec())


def start_application() -> Any:
    # napari and pyqtgraph would otherwise take whichever Qt binding they find first.
    os.environ["QT_API"], os.environ["PYQTGRAPH_QT_LIB"] = "pyside6", "PySide6"
    import napari  # noqa: F401  # its top level is light, and chooses between Wayland and X11
    from PySide6.QtGui import QIcon
    from PySide6.QtWidgets import QApplication

    application: Any = QApplication.instance() or QApplication(["sepviewer"])
    application.setApplicationName("sepviewer")
    application.setWindowIcon(QIcon(str(resource("icons/sepviewer.png"))))
    application.setStyle("Fusion")
    if sys.platform == "win32":  # or the taskbar shows Python's icon
        ctypes.windll.shell32.SetCurrentProcessExplicitAppUserModelID("sepviewer")
    return application


def _log_to(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handler = logging.handlers.RotatingFileHandler(path, "a", 2**20, 1, "utf-8")
    except OSError:
        return  # a read-only home is no reason not to start; failures then go to the terminal
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(message)s"))
    logging.getLogger().addHandler(handler)


def _refuse(reason: str) -> int:
    print(f"sepviewer: {reason} {_WITHOUT_WINDOW}", file=sys.stderr)
    return 1
