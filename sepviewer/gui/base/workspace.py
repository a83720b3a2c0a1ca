"""What the user is working on. The pages share it, and hear of its changes; it knows no Qt."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from psygnal import Signal, SignalGroupDescriptor

from sepviewer.data.arrays import Box
from sepviewer.data.bank import FilterBank
from sepviewer.data.denoising import Denoise
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import MAX_CLASS, Image, PixelClass
from sepviewer.data.measuring import Corrections, MeasureSettings
from sepviewer.data.object_classes import Example, SorterRecord
from sepviewer.data.project import ProjectImage
from sepviewer.data.strokes import Strokes
from sepviewer.denoising.denoiser import Denoiser
from sepviewer.denoising.preview import Comparison
from sepviewer.gui.base.document import (
    Document,
    ExamplesVersion,
    ObjectTool,
    Overlay,
    Preview,
    Refinement,
    Selection,
    StrokesVersion,
    Tool,
)
from sepviewer.gui.base.history import History
from sepviewer.images.view import View
from sepviewer.measuring.labelling import FrameObjects
from sepviewer.measuring.result import Measurement
from sepviewer.object_classes.classifier import Sorter
from sepviewer.segmentation.model import Model
from sepviewer.segmentation.overlay import OverlayStyle
from sepviewer.segmentation.settings import TrainSettings, pixel_size

MOST_BRUSH = 100
_FIRST_CLASSES = (PixelClass.numbered(1), PixelClass.numbered(2))


@dataclass(eq=False)
class Workspace:
    """Setting a field emits `events.<field>`. Changes inside a document have their own signals."""

    events: ClassVar[Any] = SignalGroupDescriptor()
    strokes_changed = Signal()
    image_changed = Signal()
    displays_changed = Signal()
    result_changed = Signal()
    truth_changed = Signal()
    point_changed = Signal()
    objects_edited = Signal()
    example_toggled = Signal(int)
    announced = Signal(str)

    documents: tuple[Document, ...] = ()
    document: Document | None = None
    missing: tuple[ProjectImage, ...] = ()
    classes: tuple[PixelClass, ...] = _FIRST_CLASSES
    settings: TrainSettings = field(default_factory=TrainSettings)
    model: Model | None = None
    sensitivity: Mapping[int, float] = field(default_factory=dict)
    loaded_model: Model | None = None
    """A model from a file, used for as long as nothing is painted."""
    refinement: Refinement | None = None
    training: bool = False
    """The model does not reflect the latest strokes and settings yet."""
    advice: str = ""
    """What the user should know of the model or the overlay, such as what to paint next."""
    ignore_voxel_size: bool = False
    refusal: type[Exception] | None = None
    """The kind of error that keeps the model from being trained, or from meeting the image."""

    measuring: MeasureSettings = field(default_factory=MeasureSettings)
    sorting: SorterRecord = field(default_factory=SorterRecord)
    """The object classes, and the examples from files; each document has its clicked ones."""
    measurement: Measurement | None = None
    sorter: Sorter | None = None
    preview_objects: FrameObjects | None = None
    objects_pending: bool = False
    """`measurement` does not reflect the latest changes yet."""
    objects_advice: str = ""
    selection: Selection | None = None
    object_tool: ObjectTool = ObjectTool.SELECT
    measured_class: int = 2
    selected_object_class: int = 1
    chosen_centre: tuple[float, ...] | None = None
    sholl_centre: tuple[float, ...] | None = None
    """The (z, y, x) voxel that the Sholl plot on show is around."""

    denoising: Denoise = field(default_factory=Denoise)
    denoiser: Denoiser | None = None
    denoised_channel: int = 0
    learned_dictionary: FilterBank | None = None
    """That of `denoised_channel`, in the time point on show."""
    tunes_dictionary: bool = False
    """The Filters step is about the dictionary, and not the model's bank."""
    comparison: Comparison = Comparison.HALVES
    preview: Preview | None = None
    denoising_advice: str = ""

    step: str = "Images"
    tool: Tool = Tool.BRUSH
    selected_class: int = 2
    brush_size: int = 3
    inspected_filter: Document | None = None
    """Shown in the canvas as a volume, in place of the document: a 3D filter."""
    view: View | None = None
    visible: Box = ()
    overlay: Overlay | None = None
    style: OverlayStyle = OverlayStyle.FILLED
    overlay_shown: bool = True
    opacity: float = 0.5
    dark: bool = True

    def __post_init__(self) -> None:
        self._forget_history()
        self._awaiting_model: list[Callable[[], object]] = []

    def start_afresh(self, classes: tuple[PixelClass, ...] = _FIRST_CLASSES) -> None:
        self._forget_history()
        self._awaiting_model = []
        self.document, self.documents, self.missing, self.loaded_model = None, (), (), None
        self.settings, self.sensitivity, self.ignore_voxel_size = TrainSettings(), {}, False
        self.selected_class, self.classes = classes[-1].number, classes
        self.refinement, self.denoising = None, Denoise()
        self.measuring, self.sorting, self.selected_object_class = (
            MeasureSettings(),
            SorterRecord(),
            1,
        )
        self.strokes_changed.emit()

    def add_document(self, document: Document) -> None:
        self.documents += (document,)
        self._name_painted_classes(document.strokes, ())
        self.document = document
        if document.strokes.blocks:
            self.strokes_changed.emit()

    def remove_document(self, document: Document) -> None:
        self._corrected.pop(document, None)
        self.documents = tuple(other for other in self.documents if other is not document)
        if self.document is document:
            self.document = self.documents[-1] if self.documents else None
        if document.strokes.blocks:
            self.strokes_changed.emit()

    def replace_image(self, document: Document, fresh: Document) -> None:
        """Give a document the image, strokes and displays of another, after a correction."""
        if fresh.image.label_shape != document.image.label_shape:
            self._forget_history()
            document.frame, document.point, document.truth = fresh.frame, fresh.point, None
        pixel = self._pixel_size()
        document.image, document.strokes, document.displays = (
            fresh.image,
            fresh.strokes,
            fresh.displays,
        )
        document.corrections, document.examples = fresh.corrections, fresh.examples
        document.result = None
        if (size := self.settings.structure_size) and self._pixel_size() != pixel:
            self.configure(structure_size=size * self._pixel_size() / pixel)  # as many pixels
        self.image_changed.emit()
        self.strokes_changed.emit()

    def _pixel_size(self) -> float:
        """Return the unit of the structure size: a pixel of the first painted image that has a
        size.
        """
        images = [d.image for d in self.documents if d.strokes.blocks] or [
            d.image for d in self.documents
        ]
        return next((pixel_size(image) for image in images if any(image.spacing)), 1.0)

    def set_display(self, channel: int, **changes: Any) -> None:
        if document := self.document:
            displays = list(document.displays)
            displays[channel] = dataclasses.replace(displays[channel], **changes)
            document.displays = tuple(displays)
            self.displays_changed.emit()

    def configure(self, **changes: Any) -> None:
        self.settings = dataclasses.replace(self.settings, **changes)

    def set_denoising(self, **changes: Any) -> None:
        self.denoising = dataclasses.replace(self.denoising, **changes)
        if self.settings.denoise:
            self.configure(denoise=self.denoising)

    @property
    def shows_denoising(self) -> bool:
        return self.step == "Denoise" or (self.step == "Filters" and self.tunes_dictionary)

    def paint(
        self, document: Document, strokes: Strokes, named: tuple[PixelClass, ...] = ()
    ) -> None:
        self._painted.checkpoint()
        document.strokes = strokes
        self._name_painted_classes(strokes, named)
        self.strokes_changed.emit()

    def add_class(self) -> None:
        free = set(range(1, MAX_CLASS + 1)) - {entry.number for entry in self.classes}
        if not free:
            raise SepviewerError(f"There can be at most {MAX_CLASS} classes.")
        self.set_class(PixelClass.numbered(min(free)))
        self.selected_class = min(free)

    def set_class(self, entry: PixelClass) -> None:
        self._painted.checkpoint()
        self.name_classes([entry])

    def remove_class(self, number: int) -> None:
        kept = tuple(entry for entry in self.classes if entry.number != number)
        if kept:
            self._painted.checkpoint()
            self.sensitivity = {**self.sensitivity, number: 0}
            strokes = {doc: doc.strokes.without(number) for doc in self.documents}
            self._restore_painting(StrokesVersion(kept, strokes))

    @property
    def shows_objects(self) -> bool:
        return self.step in ("Measure", "Objects")

    @property
    def active_object_tool(self) -> ObjectTool:
        return self.object_tool if self.step == "Measure" else ObjectTool.SELECT

    @property
    def all_examples(self) -> SorterRecord:
        return self.sorting.including(e for document in self.documents for e in document.examples)

    def correct(self, **changes: Any) -> None:
        if document := self.document:
            self._corrections_of(document).checkpoint()
            document.corrections = dataclasses.replace(document.corrections, **changes)
            self.objects_edited.emit()

    def set_is_mask(self, is_mask: bool) -> None:
        if self.document:
            self.document.is_mask = is_mask
            self.objects_edited.emit()

    def set_mask_kind(self, kind: str | None) -> None:
        if self.document:
            self.document.mask_kind = kind
            self.objects_edited.emit()

    def set_examples(self, document: Document, examples: tuple[Example, ...]) -> None:
        self._sorted.checkpoint()
        document.examples = examples
        self.objects_edited.emit()

    def set_sorting(self, **changes: Any) -> None:
        if changes.keys() != {"sparsity"}:
            self._sorted.checkpoint()
        self._adopt_sorting(dataclasses.replace(self.sorting, **changes))

    def remove_object_class(self, number: int) -> None:
        def others(entries: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(entry for entry in entries if entry.number != number)

        if classes := others(self.sorting.classes):
            self._sorted.checkpoint()
            for document in self.documents:
                document.examples = others(document.examples)
            self._adopt_sorting(
                SorterRecord(classes, others(self.sorting.examples), self.sorting.sparsity)
            )

    def show_objects(
        self, measurement: Measurement | None, sorter: Sorter | None, advice: str = ""
    ) -> None:
        same = (
            measurement
            and self.measurement
            and measurement.points[0].objects is self.measurement.points[0].objects
        )
        self.selection = self.selection if same else None
        self.sorter, self.objects_advice, self.objects_pending = sorter, advice, False
        self.measurement, self.preview_objects = measurement, None

    def go_to(self, selection: Selection) -> None:
        """Select an object, and bring it into view."""
        self.selection = selection
        if self.measurement and (document := self.document):
            document.frame, *document.point = self.measurement.place_of(*selection)
            self.point_changed.emit()

    def _adopt_sorting(self, sorting: SorterRecord) -> None:
        if self.selected_object_class not in [entry.number for entry in sorting.classes]:
            self.selected_object_class = sorting.classes[0].number
        self.sorting = sorting
        self.objects_edited.emit()

    @property
    def can_undo(self) -> bool:
        return bool(self._history.earlier)

    @property
    def can_redo(self) -> bool:
        return bool(self._history.later)

    def undo(self) -> None:
        self._history.undo()

    def redo(self) -> None:
        self._history.redo()

    @property
    def has_work(self) -> bool:
        """Whether there is more here than open images, a sample, or a model from a file."""
        of_others = self.loaded_model or any(d.sample_strokes is not None for d in self.documents)
        chosen = self.settings, self.measuring, self.denoising
        return bool(
            any(document.has_work for document in self.documents)
            or self.missing
            or self.refinement
            or self.sorting.examples
            or chosen != (TrainSettings(), MeasureSettings(), Denoise())
            or (self.classes != _FIRST_CLASSES and not of_others)
            or (any(self.sensitivity.values()) and not self.loaded_model)
        )

    def adopt_model(self, model: Model | None, advice: str = "") -> None:
        for document in self.documents:
            document.result = None
        if model:
            model = model.with_sensitivity(
                {n: self.sensitivity.get(n, 0) for n in model.sensitivity}
            )
        self.advice, self.training, self.model = advice, False, model
        self.result_changed.emit()
        waiting, self._awaiting_model = self._awaiting_model, []
        for action in waiting:
            self.once_trained(action)

    def set_sensitivity(self, number: int, log_odds: float) -> None:
        self.sensitivity = {**self.sensitivity, number: log_odds}
        if not self.training:
            self.adopt_model(self.model, self.advice)

    @property
    def painted(self) -> tuple[list[Image], list[Strokes]]:
        return [doc.image for doc in self.documents], [doc.strokes for doc in self.documents]

    @property
    def training_key(self) -> object:
        """Equal for as long as a model would learn the same."""
        return [(d.image, d.strokes) for d in self.documents if d.strokes.blocks], self.settings

    @property
    def truths(self) -> dict[Image, Strokes]:
        return {doc.image: doc.truth for doc in self.documents if doc.truth is not None}

    @property
    def applied_model(self) -> Model | None:
        """The model as it meets images, which is not always as it is saved."""
        model = self.model and self.ignore_voxel_size and self.model.without_voxel_size()
        model = model or self.model
        return (
            model.without_channel_names() if model and self.settings.ignore_channel_names else model
        )

    def with_model(self, action: Callable[[Model], object]) -> None:
        """Apply the model once it reflects the latest strokes, so that no result is stale."""
        self.once_trained(lambda: (model := self.applied_model) and action(model))

    def set_ignore_voxel_size(self, ignore: bool) -> None:
        self.ignore_voxel_size = ignore
        if not self.training:
            self.adopt_model(self.model)

    def once_trained(self, action: Callable[[], object]) -> None:
        if self.training:
            self._awaiting_model.append(action)
        else:
            action()

    def _forget_history(self) -> None:
        self._painted = History(self._painting, self._restore_painting)
        self._sorted = History(self._sorting, self._restore_sorting)
        self._corrected: dict[Document, History[Corrections]] = {}

    @property
    def _history(self) -> History[Any]:
        """Undo takes back only the kind of work that is on show."""
        if self.step == "Measure" and self.document:
            return self._corrections_of(self.document)
        return self._sorted if self.shows_objects else self._painted

    def _corrections_of(self, document: Document) -> History[Corrections]:
        def restore(corrections: Corrections) -> None:
            document.corrections = corrections
            self.objects_edited.emit()

        return self._corrected.setdefault(document, History(lambda: document.corrections, restore))

    def _sorting(self) -> ExamplesVersion:
        return ExamplesVersion(
            self.sorting, {document: document.examples for document in self.documents}
        )

    def _restore_sorting(self, sorting: ExamplesVersion) -> None:
        known = {entry.number for entry in sorting.record.classes}
        for document in self.documents:
            examples = sorting.examples.get(document, document.examples)
            document.examples = tuple(example for example in examples if example.number in known)
        self._adopt_sorting(sorting.record)

    def _painting(self) -> StrokesVersion:
        return StrokesVersion(
            self.classes, {document: document.strokes for document in self.documents}
        )

    def _restore_painting(self, painting: StrokesVersion) -> None:
        classes, strokes = painting
        for document in self.documents:
            document.strokes = strokes.get(document, document.strokes)
        if self.selected_class not in [entry.number for entry in classes]:
            self.selected_class = classes[-1].number
        self.classes = classes
        for document in self.documents:
            self._name_painted_classes(document.strokes, ())
        self.strokes_changed.emit()

    def _name_painted_classes(self, strokes: Strokes, named: tuple[PixelClass, ...]) -> None:
        new = strokes.counts.keys() - {entry.number for entry in self.classes}
        self.name_classes([*map(PixelClass.numbered, new), *named])

    def name_classes(self, entries: Sequence[PixelClass]) -> None:
        merged = {entry.number: entry for entry in (*self.classes, *entries)}
        self.classes = tuple(merged[number] for number in sorted(merged))
