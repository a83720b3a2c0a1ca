"""The mouse in the steps that show objects: choosing, deleting, correcting, drawing a region."""

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, Qt, Signal
from PySide6.QtGui import QMouseEvent

from sepviewer.data.arrays import Array
from sepviewer.data.measuring import ERASED
from sepviewer.data.strokes import Strokes
from sepviewer.gui.base.document import ObjectTool, Selection
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.canvas.canvas import Canvas
from sepviewer.gui.canvas.draft import Draft
from sepviewer.measuring.overlay import object_at

_CLICK_PIXELS = 4


class ObjectPointer(QObject):
    """Sees the left button before `BrushPointer`, and passes on drags that move the image."""

    drafted = Signal(object)
    outlined = Signal(object)

    def __init__(self, state: Workspace, canvas: Canvas) -> None:
        super().__init__(canvas)
        self._state, self._canvas = state, canvas
        self._pressed: QPointF | None = None
        self._path: list[Array] = []
        self._draft: Draft | None = None
        canvas.started.connect(lambda: canvas.surface.installEventFilter(self))
        for signal in (
            state.events.document,
            state.events.step,
            state.measuring.events.tool,
            state.image_changed,
        ):
            signal.connect(self._abandon)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        state, view, left = self._state, self._canvas.view, Qt.MouseButton.LeftButton
        if not (isinstance(event, QMouseEvent) and state.shows_objects and state.document):
            return False
        if view is None or view.normal is None or view.image is not state.document.image:
            return False
        if (
            event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)
            and event.button() == left
        ):
            self._abandon()
            self._pressed = event.position()
        if self._pressed is None:
            return False
        voxel, tool = self._canvas.voxel_at(event.position()), state.active_object_tool
        drawing = (tool.brushes and view.is_slice) or (
            tool is ObjectTool.REGION and not view.normal
        )
        if drawing:
            self._draw(voxel)
        if event.type() == QEvent.Type.MouseButtonRelease and event.button() == left:
            if drawing:
                self._finish()
            elif (event.position() - self._pressed).manhattanLength() <= _CLICK_PIXELS:
                self._click(voxel)
            self._abandon()
        return drawing

    def _abandon(self) -> None:
        self._pressed, self._path, self._draft = None, [], None

    def _draw(self, voxel: Array) -> None:
        state, view, document = self._state, self._canvas.view, self._state.document
        assert view and document
        self._path.append(voxel)
        if state.measuring.tool is ObjectTool.REGION:
            self.outlined.emit(np.array(self._path)[:, 1:])
            return
        painted, erases = document.corrections.painted, state.measuring.tool is ObjectTool.ERASE
        if self._draft is None:
            self._draft = Draft(Strokes(view.image.label_shape) if painted is None else painted)
        number = ERASED if erases else state.measuring.measured_class
        self.drafted.emit(self._draft.extend(view, voxel, state.canvas.brush_size, number))

    def _finish(self) -> None:
        state, corners = self._state, np.array(self._path)[:, 1:].round(2)
        if self._draft is not None:
            state.measuring.correct(painted=self._draft.strokes)
        elif np.ptp(corners, axis=0).min() >= 2:
            state.measuring.correct(region=tuple(map(tuple, corners.tolist())))
            state.measuring.tool = ObjectTool.SELECT
        else:
            state.announced.emit("Drag round the region to measure.")

    def _click(self, voxel: Array) -> None:
        state, overlay, view = self._state, self._state.canvas.overlay, self._canvas.view
        measurement, document, tool = (
            state.measuring.measurement,
            state.document,
            state.active_object_tool,
        )
        if not (measurement and document and overlay and overlay.in_table and overlay.view == view):
            return
        assert view and overlay.numbers is not None
        reach = _CLICK_PIXELS / self._canvas.magnification / max(view.steps)
        number = object_at(view, overlay.numbers, voxel, reach)
        row = measurement.row_of(view.frame, number)
        if tool is ObjectTool.CENTRE:
            state.measuring.chosen_centre = measurement.centre_near(
                view.frame, voxel, view.normal if not view.is_slice else None
            )
            state.measuring.tool = ObjectTool.SELECT
        elif not number:
            state.measuring.selection = None
        elif state.step is Step.OBJECTS:
            state.sorting.example_toggled.emit(row)
        elif tool is ObjectTool.DELETE:
            state.measuring.correct(
                deleted=(*document.corrections.deleted, measurement.place_of(row))
            )
        else:
            state.measuring.selection = Selection(row)
