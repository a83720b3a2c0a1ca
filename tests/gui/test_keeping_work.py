"""No action loses work that it does not remove, and a batch takes over what was done by hand."""

import dataclasses
import shlex

import numpy as np
import pandas as pd
import pytest
import tifffile
from driving import choose, click, go_to, messages, paint, pause, reply, settle, type_into
from pictures import discs, pixels_of, sparse_strokes
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import sepviewer as sv
from sepviewer.__main__ import main
from sepviewer.gui.base.document import Refinement
from sepviewer.images.labels import as_strokes
from sepviewer.refining.refine import iter_checkpoints


@pytest.fixture
def painted(window, open_image, scene):
    document = open_image(scene[0])
    window.state.painting.paint(document, as_strokes(sparse_strokes(scene[1]), document.image))
    settle(window)
    return document


def save(window, answer, path):
    answer(path)
    window.menus.actions["Save the project"].trigger()
    settle(window)


def test_correcting_the_axes_keeps_the_autosave_and_closing_asks(window, open_image, tmp_path):
    open_image(np.stack([discs()[0]] * 3))
    go_to(window, "Segment")
    paint(window, 0, (3, 3), (3, 30))
    go_to(window, "Images")
    choose(window.images.axes, "time")
    pause(1.2)
    settle(window)
    assert window.state.document.image.frames == 3
    assert list((tmp_path / "home/data").rglob("*.svproject"))
    window.close()
    reply(window, "Cancel")
    assert window.isVisible()


def test_relinking_keeps_the_refined_model(window, painted, answer, tmp_path):
    state, path = window.state, tmp_path / "a.svproject"
    *_, last = iter_checkpoints(state.segmentation.model, *state.painting.painted, 60, steps=2)
    state.segmentation.refinement = Refinement(last.latest, state.segmentation.training_key)
    save(window, answer, path)
    window.projects.new()
    (tmp_path / "image.tif").rename(answer(tmp_path / "moved.tif"))
    window.open([path])
    settle(window)
    click(window.images.relink)
    settle(window)
    save(window, answer, path)
    assert state.documents and sv.load_model(path).provenance == last.latest.provenance


def test_an_image_saved_again_takes_its_strokes_once_confirmed(
    window, painted, answer, tmp_path, scene
):
    save(window, answer, path := tmp_path / "a.svproject")
    window.projects.new()
    tifffile.imwrite(answer(tmp_path / "image.tif"), scene[0], compression="zlib")
    window.open([path])
    settle(window)
    for choice, count in (("Cancel", 0), ("&Yes", 1)):
        click(window.images.relink)
        settle(window)
        reply(window, choice)
        assert len(window.state.documents) == count
    save(window, answer, path)
    window.open([path])
    settle(window)
    np.testing.assert_array_equal(window.state.document.strokes, painted.strokes)
    assert not window.state.missing


def test_undo_takes_back_only_the_work_on_show(window, painted):
    strokes, state = painted.strokes, window.state
    go_to(window, "Measure")
    assert not window.measure.undo.isEnabled()
    state.measuring.correct(deleted=(state.measuring.measurement.place_of(0),))
    for step in ("Objects", "Measure", "Measure"):
        go_to(window, step)
        assert bool(painted.corrections) == (step == "Objects" or state.history.can_undo)
        QTest.keyClick(window, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert painted.strokes is strokes and not painted.corrections


def test_a_batch_takes_the_typed_pixel_size_and_the_corrections(
    window, painted, answer, tmp_path, capsys
):
    state, page, measure = window.state, window.batch, window.measure
    go_to(window, "Measure")
    type_into(measure.smallest, 140)
    settle(window)
    count = len(state.measuring.measurement.objects)
    go_to(window, "Images")
    type_into(window.images.sizes[2], 0.5)
    go_to(window, "Measure")
    assert (measure.smallest.text(), len(state.measuring.measurement.objects)) == ("35 µm²", count)
    type_into(measure.smallest, 36)
    state.measuring.correct(deleted=(state.measuring.measurement.place_of(0),))
    settle(window)

    (folder := tmp_path / "day").mkdir()
    (folder / "same.tif").write_bytes((tmp_path / "image.tif").read_bytes())
    sv.write_image(folder / "bare.tif", discs(seed=3)[0])
    sv.write_image(folder / "stated.tif", sv.Image.from_array(discs(seed=3)[0], "YX", (0.52, 0.52)))
    go_to(window, "Batch")
    assert "0.5 × 0.5 µm" in page.from_project.text()
    for control, chosen in ((page.add_folder, folder), (page.output, tmp_path / "out")):
        answer(chosen)
        click(control)
    choose(page.measure, "Into CSV files")
    click(page.run)
    settle(window)
    assert page.log.toPlainText().endswith("3 done, 0 failed.")
    spacings = [sv.read_image(tmp_path / f"out/{n}.tif").spacing[2] for n in ("bare", "stated")]
    assert spacings == pytest.approx([0.5, 0.52])
    rows = pd.read_csv(tmp_path / "out/measurements_objects.csv")
    go_to(window, "Measure")
    assert (
        rows.area_um2[rows.file.str.endswith("same.tif")].tolist()
        == state.measuring.measurement.objects.area_um2.tolist()
    )
    np.testing.assert_array_equal(
        pixels_of(sv.read_image(tmp_path / "out/same.tif")) == 2,
        pixels_of(state.measuring.measurement.labels) > 0,
    )
    save(window, answer, tmp_path / "a.svproject")
    assert main(shlex.split(page.command.toPlainText())[1:]) == 0
    assert capsys.readouterr().out.count("Already done") == 3


def test_calibrating_late_keeps_the_structure_size_in_pixels(window, painted):
    window.state.segmentation.configure(structure_size=32)
    settle(window)
    before = window.state.segmentation.model.record.resample.shrink
    type_into(window.images.sizes[2], 0.25)
    settle(window)
    assert window.state.segmentation.settings.structure_size == 8
    assert window.state.segmentation.model.record.resample.shrink == before != (1, 1, 1)


def test_other_channel_names_are_refused_until_ignored(window, open_image, scene):
    image = sv.Image.from_array(scene[0], channel_names=("DAPI",))
    document = open_image(image)
    window.state.painting.paint(document, as_strokes(sparse_strokes(scene[1]), document.image))
    open_image(dataclasses.replace(image, channel_names=("Hoechst",)), "other.tif")
    go_to(window, "Segment")
    assert "Hoechst" in window.segment.advice.text() and not window.state.canvas.overlay
    QTest.keyClick(window.segment.ignore_names, Qt.Key.Key_Space)
    settle(window)
    assert window.state.canvas.overlay and not messages(window)


def test_a_masks_kind_is_shown_and_can_be_changed(window, open_image):
    mask = np.zeros((40, 60), "u1")
    mask[5:15, 5:15], mask[5:15, 30:40] = 1, 2
    open_image(mask)
    go_to(window, "Measure")
    QTest.keyClick(window.measure.source.is_mask, Qt.Key.Key_Space)
    settle(window)
    assert "numbered objects" in window.measure.totals.text()
    choose(window.measure.source.kind, "Classes")
    settle(window)
    assert window.state.measuring.measurement.summary["class"].tolist() == ["Class 1", "Class 2"]
