"""The napari plugin: the Filters and Segment steps inside an ordinary napari window."""

import sys

from sepviewer.data.errors import SepviewerError

# Widgets of two Qt bindings in one window crash it.
if (_binding := getattr(sys.modules.get("qtpy"), "API_NAME", "PySide6")) != "PySide6":
    raise SepviewerError(
        f"sepviewer's panels need PySide6, and this napari runs on {_binding}. "
        "Start it with the environment variable QT_API=pyside6."
    )
