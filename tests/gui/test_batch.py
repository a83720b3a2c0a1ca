import shlex

import numpy as np
import PIL.Image
import pytest
import tifffile
from driving import choose, click, go_to, settle
from pictures import pixels_of
from PySide6.QtWidgets import QFileDialog

import sepviewer as sv
from sepviewer.__main__ import main
from sepviewer.images.labels import strokes_image


@pytest.fixture
def with_model(window, answer, model, tmp_path):
    model.save(answer(tmp_path / "a.svmodel"))
    window.menus.actions["Open a model…"].trigger()
    settle(window)


def test_a_folder_is_segmented_and_the_command_does_the_same(
    window, with_model, answer, model, scene, tmp_path, monkeypatch, capsys
):
    (folder := tmp_path / "day 1; µ").mkdir()
    sv.write_image(folder / "good.tif", scene[0])
    (folder / "bad.tif").write_text("notes")
    go_to(window, "Batch")
    page = window.batch
    for control, chosen in ((page.add_folder, folder), (page.output, tmp_path / "out")):
        assert not page.run.isEnabled()
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_, c=chosen: str(c))
        click(control)
    click(page.run)
    settle(window)
    assert "bad.tif" in page.log.toPlainText()
    assert page.log.toPlainText().endswith("1 done, 1 failed.")
    result = tifffile.imread(tmp_path / "out/good.tif")
    np.testing.assert_array_equal(result, pixels_of(model.segment(scene[0])))

    answer(tmp_path / "a.svproject")
    window.menus.actions["Save the project"].trigger()
    settle(window)
    assert main(shlex.split(page.command.toPlainText())[1:]) == 1
    assert "Already done" in capsys.readouterr().out


def test_strokes_are_imported_from_ilastik(window, open_image, answer, data):
    pixels = np.random.default_rng(0).random((5, 80, 80), "f4")
    document = open_image(sv.Image.from_array(pixels, "TYX"))
    path = answer(data / "ilastik/pc-oc-133.ilp")
    window.menus.actions["Import strokes…"].trigger()
    settle(window)
    expected = np.asarray(sv.read_ilastik_strokes(path, document.image))
    imported = strokes_image(document.strokes, document.image, window.state.painting.classes)
    assert expected.any()
    np.testing.assert_array_equal(imported, expected)


def test_another_series_is_chosen(window, scene, tmp_path):
    with tifffile.TiffWriter(tmp_path / "two.ome.tif") as file:
        file.write(scene[0])
        file.write(scene[0][:50])
    window.open([tmp_path / "two.ome.tif"])
    settle(window)
    choose(window.images.series, "1 (of 0 to 1)")
    settle(window)
    assert window.viewport.canvas.pixels.shape == (1, 50, 131)
    assert len(window.state.documents) == 2


def test_a_figure_has_the_view_and_a_legend(
    window, with_model, open_image, answer, scene, tmp_path
):
    open_image(scene[0])
    path = answer(tmp_path / "figure.png")
    window.menus.actions["Export a figure of the view…"].trigger()
    settle(window)
    with PIL.Image.open(path) as picture:
        figure = np.asarray(picture.convert("RGB"), int)
    assert figure[[20, 42], 20].tolist() == [[86, 180, 233], [230, 159, 0]]
    assert np.mean(figure[..., 0] - figure[..., 2] > 80) > 0.05
