"""Plots in the window's colours."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal

from sepviewer.gui.theme import Theme

_STYLES = (Qt.PenStyle.SolidLine, Qt.PenStyle.SolidLine, Qt.PenStyle.DashLine)
Values = Sequence[float] | np.ndarray[Any, Any]


class Plot(pg.PlotWidget):
    """Named curves over one x axis, and a marker. A click emits the nearest x of the first."""

    picked = Signal(float)

    def __init__(self, x_label: str, y_label: str, names: Sequence[str], dots: bool = False):
        super().__init__(enableMenu=False)
        self.x_label, self._y_label, self._dots = x_label, y_label, dots
        item = self.getPlotItem()
        item.setMouseEnabled(False, False)
        item.hideButtons()
        item.showGrid(True, True, 0.12)
        item.setContentsMargins(4, 8, 10, 0)
        self._legend = item.addLegend(offset=(-4, 4), verSpacing=-6) if len(names) > 1 else None
        self.curves = {name: item.plot(name=html.escape(name), antialias=True) for name in names}
        self.marker = pg.ScatterPlotItem(size=11, antialias=True)
        item.addItem(self.marker)
        for side in ("left", "bottom"):
            item.getAxis(side).enableAutoSIPrefix(False)
        self.scene().sigMouseClicked.connect(self._on_click)

    def set_theme(self, theme: Theme) -> None:
        self.setBackground(theme.panel)
        for side, text in (("bottom", self.x_label), ("left", self._y_label)):
            axis = self.getPlotItem().getAxis(side)
            axis.setPen(theme.muted)
            axis.setTextPen(theme.muted)
            axis.setLabel(text, color=theme.text)
        colours = (theme.accent, theme.second, theme.muted)
        for curve, colour, style in zip(self.curves.values(), colours, _STYLES, strict=False):
            curve.setPen(pg.mkPen(colour, width=2, style=style))
            if self._dots and style is Qt.PenStyle.SolidLine:
                curve.setSymbol("o")
                curve.setSymbolSize(4)
                curve.setSymbolPen(None)
                curve.setSymbolBrush(colour)
        self.marker.setPen(theme.text, width=2)
        self.marker.setBrush(None)
        for _, caption in self._legend.items if self._legend else ():
            caption.setText(caption.text, color=theme.text)

    def show_curve(self, name: str, x: Values, y: Values) -> None:
        self.curves[name].setData(np.asarray(x, float), np.asarray(y, float))

    def mark(self, x: float | None = None, y: float = 0.0) -> None:
        self.marker.setData(*(([], []) if x is None else ([x], [y])))

    def _on_click(self, event: Any) -> None:
        x = next(iter(self.curves.values())).xData
        if x is not None and len(x):
            clicked = self.getPlotItem().vb.mapSceneToView(event.scenePos()).x()
            self.picked.emit(float(x[np.argmin(abs(x - clicked))]))
