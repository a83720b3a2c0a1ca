import shlex

import numpy as np
import pytest
from driving import choose, click, click_in, go_to, messages, pick, settle, tick, type_into
from pictures import discs, pixels_of, sparse_strokes
from PySide6.QtWidgets import QFileDialog
from scipy import ndimage

import sepviewer as sv
from sepviewer.__main__ import main
from sepviewer.images.labels import as_strokes

TRUTH = discs((150, 200), count=25)[1]
CLEAN = 5 + 40 * ndimage.gaussian_filter(TRUTH * 1.0, 1)
NOISY = np.random.default_rng(0).poisson(CLEAN).astype(np.uint16)


def shown(window):
    return window.viewport.canvas.viewer.layers[0].data


@pytest.fixture
def page(window, open_image):
    open_image(NOISY)
    go_to(window, "Denoise")
    return window.denoise


def test_the_preview_shows_what_would_be_saved(window, page, answer, tmp_path):
    expected = pixels_of(sv.denoise(NOISY))
    np.testing.assert_array_equal(shown(window), np.hstack([NOISY[:, :100], expected[:, 100:]]))
    assert "Photon noise" in page.advice.text()
    choose(page.comparison, "Removed noise")
    assert np.corrcoef(shown(window).ravel(), (NOISY * 1.0 - expected).ravel())[0, 1] > 0.95
    choose(page.comparison, "Denoised")
    type_into(page.strength.box, 150)
    path = answer(tmp_path / "clean.tif")
    click(page.export)
    settle(window)
    np.testing.assert_array_equal(sv.read_image(path), sv.denoise(NOISY, strength=1.5))
    np.testing.assert_array_equal(shown(window), pixels_of(sv.read_image(path)))
    answer(tmp_path / "image.tif")
    click(page.export)
    settle(window)
    assert "never replaced" in messages(window)[0]
    go_to(window, "Images")
    np.testing.assert_array_equal(shown(window), NOISY)


@pytest.mark.parametrize("mode", ["Slices", "From the side (yz)", "Maximum projection", "3D"])
def test_every_view_of_a_stack_is_previewed(window, open_image, mode):
    stack = discs((14, 40, 50), count=4)[0]
    open_image(stack)
    go_to(window, "Denoise")
    choose(window.denoise.comparison, "Denoised")
    choose(window.viewport.mode, mode)
    settle(window)
    view = window.state.canvas.view
    np.testing.assert_array_equal(
        shown(window), view.flatten(pixels_of(sv.denoise(stack))[view.box])
    )


def test_the_dictionary_is_a_bank_in_filters(window, page, answer, tmp_path):
    choose(page.comparison, "Denoised")
    click(page.tune)
    settle(window)
    filters = window.filters
    np.testing.assert_array_equal(filters.report.bank.filters, sv.learn_dictionary(NOISY).filters)
    type_into(filters.rank.box, 12)
    settle(window)
    np.testing.assert_array_equal(shown(window), pixels_of(sv.denoise(NOISY, rank=12)))
    answer(tmp_path / "atoms.npz")
    pick(filters.save, "The bank…")
    settle(window)
    pick(filters.load, "From a file…")
    settle(window)
    assert window.state.denoising.settings.dictionary.shape == (256, 8, 8)
    assert (
        window.state.segmentation.settings.bank is None
        and window.state.segmentation.settings.separation.rank is None
    )
    pick(filters.load, "Leung–Malik")
    settle(window)
    choose(filters.purpose, "The bank for segmenting")
    settle(window)
    np.testing.assert_array_equal(shown(window), NOISY)


def test_a_clean_image_gives_likeness_against_rank(window, page, answer, tmp_path):
    sv.write_image(answer(tmp_path / "small.tif"), CLEAN[:50])
    click(page.compare)
    settle(window)
    assert "same size" in messages(window)[0]
    sv.write_image(answer(tmp_path / "clean.tif"), CLEAN)
    click(page.compare)
    settle(window)
    ranks, scores = page.plot.numbers["PSNR"]
    error = np.mean((pixels_of(sv.denoise(NOISY)) - CLEAN) ** 2)
    assert scores[-1] == pytest.approx(10 * np.log10(np.ptp(CLEAN) ** 2 / error), abs=0.01)
    click_in(page.plot, ranks[2], scores[2])
    settle(window)
    assert window.state.denoising.settings.rank == 16


def test_the_model_the_project_and_the_batch_denoise_alike(
    window, page, answer, tmp_path, monkeypatch, capsys
):
    state, strokes = window.state, sparse_strokes(TRUTH)
    state.painting.paint(state.document, as_strokes(strokes, state.document.image))
    tick(page.use)
    type_into(page.strength.box, 120)
    project = answer(tmp_path / "a.svproject")
    window.menus.actions["Save the project"].trigger()
    settle(window)
    window.menus.actions["New project"].trigger()
    window.open([project])
    settle(window)
    expected = sv.train([sv.denoise(NOISY, strength=1.2)], [strokes]).segment(NOISY)
    np.testing.assert_array_equal(state.canvas.overlay.picture == 2, pixels_of(expected) == 2)
    assert page.use.isChecked() and page.strength.value == 120

    go_to(window, "Batch")
    choose(window.batch.kind, "Denoised image")
    answer(tmp_path / "image.tif")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "out"))
    for control in (window.batch.add_files, window.batch.output, window.batch.run):
        click(control)
    settle(window)
    result = sv.read_image(tmp_path / "out/image.tif")
    np.testing.assert_array_equal(result, sv.denoise(NOISY, strength=1.2))
    assert main(shlex.split(window.batch.command.toPlainText())[1:]) == 0
    assert "Already done" in capsys.readouterr().out
