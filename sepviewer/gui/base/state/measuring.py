"""The objects of the open image, and the user's corrections to them."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from psygnal import Signal, SignalGroupDescriptor

from sepviewer.data.measuring import Corrections, MeasureSettings
from sepviewer.gui.base.document import Document, ObjectTool, Selection
from sepviewer.gui.base.history import History
from sepviewer.measuring.labelling import FrameObjects
from sepviewer.measuring.result import Measurement
from sepviewer.object_classes.classifier import Sorter


@dataclass(eq=False)
class MeasuringState:
    events: ClassVar[Any] = SignalGroupDescriptor()
    edited = Signal()

    document: Callable[[], Document | None]
    settings: MeasureSettings = field(default_factory=MeasureSettings)
    measurement: Measurement | None = None
    sorter: Sorter | None = None
    """The one that gave the objects of `measurement` their classes."""
    preview: FrameObjects | None = None
    pending: bool = False
    """`measurement` does not reflect the latest changes yet."""
    advice: str = ""
    selection: Selection | None = None
    tool: ObjectTool = ObjectTool.SELECT
    measured_class: int = 2
    chosen_centre: tuple[float, ...] | None = None
    sholl_centre: tuple[float, ...] | None = None
    """The (z, y, x) voxel that the Sholl plot on show is around."""

    def __post_init__(self) -> None:
        self.histories: dict[Document, History[Corrections]] = {}

    def history(self, document: Document) -> History[Corrections]:
        def restore(corrections: Corrections) -> None:
            document.corrections = corrections
            self.edited.emit()

        return self.histories.setdefault(document, History(lambda: document.corrections, restore))

    def correct(self, **changes: Any) -> None:
        if document := self.document():
            self.history(document).checkpoint()
            document.corrections = dataclasses.replace(document.corrections, **changes)
            self.edited.emit()

    def set_is_mask(self, is_mask: bool) -> None:
        if document := self.document():
            document.is_mask = is_mask
            self.edited.emit()

    def set_mask_kind(self, kind: str | None) -> None:
        if document := self.document():
            document.mask_kind = kind
            self.edited.emit()

    def show(
        self, measurement: Measurement | None, sorter: Sorter | None, advice: str = ""
    ) -> None:
        same = (
            measurement
            and self.measurement
            and measurement.points[0].objects is self.measurement.points[0].objects
        )
        self.selection = self.selection if same else None
        self.sorter, self.advice, self.pending = sorter, advice, False
        self.measurement, self.preview = measurement, None
