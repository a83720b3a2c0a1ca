"""A pixel value means the same in every image, whatever else is in the field."""

from pathlib import Path

import numpy as np
import pytest
from fields import X, Y, count, found_of, lines_across, monolayer, nuclei, photons, slide
from hypothesis import given
from hypothesis import strategies as st
from pictures import f_measure, pixels_of
from scipy import ndimage

import sepviewer as sv
from sepviewer.data.arrays import whole
from sepviewer.data.features import Invariants, Responses, Texture
from sepviewer.kernels import normalisation
from sepviewer.segmentation.core import gains
from sepviewer.segmentation.core.features import Features

STORED = Path(__file__).parents[1] / "stored"
ORDINARY = [1000] * 40


def trained(pixels, classes, **settings):
    return sv.train([pixels], [lines_across(classes)], **settings)


@pytest.fixture(scope="module")
def counter():
    pixels, labels = nuclei(ORDINARY)
    return trained(pixels, labels > 0)


def movie(frames):
    return sv.Image.from_array(np.array(frames), "TYX")


@pytest.mark.parametrize("times", [4, 10, 50])
def test_bright_cells_hide_no_others(counter, times):
    pixels, labels = nuclei([1000 * times] * 5 + ORDINARY, 1)
    assert found_of(counter, pixels, labels).all()
    assert count(counter, pixels) == 45


@pytest.mark.parametrize("positive", [0, 1, 2, 5, 20])
def test_a_dose_series_counts_its_positive_cells(counter, positive):
    pixels = nuclei([1000] * positive + [60] * (40 - positive), 2)[0]
    for stored in (pixels, pixels.astype("f4"), 16 * pixels, pixels / 4095):
        assert count(counter, stored) == positive


@pytest.mark.parametrize("exposure", [0.4, 2.5, 6])
def test_another_exposure_needs_no_rescaling(counter, exposure):
    pixels, labels = nuclei(exposure * np.array(ORDINARY), 3, ground=100 * exposure)
    assert found_of(counter, pixels, labels).all()
    assert count(counter, pixels) == 40


def test_a_speck_in_the_training_image_changes_nothing(counter):
    pixels, labels = nuclei(ORDINARY)
    pixels[(np.hypot(Y - 317, X - 317) < 6) & (labels == 0)] = 60000
    model = trained(pixels, labels > 0)
    assert count(model, nuclei([500] * 40, 4)[0]) == 40


@pytest.mark.parametrize(("cover", "offset"), [(0.3, 0), (0.6, 0), (0.8, 0), (0.6, 2000)])
def test_empty_and_confluent_wells(cover, offset):
    pixels, mask = monolayer(cover, 1)
    model = trained(pixels + offset, mask)
    for share in (0, 0.1, 1):
        well = monolayer(share, 9)[0] + offset
        for stored in (well, well.astype("f4")):
            assert np.mean(pixels_of(model.segment(stored)) == 2) == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize(("dim", "how_many"), [(500, 20), (300, 8), (150, 8)])
def test_dim_things_painted_as_background_stay_background(dim, how_many):
    pixels, labels = nuclei([dim] * how_many + [1000] * 30)
    model = trained(pixels, labels > how_many)
    found = found_of(model, *nuclei([dim] * 25 + [1000] * 25 + [5000] * 5, 7))
    assert found.tolist() == [False] * 25 + [True] * 30


def test_brown_nuclei_are_counted_however_few_and_however_stained():
    model = trained(*slide(20, 0))
    for brown, strength in ((0, 1), (3, 1), (6, 1), (60, 1), (20, 0.7), (20, 1.4), (0, 1.4)):
        image = slide(brown, 8, strength)[0]
        assert (count(model, image, 2), count(model, image, 3)) == (60 - brown, brown)
    deep = sv.Image(np.asarray(slide(6, 8)[0]).astype("u2") * 257, name="deep")
    assert count(model, deep, 3) == 6
    assert len(model.segment(deep).notes) == 1  # one gain for the three colours


def test_hot_and_dead_pixels_are_no_objects_in_any_tiling(counter):
    pixels, rng = nuclei([], 1)[0], np.random.default_rng(0)
    pixels[rng.integers(0, 320, 60), rng.integers(0, 320, 60)] = rng.integers(1000, 65535, 60)
    pixels[0, 0] = pixels[31, 32] = 65535
    assert count(counter, pixels) == 0
    np.testing.assert_allclose(counter.predict(pixels, tile=32), counter.predict(pixels), atol=1e-5)


def test_lone_pixels_count_if_they_are_what_was_painted():
    spots = (Y % 30 == 1) & (X % 23 == 5)
    pixels = photons(0 * Y, 0) + 900 * spots.astype("u2")
    strokes = np.where(spots, 2, (Y % 30 == 15) | ((Y % 30 == 1) & (X % 23 > 7))).astype("u1")
    assert pixels_of(sv.train([pixels], [strokes]).segment(pixels))[spots].min() == 2


