"""What plots and galleries share: the window's colours, and export as PNG, SVG or CSV."""

from collections.abc import Iterable, Sequence

import pyqtgraph as pg
from PySide6.QtCore import QBuffer, QRectF, Qt
from PySide6.QtGui import QContextMenuEvent, QImage, QPaintDevice, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QMenu

from sepviewer.gui.actions.saving import save_in_background
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.theme import Theme, theme_for
from sepviewer.gui.base.workspace import Workspace
from sepviewer.io.files import replacing
from sepviewer.io.tables import write_csv

Table = tuple[Sequence[str], Iterable[Sequence[object]]]
_KINDS = {".png": "PNG picture", ".svg": "SVG drawing", ".csv": "CSV numbers"}
_PNG_SCALE = 3


class Figure(pg.PlotWidget):
    def __init__(self, state: Workspace, jobs: JobRunner, name: str) -> None:
        super().__init__(enableMenu=False)
        self._state, self._jobs, self.name = state, jobs, name
        self.getPlotItem().hideButtons()
        self.setMinimumSize(120, 100)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        restyle = state.events.dark.connect(self.restyle)
        self.destroyed.connect(lambda: state.events.dark.disconnect(restyle))

    @property
    def theme(self) -> Theme:
        return theme_for(self._state.dark)

    def restyle(self) -> None:
        self.setBackground(self.theme.panel)

    def table(self) -> Table:
        """Return the numbers on show, as they are now: a worker writes them out."""
        raise NotImplementedError

    def export(self) -> None:
        path = dialogs.choose_target(self, "Export", self.name.lower().replace(" ", "_"), _KINDS)
        if path is None:
            return
        suffix = path.suffix.lower()
        content = self.table() if suffix == ".csv" else self._drawn(suffix)

        def write(job: Job) -> None:
            if isinstance(content, bytes):
                with replacing(path) as scratch:
                    scratch.write_bytes(content)
            else:
                write_csv(path, *content)

        save_in_background(self._state, self._jobs, path, write)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.addAction("Export as PNG, SVG or CSV…", self.export)
        menu.aboutToHide.connect(menu.deleteLater)
        menu.popup(event.globalPos())

    def _drawn(self, suffix: str) -> bytes:
        buffer = QBuffer()
        buffer.open(QBuffer.OpenModeFlag.WriteOnly)
        if suffix == ".svg":
            drawing = QSvgGenerator()
            drawing.setOutputDevice(buffer)
            drawing.setSize(self.size())
            drawing.setViewBox(self.rect())
            drawing.setResolution(self.logicalDpiX())
            drawing.setTitle(self.name)
            self._paint(drawing, 1)
        else:
            picture = QImage(self.size() * _PNG_SCALE, QImage.Format.Format_RGB32)
            self._paint(picture, _PNG_SCALE)
            picture.save(buffer, "PNG")  # type: ignore[call-overload]
        return bytes(buffer.data().data())

    def _paint(self, device: QPaintDevice, scale: int) -> None:
        target = QRectF(0, 0, self.width() * scale, self.height() * scale)
        items = [item for item in self.scene().items() if hasattr(item, "setExportMode")]
        for item in items:
            item.setExportMode(True, {"antialias": True, "resolutionScale": scale})
        with QPainter(device) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(target, self.backgroundBrush())
            self.scene().render(painter, target, self.sceneRect())
        for item in items:
            item.setExportMode(False)
