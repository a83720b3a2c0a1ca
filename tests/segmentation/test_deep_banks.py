"""Deep banks: against dense convolutions, through files, and in a model."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import discs, sparse_strokes
from scipy import ndimage, signal
from sklearn.linear_model import LogisticRegression

import sepviewer as sv
from sepviewer.banks.separation import sample_scenes
from sepviewer.data.arrays import whole
from sepviewer.data.deep_bank import BankLayer
from sepviewer.segmentation.core import deep
from sepviewer.segmentation.core.features import Features


def planes_of(bank, picture):
    """The bank's planes, inside its margin."""
    shape, features = (1, *np.subtract(picture.shape, 2 * bank.margin[1])), Features([bank], 1)
    table = features.new_table(count := np.prod(shape))
    filled = features.fill(features.prepare([picture[None]]), whole(shape), table)
    return filled[:, :count].reshape(-1, *shape[1:])


def by_dense_filters(bank, picture):
    planes, left, given_planes = picture[None].astype(float), [], []
    for layer in bank.layers:
        if layer.level > len(left):
            left.append(planes)
            planes = planes.reshape(len(planes), -1, 2, planes.shape[2] // 2, 2).mean((2, 4))
        elif layer.level < len(left):
            planes = planes.repeat(2, 1).repeat(2, 2) + left.pop()
        sums = [signal.fftconvolve(planes, own, "same", (1, 2)).sum(0) for own in layer.filters]
        planes = np.maximum(sums + layer.mixing[:, -1:, None], 0) + (
            planes if layer.residual else 0
        )
        if layer.readout is not None:
            own = np.tensordot(layer.readout[:, :-1], planes, 1) + layer.readout[:, -1:, None]
            for _ in range(layer.level):
                own = ndimage.zoom(own, (1, 2, 2), order=1, mode="nearest", grid_mode=True)
            given_planes.append(own)
    inner = slice(bank.margin[1], -bank.margin[1])
    return np.concatenate(given_planes)[:, inner, inner]


def random_bank(levels, seed):
    rng, layers = np.random.default_rng(seed), []
    for index, level in enumerate(levels):
        rank, taps, inputs = rng.integers(1, 7), rng.choice([3, 5]), 5 if index else 1

        def normal(*shape):
            return 0.6 * rng.standard_normal(shape, "f4")

        factors, readout = (normal(rank, taps), normal(rank, taps)), normal(2, 6)
        residual = bool(index and rng.integers(2))
        layers.append(
            BankLayer(factors, normal(5, rank + 1), level, residual, normal(rank, inputs), readout)
        )
    return sv.DeepBank(tuple(layers))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.sampled_from([(0,), (0, 1), (1, 2, 2), (0, 1, 2, 3), (0, 1, 2, 1, 0)]), st.integers(0, 99)
)
def test_any_layers_give_what_their_dense_filters_do(levels, seed):
    bank = random_bank(levels, seed)
    picture = sample_scenes()[: 2 * bank.margin[1] + 24, : 2 * bank.margin[1] + 40]
    expected = by_dense_filters(bank, picture)
    np.testing.assert_allclose(planes_of(bank, picture), expected, atol=1e-4 * abs(expected).max())


def test_the_built_in_bank_gives_what_its_dense_filters_do():
    bank, picture = sv.read_bank("deep"), sample_scenes()[:160, :176]
    np.testing.assert_allclose(planes_of(bank, picture), by_dense_filters(bank, picture), atol=1e-3)


def test_a_lower_rank_is_shared_by_every_layer_and_errs_more():
    bank, picture = sv.read_bank("deep"), (discs((1, 200, 200))[0][0].astype("f4") - 30) / 140
    assert sv.separate(bank) is sv.separate(bank, 25) is bank
    exact, errors = planes_of(bank, picture), []
    for rank in (10, 6, 2):
        small = sv.separate(bank, rank)
        shares = [layer.rank / len(layer) for layer in small.layers]
        assert small.rank == rank and shares == pytest.approx([rank / 16] * len(shares), abs=0.05)
        errors.append(np.std(planes_of(small, picture) - exact) / exact.std())
    assert errors == sorted(errors) and errors[0] < 0.25


def test_sparsity_zeroes_taps_and_no_whole_filter():
    small = sv.separate(sv.read_bank("deep"), 8, sparsity=1.0)
    assert small.zeros == pytest.approx(0.6, abs=0.02)
    assert all(factor.any(axis=1).all() for layer in small.layers for factor in layer.factors)


