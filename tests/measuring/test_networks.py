"""Centrelines, against curves and drawings whose lengths are known."""

import numpy as np
import pytest
from arbors import Tracing, redrawn
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure
from tubes import curve, tube

import sepviewer as sv
from sepviewer.kernels import run_length
from sepviewer.measuring.core.packed_voxels import pack_voxels
from sepviewer.measuring.core.skeleton.thinning import thin


def measured(mask, spacing=(1, 1, 1), **settings):
    return sv.measure(
        sv.Image.from_array(mask.reshape(-1, *mask.shape[-2:]), "ZYX", spacing), **settings
    )


def drawing(lines, radius, spacing=(1, 1, 1)):
    points = np.concatenate([np.linspace(*line, 600) for line in np.array(lines, float)])
    return tube(points, radius, spacing, np.random.default_rng(0))


@pytest.mark.parametrize("radius", [0, 1.5, 3, 5])
@pytest.mark.parametrize(
    ("kind", "flat", "spacing"),
    [
        *((kind, True, spacing) for kind in ("line", "arc") for spacing in ((1, 1, 1), (1, 2, 1))),
        *((kind, False, (z, 1, 1)) for kind in ("line", "arc", "helix") for z in (1, 3)),
    ],
)
def test_tubes_have_their_length_and_radius(kind, flat, spacing, radius):
    rng = np.random.default_rng([7, len(kind), int(2 * radius)])
    mask = tube(curve(kind, rng, flat), radius, spacing, rng)
    (branch,) = measured(mask, np.multiply(spacing, 0.2)).branches.itertuples()
    assert branch.length_um == pytest.approx(30, 0.02) and branch.kind == "isolated"
    assert not radius or branch.radius_um / 0.2 == pytest.approx(radius, abs=0.5)
    assert (branch.tortuosity < 1.02) == (kind == "line")


@pytest.mark.parametrize("section", [(4, 4), (5, 4), (2, 2), (1, 2), (1, 1)])
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("margin", [0, 3])
def test_a_bar_keeps_one_centreline(section, axis, margin):
    bar = np.pad(np.moveaxis(np.ones((100, *section), bool), 0, axis), margin)
    (length,) = measured(bar).branches.length_um
    assert length == pytest.approx(100 - max(section), abs=1.6)


@given(st.sampled_from([(1, 20, 20), (9, 10, 11)]), st.integers(0, 10**6))
def test_thinning_keeps_every_part_and_loop(shape, seed):
    rng = np.random.default_rng(seed)
    mask = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 1.5)) > 0
    mask.flat[0] = True
    packed = pack_voxels(run_length.encode(mask, (0, 0, 0), shape))
    skeleton = np.zeros_like(mask)
    skeleton[mask] = np.isin(np.flatnonzero(packed.run_at >= 0), thin(packed)[0])
    assert measure.label(skeleton).max() == measure.label(mask).max()
    assert measure.euler_number(skeleton, 3) == measure.euler_number(mask, 3)


@pytest.mark.parametrize("radius", [0, 2, 4])
@pytest.mark.parametrize("deep", [False, True])
def test_a_fork_a_cross_and_a_ring(radius, deep):
    fork = [((0, 0, 0), end) for end in ((0, 0, -80), (30 * deep, 40, 40), (0, -40, 40))]
    cross = [((0, -50, 0), (0, 50, 0)), ((-20 * deep, 0, -50), (20 * deep, 0, 50))]
    for lines, tips in ((fork, 3), (cross, 4)):
        (row,) = measured(drawing(lines, radius)).summary.itertuples()
        assert (row.branch_points, row.tips, row.branches) == (1, tips, tips)
        assert row.length_um == pytest.approx(
            np.linalg.norm(np.diff(lines, axis=1), axis=2).sum(), 0.03
        )
    angles = np.linspace(0, 2 * np.pi, 3000)
    ring = 40 * np.column_stack(
        [0.6 * deep * np.sin(angles), (1 - 0.2 * deep) * np.sin(angles), np.cos(angles)]
    )
    found = measured(tube(ring, radius, (1, 1, 1), np.random.default_rng(0)))
    assert found.branches.kind.tolist() == ["loop"] and found.summary.tips.item() == 0
    assert found.summary.length_um.item() == pytest.approx(80 * np.pi, 0.02)


def test_spurs_are_pruned_by_length_and_the_trunk_stays():
    comb = [((0, 0, 0), (0, 0, 120)), ((0, 0, 40), (0, 10, 40)), ((0, 0, 80), (0, 30, 80))]
    mask = drawing(comb, 2)
    for spur, length, forks in ((0, 80, 2), (7, 75, 1), (18, 60, 0), (1000, 60, 0)):
        (row,) = measured(mask, (1, 0.5, 0.5), shortest_spur=spur).summary.itertuples()
        assert (row.length_um, row.branch_points) == (pytest.approx(length, 0.03), forks)


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("hole", [np.s_[6, 40], np.s_[4, 10], np.s_[5:8, 60:63], np.s_[5:7, 30:36]])
def test_a_pinhole_makes_no_branch_point(hole, depth):
    bar = np.pad(np.ones((9, 90), bool), 2)
    solid = measured(np.array([bar] * depth)).summary.length_um.item()
    bar[hole] = False
    (row,) = measured(np.array([bar] * depth)).summary.itertuples()
    assert (row.branch_points, row.length_um) == (0, solid)
    assert depth > 1 or (solid, row.area_um2) == (pytest.approx(81, abs=1), bar.sum())


