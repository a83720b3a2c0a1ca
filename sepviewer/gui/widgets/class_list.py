"""The list of classes to paint with, or to sort objects into."""

import dataclasses
from typing import Any, Protocol

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QColor, QIcon, QPixmap
from PySide6.QtWidgets import (
    QColorDialog,
    QListWidget,
    QListWidgetItem,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from sepviewer.data.image import PixelClass
from sepviewer.gui.base.controls import button, row
from sepviewer.gui.base.document import Tool
from sepviewer.gui.base.workspace import Workspace


class Classes(Protocol):
    """What a `ClassList` edits. `lost` is what goes with a class, and `changes` are signals."""

    lost: str
    changes: tuple[Any, Any]

    @property
    def classes(self) -> tuple[PixelClass, ...]: ...
    @property
    def selected(self) -> int: ...
    def select(self, number: int) -> None: ...
    def add(self) -> None: ...
    def change(self, entry: PixelClass) -> None: ...
    def remove(self) -> None: ...


class PixelClasses:
    lost = "strokes"

    def __init__(self, state: Workspace) -> None:
        self._state = state
        self.changes = (state.painting.events.classes, state.painting.events.selected_class)

    @property
    def classes(self) -> tuple[PixelClass, ...]:
        return self._state.painting.classes

    @property
    def selected(self) -> int:
        return self._state.painting.selected_class

    def select(self, number: int) -> None:
        state = self._state
        state.painting.selected_class = number
        state.painting.tool = (
            Tool.BRUSH if state.painting.tool in (Tool.PAN, Tool.ERASER) else state.painting.tool
        )

    def add(self) -> None:
        self._state.painting.add_class()

    def change(self, entry: PixelClass) -> None:
        self._state.painting.set_class(entry)

    def remove(self) -> None:
        self._state.painting.remove_class(self.selected)


class ClassList(QWidget):
    def __init__(self, source: Classes) -> None:
        super().__init__()
        self._source = source
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.list = QListWidget()
        self.list.setToolTip("Keys 1 to 9 choose a class. Double-click to rename it.")
        self.list.setEditTriggers(QListWidget.EditTrigger.DoubleClicked)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.add = button("Add", source.add)
        self.rename = button("Rename", lambda: self.list.editItem(self.list.currentItem()))
        self.recolour = button("Colour", self._choose_colour)
        self.delete = button(
            "Delete",
            source.remove,
            f"Delete this class and its {source.lost}. Undo brings them back.",
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.list)
        layout.addWidget(row(self.add, self.rename, self.recolour, self.delete))
        self.list.currentRowChanged.connect(self.select)
        self.list.itemChanged.connect(self._on_renamed, Qt.ConnectionType.QueuedConnection)
        for signal in source.changes:
            signal.connect(self._refresh)
        self._refresh()

    def select(self, index: int) -> None:
        if 0 <= index < len(self._source.classes):
            self._source.select(self._source.classes[index].number)

    def _refresh(self) -> None:
        classes = self._source.classes
        with QSignalBlocker(self.list):
            while self.list.count() > len(classes):
                self.list.takeItem(self.list.count() - 1)
            for index, entry in enumerate(classes):
                if index == self.list.count():
                    self.list.addItem(QListWidgetItem())
                item, swatch = self.list.item(index), QPixmap(14, 14)
                swatch.fill(QColor(entry.colour))
                icon = QIcon(swatch)
                icon.addPixmap(swatch, QIcon.Mode.Selected)
                item.setIcon(icon)
                item.setText(entry.name)
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
                if entry.number == self._source.selected:
                    self.list.setCurrentRow(index)
        self.list.setFixedHeight(self.list.sizeHintForRow(0) * min(max(len(classes), 3), 8) + 6)
        self.delete.setEnabled(len(classes) > 1)

    def _on_renamed(self, item: QListWidgetItem) -> None:
        entry, name = self._source.classes[self.list.row(item)], item.text().strip()
        if name and name != entry.name:
            self._source.change(dataclasses.replace(entry, name=name))
        self._refresh()

    def _choose_colour(self) -> None:
        entry: PixelClass = self._source.classes[self.list.currentRow()]
        colour = QColorDialog.getColor(QColor(entry.colour), self, "Class colour")
        if colour.isValid():
            self._source.change(dataclasses.replace(entry, colour=colour.name()))
