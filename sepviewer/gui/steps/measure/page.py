"""The Measure step: clean-up, corrections by hand, and exports."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QDoubleSpinBox

from sepviewer.data.measuring import Calibration, MeasureSettings, format_number, format_unit
from sepviewer.gui.actions.import_export import IMAGE_KINDS, ImportExport
from sepviewer.gui.actions.saving import save_in_background
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.controls import (
    Choice,
    NumberSlider,
    button,
    checkbox,
    form,
    label,
    menu_button,
    row,
    show_text,
)
from sepviewer.gui.base.document import ObjectTool
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.state.canvas import MOST_BRUSH
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.steps.measure.panel import MeasurePanel
from sepviewer.gui.widgets.mask_source import MaskSource
from sepviewer.gui.widgets.page import Page
from sepviewer.images.files import write_image
from sepviewer.io.tables import table_files
from sepviewer.measuring.result import Measurement

_SWITCHES = {
    "fill_holes": ("Fill holes", "In a stack, only cavities that are closed on every side"),
    "split": ("Split touching objects", "Cut at the necks between rounded parts"),
    "drop_border": ("Drop objects at the border", "Of the image, the stack or the region"),
    "cells": ("Cells within membranes", "Measure the regions that this class encloses"),
}
_TOOLS = {
    ObjectTool.SELECT: ("Select", "Click an object to find its row"),
    ObjectTool.ADD: ("Add", "Paint more of this class. It stays when the model changes."),
    ObjectTool.ERASE: ("Erase", "Erase, or cut an object in two"),
    ObjectTool.DELETE: ("Delete", "Click an object to leave it out"),
    ObjectTool.REGION: ("Draw a region", "Drag round the part to measure, in every slice"),
}


class MeasurePage(Page):
    step, title = Step.MEASURE, "Measure"
    panel_share = 0.38

    def __init__(self, state: Workspace, jobs: JobRunner, results: ImportExport) -> None:
        super().__init__(state, jobs)
        self.panel = self.results = MeasurePanel(state, jobs)
        self.source, self.totals = MaskSource(state, jobs, results), label()
        self._ask_target = results.ask_target
        self.which = Choice(
            {}, partial(setattr, state.measuring, "measured_class"), "The class to clean up"
        )
        self.smallest = _size_box(
            partial(self._set_for_class, "smallest"), "Leave out smaller objects"
        )
        self.spur = _size_box(
            lambda size: self._set(shortest_spur=size), "Prune shorter side branches"
        )
        self.switches = {
            name: checkbox(text, partial(self._set_for_class, name), tip)
            for name, (text, tip) in _SWITCHES.items()
        }
        self.networks = checkbox(
            "Trace centrelines", lambda on: self._set(networks=on), "Lengths and branches"
        )
        self.tools = {
            tool: button(name, partial(self._choose, tool), tip)
            for tool, (name, tip) in _TOOLS.items()
        }
        for widget in self.tools.values():
            widget.setCheckable(True)
        self.brush_size = NumberSlider(1, MOST_BRUSH, " px", "Keys [ and ]")
        self.brush_size.moved.connect(partial(setattr, state.canvas, "brush_size"))
        self.whole = button(
            "Whole image", lambda: state.measuring.correct(region=()), "Forget the region"
        )
        self.undo = button("Undo", state.undo)
        self.clear = button(
            "Clear corrections",
            lambda: state.measuring.correct(painted=None, deleted=()),
            "Of this image",
        )
        self.export = menu_button(
            "Export",
            {
                "Tables…": self._export_tables,
                "Object numbers as an image…": partial(
                    self._export,
                    "objects",
                    IMAGE_KINDS,
                    lambda measurement, path: write_image(path, measurement.labels),
                ),
                "Outlines for ImageJ…": partial(
                    self._export,
                    "outlines",
                    {".zip": "ImageJ ROIs"},
                    lambda measurement, path: measurement.save_rois(path),
                ),
                "Centrelines as SWC…": self._export_swc,
            },
        )
        self.export.setProperty("role", "main")
        self._class_row, self._brush_row = (
            form({"Class": self.which}),
            form({"Brush size": self.brush_size}),
        )
        *tools, region = self.tools.values()
        self.arrange(
            self.source,
            self.totals,
            self._class_row,
            form({"Smallest object": self.smallest}),
            *self.switches.values(),
            self.networks,
            form({"Shortest spur": self.spur}),
            label("Correct by hand", "heading"),
            row(*tools),
            self._brush_row,
            row(region, self.whole),
            row(self.undo, self.clear),
            self.export,
        )
        for signal in (state.changed, state.objects_edited, state.image_changed):
            signal.connect(self._refresh, max_args=0)
        state.measuring.events.measurement.connect(self._show_found)
        self._refresh()

    def _set(self, **changes: Any) -> None:
        state, settings = self.state, self.state.measuring.settings
        if state.document and changes.keys() & {"smallest", "shortest_spur"}:
            settings, changes["size_unit"] = (
                self._shown(),
                Calibration.of(state.document.image).size_unit,
            )
            if changes["size_unit"] != settings.size_unit:  # the others were in another unit
                changes = {"smallest": 0.0, "shortest_spur": 0.0, **changes}
        state.measuring.settings = dataclasses.replace(settings, **changes)

    def _shown(self) -> MeasureSettings:
        """Return the settings in the open image's units, where they can be converted."""
        document, settings = self.state.document, self.state.measuring.settings
        if document and settings.fits(scale := Calibration.of(document.image)):
            return settings.for_scale(scale, document.image.name)
        return settings

    def _set_for_class(self, name: str, value: float) -> None:
        state, each = self.state, getattr(self._shown(), name)
        self._set(
            **{
                name: {
                    **(each if isinstance(each, dict) else {}),
                    state.measuring.measured_class: value,
                }
            }
        )

    def _choose(self, tool: ObjectTool) -> None:
        self.state.measuring.tool = tool
        self._refresh()

    def _show_found(self) -> None:
        if measurement := self.state.measuring.measurement:
            classes = {group.name: group.number for group in measurement.points[0].objects.classes}
            self.which.set_options(classes)
            self.which.show_value(self.state.measuring.measured_class)
            self.state.measuring.measured_class = self.which.value
        show_text(
            self.totals, " ".join([_totals(measurement), *measurement.notes]) if measurement else ""
        )

    def _refresh(self) -> None:
        state, document, settings = self.state, self.state.document, self._shown()
        if state.step is not self.step:
            return
        scale = Calibration.of(document.image) if document else Calibration((1, 1, 1), "px", True)
        units = (settings.size_unit if settings.has_sizes else None) or scale.size_unit
        for box, size, unit in (
            (self.smallest, settings.of_class("smallest", state.measuring.measured_class), units),
            (self.spur, settings.shortest_spur, units[:2]),
        ):
            if (box.value(), box.suffix()) != (size, f" {format_unit(unit)}"):
                with QSignalBlocker(box):
                    box.setSuffix(f" {format_unit(unit)}")
                    box.setValue(size)
        for name, switch in self.switches.items():
            switch.setChecked(bool(settings.of_class(name, state.measuring.measured_class)))
        self.networks.setChecked(settings.networks)
        self.spur.setEnabled(settings.networks)
        for tool, widget in self.tools.items():
            widget.setChecked(tool is state.measuring.tool)
            widget.setEnabled(bool(state.measuring.measurement))
        self._class_row.setVisible(self.which.count() > 1)
        self._brush_row.setVisible(state.measuring.tool.brushes)
        self.brush_size.show_value(state.canvas.brush_size)
        self.whole.setEnabled(bool(document and document.corrections.region))
        self.clear.setEnabled(
            bool(document and dataclasses.replace(document.corrections, region=()))
        )
        self.undo.setEnabled(state.history.can_undo)
        self.export.setEnabled(bool(state.measuring.measurement) and not state.measuring.pending)

    def _export(
        self, what: str, kinds: dict[str, str], write: Callable[[Measurement, Path], object]
    ) -> None:
        if (measurement := self.state.measuring.measurement) and (
            path := self._ask_target(what, kinds)
        ):
            save_in_background(self.state, self.jobs, path, lambda _: write(measurement, path))

    def _export_swc(self) -> None:
        frame = self.state.document.frame if self.state.document else 0
        self._export(
            "centrelines",
            {".swc": "SWC"},
            lambda measurement, path: measurement.save_swc(path, frame),
        )

    def _export_tables(self) -> None:
        kinds = {".xlsx": "Excel workbook", ".csv": "A CSV for each table"}
        if not (measurement := self.state.measuring.measurement) or not (
            path := self._ask_target("measurements", kinds)
        ):
            return
        files = table_files(path, measurement.tables)
        save = partial(
            save_in_background, self.state, self.jobs, files[0], lambda _: measurement.save(path)
        )
        # The chooser asked about the name as typed, not about those made from it.
        if taken := [file.name for file in files if file != path and file.exists()]:
            dialogs.confirm(self, f"Replace {', '.join(taken)}?", save)
        else:
            save()


class _SizeBox(QDoubleSpinBox):
    def textFromValue(self, value: float) -> str:
        return self.locale().toString(value, "g", 10)


def _size_box(action: Callable[[float], object], tip: str) -> QDoubleSpinBox:
    box = _SizeBox(decimals=9, maximum=1e9)
    box.setToolTip(tip)
    box.setKeyboardTracking(False)
    box.setStepType(box.StepType.AdaptiveDecimalStepType)
    box.valueChanged.connect(action)
    return box


def _totals(measurement: Measurement) -> str:
    summary, scale = measurement.summary, measurement.scale
    count, length = summary["count"].sum(), summary.get(f"length_{scale.unit}")
    parts = [f"{count:,} object{'s' * int(count != 1)}"]
    parts.append(
        f"{format_number(summary[scale.size_column].sum())} {format_unit(scale.size_unit)}"
    )
    if length is not None:
        parts.append(f"{format_number(length.sum())} {format_unit(scale.unit)} of centrelines")
    frames = len(measurement.points) - len(measurement.absent)
    return ", ".join(parts) + (f", over {frames} time points." if frames > 1 else ".")
