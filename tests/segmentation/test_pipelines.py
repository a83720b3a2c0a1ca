"""The choices of features and head, and the settings with automatic values."""

import dataclasses

import numpy as np
import PIL.Image
import pytest
from pictures import discs, f_measure, pixels_of, sparse_strokes
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

import sepviewer as sv
from sepviewer.images.labels import masks_as_strokes
from sepviewer.kernels.convolution import outer_products
from sepviewer.segmentation.core.classifiers import as_arrays, forest_scores
from sepviewer.segmentation.core.context import ContextFilter, apply_context, untrained_context

SMALL = sv.FilterBank(np.random.default_rng(0).standard_normal((6, 5, 4)) + 0.5)


def found(model, image, number=2):
    return pixels_of(model.segment(image)) == number


@pytest.mark.parametrize(
    ("features", "head"),
    [
        ("combined", "network"),
        ("invariants", "forest"),
        ("full", "logistic"),
        ("separable", "forest"),
        ("reconstructed", "logistic"),
        ("dense", "network"),
        ("oof", "logistic"),
    ],
)
@pytest.mark.parametrize("shape", [(97, 131), (12, 40, 45)])
def test_every_pipeline_segments_tiles_and_is_saved(features, head, shape, tmp_path):
    pixels, truth = discs(shape, radius=4, count=12)
    bank = SMALL if features in ("separable", "reconstructed", "dense") else None
    model = sv.train([pixels], [sparse_strokes(truth)], features=features, head=head, bank=bank)
    assert f_measure(found(model, pixels), truth) > 0.7
    model.save(tmp_path / "model")
    tiled = sv.load_model(tmp_path / "model").predict(pixels, tile=33)
    np.testing.assert_allclose(tiled, model.predict(pixels), atol=1e-4)


def test_dense_and_exactly_reconstructed_responses_give_one_model(scene):
    separable = sv.separate(SMALL, 20, ridge=0)
    bank = sv.SeparableBank(separable.factors, separable.weights / abs(separable.weights).max(), 0)
    dense, mixed = (
        sv.train([scene[0]], [sparse_strokes(scene[1])], bank=bank, features=kind, head="logistic")
        for kind in ("dense", "reconstructed")
    )
    np.testing.assert_allclose(dense.predict(scene[0]), mixed.predict(scene[0]), atol=0.01)


def test_a_forest_as_arrays_votes_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    rows, others = rng.random((2, 300, 5), "f4")
    forest = RandomForestClassifier(7, random_state=0).fit(rows, rng.integers(1, 4, 300))
    votes = np.exp(forest_scores(as_arrays(forest), others.T.copy(), 300)).T - 0.05 / 7
    np.testing.assert_allclose(votes, forest.predict_proba(others), atol=1e-5)
    nodes = as_arrays(forest).nodes
    for column, value in ((0, 5), (1, 0), (2, len(nodes))):
        broken = nodes.copy()
        broken[0, column] = value
        with pytest.raises(sv.SepviewerError, match="trees are invalid"):
            dataclasses.replace(as_arrays(forest), nodes=broken)


def test_the_context_equals_scipys_filters():
    stage = untrained_context(sv.separate(sv.generate_bank("gabor", 9), 8), 3, 0)
    stage = dataclasses.replace(stage, blend=(0.5, 0.2, 0.0, 0.1), gains=(0.0, 0.7, 0.3))
    scores = 3 * np.random.default_rng(0).standard_normal((3, 1, 30, 40), "f4")
    padded = list(np.pad(scores, [(0, 0), *((m, m) for m in stage.margin)], "symmetric"))
    lead = (scores[1] - np.maximum(scores[0], scores[2]))[0].clip(-4, 4)
    shapes = np.tensordot(stage.mixing, outer_products(stage.factors), 1)
    expected = 0.7 * np.max([ndimage.convolve(lead, shape) for shape in shapes], axis=0)
    for sigma, weight in zip(stage.sigmas, stage.blend, strict=True):
        expected += weight * ndimage.gaussian_filter((scores[1] - scores[0])[0], sigma, truncate=3)
    result = ContextFilter(stage)(padded)
    np.testing.assert_allclose(result[1, 0], expected, atol=1e-4)
    terms = ContextFilter(stage).terms(padded).reshape(3, 5, -1)
    np.testing.assert_allclose(apply_context(stage, terms), result.reshape(3, -1), atol=1e-4)


def test_a_useless_channel_is_left_out_unless_asked_for(scene):
    noise = np.random.default_rng(0).normal(100, 20, scene[0].shape)
    image, strokes = (
        sv.Image.from_array(np.array([noise, scene[0]]), "CYX"),
        sparse_strokes(scene[1]),
    )
    for channels, used in ((None, [1]), ([0, 1], [0, 1])):
        model = sv.train([image], [strokes], channels=channels)
        assert [levels.channel for levels in model.record.normalise.levels] == used
        assert f_measure(found(model, image), scene[1]) > 0.9


def test_wide_faint_structures_are_seen_at_a_coarser_scale(model):
    truth = discs((600, 600), count=5, radius=60)[1]
    pixels = np.random.default_rng(0).normal(100, 30, truth.shape) + 20 * truth
    automatic = sv.train([pixels], [sparse_strokes(truth)])
    assert automatic.record.resample.shrink[2] >= 4
    assert model.record.resample.shrink == (1, 1, 1)
    assert f_measure(found(automatic, pixels), truth) > 0.9
    in_micrometres = sv.Image.from_array(pixels, "YX", (0.5, 0.5))
    chosen = sv.train([in_micrometres], [sparse_strokes(truth)], structure_size=24)
    assert chosen.record.resample.shrink == (1, 3, 3)


