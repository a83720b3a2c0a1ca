"""A zoomable gallery of filters on a diverging colour map."""

import html
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGraphicsRectItem

from sepviewer.gui.theme import Theme
from sepviewer.workflows.mosaic import Mosaic

DIVERGING = ("#12457f", "#5fa3d0", "#f7f7f7", "#e8825f", "#960f27")
"""Negative to positive. Blue and red stay apart under colour blindness."""


class Gallery(pg.PlotWidget):
    picked = Signal(int)

    def __init__(self, tip: str = "") -> None:
        super().__init__(enableMenu=False)
        self.setToolTip(f"{tip} Scroll to zoom; double-click to see all.".strip())
        self.mosaic: Mosaic | None = None
        self._title, self._colour = "", "gray"
        item = self.getPlotItem()
        item.hideAxis("left")
        item.hideAxis("bottom")
        item.hideButtons()
        item.setAspectLocked()
        item.invertY()
        self.image = pg.ImageItem(axisOrder="row-major")
        self.image.setColorMap(pg.ColorMap(None, DIVERGING))
        self._frame = QGraphicsRectItem()
        self._frame.hide()
        item.addItem(self.image)
        item.addItem(self._frame, ignoreBounds=True)
        self.scene().sigMouseClicked.connect(self._on_click)

    def set_theme(self, theme: Theme) -> None:
        self.setBackground(theme.panel)
        self._colour = theme.text
        self._frame.setPen(pg.mkPen(theme.second, width=3))
        self.getPlotItem().setTitle(self._title, color=theme.text, size="10pt")

    def show_mosaic(self, title: str, mosaic: Mosaic) -> None:
        resized = not self.mosaic or self.mosaic.picture.shape != mosaic.picture.shape
        self.mosaic = mosaic
        self.image.setImage(mosaic.picture, levels=(-1, 1))
        if html.escape(title) != self._title:
            self._title = html.escape(title)
            self.getPlotItem().setTitle(self._title, color=self._colour, size="10pt")
        if resized:
            self.getPlotItem().enableAutoRange()

    def select(self, index: int | None) -> None:
        self._frame.hide()
        if self.mosaic and index is not None and index < self.mosaic.count:
            (top, left), (height, width) = self.mosaic.corner(index), self.mosaic.pitch
            self._frame.setRect(left, top, width, height)
            self._frame.show()

    def _on_click(self, event: Any) -> None:
        point = self.getPlotItem().vb.mapSceneToView(event.scenePos())
        if event.double():
            self.getPlotItem().enableAutoRange()
        elif self.mosaic and (index := self.mosaic.index_at(point.y(), point.x())) is not None:
            self.picked.emit(index)
