"""A sortable table of a DataFrame. It formats only the cells on show, so it may be long."""

from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, Qt, Signal
from PySide6.QtWidgets import QHeaderView, QTableView

from sepviewer.data.arrays import Array
from sepviewer.data.measuring import column_title, format_number

_Role = Qt.ItemDataRole


class _Cells(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.names: list[str] = []
        self.columns: list[Array] = []
        self.order: Array = np.arange(0)

    def rowCount(self, parent: Any = None) -> int:
        return len(self.order)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.names)

    def data(self, index: Any, role: int = _Role.DisplayRole) -> Any:
        column = self.columns[index.column()]
        if role == _Role.TextAlignmentRole and column.dtype.kind in "iuf":
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        return _text(column[self.order[index.row()]]) if role == _Role.DisplayRole else None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole
    ) -> Any:
        across = orientation is Qt.Orientation.Horizontal
        return column_title(self.names[section]) if across and role == _Role.DisplayRole else None


class Table(QTableView):
    """`picked` and `select` count rows as the DataFrame does, however they are sorted."""

    picked = Signal(int)

    def __init__(self) -> None:
        super().__init__(wordWrap=False)
        self.setAlternatingRowColors(True)
        self._cells, self._quiet = _Cells(self), False
        self._sorted_by: tuple[str, bool] = ("", False)
        self._frame: Any = None
        self.setModel(self._cells)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setSortIndicatorShown(True)
        self.horizontalHeader().sectionClicked.connect(self._on_header)
        self.selectionModel().selectionChanged.connect(self._on_selection)

    @property
    def names(self) -> list[str]:
        return self._cells.names

    @property
    def selected(self) -> int | None:
        rows = self.selectionModel().selection().indexes()
        return int(self._cells.order[rows[0].row()]) if rows else None

    def show_frame(self, frame: Any, hidden: set[str]) -> None:
        cells, self._frame, old = self._cells, frame, self.names
        cells.beginResetModel()
        cells.names = [] if frame is None else [name for name in frame if name not in hidden]
        cells.columns = [np.asarray(frame[name]) for name in cells.names]
        cells.order = self._order()
        cells.endResetModel()
        name, falling = self._sorted_by
        order = Qt.SortOrder.DescendingOrder if falling else Qt.SortOrder.AscendingOrder
        self.horizontalHeader().setSortIndicator(
            self.names.index(name) if name in self.names else -1, order
        )
        for index, column in enumerate(cells.columns if old != self.names else ()):
            texts = [
                column_title(self.names[index]),
                *map(_text, column[:1]),
                *map(_text, column[-1:]),
            ]
            self.setColumnWidth(index, 28 + max(map(self.fontMetrics().horizontalAdvance, texts)))

    def select(self, row: int | None) -> None:
        if row == self.selected:
            return
        self._quiet = True
        self.clearSelection()
        for place in np.flatnonzero(self._cells.order == row).tolist():
            self.selectRow(place)
            self.scrollTo(self._cells.index(place, max(0, self.columnAt(0))))
        self._quiet = False

    def _order(self) -> Array:
        name, falling = self._sorted_by
        if name not in self.names:
            return np.arange(0 if self._frame is None else len(self._frame))
        return self._frame[name].sort_values(ascending=not falling, kind="stable").index.to_numpy()

    def _on_header(self, section: int) -> None:
        name, row = self.names[section], self.selected
        self._sorted_by = name, self._sorted_by == (name, False)
        self.show_frame(self._frame, set(self._frame) - set(self.names))
        self.select(row)

    def _on_selection(self) -> None:
        if not self._quiet and (row := self.selected) is not None:
            self.picked.emit(row)


def _text(value: Any) -> str:
    if isinstance(value, np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return format_number(float(value))
    return "" if value is None else str(value)