def test_2d_features_keep_slices_apart():
    pixels, truth = discs((6, 50, 50), radius=5, count=6)
    model = sv.train([pixels], [sparse_strokes(truth)], dimensions=2, same_scale=True)
    np.testing.assert_array_equal(
        pixels_of(model.predict(pixels))[:, 3], pixels_of(model.predict(pixels[3]))
    )


def test_direction_counts_only_when_asked():
    rng = np.random.default_rng(0)
    halves = [ndimage.gaussian_filter(rng.standard_normal((120, 80)), s) for s in ((1, 5), (5, 1))]
    pixels, truth = np.hstack(halves), np.indices((120, 160))[1] >= 80
    model = sv.train([pixels], [sparse_strokes(truth)], directional=True)
    assert f_measure(found(model, pixels), truth) > 0.9
    assert f_measure(found(model, pixels.T), ~truth.T) > 0.9


def test_sensitivity_shifts_the_log_odds_and_is_saved(model, scene, tmp_path):
    model.with_sensitivity({2: 1.5}).save(tmp_path / "model")
    keener = sv.load_model(tmp_path / "model")
    assert keener.sensitivity == {1: 0, 2: 1.5}
    before, after = (np.log(pixels_of(m.predict(scene[0]))) for m in (model, keener))
    np.testing.assert_allclose(np.diff(after - before, axis=0), 1.5, atol=1e-3)
    with pytest.raises(sv.SepviewerError, match="no class 7"):
        model.with_sensitivity({7: 1})


@pytest.mark.parametrize(
    "change",
    [
        lambda p, rng: p + rng.normal(0, 20, p.shape),
        lambda p, rng: rng.poisson(p / 8),
        lambda p, rng: ndimage.gaussian_filter(p, 1.5),
        lambda p, rng: p * np.linspace(0.7, 1.2, p.shape[1]),
    ],
)
def test_a_model_survives_other_noise_focus_and_lighting(model, change):
    pixels, truth = discs(seed=4)
    assert f_measure(found(model, change(pixels * 1.0, np.random.default_rng(0))), truth) > 0.87


def saved_as(kind, array, tmp_path, **options):
    picture = PIL.Image.fromarray(array)
    (picture.quantize() if kind == "gif" else picture).save(tmp_path / f"mask.{kind}", **options)
    return sv.read_image(tmp_path / f"mask.{kind}")


@pytest.mark.parametrize(
    "make",
    [
        lambda t, _: t.astype("u2") * 65535,
        lambda t, _: t.astype("f4"),
        lambda t, _: ndimage.label(t)[0],
        lambda t, _: t * (1 + np.indices(t.shape)[1] // 6 + 30 * (np.indices(t.shape)[0] // 6)),
        lambda t, path: saved_as("png", np.dstack([t | ~t, ~t, ~t]).astype("u1") * 255, path),
        lambda t, path: saved_as("jpg", t * np.uint8(255), path, quality=90),
        lambda t, path: saved_as(
            "png", np.dstack([t * np.uint8(255), 0 * t, t]).astype("u1"), path
        ),
        lambda t, path: saved_as(
            "gif", np.dstack([t * np.uint8(255), 0 * t, t]).astype("u1"), path
        ),
    ],
)
def test_masks_as_people_save_them(scene, tmp_path, make):
    (strokes,) = masks_as_strokes(
        [make(scene[1], tmp_path)], None, [sv.Image.from_array(scene[0])]
    ).strokes
    np.testing.assert_array_equal(strokes[0, 0], scene[1] + 1)


def test_masks_of_different_kinds_go_together(scene):
    truth = scene[1]
    masks = [ndimage.label(truth)[0], truth * 255, truth * 1]
    for strokes in masks_as_strokes(masks, None, [sv.Image.from_array(truth)] * 3).strokes:
        np.testing.assert_array_equal(strokes[0, 0], truth + 1)


def test_a_result_keeps_its_background_as_a_mask(scene):
    strokes = sparse_strokes(scene[1])
    model = sv.train([scene[0]], [np.where(strokes, 3 - strokes, 0)], background=2, rank=6)
    result = model.segment(scene[0])
    assert sv.evaluate(model, [scene[0]], [result]).f == 1
    assert sv.train([scene[0]], masks=[result]).background == 2


@pytest.mark.parametrize("levels", [(0, 1, 2), (1, 2, 3), (0, 128, 255)])
def test_mask_levels_mean_the_same_in_every_image(levels):
    images = [sv.Image.from_array(np.zeros((1, 3)))] * 2
    masks = [np.take(levels, [order]) for order in ([0, 1, 2], [0, 2, 2])]
    assert [s[0, 0, 0].tolist() for s in masks_as_strokes(masks, None, images).strokes] == [
        [1, 2, 3],
        [1, 3, 3],
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {"features": "x"},
        {"head": "x"},
        {"dimensions": 4},
        {"channels": [1]},
        {"structure_size": -1},
    ],
)
def test_bad_settings_are_refused(scene, settings):
    with pytest.raises(sv.SepviewerError):
        sv.train([scene[0]], [sparse_strokes(scene[1])], **settings)


def test_a_model_of_op_1_is_not_fooled_by_the_noise_of_op_3(data):
    def read(name):
        return sv.read_image(data / "diadem" / f"{name}.tif")

    marked = found(sv.train([read("OP_1")], [read("OP_1_strokes")]), read("OP_3"))
    truth = pixels_of(read("OP_3_truth")) > 0
    assert marked.sum() <= 3 * truth.sum()
    assert f_measure(marked, truth) > 0.3
