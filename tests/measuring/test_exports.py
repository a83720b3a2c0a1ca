"""Measurements as files, from Python, the commands and batches."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import roifile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import grid_points_in_poly

import sepviewer as sv
from sepviewer.data.measuring import MeasureSettings
from sepviewer.project import Project, save_project
from sepviewer.segmentation.settings import TrainSettings


@pytest.mark.parametrize("name", ["=1+1", "{=1+1}", "http://a.b", "-2", '细胞, "µ"'])
def test_names_stay_text(tmp_path, name):
    classes = (sv.PixelClass(1, "Background", "#000000"), sv.PixelClass(2, name, "#ffffff"))
    mask = sv.Image.from_array(
        1 + np.eye(9, dtype="u1"), "YX", (2, 2), classes=classes, background=1
    )
    found = sv.measure(mask)
    (book,) = found.save(tmp_path / "a.xlsx")
    header, row = openpyxl.load_workbook(book)["Objects"].rows
    cells = {title.value: cell for title, cell in zip(header, row, strict=True)}
    assert (cells["class"].value, cells["class"].data_type, cells["class"].hyperlink) == (
        name,
        "s",
        None,
    )
    assert cells["area_um2"].value == 36
    for file in found.save(tmp_path / "a.csv"):
        (row,) = csv.DictReader(file.read_text("utf-8-sig").splitlines())
        assert row["class"] == "'" * (name[0] in "=-") + name


def test_a_long_table_goes_on_to_another_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr("sepviewer.io.tables._SHEET_ROWS", 4)
    mask = np.zeros((1, 18), bool)
    mask[0, ::2] = True
    sv.measure(mask).save(tmp_path / "a.xlsx")
    sheets = pd.read_excel(tmp_path / "a.xlsx", None)
    assert list(sheets) == ["Summary", "Objects", "Objects 2", "Objects 3", "Branches"]
    assert pd.concat(list(sheets.values())[1:4]).object.tolist() == list(range(1, 10))


@settings(max_examples=15)
@given(st.sampled_from([1, 3]), st.integers(0, 10**6))
def test_rois_and_labels_hold_exactly_the_tables_objects(tmp_path_factory, depth, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("rois")
    mask = ndimage.gaussian_filter(rng.normal(size=(depth, 15, 21)), rng.uniform(0, 1.5)) > 0
    mask.flat[0] = True
    found = sv.measure(mask, split=True)
    sv.write_image(folder / "a.tif", found.labels)
    labels = np.asarray(sv.read_image(folder / "a.tif"))[0, 0]
    assert np.bincount(labels.ravel())[1:].tolist() == found.objects.iloc[:, 3].tolist()
    again = sv.measure(sv.read_image(folder / "a.tif")).objects
    assert again.mask_value.tolist() == found.objects.object.tolist()
    found.save_rois(folder / "a.zip")
    drawn = np.zeros(labels.shape, int)
    for roi in roifile.roiread(folder / "a.zip"):
        loops = roi.coordinates(multi=True)
        inside = sum(grid_points_in_poly((15, 21), loop[:, ::-1] - 0.5) for loop in loops) % 2
        drawn[max(0, roi.position - 1)] += inside * int(
            roi.name.split("_")[0].removeprefix("object")
        )
    np.testing.assert_array_equal(drawn, labels)


def test_the_measure_command(run, scene):
    sv.write_image("mask.tif", scene[1])
    expected = sv.measure(scene[1], sv.read_image("a.tif"), smallest=20, split=True)
    exports = "--labels l.tif --rois r.zip --swc c.swc --sholl s.csv"
    line = f"measure mask.tif --images a.tif --smallest 20 --split -o t.csv {exports}"
    assert f"count {len(expected.objects)}, area " in run(line)
    table = pd.read_csv("t_objects.csv")
    pd.testing.assert_frame_equal(table.iloc[:, 2:], expected.objects, check_dtype=False)
    assert all(Path(name).stat().st_size for name in exports.split()[1::2])
    assert "--overwrite" in run(line, 1)
    assert "is an input" in run("measure mask.tif --labels mask.tif --overwrite", 1)
    assert "none.tif" in run("measure none.tif mask.tif -o u.xlsx", 1)
    assert set(pd.read_excel("u.xlsx").file) == {"mask.tif"}
    (row,) = run("measure mask.tif --voxel-size 2,2 --json")["summary"]
    assert row["area_um2"] == 4 * scene[1].sum()


def test_a_batch_gives_one_tidy_table(run, model, scene):
    sv.write_image("=movie.tif", sv.Image.from_array(np.stack([scene[0]] * 2), "TYX"))
    chosen = MeasureSettings(drop_border={2: True})
    save_project(
        Path("p.svproject"), Project((), model.classes, TrainSettings(), {}, model, (), chosen)
    )
    line = "predict p.svproject a.tif =movie.tif -o out --measure"
    assert "measured in pixels" in run(line)
    table = pd.read_excel("out/measurements.xlsx", "Objects")
    areas = sv.measure(model.segment(scene[0]), drop_border=True).objects.area_px2.tolist()
    assert table.groupby(["file", "series", "time_point"]).size().to_dict() == {
        key: len(areas) for key in (("=movie.tif", 0, 0), ("=movie.tif", 0, 1), ("a.tif", 0, 0))
    }
    assert table.area_px2.dropna().tolist() == 2 * areas
    assert (4 * table.area_um2.dropna()).tolist() == areas
    before = Path("out/measurements.xlsx").read_bytes()
    assert run(line + " --smallest 1e9").count("_measured.tif") == 2
    assert Path("out/measurements.xlsx").read_bytes() == before
    assert pd.read_excel("out/measurements_2.xlsx")["count"].tolist() == [0] * 3
    assert "need --measure" in run("predict model a.tif -o out --split", 1)
