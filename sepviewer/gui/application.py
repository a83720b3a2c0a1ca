"""Starting the window, or saying why it cannot start."""

import logging
import logging.handlers
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Any

_WITHOUT_WINDOW = "The commands work without a window: see sepviewer --help."


def run_window(paths: Sequence[Path]) -> int:
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(os.environ.get(name) for name in screens):
        return _refuse("There is no display to open the window on.")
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

    from sepviewer.gui import dialogs
    from sepviewer.gui.window import MainWindow
    from sepviewer.workflows.samples import warm_up

    _log_to(dialogs.log_path())
    window = MainWindow()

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
    window.jobs.submit("warm up", lambda _: warm_up(), label="Preparing the filters")
    window.projects.offer_recovery()
    if paths:
        window.open(paths)
    return int(application.exec())


def start_application() -> Any:
    # napari and pyqtgraph would otherwise take whichever Qt binding they find first.
    os.environ["QT_API"], os.environ["PYQTGRAPH_QT_LIB"] = "pyside6", "PySide6"
    from napari.qt import get_qapp

    application = get_qapp()
    application.setApplicationName("sepviewer")
    application.setStyle("Fusion")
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
