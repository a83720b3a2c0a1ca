"""The Measure and Objects steps, by real clicks."""

import numpy as np
import pandas as pd
import pytest
from cells import field, forms
from driving import (
    LEFT,
    choose,
    click,
    click_row,
    drag,
    go_to,
    paint,
    pick,
    screen_point,
    settle,
    tick,
    type_into,
)
from pictures import sparse_strokes
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog

import sepviewer as sv
from sepviewer.gui.base.document import ObjectTool
from sepviewer.images.labels import as_strokes


def click_at(window, *voxel):
    QTest.mouseClick(window.viewport.canvas.surface, LEFT, pos=screen_point(window, *voxel))
    settle(window)


def use(window, tool, *voxels):
    click(window.measure.tools[tool])
    drag(window.viewport.canvas.surface, [screen_point(window, *voxel) for voxel in voxels])
    settle(window)


def areas(window):
    return window.state.measuring.measurement.objects.area_um2.tolist()


@pytest.fixture
def squares(window, open_image):
    """A mask of squares of 25, 100 and 4 µm², open in Measure."""
    mask = np.zeros((80, 120), np.uint8)
    mask[10:20, 10:20] = mask[30:50, 50:70] = mask[60:64, 100:104] = 255
    open_image(sv.Image.from_array(mask, "YX", (0.5, 0.5)))
    go_to(window, "Measure")
    assert "Paint some strokes" in window.measure.source.advice.text()
    tick(window.measure.source.is_mask)
    settle(window)
    return window.measure


@pytest.fixture
def cells(window, open_image):
    """A segmented field of three kinds of cell: each one's (y, x), and its kind."""
    pixels, mask, centres, truth = field(forms("round", "rod", "star"), 5, np.random.default_rng(0))
    document = open_image(sv.Image.from_array(pixels, "ZYX", (0.5, 0.5)))
    window.state.painting.paint(document, as_strokes(sparse_strokes(mask), document.image))
    go_to(window, "Measure")
    type_into(window.measure.smallest, 5)
    settle(window)
    return centres[:, 1:], truth


def test_the_table_sorts_and_is_linked_both_ways(window, squares):
    table, canvas = squares.results.objects, window.viewport.canvas
    assert areas(window) == [25, 100, 4] and "3 objects, 129 µm²" in squares.totals.text()
    assert squares.results.histogram.numbers["Count"][1].sum() == 3
    header, column = table.horizontalHeader(), table.names.index("area_um2")
    QTest.mouseClick(
        header.viewport(), LEFT, pos=QPoint(header.sectionViewportPosition(column) + 20, 5)
    )
    assert [table.model().index(row, column).data() for row in range(3)] == ["4", "25", "100"]
    click_at(window, 40, 60)
    assert [index.row() for index in table.selectionModel().selectedRows()] == [2]
    QTest.mouseClick(
        table.viewport(), LEFT, pos=table.visualRect(table.model().index(0, 0)).center()
    )
    settle(window)
    assert np.argwhere(canvas.strokes_layer.data).min(axis=0).tolist() == [60, 100]
    assert (screen_point(window, 62, 102) - canvas.surface.rect().center()).manhattanLength() < 20


def test_clean_up_corrections_and_undo(window, squares):
    type_into(squares.smallest, 10)
    settle(window)
    assert areas(window) == [25, 100] and not window.viewport.canvas.overlay_layer.data[61, 101]
    use(window, ObjectTool.ERASE, (25, 60), (55, 60))
    assert areas(window) == [25, 45, 40]
    use(window, ObjectTool.DELETE, (15, 15))
    use(window, ObjectTool.ADD, (70, 10), (70, 40))
    assert areas(window) == [45, 40, 24.75]
    use(window, ObjectTool.REGION, (5, 5), (5, 60), (55, 60), (55, 5))
    assert areas(window) == [45]
    for _ in range(3):
        click(squares.undo)
        settle(window)
    assert areas(window) == [25, 45, 40]


def test_every_export_is_written(window, squares, answer, tmp_path):
    names = ("a.xlsx", "a.tif", "a.zip", "a.swc")
    for action, name in zip(squares.export.menu().actions(), names, strict=True):
        answer(tmp_path / name)
        pick(squares.export, action.text())
        settle(window)
    assert all((tmp_path / name).exists() for name in names)
    assert pd.read_excel(tmp_path / "a.xlsx", "Objects").area_um2.tolist() == areas(window)
    assert sv.read_image(tmp_path / "a.tif").data[0, 0, 0, 40, 60] == 2


