"""The mouse on the canvas: painting, panning, stepping through slices, and the read-out."""

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QCursor, QMouseEvent, QPainter, QPen, QPixmap, QWheelEvent

from sepviewer.data.arrays import Array
from sepviewer.data.strokes import Corner
from sepviewer.gui.base.document import Tool
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.canvas.canvas import Canvas
from sepviewer.gui.canvas.draft import Draft
from sepviewer.images.brush import enclosed_area
from sepviewer.images.view import display_spacing

_PRESSES = (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)


class BrushPointer(QObject):
    """Takes the events that it needs from the canvas; napari gets the rest, to zoom and turn."""

    drafted = Signal(object)
    stepped = Signal(int)
    hovered = Signal(str)

    def __init__(self, state: Workspace, jobs: JobRunner, canvas: Canvas) -> None:
        super().__init__(canvas)
        self._state, self._jobs, self._canvas = state, jobs, canvas
        self._draft: Draft | None = None
        self._grip: QPointF | None = None
        self._wheel, self._resting = 0, True
        canvas.started.connect(lambda: canvas.surface.installEventFilter(self))
        canvas.camera_moved.connect(self._show_cursor)
        for signal in (
            state.painting.events.tool,
            state.measuring.events.tool,
            state.canvas.events.brush_size,
            state.events.step,
            state.canvas.events.view,
        ):
            signal.connect(self._show_cursor)
        for signal in (state.events.document, state.painting.strokes_changed):
            signal.connect(self._abandon)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        view = self._canvas.view
        if view is None or view.normal is None:
            return False
        if isinstance(event, QWheelEvent) and event.modifiers():
            self._wheel += event.angleDelta().y() or event.angleDelta().x()
            notches = int(self._wheel / 120)
            self._wheel -= 120 * notches
            self.stepped.emit(notches)
            return True
        if isinstance(event, QWheelEvent):
            self._canvas.keep_camera()
        if event.type() == QEvent.Type.Leave:
            self.hovered.emit("")
        if not isinstance(event, QMouseEvent):
            return False
        if event.type() in _PRESSES:
            return self._press(event)
        if event.type() == QEvent.Type.MouseMove:
            if event.buttons() and self._draft is None:
                self._canvas.keep_camera()
            return self._move(event)
        return self._release(event)

    @property
    def _paints(self) -> bool:
        state, view = self._state, self._canvas.view
        current = view and state.document and view.image is state.document.image and view.is_slice
        return bool(current) and state.step is Step.SEGMENT and state.painting.tool is not Tool.PAN

    def _press(self, event: QMouseEvent) -> bool:
        self._canvas.setFocus()
        self._resting = False
        if event.button() != Qt.MouseButton.LeftButton:
            self._grip = event.position()
        elif self._paints and self._state.painting.tool is Tool.FILL:
            self._fill(self._canvas.voxel_at(event.position()))
        elif self._paints and self._state.document:
            self._draft = Draft(self._state.document.strokes)
            self._move(event)
        else:
            return False
        return True

    def _move(self, event: QMouseEvent) -> bool:
        state, voxel = self._state, self._canvas.voxel_at(event.position())
        self.hovered.emit(self._describe(voxel))
        if self._grip is not None:
            self._canvas.pan(event.position() - self._grip)
            self._grip = event.position()
        elif self._draft is not None and (view := self._canvas.view) and view.is_slice:
            number = 0 if state.painting.tool is Tool.ERASER else state.painting.selected_class
            self.drafted.emit(self._draft.extend(view, voxel, state.canvas.brush_size, number))
        elif not event.buttons():
            # napari sees the first, upon which it forgets the events of the last drag.
            resting, self._resting = self._resting, True
            return resting
        else:
            return self._paints
        return True

    def _release(self, event: QMouseEvent) -> bool:
        if event.button() != Qt.MouseButton.LeftButton:
            self._grip = None
            return True
        draft, self._draft = self._draft, None
        if draft is not None and self._state.document:
            self._state.painting.paint(self._state.document, draft.strokes)
        return draft is not None

    def _fill(self, voxel: Array) -> None:
        state, view = self._state, self._canvas.view
        if view and (document := state.document):
            strokes, number = document.strokes, state.painting.selected_class

            def done(area: tuple[Corner, Array]) -> None:
                if document.image is view.image:
                    state.painting.paint(document, document.strokes.painted(*area, number))

            self._jobs.submit(
                "fill",
                lambda _: enclosed_area(strokes, view, voxel.tolist()),
                done,
                failed=lambda error: state.announced.emit(str(error)),
            )

    def _abandon(self) -> None:
        """Drop the stroke in progress, since the strokes that it grew from have changed."""
        self._draft = None

    def _describe(self, position: Array) -> str:
        view = self._canvas.view
        assert view
        voxel = np.rint(position).astype(int)
        place = ((voxel - view.starts) // view.steps)[view.axes]
        if (place < 0).any() or (place >= view.shape).any():
            return ""
        world = voxel * np.array(display_spacing(view.image))
        axes = [a for a in (2, 1, 0) if a in view.axes or (view.is_slice and view.image.spacing[a])]
        axes = [a for a in axes if a or view.image.volume_shape[0] > 1]
        where = ", ".join(f"{'zyx'[axis]} {world[axis]:.5g}" for axis in axes)
        values = ", ".join(f"{value:.5g}" for value in self._canvas.pixels[:6, *place])
        return f"{where} {'µm' if view.image.spacing[2] else 'px'} · value {values}"

    def _show_cursor(self) -> None:
        """Show a cursor of Qt's, since one drawn by napari redraws the canvas on every move."""
        size = round(self._state.canvas.brush_size * self._canvas.magnification)
        state = self._state
        tool = state.active_object_tool if state.shows_objects else None
        if tool and not tool.brushes:
            cursor = QCursor(Qt.CursorShape.CrossCursor)
        elif not (self._paints or tool):
            cursor = QCursor(Qt.CursorShape.OpenHandCursor)
        elif (state.painting.tool is Tool.FILL and not tool) or not 7 <= size <= 250:
            cursor = QCursor(Qt.CursorShape.CrossCursor)
        else:
            pixmap = QPixmap(size + 4, size + 4)
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                for colour, width in ((Qt.GlobalColor.black, 3), (Qt.GlobalColor.white, 1)):
                    painter.setPen(QPen(colour, width))
                    painter.drawEllipse(QRectF(2, 2, size, size))
            cursor = QCursor(pixmap)
        self._canvas.surface.setCursor(cursor)
