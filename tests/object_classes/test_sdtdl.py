import doctest
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from sepviewer.data.errors import SepviewerError
from sepviewer.object_classes import estimator
from sepviewer.object_classes.core import sdtdl as core
from sepviewer.object_classes.estimator import SDTDLClassifier


def clusters(shape, each=6, classes=3, noise=0.5):
    """Training tensors, their classes, and as many test tensors of the same classes."""
    rng = np.random.default_rng(0)
    labels = np.arange(each * classes) % classes
    centres = rng.normal(size=(classes, *shape))[labels]
    train, test = centres + noise * rng.normal(size=(2, *centres.shape))
    return train, labels, test


def times(stack, matrices):
    """Multiply a stack along each mode that has a matrix."""
    for mode, matrix in matrices.items():
        stack = np.moveaxis(np.tensordot(matrix, stack, (1, mode + 1)), 0, mode + 1)
    return stack


def unfold(stack, mode):
    return np.moveaxis(stack, mode + 1, 0).reshape(stack.shape[mode + 1], -1)


def encode(stack, atoms, kept):
    dense = times(stack, {mode: d.T for mode, d in enumerate(atoms)}).reshape(len(stack), -1)
    places = np.argsort(-abs(dense), axis=1).argsort(axis=1)
    return np.where(places < kept, dense, 0).reshape(stack.shape)


def reference(train, labels, test, kept, scatter, iterations):
    """The slides' equations as written, in float64. Returns the distances."""
    groups = [train[labels == label] for label in np.unique(labels)]
    deviations = np.concatenate([group - group.mean(axis=0) for group in groups])
    distances = []
    for group in groups:
        atoms, energy = [], np.sum(group**2)
        for mode, length in enumerate(group.shape[1:]):
            steps, flat = np.diff(np.eye(length), axis=0), unfold(group, mode)
            moment = flat @ flat.T - core.SMOOTHNESS * energy / length * steps.T @ steps
            atoms.append(linalg.eigh(moment)[1][:, ::-1])
        for _ in range(iterations):
            codes = encode(group, atoms, kept)
            for mode, length in enumerate(group.shape[1:]):
                others = {m: d for m, d in enumerate(atoms) if m != mode}
                spread = unfold(times(deviations, {m: d.T for m, d in others.items()}), mode)
                rest, ridge = unfold(times(codes, others), mode), core.RIDGE * energy / length
                solved = linalg.solve_sylvester(
                    scatter * spread @ spread.T,
                    rest @ rest.T + ridge * np.eye(length),
                    unfold(group, mode) @ rest.T + ridge * atoms[mode],
                )
                atoms[mode], triangle = linalg.qr(solved)
                codes = times(codes, {mode: triangle})
        gaps = encode(test, atoms, kept)[:, None] - encode(group, atoms, kept)
        distances.append((gaps.reshape(len(test), len(group), -1) ** 2).sum(axis=2).min(axis=1))
    return np.transpose(distances)


@pytest.mark.parametrize("shape", [(20,), (9, 7), (8, 6, 3), (3, 5, 2, 4), (6, 1, 6)], ids=str)
@pytest.mark.parametrize(("scatter", "iterations"), [(0, 0), (0, 3), (0.01, 2), (0.5, 3)])
def test_distances_match_the_equations(shape, scatter, iterations):
    train, labels, test = clusters(shape, each=8)
    expected = reference(train, labels, test, round(0.2 * train[0].size), scatter, iterations)
    found = SDTDLClassifier(0.2, scatter, iterations).fit(train, labels).distances(test)
    assert_allclose(found, expected, rtol=1e-3)


@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=70),
        elements=st.floats(-2, 2, width=32) | st.sampled_from([-1.0, 0.0, 1.0]),
    ),
    st.data(),
)
def test_codes_keep_the_largest_and_the_first_of_equals(rows, data):
    kept = data.draw(st.integers(1, rows.shape[1]))
    places = np.argsort(-abs(rows), axis=1, kind="stable").argsort(axis=1)
    assert_array_equal(core._cut(rows, kept), np.where(places < kept, rows, 0))


