"""What a napari window's panels share: a workspace, kept in step with that window's layers."""

from typing import Any

import numpy as np
from napari.layers import Image as ImageLayer
from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QApplication, QWidget

from sepviewer.data.arrays import whole
from sepviewer.data.strokes import Strokes
from sepviewer.gui.actions.import_export import ImportExport
from sepviewer.gui.actions.open_images import new_document
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.document import Document, Tool
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.canvas.colours import fixed_colours, overlay_colours
from sepviewer.gui.plugin.layers import (
    STROKES_KEY,
    PaintableStrokes,
    image_of,
    placement_of,
    same_grid,
)
from sepviewer.gui.steps.segment.controller import LiveSegmentation
from sepviewer.images.view import View

_MODES = {Tool.BRUSH: "paint", Tool.ERASER: "erase", Tool.FILL: "fill", Tool.PAN: "pan_zoom"}


class Bridge(QWidget):
    """An unseen child of the napari window, so that it outlives the panels and ends with it.

    `sources` are the image layers being segmented. Each choice of them keeps its own strokes.
    """

    sources_changed = Signal()

    def __init__(self, viewer: Any, window: QWidget) -> None:
        super().__init__(window)
        self.hide()
        self.viewer, self.state, self.jobs = viewer, Workspace(step=Step.SEGMENT), JobRunner(self)
        self.results = ImportExport(self.state, self.jobs, window)
        self._live = LiveSegmentation(self.state, self.jobs, self)
        self.sources: tuple[Any, ...] = ()
        self._documents: dict[tuple[Any, ...], Document] = {}
        self.holders: dict[Step, Any] = {}
        self.strokes_layer: Any = None
        self.overlay_layer: Any = None
        self._rested = QTimer(self, singleShot=True, interval=60)
        self._rested.timeout.connect(self._take_strokes)
        self._moved = QTimer(self, singleShot=True, interval=30)
        self._moved.timeout.connect(self._take_view)
        self._relayered = QTimer(self, singleShot=True)
        self._relayered.timeout.connect(self._on_layers)

        state, jobs = self.state, self.jobs
        jobs.failed.connect(lambda error: dialogs.show_failure(window, error))
        window.destroyed.connect(jobs.shut_down)
        window.destroyed.connect(self.results.shut_down)
        for event in (viewer.layers.events.inserted, viewer.layers.events.removed):
            event.connect(self._note_layers)
        for event in (viewer.dims.events, viewer.scene.camera.events):
            event.connect(self._note_movement)
        viewer.events.theme.connect(self._take_theme)
        for signal in (
            state.painting.events.tool,
            state.painting.events.selected_class,
            state.canvas.events.brush_size,
        ):
            signal.connect(self._show_tool)
        for signal in (state.canvas.events.overlay, state.canvas.events.opacity):
            signal.connect(self._show_overlay)
        for signal in (state.painting.strokes_changed, state.painting.events.classes):
            signal.connect(self._show_strokes)
        state.segmentation.result_changed.connect(self._show_result)
        state.point_changed.connect(self._go_to_point)
        self._take_theme()
        self._on_layers()

    @property
    def choices(self) -> dict[str, tuple[Any, ...]]:
        """Each image layer, and each set of layers that could be the channels of one image."""
        images = [
            layer
            for layer in self.viewer.layers
            if isinstance(layer, ImageLayer) and layer is not self.overlay_layer
        ]
        sets = {tuple(other for other in images if same_grid(layer, other)) for layer in images}
        together = {" + ".join(layer.name for layer in s): s for s in sets if len(s) > 1}
        return {layer.name: (layer,) for layer in images} | dict(sorted(together.items()))

    def choose(self, sources: tuple[Any, ...]) -> None:
        self._take_strokes(now=True)
        self.sources, self.state.document, self.state.canvas.view = sources, None, None
        for layer in (self.strokes_layer, self.overlay_layer):
            if layer is not None and layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        self.strokes_layer = self.overlay_layer = None
        self.sources_changed.emit()
        if sources in self._documents:
            self.jobs.cancel("open")
            self._open(self._documents[sources])
        elif sources:
            self.jobs.submit(
                "open", lambda _: new_document(image_of(sources)), self._open, label="Opening"
            )

    def _open(self, document: Document) -> None:
        state, first = self.state, self.sources[0]
        if self.sources not in self._documents:
            self._documents[self.sources] = document
            sample = first.metadata.get(STROKES_KEY)
            # All strokes train one model, and a sample's must not creep into the user's.
            if sample and not any(other.strokes.blocks for other in state.documents):
                document.strokes = sample.strokes
                state.painting.name_classes(sample.classes)
            state.add_document(document)
            for layer in self.sources:
                for event in (layer.events.data, layer.events.scale, layer.events.units):
                    event.connect(self._on_source_changed)
        state.document = document
        self._show_strokes()
        self._take_view()

    def _on_source_changed(self, event: Any) -> None:
        """Take in new pixels or a new scale. Strokes stay for as long as the size does."""
        for sources, document in list(self._documents.items()):
            if event.source in sources:
                image = image_of(sources)
                fits = image.label_shape == document.strokes.shape
                strokes = document.strokes if fits else Strokes(image.label_shape)
                self.state.replace_image(document, Document(image, strokes, document.displays))
        self.choose(self.sources)

    def _note_layers(self) -> None:
        self._relayered.start()

    def _note_movement(self) -> None:
        self._moved.start()

    def _on_layers(self) -> None:
        layers = self.viewer.layers
        for sources in [s for s in self._documents if not all(layer in layers for layer in s)]:
            self.state.remove_document(self._documents.pop(sources))
        if not (self.sources and all(layer in layers for layer in self.sources)):
            self.choose(next(iter(self.choices.values()), ()))
        self.sources_changed.emit()

    def _take_theme(self) -> None:
        self.state.dark = self.viewer.theme != "light"

    def _take_view(self) -> None:
        """Follow the slice that napari shows or, when it shows a volume, the volume."""
        state, dims = self.state, self.viewer.dims
        if not (self.sources and (document := self._documents.get(self.sources))):
            return
        layer, image = self.sources[0], document.image
        place = np.rint(layer.world_to_data(dims.point)).astype(int)
        place = np.clip((0, 0, *place)[-4:], 0, np.subtract(image.label_shape, 1)).tolist()
        document.frame, *document.point = place
        shown = {axis - dims.ndim + 3 for axis in dims.displayed}
        if not shown <= set(range(max(0, 3 - layer.ndim), 3)) and layer.ndim > 2:
            state.canvas.view = None  # time is on the screen
        elif len(shown) == 3 and layer.ndim > 2:
            state.canvas.visible, state.canvas.view = (
                whole(image.volume_shape),
                View.volume(image, place[0]),
            )
        else:
            normal = min({0, 1, 2} - shown) if layer.ndim > 2 else 0
            state.canvas.visible = self._visible(normal, document)
            state.canvas.view = View.flat(
                image, place[0], normal, place[1 + normal], state.canvas.visible
            )

    def _visible(self, normal: int, document: Document) -> tuple[slice, ...]:
        layer, point = self.sources[0], document.point[normal]
        low, high = ((0, *corner)[-3:] for corner in layer.corner_pixels.tolist())
        factors = (1, *layer.downsample_factors[layer.data_level][: layer.ndim])[-3:]
        return tuple(
            slice(point, point + 1) if axis == normal else slice(int(a * f), int((b + 1) * f))
            for axis, (a, b, f) in enumerate(zip(low, high, factors, strict=True))
        )

    def _go_to_point(self) -> None:
        if document := self.state.document:
            layer, viewer = self.sources[0], self.viewer
            world = layer.data_to_world((document.frame, *document.point)[-layer.ndim :])
            viewer.dims.set_point(range(-layer.ndim, 0), world)
            viewer.scene.camera.center = [viewer.dims.point[axis] for axis in viewer.dims.displayed]

    def _show_strokes(self) -> None:
        if (document := self.state.document) is None or not self.sources:
            return
        layer, colours = self.strokes_layer, fixed_colours(self.state.painting.classes)
        if layer is None or layer not in self.viewer.layers:
            data = PaintableStrokes(document.strokes, self.sources[0].ndim, self._rested.start)
            self.strokes_layer = layer = self.viewer.add_labels(
                data, name="Strokes", colormap=colours, opacity=1, **placement_of(self.sources[0])
            )
            for event in (layer.events.mode, layer.events.selected_label, layer.events.brush_size):
                event.connect(self._take_tool)
            self._show_tool()
        elif not self._rested.isActive():
            layer.data.source, layer.colormap = document.strokes, colours
            layer.refresh()

    def _take_strokes(self, now: bool = False) -> None:
        layer, document = self.strokes_layer, self.state.document
        if not now and QApplication.mouseButtons():  # the stroke goes on
            self._rested.start()
        elif layer is not None and document and (self._rested.isActive() or not now):
            self._rested.stop()
            self.state.painting.paint(document, layer.data.source)

    def _show_tool(self) -> None:
        if (layer := self.strokes_layer) is not None and layer in self.viewer.layers:
            state = self.state
            with layer.events.blocker(self._take_tool):
                wanted = (
                    _MODES[state.painting.tool],
                    state.painting.selected_class,
                    state.canvas.brush_size,
                )
                layer.mode, layer.selected_label, layer.brush_size = wanted
            self.viewer.layers.selection.active = layer

    def _take_tool(self, event: Any) -> None:
        state, layer = self.state, self.strokes_layer
        if event.type == "brush_size":
            state.canvas.brush_size = round(layer.brush_size)
        elif event.type == "mode":
            tools = {mode: tool for tool, mode in _MODES.items()}
            with (
                state.painting.events.tool.blocked()
            ):  # napari pans whenever another layer is chosen
                state.painting.tool = tools.get(str(layer.mode), state.painting.tool)
        elif layer.selected_label in [entry.number for entry in state.painting.classes]:
            state.painting.selected_class = layer.selected_label

    def _show_overlay(self) -> None:
        state, overlay, layer = self.state, self.state.canvas.overlay, self.overlay_layer
        layers = self.viewer.layers
        if layer is not None and layer not in layers:
            layer = None
        if overlay is None or not self.sources:
            if layer is not None:
                layer.data = np.zeros_like(layer.data)
            return
        source, view = self.sources[0], overlay.view
        picture = (
            overlay.picture if view.normal is None else np.expand_dims(overlay.picture, view.normal)
        )
        picture = picture[None].reshape((1, *picture.shape)[-source.ndim :])
        steps, starts = (
            (first, *rest)[-source.ndim :]
            for first, rest in ((1, view.steps), (view.frame, view.starts))
        )
        moved = source.rotate @ (source.scale * starts)
        placement = {"scale": source.scale * steps, "translate": source.translate + moved}
        if layer is None:
            active = layers.selection.active
            layer = self.overlay_layer = ImageLayer(
                picture, name="Overlay", rgb=False, contrast_limits=(0, 255), **placement_of(source)
            )
            layers.insert(max(map(layers.index, self.sources)) + 1, layer)
            layers.selection.active = active
        changes = {"data": picture, "opacity": state.canvas.opacity, **placement}
        for name, value in {**changes, "colormap": overlay_colours(state, overlay.style)}.items():
            setattr(layer, name, value)

    def _show_result(self) -> None:
        if (document := self.state.document) and (result := document.result):
            source = self.sources[0]
            data = np.asarray(result).reshape(result.label_shape[-source.ndim :])
            colours = fixed_colours([c for c in result.classes if c.number != result.background])
            self.viewer.add_labels(
                data, name=f"{source.name} classes", colormap=colours, **placement_of(source)
            )
