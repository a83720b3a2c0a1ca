"""Draws the objects of the view: by their numbers in Measure, and by their classes in Objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QObject

from sepviewer.data.arrays import Array
from sepviewer.data.image import PixelClass
from sepviewer.data.object_classes import Example
from sepviewer.gui.base.document import Overlay, Selection
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.images.brush import MARK
from sepviewer.images.view import View
from sepviewer.measuring import overlay as views
from sepviewer.measuring.labelling import FrameObjects
from sepviewer.measuring.result import Measurement
from sepviewer.object_classes.examples import example_rows
from sepviewer.segmentation.overlay import OverlayStyle

_SHADES = tuple(PixelClass.numbered(number) for number in range(1, 9))
_UNSORTED = PixelClass(MARK - 1, "Not sorted", "#9a9a9a")
_CROSS = np.array([(-1, 0), (1, 0), (0, 0), (0, -1), (0, 1), (0, 0)])


class ObjectOverlay(QObject):
    def __init__(self, state: Workspace, jobs: JobRunner, parent: QObject) -> None:
        super().__init__(parent)
        self._state, self._jobs = state, jobs
        self._numbers: tuple[object, Array] | None = None
        for signal in (
            state.events.step,
            state.canvas.events.view,
            state.measuring.events.preview,
            state.measuring.events.measurement,
            state.measuring.events.selection,
            state.measuring.events.sholl_centre,
        ):
            signal.connect(self._render)
        state.objects_edited.connect(self._render)

    def _render(self) -> None:
        state = self._state
        if not state.shows_objects:
            return
        if (scene := _scene_of(state)) is None:
            self._jobs.cancel("overlay")
            state.canvas.overlay = None
            return

        def work(job: Job) -> Overlay:
            # Overlay jobs run one at a time, so this needs no lock.
            key = scene.view, scene.objects
            if not self._numbers or self._numbers[0] != key:
                self._numbers = key, views.object_picture(*key, job.progress)
            return scene.overlay(self._numbers[1])

        self._jobs.submit(
            "overlay", work, lambda overlay: setattr(state.canvas, "overlay", overlay)
        )


@dataclass(frozen=True, eq=False)
class _Scene:
    """`measurement` is None for a preview, and `object_classes` is empty in Measure."""

    view: View
    objects: FrameObjects
    measurement: Measurement | None
    object_classes: tuple[PixelClass, ...]
    examples: tuple[Example, ...]
    region: Sequence[Sequence[float]]
    selection: Selection | None
    centre: tuple[float, ...] | None

    def overlay(self, numbers: Array) -> Overlay:
        view, measurement, selection = self.view, self.measurement, self.selection
        colours, chosen = self._colours()
        lines, guides = None, [views.path_segments(view, self.region, view.starts[0])]
        if measurement and selection and measurement.object_in(selection.row)[0] == view.frame:
            if selection.branch is None:
                chosen[measurement.object_in(selection.row)[1]] = True
            else:
                network = measurement.points[view.frame].network
                guides.append(views.line_segments(view, network, selection.branch))
        if measurement and not self.object_classes:
            lines = views.line_segments(view, measurement.points[view.frame].network)
        if self.centre and not self.object_classes:
            cross = self.centre[1:] + max(3, max(view.shape) * max(view.steps) / 80) * _CROSS
            guides.append(views.path_segments(view, cross, self.centre[0]))
        marks = np.uint8(MARK) * views.outline_objects(numbers, chosen) if chosen.any() else None
        palette = (*self.object_classes, _UNSORTED) if self.object_classes else _SHADES
        drawn = numbers, marks, lines, np.concatenate(guides)
        return Overlay(
            view, colours[numbers], OverlayStyle.FILLED, palette, *drawn, bool(measurement)
        )

    def _colours(self) -> tuple[Array, Array]:
        """Return, by object number, its entry of the palette, and whether it is an example."""
        count, measurement = self.objects.count, self.measurement
        colours = np.append(0, 1 + np.arange(count) % len(_SHADES)).astype(np.uint8)
        is_example = np.zeros(count + 1, bool)
        if self.object_classes:
            colours[1:] = _UNSORTED.number
        if self.object_classes and measurement:
            first = measurement.row_of(self.view.frame, 1)
            for entry in self.object_classes if measurement.object_classes else ():
                names = measurement.objects["object_class"].iloc[first : first + count]
                colours[1:][(names == entry.name).to_numpy(bool)] = entry.number
            for row, example in zip(
                example_rows(measurement, self.examples), self.examples, strict=True
            ):
                if first <= row < first + count:
                    colours[row - first + 1], is_example[row - first + 1] = example.number, True
        return colours, is_example


def _scene_of(state: Workspace) -> _Scene | None:
    view, document, measurement, objects = (
        state.canvas.view,
        state.document,
        state.measuring.measurement,
        state.measuring.preview,
    )
    if not (view and document and view.image is document.image):
        return None
    if objects and objects.frame == view.frame:
        measurement = None
    elif measurement and view.frame < len(measurement.points):
        objects = measurement.points[view.frame].objects
    else:
        return None
    object_classes = state.sorting.record.classes * (state.step is Step.OBJECTS)
    marked = (
        document.examples,
        document.corrections.region,
        state.measuring.selection,
        state.measuring.sholl_centre,
    )
    return (
        _Scene(view, objects, measurement, object_classes, *marked)
        if objects.shape == view.image.volume_shape
        else None
    )
