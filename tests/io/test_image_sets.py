"""Images in several files, stage positions, and planes that were never acquired."""

import dataclasses
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from fields import lines_across, nuclei
from instruments import ome_xml, write_mmstack, write_ome_set

import sepviewer as sv
from sepviewer import project as projects
from sepviewer.data.measuring import Corrections
from sepviewer.data.strokes import Strokes
from sepviewer.io.projects import read_project, write_project
from sepviewer.segmentation.settings import TrainSettings

MOVIE = np.random.default_rng(0).integers(1, 250, (3, 2, 2, 10, 12), np.uint16)
COUNTS = (5, 8, 11, 14)


def by_time(image, t, c, z):
    return f"t{t}.ome.tif"


def by_image(image, t, c, z):
    return f"well{image}.ome.tif"


@pytest.fixture(scope="module")
def counter():
    pixels, labels = nuclei([900] * 40)
    return sv.train(pixels, lines_across(labels > 0))


@pytest.fixture(scope="module")
def cells():
    return np.array([nuclei([900] * count, count)[0] for count in COUNTS])[:, None, None]


@pytest.mark.parametrize("master", [None, "t0.ome.tif", "set.companion.ome"])
def test_a_set_is_one_image_from_every_member_and_from_its_folder(tmp_path, master):
    files = write_ome_set(tmp_path, [MOVIE], by_time, master)
    for path in (*files, tmp_path, tmp_path / (master or "")):
        for lazy in (False, True):
            image = sv.read_image(path, lazy=lazy)
            np.testing.assert_array_equal(image, MOVIE)
            assert (image.series_count, set(image.files)) == (1, set(map(str, files)))
    with pytest.raises(sv.SepviewerError):
        sv.write_image(files[2], sv.read_image(files[0], lazy=True))


def test_a_lone_member_has_its_own_pixels_and_voxel_size(tmp_path):
    def sizes(number):
        return {f"PhysicalSize{axis}": str(number + 1) for axis in "YX"}

    first, second = write_ome_set(tmp_path, [MOVIE, MOVIE + 1], by_image, attributes=sizes)
    assert sv.read_image(tmp_path).series_count == 2
    first.unlink()
    image = sv.read_image(second.rename(tmp_path / "renamed.tif"))
    np.testing.assert_array_equal(image, MOVIE + 1)
    assert image.spacing == (None, 2, 2)


def test_a_set_without_one_of_its_channels_is_refused_with_the_files_name(tmp_path):
    first, second = write_ome_set(tmp_path, [MOVIE], lambda i, t, c, z: f"c{c}.ome.tif")
    second.unlink()
    with pytest.raises(sv.SepviewerError, match=r"incomplete without c1\.ome\.tif"):
        sv.read_image(first)


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".h5", ".zarr"])
def test_a_missing_time_point_has_no_row_even_in_a_saved_result(tmp_path, counter, cells, suffix):
    files = write_ome_set(tmp_path, [cells], by_time)
    files.pop(0).unlink()
    image = sv.read_image(files[0])
    assert "t0.ome.tif" in image.notes[0]
    found = sv.measure(counter.segment(image, tmp_path / f"mask{suffix}"), image)
    sv.write_image(tmp_path / f"labels{suffix}", found.labels)
    stored = (sv.measure(sv.read_image(tmp_path / (name + suffix))) for name in ("mask", "labels"))
    foreign = sv.measure(np.asarray(found.labels), image)
    for each in (found, *stored, foreign):
        assert each.summary[["time_point", "count"]].values.tolist() == [[1, 8], [2, 11], [3, 14]]
        assert "time point 0 was not acquired" in " ".join(each.notes)
    assert sv.denoise(image).missing == image.missing == {(0, 0, 0)}


def test_a_channel_that_was_skipped_gives_no_intensity_and_no_zero(tmp_path, counter, cells):
    both = np.concatenate([cells, cells + 7], axis=1)
    (path,) = write_ome_set(tmp_path, [both], lambda i, t, c, z: (t, c) != (1, 1) and "a.ome.tif")
    table = sv.measure(counter.segment(sv.Image(cells)), sv.read_image(path)).objects
    assert table.mean_intensity_ch2.isna().tolist() == (table.time_point == 1).tolist()
    assert table.mean_intensity_ch1.notna().all()


def test_a_batch_and_measure_take_a_set_once(run, counter, cells):
    counter.save("model")
    files = write_ome_set(Path("day"), [cells[:2], cells[2:]], lambda i, t, *_: f"{i}_{t}.ome.tif")
    for out, inputs in (("a", "day"), ("b", " ".join(map(str, files[::-1])))):
        run(f"predict model {inputs} -o {out} --measure --table csv")
        assert sorted(pd.read_csv(f"{out}/measurements_summary.csv")["count"]) == list(COUNTS)
    masks = write_ome_set(Path("masks"), [cells > 500], by_time)
    assert len(run(f"measure {' '.join(map(str, masks))} --json")["summary"]) == len(COUNTS)


def test_corrections_reach_a_batch_that_opens_another_member(run, counter, cells):
    image = sv.read_image(write_ome_set(Path("day"), [cells], by_time)[2])
    place = sv.measure(counter.segment(image)).place_of(0)
    work = Strokes(image.label_shape), projects.fingerprint_of(image), Corrections(deleted=(place,))
    images = (projects.ProjectEntry(image, *work),)
    project = projects.Project(images, counter.classes, TrainSettings(), {}, counter)
    projects.save_project(Path("a.svproject"), project)
    run("predict a.svproject day -o out --measure --table csv")
    assert pd.read_csv("out/measurements_summary.csv")["count"].tolist() == [4, 8, 11, 14]