def test_a_deep_bank_survives_its_file_and_the_commands(run):
    assert run("separate deep --rank 6 -o small.npz --json")["rank"] == 6
    small, again = sv.separate(sv.read_bank("deep"), 6), sv.read_bank("small.npz")
    picture = sample_scenes()[:144, :144]
    np.testing.assert_array_equal(planes_of(again, picture), planes_of(small, picture))
    assert run("info small.npz --json")
    run("train a.tif --labels strokes.tif --bank small.npz -o own")
    assert sv.load_model("own").record.deep.bank.rank == 6
    assert "one layer" in run(
        "train a.tif --labels strokes.tif --bank deep --features dense -o x", 1
    )
    assert ".npz" in run("separate deep -o small.mat", 1)


@pytest.mark.parametrize("name", ["layer_3_mixing", "layer_2_entry", "layer_1_y", "layer_levels"])
@pytest.mark.parametrize("harm", [lambda a: a[:-1], lambda a: a * np.nan, lambda a: a[None]])
def test_a_damaged_deep_bank_is_refused(tmp_path, name, harm):
    sv.write_bank(path := tmp_path / "bank.npz", sv.read_bank("deep"))
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {name: harm(arrays[name])})
    with pytest.raises(sv.SepviewerError, match=r"bank\.npz"):
        sv.read_bank(path)


def test_the_classifier_is_a_ridge_logistic_regression():
    rng = np.random.default_rng(0)
    numbers = np.repeat(np.uint8([1, 2]), 2048)
    rows = rng.normal(size=(4096, 5)).astype("f4") + numbers[:, None] * np.float32([1, 0, -2, 0, 0])
    weights = deep.fit_deep(random_bank((0,), 0), rows, numbers, np.ones(4096)).weights
    peer = LogisticRegression(alpha=deep._RIDGE * 4096, tol=1e-8).fit(rows, numbers)
    expected = np.append(peer.coef_, peer.intercept_)
    np.testing.assert_allclose((weights[1] - weights[0]) / deep._WEIGHT, expected, atol=0.02)


def test_folded_readouts_score_as_the_planes_do():
    pixels, truth = discs((1, 64, 80))
    bank = random_bank((0, 1, 2), 1)
    record = sv.train([pixels], [sparse_strokes(truth)], bank=bank).record
    picture = sample_scenes()[: 2 * bank.margin[1] + 16, : 2 * bank.margin[1] + 16]
    expected = np.tensordot(record.deep.weights[:, :-1], planes_of(bank, picture), 1)
    folded = planes_of(deep.scoring_bank(record.deep, 0), picture)
    np.testing.assert_allclose(folded.reshape(3, 2, 16, 16).sum(0), expected, atol=1e-3)
    with pytest.raises(sv.SepviewerError, match="bank does not fit"):
        wrong = dataclasses.replace(record.deep, weights=record.deep.weights[:, 1:])
        stages = tuple(wrong if stage is record.deep else stage for stage in record.stages)
        dataclasses.replace(record, stages=stages)


def test_the_deep_bank_finds_real_mitochondria_that_invariants_miss(data):
    def read(name):
        return sv.read_image(data / f"cells/mitochondria/{name}.tif")

    painted = [read("00"), read("01")], [read("00_strokes"), read("01_strokes")]
    truth = np.asarray(read("05_objects"))[0, 0] > 0
    plain, default = (
        sv.evaluate(sv.train(*painted, features=features), [read("05")], [truth]).f
        for features in ("invariants", "full")
    )
    assert default > plain + 0.08


def test_thin_structures_go_without_the_deep_bank_unless_it_is_asked_for(scene):
    y, x = np.indices((96, 96))
    lines = (y + x // 3) % 16 < 2
    pixels = np.random.default_rng(0).poisson(20 + 60 * lines)
    strokes = (1 + lines) * (x % 24 < 3)
    assert sv.train([pixels], [strokes]).record.deep is None
    assert sv.train([pixels], [strokes], bank=sv.read_bank("deep")).record.deep
    assert sv.train([pixels], [strokes], rank=8).record.deep.bank.rank == 8
    assert sv.train([scene[0]], [sparse_strokes(scene[1])]).record.deep
    assert sv.train([scene[0]], masks=[scene[1]]).record.deep
    blurred = np.random.default_rng(0).poisson(20 + 60 * ndimage.gaussian_filter(lines * 1.0, 1.5))
    assert sv.train([blurred], masks=[lines]).record.deep is None
