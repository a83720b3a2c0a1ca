import numpy as np
import pytest
import tifffile
from driving import (
    choose,
    click,
    drag,
    go_to,
    messages,
    paint,
    screen_point,
    settle,
    type_into,
)
from pictures import Virtual, f_measure, sparse_strokes
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import sepviewer as sv
from sepviewer.gui.actions.open_images import new_document
from sepviewer.gui.base.document import Tool

SQUARE = np.zeros((64, 64), bool)
SQUARE[20:44, 20:44] = True
NOISY_SQUARE = (np.random.default_rng(0).normal(40, 5, SQUARE.shape) + 120 * SQUARE).astype("u1")


def paint_square(window, offset=0):
    paint(window, 1, *np.add([(23, 23), (23, 40), (40, 40), (30, 30)], offset))
    paint(window, 0, *np.add([(5, 5), (16, 16), (16, 47), (47, 47), (58, 30)], offset))


@pytest.fixture
def painted(window, open_image):
    document = open_image(NOISY_SQUARE)
    go_to(window, "Segment")
    paint_square(window)
    settle(window)
    return document


def test_a_click_paints_that_voxel(window, open_image):
    stack = sv.Image.from_array(np.zeros((2, 7, 40, 50), "u1"), "TZYX", (1, 0.16, 0.16))
    document = open_image(stack)
    go_to(window, "Segment")
    type_into(window.viewport.slices.box, 3)
    type_into(window.viewport.time.box, 2)
    type_into(window.segment.brush_size.box, 1)
    settle(window)
    paint(window, 1, (5, 40))
    assert np.argwhere(np.asarray(document.strokes)).tolist() == [[1, 2, 5, 40]]
    assert np.argwhere(window.viewport.canvas.strokes_layer.data).tolist() == [[5, 40]]
    assert window.status.position.text() == "x 6.4, y 0.8, z 2 µm · value 0"


def test_eraser_undo_and_redo(window, painted):
    before = np.asarray(painted.strokes)
    QTest.keyClick(window, Qt.Key.Key_E)
    drag(window.viewport.canvas.surface, [screen_point(window, 23, x) for x in (20, 44)])
    erased = np.asarray(painted.strokes)
    assert before[0, 0, 23, 30] == 2
    assert erased[0, 0, 23, 30] == 0
    click(window.segment.undo)
    np.testing.assert_array_equal(painted.strokes, before)
    click(window.segment.redo)
    np.testing.assert_array_equal(painted.strokes, erased)
    np.testing.assert_array_equal(window.viewport.canvas.strokes_layer.data, erased[0, 0])


def test_the_right_button_pans_and_does_not_paint(window, painted):
    strokes, start = painted.strokes, screen_point(window, 30, 30)
    drag(window.viewport.canvas.surface, [start, start + QPoint(40, 9)], Qt.MouseButton.RightButton)
    assert (screen_point(window, 30, 30) - start - QPoint(40, 9)).manhattanLength() <= 2
    assert painted.strokes is strokes


def test_losing_a_class_during_an_update_says_what_to_paint(window, painted):
    assert f_measure(window.viewport.canvas.overlay_layer.data == 2, SQUARE) > 0.9
    paint(window, 1, (30, 25), (30, 35))
    QTest.qWait(1)
    assert window.jobs.active("train")
    for _ in range(2):
        click(window.segment.undo)
    settle(window)
    assert window.segment.advice.text() == "Paint a few strokes on “Background”."
    assert not window.viewport.canvas.overlay_layer.data.any()
    assert not window.segment.export.isEnabled()


def test_classes_are_added_renamed_and_deleted(window, painted):
    classes = window.segment.classes
    click(classes.add)
    click(classes.rename)
    type_into(classes.list.focusWidget(), "<b>Rim")
    settle(window)
    paint(window, 2, (60, 5), (60, 15))
    settle(window)
    assert window.state.segmentation.model.classes[2].name == "<b>Rim"
    click(classes.delete)
    assert set(painted.strokes.counts) == {1, 2}
    click(window.segment.undo)
    assert set(painted.strokes.counts) == {1, 2, 3}
    assert classes.list.item(2).text() == "<b>Rim"


def test_an_export_straight_after_a_stroke_reflects_it(window, painted, answer, tmp_path):
    click(window.segment.segment)
    settle(window)
    click(window.segment.classes.add)
    paint(window, 2, (28, 28), (28, 36), (36, 36), (36, 28), (32, 32))
    answer(tmp_path / "result")
    click(window.segment.export)
    settle(window)
    assert tifffile.imread(tmp_path / "result.tif")[32, 32] == 3


