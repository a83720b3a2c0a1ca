"""Object classes from a few examples."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cells import field, forms

import sepviewer as sv
from sepviewer.data.object_classes import Example, SorterRecord, object_class
from sepviewer.object_classes.crops import crop_objects
from sepviewer.object_classes.thumbnails import least_certain

SHAPES = ("crescent", "rod", "star")


def scene(kinds, each=10, seed=0, scale=1.0, **options):
    """A measurement, and the kind of each of its objects."""
    pixels, mask, centres, truth = field(kinds, each, np.random.default_rng(seed), **options)
    image = sv.Image.from_array(
        pixels, "ZYX", np.multiply(options.get("spacing", (1, 1, 1)), scale)
    )
    found = sv.measure(mask, image)
    return found, truth[np.argsort(np.asarray(found.labels)[0, 0][tuple(centres.T)])]


def taught(found, truth, clicks):
    rows = [row for kind in set(truth) for row in np.flatnonzero(truth == kind)[:clicks]]
    examples = [Example(truth[row] + 1, crop_objects(found, [row])) for row in rows]
    classes = tuple(object_class(kind + 1, str(kind)) for kind in set(truth))
    return sv.Sorter(SorterRecord(classes, tuple(examples)))


def right(sorter, found, truth):
    return np.mean(sorter.sort(found).objects.object_class.astype(int) == truth)


@pytest.mark.parametrize("options", [{}, {"spacing": (2, 1, 1), "radius": 7}])
def test_one_example_a_class_sorts_shapes_at_any_pose(options):
    sorter = taught(*scene(forms(*SHAPES), 1, **options), 1)
    assert right(sorter, *scene(forms(*SHAPES), seed=1, **options)) >= 0.9
    assert not sorter.confusion().any()


def test_size_is_kept_and_is_in_micrometres():
    kinds = [("oval", size, 1, "even") for size in (0.6, 1.3)]
    sorter = taught(*scene(kinds), 3)
    assert right(sorter, *scene(kinds, seed=1, radius=22, scale=0.5)) == 1


def test_staining_counts_and_the_confusion_is_of_held_out_examples():
    found, truth = scene([("oval", 1, 1, stain) for stain in ("rim", "core", "core")])
    confusion = taught(found, truth, 10).confusion()
    assert confusion.sum(axis=1).tolist() == [10] * 3 and confusion[0].tolist() == [10, 0, 0]
    assert confusion.trace() < 27  # the last two are alike, which training examples would hide


def test_a_saved_sorter_gives_the_same_and_refuses_other_images(tmp_path):
    found, truth = scene(forms(*SHAPES))
    sorter = taught(found, truth, 2)
    sorter.save(tmp_path / "a.svsorter")
    again = sv.load_sorter(tmp_path / "a.svsorter").sort(found)
    pd.testing.assert_frame_equal(again.objects, sorter.sort(found).objects)
    counts = again.objects.object_class.value_counts().sort_index().tolist()
    assert again.summary[["count_0", "count_1", "count_2"]].values.tolist() == [counts]
    with pytest.raises(sv.SepviewerError, match=r"2D with no image, but .* 2D with 1 channel"):
        sv.measure(found.labels, sorter=sorter)
    assert sv.measure(np.zeros((9, 9)), np.zeros((9, 9)), sorter=sorter).objects.empty


def test_folders_of_pictures_teach_the_commands(run):
    rng = np.random.default_rng(0)
    for name in SHAPES:
        for folder in ("taught", "new"):
            Path(folder, name).mkdir(parents=True)
            for number in range(3):
                sv.write_image(f"{folder}/{name}/{number}.png", field(forms(name), 1, rng)[0][0])
    report = run("objects taught -o cells.svsorter --json")
    assert (report["classes"], report["accuracy"]) == (list(SHAPES), 1)
    run("objects cells.svsorter new/rod new/star -o kinds.csv")
    assert pd.read_csv("kinds.csv").object_class.tolist() == ["rod"] * 3 + ["star"] * 3
    pixels, mask, *_ = field(forms("rod", "star", "star"), 2, rng)
    sv.write_image("cells.tif", sv.Image.from_array(pixels, "ZYX", (0.5, 0.5)))
    sv.write_image("mask.tif", mask)
    assert "crescent 0, rod 2, star 4" in run(
        "measure mask.tif --images cells.tif --sorter cells.svsorter"
    )
    run("train cells.tif --masks mask.tif -o cells.svmodel")
    run("predict cells.svmodel cells.tif -o out --measure --table csv --smallest 9 --sorter taught")
    assert pd.read_csv("out/measurements_summary.csv").count_star.item() == 4
    assert "folder of images for each" in run("objects new/rod", 1)


def test_a_large_thin_object_can_be_seen_in_the_gallery():
    sorter, mask = taught(*scene(forms(*SHAPES), 1), 1), np.zeros((600, 600), np.uint8)
    mask[300, 20:580] = mask[20:580, 300] = 1
    found = sorter.sort(sv.measure(mask, sv.Image.from_array(50 * mask, "YX", (1, 1, 1))))
    [(_, _, picture)] = least_certain(found, found.objects.object_class[0], 1, 56)
    assert picture.max() > 100