@given(
    arrays(np.int8, array_shapes(min_dims=2, max_dims=5, max_side=5)),
    st.floats(1e-3, 1),
    st.sampled_from([0, 0.01, 10, estimator.MOST_SCATTER]),
    st.integers(1, 3),
)
def test_dictionaries_are_orthogonal_and_examples_find_themselves(train, sparsity, scatter, count):
    labels = np.arange(len(train)) % count
    classifier = SDTDLClassifier(sparsity, scatter).fit(train, labels)
    for dictionaries in classifier.dictionaries_:
        for atoms, length in zip(dictionaries, train.shape[1:], strict=True):
            assert_allclose(atoms.T @ atoms, np.eye(length), atol=1e-5)
    assert_allclose(classifier.distances(train)[np.arange(len(train)), labels], 0, atol=1e-6)
    assert_allclose(classifier.predict_proba(train[::-1] // 2).sum(axis=1), 1)


@pytest.mark.parametrize("background", [0, 10_000])
def test_keeping_every_coefficient_is_the_nearest_neighbour(background):
    train, labels, test = clusters((4, 5, 3))
    gaps = ((test[:, None] - train) ** 2).sum(axis=(2, 3, 4))
    expected = np.transpose([gaps[:, labels == label].min(axis=1) for label in range(3)])
    found = SDTDLClassifier(1).fit(train + background, labels).distances(test + background)
    assert_allclose(found, expected, rtol=0.01)


def test_iterations_recover_planted_dictionaries():
    rng = np.random.default_rng(0)
    planted = [np.linalg.qr(rng.normal(size=(length, length)))[0] for length in (6, 5)]
    codes = encode(rng.normal(size=(200, 6, 5)), [np.eye(6), np.eye(5)], 3)
    train = times(codes, dict(enumerate(planted)))

    def worst_match(iterations):
        (found,) = SDTDLClassifier(0.1, 0, iterations).fit(train, [0] * 200).dictionaries_
        return min(abs(a.T @ b).max(axis=1).min() for a, b in zip(found, planted, strict=True))

    assert worst_match(0) < 0.95
    assert worst_match(40) > 0.999


def test_the_most_used_atoms_come_first():
    train, labels, _ = clusters((9, 4, 7))
    classifier = SDTDLClassifier(scatter=1).fit(train, labels)
    for label, atoms in enumerate(classifier.dictionaries_):
        codes = encode(train[labels == label], atoms, 25)
        for mode in range(3):
            assert np.diff((unfold(codes, mode) ** 2).sum(axis=1)).max() < 1e-3


@pytest.mark.parametrize(("each", "tied"), [(1, True), (2, False)])
def test_scatter_counts_only_with_several_examples_of_a_class(each, tied):
    train, labels, test = clusters((8, 6, 3), each)
    without, weighted = (SDTDLClassifier(scatter=s).fit(train, labels) for s in (0, 1))
    assert np.array_equal(without.distances(test), weighted.distances(test)) == tied
    assert_array_equal(without.predict(test), labels)


@pytest.mark.parametrize("scale", [1 / 255, 1e-30, 1e30])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shape", "each"), [((8, 6, 3), 6), ((3, 16), 1)])
def test_scale_changes_nothing_but_the_unit_of_distance(scale, dtype, shape, each):
    train, labels, test = clusters(shape, each)
    train, test = ((128 + 25 * part).astype(np.uint8) for part in (train, test))
    plain = SDTDLClassifier().fit(train, labels)
    scaled = SDTDLClassifier().fit((train * scale).astype(dtype), labels)
    moved = (test * scale).astype(dtype)
    assert_allclose(scaled.distances(moved), plain.distances(test) * scale**2, rtol=1e-3)
    assert_allclose(scaled.decision_function(moved), plain.decision_function(test), atol=1e-3)


@pytest.mark.parametrize("levels", [(0, 0), (7, 7), (0, 7), (True, False)])
def test_constant_tensors(levels):
    train = np.array([np.full((3, 4), level) for level in levels])
    classifier = SDTDLClassifier().fit(train, [0, 1])
    assert np.isfinite(classifier.decision_function(train)).all()
    assert classifier.predict(train).tolist() == [0, int(levels[0] != levels[1])]


def test_many_tensors_take_little_memory_and_do_not_affect_each_other():
    train, labels, test = clusters((3, 24, 24), each=5, classes=2)
    classifier = SDTDLClassifier().fit(train, labels)
    alone = np.concatenate([classifier.distances([tensor]) for tensor in test])
    many = np.tile(test, (300, 1, 1, 1))
    tracemalloc.start()
    together = classifier.distances(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < many.nbytes / 20
    assert_array_equal(together, np.tile(alone, (300, 1)))


def test_scores_and_shares_follow_the_distances():
    train, labels, test = clusters((5, 4))
    classifier = SDTDLClassifier().fit(train, labels)
    inverse = 1 / classifier.distances(test)
    assert_allclose(classifier.predict_proba(test), inverse / inverse.sum(axis=1, keepdims=True))
    assert_array_equal(classifier.decision_function(test).argsort(), inverse.argsort())


def test_searches_pipelines_and_pickles():
    train, labels, test = clusters((6, 5, 3))
    names = np.array(["spindle", "nucleus", "debris"])[labels]
    pipeline = make_pipeline(FunctionTransformer(np.tanh), SDTDLClassifier(0.3))
    assert cross_val_score(pipeline, train, names, cv=3).min() == 1
    search = GridSearchCV(SDTDLClassifier(), {"sparsity": [0.01, 0.5]}, scoring="neg_log_loss")
    restored = pickle.loads(pickle.dumps(search.fit(train, names).best_estimator_))
    assert_array_equal(restored.predict(test), names)
    assert_array_equal(restored.distances(test), search.best_estimator_.distances(test))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    worded = ("complex_data", "estimators_empty_data_messages", "n_features_in_after_fitting")
    excused = {f"check_{name}": "refused, in other words" for name in (*worded, "requires_y_none")}
    excused["check_dtype_object"] = "refused with a ValueError, not a TypeError"
    excused["check_fit_score_takes_y"] = "the argument is called classes"
    # The checks' vectors have two values, of which the default would keep one.
    check_estimator(SDTDLClassifier(sparsity=1.0), expected_failed_checks=excused)


def test_the_example_in_the_docstring():
    assert tuple(doctest.testmod(estimator)) == (0, 3)


def refused(work, words):
    with pytest.raises(SepviewerError, match=words) as caught:
        work()
    assert isinstance(caught.value, ValueError)


PAIR = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        (np.where(PAIR == 5, np.nan, PAIR), "NaN"),
        (np.where(PAIR == 5, -np.inf, PAIR), "infinite"),
        (np.ma.masked_equal(PAIR, 5), "masked"),
        (PAIR + 1j, "real numbers"),
        (PAIR.astype(str), "real numbers"),
        ([PAIR[0], PAIR[1].T], "one shape"),
        (sparse.eye_array(2), "sparse"),
        ([], "empty"),
        (PAIR[:, :0], "empty"),
        ([1.0, 2.0], "first axis"),
    ],
)
def test_bad_tensors_are_refused(tensors, words):
    refused(lambda: SDTDLClassifier().fit(tensors, [0, 1]), words)
    refused(lambda: SDTDLClassifier().fit(PAIR, [0, 1]).predict(tensors), words)


@pytest.mark.parametrize(
    ("classes", "words"),
    [
        ([0, 1, 1], "2 tensors but 3 classes"),
        ([0.5, 1], "continuous"),
        ([0, np.nan], "missing"),
        (["a", None], "flat list"),
        (np.eye(2), "flat list"),
        (None, "flat list"),
    ],
)
def test_bad_classes_are_refused(classes, words):
    refused(lambda: SDTDLClassifier().fit(PAIR, classes), words)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sparsity", [0, 1.5, np.nan, "0.1", True]),
        ("scatter", [-1, np.inf, np.nan, None]),
        ("iterations", [-1, 2.5]),
    ],
)
def test_bad_settings_are_refused(name, values):
    for value in values:
        refused(lambda value=value: SDTDLClassifier(**{name: value}).fit(PAIR, [0, 1]), name)


def test_other_shapes_scales_and_long_modes_are_refused():
    classifier = SDTDLClassifier().fit(PAIR, [0, 1])
    refused(lambda: classifier.predict(PAIR.mT), "of 3×4, but was given 2 of 4×3")
    refused(lambda: classifier.predict(PAIR * 1e40), "same scale")
    refused(lambda: classifier.fit(np.ones((2, 2, 1025)), [0, 1]), "at most 1024")
    refused(lambda: SDTDLClassifier().distances(PAIR), "fit first")
    with pytest.raises(NotFittedError):
        SDTDLClassifier().predict_proba(PAIR)


def test_objects_are_recognised_from_four_views(data):
    views = np.load(data / "objects/coil100.npz")["images"][:10, :, ::2, ::2]
    tensors, objects = views.reshape(-1, 32, 32, 3), np.arange(720) // 72
    seen = np.arange(720) % 18 == 0
    classifier = SDTDLClassifier(0.031).fit(tensors[seen], objects[seen])
    assert classifier.score(tensors[~seen], objects[~seen]) > 0.85
