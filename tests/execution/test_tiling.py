import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sepviewer as sv
from sepviewer.data.arrays import AxesView, box_shape
from sepviewer.data.strokes import Strokes
from sepviewer.execution.tiling import run_tiles, split


@given(st.lists(st.tuples(*[st.integers(1, 40)] * 3), min_size=1, max_size=3))
def test_tiles_cover_everything_once(axes):
    shape, most, multiples = zip(*axes, strict=True)
    covered = np.zeros(shape, int)
    for box in split(shape, most, multiples):
        assert all(np.less_equal(box_shape(box), most))
        covered[box] += 1
    assert (covered == 1).all()


def test_threads_work_at_once_and_results_keep_their_order():
    together, fractions = threading.Barrier(3, timeout=20), []

    def work(number):
        together.wait()
        return -number

    assert run_tiles(work, range(6), 3, sv.Progress(fractions.append)) == [0, -1, -2, -3, -4, -5]
    assert fractions == [n / 6 for n in range(1, 7)]


def test_cancelling_starts_no_more_tiles():
    progress, started = sv.Progress(), []
    with pytest.raises(sv.Cancelled):
        run_tiles(lambda n: (started.append(n), progress.cancel()), range(100), 2, progress)
    assert len(started) <= 2


def test_a_failure_is_raised():
    with pytest.raises(ZeroDivisionError):
        run_tiles(lambda n: 1 / (n - 5), range(100), 2)


@given(st.permutations("TZYX"), st.data())
def test_lazy_arrays_index_like_numpy(order, draw):
    array = np.arange(2 * 3 * 4 * 5).reshape(2, 3, 4, 5)
    view = AxesView(array.transpose(["TZYX".index(axis) for axis in order]), "".join(order))
    key = tuple(draw.draw(st.slices(n) | st.integers(-n, n - 1)) for n in view.shape[:4])
    np.testing.assert_array_equal(view[key], array[:, None][key])
    np.testing.assert_array_equal(view[..., 2], array[:, None, ..., 2])


@given(st.lists(st.tuples(*(st.integers(0, n) for n in (1, 99, 149, 2))), max_size=8))
def test_sparse_strokes_equal_a_dense_array_and_keep_old_versions(dabs):
    versions = [(Strokes((1, 3, 150, 200)), np.zeros((1, 3, 150, 200), np.uint8))]
    mask = np.random.default_rng(0).random((2, 50, 50)) < 0.5
    for z, y, x, number in dabs:
        strokes, dense = versions[-1][0].painted((0, z, y, x), mask, number), versions[-1][1].copy()
        dense[0, z : z + 2, y : y + 50, x : x + 50][mask] = number
        versions.append((strokes, dense))
    for strokes, dense in versions:
        np.testing.assert_array_equal(strokes[:, :, 3::7, 10:], dense[:, :, 3::7, 10:])
        assert strokes.counts == {n: (dense == n).sum() for n in (1, 2) if (dense == n).any()}
        assert all(cell.any() for cell in strokes.blocks.values())