@pytest.mark.parametrize(
    ("convert", "said"),
    [
        (lambda p: p * np.uint16(16), "16 times"),
        (lambda p: p * np.uint16(5), "are 5"),
        (lambda p: (p // 8).astype("u1"), "0.12"),
        (lambda p: p / np.float32(65535), "1.526e-05 times"),
        (lambda p: (p - p.min()) / np.ptp(p).astype("f4"), "with an offset"),
    ],
)
def test_another_gain_or_type_is_rescaled_and_said(counter, convert, said, tmp_path):
    pixels = nuclei(ORDINARY, 5)[0]
    plain, result = counter.segment(pixels), counter.segment(convert(pixels), tmp_path / "a.tif")
    assert f_measure(pixels_of(result) == 2, pixels_of(plain) == 2) > 0.99
    assert not plain.notes
    assert said in result.notes[0]
    assert sv.read_image(tmp_path / "a.tif").provenance["notes"] == [*result.notes]


def test_same_scale_never_rescales():
    pixels, labels = nuclei(ORDINARY)
    result = trained(pixels, labels > 0, same_scale=True).segment(pixels // 16)
    assert not result.notes
    assert (pixels_of(result) == 1).all()


def test_training_images_may_differ_in_type():
    (first, labels), (second, others) = nuclei(ORDINARY), nuclei(ORDINARY, 1)
    strokes = lines_across(labels > 0) % 2, 2 * (lines_across(others > 0) == 2)
    assert count(sv.train([first, second / 4095], list(strokes)), nuclei(ORDINARY, 2)[0]) == 40


def test_a_zeroed_background_still_tells_bit_depths_from_dim_cells():
    pixels, labels = nuclei(ORDINARY)
    zeroed = (np.where(pixels > 160, pixels, 0) // 6).astype("u1")
    model, deep = trained(zeroed, labels > 0), zeroed.astype("u2")
    with_bead = np.where((np.hypot(Y - 160, X - 160) < 12) & (labels == 0), 4000, deep)
    for image in (deep, deep * 16, deep * 257, deep / 255, with_bead):
        assert found_of(model, image, labels).all()
    assert count(model, deep // 25) == 0


def test_a_movie_follows_its_bleaching(counter):
    for frames, rate in ((11, 0.8), (60, 0.96)):
        film = movie([nuclei([1000 * rate**t] * 40, 3)[0] for t in range(frames)])
        assert count(counter, film) == [40] * frames
    assert "fades steadily" in counter.segment(film).notes[0]


def test_a_movie_is_never_stretched_from_nothing(counter):
    switching_off = [nuclei([1000] * (40 - 5 * t) + [50] * 5 * t, 3)[0] for t in range(9)]
    assert count(counter, movie(switching_off)) == list(range(40, -1, -5))
    washed_out = [nuclei([1000 if t < 4 else 40] * 40, 3)[0] for t in range(9)]
    assert count(counter, movie(washed_out)) == [40] * 4 + [0] * 5
    fading_control = [nuclei([80 * 0.7**t] * 40, 3)[0] for t in range(9)]
    assert count(counter, movie(fading_control)) == [0] * 9


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_model_takes_the_rule(version):
    model = sv.load_model(STORED / f"format_{version}.svmodel")
    pixels = pixels_of(sv.read_image(STORED / "format_1.tif"))
    expected, ground = pixels_of(model.segment(pixels)) == 2, np.median(pixels)
    for other in (pixels.astype("u2") * 16, pixels / 255):
        assert f_measure(pixels_of(model.segment(other)) == 2, expected) > 0.99
    control = np.random.default_rng(0).normal(ground + 0.04 * (pixels - ground), 2)
    assert (pixels_of(model.segment(control.astype(pixels.dtype))) == 1).all()


def test_gains_on_features_equal_features_of_a_relit_image():
    rng = np.random.default_rng(0)
    stages = (
        Invariants((1.0, 2.0), (1.0, 1.0)),
        Texture((0.7,), (2.0,)),
        Responses(tuple(rng.random((2, 3, 5), "f4"))),
    )
    features, lighting = (
        Features(stages, 2),
        gains.IntensityJitter(np.array([0.2, 0]), np.array([-1, 0])),
    )
    block = rng.random((2, *(1 + 2 * np.array(features.margin))), "f4")

    def row(block):
        return features.fill(features.prepare(block), whole((1, 1, 1)), features.new_table(1))[
            :, :1
        ].T

    gain, offset = (a.reshape(2, 1, 1, 1) for a in lighting.draw(1, 0.2, np.random.default_rng(3)))
    relit = gains.jitter_features(features.of_ones(), lighting, 3, row(block), 0.2)
    np.testing.assert_allclose(relit, row(gain * block + offset), atol=1e-4)


@given(st.floats(0.7, 4), st.floats(-0.5, 0.5), st.floats(1, 1e4))
def test_no_real_spot_is_taken_for_a_hot_pixel(sigma, shift, height):
    y, x = np.indices((15, 15)) - 7
    spot = (height * np.exp(-(y**2 + (x - shift) ** 2) / (2 * sigma**2))).astype("f4")[None]
    np.testing.assert_array_equal(normalisation.remove_hot_pixels(spot, 0.01), spot)


def test_a_hot_pixel_becomes_the_mean_of_its_neighbours():
    plane = np.random.default_rng(0).normal(0, 0.02, (1, 9, 9)).astype("f4")
    plane[0, 4, 4], ring = 3, np.array([[[1, 1, 1], [1, 0, 1], [1, 1, 1]]]) / 8
    expected = np.where(plane == 3, ndimage.convolve(plane, ring), plane)
    np.testing.assert_allclose(normalisation.remove_hot_pixels(plane, 0.02), expected, atol=1e-6)
