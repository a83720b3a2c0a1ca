import numpy as np
import pytest
from pictures import Virtual, discs
from scipy import signal
from sklearn.linear_model import Lasso

import sepviewer as sv
from sepviewer.banks.core import sparse_coding
from sepviewer.banks.core.dictionary_learning import similarity
from sepviewer.banks.core.generators import standardise
from sepviewer.banks.learning import LearnSettings, learn
from sepviewer.kernels.fft_convolution import FFTConvolver

Y, X = np.indices((9, 9)) - 4
BELL = np.exp(-(X**2 + Y**2) / 8)
MOTIFS = standardise(
    np.array(
        [
            (1 - X**2) * np.exp(-(X**2) / 2) * BELL,
            (1 - Y**2) * np.exp(-(Y**2) / 2) * BELL,
            np.exp(-(X**2 + Y**2) / 3) - 0.4 * BELL,
        ]
    )
)


def scattered(seed=0, shape=(160, 160)):
    """The motifs, at random places and strengths, with a little noise."""
    rng = np.random.default_rng(seed)
    spikes = (rng.random((3, *shape)) < 0.002) * rng.uniform(1, 2, (3, *shape))
    clean = sum(signal.fftconvolve(*pair, "same") for pair in zip(spikes, MOTIFS, strict=True))
    return clean + rng.normal(0, 0.01, shape)


def coded(shape, size, rounds):
    rng = np.random.default_rng(0)
    filters = standardise(rng.standard_normal((3, *size))).astype("f4")
    data = rng.standard_normal(shape).astype("f4")
    spectra = sparse_coding.correlator(filters, shape)
    return data, filters, sparse_coding.encode(data, filters, spectra, 1.5, rounds)


def placed(filters, atom, shape):
    canvas = np.zeros(shape)
    canvas[tuple(map(slice, atom[1:], np.add(atom[1:], filters.shape[1:]), strict=True))] = filters[
        atom[0]
    ]
    return canvas


@pytest.mark.parametrize("size", [(4, 5), (2, 3, 4)])
def test_dense_convolution_equals_scipy(size):
    rng = np.random.default_rng(0)
    filters, source = rng.standard_normal((3, *size)), rng.random((5, 13, 17), "f4")
    expected = [signal.convolve(source, f.reshape((1, *size)[-3:]), "valid") for f in filters]
    np.testing.assert_allclose(
        list(FFTConvolver(filters, (6, 20, 20)).convolve(source)), expected, atol=1e-4
    )


@pytest.mark.parametrize(("shape", "size"), [((1, 14, 15), (1, 4, 5)), ((5, 8, 9), (3, 3, 4))])
def test_sparse_coding_reaches_the_lassos_optimum(shape, size):
    data, filters, code = coded(shape, size, 30)
    atoms = np.ndindex(3, *(np.subtract(shape, size) + 1))
    matrix = np.array([placed(filters, atom, shape).ravel() for atom in atoms]).T
    lasso = Lasso(1.5 / data.size, fit_intercept=False, tol=1e-8).fit(matrix, data.ravel())
    best = np.sum((matrix @ lasso.coef_ - data.ravel()) ** 2) / 2 + 1.5 * abs(lasso.coef_).sum()
    assert best < 0.99 * np.sum(data**2) / 2
    assert code.objective(1.5) == pytest.approx(best, rel=2e-4)


def test_the_filter_gradient_matches_finite_differences():
    data, filters, code = coded((4, 9, 10), (2, 3, 4), 3)
    filters = filters.astype(float)

    def fit():
        parts = zip(code.atoms, code.amplitudes, strict=True)
        return np.sum((data - sum(a * placed(filters, at, data.shape) for at, a in parts)) ** 2) / 2

    gradient, _ = sparse_coding.filter_gradient(code, filters.shape)
    for index in np.ndindex(filters.shape):
        before = fit()
        filters[index] += 1e-7
        assert (fit() - before) / 1e-7 == pytest.approx(gradient[index], abs=1e-3)


