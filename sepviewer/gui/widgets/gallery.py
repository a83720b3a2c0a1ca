"""A zoomable gallery of filters on a diverging colour map."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QGraphicsRectItem

from sepviewer.banks.montage import Montage
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.gui.widgets.figure import Figure, Table

DIVERGING = ("#12457f", "#5fa3d0", "#f7f7f7", "#e8825f", "#960f27")
"""Negative to positive. Blue and red stay apart under colour blindness."""


class Gallery(Figure):
    picked = Signal(int)

    def __init__(self, state: Workspace, jobs: JobRunner, name: str) -> None:
        super().__init__(state, jobs, name)
        self.setToolTip(
            "Red is positive and blue negative. Scroll to zoom; double-click to see all."
        )
        self.mosaic: Montage | None = None
        item = self.getPlotItem()
        item.hideAxis("left")
        item.hideAxis("bottom")
        item.setAspectLocked()
        item.invertY()
        self.image = pg.ImageItem(axisOrder="row-major")
        self.image.setColorMap(pg.ColorMap(None, DIVERGING))
        self._frame = QGraphicsRectItem()
        self._frame.hide()
        item.addItem(self.image)
        item.addItem(self._frame, ignoreBounds=True)
        self.scene().sigMouseClicked.connect(self._on_click)
        self.restyle()

    def restyle(self) -> None:
        self.setBackground(self.theme.backdrop)
        self._frame.setPen(pg.mkPen(self.theme.second, width=3))

    def show_montage(self, mosaic: Montage) -> None:
        resized = not self.mosaic or self.mosaic.picture.shape != mosaic.picture.shape
        self.mosaic = mosaic
        self.image.setImage(mosaic.picture, levels=(-1, 1))
        if resized:
            self._fit()

    def table(self) -> Table:
        filters = self.mosaic.filters if self.mosaic else np.empty((0, 0, 0))
        rows = ((n + 1, *at, filters[n, *at].item()) for n, *at in np.ndindex(filters.shape))
        return ["filter", *"zyx"[1 - filters.ndim :], "value"], rows

    def _fit(self) -> None:
        self.getPlotItem().vb.setDefaultPadding(0.01)
        self.getPlotItem().enableAutoRange()

    def select(self, index: int | None) -> None:
        self._frame.hide()
        if self.mosaic and index is not None and index < len(self.mosaic.filters):
            (top, left), (height, width) = self.mosaic.corner(index), self.mosaic.pitch
            self._frame.setRect(left, top, width, height)
            self._frame.show()

    def _on_click(self, event: Any) -> None:
        point = self.getPlotItem().vb.mapSceneToView(event.scenePos())
        if event.button() != Qt.MouseButton.LeftButton:
            return
        if event.double():
            self._fit()
        elif self.mosaic and (index := self.mosaic.index_at(point.y(), point.x())) is not None:
            self.picked.emit(index)
