"""The pixel classes, and the strokes that the documents hold of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from psygnal import Signal, SignalGroupDescriptor

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import MAX_CLASS, Image, PixelClass
from sepviewer.data.strokes import Strokes
from sepviewer.gui.base.document import Document, Documents, Tool
from sepviewer.gui.base.history import History

FIRST_CLASSES = (PixelClass.numbered(1), PixelClass.numbered(2))


class _Version(NamedTuple):
    """All that undoing a stroke brings back."""

    classes: tuple[PixelClass, ...]
    strokes: Mapping[Document, Strokes]


@dataclass(eq=False)
class PaintingState:
    events: ClassVar[Any] = SignalGroupDescriptor()
    strokes_changed = Signal()
    class_removed = Signal(int)

    documents: Documents
    classes: tuple[PixelClass, ...] = FIRST_CLASSES
    selected_class: int = 2
    tool: Tool = Tool.BRUSH

    def __post_init__(self) -> None:
        self.history = History(self._capture, self._restore)

    @property
    def painted(self) -> tuple[list[Image], list[Strokes]]:
        return [d.image for d in self.documents()], [d.strokes for d in self.documents()]

    def paint(
        self, document: Document, strokes: Strokes, named: tuple[PixelClass, ...] = ()
    ) -> None:
        self.history.checkpoint()
        document.strokes = strokes
        self.name_painted_classes(strokes, named)
        self.strokes_changed.emit()

    def add_class(self) -> None:
        free = set(range(1, MAX_CLASS + 1)) - {entry.number for entry in self.classes}
        if not free:
            raise SepviewerError(f"There can be at most {MAX_CLASS} classes.")
        self.set_class(PixelClass.numbered(min(free)))
        self.selected_class = min(free)

    def set_class(self, entry: PixelClass) -> None:
        self.history.checkpoint()
        self.name_classes([entry])

    def remove_class(self, number: int) -> None:
        if kept := tuple(entry for entry in self.classes if entry.number != number):
            self.history.checkpoint()
            self.class_removed.emit(number)
            self._restore(_Version(kept, {d: d.strokes.without(number) for d in self.documents()}))

    def name_classes(self, entries: Sequence[PixelClass]) -> None:
        merged = {entry.number: entry for entry in (*self.classes, *entries)}
        self.classes = tuple(merged[number] for number in sorted(merged))

    def name_painted_classes(self, strokes: Strokes, named: tuple[PixelClass, ...] = ()) -> None:
        new = strokes.counts.keys() - {entry.number for entry in self.classes}
        self.name_classes([*map(PixelClass.numbered, new), *named])

    def _capture(self) -> _Version:
        return _Version(self.classes, {d: d.strokes for d in self.documents()})

    def _restore(self, version: _Version) -> None:
        for document in self.documents():
            document.strokes = version.strokes.get(document, document.strokes)
        if self.selected_class not in [entry.number for entry in version.classes]:
            self.selected_class = version.classes[-1].number
        self.classes = version.classes
        for document in self.documents():
            self.name_painted_classes(document.strokes)
        self.strokes_changed.emit()