def test_planted_motifs_are_found_centred_and_without_duplicates():
    filters = sv.learn_bank([scattered(0), scattered(1)], 8, 9, steps=60).filters
    matches = similarity(np.concatenate([MOTIFS, filters])[:, None])
    assert matches[:3, 3:].max(axis=1).min() > 0.9
    assert matches[3:, 3:].max() <= 0.95
    np.testing.assert_allclose(np.sum(filters**2, axis=(1, 2)), 1, atol=1e-4)
    assert abs(np.tensordot(filters**2, [Y, X], ((1, 2), (1, 2)))).max() < 1


def test_scale_and_threads_do_not_matter():
    usual = sv.learn_bank([scattered()], 4, 7, steps=5, threads=1).filters
    np.testing.assert_array_equal(
        sv.learn_bank([scattered()], 4, 7, steps=5, threads=3).filters, usual
    )
    np.testing.assert_allclose(
        sv.learn_bank([5e4 * scattered() + 9], 4, 7, steps=5).filters, usual, atol=0.02
    )


def test_the_objective_falls():
    image = sv.Image.from_array(scattered())
    objectives = [lesson.objective() for lesson in learn([image], LearnSettings(4, 9, steps=60))]
    assert objectives[-1] < 0.97 * objectives[0]


def test_channel_and_region_are_respected():
    rows, columns = (
        np.random.default_rng(0).standard_normal(shape) for shape in ((80, 1), (1, 80))
    )
    across, along = np.broadcast_arrays(rows, columns)
    image = sv.Image.from_array(
        np.array([np.hstack([across, along]), np.hstack([along, across])]), "CYX"
    )
    for channel, start, axis in ((0, 0, 1), (1, 0, 2), (0, 90, 2)):
        region = slice(None), slice(start, start + 70)
        # Filters that are not square are never turned.
        filters = sv.learn_bank(
            [image], 3, (7, 9), channel=channel, region=region, steps=20
        ).filters
        assert np.var(np.diff(filters, axis=axis)) > 3 * np.var(np.diff(filters, axis=3 - axis))


def test_a_huge_stack_is_sampled_and_the_depth_follows_the_voxel_size():
    virtual = Virtual(discs((12, 60, 60), radius=4)[0], (2000, 9000, 9000))
    bank = sv.learn_bank([sv.Image.from_array(virtual, "ZYX", (1.0, 0.33, 0.33))], 5, steps=3)
    assert bank.shape == (5, 5, 13, 13)
    assert virtual.read < 2**27


@pytest.mark.parametrize("image", [scattered(), discs((12, 40, 40), radius=3)[0]])
def test_sep_direct_gives_separable_filters(image):
    bank = sv.learn_bank([image], 6, 9, method="sep-direct", steps=50)
    assert (bank.rank, bank.error, bank.size) == (6, 0, (9,) * image.ndim)
    np.testing.assert_array_equal(sv.separate(bank).factors, bank.factors)
    if image.ndim == 2:
        matches = similarity(np.concatenate([MOTIFS, bank.filters])[:, None])
        assert matches[:2, 3:].max(axis=1).min() > 0.9


@pytest.mark.parametrize(
    ("image", "settings", "cause"),
    [
        (np.ones((50, 50)), {}, "flat"),
        (np.eye(10), {}, "too small"),
        (np.eye(50), {"size": (5, 5, 5)}, "too small"),
        (np.eye(50), {"channel": 1}, "no such channel"),
        (np.eye(50), {"count": 0}, "From 1 to"),
        (np.eye(50), {"size": 1}, "whole numbers"),
        (np.eye(50), {"size": 99}, "too much"),
        (np.eye(50), {"method": "other"}, "non-sep or sep-direct"),
    ],
)
def test_what_cannot_be_learned_is_refused(image, settings, cause):
    with pytest.raises(sv.SepviewerError, match=cause):
        sv.learn_bank([image], **settings)