@given(st.sampled_from([5, 9]), st.integers(0, 99))
def test_a_mesh_keeps_its_meshes_and_loses_its_pinholes(width, seed):
    mesh = np.pad((np.indices((120, 120)) % 40 - 15).view("u8").min(axis=0) < width, 3)
    columns = ["branch_points", "branches", "tips", "length_um"]
    expected = measured(mesh).summary[columns]
    inner = np.argwhere(ndimage.binary_erosion(mesh, np.ones((3, 3))))
    mesh[*np.random.default_rng(seed).permutation(inner)[:40].T] = False
    assert expected.branch_points.item() == 9
    assert measured(mesh).summary[columns].equals(expected)


def test_a_short_thick_twig_counts_and_a_cavity_does_not():
    mask = drawing([((0, 0, 0), (0, 0, 100)), ((0, 0, 50), (12, 0, 50))], 4, (3, 1, 1))
    assert measured(mask, (3, 1, 1)).summary.branch_points.item() == 1
    rod = np.pad(np.ones((11, 11, 80), bool), 2)
    solid = measured(rod).summary.length_um.item()
    rod[4:11, 4:11, 20:50] = False
    rod[7, 7, 30] = True
    assert measured(rod).summary.length_um.item() == solid


@pytest.mark.parametrize("flat", [True, False])
@pytest.mark.parametrize(("radius", "length"), [(0, 8), (4, 10), (8, 34)])
def test_a_short_rod_has_its_length(flat, radius, length):
    rng = np.random.default_rng(0)
    found = measured(tube(curve("line", rng, flat, length), radius, (1, 1, 1), rng))
    assert found.branches.length_um.item() == pytest.approx(length, abs=1 + radius / 4)


def test_sholl_counts_and_swc(tmp_path):
    star = [((0, 0, 0), end) for end in ((0, 0, 60), (0, 0, -40), (0, 20, 0), (0, -60, 0))]
    loop = [((0, 0, 30), (0, -30, 30)), ((0, -30, 30), (0, -30, 0))]
    mask = drawing(star, 2)
    centre = mask[0].sum(axis=1).argmax() / 2, mask[0].sum(axis=0).argmax() / 2
    counts = measured(mask, (1, 0.5, 0.5)).sholl(centre, 4)
    assert counts.crossings.tolist()[:8] == [4, 4, 3, 3, pytest.approx(2.5, abs=0.5), 2, 2, 0]

    found = measured(np.hstack([drawing(star + loop, 2)[0]] * 2), (1, 0.5, 0.5))
    found.save_swc(tmp_path / "a.swc")
    numbers, _, *xyz, radii, parents = np.loadtxt(tmp_path / "a.swc").T
    assert (parents < numbers).all() and np.sum(parents == -1) == 2
    points, child = np.column_stack(xyz), parents > 0
    length = np.linalg.norm(points[child] - points[parents[child].astype(int) - 1], axis=1).sum()
    assert length == pytest.approx(found.summary.length_um.item(), 1e-4)
    assert np.median(radii) == pytest.approx(1, abs=0.2) and np.ptp(xyz[0]) > np.ptp(xyz[1])


@pytest.mark.parametrize(
    ("stack", "length", "forks"),
    [(1, 747, 48), (3, 302, 13), (4, 702, 60)],
)
def test_diadem_tracings(data, stack, length, forks):
    (row,) = sv.measure(sv.read_image(data / f"diadem/OP_{stack}_truth.tif")).summary.itertuples()
    assert row.length_um == pytest.approx(length, 0.04)
    assert row.branch_points == pytest.approx(forks, 0.15)


def test_redrawn_tracings_from_sparse_to_dense(data):
    tracings = [Tracing.read(data / f"diadem/OP_{n}.swc") for n in (1, 3, 4)]
    errors = [
        sv.measure(own.drawn()).summary.branch_points.item() / len(own.forks) - 1
        for own in redrawn(tracings, 4, seed=2)
    ]
    assert np.mean(np.abs(errors)) < 0.15


def test_from_strokes_to_a_length(data):
    images = [sv.read_image(data / f"diadem/OP_{name}.tif") for name in (1, "1_strokes", 4)]
    found = sv.measure(sv.train(images[:1], images[1:2]).segment(images[2]))
    assert found.summary.length_um.item() == pytest.approx(702, 0.1)
