import tracemalloc

import numpy as np
import pytest
from pictures import Virtual, discs, f_measure, pixels_of, sparse_strokes
from scipy import ndimage

import sepviewer as sv
from sepviewer.images.labels import as_strokes
from sepviewer.images.samples import neuron_sample
from sepviewer.segmentation.settings import TrainSettings
from sepviewer.segmentation.trainer import Trainer


def structure(model, image, **options):
    return pixels_of(model.segment(image, **options)) == 2


def calibrated(pixels, size):
    return sv.Image.from_array(pixels, "YX", (size, size))


@pytest.fixture(scope="module")
def stack():
    pixels, truth = discs((14, 50, 60), radius=5, count=8)
    return pixels, truth, sv.train([pixels], [sparse_strokes(truth)])


@pytest.fixture(scope="module")
def calibrated_model(scene):
    return sv.train([calibrated(scene[0], 0.5)], [sparse_strokes(scene[1])])


def test_segments_an_unseen_image(model):
    pixels, truth = discs(seed=1)
    chances, classes = model.predict(pixels), model.segment(pixels)
    assert (chances.data.shape, chances.data.dtype) == ((1, 2, 1, 97, 131), np.float32)
    np.testing.assert_allclose(chances.data.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(pixels_of(classes), 1 + pixels_of(chances).argmax(axis=0))
    assert f_measure(pixels_of(classes) == 2, truth) > 0.9
    assert classes.background == 1


def test_the_neuron_sample_is_segmented_from_its_strokes():
    sample = neuron_sample()
    result = sv.train([sample.image], [sample.strokes]).segment(sample.image)
    assert result.spacing == sample.image.spacing
    assert f_measure(pixels_of(result) == 2, sample.truth) > 0.75


def test_classes_that_only_a_channel_tells_apart():
    (red, in_red), (green, in_green) = discs(seed=1, count=7), discs(seed=2, count=7)
    classes = np.where(in_red & in_green, 0, 1 + in_red + 2 * in_green)
    image = sv.Image.from_array(np.dstack([red, green]), "YXC")
    found = pixels_of(sv.train([image], [sparse_strokes(classes - 1)]).segment(image))
    assert min(f_measure(found == n, classes == n) for n in (1, 2, 3)) > 0.8


@pytest.mark.parametrize("tile", [32, 50])
def test_tiles_do_not_change_the_result(model, scene, stack, tile):
    for trained, pixels in ((model, scene[0]), (stack[2], stack[0])):
        tiled = trained.predict(pixels, tile=(5, tile, tile))
        np.testing.assert_allclose(tiled, trained.predict(pixels, tile=1000), atol=1e-5)


def test_the_seed_alone_fixes_the_model(scene):
    pixels, strokes = scene[0], sparse_strokes(scene[1])
    first, again, other = (
        sv.train([pixels], [strokes], seed=seed, threads=threads).predict(pixels)
        for seed, threads in ((1, 1), (1, 3), (2, 1))
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_training_again_after_a_stroke_equals_training_afresh(scene):
    image, trainer = sv.Image.from_array(scene[0]), Trainer()
    strokes = as_strokes(sparse_strokes(scene[1]), image)
    trainer.fit([image], [strokes], TrainSettings())
    strokes = strokes.painted((0, 0, 2, 2), np.ones((1, 3, 9), bool), 1)
    again = trainer.fit([image], [strokes], TrainSettings())
    np.testing.assert_array_equal(again.predict(image), sv.train([image], [strokes]).predict(image))


def test_an_unpainted_class_keeps_its_number_and_is_never_predicted(scene, tmp_path):
    strokes = sparse_strokes(scene[1])
    strokes[strokes == 2] = 3
    classes = [sv.PixelClass(n, f"=细胞 {n}", f"#00ff0{n}") for n in (1, 2, 3)]
    sv.train([scene[0]], [strokes], classes=classes).save(tmp_path / "model")
    for model in (sv.load_model(tmp_path / "model"), sv.train([scene[0]], [strokes])):
        assert set(np.unique(model.segment(scene[0]))) == {1, 3}
        assert not pixels_of(model.predict(scene[0]))[1].any()
    assert sv.load_model(tmp_path / "model").classes == tuple(classes)


@pytest.mark.parametrize("value", [True, 1, 255])
def test_a_full_mask_counts_only_inside_its_field(scene, value):
    pixels, truth = scene
    field = np.indices(truth.shape)[1] < 60
    model = sv.train([pixels], masks=[np.where(field, truth, ~truth) * value], within=[field])
    assert [entry.number for entry in model.classes] == [1, 2]
    assert f_measure(structure(model, pixels), truth) > 0.93


def test_time_points_are_independent(model):
    movie = np.array([discs((32, 48), seed, 3)[0] for seed in range(5)])
    before = np.asarray(model.predict(sv.Image.from_array(movie, "TYX")))
    movie[2] = 255 - movie[2]
    after = np.asarray(model.predict(sv.Image.from_array(movie, "TYX")))
    assert after.shape == (5, 2, 1, 32, 48)
    assert (before != after).any(axis=(1, 2, 3, 4)).tolist() == [False, False, True, False, False]


@pytest.mark.parametrize("shape", [(1, 32, 32), (2, 32, 32), (1, 1, 1), (5, 1, 2)])
def test_images_smaller_than_the_filters(stack, shape):
    result = stack[2].predict(np.random.default_rng(0).random(shape))
    assert result.data.shape == (1, 2, *shape)
    assert np.isfinite(result).all()


@pytest.mark.parametrize("value", [0, 7, 1e-30, 1e30, np.nan])
def test_a_constant_image_is_background(model, value):
    image = np.full((40, 40), value, np.float32)
    assert np.isfinite(model.predict(image)).all()
    assert not structure(model, image).any()


@pytest.mark.parametrize(
    "convert",
    [
        lambda p: p.astype("u2") * 16,
        lambda p: (p.astype("u2") * 16 + 500).astype(">u2"),
        lambda p: p.astype("f4") / 255,
        lambda p: p.astype("f4") * 1e-30,
        lambda p: p.astype("f4") * 1e30,
        lambda p: p + 1e9,
    ],
)
def test_bit_depth_and_exposure_do_not_matter(model, scene, convert):
    np.testing.assert_allclose(model.predict(convert(scene[0])), model.predict(scene[0]), atol=1e-3)


@pytest.mark.parametrize("fault", [65535, np.nan, np.inf])
def test_a_bad_pixel_spoils_only_its_surroundings(model, scene, fault):
    pixels = scene[0].astype("f4")
    pixels[40, 60] = fault
    changed = structure(model, pixels) != structure(model, scene[0])
    changed[30:51, 50:71] &= not np.isfinite(fault)
    assert changed.sum() <= 5


@pytest.mark.parametrize(("box", "value"), [(np.s_[5:17, 5:17], 65535), (np.s_[:, :20], 0)])
def test_a_speck_or_a_blank_border_leaves_the_rest_alone(model, box, value):
    pixels, truth = discs((300, 300), seed=2, count=80)
    pixels = pixels.astype("u2") + 100
    pixels[box] = value
    assert f_measure(structure(model, pixels)[:, 60:], truth[:, 60:]) > 0.9


def test_nan_pixels_are_masked_in_training_and_in_any_tiling(scene):
    pixels, truth = scene[0].astype("f4"), scene[1]
    gaps = np.random.default_rng(0).random(pixels.shape) < 0.03
    gaps[20:45, 25:70] = True
    pixels[gaps] = np.nan
    model = sv.train([pixels], [sparse_strokes(truth)])
    assert not structure(model, pixels)[gaps].any()
    assert f_measure(structure(model, pixels), truth & ~gaps) > 0.88
    np.testing.assert_allclose(model.predict(pixels, tile=32), model.predict(pixels), atol=1e-5)


def test_a_stack_that_is_nearly_all_zeros():
    _, truth = discs((20, 100, 100), count=4, radius=3.5)
    pixels = (truth * np.random.default_rng(0).integers(100, 200, truth.shape)).astype(np.uint8)
    assert np.mean(pixels == 0) > 0.995
    assert f_measure(structure(sv.train([pixels], [sparse_strokes(truth)]), pixels), truth) > 0.75


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng: rng.normal(30, 6, (300, 300)),
        lambda rng: rng.normal(1000, 90, (300, 300)) + np.linspace(0, 60, 300),
        lambda rng: rng.poisson(0.3, (300, 300)),
        lambda rng: ndimage.gaussian_filter(rng.normal(30, 12, (300, 300)), 0.7),
        lambda rng: ndimage.gaussian_filter(rng.normal(30, 12, (300, 300)), 1.5),
    ],
)
def test_an_empty_well_has_no_objects(model, noise):
    assert not structure(model, noise(np.random.default_rng(0))).any()


