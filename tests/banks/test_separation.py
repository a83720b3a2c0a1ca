import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sepviewer as sv
from sepviewer.banks.core import cp_gradient
from sepviewer.banks.core.cp import svd_floor
from sepviewer.banks.core.nuclear_norm import shrink_singular_values
from sepviewer.banks.library import builtin_bank
from sepviewer.banks.rank_curves import SPARSITIES, error_by_rank, error_by_sparsity, knee
from sepviewer.banks.separation import SeparateSettings
from sepviewer.kernels.convolution import outer_products


def planted(count, size, rank, seed):
    rng = np.random.default_rng(seed)
    filters = outer_products([rng.standard_normal((rank, taps)) for taps in size])
    return np.tensordot(rng.standard_normal((count, rank)), filters, 1)


def relative_error(filters, found):
    return np.linalg.norm(filters - found.reconstruct().filters) / np.linalg.norm(filters)


@pytest.fixture
def bank():
    return builtin_bank((1.0, 1.0))


@given(
    st.sampled_from([(121, (21, 21), 25), (49, (13, 13, 13), 16), (12, (7, 9), 8), (6, (4, 5), 1)]),
    st.integers(0, 999),
)
def test_without_the_ridge_a_planted_bank_is_recovered(case, seed):
    filters = planted(*case, seed)
    assert relative_error(filters, sv.separate(sv.FilterBank(filters), case[2], ridge=0)) < 1e-4


@pytest.mark.parametrize("sparsity", [0, 0.5])
@pytest.mark.parametrize("size", [(6, 9), (3, 6, 5)])
def test_shapes_and_the_stated_error(size, sparsity):
    filters = np.random.default_rng(0).standard_normal((10, *size))
    found = sv.separate(sv.FilterBank(filters), 7, sparsity)
    assert [factor.shape for factor in found.factors] == [(7, taps) for taps in size]
    assert found.weights.shape == (10, 7)
    assert found.error == pytest.approx(relative_error(filters, found), abs=1e-5)


def test_rank_one_of_one_filter_is_its_leading_singular_pair():
    filters = np.random.default_rng(0).standard_normal((1, 8, 11))
    values = np.linalg.svd(filters[0], compute_uv=False)
    best = np.linalg.norm(values[1:]) / np.linalg.norm(values)
    assert sv.separate(filters, 1, ridge=0).error == pytest.approx(best, abs=1e-4)


def test_components_do_not_grow_and_cancel(bank):
    found = sv.separate(bank, 25, tolerance=1e-6)
    assert np.linalg.norm(found.weights) < 3 * np.linalg.norm(bank.filters)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_banks_norm_does_not_matter(bank, scale):
    usual, scaled = (sv.separate(bank.filters.astype(float) * s, 10, 0.4) for s in (1, scale))
    assert scaled.error == pytest.approx(usual.error, abs=0.01)
    assert relative_error(bank.filters.astype(float) * scale, scaled) < usual.error + 0.01


def test_the_seed_fixes_the_result(bank):
    first, again, other = (sv.separate(bank, 9, 0.3, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.weights, again.weights)
    assert not np.array_equal(first.weights, other.weights)


def test_sparsity_gives_exact_zeros_in_proportion(bank):
    found = [sv.separate(bank, 16, sparsity) for sparsity in (0.25, 0.5, 1)]
    zeros = [np.mean(np.array(entry.factors) == 0) for entry in found]
    np.testing.assert_allclose(zeros, [0.21, 0.43, 0.85], atol=0.08)
    assert found[0].error < found[2].error < 1


def test_the_error_curve_never_rises_and_stays_above_the_floor(bank):
    errors = np.array(list(error_by_rank(bank, 0, 30)))
    assert (np.diff(errors) <= 0).all()
    values = np.linalg.svd(bank.filters.reshape(len(bank), -1), compute_uv=False)
    floor = [np.linalg.norm(values[rank:]) / np.linalg.norm(values) for rank in range(1, 31)]
    np.testing.assert_allclose(svd_floor(bank.filters)[:30], floor, atol=1e-4)
    assert (errors >= floor).all()


@pytest.mark.parametrize("sparsity", [0, 0.5])
def test_zero_filters_are_harmless(sparsity):
    filters = planted(5, (6, 6), 2, 0)
    filters[2] = 0
    assert not sv.separate(filters, 2, sparsity).reconstruct().filters[2].round(4).any()
    assert sv.separate(0 * filters, 2, sparsity).error == 0


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        (np.zeros((0, 3, 3)), "empty"),
        (np.zeros((3, 3)), "not an array of 2 axes"),
        ([np.zeros((3, 3)), np.zeros((5, 5))], "ragged"),
        (np.array([np.eye(3), np.full((3, 3), np.nan)]), "Filter 2 .* NaN"),
        (np.zeros((2, 3, 3), complex), "real numbers"),
        (np.zeros((1, 300, 3)), "too large"),
    ],
)
def test_bad_banks_are_refused(filters, cause):
    with pytest.raises(sv.SepviewerError, match=cause):
        sv.FilterBank(filters)


