"""Line plots."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal

from sepviewer.data.arrays import Array
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.gui.widgets.figure import Figure, Table

Values = Sequence[float] | Array


class Plot(Figure):
    """Named curves, and a marker. A click emits the nearest x of the first curve.

    `styles` gives each curve's name its look: a colour of the theme, then "o" for dots, "--" for
    dashes, "|" for thin bars or "#" for a histogram.
    The curve named `right` has a logarithmic axis of its own.
    """

    picked = Signal(float)

    def __init__(
        self,
        state: Workspace,
        jobs: JobRunner,
        x_label: str,
        y_label: str,
        styles: Mapping[str, str],
        right: str = "",
        legend_corner: tuple[int, int] | None = (-4, 4),
    ) -> None:
        super().__init__(state, jobs, f"{y_label} by {x_label}")
        self._labels = {"bottom": x_label, "left": y_label} | ({"right": right} if right else {})
        self._styles, self._right = styles, right
        self.numbers: dict[str, tuple[Array, Array]] = {}
        item = self.getPlotItem()
        item.setMouseEnabled(False, False)
        item.getAxis("bottom").setTickDensity(0.7)  # or two-digit numbers run together
        item.setContentsMargins(0, 8, 4 if right else 10, 0)
        self._curves = {name: pg.PlotDataItem(antialias=True) for name in styles}
        self._legend = pg.LegendItem(offset=legend_corner, verSpacing=-7)
        if legend_corner and len(styles) > 1:
            self._legend.setParentItem(item.vb)
        self._second = pg.ViewBox(enableMenu=False, enableMouse=False)
        for name, curve in self._curves.items():
            (self._second if name == right else item).addItem(curve)
            self._legend.addItem(curve, html.escape(name))
        if right:
            item.showAxis("right")
            self.scene().addItem(self._second)
            item.getAxis("right").linkToView(self._second)
            self._second.setXLink(item)
            self._second.setLimits(minYRange=0.7)
            item.vb.sigResized.connect(self._align)
            steps = [first * 10**power for power in range(-1, 5) for first in (1, 2, 5)]
            item.getAxis("right").setTicks([[(np.log10(step), f"{step:g}") for step in steps]])
        self._marker = pg.ScatterPlotItem(size=11, antialias=True)
        item.addItem(self._marker)
        self.scene().sigMouseClicked.connect(self._on_click)
        self.restyle()

    def restyle(self) -> None:
        super().restyle()
        theme = self.theme
        for side, text in self._labels.items():
            axis = self.getPlotItem().getAxis(side)
            axis.setPen(theme.line)
            axis.setTextPen(theme.muted)
            axis.setLabel(html.escape(text), siPrefixEnableRanges=(), color=theme.text)
        for name, curve in self._curves.items():
            role, *marks = self._styles[name].split()
            colour = getattr(theme, role)
            dashes = Qt.PenStyle.DashLine if "--" in marks else Qt.PenStyle.SolidLine
            width = (1 if "--" in marks else 2) * self.devicePixelRatio()  # in the screen's pixels
            curve.setPen(pg.mkPen(colour, width=width, style=dashes))
            if "#" in marks:
                curve.setFillLevel(0)
                curve.setFillBrush(colour + "70")
            if "o" in marks:
                curve.setSymbol("o")
                curve.setSymbolSize(4)
                curve.setSymbolPen(None)
                curve.setSymbolBrush(colour)
        self._marker.setPen(theme.text, width=2)
        self._marker.setBrush(None)
        for _, caption in self._legend.items:
            caption.setText(caption.text, color=theme.text)

    def show_curve(self, name: str, x: Values, y: Values) -> None:
        x, y = self.numbers[name] = np.asarray(x, float), np.asarray(y, float)
        if "|" in self._styles[name]:
            bars = np.column_stack([np.zeros_like(y), y]).ravel()
            self._curves[name].setData(x.repeat(2), bars, connect="pairs")
        elif "#" in self._styles[name] and len(x) > 1:
            edges = np.append(x, 2 * x[-1] - x[-2]) - (x[1] - x[0]) / 2
            self._curves[name].setData(edges.repeat(3)[1:-1], np.append(np.outer(y, [0, 1, 1]), 0))
        else:
            self._curves[name].setData(x, np.log10(y) if name == self._right else y)

    def show_guides(self, shown: bool) -> None:
        """Show or hide the legend and the right axis, which a lone curve does not need."""
        self._legend.setVisible(shown)
        self.getPlotItem().showAxis("right", shown)

    def rename(self, x_label: str) -> None:
        self._labels["bottom"] = x_label
        self.restyle()

    def clear_curves(self) -> None:
        for name in self._curves:
            self.show_curve(name, [], [])
        self.mark()

    def say(self, text: str) -> None:
        """Show a line above the plot, such as why it is empty."""
        self.getPlotItem().setTitle(html.escape(text) or None, color=self.theme.muted, size="9pt")

    def mark(self, x: float | None = None, y: float = 0.0) -> None:
        self._marker.setData(*(([], []) if x is None else ([x], [y])))

    def table(self) -> Table:
        columns: dict[str, dict[Any, Any]] = {
            name: dict(zip(x.tolist(), y.tolist(), strict=True))
            for name, (x, y) in self.numbers.items()
        }
        places = sorted({x for column in columns.values() for x in column})
        rows = [[x, *(column.get(x, "") for column in columns.values())] for x in places]
        return [self._labels["bottom"], *columns], rows

    def _align(self) -> None:
        self._second.setGeometry(self.getPlotItem().vb.sceneBoundingRect())

    def _on_click(self, event: Any) -> None:
        x = self.numbers.get(next(iter(self._curves)), [np.empty(0)])[0]
        if len(x) and event.button() == Qt.MouseButton.LeftButton:
            clicked = self.getPlotItem().vb.mapSceneToView(event.scenePos()).x()
            self.picked.emit(float(x[np.argmin(abs(x - clicked))]))
