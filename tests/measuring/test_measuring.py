"""Objects and their tables, against SciPy and scikit-image."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import Virtual, discs, pixels_of
from scipy import ndimage
from skimage import measure, segmentation

import sepviewer as sv
from sepviewer.data.measuring import Corrections, MeasureSettings
from sepviewer.data.strokes import Strokes
from sepviewer.execution.budget import Budget
from sepviewer.images.labels import masks_as_strokes
from sepviewer.kernels import run_length
from sepviewer.measuring.core.packed_voxels import pack_voxels
from sepviewer.measuring.core.watershed import distances
from sepviewer.measuring.labelling import ObjectLabeller
from sepviewer.measuring.masks import read_mask
from sepviewer.measuring.measure import measure_mask

SHAPES = st.tuples(st.sampled_from([1, 1, 2, 6]), st.integers(1, 24), st.integers(1, 24))
SEEDS = st.integers(0, 10**6)


def speckle(shape, seed):
    rng = np.random.default_rng(seed)
    return ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 1.5)) > rng.uniform(
        -0.1, 0.3
    )


def stack(array, spacing=None, **details):
    return sv.Image.from_array(array, "ZYX"[-array.ndim :], spacing, **details)


def labels_of(found):
    return np.asarray(found.labels)[0, 0]


def ball(shape, centre, radius, spacing=1):
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - centre) * spacing
    return np.linalg.norm(offsets, axis=-1) <= radius


@given(SHAPES, SEEDS)
def test_objects_equal_scikit_images(shape, seed):
    mask, spacing = speckle(shape, seed), (2.0, 0.5, 0.25)
    pixels = np.random.default_rng(seed).normal(1e6, 3, shape)
    found = sv.measure(stack(mask), stack(pixels, spacing))
    labels = measure.label(mask)
    np.testing.assert_array_equal(labels_of(found), labels)
    flat = shape[0] == 1
    regions = measure.regionprops(labels, pixels, spacing=spacing)
    assert len(found.objects) == len(regions) == found.summary["count"].item()
    for region, (_, row) in zip(regions, found.objects.iterrows(), strict=True):
        assert row["area_um2" if flat else "volume_um3"] == pytest.approx(region.area / (1 + flat))
        assert (row.centroid_y_um, row.centroid_x_um) == pytest.approx(region.centroid[1:])
        values = pixels[labels == row.object]
        expected = [statistic(values) for statistic in (np.mean, np.std, np.min, np.max, np.sum)]
        assert row.filter(like="intensity").tolist() == pytest.approx(expected, 1e-9, 1e-6)


@given(SHAPES, SEEDS, st.integers(0, 6), st.booleans(), st.booleans())
def test_clean_up_equals_scipys(shape, seed, smallest, fill, drop):
    mask = speckle(shape, seed)
    found = sv.measure(stack(mask), smallest=smallest, fill_holes=fill, drop_border=drop)
    mask = mask[0] if shape[0] == 1 else mask
    labels = measure.label(ndimage.binary_fill_holes(mask) if fill else mask)
    if drop:
        labels = segmentation.clear_border(labels)
    kept = (np.bincount(labels.ravel()) >= smallest)[labels] & (labels > 0)
    np.testing.assert_array_equal(labels_of(found), measure.label(kept).reshape(shape))


@given(SHAPES, SEEDS)
def test_distances_are_exact_and_splitting_loses_no_voxel(shape, seed):
    mask, voxel = speckle(shape, seed), (2.5, 1.0, 0.7)
    mask.flat[0], flat = True, shape[0] == 1
    packed = pack_voxels(run_length.encode(mask, (0, 0, 0), shape))
    padded = np.pad(mask[0] if flat else mask, 1)
    expected = ndimage.distance_transform_edt(padded, voxel[flat:])[padded]
    found = distances(packed, np.array(voxel))[packed.run_at >= 0]
    np.testing.assert_allclose(found, expected, 1e-5)
    np.testing.assert_array_equal(labels_of(sv.measure(stack(mask), split=True)) > 0, mask)


@given(SHAPES, SEEDS, st.tuples(*[st.integers(1, 4)] * 3))
def test_the_label_image_is_read_by_region(shape, seed, steps):
    found = sv.measure(stack(speckle(shape, seed)), networks=False)
    box = tuple(slice(size // 3, size, step) for size, step in zip(shape, steps, strict=True))
    np.testing.assert_array_equal(found.labels.data[0, 0, *box], labels_of(found)[box])


@pytest.mark.parametrize("spacing", [(1, 1), (0.5, 1), (1, 1, 1), (3, 1, 1)])
def test_the_shape_of_a_ball(spacing):
    shape = np.divide(50, spacing).astype(int)
    mask = ball(shape, shape / 2 + 0.2, 20, spacing)
    (row,) = sv.measure(stack(mask, spacing)).objects.to_dict("records")
    surface = row["perimeter_um"] / 2 if len(spacing) == 2 else row["surface_um2"] / 80
    assert surface == pytest.approx(np.pi * 20, 0.02)
    sizes = [row[name] for name in ("diameter_um", "major_axis_um", "minor_axis_um")]
    assert sizes == pytest.approx([40] * 3, 0.02)
    assert row.get("circularity", row.get("sphericity")) > 0.97 and row["length_um"] == 0


@pytest.mark.parametrize("spacing", [(1, 1), (2, 1, 1)])
def test_touching_balls_are_split_and_an_ellipse_is_not(spacing):
    shape, middle = (30, 60, 140)[-len(spacing) :], np.array([15, 30, 25][-len(spacing) :])
    along = np.eye(len(spacing))[-1]
    pair = ball(shape, middle, 12, spacing) | ball(shape, middle + 20 * along, 12, spacing)
    oval = ball(shape, middle + 75 * along, 10, spacing - 0.65 * along)
    assert len(sv.measure(stack(pair | oval, spacing)).objects) == 2
    objects = sv.measure(stack(pair | oval, spacing), split=True).objects
    assert sorted(objects.centroid_x_um) == pytest.approx([25, 45, 100], abs=1)


def test_a_mask_takes_the_scale_of_its_image_and_units_are_never_mixed():
    mask = np.zeros((32, 32), np.uint8)
    mask[5:15, 5:15] = 255
    assert sv.measure(mask, stack(mask, (0.5, 0.5))).objects.area_um2.item() == 25
    bare = sv.measure(mask)
    assert bare.objects.area_px2.item() == 100 and "in pixels" in bare.notes[0]
    assert not [name for name in [*bare.objects, *bare.summary, *bare.branches] if "_um" in name]
    deep = sv.measure(stack(np.stack([mask] * 2), (None, 0.5, 0.5)))
    assert deep.objects.volume_px3.item() == 200 and "no z step" in deep.notes[0]
    with pytest.raises(sv.SepviewerError, match="Correct the voxel size"):
        sv.measure(stack(mask, (1, 1)), stack(mask, (0.5, 0.5)))
    with pytest.raises(sv.SepviewerError, match="µm²"):
        sv.measure(mask, smallest=5, size_unit="um2")


@pytest.mark.parametrize("suffix", [".tif", ".zarr", ".png"])
def test_a_result_is_measured_without_its_background(model, scene, tmp_path, suffix):
    result = model.segment(scene[0])
    sv.write_image(path := tmp_path / f"a{suffix}", result)
    expected = np.sum(pixels_of(result) == 2)
    for mask in (result, sv.read_image(path), model.predict(scene[0])):
        assert sv.measure(mask).summary[["class", "area_px2"]].values.tolist() == [
            ["Structure", expected]
        ]


def test_masks_as_people_have_them():
    _, truth = discs((200, 200), count=25, radius=5)
    labels, soft = measure.label(truth), ndimage.gaussian_filter(truth * 1.0, 1)
    colour = sv.Image.from_array(np.dstack([truth * np.uint8(255)] * 3), "YXC")
    for mask in (truth * 255, truth.astype(">u2"), truth * 7.0, labels, labels * 1000, colour):
        np.testing.assert_array_equal(labels_of(sv.measure(mask))[0], labels)
    for mask in (soft, (soft * 255).round().astype(np.uint8)):
        np.testing.assert_array_equal(labels_of(sv.measure(mask))[0] > 0, soft >= 0.5)
    touching = np.repeat(np.arange(30), 4).reshape(-1, 1) * np.ones(9, int)
    assert sv.measure(touching).objects.mask_value.tolist() == list(range(1, 30))
    assert sv.measure(truth * 3, classes=[2, 3]).summary["count"].tolist() == [0, labels.max()]


@pytest.mark.parametrize("side", [1, 2, 5])
def test_training_and_measuring_agree_on_soft_edges_and_numbered_specks(side):
    specks = np.kron(np.arange(1, 37).reshape(6, 6), np.pad(np.ones((side, side), int), 3))
    blurred = ndimage.gaussian_filter(255.0 * discs((90, 90))[1], side).round().astype(np.uint8)
    band = np.repeat(np.minimum(np.arange(40), np.arange(40)[::-1]) * 13, 50).reshape(40, 50)
    for mask in (specks, blurred, band):
        expected = mask > (0 if mask is specks else 127)
        np.testing.assert_array_equal(labels_of(sv.measure(mask))[0] > 0, expected)
        image = sv.Image.from_array(mask, "YX")
        (classes,) = masks_as_strokes([mask], None, [image]).strokes
        np.testing.assert_array_equal(np.squeeze(np.asarray(classes)) == 2, expected)
        (inside,) = masks_as_strokes([expected], [mask], [image]).strokes
        np.testing.assert_array_equal(np.squeeze(np.asarray(inside)) > 0, expected)


@pytest.mark.parametrize("mask", [np.zeros((5, 5)), np.ones((1, 1)), np.ones((2, 1, 9), bool)])
def test_empty_and_full_masks(mask, tmp_path):
    found = sv.measure(mask, mask, split=True, fill_holes=True)
    assert found.summary["count"].item() == found.summary.fraction.item() == mask.max()
    found.save(tmp_path / "a.xlsx")
    found.save_swc(tmp_path / "a.swc")
    assert found.sholl().crossings.max() <= 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mask": np.full((5, 5), 1.5)}, "no mask"),
        ({"mask": -np.ones((5, 5), int)}, "no mask"),
        ({"image": np.ones((5, 6))}, "size"),
        ({"classes": "Nucleus"}, "no class Nucleus"),
        ({"smallest": -1}, "0 or more"),
        ({"within": np.ones((4, 4))}, "size"),
        ({"mask": "a.tif"}, "read_image"),
    ],
)
def test_bad_input_is_refused(options, cause):
    with pytest.raises(sv.SepviewerError, match=cause):
        sv.measure(**{"mask": np.eye(5), **options})


def test_cells_are_the_regions_within_membranes():
    grid = np.zeros((31, 41), bool)
    grid[5::10], grid[:, 5::10] = True, True
    found = sv.measure(grid, cells=True, drop_border=True)
    assert found.objects.area_px2.tolist() == [81] * 6
    rings = [ball((60, 90), (30, x), 15) & ~ball((60, 90), (30, x), 13) for x in (20, 60)]
    assert len(sv.measure(rings[0] | rings[1], cells=True).objects) == 2


@pytest.mark.parametrize("fill", [False, True])
def test_spots_lie_in_nuclei_and_cells(fill):
    mask = np.zeros((40, 100), np.uint8)
    mask[5:35, 5:45] = mask[5:35, 55:95] = 1
    mask[10:25, 10:25] = 2
    for y, x in ((15, 15), (30, 30), (5, 38), (20, 70), (37, 50)):
        mask[y : y + 2, x : x + 2] = 3
    found = sv.measure(mask, fill_holes={1: fill})
    table = found.objects.set_index("object")
    assert table.inside_object.tolist() == [0, 0, 1, 1, 3, 2, 1, 0]
    assert table["holds_Class 3"].tolist()[:3] == [2, 1, 1]
    assert table.area_px2[2] == 1196 + 4 * fill
    assert labels_of(found)[0, 20, 70] == 6


def test_only_the_region_is_measured():
    mask, region = np.zeros((2, 3, 20, 40), bool), np.zeros((20, 40), bool)
    mask[:, 1, 5:10, 2:8] = mask[1, 1, 5:10, 16:30] = mask[:, 1, 5:10, 34:38] = region[:, :20] = (
        True
    )
    found = sv.measure(sv.Image.from_array(mask, "TZYX"), within=region)
    rows = found.objects[["time_point", "object", "volume_px3", "on_border"]].values.tolist()
    assert rows == [[0, 1, 30, False], [1, 1, 30, False], [1, 2, 20, True]]
    assert found.summary.measured_volume_px3.tolist() == [1200] * 2


@given(st.lists(st.tuples(st.floats(-5, 25), st.floats(-5, 25)), min_size=3, max_size=7))
def test_a_polygon_covers_the_centres_inside_it(corners):
    corners, shape = np.round(corners, 1) + np.array([0.0123, 0.0457]), (2, 18, 21)
    drawn = run_length.draw(
        run_length.polygon_runs(corners, shape), tuple(slice(0, n) for n in shape)
    )
    np.testing.assert_array_equal(drawn[1], measure.grid_points_in_poly(shape[1:], corners))


def test_corrections_outlast_the_mask():
    painted = Strokes((1, 1, 30, 200))
    painted = painted.painted((0, 0, 0, 20), np.ones((1, 30, 1), bool), 255)
    painted = painted.painted((0, 0, 2, 120), np.ones((1, 3, 20), bool), 1)
    for grown in (0, 2):
        mask = np.zeros((30, 200), bool)
        mask[10 - grown : 20, 10:31] = mask[10 - grown : 20, 50:60] = True
        read = read_mask(mask, None, None, Budget(), sv.Progress())
        finder = ObjectLabeller(
            read, MeasureSettings(), Corrections(painted, ((0, 0, 15, 55),)), Budget()
        )
        areas = measure_mask(finder, sv.Progress()).objects.area_px2.tolist()
        assert areas == [60, 100 + 10 * grown, 100 + 10 * grown]


def test_a_large_mask_is_measured_within_a_budget_as_if_whole():
    pattern = np.zeros((16, 256, 256), np.uint8)
    pattern[:, 100:103, 7:10] = 1  # a rod through every slab
    mask = Virtual(pattern, (96, 1024, 1024), 2**20)
    sv.measure(pattern, pattern)
    tracemalloc.start()
    found = sv.measure(
        sv.Image.from_array(mask, "ZYX"), sv.Image.from_array(mask, "ZYX"), memory=0.02
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.objects.total_intensity_ch1.tolist() == [9 * 96] * 16
    assert peak < 2e7
    with pytest.raises(sv.SepviewerError, match="Turn networks off"):
        sv.measure(np.ones((1000, 1000), bool), memory=0.02)
    mesh = (np.indices((400, 400)) % 2 == 0).any(axis=0)  # few voxels, but all on a centreline
    assert len(sv.measure(mesh, memory=0.03, networks=False).objects) == 1
    with pytest.raises(sv.SepviewerError, match="Turn networks off"):
        sv.measure(mesh, memory=0.03)
