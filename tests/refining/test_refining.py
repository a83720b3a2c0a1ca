"""Stacks of separable layers: the engine against SciPy and torch, and refining itself."""

import dataclasses
import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch
from fields import count, lines_across, nuclei
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import discs, f_measure, pixels_of, sparse_strokes
from scipy import ndimage

import sepviewer as sv
from sepviewer.data.classifiers import ClassBias
from sepviewer.data.cnn import ConvLayer
from sepviewer.data.features import Normalise, TrainingIntensity
from sepviewer.images.labels import as_strokes, masks_as_strokes
from sepviewer.refining import refine as refining
from sepviewer.refining.core.batches import HELD_OUT, BatchSampler, TrainingTile
from sepviewer.refining.core.trainer import CNNTrainer, initial_cnn
from sepviewer.segmentation.core.cnn import CNNRunner
from sepviewer.segmentation.core.engine import NUMBA
from sepviewer.segmentation.devices import engine_for

QUIET = Normalise((TrainingIntensity(0, 0.0, 1.0, 0.0, 1e-6),))


def random_stack(axes, channels=1):
    rng = np.random.default_rng(0)
    factors = [rng.normal(size=(16, taps)).astype("f4") for taps in (3, 7, 7)[-axes:]]
    stack = initial_cnn(factors, channels, (1, 2), 0)
    return dataclasses.replace(stack, readout=rng.normal(0, 0.05, stack.readout.shape).astype("f4"))


def with_cnn(model, stack):
    stages = model.record.normalise, model.record.resample, stack, ClassBias((0.0, 0.0), (0.0, 0.0))
    return sv.Model(dataclasses.replace(model.record, stages=stages))


@settings(max_examples=25)
@given(
    st.tuples(st.integers(3, 5), st.integers(7, 18), st.integers(7, 150)),
    st.sampled_from([2, 3]),
    st.sampled_from([1, 3, 7]),
    st.integers(1, 6),
    st.booleans(),
)
def test_a_layer_equals_scipy(shape, axes, taps, planes, residual):
    rng = np.random.default_rng(0)
    factors = tuple(rng.normal(size=(planes, n)).astype("f4") for n in (3, taps, taps)[-axes:])
    mixing = rng.normal(size=(planes + (not residual), planes + 1)).astype("f4")
    layer, source = (
        ConvLayer(factors, mixing, 0, residual),
        rng.normal(size=(planes, *shape)).astype("f4"),
    )
    filtered = source.astype(float)
    for (axis, factor), plane in itertools.product(enumerate(factors, 3 - axes), range(planes)):
        filtered[plane] = ndimage.convolve1d(filtered[plane], factor[plane], axis)
    expected = np.maximum(0, np.tensordot(mixing[:, :-1], filtered, 1) + mixing[:, -1:, None, None])
    expected += source if residual else 0
    valid = (slice(reach, size - reach) for reach, size in zip(layer.reach, shape, strict=True))
    expected = expected[:, *valid]
    for engine in (NUMBA, engine_for("torch-cpu")):
        found = engine.download(engine.layer(layer)(engine.upload(source)))
        np.testing.assert_allclose(found, expected, 1e-4, 1e-4)


@pytest.mark.parametrize("axes", [2, 3])
def test_the_engine_gives_what_was_tuned(axes, monkeypatch):
    monkeypatch.setattr("sepviewer.refining.core.trainer._has_bfloat16", lambda _: False)
    rng, start = np.random.default_rng(0), random_stack(axes, 2)
    (front, edge, _), tuner = start.margin, CNNTrainer(start, False, "cpu")
    crops = rng.normal(size=(1, 1 + 2 * front, 8 + 2 * edge, 12 + 2 * edge, 2)).astype("f4")
    for _ in range(3):
        tuner.step(crops, rng.random(crops.shape, "f4") / crops.size, 0.2)
    stack = tuner.cnn()
    found = CNNRunner(stack, NUMBA)(np.moveaxis(crops[0], -1, 0).copy())
    # A second tuner must take up where the first left off.
    for scores in (
        tuner.scores(torch.tensor(crops), False),
        CNNTrainer(stack, True, "cpu").scores(torch.tensor(crops)),
    ):
        expected = scores.detach()[0, front, edge:-edge, edge:-edge].permute(2, 0, 1)
        np.testing.assert_allclose(found[:, 0], expected, 1e-3, 1e-3)
    assert np.ptp(found) > 0.1


