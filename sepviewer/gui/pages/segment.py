"""The Segment step: classes, painting, the overlay, and the result."""

from functools import partial

from sepviewer.gui.jobs import JobRunner
from sepviewer.gui.results import Results
from sepviewer.gui.state import Tool, Workspace
from sepviewer.gui.views.class_list import ClassList
from sepviewer.gui.views.controls import (
    Fold,
    NumberSlider,
    button,
    checkbox,
    form,
    label,
    row,
    show_text,
)
from sepviewer.gui.views.page import Page

_TOOLS = {
    Tool.BRUSH: ("Brush", "Paint with the chosen class (B)"),
    Tool.ERASER: ("Eraser", "Erase strokes (E)"),
    Tool.PAN: ("Move", "Drag the image (M). The right button does so with any tool."),
}


class SegmentPage(Page):
    title = "Segment"

    def __init__(self, state: Workspace, jobs: JobRunner, results: Results) -> None:
        super().__init__(state, jobs)
        self.classes = ClassList(state)
        self.tools = {
            tool: button(name, partial(self._choose, tool), tip)
            for tool, (name, tip) in _TOOLS.items()
        }
        for widget in self.tools.values():
            widget.setCheckable(True)
        self.brush_size = NumberSlider(1, 60, " px", "Keys [ and ]")
        self.opacity = NumberSlider(0, 100, " %", "How strongly the overlay covers the image")
        self.undo, self.redo = button("Undo", state.undo), button("Redo", state.redo)
        self.advice = label(role="advice")
        self.ignore = checkbox(
            "Ignore the voxel size",
            partial(setattr, state, "ignore_voxel_size"),
            "Take images pixel for pixel, without resampling to the model's voxel size.",
        )
        self.same_scale = checkbox(
            "Same intensity scale as training",
            lambda on: state.configure(same_scale=on),
            "For when brightness itself tells the classes apart. Otherwise each image's "
            "exposure is evened out.",
        )
        self.segment = button("Segment everything", results.segment_everything, role="main")
        self.export = button("Export TIFF…", results.export, "Save the class numbers, calibrated")
        self.save_model = button("Save model…", results.save_model)
        self.arrange(
            self.classes,
            row(*self.tools.values()),
            form({"Brush size": self.brush_size, "Overlay": self.opacity}),
            row(self.undo, self.redo),
            self.advice,
            self.ignore,
            self.segment,
            row(self.export, self.save_model),
            Fold("Advanced", self.same_scale),
        )
        self.brush_size.moved.connect(partial(setattr, state, "brush_size"))
        self.opacity.moved.connect(lambda percent: setattr(state, "opacity", percent / 100))
        for signal in (state.events, state.strokes_changed):
            signal.connect(self._refresh, max_args=0)
        self._refresh()

    def _choose(self, tool: Tool) -> None:
        self.state.tool = tool
        self._refresh()

    def _refresh(self) -> None:
        state = self.state
        for tool, widget in self.tools.items():
            widget.setChecked(tool is state.tool)
        self.brush_size.show_value(state.brush_size)
        self.opacity.show_value(round(100 * state.opacity))
        self.undo.setEnabled(state.can_undo)
        self.redo.setEnabled(state.can_redo)
        advice = state.advice if state.document else "Open an image first."
        if state.view and not state.view.is_slice:
            advice = advice or "To paint, go back to slices."
        show_text(self.advice, advice)
        self.ignore.setVisible(state.voxel_size_refused or state.ignore_voxel_size)
        self.ignore.setChecked(state.ignore_voxel_size)
        self.same_scale.setChecked(state.settings.same_scale)
        for widget in (self.segment, self.export, self.save_model):
            widget.setEnabled(bool(state.model and state.document))
