import numpy as np
import pytest
from pictures import discs, pixels_of, sparse_strokes
from scipy import ndimage
from skimage.metrics import variation_of_information
from sklearn import metrics

import sepviewer as sv
from sepviewer.images.labels import as_strokes
from sepviewer.segmentation.active_learning import least_certain
from sepviewer.segmentation.core.folds import stroke_folds
from sepviewer.segmentation.evaluation import cross_validate
from sepviewer.segmentation.prediction import Predictor
from sepviewer.segmentation.settings import TrainSettings


def test_scores_equal_scikit_learns_and_scikit_images(model):
    pixels, truth = discs(seed=2)
    truth, field = np.roll(truth, 3, axis=1), np.indices(truth.shape)[0] > 20
    quality = sv.evaluate(model, [pixels], [truth], [field])
    chances = np.log(pixels_of(model.predict(pixels)))
    odds, truth = (chances[1] - chances[0])[field], truth[field]
    found = pixels_of(model.segment(pixels))[field] == 2
    precision, recall, _ = metrics.precision_recall_curve(truth, odds)
    assert quality.figures() == pytest.approx(
        {
            "auc": metrics.roc_auc_score(truth, odds),
            "f": metrics.f1_score(truth, found),
            "best_f": np.max(2 * precision * recall / (precision + recall + 1e-12)),
            "variation_of_information": variation_of_information(1 * truth, 1 * found).sum(),
            "rand_index": metrics.rand_score(truth, found),
            "pixels": field.sum(),
        },
        abs=3e-4,
    )


@pytest.mark.parametrize(
    ("truth", "cause"), [(lambda t: 0 * t, "both"), (lambda t: t + np.roll(t, 3) * 1, "3 classes")]
)
def test_a_truth_that_cannot_be_scored_is_refused(model, scene, truth, cause):
    with pytest.raises(sv.SepviewerError, match=cause):
        sv.evaluate(model, [scene[0]], [truth(scene[1])])


def test_folds_hold_out_each_stroke_whole_and_once(scene):
    dense = sparse_strokes(scene[1])
    dense[3, :], dense[:, 63] = 1, 0
    dense[3, 63] = 1
    strokes = as_strokes(dense, sv.Image.from_array(scene[0]))
    times_held = np.zeros(dense.shape, int)
    for (kept,), (held,) in stroke_folds([strokes], 4, 0):
        np.testing.assert_array_equal(kept[0, 0] + held[0, 0], dense)
        assert set(kept.counts) == {1, 2}
        for number in (1, 2):
            beside = ndimage.binary_dilation(held[0, 0] == number, np.ones((3, 3)))
            assert not (kept[0, 0][beside] == number).any()
        times_held += held[0, 0] > 0
    np.testing.assert_array_equal(times_held, dense > 0)


def test_cross_validation_is_not_fooled_by_memorised_strokes(scene):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(scene[0].shape), 3)
    scores = []
    for pixels in (scene[0], noise):
        image = sv.Image.from_array(pixels)
        strokes = [as_strokes(sparse_strokes(scene[1]), image)]
        scores.append(cross_validate([image], strokes, TrainSettings(), {}, sv.Progress()).auc)
    assert scores[0] > 0.99
    assert scores[1] < 0.8


def test_the_least_certain_place_is_the_doubtful_patch_and_is_offered_once(model, scene):
    movie = np.array([scene[0]] * 3, float)
    empty = np.argwhere(ndimage.distance_transform_edt(~scene[1])[20:-20, 20:-20] > 16)[0] + 20
    movie[1, empty[0] - 9 : empty[0] + 9, empty[1] - 9 : empty[1] + 9] += 62
    image = sv.Image.from_array(movie, "TYX")
    predictor, blank = Predictor(model.record, image), as_strokes(np.zeros((3, 97, 131)), image)
    first = least_certain(predictor, blank, [], sv.Progress())
    assert first[0] == 1
    assert abs(first[2:] - empty).max() <= 10
    second = least_certain(predictor, blank, [first], sv.Progress())
    assert abs(np.subtract(first, second)).max() > 10 or second[0] != 1