@pytest.mark.parametrize("shape", [(1, 97, 131), (1, 2, 3), (7, 37, 45)])
def test_tiles_and_devices_do_not_change_a_stacks_result(model, shape):
    refined = with_cnn(model, random_stack(2 + (shape[0] > 1)))
    image = sv.Image.from_array(discs(shape)[0], "ZYX")
    whole = refined.predict(image, tile=200)
    assert shape[1] < 3 or np.ptp(np.asarray(whole)[0, 1]) > 0.1
    for options in ({"tile": (3, 33, 50)}, {"device": "torch-cpu"}):
        np.testing.assert_allclose(refined.predict(image, **options), whole, atol=2e-5)


def test_labels_turn_with_their_pixels_and_held_out_ones_teach_nothing():
    labels = 1 + discs((1, 60, 70))[1].astype(np.uint8)
    pixels = 100 * (labels[..., None] - 1).astype("f4")
    sheet = TrainingTile(pixels, labels, np.zeros((*labels.shape, 2), np.uint8))
    crops, wanted = BatchSampler([sheet], True, QUIET, 0, (1, 1), False, 0).batch(8, 1, 32)
    for crop, weights in zip(crops, wanted, strict=True):
        empty = not weights[..., 1].any() and np.ptp(crop) < 8
        assert empty or np.corrcoef(crop.ravel(), weights[..., 1].ravel())[0, 1] > 0.999
    labels[labels == 2], sheet.pseudo_labels[:] = HELD_OUT, 255
    assert (
        not BatchSampler([sheet], False, QUIET, 0, (1, 1), False, 0)
        .batch(8, 1, 32)[1][..., 1]
        .any()
    )


@pytest.fixture(scope="module")
def poor(scene):
    """A model that knows only the faintest of cues."""
    bank = sv.FilterBank(np.array([[[0, 0, 0], [0, 1, -0.9], [0, 0, 0]]], float))
    return sv.train(
        [scene[0]], [sparse_strokes(scene[1])], bank=bank, features="separable", head="logistic"
    )


def test_masks_improve_a_poor_model_which_then_needs_no_torch(poor, scene, tmp_path):
    refined = sv.refine(poor, [scene[0]], masks=[scene[1]], steps=100)
    pixels, truth = discs(seed=5)
    before, after = (f_measure(pixels_of(m.segment(pixels)) == 2, truth) for m in (poor, refined))
    assert after > max(0.93, before + 0.05)
    refined.save(tmp_path / "model")
    sv.write_image(tmp_path / "a.tif", pixels)
    (tmp_path / "torch.py").write_text("raise ImportError")  # found first, in the working folder
    command = [sys.executable, "-m", "sepviewer"]
    subprocess.run([*command, "predict", "model", "a.tif", "-o", "out"], check=True, cwd=tmp_path)
    np.testing.assert_array_equal(sv.read_image(tmp_path / "out/a.tif"), refined.segment(pixels))
    words = ["refine", "model", "a.tif", "--masks", "out/a.tif", "-o", "new"]
    refusal = subprocess.run([*command, *words], cwd=tmp_path, capture_output=True, text=True)
    assert refusal.returncode == 1 and 'pip install ".[torch]"' in refusal.stderr


def test_strokes_refine_a_stack_with_coarse_slices_and_three_classes():
    pixels, truth = discs((12, 64, 64), count=14)
    bright = truth & (np.arange(64) < 32)
    pixels, strokes = pixels + 80 * bright.astype("u2"), sparse_strokes(truth)
    strokes[bright & (strokes > 0)] = 5
    image = sv.Image.from_array(pixels, "ZYX", (1, 0.4, 0.4))
    model = sv.train([image], [strokes]).with_sensitivity({5: 0.5})
    *_, last = refining.iter_checkpoints(model, [image], [as_strokes(strokes, image)], 60, steps=80)
    assert last.latest.record.volumetric and last.latest.sensitivity == model.sensitivity
    assert np.mean(pixels_of(last.latest.segment(image)) == pixels_of(model.segment(image))) > 0.93


def test_a_good_model_is_not_replaced_by_a_hasty_one(model, scene):
    assert sv.refine(model, [scene[0]], [sparse_strokes(scene[1])], steps=3) is model


