"""napari's colour maps for strokes and overlays. napari is imported when one is first made."""

from collections.abc import Sequence
from typing import Any

import napari

from sepviewer.data.image import PixelClass
from sepviewer.gui.base.workspace import Workspace
from sepviewer.images.brush import MARK
from sepviewer.segmentation.overlay import MISSED, SPURIOUS, OverlayStyle

DOUBT = "#ff40c0"
ERROR_CLASSES = (PixelClass(MISSED, "Missed", "#00ffff"), PixelClass(SPURIOUS, "Wrong", "#ff00ff"))


def _colours_by_number(classes: Sequence[PixelClass]) -> dict[int | None, str]:
    own: dict[int | None, str] = {entry.number: entry.colour for entry in classes}
    return {None: "transparent", 0: "transparent", MARK: "white", **own}


def _colour_table(classes: Sequence[PixelClass]) -> list[str]:
    colours = _colours_by_number(classes)
    return [colours.get(number, colours[None]) for number in range(256)]


def class_colours(classes: Sequence[PixelClass]) -> Any:
    """Return a cycle as long as uint8, since napari compiles for a second to make a direct map."""
    return napari.utils.CyclicLabelColormap(colors=_colour_table(classes))


def fixed_colours(classes: Sequence[PixelClass]) -> Any:
    """Return a direct colour map for a layer in napari's own window, whose controls offer to
    shuffle a cycle.
    """
    return napari.utils.DirectLabelColormap(color_dict=_colours_by_number(classes))


def shade_of(state: Workspace, style: OverlayStyle) -> str:
    """Return the one colour of an overlay of strengths."""
    chosen = (
        entry.colour
        for entry in state.painting.classes
        if entry.number == state.painting.selected_class
    )
    return next(chosen, DOUBT) if style is OverlayStyle.PROBABILITY else DOUBT


def fading(colour: str) -> Any:
    return napari.utils.Colormap([colour + "00", colour], name=f"fade {colour}")


def overlay_colours(state: Workspace, style: OverlayStyle) -> Any:
    """Return the colour map for an overlay of any style in an Image layer whose limits are 0 and
    255.
    """
    if style.is_shaded:
        return fading(shade_of(state, style))
    classes = ERROR_CLASSES if style is OverlayStyle.ERRORS else state.painting.classes
    table = _colour_table(classes)
    return napari.utils.Colormap(table, name=f"classes {hash(classes)}", interpolation="zero")
