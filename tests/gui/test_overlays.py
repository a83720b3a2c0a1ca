import numpy as np
import pytest
from driving import choose, click, click_in, drag_slider, go_to, messages, paint, settle, type_into
from pictures import discs, pixels_of, sparse_strokes
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from scipy import ndimage

import sepviewer as sv


@pytest.fixture
def trigger(window, answer, tmp_path):
    """Runs a menu action that asks for a file, and gives it this image."""

    def run(action, image):
        sv.write_image(answer(tmp_path / "labels.tif"), image)
        window.menus.actions[action].trigger()
        settle(window)

    return run


@pytest.fixture
def canvas(window, open_image, trigger, scene):
    open_image(scene[0])
    go_to(window, "Segment")
    trigger("Import strokes…", sparse_strokes(scene[1]))
    return window.viewport.canvas


def test_each_style_shows_the_models_answer(window, canvas, model, scene):
    chances, inside = pixels_of(model.predict(scene[0])), pixels_of(model.segment(scene[0])) == 2
    for style, expected in (
        ("Outlines", 2 * (inside & ~ndimage.binary_erosion(inside, border_value=1))),
        ("Probability", 255 * chances[1]),
        ("Uncertainty", 255 * (1 - abs(chances[0] - chances[1]))),
        ("Classes", 2 * inside),
    ):
        choose(window.segment.overlay, style)
        settle(window)
        layers = [canvas.overlay_layer, canvas.shade_layer][:: -1 if style[0] in "PU" else 1]
        np.testing.assert_allclose(layers[0].data, expected, atol=1.01 * (style[0] in "PU"))
        assert layers[1] is None or not layers[1].data.any()


def test_holding_h_hides_the_overlay(window, canvas):
    window.segment.classes.list.setFocus()
    QTest.keyPress(window.windowHandle(), Qt.Key.Key_H)
    assert not canvas.overlay_layer.visible
    QTest.keyRelease(window.windowHandle(), Qt.Key.Key_H)
    assert canvas.overlay_layer.visible


def test_sensitivity_needs_no_training_and_is_saved(window, canvas, scene, answer, tmp_path):
    head, before = (
        window.state.segmentation.model.record.classifier,
        (canvas.overlay_layer.data == 2).sum(),
    )
    drag_slider(window.segment.sensitivity.slider, 0.8)
    settle(window)
    assert window.state.segmentation.model.record.classifier is head
    assert (canvas.overlay_layer.data == 2).sum() > before
    paint(window, 0, (1, 1))
    path = answer(tmp_path / "a.svmodel")
    click(window.segment.save_model)
    settle(window)
    assert sv.load_model(path).sensitivity[2] > 5
    saved = pixels_of(sv.load_model(path).segment(scene[0]))
    np.testing.assert_array_equal(saved == 2, canvas.overlay_layer.data == 2)


def test_quality_without_and_with_a_truth(window, canvas, trigger, model, scene, answer, tmp_path):
    panel = window.segment.quality
    click(window.segment.check)
    settle(window)
    assert "held out" in panel.source.text()
    assert panel.quality.pixels == np.count_nonzero(sparse_strokes(scene[1]))

    truth, field = np.roll(scene[1], 2, axis=0), np.indices(scene[1].shape)[1] < 90
    trigger("Compare with a truth mask…", truth * np.uint8(255))
    sv.write_image(answer(tmp_path / "field.tif"), field)
    click(panel.field)
    choose(window.segment.overlay, "Errors")
    settle(window)
    assert panel.quality.figures() == sv.evaluate(model, [scene[0]], [truth], [field]).figures()
    assert panel.roc.numbers["ROC"][1][-1] == 1
    found = pixels_of(model.segment(scene[0])) == 2
    expected = field * ((truth & ~found) + 2 * (found & ~truth))
    np.testing.assert_array_equal(canvas.overlay_layer.data, expected)


def test_the_filters_step_plots_what_rank_buys(window, canvas):
    go_to(window, "Filters")
    plot = window.filters.views.score_plot
    window.filters.views.plot_tabs.setCurrentWidget(plot)
    settle(window)
    ranks, scores = plot.numbers["Best F"]
    assert len(ranks) == len(plot.numbers["ms per megapixel"][1]) == 6
    assert scores.min() > 0.9
    click_in(plot, ranks[3], scores[3])
    assert window.filters.rank.value == ranks[3]


def test_show_me_where_to_paint_goes_there(window, open_image, trigger):
    pixels, truth = discs((9, 300, 300), count=30, radius=5)
    document = open_image(pixels)
    go_to(window, "Segment")
    trigger("Import strokes…", sparse_strokes(truth))
    click(window.segment.where)
    settle(window)
    canvas = window.viewport.canvas
    middle = [(span.start + span.stop - 1) / 2 for span in canvas.visible()]
    assert middle[0] == document.point[0]
    np.testing.assert_allclose(canvas.viewer.scene.camera.center[1:], document.point[1:], atol=1e-3)
    assert (canvas.strokes_layer.data == 255).any()


def test_strokes_on_two_images_train_one_model_and_settings_reach_it(window, open_image, trigger):
    for number in (1, 2):
        pixels, truth = discs(seed=number)
        open_image(
            sv.Image.from_array(np.array([pixels, pixels]), "CYX", (0.5, 0.5)), f"{number}.tif"
        )
        go_to(window, "Segment")
        trigger("Import strokes…", number * (sparse_strokes(truth) == number))
    form = window.segment.features
    click(form.fold.heading)
    form.channels.menu().actions()[2].trigger()
    type_into(form.size_box, 16)
    choose(form.choices["head"], "Logistic (ℓ1)")
    settle(window)
    record = window.state.segmentation.model.record
    assert [levels.channel for levels in record.normalise.levels] == [1]
    assert (record.resample.shrink[2], record.classifier.kind) == (2, "logistic")
    open_image(pixels, "grey.tif")
    assert "1 channel, but the model was trained on 2" in window.segment.advice.text()


def test_a_mask_is_imported_and_one_of_another_size_refused(window, canvas, trigger, scene):
    trigger("Import a full mask…", scene[1][1:])
    assert "96×131" in messages(window)[0]
    trigger("Import a full mask…", scene[1])
    np.testing.assert_array_equal(window.state.document.strokes[0, 0], scene[1] + 1)
