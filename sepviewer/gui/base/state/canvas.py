"""What the canvas shows, whichever step is open."""

from dataclasses import dataclass
from typing import Any, ClassVar

from psygnal import SignalGroupDescriptor

from sepviewer.data.arrays import Box
from sepviewer.gui.base.document import Document, Overlay
from sepviewer.images.view import View
from sepviewer.segmentation.overlay import OverlayStyle

MOST_BRUSH = 100


@dataclass(eq=False)
class CanvasState:
    events: ClassVar[Any] = SignalGroupDescriptor()

    brush_size: int = 3
    inspected_filter: Document | None = None
    """Shown as a volume, in place of the document: a 3D filter."""
    view: View | None = None
    visible: Box = ()
    overlay: Overlay | None = None
    style: OverlayStyle = OverlayStyle.FILLED
    overlay_shown: bool = True
    opacity: float = 0.5
