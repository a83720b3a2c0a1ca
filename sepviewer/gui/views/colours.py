"""napari's colour maps for strokes and overlays. napari is imported when one is first made."""

from collections.abc import Sequence
from typing import Any

import napari
import numpy as np

from sepviewer.data.image import PixelClass
from sepviewer.gui.state import Workspace
from sepviewer.workflows.overlay import MISSED, SPURIOUS, Style
from sepviewer.workflows.painting import MARK

DOUBT = "#ff40c0"
ERROR_CLASSES = (PixelClass(MISSED, "Missed", "#00ffff"), PixelClass(SPURIOUS, "Wrong", "#ff00ff"))


def class_colours(classes: Sequence[PixelClass]) -> Any:
    colours: dict[int | None, str] = {entry.number: entry.colour for entry in classes}
    return napari.utils.DirectLabelColormap(
        color_dict={None: "transparent", 0: "transparent", MARK: "white", **colours}
    )


def shade_of(state: Workspace, style: Style) -> str:
    """The one colour of an overlay of strengths."""
    chosen = (entry.colour for entry in state.classes if entry.number == state.selected_class)
    return next(chosen, DOUBT) if style is Style.PROBABILITY else DOUBT


def fading(colour: str) -> Any:
    return napari.utils.Colormap([colour + "00", colour], name=f"fade {colour}")


def overlay_colours(state: Workspace, style: Style) -> Any:
    """For an overlay of any style in an Image layer whose limits are 0 and 255."""
    if style.is_shaded:
        return fading(shade_of(state, style))
    classes = ERROR_CLASSES if style is Style.ERRORS else state.classes
    table = class_colours(classes).map(np.arange(256, dtype=np.uint8))
    return napari.utils.Colormap(table, name=f"classes {hash(classes)}", interpolation="zero")
