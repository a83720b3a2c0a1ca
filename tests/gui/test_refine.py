"""Refine, by real clicks."""

from functools import partial

import numpy as np
import torch
from driving import choose, click, go_to, paint, settle, wait_for
from pictures import sparse_strokes
from safetensors.torch import save_file

import sepviewer as sv
from sepviewer.gui.steps.segment import refine_panel
from sepviewer.images.labels import as_strokes


def test_refine_stop_compare_save_and_paint_on(
    window, open_image, scene, answer, tmp_path, monkeypatch
):
    # By steps, so that a slow machine gets as far, and is still at work when Stop is clicked.
    by_steps = partial(refine_panel.iter_checkpoints, steps=800, threads=1)
    monkeypatch.setattr(refine_panel, "iter_checkpoints", by_steps)
    state, panel = window.state, window.segment.refining
    bank = sv.FilterBank(np.array([[[0, 0, 0], [0, 1, -0.9], [0, 0, 0]]], float))
    state.segmentation.configure(
        bank=bank, features="separable", head="logistic"
    )  # easy to improve on
    document = open_image(scene[0])
    state.painting.paint(document, as_strokes(sparse_strokes(scene[1]), document.image))
    go_to(window, "Segment")
    quick = state.canvas.overlay.picture
    assert window.status.device.text() == state.segmentation.model.device().upper()
    click(window.segment.refine)
    click(panel.start)
    wait_for(lambda: state.segmentation.model.refined)
    click(panel.start)
    settle(window)
    refined = state.canvas.overlay.picture
    assert (
        state.segmentation.model.refined
        and (refined != quick).any()
        and "fell from" in panel.verdict.text()
    )
    assert len(panel.errors.numbers["Refined"][0]) and panel.filters.mosaic.filters.shape == (
        16,
        7,
        7,
    )

    choose(panel.which, "The quick model")
    settle(window)
    np.testing.assert_array_equal(state.canvas.overlay.picture, quick)
    for in_use in (False, True):
        path = answer(tmp_path / "work.svproject")
        window.projects.save()
        settle(window)
        window.projects.open(path)
        settle(window)
        assert state.segmentation.model.refined == sv.load_model(path).refined == in_use
        assert not window.projects.unsaved
        choose(panel.which, "The refined model")
        settle(window)
        np.testing.assert_array_equal(state.canvas.overlay.picture, refined)
    paint(window, 0, (3, 3), (3, 30))
    settle(window)
    assert not state.segmentation.model.refined and panel.which.isEnabled()


def test_a_networks_layer_loads_in_filters(window, answer, tmp_path):
    save_file({"conv.weight": torch.randn(6, 2, 5, 5)}, answer(tmp_path / "net.safetensors"))
    go_to(window, "Filters")
    window.filters._import()
    settle(window)
    assert window.state.segmentation.settings.bank.filters.shape == (12, 5, 5)
