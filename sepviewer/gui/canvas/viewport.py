"""The canvas with its sliders: it reads the part of the image on show, and draws the workspace."""

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QBoxLayout, QVBoxLayout, QWidget

from sepviewer.data.arrays import Array, whole
from sepviewer.data.strokes import Strokes
from sepviewer.denoising.preview import Comparison, comparison_picture
from sepviewer.gui.actions.saving import save_in_background
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.controls import Choice, NumberSlider, button, label, row
from sepviewer.gui.base.document import Document
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.canvas.brush_pointer import BrushPointer
from sepviewer.gui.canvas.canvas import Canvas
from sepviewer.gui.canvas.colours import DOUBT, shade_of
from sepviewer.gui.canvas.legend import with_legend, write_picture
from sepviewer.gui.canvas.object_pointer import ObjectPointer
from sepviewer.images.brush import strokes_picture
from sepviewer.images.view import View, display_spacing, read_view
from sepviewer.measuring.overlay import path_segments
from sepviewer.segmentation.overlay import OverlayStyle

# Each is the axis looked along, if any, and whether the whole depth is shown.
_MODES = {
    "Slices": (0, False),
    "From the front (xz)": (1, False),
    "From the side (yz)": (2, False),
    "Maximum projection": (0, True),
    "3D": (None, True),
}
_LINE_COLOUR, _DIVIDER_COLOUR = "#ffffff", "#e69f00"


