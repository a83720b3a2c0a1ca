"""The tables, linked to the canvas, with a histogram and the Sholl plot."""

from typing import Any

import numpy as np
from PySide6.QtWidgets import QSplitter, QTabWidget

from sepviewer.data.measuring import column_title, format_unit
from sepviewer.gui.base.controls import Choice, button, column, label, row
from sepviewer.gui.base.document import ObjectTool, Selection
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.gui.widgets.plots import Plot
from sepviewer.gui.widgets.table import Table

_NO_MEASURES = {"time_point", "object", "branch", "inside_object", "mask_value"}
_MOST_BINS = 60


class MeasurePanel(QSplitter):
    def __init__(self, state: Workspace, jobs: JobRunner) -> None:
        super().__init__(childrenCollapsible=False)
        self._state, self._jobs = state, jobs
        self.objects, self.branches, self.summary = Table(), Table(), Table()
        self.tables, self.plots = QTabWidget(), QTabWidget()
        for name in ("objects", "branches", "summary"):
            self.tables.addTab(getattr(self, name), name.capitalize())
        self.quantity = Choice({}, lambda _: self._show_histogram(), "What the histogram shows")
        self.histogram = Plot(state, jobs, "Value", "Count", {"Count": "accent #"})
        self.sholl = Plot(state, jobs, "Distance", "Crossings", {"Crossings": "second"})
        self.centre = button(
            "Choose the centre",
            lambda: setattr(state.measuring, "tool", ObjectTool.CENTRE),
            "Then click it in the image. At first it is the thickest place of the longest network.",
        )
        self.centre.setCheckable(True)
        self.plots.addTab(
            column(self.quantity, self.histogram, stretch=self.histogram), "Histogram"
        )
        hint = label("Branches at each distance from the cross", "hint")
        self.plots.addTab(
            column(row(hint, self.centre, stretch=hint), self.sholl, stretch=self.sholl), "Sholl"
        )
        self.addWidget(self.tables)
        self.addWidget(self.plots)
        self.setSizes([620, 380])
        self.objects.picked.connect(lambda row: state.go_to(Selection(row)))
        self.branches.picked.connect(self._on_branch)
        self.tables.currentChanged.connect(self._list_quantities)
        self.plots.currentChanged.connect(self._show_sholl)
        state.measuring.events.measurement.connect(self._refresh)
        state.measuring.events.selection.connect(self._show_selection)
        state.measuring.events.tool.connect(self._show_tool)
        for signal in (state.measuring.events.chosen_centre, state.canvas.events.view):
            signal.connect(self._show_sholl)
        self._asked: object = None

    def _refresh(self) -> None:
        measurement = self._state.measuring.measurement
        hidden = set() if measurement and len(measurement.points) > 1 else {"time_point"}
        hidden |= set() if measurement and len(measurement.points[0].tables) > 1 else {"class"}
        for name in ("objects", "branches", "summary"):
            getattr(self, name).show_frame(measurement and getattr(measurement, name), hidden)
        self._show_selection()
        self._list_quantities()
        self._show_sholl()

    def _show_tool(self) -> None:
        self.centre.setChecked(self._state.measuring.tool is ObjectTool.CENTRE)

    def _show_selection(self) -> None:
        selection = self._state.measuring.selection
        self.objects.select(selection.row if selection else None)
        if not selection or selection.branch is None:
            self.branches.select(None)

    def _on_branch(self, row: int) -> None:
        if measurement := self._state.measuring.measurement:
            frame, number, branch = (
                int(measurement.branches[n].iloc[row]) for n in ("time_point", "object", "branch")
            )
            self._state.go_to(Selection(measurement.row_of(frame, number), branch - 1))

    @property
    def _frame(self) -> Any:
        measurement = self._state.measuring.measurement
        return measurement and (
            measurement.branches
            if self.tables.currentWidget() is self.branches
            else measurement.objects
        )

    def _list_quantities(self) -> None:
        frame, chosen = self._frame, self.quantity.value
        names = [] if frame is None else [n for n in frame if frame[n].dtype.kind in "iuf"]
        self.quantity.set_options({column_title(n): n for n in names if n not in _NO_MEASURES})
        sizes = (n for n in names if n.startswith(("area_", "volume_", "length_")))
        self.quantity.show_value(chosen if chosen in names else next(sizes, None))
        self._show_histogram()

    def _show_histogram(self) -> None:
        name = self.quantity.value
        values = np.asarray(self._frame[name], float) if name else np.empty(0)
        values = values[np.isfinite(values)]
        self.histogram.clear_curves()
        if len(values):
            bins, spread = min(_MOST_BINS, 4 + int(2 * len(values) ** (1 / 3))), np.ptp(values)
            margin = 0 if spread > 1e-9 * abs(values).max() else max(0.5, abs(values[0]) / 20)
            counts, edges = np.histogram(
                values, bins, (values.min() - margin, values.max() + margin)
            )
            self.histogram.rename(column_title(name))
            self.histogram.show_curve("Count", (edges[1:] + edges[:-1]) / 2, counts)

    def _show_sholl(self) -> None:
        state = self._state
        measurement, chosen, frame = (
            state.measuring.measurement,
            state.measuring.chosen_centre,
            state.canvas.view.frame if state.canvas.view else 0,
        )
        wanted = measurement if self.plots.currentIndex() else None, chosen, frame
        if wanted == self._asked:
            return
        self._asked = wanted
        self._jobs.cancel("sholl")
        self.sholl.clear_curves()
        state.measuring.sholl_centre = None
        if not (measurement and wanted[0] and frame < len(measurement.points)):
            return

        def work(_: object) -> tuple[Any, Any]:
            centre = (
                measurement.thickest_place(frame)
                if chosen is None
                else np.multiply(chosen, measurement.scale.voxel)
            )
            return centre / measurement.scale.voxel, measurement.sholl(
                centre.tolist(), time_point=frame
            )

        def done(answer: tuple[Any, Any]) -> None:
            state.measuring.sholl_centre = tuple(answer[0].tolist())
            self.sholl.rename(f"Distance, {format_unit(measurement.scale.unit)}")
            self.sholl.show_curve("Crossings", *answer[1].to_numpy().T)

        self._jobs.submit("sholl", work, done)
