"""The Segment step: classes, painting, the overlay, and the result."""

from functools import partial

from PySide6.QtWidgets import QStackedWidget, QWidget

from sepviewer.data.errors import ChannelNamesError, VoxelSizeError
from sepviewer.data.strokes import Corner
from sepviewer.gui.actions.import_export import ImportExport
from sepviewer.gui.base.controls import (
    Choice,
    NumberSlider,
    button,
    checkbox,
    form,
    label,
    row,
    show_text,
)
from sepviewer.gui.base.document import Tool
from sepviewer.gui.base.jobs import JobRunner
from sepviewer.gui.base.state.canvas import MOST_BRUSH
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.steps.segment.feature_form import FeatureForm
from sepviewer.gui.steps.segment.quality_panel import QualityPanel
from sepviewer.gui.steps.segment.refine_panel import RefinePanel
from sepviewer.gui.widgets.class_list import ClassList, PixelClasses
from sepviewer.gui.widgets.page import Page
from sepviewer.segmentation.active_learning import least_certain
from sepviewer.segmentation.model import Model
from sepviewer.segmentation.overlay import OverlayStyle
from sepviewer.segmentation.prediction import Predictor

_TOOLS = {
    Tool.BRUSH: ("Brush", "Paint with the chosen class (B)"),
    Tool.ERASER: ("Eraser", "Erase strokes (E)"),
    Tool.FILL: ("Fill", "Fill a shape that strokes enclose, or give a stroke this class (F)"),
    Tool.PAN: ("Move", "Drag the image (M). The right button does so with any tool."),
}
_LOG_ODDS_A_STEP = 0.1


