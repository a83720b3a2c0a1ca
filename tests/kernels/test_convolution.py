import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import sepviewer as sv
from sepviewer.kernels.convolution import convolve, plan_filters
from sepviewer.kernels.simd import multiply


def separable(rng, rank, size):
    factors = tuple((rng.standard_normal((rank, n)) / n**0.5).astype(np.float32) for n in size)
    return sv.SeparableBank(factors, np.eye(rank), 0.0)


def by_scipy(bank, array):
    results = []
    for taps in zip(*bank.factors, strict=True):
        result = array.astype(float)
        for axis, factor in enumerate(taps, array.ndim - len(taps)):
            result = ndimage.convolve1d(result, factor.astype(float), axis, mode="reflect")
        results.append(result)
    return np.array(results)


@given(st.data(), st.integers(2, 3), st.integers(1, 5), st.integers(0, 99))
def test_any_filter_size_on_any_image_size_equals_scipy(draw, axes, rank, seed):
    rng = np.random.default_rng(seed)
    size = [draw.draw(st.integers(1, 14)) for _ in range(axes)]
    shape = [draw.draw(st.integers(1, most)) for most in (11, 40, 300)[-axes:]]
    bank, array = separable(rng, rank, size), rng.random(shape, np.float32)
    result = bank.apply(array)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, by_scipy(bank, array), atol=1e-4)


@pytest.mark.parametrize("size", [(4, 7), (6, 6), (3, 4, 5)])
def test_equals_dense_convolution(size):
    rng = np.random.default_rng(0)
    bank, array = separable(rng, 3, size), rng.random((9, 20, 33)[-len(size) :])
    expected = [ndimage.convolve(array, dense, mode="reflect") for dense in bank.filters]
    np.testing.assert_allclose(bank.apply(array), expected, atol=1e-4)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i4", "f2", ">f4", "f8", "?"])
def test_takes_any_type_and_layout(dtype):
    rng = np.random.default_rng(0)
    bank, array = separable(rng, 2, (5, 5)), rng.integers(0, 9, (70, 50)).astype(dtype).T[::-1, ::2]
    np.testing.assert_allclose(bank.apply(array), by_scipy(bank, array), atol=1e-4)


def test_tiles_and_threads_leave_no_seam():
    rng = np.random.default_rng(0)
    bank, array = separable(rng, 2, (5, 9, 8)), rng.random((37, 150, 300), np.float32)
    result = bank.apply(array, threads=3)
    np.testing.assert_array_equal(result, bank.apply(array, threads=1))
    np.testing.assert_allclose(result, by_scipy(bank, array), atol=1e-4)


def test_a_2d_bank_filters_a_stack_slice_by_slice():
    rng = np.random.default_rng(0)
    bank, stack = separable(rng, 2, (5, 5)), rng.random((3, 20, 30))
    np.testing.assert_array_equal(bank.apply(stack)[:, 1], bank.apply(stack[1]))


def test_zero_ends_are_skipped_and_equal_factors_shared():
    y = np.array([[0, 0, 0, 1, 2, 0, 0]] * 2 + [[0] * 7], np.float32)
    x = np.array([[3, 0, 0], [0, 1, 1], [1, 1, 1]], np.float32)
    plan = plan_filters([y, x])
    assert plan.margin == (0, 1, 1)
    assert [len(passes) for passes in plan.passes] == [1, 2, 3]
    bank, array = sv.SeparableBank((y, x), np.eye(3), 0.0), np.random.default_rng(0).random((9, 9))
    np.testing.assert_allclose(bank.apply(array), by_scipy(bank, array), atol=1e-5)


def test_the_kernel_refuses_to_read_outside_its_source():
    plan = plan_filters([np.ones((1, 5))] * 2)
    with pytest.raises(ValueError, match="cannot convolve"):
        convolve(plan, np.zeros((1, 8, 8), "f4"), (0, 2, 2), np.empty((1, 1, 5, 4), "f4"))


def test_a_3d_bank_refuses_a_flat_image():
    with pytest.raises(sv.SepviewerError, match="needs a stack"):
        separable(np.random.default_rng(0), 1, (3, 3, 3)).apply(np.zeros((8, 8)))


@given(st.integers(1, 11), st.integers(1, 40), st.integers(1, 200))
def test_matrix_product_writes_only_its_own_columns(rows, inner, columns):
    rng = np.random.default_rng(0)
    left, right = rng.random((rows, inner), "f4"), rng.random((inner, columns), "f4")
    out = np.full((rows, columns + 20), -1, "f4")
    multiply(left, right, out[:, :columns])
    np.testing.assert_allclose(out[:, :columns], left @ right, rtol=1e-5)
    assert (out[:, columns:] == -1).all()
