"""The Images step: what is open, its axes and voxel size, and how its channels look."""

import dataclasses
import itertools
from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QLineEdit, QListWidget, QVBoxLayout, QWidget
from superqt import QDoubleRangeSlider

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, describe_interval
from sepviewer.gui.actions.open_images import new_document, open_grouped, open_images
from sepviewer.gui.actions.projects import Projects
from sepviewer.gui.base import controls, dialogs
from sepviewer.gui.base.controls import Choice, button, checkbox, column, form, label, row
from sepviewer.gui.base.document import ChannelDisplay, Document
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.widgets.page import Page
from sepviewer.images.files import axes_of, opened_from, with_axes, with_spacing
from sepviewer.images.labels import carry_edits, carry_strokes
from sepviewer.info import describe_size
from sepviewer.io.images.calibration import typed_seconds

_AXIS_NAMES = {"T": "time", "C": "channels", "Z": "slices"}
_SLIDER_STEPS = 1000


def _listed(image: Image) -> str:
    return f"{image.name}, series {image.series}" if image.series else image.name


class ImagesPage(Page):
    step, title = Step.IMAGES, "Images"

    def __init__(self, state: Workspace, jobs: JobRunner, projects: Projects) -> None:
        super().__init__(state, jobs)
        self.open_button = button(
            "Open images…",
            lambda: open_images(state, jobs, dialogs.choose_images(self)),
            role="main",
        )
        self.list = QListWidget()
        self.list.setFixedHeight(100)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.close_button = button("Close this image", self._close)
        self.summary, self.notes = label(role="hint"), label(role="advice")
        self.axes = Choice({}, self._set_axes, "What the file's pages are")
        self.series = Choice({}, self._open_series, "Open another of the file's images")
        self._series_row = form({"Series": self.series})
        self.sizes = [QLineEdit(placeholderText="?") for _ in "zyx"]
        self._axes_row = form({"Pages are": self.axes})
        self.interval = QLineEdit(placeholderText="as in 5 min")
        self.interval.editingFinished.connect(self._set_interval)
        self._interval_row = form({"Time between frames": self.interval})
        self._channels = QVBoxLayout(channels := QWidget())
        self._channels.setContentsMargins(0, 0, 0, 0)
        self._captions = captions = [label(axis, wrap=False) for axis in "zyx"]
        self._details = column(
            self.list,
            self.summary,
            self.notes,
            self._series_row,
            self._axes_row,
            label("Voxel size, µm", "heading"),
            row(*itertools.chain(*list(zip(captions, self.sizes, strict=True))[::-1])),
            self._interval_row,
            label("Contrast", "heading"),
            channels,
            self.close_button,
        )
        self._empty = label("Nothing is open yet.", "hint")
        self.missing, self.relink = label(role="advice"), button("Relink…", projects.relink)
        self.arrange(self.open_button, self.missing, self.relink, self._empty, self._details)
        state.events.missing.connect(self._refresh)

        self.list.currentRowChanged.connect(self._choose)
        for field in self.sizes:
            field.editingFinished.connect(self._set_spacing)
        for signal in (state.events.documents, state.events.document, state.image_changed):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        documents, document = self.state.documents, self.state.document
        self._details.setVisible(document is not None)
        self._empty.setVisible(document is None)
        names = ", ".join(entry.name for entry in self.state.missing[:8])
        advice = f"Moved or changed: {names}. The strokes are kept; find the files to use them."
        controls.show_text(self.missing, names and advice)
        self.relink.setVisible(bool(names))
        controls.clear(self._channels)
        if document is None or document not in documents:
            return
        with QSignalBlocker(self.list):
            self.list.clear()
            self.list.addItems([_listed(entry.image) for entry in documents])
            self.list.setCurrentRow(documents.index(document))
        image = document.image
        unit = "" if image.spacing[2] else ". It has no voxel size, so sizes are in pixels."
        self.summary.setText(describe_size(image) + unit)
        controls.show_text(self.notes, " ".join(image.notes))
        count = image.series_count
        self.series.set_options({f"{n} (of 0 to {count - 1})": n for n in range(count)})
        self.series.show_value(image.series)
        self._series_row.setVisible(count > 1)
        own = axes_of(image)[:-2]
        orders = map("".join, itertools.permutations("TCZ", len(own)))
        self.axes.set_options({", ".join(map(_AXIS_NAMES.__getitem__, o)): o for o in orders})
        self.axes.show_value(own)
        self._axes_row.setVisible(bool(own))
        for field, size in zip(self.sizes, image.spacing, strict=True):
            field.setText(f"{size:.6g}" if size else "")
            field.setCursorPosition(0)
        for widget in (self._captions[0], self.sizes[0]):
            widget.setVisible(image.volume_shape[0] > 1)
        self.interval.setText(describe_interval(image.interval) if image.interval else "")
        self._interval_row.setVisible(image.frames > 1)
        for channel, display in enumerate(document.displays):
            self._channels.addWidget(self._channel_row(channel, display))

    def _channel_row(self, channel: int, display: ChannelDisplay) -> QWidget:
        shown = checkbox(display.name[:24], lambda on: self.state.set_display(channel, visible=on))
        shown.setChecked(display.visible)
        low, high = display.contrast.extent
        slider, numbers = (
            QDoubleRangeSlider(Qt.Orientation.Horizontal),
            label(role="hint", wrap=False),
        )
        slider.setRange(0, _SLIDER_STEPS)
        slider.setValue([_SLIDER_STEPS * (v - low) / (high - low) for v in display.contrast.limits])
        numbers.setText("{:.5g} to {:.5g}".format(*display.contrast.limits))

        def moved(ends: tuple[float, float]) -> None:
            first, last = (low + (high - low) * end / _SLIDER_STEPS for end in ends)
            if first < last:
                numbers.setText(f"{first:.5g} to {last:.5g}")
                contrast = dataclasses.replace(display.contrast, limits=(first, last))
                self.state.set_display(channel, contrast=contrast)

        slider.valueChanged.connect(moved)
        return column(row(shown, numbers, stretch=shown), slider)

    def _choose(self, index: int) -> None:
        if index >= 0:
            self.state.document = self.state.documents[index]

    def _open_series(self, series: int) -> None:
        if (document := self.state.document) and document.image.source:
            open_grouped(self.state, self.jobs, [opened_from(document.image)], series)

    def _close(self) -> None:
        if (document := self.state.document) is None:
            return
        if document.strokes.blocks or document.corrections or document.examples:
            question = f"Close {document.image.name} and discard its strokes and corrections?"
            dialogs.confirm(self, question, lambda: self.state.remove_document(document))
        else:
            self.state.remove_document(document)

    def _set_axes(self, axes: str) -> None:
        self._correct(lambda image: with_axes(image, axes))

    def _set_spacing(self) -> None:
        if not self.state.document or not any(field.isModified() for field in self.sizes):
            return
        spacing = list(self.state.document.image.spacing)
        square = spacing[1] == spacing[2] and not self.sizes[1].isModified()
        for axis, field in enumerate(self.sizes):
            if field.isModified():
                field.setModified(False)
                text = field.text().strip().replace(",", ".")
                try:
                    spacing[axis] = float(text) if text else None
                except ValueError:
                    self._refuse(SepviewerError(f"A voxel size is a number, not “{text}”."))
                    return
        spacing[1] = spacing[2] if square else spacing[1]
        self._correct(lambda image: with_spacing(image, spacing))

    def _set_interval(self) -> None:
        if self.interval.isModified():
            self.interval.setModified(False)
            text = self.interval.text()
            self._correct(lambda image: dataclasses.replace(image, interval=typed_seconds(text)))

    def _correct(self, change: Callable[[Image], Image]) -> None:
        if (document := self.state.document) is None:
            return

        def done(fresh: Document) -> None:
            try:  # here, so that a stroke painted meanwhile is carried too
                fresh.strokes = carry_strokes(document.strokes, fresh.image)
                work = document.corrections, document.examples
                fresh.corrections, fresh.examples = carry_edits(*work, document.image, fresh.image)
            except SepviewerError as error:
                self._refuse(error)
                return
            self.state.replace_image(document, fresh)

        try:
            image = change(document.image)
        except SepviewerError as error:
            self._refuse(error)
            return
        if image.data is document.image.data:
            done(Document(image, document.strokes, document.displays))
        else:
            self.jobs.submit("correct", lambda _: new_document(image), done, failed=self._refuse)

    def _refuse(self, error: Exception) -> None:
        self._refresh()
        self.jobs.failed.emit(error)