class Viewport(QWidget):
    def __init__(self, state: Workspace, jobs: JobRunner) -> None:
        super().__init__()
        self._state, self._jobs = state, jobs
        self._wanted: View | None = None
        self._mark: tuple[Document, tuple[int, ...]] | None = None
        self._pixels: Array = np.empty(0)
        self._goal: list[int] | None = None
        self.canvas = Canvas()
        self.pointer = BrushPointer(state, jobs, self.canvas)
        self.object_pointer = ObjectPointer(state, self.canvas)
        self.mode = Choice(_MODES, lambda _: self._on_mode(), "How the stack is shown")
        self.mode.setMinimumContentsLength(15)
        self.slices = NumberSlider(1, 1, tip="Slice: Ctrl+wheel, or Page Up and Page Down")
        self.time = NumberSlider(1, 1, tip="Time point")
        self._depth_row = row(label("Slice", wrap=False), self.slices, stretch=self.slices)
        self._time_row = row(label("Time", wrap=False), self.time, stretch=self.time)
        self._bar = row(self.mode, button("Fit", self.canvas.fit, "Show the whole image (Ctrl+0)"))
        bar = self._bar.layout()
        assert isinstance(bar, QBoxLayout)
        bar.setContentsMargins(8, 0, 8, 4)
        bar.addWidget(self._depth_row, 100)
        bar.addWidget(self._time_row, 100)
        bar.addStretch(1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(self.canvas, 1)
        layout.addWidget(self._bar)

        self._settled = QTimer(self, singleShot=True, interval=100)
        self._settled.timeout.connect(self._refresh)
        self.canvas.camera_moved.connect(self._settled.start)
        self.slices.moved.connect(self._on_sliders)
        self.time.moved.connect(self._on_sliders)
        self.pointer.stepped.connect(self.step)
        self.pointer.drafted.connect(self._show_strokes)
        self.object_pointer.drafted.connect(self._show_strokes)
        self.object_pointer.outlined.connect(self._show_outline)
        state.events.step.connect(self._on_strokes)
        state.events.document.connect(self._refresh)
        state.canvas.events.inspected_filter.connect(self._refresh)
        state.image_changed.connect(self._refresh)
        state.point_changed.connect(self._on_point)
        state.displays_changed.connect(self._show_looks)
        state.painting.strokes_changed.connect(self._on_strokes)
        state.painting.events.classes.connect(self.canvas.show_classes, max_args=1)
        state.canvas.events.overlay.connect(self._show_overlay)
        for signal in (state.canvas.events.opacity, state.canvas.events.overlay_shown):
            signal.connect(self._show_opacity)
        for signal in (
            state.denoising.events.preview,
            state.denoising.events.comparison,
            state.canvas.events.overlay_shown,
            state.canvas.events.visible,
        ):
            signal.connect(self._show_preview)
        for signal in (state.events.step, state.denoising.events.tunes_dictionary):
            signal.connect(self._show_marks)
        self.canvas.show_classes(state.painting.classes)

    def step(self, slices: int) -> None:
        """Move through the slices or, in a movie of flat images, through time."""
        slider = (self.slices if self._depth_row.isVisible() else self.time).slider
        slider.setValue(slider.value() + slices)

    def export_figure(self) -> None:
        if path := dialogs.choose_target(self, "Save the figure", "figure", {".png": "PNG"}):
            state = self._state
            classes = state.sorting.record.classes * (state.step is Step.OBJECTS)
            classes = classes if state.shows_objects else state.painting.classes
            picture = with_legend(self.canvas.snapshot(), classes, self.devicePixelRatio())
            save_in_background(state, self._jobs, path, lambda _: write_picture(path, picture))

    @property
    def _document(self) -> Document | None:
        return self._state.canvas.inspected_filter or self._state.document

    def _on_sliders(self) -> None:
        if document := self._state.document:
            document.frame = self.time.value - 1
            document.point[self.mode.value[0] or 0] = self.slices.value - 1
            self._refresh()

    def _on_mode(self) -> None:
        """Change the kind of view. The new one cuts through the middle of the old."""
        view, document = self.canvas.view, self._state.document
        if view and document and view.image is document.image and view.normal is not None:
            for axis, span in enumerate(self.canvas.visible()):
                if axis != view.normal and span.stop > span.start:
                    document.point[axis] = (span.start + span.stop) // 2
        self._refresh()

    def _on_point(self) -> None:
        """Go to the document's point, and ring it."""
        if document := self._state.document:
            self._mark, self._goal = (document, (document.frame, *document.point)), document.point
            if self._state.shows_objects:  # its outline shows where it is, in any view
                self._mark = None
            else:
                self.mode.setCurrentIndex(0)
            self._wanted = None
            self._refresh()

    def _refresh(self) -> None:
        document, shown = self._document, self.canvas.view
        if document is None:
            self._jobs.cancel("view")
            self.canvas.clear()
            self._wanted = self._state.canvas.view = None
            return
        image = document.image
        stack = image.volume_shape[0] > 1
        if not stack:
            self.mode.setCurrentIndex(0)
        normal, through = _MODES["3D"] if self._state.canvas.inspected_filter else self.mode.value
        self.mode.setVisible(stack and not self._state.canvas.inspected_filter)
        self._depth_row.setVisible(stack and not through)
        self._time_row.setVisible(image.frames > 1)
        self.slices.set_range(1, image.volume_shape[normal or 0])
        self.slices.show_value(document.point[normal or 0] + 1)
        self.time.set_range(1, image.frames)
        self.time.show_value(document.frame + 1)

        same = shown and shown.image is image and shown.normal == normal
        visible = self.canvas.visible() if same else whole(image.volume_shape)
        if normal is None:
            view = View.volume(image, document.frame)
        else:
            depth = None if through else document.point[normal]
            view = View.flat(image, document.frame, normal, depth, visible)
        if view == shown:
            self._state.canvas.visible = visible
        if view != self._wanted:
            self._wanted = view
            self._jobs.submit(
                "view",
                lambda job: read_view(view, image, job.progress),
                lambda pixels: self._show(view, pixels),
                label="Reading the image",
            )

    def _show(self, view: View, pixels: Array) -> None:
        if document := self._document:
            self._pixels = pixels
            self.canvas.show_view(view, pixels, document.displays)
            if self._goal:
                self.canvas.centre_on(self._goal)
                self._goal = None
            self._state.canvas.visible = self.canvas.visible()
            self._state.canvas.view = view
            self._show_marks()
            self._show_preview()

    def _show_marks(self) -> None:
        self._show_strokes()
        self._show_overlay()

    def _show_preview(self) -> None:
        state, view, preview = self._state, self.canvas.view, self._state.denoising.preview
        if not (view and (document := self._document) and view.image is document.image):
            return
        pixels, divider = self._pixels, None
        if preview and preview.view == view and state.canvas.overlay_shown:
            across, seen = view.axes[-1], state.canvas.visible
            middle = (seen[across].start + seen[across].stop) // 2
            column = max(0, (middle - view.starts[across]) // view.steps[across])
            limits = [display.contrast.limits for display in document.displays]
            pixels = comparison_picture(
                pixels, preview.picture, state.denoising.comparison, column, limits
            )
            if state.denoising.comparison is Comparison.HALVES and view.normal is not None:
                ends = np.array([view.starts, view.stops], float)
                ends[:, across] = view.starts[across] + column * view.steps[across]
                divider = ((ends - 0.5) * display_spacing(view.image))[None, :, view.axes]
        if pixels is not self.canvas.pixels:
            self.canvas.show_view(view, pixels, document.displays)
        self.canvas.show_lines(_DIVIDER_COLOUR, divider)

    def _show_looks(self) -> None:
        if self._document:
            self.canvas.show_displays(self._document.displays)
            self._show_preview()

    def _on_strokes(self) -> None:
        self._mark = None
        self._show_strokes()

    def _show_strokes(self, draft: Strokes | None = None) -> None:
        view, document = self.canvas.view, self._state.document
        if view and document and view.image is document.image:
            mark = self._mark[1] if self._mark and self._mark[0] is document else None
            if self._state.shows_denoising:
                picture = None
            elif self._state.shows_objects and draft is None:
                overlay = self._state.canvas.overlay
                picture = overlay.marks if overlay and overlay.view == view else None
            else:
                picture = strokes_picture(view, document.strokes if draft is None else draft, mark)
            self.canvas.show_labels(self.canvas.strokes_layer, picture)

    def _show_overlay(self) -> None:
        state = self._state
        overlay = None if state.shows_denoising else state.canvas.overlay
        overlay = overlay if overlay and overlay.view == self.canvas.view else None
        picture, palette = (overlay.picture, overlay.palette) if overlay else (None, ())
        style = state.canvas.overlay.style if state.canvas.overlay else OverlayStyle.FILLED
        self.canvas.show_overlay(picture, style, shade_of(state, style), palette)
        self.canvas.show_lines(_LINE_COLOUR, overlay.lines if overlay else None)
        self.canvas.show_lines(DOUBT, overlay.guides if overlay else None)
        if state.shows_objects:
            self._show_strokes()
        self._show_opacity()

    def _show_outline(self, corners: Array) -> None:
        if view := self.canvas.view:
            self.canvas.show_lines(DOUBT, path_segments(view, corners.tolist()))

    def _show_opacity(self) -> None:
        # Thin lines need their full colour to be seen.
        full = self._state.canvas.overlay and self._state.canvas.overlay.style in (
            OverlayStyle.OUTLINED,
            OverlayStyle.ERRORS,
        )
        opacity = min(1.0, self._state.canvas.opacity * (2 if full else 1))
        self.canvas.show_opacity(opacity, self._state.canvas.overlay_shown)
