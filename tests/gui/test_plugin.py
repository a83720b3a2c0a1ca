"""The plugin, in a real napari window."""

import napari
import napari.qt
import numpy as np
import pytest
from driving import choose, click, click_row, drag, messages, pause, settle, type_into
from pictures import discs, f_measure, pixels_of
from PySide6.QtCore import QPointF
from scipy import ndimage

import sepviewer as sv
from sepviewer.images.samples import neuron_sample


@pytest.fixture
def viewer(qtbot):
    napari.qt.get_qapp()
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    yield viewer
    unexpected = messages(viewer.window._qt_window)
    viewer.close()
    pause(0.05)
    assert not unexpected


def panel_in(viewer, name):
    panel = viewer.window.add_plugin_dock_widget("sepviewer", name)[1].panel
    settle(panel.bridge)
    return panel


def stroke(viewer, panel, row, *voxels):
    click_row(panel.page.classes.list, row)
    canvas = viewer.window._qt_viewer.canvas
    to_screen = canvas.view.transform * canvas.view.scene.transform
    worlds = (viewer.layers[0].data_to_world(voxel)[:-3:-1] for voxel in voxels)
    drag(canvas.native, [QPointF(*to_screen.map(world)[:2]).toPoint() for world in worlds])
    settle(panel.bridge)


def test_painting_with_napari_s_brush_segments_a_layer(viewer):
    pixels, truth = discs(count=5, radius=12)
    viewer.add_image(pixels, name="cells", scale=(500, 500), units=("nm", "nm"))
    panel = panel_in(viewer, "Segment")
    state = panel.bridge.state
    assert state.document.image.spacing == (None, pytest.approx(0.5), pytest.approx(0.5))
    for row, region in enumerate((~truth, truth)):
        depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        reach = depth.max() - 3
        stroke(viewer, panel, row, (y, x - reach), (y, x), (y, x + reach))
        assert state.document.strokes[0, 0, y, x] == row + 1
    assert f_measure(viewer.layers["Overlay"].data == 2, truth) > 0.75
    click(panel.page.segment)
    settle(panel.bridge)
    expected = pixels_of(state.segmentation.model.segment(state.document.image))
    np.testing.assert_array_equal(viewer.layers["cells classes"].data, expected)

    viewer.layers["Strokes"].undo()
    settle(panel.bridge)
    assert set(state.document.strokes.counts) == {1} and not viewer.layers["Overlay"].data.any()
    click(panel.page.undo)
    settle(panel.bridge)
    assert (np.asarray(viewer.layers["Strokes"].data) == 2).any() and state.segmentation.model


def test_the_sample_is_segmented_in_the_slice_on_show_and_filters_tune_it(viewer):
    (layer,) = viewer.open_sample("sepviewer", "neuron")
    segment, filters = panel_in(viewer, "Segment"), panel_in(viewer, "Filters")
    state, truth = segment.bridge.state, neuron_sample().truth
    assert filters.bridge is segment.bridge
    viewer.dims.set_current_step(0, 14)
    settle(segment.bridge)
    overlay = viewer.layers["Overlay"]
    assert overlay.data_to_world((0, 5, 7)) == pytest.approx(layer.data_to_world((14, 5, 7)))
    assert f_measure(overlay.data == 2, truth[14]) > 0.6
    before = state.segmentation.model
    type_into(filters.page.rank.box, 6)
    settle(segment.bridge)
    assert filters.page.report.separable.rank == 6 and state.segmentation.model is not before
    viewer.dims.ndisplay = 3
    settle(segment.bridge)
    assert f_measure(overlay.data == 2, truth) > 0.6


def test_layers_come_and_go_and_serve_as_channels(viewer):
    panel = panel_in(viewer, "Segment")
    state = panel.bridge.state
    viewer.open_sample("sepviewer", "retina")
    settle(panel.bridge)
    assert state.document.image.channels == 3 and (viewer.layers["Overlay"].data == 2).any()
    viewer.layers.clear()
    movie = np.random.default_rng(0).random((2, 3, 4, 40, 50))
    viewer.add_image(movie, channel_axis=0, name=["a", "b"])
    settle(panel.bridge)
    choose(panel.layer, "a + b")
    settle(panel.bridge)
    np.testing.assert_array_equal(state.document.image, movie.swapaxes(0, 1))
    assert state.segmentation.model is None
    viewer.layers["a"].data = movie[1]
    settle(panel.bridge)
    np.testing.assert_array_equal(np.asarray(state.document.image)[:, 0], movie[1])


def test_a_closed_panel_opens_again_with_its_strokes(viewer):
    viewer.open_sample("sepviewer", "neuron")
    first = panel_in(viewer, "Segment")
    bridge = first.bridge
    click(first.page.check)
    settle(bridge)
    first.parent().parent().destroyOnClose()
    del first
    pause(0.1)
    bridge.state.painting.add_class()
    settle(bridge)
    second = panel_in(viewer, "Segment")
    assert second.page.classes.list.count() == 3 and isinstance(
        bridge.state.segmentation.model, sv.Model
    )
    assert second.page.quality.isVisible() and second.page.quality.quality.f > 0.5
