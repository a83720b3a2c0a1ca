import shlex

import numpy as np
import pytest
from driving import click, go_to, messages, settle, type_into
from pictures import discs, sparse_strokes
from PySide6.QtWidgets import QFileDialog

import sepviewer as sv
from sepviewer.__main__ import main
from sepviewer.gui.actions.grouping import GroupingDialog


@pytest.fixture
def plate(tmp_path):
    (tmp_path / "day").mkdir()
    for seed, name in enumerate(("A01_w1", "A01_w2", "B02_w1", "B02_w2")):
        sv.write_image(tmp_path / f"day/{name}.tif", discs(seed=seed)[0])
    return sorted((tmp_path / "day").iterdir())


def asked(window):
    settle(window)
    (dialog,) = (found for found in window.findChildren(GroupingDialog) if found.isVisible())
    return dialog


@pytest.mark.parametrize(
    ("tokens", "pressed", "wanted"),
    [
        ("", "group", [("w1", "w2")] * 2),
        ("w2, w1", "group", [("w2", "w1")] * 2),
        ("", "separate", [()] * 4),
    ],
)
def test_a_grouping_is_shown_and_can_be_changed_or_refused(window, plate, tokens, pressed, wanted):
    window.open(plate)
    dialog = asked(window)
    assert "A01_w1.tif + A01_w2.tif" in dialog.listing.toPlainText()
    assert not window.state.documents
    dialog.tokens.setText(tokens)
    click(getattr(dialog, pressed))
    settle(window)
    assert [document.image.channel_names for document in window.state.documents] == wanted


def test_a_batch_shows_its_grouping_and_the_command_does_the_same(
    window, plate, answer, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: (map(str, plate[:2]), ""))
    window.menus.actions["Open files as the channels of one image…"].trigger()
    settle(window)
    sv.write_image(answer(tmp_path / "strokes.tif"), sparse_strokes(discs(seed=0)[1]))
    window.menus.actions["Import strokes…"].trigger()
    settle(window)
    go_to(window, "Batch")
    page = window.batch
    for control, chosen in ((page.add_folder, "day"), (page.output, "out")):
        answer(tmp_path / chosen)
        click(control)
    settle(window)
    assert "channels of 2 images" in page.grouping.text()
    click(page.regroup)
    (dialog := asked(window)).tokens.setText("w1,w2")
    click(dialog.group)
    click(page.run)
    settle(window)
    assert page.log.toPlainText().endswith("2 done, 0 failed.")
    answer(tmp_path / "a.svproject")
    window.menus.actions["Save the project"].trigger()
    settle(window)
    assert main(shlex.split(page.command.toPlainText())[1:]) == 0
    assert capsys.readouterr().out.count("Already done") == 2


def test_the_interval_is_shown_and_corrected(window, open_image, scene):
    document = open_image(sv.Image.from_array(np.array([scene[0]] * 2), "TYX", interval=300))
    go_to(window, "Images")
    assert window.images.interval.text() == "5 min"
    type_into(window.images.interval, "1,5 h")
    assert document.image.interval == 5400
    type_into(window.images.interval, "soon")
    assert "A time is like" in messages(window)[0]
    assert document.image.interval == 5400


def test_a_file_that_has_changed_opens_anew(window, open_image, scene):
    first = open_image(scene[0])
    assert open_image(scene[0]) is first
    second = open_image(scene[0][::-1])
    assert list(window.state.documents) == [second]
    np.testing.assert_array_equal(second.image.data[0, 0, 0], scene[0][::-1])
