"""What the user is working on: the open images, the step on show, and each step's own state."""

import dataclasses
import enum
from dataclasses import dataclass
from typing import Any, ClassVar

from psygnal import Signal, SignalGroupDescriptor

from sepviewer.data.denoising import Denoise
from sepviewer.data.image import PixelClass
from sepviewer.data.measuring import MeasureSettings
from sepviewer.data.object_classes import SorterRecord
from sepviewer.data.project import ProjectImage
from sepviewer.gui.base.document import Document, ObjectTool, Selection
from sepviewer.gui.base.history import History
from sepviewer.gui.base.state.canvas import CanvasState
from sepviewer.gui.base.state.denoising import DenoisingState
from sepviewer.gui.base.state.measuring import MeasuringState
from sepviewer.gui.base.state.object_classes import ObjectClassesState
from sepviewer.gui.base.state.painting import FIRST_CLASSES, PaintingState
from sepviewer.gui.base.state.segmentation import SegmentationState
from sepviewer.segmentation.settings import TrainSettings


class Step(enum.Enum):
    """The values are keys of the stored preferences. Each page has its own title."""

    IMAGES = "Images"
    FILTERS = "Filters"
    SEGMENT = "Segment"
    MEASURE = "Measure"
    OBJECTS = "Objects"
    DENOISE = "Denoise"
    BATCH = "Batch"


@dataclass(eq=False)
class Workspace:
    """Setting a field emits `events.<field>`, and `changed` follows any field of any step.

    Changes inside a document have their own signals.
    """

    events: ClassVar[Any] = SignalGroupDescriptor()
    changed = Signal()
    image_changed = Signal()
    displays_changed = Signal()
    point_changed = Signal()
    objects_edited = Signal()
    announced = Signal(str)

    documents: tuple[Document, ...] = ()
    document: Document | None = None
    missing: tuple[ProjectImage, ...] = ()
    step: Step = Step.IMAGES
    dark: bool = True

    def __post_init__(self) -> None:
        self.canvas = CanvasState()
        self.painting = PaintingState(lambda: self.documents)
        self.segmentation = SegmentationState(lambda: self.documents)
        self.measuring = MeasuringState(lambda: self.document)
        self.sorting = ObjectClassesState(lambda: self.documents)
        self.denoising = DenoisingState()
        steps = self.painting, self.segmentation, self.measuring, self.sorting, self.denoising
        for part in (self, self.canvas, *steps):
            part.events.connect(lambda: self.changed.emit())
        for part in (self.measuring, self.sorting):
            part.edited.connect(self.objects_edited)
        self.painting.class_removed.connect(self.segmentation.forget_sensitivity)

    def start_afresh(self, classes: tuple[PixelClass, ...] = FIRST_CLASSES) -> None:
        self._forget_history()
        self.document, self.documents, self.missing = None, (), ()
        self.segmentation.reset()
        self.painting.selected_class, self.painting.classes = classes[-1].number, classes
        self.denoising.settings, self.measuring.settings = Denoise(), MeasureSettings()
        self.sorting.record, self.sorting.selected_class = SorterRecord(), 1
        self.painting.strokes_changed.emit()

    def add_document(self, document: Document) -> None:
        self.documents += (document,)
        self.painting.name_painted_classes(document.strokes)
        self.document = document
        if document.strokes.blocks:
            self.painting.strokes_changed.emit()

    def remove_document(self, document: Document) -> None:
        self.measuring.histories.pop(document, None)
        self.documents = tuple(other for other in self.documents if other is not document)
        if self.document is document:
            self.document = self.documents[-1] if self.documents else None
        if document.strokes.blocks:
            self.painting.strokes_changed.emit()

    def replace_image(self, document: Document, fresh: Document) -> None:
        """Give a document the image, strokes and displays of another, after a correction."""
        if fresh.image.label_shape != document.image.label_shape:
            self._forget_history()
            document.frame, document.point, document.truth = fresh.frame, fresh.point, None
        segmentation, before = self.segmentation, self.segmentation.pixel_size
        document.image, document.strokes = fresh.image, fresh.strokes
        document.corrections, document.examples = fresh.corrections, fresh.examples
        document.displays, document.result = fresh.displays, None
        if (size := segmentation.settings.structure_size) and segmentation.pixel_size != before:
            # The structure stays as many pixels wide.
            segmentation.configure(structure_size=size * segmentation.pixel_size / before)
        self.image_changed.emit()
        self.painting.strokes_changed.emit()

    def set_display(self, channel: int, **changes: Any) -> None:
        if document := self.document:
            displays = list(document.displays)
            displays[channel] = dataclasses.replace(displays[channel], **changes)
            document.displays = tuple(displays)
            self.displays_changed.emit()

    def set_denoising(self, **changes: Any) -> None:
        """Change the preview's settings, and the model's too if it denoises."""
        self.denoising.settings = dataclasses.replace(self.denoising.settings, **changes)
        if self.segmentation.settings.denoise:
            self.segmentation.configure(denoise=self.denoising.settings)

    def go_to(self, selection: Selection) -> None:
        """Select an object, and bring it into view."""
        self.measuring.selection = selection
        if (measurement := self.measuring.measurement) and (document := self.document):
            document.frame, *document.point = measurement.place_of(*selection)
            self.point_changed.emit()

    @property
    def shows_denoising(self) -> bool:
        tuning = self.step is Step.FILTERS and self.denoising.tunes_dictionary
        return self.step is Step.DENOISE or tuning

    @property
    def shows_objects(self) -> bool:
        return self.step in (Step.MEASURE, Step.OBJECTS)

    @property
    def active_object_tool(self) -> ObjectTool:
        return self.measuring.tool if self.step is Step.MEASURE else ObjectTool.SELECT

    @property
    def history(self) -> History[Any]:
        """Undo takes back only the kind of work that is on show."""
        if self.step is Step.MEASURE and self.document:
            return self.measuring.history(self.document)
        return self.sorting.history if self.shows_objects else self.painting.history

    def undo(self) -> None:
        self.history.undo()

    def redo(self) -> None:
        self.history.redo()

    @property
    def has_work(self) -> bool:
        """Whether there is more here than open images, a sample, or a model from a file."""
        segmentation, loaded = self.segmentation, self.segmentation.loaded_model
        of_others = loaded or any(d.sample_strokes is not None for d in self.documents)
        chosen = segmentation.settings, self.measuring.settings, self.denoising.settings
        return bool(
            any(document.has_work for document in self.documents)
            or self.missing
            or segmentation.refinement
            or self.sorting.record.examples
            or chosen != (TrainSettings(), MeasureSettings(), Denoise())
            or (self.painting.classes != FIRST_CLASSES and not of_others)
            or (any(segmentation.sensitivity.values()) and not loaded)
        )

    def _forget_history(self) -> None:
        self.painting.history.clear()
        self.sorting.history.clear()
        self.measuring.histories.clear()