def stage_run(folder, apart, frames=3):
    planes = {(0, 0, t, p): MOVIE[t, p, 0].astype("u1") for t, p in np.ndindex(3, 2)}
    summary = {"Frames": frames, "Positions": 2, "PixelSize_um": 0.5, "Interval_ms": 1500}
    parts = [{at: v for at, v in planes.items() if at[3] == p} for p in (0, 1)]
    return [
        write_mmstack(folder / f"run_MMStack_Pos{p}.ome.tif", own, **summary)
        for p, own in enumerate(parts if apart else [planes])
    ]


@pytest.mark.parametrize("planned", [3, 50])
@pytest.mark.parametrize("apart", [False, True])
def test_micro_managers_positions_are_series(tmp_path, apart, planned):
    files = stage_run(tmp_path, apart, planned)
    for p in (0, 1):
        own = sv.read_image(files[p]) if apart else sv.read_image(files[0], p)
        for image in (own, sv.read_image(tmp_path, p)):
            np.testing.assert_array_equal(image, MOVIE[:, p : p + 1, :1])
            assert (image.spacing, image.interval) == ((None, 0.5, 0.5), 1.5)


def position_folder(folder):
    for t, p in np.ndindex(3, 2):
        tifffile.imwrite(folder / f"pos{p + 1}_t{t}.tif", MOVIE[t, p, 0])
    return folder


def test_positions_in_a_folder_are_series(tmp_path):
    image = sv.read_image(position_folder(tmp_path), 1)
    np.testing.assert_array_equal(image, MOVIE[:, 1:, :1])
    assert image.series_count == 2


def absurd_ome(path):
    images = [((50_000_000, 1, 1, 10, 12), {}, {(0, 0, 0): path.name})]
    tifffile.imwrite(path, MOVIE[0, 0, 0], description=ome_xml(images, path.name), metadata=None)


def absurd_imagej(path):
    text = "ImageJ=1.53\nimages=900000000\nframes=900000000\n"
    tifffile.imwrite(path, MOVIE[0, 0, 0], description=text, metadata=None)


def absurd_stack(path):
    write_mmstack(path, {(0, 0, 0, 0): MOVIE[0, 0, 0].astype("u1")}, Frames=10**9, Positions=1)


@pytest.mark.parametrize("write", [absurd_ome, absurd_imagej, absurd_stack])
def test_an_absurd_number_of_planes_is_refused_in_little_memory(tmp_path, write):
    write(path := tmp_path / "a_MMStack.ome.tif")
    tracemalloc.start()
    with pytest.raises(sv.SepviewerError, match=r"damaged|truncated"):
        sv.read_image(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def palette_file(folder):
    colours = np.random.default_rng(0).integers(0, 2**16, (3, 256), np.uint16)
    tifffile.imwrite(folder / "a.tif", MOVIE[0, 0, 0].astype("u1"), colormap=colours)
    return folder / "a.tif"


def second_well(folder):
    return write_ome_set(folder, [MOVIE + 1, MOVIE], lambda i, t, *_: f"{i}_{t}.ome.tif")[0]


def stopped_early(folder):
    return write_ome_set(folder, [MOVIE], lambda i, t, c, z: t < 2 and "a.ome.tif")[0]


RELEASED = {
    "palette": (palette_file, 0, "YX", MOVIE[:1, :1, :1]),
    "set": (second_well, 1, "TCZYX", MOVIE),
    "contiguous": (lambda f: write_ome_set(f, [MOVIE, MOVIE + 1], by_image)[0], 1, "TCZYX", MOVIE),
    "stopped": (stopped_early, 0, "TCZYX", MOVIE * (np.arange(3) < 2).reshape(3, 1, 1, 1, 1)),
    "stage": (lambda f: stage_run(f, False)[0], 0, "TZYX", MOVIE[:, None, :, 0]),
    "folder": (position_folder, 0, "TZYX", MOVIE[:, None, :, 0]),
}


@pytest.mark.parametrize("kind", RELEASED)
def test_strokes_of_a_released_project_stay_on_the_pixels_they_were_painted_on(tmp_path, kind):
    write, series, axes, pixels = RELEASED[kind]
    (folder := tmp_path / "day").mkdir()
    source, path = str(write(folder)), tmp_path / "a.svproject"
    image = sv.Image(pixels, name=Path(source).name, source=source, series=series)
    strokes = Strokes(image.label_shape).painted((0, 0, 2, 3), np.ones((1, 2, 2), bool), 1)
    painted = projects.ProjectEntry(image, strokes, projects.fingerprint_of(image))
    classes = (sv.PixelClass(1, "One", "#000000"),)
    projects.save_project(path, projects.Project((painted,), classes, TrainSettings(), {}))
    record = read_project(path)
    entry = dataclasses.replace(record.images[0], own_series=False)
    assert entry.axes == axes
    write_project(path, dataclasses.replace(record, images=(entry,)))
    for _ in range(2):
        project = projects.open_project(path)
        np.testing.assert_array_equal(project.images[0].image, pixels)
        assert project.images[0].strokes.blocks.keys() == strokes.blocks.keys()
        projects.save_project(path, project)