def test_corrections_survive_retraining(window, cells):
    centres, _ = cells
    use(window, ObjectTool.DELETE, centres[0])
    model = window.state.segmentation.model
    go_to(window, "Segment")
    assert window.state.canvas.overlay.numbers is None
    paint(window, 0, (2, 2), (2, 60))
    go_to(window, "Measure")
    assert window.state.segmentation.model is not model and len(areas(window)) == 14
    assert not window.viewport.canvas.overlay_layer.data[*centres[0]]


def test_centrelines_show_in_2d_and_3d_with_a_sholl_plot(window):
    click(window.welcome.neuron)
    settle(window)
    go_to(window, "Measure")
    counts, panel = [], window.measure.results
    for mode in ("Slices", "3D", "Maximum projection"):
        choose(window.viewport.mode, mode)
        settle(window)
        counts.append(window.viewport.canvas.lines["#ffffff"].pos.shape)
    assert 0 < counts[0][0] < counts[1][0] == counts[2][0] and counts[1][1] == 3
    panel.plots.setCurrentIndex(1)
    settle(window)
    assert panel.sholl.numbers["Crossings"][1][8] == 5  # the sample's five trunks
    click(panel.centre)
    click_at(window, 5, 5)
    assert panel.sholl.numbers["Crossings"][1][8] == 0


def test_clicked_classes_reach_the_table_the_project_and_a_batch(
    window, cells, answer, tmp_path, monkeypatch
):
    (centres, truth), page = cells, window.objects
    go_to(window, "Objects")
    click(page.classes.add)
    for kind in range(3):
        click_row(page.classes.list, kind)
        for centre in centres[truth == kind][: 1 + (kind == 0)]:
            click_at(window, *centre)
    shown = window.viewport.canvas.overlay_layer.data[*centres.T]
    np.testing.assert_array_equal(shown, truth + 1)
    crops, table = page.checks.crops, window.state.measuring.measurement.objects
    first = table.certainty[crops.item(0, 0).data(256)]
    assert first == table.certainty[table.object_class == "Kind 1"].min()
    page.checks.setCurrentIndex(2)
    settle(window)
    assert (
        "2 of 2" in page.checks.verdict.text() and len(page.checks.accuracy.numbers["Right"][0]) > 4
    )
    page.checks.setCurrentIndex(1)
    settle(window)
    assert page.checks.atoms.mosaic.filters.shape == (36, 20, 20)
    click_at(window, *centres[truth == 2][0])  # takes the only star back
    assert window.state.measuring.measurement.object_classes == ("Kind 1", "Kind 2")
    click(page.undo)
    settle(window)

    path = answer(tmp_path / "work.svproject")
    window.projects.save()
    settle(window)
    window.projects.open(path)
    settle(window)
    go_to(window, "Measure")
    pd.testing.assert_frame_equal(window.state.measuring.measurement.objects, table)
    assert "object_class" in window.measure.results.objects.names and not window.projects.unsaved

    go_to(window, "Batch")
    answer(tmp_path / "image.tif")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "out"))
    click(window.batch.add_files)
    click(window.batch.output)
    choose(window.batch.measure, "Into CSV files")
    click(window.batch.run)
    settle(window)
    batch = pd.read_csv(tmp_path / "out/measurements_objects.csv")
    assert batch.object_class.tolist() == table.object_class.tolist()
    assert "1 done, 0 failed" in window.batch.log.toPlainText()
    assert "--measure" in window.batch.command.toPlainText()


def test_folders_of_pictures_sort_the_open_image(window, cells, tmp_path, monkeypatch):
    for name in ("rod", "round", "star"):
        (tmp_path / "kinds" / name).mkdir(parents=True)
        picture = field(forms(name), 1, np.random.default_rng(3))[0][0]
        sv.write_image(tmp_path / "kinds" / name / "a.png", picture)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "kinds"))
    go_to(window, "Objects")
    click(window.objects.folders)
    settle(window)
    counts = window.state.measuring.measurement.objects.object_class.value_counts().to_dict()
    assert counts == {"rod": 5, "round": 5, "star": 5}