def test_same_scale_lets_brightness_be_the_signal(scene):
    bright, dim = scene[0], scene[0] // 3
    strokes = sparse_strokes(scene[1])
    model = sv.train([bright, dim], [strokes, np.where(strokes == 2, 3, strokes)], same_scale=True)
    pixels, truth = discs(seed=5)
    assert f_measure(pixels_of(model.segment(pixels)) == 2, truth) > 0.8
    assert f_measure(pixels_of(model.segment(pixels // 3)) == 3, truth) > 0.8


def test_a_voxel_size_on_one_side_only_or_nearly_equal_changes_nothing(
    model, calibrated_model, scene
):
    expected = model.predict(scene[0])
    np.testing.assert_array_equal(model.predict(calibrated(scene[0], 0.5)), expected)
    np.testing.assert_array_equal(calibrated_model.predict(scene[0]), expected)
    np.testing.assert_array_equal(calibrated_model.predict(calibrated(scene[0], 0.53)), expected)


@pytest.mark.parametrize("zoom", [2, 0.6])
def test_another_voxel_size_is_resampled(calibrated_model, zoom):
    pixels, truth = (ndimage.zoom(a, zoom, order=0) for a in discs(seed=3))
    image = calibrated(pixels, 0.5 / zoom)
    result = calibrated_model.predict(image, tile=1000)
    assert result.spacing == image.spacing
    assert "resampled" in result.notes[0]
    assert f_measure(pixels_of(result)[1] > 0.5, truth) > 0.88
    np.testing.assert_allclose(calibrated_model.predict(image, tile=37), result, atol=1e-5)


def test_training_images_may_differ_in_voxel_size(scene):
    fine, fine_truth = (ndimage.zoom(a, 2, order=0) for a in discs(seed=3))
    only = [sparse_strokes(scene[1]) == 1, 2 * (sparse_strokes(fine_truth) == 2)]
    model = sv.train([calibrated(scene[0], 0.5), calibrated(fine, 0.25)], only)
    assert f_measure(structure(model, scene[0]), scene[1]) > 0.85


def test_an_absurd_voxel_size_is_refused_unless_ignored(calibrated_model, scene):
    image = calibrated(scene[0], 170_000)
    with pytest.raises(sv.SepviewerError, match="ignore the voxel size"):
        calibrated_model.segment(image)
    assert f_measure(structure(calibrated_model, image, ignore_voxel_size=True), scene[1]) > 0.9


@pytest.mark.parametrize(("z", "reach"), [(0.1, 31), (0.3, 10), (1.25, 0)])
def test_features_reach_through_as_many_slices_as_the_voxel_size_says(stack, z, reach):
    image = sv.Image.from_array(stack[0], "ZYX", (z, 0.1, 0.1))
    model = sv.train([image], [sparse_strokes(stack[1])])
    assert max(stage.margin[0] for stage in model.record.stages) == reach


def test_a_given_bank_is_used(scene):
    bank = sv.separate(np.random.default_rng(0).standard_normal((6, 4, 7)), 3)
    model = sv.train([scene[0]], [sparse_strokes(scene[1])], bank=bank)
    np.testing.assert_array_equal(model.record.context.factors[1], bank.factors[1])


@pytest.mark.parametrize(
    ("strokes", "cause"),
    [
        (np.zeros((97, 131)), "Nothing is painted"),
        (np.full((97, 131), 2), "Only class 2"),
        (np.ones((131, 97)), "131×97 .* 97×131"),
        (np.full((97, 131), 0.5), "whole numbers .* 0.5"),
        (np.full((97, 131), -1), "whole numbers .* -1"),
    ],
)
def test_bad_strokes_are_refused(scene, strokes, cause):
    with pytest.raises(sv.SepviewerError, match=cause):
        sv.train([scene[0]], [strokes])


def test_mismatches_are_refused_with_both_counts(model, scene):
    colour, strokes = (
        sv.Image.from_array(np.dstack([scene[0]] * 3), "YXC"),
        sparse_strokes(scene[1]),
    )
    with pytest.raises(sv.SepviewerError, match=r"3 channels, .* 1 channel"):
        model.segment(colour)
    with pytest.raises(sv.SepviewerError, match=r"has 3 channels, .* has 1 channel"):
        sv.train([scene[0], colour], [strokes, strokes])
    with pytest.raises(sv.SepviewerError, match=r"is 1, but there are 2"):
        sv.train([scene[0], scene[0]], [strokes])
    with pytest.raises(sv.SepviewerError, match="ambiguous"):
        model.segment(np.zeros((20, 20, 3)))


def test_memory_does_not_grow_with_a_stack_streamed_to_disk(model, scene, tmp_path):
    peaks = []
    for depth in (5, 50):
        image = sv.Image.from_array(Virtual(scene[0][None], (depth, 640, 640)), "ZYX")
        tracemalloc.start()
        result = model.predict(image, out=tmp_path / f"{depth}.tif", threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
    np.testing.assert_array_equal(result.data[0, :, 7], model.predict(image).data[0, :, 7])


def test_a_cancelled_prediction_leaves_the_old_file(model, scene, tmp_path):
    (path := tmp_path / "result.tif").write_text("old")
    progress = sv.Progress(lambda _: progress.cancel())
    with pytest.raises(sv.Cancelled):
        model.segment(scene[0], out=path, tile=20, progress=progress)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("shape", [(97, 131), (20, 48, 48)])
def test_a_memory_budget_holds_and_changes_nothing(shape, tmp_path):
    pixels, truth = discs(shape)
    model = sv.train([pixels], [sparse_strokes(truth)])
    large = np.tile(pixels, (12, 12) if len(shape) == 2 else (1, 7, 7))
    expected, memory = model.predict(large), 0.04 if len(shape) == 2 else 0.08
    tracemalloc.start()
    result = model.predict(large, tmp_path / "a.tif", threads=4, memory=memory)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e9 * memory
    np.testing.assert_allclose(result, expected, atol=1e-5)
    with pytest.raises(sv.SepviewerError, match="over the memory budget"):
        model.segment(large, memory=1e-4)