def test_a_seed_and_the_steps_of_a_timed_run_repeat_it(poor, scene):
    image = sv.Image.from_array(scene[0])
    given = poor, [image], [as_strokes(sparse_strokes(scene[1]), image)]
    *_, timed = refining.iter_checkpoints(*given, 1.5, seed=4)
    *_, again = refining.iter_checkpoints(*given, 60, steps=timed.steps, seed=4)
    *_, other = refining.iter_checkpoints(*given, 60, steps=timed.steps, seed=5)
    assert timed.latest.provenance == again.latest.provenance != other.latest.provenance


@pytest.mark.parametrize(("features", "share"), [("invariants", 0.5), ("full", 0.25)])
def test_from_strokes_the_new_layers_get_only_a_share(scene, tmp_path, features, share):
    model = sv.train([scene[0]], [sparse_strokes(scene[1])], features=features)

    def log_odds(model):
        return np.diff(np.log(pixels_of(model.predict(scene[0], tile=50)).astype(float)), axis=0)

    image = sv.Image.from_array(scene[0])
    strokes = [as_strokes(sparse_strokes(scene[1]), image)]
    *_, last = refining.iter_checkpoints(model, [image], strokes, 60, steps=10)
    last.latest.save(tmp_path / "model")
    blended = sv.load_model(tmp_path / "model")
    alone = with_cnn(model, blended.record.cnn)
    assert blended.refined
    expected = (1 - share) * log_odds(model) + share * log_odds(alone)
    assert np.ptp(log_odds(blended) - expected) < 1e-3


def test_a_model_refined_on_masks_keeps_to_the_rules_of_intensity():
    pixels, labels = nuclei([1000] * 40)
    first, image = sv.train([pixels], [lines_across(labels > 0)]), sv.Image.from_array(pixels)
    masks = masks_as_strokes([labels > 0], None, [image]).strokes
    *_, last = refining.iter_checkpoints(first, [image], masks, 60, steps=300)
    for light, expected in (([40] * 40, 0), ([500] * 40, 40), ([1000] * 40 + [10000] * 4, 44)):
        assert count(last.latest, nuclei(light, 1)[0]) == expected


def test_one_stroke_a_class_and_missing_values_will_do(poor, scene):
    pixels, strokes = scene[0].astype("f4"), np.zeros(scene[1].shape, np.uint8)
    pixels[:9, :30] = np.nan
    strokes[40:52] = 1 + scene[1][40:52]
    strokes[strokes == 2] *= ndimage.label(strokes == 2)[0][strokes == 2] == 1
    image = sv.Image.from_array(pixels)
    rounds = list(
        refining.iter_checkpoints(poor, [image], [as_strokes(strokes, image)], 60, steps=20)
    )
    assert np.isfinite([entry.error for entry in rounds]).all() and rounds[-1].steps == 20


def test_cancelling_stops_it_and_bad_input_is_refused(model, scene):
    strokes, threads = sparse_strokes(scene[1]), torch.get_num_threads()
    progress = sv.Progress(lambda done: done > 0.01 and progress.cancel())
    with pytest.raises(sv.Cancelled):
        sv.refine(model, [scene[0]], [strokes], seconds=3, progress=progress, threads=1)
    assert torch.get_num_threads() == threads
    for labels, options, cause in (
        (strokes, {"seconds": 0}, "above 0 seconds"),
        (strokes, {"steps": 0}, "at least one step"),
        (strokes * 2, {}, "classes 1, 2, but the labels have 2, 4"),
        (strokes, {"device": "gpu"}, "one of auto"),
        (strokes, {"device": "cuda:99"}, "finds no device"),
    ):
        with pytest.raises(sv.SepviewerError, match=cause):
            sv.refine(model, [scene[0]], [labels], **options)


def test_the_command(run, poor, scene):
    poor.save("poor")
    sv.write_image("mask.tif", scene[1])
    report = run("refine poor a.tif --masks mask.tif -o better --steps 60 --device cpu --json")
    assert report["improved"] and report["best_error"] < report["first_error"]
    assert report["device"] == "cpu" and "separable layers" in run("info better")
    assert "--overwrite" in run("refine poor a.tif --masks mask.tif -o better", 1)
