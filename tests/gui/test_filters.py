import csv
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest
from driving import (
    choose,
    click,
    click_in,
    click_row,
    drag_slider,
    go_to,
    messages,
    paint,
    pick,
    settle,
    tick,
    type_into,
    wait_for,
)
from pictures import discs
from scipy import ndimage

import sepviewer as sv
from sepviewer.banks.rank_curves import knee
from sepviewer.gui.steps.filters.bank_chooser import BankChooser
from sepviewer.project import open_project, save_project


@pytest.fixture
def page(window, open_image, scene):
    open_image(scene[0])
    go_to(window, "Filters")
    pick(window.filters.load, "Built-in, of one layer")
    settle(window)
    return window.filters


def paint_two_classes(window, scene):
    go_to(window, "Segment")
    for row, places in enumerate((~ndimage.binary_dilation(scene[1]), scene[1])):
        for y, x in np.argwhere(ndimage.binary_erosion(places, iterations=2))[50::350][:5]:
            paint(window, row, (y, x), (y, x + 1))
    go_to(window, "Filters")


def test_each_layer_of_the_deep_bank_is_shown_and_the_overlay_follows_its_rank(
    window, open_image, scene, answer, tmp_path
):
    open_image(scene[0])
    paint_two_classes(window, scene)
    page, bank = window.filters, sv.read_bank("deep")
    assert page.bank is bank and not page.advanced.isVisible()
    type_into(page.rank.box, 4)
    choose(page.layer, "Layer 4: 48 filters, at 1/4 size")
    settle(window)
    expected = sv.separate(bank, 4)
    assert window.state.segmentation.model.record.deep.bank.rank == 4
    np.testing.assert_array_equal(page.report.separable.factors, expected.layers[3].factors)
    ranks, errors = page.views.by_rank.numbers["Error"]
    assert len(ranks) == 12 and errors[0] > errors[3] > errors[-1]
    assert errors[3] == pytest.approx(100 * expected.layers[3].error)

    gallery = page.views.galleries["Original"]
    assert len(gallery.mosaic.filters) == 48
    click_in(gallery, 2, 2)
    settle(window)
    whole, separated = page.inspector.report.responses
    assert whole.shape == pytest.approx(tuple(size / 4 for size in scene[0].shape), abs=1)
    assert 0.3 < np.corrcoef(whole.ravel(), separated.ravel())[0, 1] < 0.9999

    path = answer(tmp_path / "small.npz")
    pick(page.save, "The separable filters…")
    settle(window)
    answer(path)
    pick(page.load, "From a file…")
    settle(window)
    save_project(tmp_path / "a.svproj", window.projects._project())
    assert open_project(tmp_path / "a.svproj").settings.bank.rank == page.bank.rank == 4


def test_finding_the_best_bank_replaces_a_useless_one(window, open_image, scene, answer, tmp_path):
    open_image(scene[0])
    page = window.filters
    assert not page.finder.button.isEnabled()
    paint_two_classes(window, scene)
    slope = np.pad([[[1.0, 0, -1]]], [(0, 0), (1, 1), (0, 0)])  # it is zero inside the discs
    sv.write_bank(answer(tmp_path / "slope.npz"), sv.FilterBank(slope))
    pick(page.load, "From a file…")
    settle(window)
    window.state.segmentation.configure(features="separable")
    click(page.finder.button)
    settle(window)
    assert "Your settings: -0." in page.finder.outcome.text()
    assert page.bank is sv.read_bank("deep")


def test_the_settled_bank_is_the_apis_and_is_what_segment_uses(window, page, answer, tmp_path):
    drag_slider(page.rank.slider, 0.8)
    drag_slider(page.sparsity.slider, 0.3)
    drag_slider(page.rank.slider, 0.2)
    settle(window)
    expected = sv.separate(page.bank, page.rank.value, page.sparsity.value / 100)
    assert expected.zeros > 0.2
    np.testing.assert_array_equal(page.report.separable.factors, expected.factors)
    assert len(page.views.galleries["Separable"].mosaic.filters) == page.rank.value

    path = answer(tmp_path / "small.npz")
    pick(page.save, "The separable filters…")
    go_to(window, "Segment")
    np.testing.assert_array_equal(sv.read_bank(path).factors, expected.factors)
    paint(window, 0, (5, 5), (5, 20))
    paint(window, 1, (50, 5), (50, 20))
    settle(window)
    np.testing.assert_array_equal(
        window.state.segmentation.model.record.context.factors, expected.factors
    )


