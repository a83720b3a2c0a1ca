"""The list of classes to paint with."""

import dataclasses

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
from sepviewer.gui.state import Tool, Workspace
from sepviewer.gui.views.controls import button, row


class ClassList(QWidget):
    def __init__(self, state: Workspace) -> None:
        super().__init__()
        self._state = state
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.list = QListWidget()
        self.list.setToolTip("Keys 1 to 9 choose a class. Double-click to rename it.")
        self.list.setEditTriggers(QListWidget.EditTrigger.DoubleClicked)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.add = button("Add", state.add_class)
        self.rename = button("Rename", lambda: self.list.editItem(self.list.currentItem()))
        self.recolour = button("Colour", self._choose_colour)
        self.delete = button(
            "Delete",
            lambda: state.remove_class(state.selected_class),
            "Delete this class and its strokes. Undo brings them back.",
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.list)
        layout.addWidget(row(self.add, self.rename, self.recolour, self.delete))
        self.list.currentRowChanged.connect(self.select)
        self.list.itemChanged.connect(self._on_renamed, Qt.ConnectionType.QueuedConnection)
        state.events.classes.connect(self._refresh)
        state.events.selected_class.connect(self._refresh)
        self._refresh()

    def select(self, index: int) -> None:
        state = self._state
        if 0 <= index < len(state.classes):
            state.selected_class = state.classes[index].number
            state.tool = Tool.BRUSH if state.tool in (Tool.PAN, Tool.ERASER) else state.tool

    def _refresh(self) -> None:
        classes = self._state.classes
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
                if entry.number == self._state.selected_class:
                    self.list.setCurrentRow(index)
        self.list.setFixedHeight(self.list.sizeHintForRow(0) * min(max(len(classes), 3), 8) + 6)
        self.delete.setEnabled(len(classes) > 1)

    def _on_renamed(self, item: QListWidgetItem) -> None:
        entry, name = self._state.classes[self.list.row(item)], item.text().strip()
        if name and name != entry.name:
            self._state.set_class(dataclasses.replace(entry, name=name))
        self._refresh()

    def _choose_colour(self) -> None:
        entry: PixelClass = self._state.classes[self.list.currentRow()]
        colour = QColorDialog.getColor(QColor(entry.colour), self, "Class colour")
        if colour.isValid():
            self._state.set_class(dataclasses.replace(entry, colour=colour.name()))
