"""The object classes, and the examples that teach them."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from psygnal import Signal, SignalGroupDescriptor

from sepviewer.data.object_classes import Example, SorterRecord
from sepviewer.gui.base.document import Document, Documents
from sepviewer.gui.base.history import History


class _Version(NamedTuple):
    """All that undoing a click on an object brings back."""

    record: SorterRecord
    examples: Mapping[Document, tuple[Example, ...]]


@dataclass(eq=False)
class ObjectClassesState:
    events: ClassVar[Any] = SignalGroupDescriptor()
    edited = Signal()
    example_toggled = Signal(int)

    documents: Documents
    record: SorterRecord = field(default_factory=SorterRecord)
    """The classes, and the examples from files; each document has its clicked ones."""
    selected_class: int = 1

    def __post_init__(self) -> None:
        self.history = History(self._capture, self._restore)

    @property
    def all_examples(self) -> SorterRecord:
        return self.record.including(e for d in self.documents() for e in d.examples)

    def set_examples(self, document: Document, examples: tuple[Example, ...]) -> None:
        self.history.checkpoint()
        document.examples = examples
        self.edited.emit()

    def configure(self, **changes: Any) -> None:
        if changes.keys() != {"sparsity"}:
            self.history.checkpoint()
        self._adopt(dataclasses.replace(self.record, **changes))

    def remove_class(self, number: int) -> None:
        def others(entries: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(entry for entry in entries if entry.number != number)

        if classes := others(self.record.classes):
            self.history.checkpoint()
            for document in self.documents():
                document.examples = others(document.examples)
            self._adopt(SorterRecord(classes, others(self.record.examples), self.record.sparsity))

    def _adopt(self, record: SorterRecord) -> None:
        if self.selected_class not in [entry.number for entry in record.classes]:
            self.selected_class = record.classes[0].number
        self.record = record
        self.edited.emit()

    def _capture(self) -> _Version:
        return _Version(self.record, {d: d.examples for d in self.documents()})

    def _restore(self, version: _Version) -> None:
        known = {entry.number for entry in version.record.classes}
        for document in self.documents():
            examples = version.examples.get(document, document.examples)
            document.examples = tuple(example for example in examples if example.number in known)
        self._adopt(version.record)
