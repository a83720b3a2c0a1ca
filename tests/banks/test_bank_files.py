import numpy as np
import pytest
import scipy.io
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import sepviewer as sv
from sepviewer.banks.core.generators import standardise

FILTERS = np.random.default_rng(0).standard_normal((20, 5, 5)).astype("f4")
TEXT = "1.5 -2 3\n4 5e-1 6\n\n7 8 9\n0 1 2.25\n"


@given(
    st.sampled_from([".npz", ".npy", ".mat", ".tif", ".txt", ".csv"]),
    st.lists(st.integers(2, 6), min_size=3, max_size=4),
)
def test_round_trip(tmp_path_factory, suffix, shape):
    path = tmp_path_factory.mktemp("µ") / f"bank{suffix}"
    filters = np.random.default_rng(0).standard_normal(shape).astype("f4")
    sv.write_bank(path, sv.FilterBank(filters))
    layout = ("NYX", "NZYX")[len(shape) - 3] if suffix == ".npy" else None
    np.testing.assert_array_equal(sv.read_bank(path, layout=layout).filters.astype("f4"), filters)


@pytest.mark.parametrize("name", ["bank.npz", "bank_sep_3.txt"])
def test_a_separable_bank_stays_separable(tmp_path, name):
    bank = sv.separate(np.random.default_rng(0).standard_normal((6, 4, 4, 4)), 3)
    bank.save(tmp_path / name)
    read = sv.read_bank(tmp_path / name)
    np.testing.assert_array_equal(read.factors, bank.factors)
    np.testing.assert_array_equal(read.weights, bank.weights)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace(" ", ","),
        TEXT.replace(" ", ", "),
        TEXT.replace(" ", "\t").replace("\n", "\r\n"),
        TEXT.replace(" ", ";").replace("\n\n", "\n;;\n"),
        TEXT.replace(" ", ";").replace(".", ","),
        TEXT.replace(" ", "\t").replace(".", ","),
        TEXT.replace(".", ","),
        "\ufeffMy bank\n# of two\n\n" + TEXT.replace("\n", "  \n") + "\n\n",
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    expected = [[[1.5, -2, 3], [4, 0.5, 6]], [[7, 8, 9], [0, 1, 2.25]]]
    assert sv.read_bank(tmp_path / "a.txt").filters.tolist() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("1 2\n3\n", "ragged: line 2"),
        ("1 2\n3 4\n\n5 6\n", "ragged: block 2"),
        ("1 2\n3 x\n", "Line 2 has “x”"),
        ("1,2,3\n4,,6\n", "Line 2 has an empty cell"),
        ("1 2\n3 nan\n", "NaN"),
        ("1 2 3\n4 5 6\n", "blank line between"),
    ],
)
def test_bad_text_is_refused(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(sv.SepviewerError, match=cause):
        sv.read_bank(tmp_path / "a.txt")


def test_other_programs_layouts(tmp_path):
    cells = np.empty(20, object)
    cells[:] = list(FILTERS)
    scipy.io.savemat(
        tmp_path / "last.mat", {"F": np.moveaxis(FILTERS, 0, -1), "note": "x", "n": 20}
    )
    scipy.io.savemat(tmp_path / "cells.mat", {"F": cells})
    tifffile.imwrite(tmp_path / "pages.tif", FILTERS)
    np.savetxt(tmp_path / "stacked.txt", FILTERS.reshape(-1, 5))
    np.savez(tmp_path / "noted.npz", filters=FILTERS, note="from the lab")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(sv.read_bank(path).filters, FILTERS, err_msg=path.name)


@pytest.mark.parametrize("shape", [(8, 8, 8), (5, 5, 9), (4, 6, 7), (8, 8, 3, 64), (7, 7, 7, 30)])
def test_an_ambiguous_filter_axis_is_never_guessed(tmp_path, shape):
    np.save(tmp_path / "a.npy", np.ones(shape))
    with pytest.raises(sv.SepviewerError, match="--layout"):
        sv.read_bank(tmp_path / "a.npy")


def test_keys_and_layouts_choose(tmp_path):
    colour = np.arange(4 * 4 * 3 * 2.0).reshape(4, 4, 3, 2)
    np.savez(path := tmp_path / "a.npz", grey=FILTERS, colour=colour)
    with pytest.raises(sv.SepviewerError, match=r"--key.*grey; colour"):
        sv.read_bank(path)
    np.testing.assert_array_equal(
        sv.read_bank(path, "colour", "yxcn").filters[4], colour[..., 1, 1]
    )
    with pytest.raises(sv.SepviewerError, match="does not fit"):
        sv.read_bank(path, "grey", "NZYX")


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([np.eye(2), np.eye(3)], object))
    with pytest.raises(sv.SepviewerError, match="not real numbers"):
        sv.read_bank(tmp_path / "a.npy")


@pytest.mark.parametrize("kind", ["gabor", "gaussian-derivative"])
@pytest.mark.parametrize("size", [(21, 21), (8, 10), (5, 13, 13)])
def test_generated_filters_have_zero_mean_and_unit_norm(kind, size):
    filters = sv.generate_bank(kind, size).filters
    assert filters.shape[1:] == size
    np.testing.assert_allclose(filters.reshape(len(filters), -1).sum(axis=1), 0, atol=1e-9)
    np.testing.assert_allclose(np.linalg.norm(filters.reshape(len(filters), -1), axis=1), 1)


def test_the_leung_malik_generator_equals_the_published_bank(data):
    published = standardise(sv.read_bank(data / "banks/leung_malik.txt").filters)
    matches = np.sum(published * sv.generate_bank("leung-malik").filters, axis=(1, 2))
    assert abs(matches).min() > 0.999


def test_every_public_bank_is_read(data):
    path = data / "banks/sporco_convdict.npz"
    for key, stored in np.load(path).items():
        filters = sv.read_bank(path, key, "YXCN" if "RGB" in key else None).filters
        np.testing.assert_array_equal(filters[-1], stored.reshape(*stored.shape[:2], -1)[..., -1])
    for path in (data / "banks/epfl_3d").glob("*.txt"):
        bank = sv.read_bank(path)
        taps = np.loadtxt(str(path).replace("_weigths_", "_sep_"))
        assert bank.rank == 49
        np.testing.assert_allclose(np.hstack(bank.factors[::-1]).T, taps, atol=1e-6)
