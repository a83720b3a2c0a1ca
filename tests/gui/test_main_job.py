import numpy as np
import pytest
import tifffile
from driving import click, drag_slider, go_to, paint, settle, type_into, wait_for
from pictures import f_measure
from scipy import ndimage

import sepviewer as sv
from sepviewer.images.samples import neuron_sample


def runs_in(region, rng, count):
    """Ends of short horizontal strokes that lie inside a region."""
    room = np.argwhere(ndimage.binary_erosion(region, np.ones((3, 5))))
    return [((y, x - 1), (y, x + 1)) for y, x in rng.choice(room, min(count, len(room)), False)]


@pytest.fixture(params=["sample", "OP_1"])
def task(request, tmp_path):
    if request.param == "OP_1":
        folder = request.getfixturevalue("data") / "diadem"
        return folder / "OP_1.tif", tifffile.imread(folder / "OP_1_truth.tif") > 0, 0.5
    sample = neuron_sample()
    sv.write_image(tmp_path / "neuron.tif", sample.image)
    return tmp_path / "neuron.tif", sample.truth, 0.65


def test_open_tune_paint_and_export(window, task, answer, tmp_path):
    path, truth, least = task
    answer(path)
    click(window.welcome.open_button)
    settle(window)

    go_to(window, "Filters")
    before = window.filters.rank.value
    drag_slider(window.filters.rank.slider, 0.75)
    settle(window)
    rank = window.filters.rank.value
    assert rank < before

    go_to(window, "Segment")
    rng = np.random.default_rng(0)
    for z in np.argsort(truth.sum(axis=(1, 2)))[[-12, -6, -1]]:
        type_into(window.viewport.slices.box, z + 1)
        settle(window)
        distance = ndimage.distance_transform_edt(~truth[z])
        regions = [(1, truth[z]), (0, (distance > 0) & (distance < 6)), (0, distance > 20)]
        for row, region in regions:
            for ends in runs_in(region, rng, 8):
                paint(window, row, *ends)
    wait_for(lambda: window.state.canvas.overlay and not window.state.segmentation.training)
    settle(window)
    assert window.state.segmentation.model.record.deep.bank.rank == rank
    shown = window.viewport.canvas.overlay_layer.data.copy()

    click(window.segment.segment)
    settle(window)
    out = answer(tmp_path / "result.tif")
    click(window.segment.export)
    settle(window)
    exported = tifffile.imread(out) == 2
    assert f_measure(exported, truth) > least
    np.testing.assert_array_equal(shown == 2, exported[z])
    assert sv.read_image(out).spacing == sv.read_image(path).spacing


@pytest.mark.parametrize("sample", ["retina", "neuron"])
def test_one_click_on_a_sample_shows_a_segmentation(window, sample):
    click(getattr(window.welcome, sample))
    settle(window)
    assert window.segment.isVisible()
    assert 0.003 < np.mean(window.viewport.canvas.overlay_layer.data == 2) < 0.2
