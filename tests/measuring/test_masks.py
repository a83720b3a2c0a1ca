"""What a mask means, and which image it belongs to."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fields import lines_across, scattered, slide
from hypothesis import given
from hypothesis import strategies as st
from pictures import discs, sparse_strokes
from scipy import ndimage

import sepviewer as sv
from sepviewer.batch.pairing import pair_each_image, pair_files
from sepviewer.images.labels import masks_as_strokes


def cells(count):
    """Numbered cells, the first of which is in two pieces."""
    labels = scattered(count, count)
    column = labels[:, int(ndimage.center_of_mass(labels == 1)[1])]
    column[column == 1] = 0
    return labels.astype("u2")


def as_classes(masks, kind=None):
    images = [sv.Image.from_array(mask) for mask in masks]
    return [own[0, 0] for own in masks_as_strokes(masks, None, images, kind).strokes]


@pytest.mark.parametrize("count", [3, 5, 12, 30])
def test_a_label_image_is_one_class_to_measuring_and_to_training(count):
    found = sv.measure(cells(count))
    assert found.summary["count"].tolist() == [count]
    assert "numbered objects" in found.notes[-1]
    np.testing.assert_array_equal(as_classes([cells(count)])[0], 1 + (cells(count) > 0))


def test_masks_given_together_are_read_alike(run):
    Path("masks").mkdir()
    for count in (1, 2, 3, 30):
        sv.write_image(f"masks/{count:02}.tif", cells(count))
    sv.write_image("masks/empty.tif", 0 * cells(1))
    report = run("measure masks --json")
    assert [row["count"] for row in report["summary"]] == [1, 2, 3, 30, 0]
    assert sum("read as numbered objects" in note for note in report["notes"]) == 1

    Path("classes").mkdir()
    sv.write_image("classes/a.tif", slide(20, 0)[1].astype("u1"))
    sv.write_image("classes/b.tif", slide(1, 0, count=2)[1].astype("u1"))
    sv.write_image("classes/c.tif", slide(0, 0, count=4)[1].astype("u1"))
    rows = run("measure classes --json")["summary"]
    assert [row["count"] for row in rows] == [40, 20, 1, 1, 4, 0]
    assert [row["class"] for row in rows] == ["Class 1", "Class 2"] * 3
    assert "holds classes" in run("measure masks classes", 1)


def test_a_nucleus_in_its_cell_is_a_class():
    mask = np.zeros((50, 50), "u1")
    mask[10:30, 10:30], mask[15:25, 15:25] = 1, 2
    assert sv.measure(mask).summary["class"].tolist() == ["Class 1", "Class 2"]


@pytest.mark.parametrize(
    ("kind", "counts", "classes"),
    [("classes", [2, 1, 1], 4), ("objects", [3], 2), ("binary", [4], 2), ("probability", [0], 1)],
)
def test_the_kind_can_be_told(kind, counts, classes):
    found = sv.measure(cells(3), mask_kind=kind)
    assert found.summary["count"].tolist() == counts
    assert not [note for note in found.notes if "read as" in note]
    assert len(np.unique(as_classes([cells(3)], kind)[0])) == classes


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("count", [0, 7])
def test_a_probability_map_gives_the_same_objects_in_any_type(noise, count):
    truth = scattered(count, 0) > 0
    chances = 0.2 + 0.6 * truth + noise * np.random.default_rng(0).uniform(-1, 1, truth.shape)
    for stored in (
        chances.astype("f4"),
        *(np.rint(chances * np.iinfo(t).max).astype(t) for t in "BH"),
    ):
        assert sv.measure(stored).summary[["count", "area_px2"]].values.tolist() == [
            [count, truth.sum()]
        ]
        np.testing.assert_array_equal(as_classes([stored])[0], 1 + truth)


@given(st.integers(2, 60), st.integers(0, 9))
def test_numbers_need_be_in_no_order(count, seed):
    labels = scattered(count, seed)
    numbers = np.append(0, 300 + np.random.default_rng(seed).permutation(5000)[:count])
    assert sorted(sv.measure(numbers[labels], networks=False).objects.mask_value) == sorted(
        numbers[1:]
    )


def test_classes_are_scored_as_classes():
    image, classes = slide(20, 0)
    model, (brown, _) = sv.train([image], [lines_across(classes)]), slide(60, 1)
    truth = slide(60, 1)[1] > 0
    as_blue = sv.evaluate(model, [brown], [1 + truth])
    assert as_blue.f < 0.05 and "classes" in as_blue.notes[0]
    assert sv.evaluate(model, [brown], [truth], mask_kind="classes").f < 0.05
    assert sv.evaluate(model, [brown], [1 + 2 * truth]).f > 0.8
    assert sv.evaluate(model, [brown], [truth]).f > 0.8


@pytest.fixture
def touch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for path in map(Path, names):
            path.parent.mkdir(parents=True, exist_ok=True)
            sv.write_image(path, np.zeros((2, 2), "u1"))
        return list(map(Path, names))

    return make


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("i/img{}.tif", "m/img{}_masks.tif"),
        ("i/img{}.tif", "m/IMG{}_cp_masks.png"),
        ("i/img{}.ome.tif", "m/img{}.png"),
        ("i/img{}.tif", "m/mask_img{}.tif"),
        ("i/{}_training.tif", "m/{}_manual1.tif"),
        ("i/t{}.tif", "m/mask{:03}.tif"),
        ("i/well {}.tif", "i/well {}_Simple Segmentation.h5"),
    ],
)
def test_masks_find_their_images_by_name(touch, image, mask):
    images, masks = (touch(*map(name.format, (1, 2, 10))) for name in (image, mask))
    for given_masks, given_images in (
        ([masks[0].parent], [images[0].parent]),
        (sorted(masks), sorted(images)),
        (masks[::-1], images),
    ):
        pairs = pair_files(given_masks, given_images)
        assert {pair[:2] for pair in pairs} == set(zip(masks, images, strict=True))


def test_what_names_do_not_settle_is_refused_with_the_names(touch):
    images, masks = touch("i/cat.tif", "i/dog.tif"), touch("m/x.tif", "m/y.tif")
    for arguments in (([Path("m")], [Path("i")]), (masks, images)):
        with pytest.raises(sv.SepviewerError, match=r"x.tif, m.y.tif.*cat.tif, i.dog.tif"):
            pair_files(*arguments)
    assert [pair.image for pair in pair_files(masks, images, in_order=True)] == images
    typed = touch("p.tif", "q.tif", "r.tif")[:2]
    assert [pair.image for pair in pair_files(typed, images)] == images
    touch("i/cat.png", "n/cat_masks.tif", "n/dog_masks.tif", "n/dog_old.tif")
    with pytest.raises(
        sv.SepviewerError, match=r"cat_masks.tif could go with .*cat.png, i.cat.tif"
    ):
        pair_files([Path("n")], [Path("i")])
    with pytest.raises(
        sv.SepviewerError, match=r"dog.tif could go with .*dog_masks.tif, n.dog_old"
    ):
        pair_each_image([Path("n")], images, False)


def test_a_missing_image_is_not_replaced_by_a_neighbour(touch):
    touch("i/a1.tif", "i/a2.tif", "i/a4.tif", "m/a1_masks.tif", "m/a2_masks.tif", "m/a3_masks.tif")
    with pytest.raises(sv.SepviewerError, match=r"No image goes with m.a3_masks.tif.*a4.tif"):
        pair_files([Path("m")], [Path("i")])


def test_results_find_their_images_by_fingerprint_under_any_name(run):
    Path("day").mkdir()
    for number in (1, 2):
        sv.write_image(f"day/{number}.tif", discs(seed=number)[0] + np.uint8(20 * number))
    run("predict model day -o out")
    run("measure out --images day -o before.csv")
    for old, new in (("1", "x"), ("2", "1"), ("x", "2")):
        Path(f"day/{old}.tif").rename(f"day/{new}.tif")
    run("measure out --images day -o after.csv")
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{n}_objects.csv") for n in ("before", "after")))


def test_train_refine_and_evaluate_pair_by_name(run):
    for folder in ("images", "masks", "painted"):
        Path(folder).mkdir()
    for number in (1, 2, 10):
        pixels, truth = discs(seed=number)
        sv.write_image(f"images/img{number}.tif", pixels)
        sv.write_image(f"masks/img{number}_masks.tif", ndimage.label(truth)[0].astype("u2"))
        if number > 1:
            sv.write_image(f"painted/img{number}_strokes.tif", sparse_strokes(truth))
    images, masks = (" ".join(sorted(map(str, Path(f).iterdir()))) for f in ("images", "masks"))
    assert "numbered objects" in run(f"train {images} --masks {masks} -o new")
    assert run(f"evaluate new {images} --masks {masks} --json")["f"] > 0.95
    assert run("refine new images --masks masks -o better --steps 1 --json")["first_error"] < 0.02
    assert "on 2 images" in run("train images --labels painted -o few")
    assert "img1.tif" in run(f"train {images} --labels painted -o none", 1)