class SegmentPage(Page):
    step, title = Step.SEGMENT, "Segment"
    panel_share = 0.34

    def __init__(self, state: Workspace, jobs: JobRunner, results: ImportExport) -> None:
        super().__init__(state, jobs)
        self._offered: list[Corner] = []
        self.classes, self.features = ClassList(PixelClasses(state)), FeatureForm(state)
        self.quality, self.refining = QualityPanel(state, jobs, results), RefinePanel(state, jobs)
        self.panel = self._panels = QStackedWidget()
        for panel in (self.quality, self.refining):
            self._panels.addWidget(panel)
            panel.closed.connect(lambda: self._open(None))
        self.panel_open = False
        self.remembered = {"refining time": self.refining.time}
        self.tools = {
            tool: button(name, partial(self._choose, tool), tip)
            for tool, (name, tip) in _TOOLS.items()
        }
        self.brush_size = NumberSlider(1, MOST_BRUSH, " px", "Keys [ and ]")
        self.undo, self.redo = button("Undo", state.undo), button("Redo", state.redo)
        self.overlay = Choice(
            {style.value: style for style in OverlayStyle},
            partial(setattr, state.canvas, "style"),
            "Hold H to hide the overlay. Probability is that of the chosen class.",
        )
        self.opacity = NumberSlider(0, 100, " %", "How strongly the overlay covers the image")
        self.sensitivity = NumberSlider(
            -100, 100, tip="Higher finds more of the chosen class. It is saved in the model."
        )
        self.where = button(
            "Show me where to paint", self.show_where, "The least certain place (N)"
        )
        self.check = button("Quality", lambda: self._toggle(self.quality))
        self.refine = button(
            "Refine…",
            lambda: self._toggle(self.refining),
            "Spend a minute or more on a better model",
        )
        self.advice = label(role="advice")
        self.ignore = checkbox(
            "Ignore the voxel size",
            state.segmentation.set_ignore_voxel_size,
            "Take images pixel for pixel, without resampling to the model's voxel size.",
        )
        self.ignore_names = checkbox(
            "Ignore the channel names",
            lambda on: state.segmentation.configure(ignore_channel_names=on),
            "Take every image's channels in their order, whatever they are called.",
        )
        self.segment = button("Segment everything", results.segment_everything, role="main")
        self.export = button("Export…", results.export, "Save the class numbers, calibrated")
        self.save_model = button("Save model…", results.save_model)
        for widget in (*self.tools.values(), self.check, self.refine):
            widget.setCheckable(True)
        sliders = {"Opacity": self.opacity, "Sensitivity": self.sensitivity}
        self.arrange(
            self.classes,
            row(*self.tools.values()),
            row(self.undo, self.redo),
            form({"Brush size": self.brush_size, "Overlay": self.overlay, **sliders}),
            self.where,
            row(self.check, self.refine),
            self.segment,
            row(self.export, self.save_model),
            self.advice,
            self.ignore,
            self.ignore_names,
            self.features,
        )
        self.brush_size.moved.connect(partial(setattr, state.canvas, "brush_size"))
        self.opacity.moved.connect(lambda percent: setattr(state.canvas, "opacity", percent / 100))
        self.sensitivity.moved.connect(
            lambda steps: state.segmentation.set_sensitivity(
                state.painting.selected_class, steps * _LOG_ODDS_A_STEP
            )
        )
        state.segmentation.truth_changed.connect(lambda: self._open(self.quality))
        for signal in (state.changed, state.painting.strokes_changed):
            signal.connect(self._refresh, max_args=0)
        self._refresh()

    def show_where(self) -> None:
        state = self.state
        if (document := state.document) is None:
            return

        def go(place: Corner) -> None:
            self._offered.append(place)
            if state.document is document:
                document.frame, document.point = place[0], list(place[1:])
                state.point_changed.emit()

        def start(model: Model) -> None:
            record = model.record
            image, strokes, offered = document.image, document.strokes, list(self._offered)
            self.jobs.submit(
                "where",
                lambda job: least_certain(Predictor(record, image), strokes, offered, job.progress),
                go,
                label="Looking for the least certain place",
            )

        state.segmentation.with_model(start)

    def _toggle(self, panel: QWidget) -> None:
        self._open(None if self.panel_open and self._panels.currentWidget() is panel else panel)

    def _open(self, panel: QWidget | None) -> None:
        self.panel_open = panel is not None
        self._panels.setCurrentWidget(panel or self.quality)
        self.check.setChecked(panel is self.quality)
        self.refine.setChecked(panel is self.refining)
        self.panel_changed.emit()

    def _choose(self, tool: Tool) -> None:
        self.state.painting.tool = tool
        self._refresh()

    def _refresh(self) -> None:
        state, model = self.state, self.state.segmentation.model
        for tool, widget in self.tools.items():
            widget.setChecked(tool is state.painting.tool)
        self.brush_size.show_value(state.canvas.brush_size)
        self.overlay.show_value(state.canvas.style)
        self.opacity.show_value(round(100 * state.canvas.opacity))
        steps = (
            state.segmentation.sensitivity.get(state.painting.selected_class, 0) / _LOG_ODDS_A_STEP
        )
        self.sensitivity.show_value(round(steps))
        self.sensitivity.setEnabled(
            bool(model and state.painting.selected_class in model.sensitivity)
        )
        self.undo.setEnabled(state.history.can_undo)
        self.redo.setEnabled(state.history.can_redo)
        show_text(self.advice, self._advice())
        self.ignore.setVisible(
            state.segmentation.refusal is VoxelSizeError or state.segmentation.ignore_voxel_size
        )
        self.ignore.setChecked(state.segmentation.ignore_voxel_size)
        by_position = state.segmentation.settings.ignore_channel_names
        self.ignore_names.setVisible(state.segmentation.refusal is ChannelNamesError or by_position)
        self.ignore_names.setChecked(by_position)
        for widget in (self.where, self.segment, self.export, self.save_model):
            widget.setEnabled(bool(model and state.document))

    def _advice(self) -> str:
        state = self.state
        if state.document is None:
            return "Open an image first."
        if state.canvas.style is OverlayStyle.ERRORS and not state.segmentation.advice:
            legend = "Cyan is missed, and magenta is marked wrongly."
            return legend if state.document.truth else "Errors need a truth mask: see Quality."
        seen_through = state.canvas.view and not state.canvas.view.is_slice
        return state.segmentation.advice or "To paint, go back to slices." * bool(seen_through)