def test_the_curves_fill_and_their_points_select(window, page):
    ranks, errors = page.views.by_rank.numbers["Error"]
    assert len(ranks) == 64
    assert (np.diff(errors) <= 0).all()
    assert (page.views.by_rank.numbers["Lowest possible"][1] <= errors + 0.01).all()
    assert len(page.views.by_rank.numbers["Speed-up"][0]) > 5
    click_in(page.views.by_rank, 40, errors[39])
    assert page.rank.value == 40
    click(page.suggest)
    assert page.rank.value == knee(errors)
    page.views.plot_tabs.setCurrentWidget(page.views.by_sparsity)
    settle(window)
    click_in(page.views.by_sparsity, 50, 50)
    settle(window)
    assert page.sparsity.value == 50
    assert page.views.by_sparsity.numbers["Error"][1][10] == 100 * page.report.separable.error


def test_advanced_settings_reach_the_solver(window, page):
    click(page.advanced.heading)
    type_into(page.rank.box, 4)
    choose(page.method, "Gradient")
    type_into(page.emphasis["y"].box, 0)
    type_into(page.sparsity.box, 40)
    settle(window)
    expected = sv.separate(page.bank, 4, 0.4, method="gradient", emphasis=(0, 1, 0.5))
    np.testing.assert_array_equal(page.report.separable.factors, expected.factors)


@pytest.mark.parametrize("size", [(4, 7), (3, 4, 5)])
def test_a_clicked_filter_is_inspected(window, open_image, answer, tmp_path, size):
    open_image(discs((8, 40, 50), radius=3)[0])
    go_to(window, "Filters")
    page, filters = window.filters, np.random.default_rng(0).standard_normal((3, *size))
    sv.write_bank(answer(tmp_path / "bank.npz"), sv.FilterBank(filters))
    pick(page.load, "From a file…")
    settle(window)
    gallery = page.views.galleries["Original"]
    top, left = gallery.mosaic.corner(2)
    click_in(gallery, left + 3, top + 3)
    settle(window)
    report = page.inspector.report
    assert page.inspector.title.text().startswith("Filter 3: error")
    np.testing.assert_array_equal(report.weights, page.report.separable.weights[2])
    assert np.corrcoef(*(response.ravel() for response in report.responses))[0, 1] > 0.98
    assert page.inspector.volume.isVisible() == (len(size) == 3)
    if len(size) == 3:
        tick(page.inspector.volume)
        settle(window)
        positive, negative = window.viewport.canvas.pixels * abs(filters[2]).max()
        np.testing.assert_allclose(positive - negative, filters[2], atol=1e-6)
    go_to(window, "Images")
    assert window.viewport.canvas.view.image is window.state.document.image


def test_learning_shows_its_progress_and_stop_keeps_the_filters(window, page):
    click(page.learning.options.heading)
    for field, value in (
        (page.learning.count, 6),
        (page.learning.taps, 7),
        (page.learning.steps, 5000),
    ):
        type_into(field, value)
    click(page.learning.button)
    wait_for(lambda: len(page.views.learning.numbers["Left unexplained"][0]) > 3)
    shown = page.views.galleries["Original"].mosaic.filters
    click(page.learning.button)
    settle(window)
    assert shown.shape == (6, 7, 7)
    np.testing.assert_array_equal(page.report.bank.filters, shown)


def test_an_ambiguous_file_is_previewed_and_a_bad_one_changes_nothing(
    window, page, answer, tmp_path
):
    before = page.bank
    np.save(answer(tmp_path / "nan.npy"), np.full((9, 3, 3), np.nan))
    pick(page.load, "From a file…")
    settle(window)
    assert "NaN" in messages(window)[0]
    assert page.bank is before

    cube = np.random.default_rng(0).standard_normal((6, 6, 6))
    np.save(answer(tmp_path / "cube.npy"), cube)
    pick(page.load, "From a file…")
    settle(window)
    chooser = window.findChild(BankChooser)
    click_row(chooser.list, 1)
    settle(window)
    np.testing.assert_array_equal(chooser.gallery.mosaic.filters[2], cube[..., 2])
    click(chooser.use)
    settle(window)
    np.testing.assert_array_equal(page.report.bank.filters[2], cube[..., 2])
    window.menus.actions["Dark theme"].trigger()


def test_plots_and_galleries_export(window, page, answer, tmp_path):
    for name, tabs in (("plot", page.views.plot_tabs), ("gallery", page.views.separable_tabs)):
        for suffix in ("png", "svg", "csv"):
            answer(tmp_path / f"{name}.{suffix}")
            click(tabs.cornerWidget())
        settle(window)
        with PIL.Image.open(tmp_path / f"{name}.png") as picture:
            assert len(picture.getcolors(2**20)) > 50
        assert ElementTree.parse(tmp_path / f"{name}.svg").findall(
            ".//{*}image" if name == "gallery" else ".//{*}path"
        )
    plot, gallery = (
        list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))
        for name in ("plot.csv", "gallery.csv")
    )
    assert [float(row["Error"]) for row in plot] == page.views.by_rank.numbers["Error"][1].tolist()
    assert [
        float(row["value"]) for row in gallery
    ] == page.report.separable.filters.ravel().tolist()
