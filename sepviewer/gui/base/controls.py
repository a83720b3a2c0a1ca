"""Small widgets and layouts that every page uses."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSlider,
    QSpinBox,
    QSplitter,
    QTabWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)


def label(text: str = "", role: str = "", wrap: bool = True) -> QLabel:
    """Make a label of plain text only, since names of files and classes end up here."""
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("role", role)
    if wrap:  # a long file name must not widen the page
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        widget.setSizePolicy(policy)
    return widget


def show_text(widget: QLabel, text: str) -> None:
    widget.setText(text)
    widget.setVisible(bool(text))


def button(text: str, action: Callable[[], object], tip: str = "", role: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tip)
    widget.setProperty("role", role)
    widget.clicked.connect(lambda: action())
    return widget


def small_button(text: str, action: Callable[[], object], tip: str = "") -> QToolButton:
    widget = QToolButton()
    widget.setText(text)
    widget.setToolTip(tip)
    widget.setProperty("role", "plain")
    widget.clicked.connect(lambda: action())
    return widget


def menu_button(text: str, actions: Mapping[str, Callable[[], object]]) -> QPushButton:
    widget = QPushButton(text)
    menu = QMenu(widget)
    for name, action in actions.items():
        menu.addAction(name).triggered.connect(lambda _, call=action: call())
    widget.setMenu(menu)
    return widget


def checkbox(text: str, action: Callable[[bool], object], tip: str = "") -> QCheckBox:
    widget = QCheckBox(text.replace("&", "&&"))
    widget.setToolTip(tip)
    widget.clicked.connect(lambda: action(widget.isChecked()))
    return widget


def row(*widgets: QWidget, stretch: QWidget | None = None) -> QWidget:
    return _holder(QHBoxLayout(), widgets, stretch)


def column(*widgets: QWidget, stretch: QWidget | None = None) -> QWidget:
    return _holder(QVBoxLayout(), widgets, stretch)


def form(rows: Mapping[str, QWidget]) -> QWidget:
    holder = QWidget()
    layout = QFormLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for name, widget in rows.items():
        caption = label(name, wrap=False)
        caption.setToolTip(widget.toolTip())
        layout.addRow(caption, widget)
    return holder


def move_focus(root: QWidget, forwards: bool) -> bool:
    """Make Tab follow the layouts. Qt's own order is that in which the widgets were made."""
    usable = [widget for widget in _focusable(root) if widget.isVisible() and widget.isEnabled()]
    usable = usable if forwards else usable[::-1]
    focused = root.window().focusWidget()
    at = next((i for i, w in enumerate(usable) if focused and w.isAncestorOf(focused)), -1)
    usable[(at + 1) % len(usable)].setFocus(Qt.FocusReason.TabFocusReason)
    return True


def _focusable(widget: QWidget) -> Iterator[QWidget]:
    parts: list[Any] = []
    if isinstance(widget, QTabWidget):
        parts = [widget.tabBar(), widget.cornerWidget(), *map(widget.widget, range(widget.count()))]
    elif widget.focusPolicy() & Qt.FocusPolicy.TabFocus:
        yield widget
    elif isinstance(widget, QSplitter):
        parts = list(map(widget.widget, range(widget.count())))
    elif isinstance(widget, QScrollArea):
        parts = [widget.widget()]
    elif layout := widget.layout():
        parts = [item and item.widget() for item in map(layout.itemAt, range(layout.count()))]
    for part in parts:
        if part is not None:
            yield from _focusable(part)


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


class Choice(QComboBox):
    """A drop-down list of values. Only the user's choice calls `action`."""

    def __init__(self, options: Mapping[str, Any], action: Callable[[Any], object], tip: str = ""):
        super().__init__(minimumContentsLength=8)
        self.setToolTip(tip)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.set_options(options)
        self.activated.connect(lambda: action(self.value))

    @property
    def value(self) -> Any:
        return self._values[self.currentIndex()] if self._values else None

    def set_options(self, options: Mapping[str, Any]) -> None:
        self._values = list(options.values())
        self.clear()
        self.addItems(list(options))

    def show_value(self, value: Any) -> None:
        self.setCurrentIndex(self._values.index(value) if value in self._values else 0)


class NumberSlider(QWidget):
    """A slider with a box to type in. Only the user's changes emit `moved`."""

    moved = Signal(int)

    def __init__(self, low: int, high: int, suffix: str = "", tip: str = "") -> None:
        super().__init__(toolTip=tip)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.box = QSpinBox(suffix=suffix)
        self.box.setKeyboardTracking(False)
        self.box.setFixedWidth(66)
        self.set_range(low, high)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.slider, 1)
        layout.addWidget(self.box)
        self.slider.valueChanged.connect(self._on_changed)
        self.box.valueChanged.connect(self._on_changed)

    @property
    def value(self) -> int:
        return self.box.value()

    def set_range(self, low: int, high: int, typed_high: int | None = None) -> None:
        """Set the slider's range. The box may go beyond it, up to `typed_high`."""
        with QSignalBlocker(self.slider), QSignalBlocker(self.box):
            self.slider.setRange(low, high)
            self.box.setRange(low, typed_high or high)

    def show_value(self, value: int) -> None:
        with QSignalBlocker(self.slider), QSignalBlocker(self.box):
            self.slider.setValue(value)
            self.box.setValue(value)

    def _on_changed(self, value: int) -> None:
        self.show_value(value)
        self.moved.emit(value)


class Fold(QWidget):
    """Controls that stay hidden until their heading is clicked."""

    def __init__(self, title: str, *widgets: QWidget) -> None:
        super().__init__()
        self.heading = QToolButton()
        self.heading.setText(title)
        self.heading.setCheckable(True)
        self.heading.setProperty("role", "fold")
        self.heading.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self._body = column(*widgets)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.heading)
        layout.addWidget(self._body)
        self.heading.toggled.connect(self._show_body)
        self._show_body(False)

    def _show_body(self, shown: bool) -> None:
        self.heading.setArrowType(Qt.ArrowType.DownArrow if shown else Qt.ArrowType.RightArrow)
        self._body.setVisible(shown)


def _holder(
    layout: QHBoxLayout | QVBoxLayout, widgets: tuple[QWidget, ...], stretch: QWidget | None
) -> QWidget:
    holder = QWidget()
    holder.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget, int(widget is stretch))
    return holder
