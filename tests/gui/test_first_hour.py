"""A newcomer's first hour, on real files. SEPVIEWER_SHOTS names a folder for its screenshots."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from driving import (
    choose,
    click,
    click_in,
    clipped,
    drag,
    go_to,
    paint,
    pause,
    photograph,
    pick,
    screen_point,
    settle,
    tick,
    type_into,
    wait_for,
)
from pictures import pixels_of
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QCheckBox

import sepviewer as sv


@pytest.mark.parametrize("theme", ["light", "dark"][: 1 + ("SEPVIEWER_SHOTS" in os.environ)])
def test_from_a_stack_to_a_folder_of_tables(window, new_window, answer, data, tmp_path, theme):
    steps, faults = [], {}

    def look(name, busy=False):
        pause(0.05) if busy else settle(window)
        steps.append(name)
        if found := clipped(window):
            faults[name] = found
        if folder := os.environ.get("SEPVIEWER_SHOTS"):
            photograph(window, Path(folder, f"{theme}_{len(steps):02}_{name}.png"))

    def menu(text, path=None):
        answer(path)
        window.menus.actions[text].trigger()
        settle(window)

    (day := tmp_path / "day 1").mkdir()
    for name in ("OP_1.tif", "OP_4.tif"):
        shutil.copy(data / "diadem" / name, day)
    if theme == "light":
        menu("Dark theme")
    look("welcome")
    answer(data / "formats/zeiss_2scenes_3t_4c_3z.czi")
    click(window.welcome.open_button)
    look("czi")
    tick(window.images.findChild(QCheckBox))
    menu("Open images…", day / "OP_1.tif")
    choose(window.viewport.mode, "Maximum projection")
    look("stack")

    go_to(window, "Filters")
    learning = window.filters.learning
    click(learning.options.heading)
    choose(learning.source, "This image")
    type_into(learning.steps, 12)
    click(learning.button)
    wait_for(lambda: len(window.filters.views.learning.numbers["Left unexplained"][0]) > 2)
    look("learning", busy=True)
    settle(window)
    click(learning.options.heading)
    type_into(window.filters.rank.box, 12)
    type_into(window.filters.sparsity.box, 20)
    settle(window)
    click_in(window.filters.views.galleries["Original"], 8, 8)
    look("tuned")

    go_to(window, "Segment")
    choose(window.viewport.mode, "Slices")
    type_into(window.segment.brush_size.box, 2)
    strokes = pixels_of(sv.read_image(data / "diadem/OP_1_strokes.tif"))
    for z in np.flatnonzero(strokes.any(axis=(1, 2))):
        type_into(window.viewport.slices.box, z + 1)
        settle(window)
        for row in (0, 1):
            for y, x in np.argwhere(strokes[z] == row + 1)[:: 25 if row == 0 else 8]:
                paint(window, row, (y, x), (y, x + 1))
    click(window.segment.check)
    look("painted")
    click(window.segment.refine)
    choose(window.segment.refining.time, "10 seconds")
    click(window.segment.refining.start)
    look("refined")
    if window.state.segmentation.refinement:
        choose(window.segment.refining.which, "The quick model")

    go_to(window, "Measure")
    choose(window.viewport.mode, "Maximum projection")
    look("measured")
    found = window.state.measuring.measurement
    assert found.summary.length_um.sum() == pytest.approx(747, rel=0.25)
    go_to(window, "Objects")
    sizes = found.objects.volume_um3
    for kind, row in enumerate(sizes.nlargest(2).index):
        window.objects.classes.list.setCurrentRow(kind)
        drag(window.viewport.canvas.surface, [screen_point(window, *found.place_of(row)[2:])])
        settle(window)
    look("sorted")
    menu("Export a figure of the view…", tmp_path / "figure.png")
    assert np.asarray(PIL.Image.open(tmp_path / "figure.png")).std() > 5
    go_to(window, "Measure")
    answer(tmp_path / "table.xlsx")
    pick(window.measure.export, "Tables…")
    settle(window)
    table = pd.read_excel(tmp_path / "table.xlsx", "Objects")
    assert len(table) == len(sizes) and table.object_class.nunique() == 2
    choose(window.viewport.mode, "Slices")
    go_to(window, "Denoise")
    look("denoise")
    menu("Save the project", tmp_path / "fibres.svproject")
    assert window.close()

    window = new_window()
    assert window.state.dark == (theme == "dark") and window.state.canvas.brush_size == 2
    look("again")
    click(window.welcome.recent[0])
    look("reopened")
    assert window.viewport.canvas.strokes_layer.data.any()
    assert [look.visible for look in window.state.documents[0].displays] == [
        False,
        True,
        True,
        True,
    ]
    go_to(window, "Batch")
    for control, folder in (
        (window.batch.add_folder, day),
        (window.batch.output, tmp_path / "out"),
    ):
        answer(folder)
        click(control)
    choose(window.batch.measure, "Into an Excel workbook")
    click(window.batch.run)
    look("batch")
    summary = pd.read_excel(tmp_path / "out/measurements.xlsx", "Summary")
    assert (
        summary.length_um[0] == pytest.approx(found.summary.length_um.sum()) and len(summary) == 2
    )
    assert not faults


def test_tab_goes_down_each_page_and_leaves_it(window):
    click(window.welcome.neuron)
    settle(window)
    for page in window.pages.values():
        go_to(window, title := page.title)
        window.steps.setFocus()
        visited = []
        while (
            QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
            or not window.steps.hasFocus()
        ):
            visited.append(QApplication.focusWidget())
            assert len(visited) < 80, f"Tab is caught in {visited[-1]} of {title}"
        own = [widget for widget in visited if page.isAncestorOf(widget)]
        assert own == visited[: len(own)] and len(own) > 3
        tops = [widget.mapTo(page, QPoint(0, widget.height() // 2)).y() for widget in own]
        assert np.diff(tops).min() > -4, title


def test_the_layout_and_the_tools_are_remembered(window, new_window):
    click(window.welcome.neuron)
    settle(window)
    type_into(window.segment.opacity.box, 80)
    click(window.segment.features.fold.heading)
    go_to(window, "Batch")
    choose(window.batch.format, "h5")
    window.resize(1200, 700)
    pause(0.1)
    handle = window.batch.panel.parent().parent().handle(1)
    drag(handle, [QPoint(50, 2), QPoint(50, -120)])
    height = window.batch.panel.height()
    assert window.close()

    again = new_window()
    go_to(again, "Batch")
    assert (again.width(), again.height(), again.state.canvas.opacity) == (1200, 700, 0.8)
    assert again.batch.panel.height() == pytest.approx(height, abs=8) and height > 280
    assert again.batch.format.value == "h5" and again.segment.features.fold.heading.isChecked()