def test_an_export_never_replaces_an_open_image(window, painted, answer, tmp_path):
    answer(tmp_path / "image.tif")
    click(window.segment.export)
    settle(window)
    assert "is an input" in messages(window)[0]
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "image.tif"), NOISY_SQUARE)


def test_exported_strokes_train_the_windows_model(window, painted, answer, tmp_path):
    strokes = answer(tmp_path / "strokes.tif")
    window.menus.actions["Export strokes…"].trigger()
    model = answer(tmp_path / "a.svmodel")
    click(window.segment.save_model)
    settle(window)
    np.testing.assert_array_equal(
        sv.train([NOISY_SQUARE], [sv.read_image(strokes)]).predict(NOISY_SQUARE),
        sv.load_model(model).predict(NOISY_SQUARE),
    )


def test_a_saved_model_segments_and_offers_to_ignore_a_wrong_voxel_size(
    window, open_image, answer, scene, tmp_path
):
    image = sv.Image.from_array(scene[0], "YX", (0.5, 0.5))
    sv.train([image], [sparse_strokes(scene[1])]).save(answer(tmp_path / "a.svmodel"))
    open_image(sv.Image.from_array(scene[0], "YX", (170_000, 170_000)))
    window.menus.actions["Open a model…"].trigger()
    go_to(window, "Segment")
    assert "ignore the voxel size" in window.segment.advice.text()
    QTest.mouseClick(window.segment.ignore, Qt.MouseButton.LeftButton, pos=QPoint(6, 8))
    settle(window)
    assert f_measure(window.viewport.canvas.overlay_layer.data == 2, scene[1]) > 0.9


@pytest.mark.parametrize("shape", [(4000, 20_000, 20_000), (1, 30_000, 30_000)])
def test_painting_and_preview_on_an_array_that_cannot_be_read_whole(window, shape):
    virtual = Virtual(NOISY_SQUARE[None], shape)
    window.state.add_document(new_document(sv.Image.from_array(virtual, "ZYX", (3, 1, 1))))
    go_to(window, "Segment")
    canvas = window.viewport.canvas
    canvas.viewer.scene.camera.zoom = 5
    canvas.centre_on((0, 6432, 6432))
    settle(window)
    paint_square(window, 6400)

    def first_overlay(overlay):
        top, left = 6400 - np.array(overlay.view.starts[1:])
        seen.append((overlay.picture[top : top + 64, left : left + 64] == 2, overlay.picture.sum()))

    seen = []
    window.state.canvas.events.overlay.connect(first_overlay, max_args=1)
    settle(window)
    assert f_measure(seen[0][0], SQUARE) > 0.9
    assert seen[0][1] < seen[-1][1] / 10, "the visible part comes first"
    assert len(window.state.document.strokes.blocks) == 1

    read = virtual.read
    window.state.segmentation.result_changed.emit()
    settle(window)
    assert virtual.read == read, "the tiles are cached"


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("3D", np.stack([SQUARE] * 6)),
        ("Maximum projection", SQUARE),
        ("From the front (xz)", np.stack([SQUARE[32]] * 6)),
        ("From the side (yz)", np.stack([SQUARE[:, 32]] * 6)),
    ],
)
def test_the_overlay_shows_in_every_view(window, open_image, mode, expected):
    open_image(np.stack([NOISY_SQUARE] * 6))
    go_to(window, "Segment")
    paint_square(window)
    choose(window.viewport.mode, mode)
    settle(window)
    canvas = window.viewport.canvas
    assert canvas.viewer.dims.ndisplay == expected.ndim
    assert f_measure(canvas.pixels[0] > 100, expected) > 0.99
    assert f_measure(canvas.overlay_layer.data == 2, expected) > 0.9
    if "From" in mode:
        paint(window, 0, (1, 3))
        assert window.state.document.strokes[0, 1, *((32, 3) if "front" in mode else (3, 32))] == 1


def test_fill_takes_an_enclosed_area_only(window, painted):
    paint(window, 1, (23, 23), (40, 23), (40, 40))
    click(window.segment.tools[Tool.FILL])
    before = painted.strokes
    paint(window, 0, (60, 60))
    settle(window)
    assert painted.strokes is before
    assert "closed outline" in window.status.message.text()
    paint(window, 1, (27, 35))
    settle(window)
    assert (painted.strokes[0, 0, 24:40, 24:40] == 2).all()
    assert painted.strokes[0, 0, 19, 30] == 0
