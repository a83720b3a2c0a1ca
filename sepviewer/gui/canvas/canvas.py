"""The embedded napari canvas. Its layers hold only the small arrays of the current view."""

import importlib
from collections.abc import Sequence
from typing import Any

import napari
import numpy as np
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QImage, QResizeEvent
from PySide6.QtOpenGLWidgets import QOpenGLWidget
from PySide6.QtWidgets import QVBoxLayout, QWidget

from sepviewer.data.arrays import Array, Box, box_between
from sepviewer.data.image import PixelClass
from sepviewer.gui.base.document import ChannelDisplay
from sepviewer.gui.canvas.colours import ERROR_CLASSES, class_colours, fading
from sepviewer.images.view import View, display_spacing
from sepviewer.segmentation.overlay import OverlayStyle

_LEAST_MAGNIFICATION = 2.5
_LINE_PIXELS = 2


def import_napari() -> Any:
    """Import napari. That takes over a second, and may be done by a worker, since it makes no Qt
    object.
    """
    return importlib.import_module("napari.qt")


class Canvas(QWidget):
    """Shows a view's pixels, overlay and strokes, and maps between the screen and voxels."""

    camera_moved = Signal()
    started = Signal()

    def __init__(self) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.ClickFocus)
        self.viewer: Any = None
        # Qt closes and reopens a window that gains its first OpenGL widget, so one stands in.
        self.surface = QOpenGLWidget()
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addWidget(self.surface)
        self.view: View | None = None
        self.pixels: Array = np.empty(0)
        self._channels: list[Any] = []
        self.overlay_layer: Any = None
        self.strokes_layer: Any = None
        self.shade_layer: Any = None
        self._shade_colour = ""
        self._palette: Sequence[PixelClass] = ()
        self.lines: dict[str, Any] = {}
        self._fitted = True
        self._colours: Sequence[PixelClass] = ()

    def start(self) -> None:
        """Embed napari. It takes longer than the rest of the window, which need not wait for it."""
        if self.viewer is not None:
            return
        import_napari().get_qapp()
        self.viewer = napari.components.ViewerModel()
        self._qt_viewer = import_napari().QtViewer(self.viewer)
        # Drops and keys go to our window: napari's own would add layers or turn the axes.
        self._qt_viewer.setAcceptDrops(False)
        self._qt_viewer.dims.hide()
        self.viewer.mouse_wheel_callbacks.clear()
        bar = self.viewer.canvas.overlays.scale_bar
        bar.visible = bar.box = True
        self._camera = self.viewer.scene.camera
        for event in (self._camera.events.center, self._camera.events.zoom):
            event.connect(self._on_camera)
        self._layout.replaceWidget(self.surface, self._qt_viewer)
        self.surface.deleteLater()
        self.surface = self._qt_viewer.canvas.native
        for widget in (self._qt_viewer, *self._qt_viewer.findChildren(QWidget)):
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._qt_viewer.show()
        self._layout.activate()
        self.started.emit()

    def show_view(self, view: View, pixels: Array, displays: Sequence[ChannelDisplay]) -> None:
        """Show (C, …) pixels; the overlay and the strokes are for the caller to renew."""
        self.start()
        old, self.view, self.pixels = self.view, view, pixels
        sizes = np.array(display_spacing(view.image))
        placement = {
            "scale": tuple((sizes * view.steps)[view.axes]),
            "translate": tuple((sizes * view.starts)[view.axes]),
        }
        if old and old.image is view.image and old.normal == view.normal:
            for layer, channel in zip(self._channels, pixels, strict=False):
                layer.data = channel
            for layer in self.viewer.layers:
                for name, value in placement.items():
                    if tuple(getattr(layer, name)) != value:
                        setattr(layer, name, value)
            return
        self.viewer.layers.clear()
        # With its first layer napari asks OpenGL for its limits, in whichever context is current.
        if not self.surface.isValid():
            self.surface.grabFramebuffer()  # makes the context, if nothing has been drawn yet
        self.surface.makeCurrent()
        self.shade_layer, self._palette = None, ()
        self.viewer.dims.ndisplay = len(view.axes)
        common = {**placement, "units": ["µm" if view.image.spacing[2] else "px"] * len(view.axes)}
        self._channels = [
            self.viewer.add_image(
                channel,
                rgb=False,
                colormap=display.colour,
                contrast_limits=display.contrast.limits,
                visible=display.visible,
                blending="additive",
                **common,
            )
            for channel, display in zip(pixels, displays, strict=False)
        ]
        blank = np.zeros(view.shape, np.uint8)
        self.overlay_layer, self.strokes_layer = (
            self.viewer.add_labels(
                blank, colormap=class_colours(self._colours), opacity=1, **common
            )
            for _ in range(2)
        )
        self.viewer.layers.selection.clear()
        self.fit()

    def clear(self) -> None:
        if self.viewer is not None:
            self.viewer.layers.clear()
        self.view, self._channels, self.overlay_layer, self.strokes_layer = None, [], None, None
        self.shade_layer = None

    def show_displays(self, displays: Sequence[ChannelDisplay]) -> None:
        for layer, display in zip(self._channels, displays, strict=False):
            if tuple(layer.contrast_limits) != display.contrast.limits:
                layer.contrast_limits = display.contrast.limits
            layer.visible = display.visible

    def show_classes(self, classes: Sequence[PixelClass]) -> None:
        self._colours = classes
        if self.view:
            self.overlay_layer.colormap = class_colours(self._palette or classes)
            self.strokes_layer.colormap = class_colours(classes)

    def show_overlay(
        self,
        picture: Array | None,
        style: OverlayStyle,
        colour: str,
        palette: Sequence[PixelClass] = (),
    ) -> None:
        """Show labels, perhaps in a `palette`, or, in a shaded style, strengths in one `colour`."""
        if self.view is None:
            return
        palette = ERROR_CLASSES if style is OverlayStyle.ERRORS else palette
        if self._palette != palette:
            self._palette = palette
            self.show_classes(self._colours)
        self.show_labels(self.overlay_layer, None if style.is_shaded else picture)
        if style.is_shaded and picture is not None and self.shade_layer is None:
            like, self._shade_colour = self.overlay_layer, ""
            placement = {name: getattr(like, name) for name in ("scale", "translate", "units")}
            self.shade_layer = self.viewer.add_image(
                picture,
                rgb=False,
                contrast_limits=(0, 255),
                blending="translucent_no_depth",
                **placement,
            )
            self.viewer.layers.move(len(self.viewer.layers) - 1, len(self._channels))
            self.viewer.layers.selection.clear()
        if self.shade_layer is not None:
            self.show_labels(self.shade_layer, picture if style.is_shaded else None)
            if colour != self._shade_colour:
                self._shade_colour = colour
                self.shade_layer.colormap = fading(colour)

    def show_opacity(self, opacity: float, shown: bool) -> None:
        for line in self.lines.values():
            line.visible = shown
        for layer in (self.overlay_layer, self.shade_layer):
            if layer is not None and (layer.opacity, layer.visible) != (opacity, shown):
                layer.opacity, layer.visible = opacity, shown

    def show_labels(self, layer: Any, picture: Array | None) -> None:
        if self.view and (
            picture is not None or layer.data.any() or layer.data.shape != self.view.shape
        ):
            layer.data = np.zeros(self.view.shape, np.uint8) if picture is None else picture

    def show_lines(self, colour: str, segments: Array | None) -> None:
        """Draw (n, 2, axes) segments, in the canvas's units, on top of everything."""
        if old := self.lines.pop(colour, None):
            old.parent = None
        if segments is not None and len(segments):
            from vispy.scene.visuals import Line

            # Not a Vectors layer, which takes half a second for 100,000 and scales its width.
            ends = np.ascontiguousarray(
                segments.reshape(2 * len(segments), -1)[:, ::-1], np.float32
            )
            scene = self._qt_viewer.canvas.view.scene
            line = self.lines[colour] = Line(ends, colour, _LINE_PIXELS, "segments", parent=scene)
            line.order = 1000 + len(self.lines)
            line.set_gl_state("translucent", depth_test=False)

    def snapshot(self) -> QImage:
        picture: QImage = self._qt_viewer.canvas.screenshot()
        return picture

    def fit(self) -> None:
        if self.view is None:
            return
        if self.view.normal is None:
            self._camera.angles = (0, -15, 25)
            self.viewer.fit_to_view()
            self._fitted = False
            return
        sizes = np.array(display_spacing(self.view.image))[self.view.axes]
        extent = np.array(self.view.image.volume_shape)[self.view.axes] * sizes
        self._camera.center = (0, *((extent - sizes) / 2))
        self._camera.zoom = 0.97 * float(np.min(self._size() / extent))
        self._fitted = True

    def keep_camera(self) -> None:
        """Stop fitting the image when the canvas is resized, since the user has moved it."""
        self._fitted = False

    def pan(self, by: QPointF) -> None:
        shift = np.array([0, by.y(), by.x()]) / self._camera.zoom
        self._camera.center = tuple(self._camera.center - shift)

    def centre_on(self, voxel: Sequence[float]) -> None:
        """Bring a voxel to the middle, large enough to paint."""
        if self.view:
            world = np.multiply(voxel, display_spacing(self.view.image))[self.view.axes]
            self._camera.center = (0, *world)[-3:]
            self._camera.zoom *= max(1, _LEAST_MAGNIFICATION / self.magnification)
            self.keep_camera()

    @property
    def magnification(self) -> float:
        """Screen pixels to one of the slice's finer pixels."""
        if self.view is None:
            return 1.0
        return self._camera.zoom * min(np.array(display_spacing(self.view.image))[self.view.axes])

    def voxel_at(self, position: QPointF) -> Array:
        """Return the (z, y, x) position, in voxels, under a point of a flat view's surface."""
        assert self.view
        offset = (np.array([position.y(), position.x()]) - self._size() / 2) / self._camera.zoom
        voxel, axes = np.array(self.view.starts, float), self.view.axes
        voxel[axes] = (offset + self._camera.center[1:]) / np.array(
            display_spacing(self.view.image)
        )[axes]
        return voxel

    def visible(self) -> Box:
        """Return the part of the image that is on the screen."""
        assert self.view
        if self.view.normal is None:
            return box_between(self.view.starts, self.view.stops)
        first = np.floor(self.voxel_at(QPointF(0, 0)) + 0.5)
        last = np.ceil(self.voxel_at(QPointF(self.surface.width(), self.surface.height())) + 0.5)
        last[self.view.normal] = self.view.stops[self.view.normal]
        bounds = np.clip([first, last], 0, self.view.image.volume_shape).astype(int).tolist()
        return tuple(map(slice, *bounds, strict=True))

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._fitted:
            self.fit()

    def _size(self) -> Array:
        return np.maximum([self.surface.height(), self.surface.width()], 1)

    def _on_camera(self) -> None:
        self.camera_moved.emit()