@pytest.mark.parametrize(
    "settings", [{"rank": 0}, {"rank": 10}, {"rank": 2.5}, {"sparsity": 2}, {"sparsity": np.nan}]
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(sv.SepviewerError, match=r"from [01] to [19], not"):
        sv.separate(np.ones((20, 3, 3)), **settings)


@pytest.mark.parametrize("shape", [(4, 3, 5), (3, 2, 4, 3)])
def test_the_gradient_matches_finite_differences(shape):
    rng = np.random.default_rng(0)
    tensor, factors = rng.standard_normal(shape), [rng.standard_normal((3, n)) for n in shape]

    def eq_4_35():
        fit = np.sum((tensor - outer_products(factors).sum(axis=0)) ** 2)
        return (fit + 0.3 * sum(np.sum(factor**2) for factor in factors)) / 2

    value, gradients = cp_gradient.objective(tensor, factors, 0.3)
    assert value == pytest.approx(eq_4_35())
    for factor, gradient in zip(factors, gradients, strict=True):
        for index in np.ndindex(factor.shape):
            before = eq_4_35()
            factor[index] += 1e-8
            assert (eq_4_35() - before) / 1e-8 == pytest.approx(gradient[index], abs=1e-3)


@pytest.mark.parametrize("method", ["gradient", "sep-comb"])
@pytest.mark.parametrize("size", [(11, 11), (5, 7, 7)])
def test_the_other_methods_come_close_to_als(method, size):
    filters = sv.generate_bank("gabor", size).filters
    found = sv.separate(filters, 12, method=method)
    assert found.error == pytest.approx(relative_error(filters, found), abs=1e-4)
    assert found.error < sv.separate(filters, 12).error + 0.05
    assert np.linalg.norm(found.weights) < 3 * np.linalg.norm(filters)
    assert sv.separate(filters, 12, 0.5, method=method).zeros > 0.4
    assert sv.separate(0 * filters, 2, method=method).error == 0


def test_the_gradient_method_recovers_a_planted_bank():
    filters = planted(12, (7, 9), 4, 0)
    assert relative_error(filters, sv.separate(filters, 4, method="gradient", ridge=0)) < 1e-4


def test_the_nuclear_step_soft_thresholds_singular_values():
    filters = np.random.default_rng(0).standard_normal((1, 5, 7))
    left, values, right = np.linalg.svd(filters[0], full_matrices=False)
    expected = left * (values - 0.4 * values[0]).clip(0) @ right
    np.testing.assert_allclose(
        shrink_singular_values(filters, 0.4)[0], expected / np.linalg.norm(expected), atol=1e-9
    )


def test_sparsity_acts_where_the_emphasis_is(bank):
    found = sv.separate(bank, 12, 0.5, emphasis=(0, 1, 0))
    assert np.mean(found.factors[1] == 0) > 0.4
    assert found.factors[0].all()
    assert found.weights.all()


def test_the_sparsity_curve_is_what_the_slider_gives(bank):
    curve = list(error_by_sparsity(bank, SeparateSettings(10), sv.Progress()))
    assert len(curve) == len(SPARSITIES)
    for index in (0, 1, 9, 20):
        found = sv.separate(bank, 10, SPARSITIES[index])
        assert curve[index] == (found.error, found.zeros)


def test_the_knee_of_a_bank_of_known_rank():
    assert knee(list(error_by_rank(sv.FilterBank(planted(30, (9, 9), 6, 1)), 0, 30))) == 6
