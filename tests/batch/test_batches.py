"""A batch's results and tables belong together, whatever goes wrong."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pictures import discs, pixels_of
from skimage.measure import label

import sepviewer as sv
from sepviewer.batch.run import run_batch
from sepviewer.batch.series import BatchSettings
from sepviewer.data.measuring import MeasureSettings
from sepviewer.io import tables

LINE = "predict model day -o out --measure"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's names and limits")


@pytest.fixture
def day(run):
    Path("day").mkdir()
    for name, seed in (("a", 1), ("b", 2)):
        sv.write_image(f"day/{name}.tif", discs(seed=seed, count=25)[0])


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def assert_together(table):
    """Each mask holds just the objects of its rows."""
    summary, rows = (
        pd.read_excel(table, name.title())
        if table.endswith("xlsx")
        else pd.read_csv(table.replace("objects", name))
        for name in ("summary", "objects")
    )
    assert [Path(file).name for file in summary.file] == ["a.tif", "b.tif"]
    for file, mask in summary[["file", "mask"]].values:
        again = sv.measure(sv.read_image(Path("out", mask)))
        assert sorted(again.objects.area_px2) == sorted(rows.area_px2[rows.file == file])


@pytest.mark.parametrize("clean_up", ["", "--smallest 170 --drop-border", "--split", "--cells"])
def test_the_saved_mask_is_the_measured_one(run, day, model, clean_up):
    if clean_up == "--cells":
        for name in "ab":
            walls = (np.indices((97, 131)) % 40 < 12).any(0)
            sv.write_image(f"day/{name}.tif", (30 + 140 * walls).astype("u1"))
    run(f"{LINE} {clean_up}")
    assert_together("out/measurements.xlsx")
    saved, raw = pixels_of(sv.read_image("out/a.tif")), model.segment(sv.read_image("day/a.tif"))
    if clean_up == "--split":
        assert saved.max() == len(sv.measure(raw, split=True).objects) > label(saved > 0).max()
    elif clean_up != "--cells":
        assert np.array_equal(saved, pixels_of(raw)) == (not clean_up)
    before = contents()
    assert run(f"{LINE} {clean_up}").count("Already done") == 2
    assert before.items() <= contents().items()
    assert_together("out/measurements_2.xlsx")
    run(f"{LINE} --smallest 200")
    assert before.items() <= contents().items()
    assert_together("out/measurements_3.xlsx")


def test_probabilities_come_with_the_mask_that_was_measured(run, day):
    run(f"{LINE} --probabilities --smallest 170")
    counts = pd.read_excel("out/measurements.xlsx")["count"].tolist()
    assert [len(sv.measure(sv.read_image(f"out/{n}_measured.tif")).objects) for n in "ab"] == counts
    assert sv.read_image("out/a_probabilities.tif").data.dtype == np.float32


def test_files_that_fail_in_measuring_change_nothing(run, day, model):
    run(LINE)
    before, unfit = contents(), MeasureSettings(smallest=5, size_unit="um2")
    settings = BatchSettings(overwrite=True, measure=unfit)
    keener = model.with_sensitivity({2: 3})
    outcomes = list(run_batch(keener, [Path("day")], Path("out"), settings, sv.Progress()))
    assert all("µm²" in str(outcome.error) for outcome in outcomes)
    assert contents() == before


@pytest.mark.parametrize("table", ["measurements.xlsx", "measurements_objects.csv"])
def test_a_failed_file_keeps_its_result_and_its_rows(run, day, table):
    line = f"{LINE} --table {Path(table).suffix[1:]}"
    run(line)
    before = contents()
    Path("day/b.tif").write_text("damaged")
    run(f"{line} --overwrite --sensitivity 2=3", 1)
    after = contents()
    assert after.keys() == before.keys()
    assert (after["a.tif"] == before["a.tif"], after["b.tif"] == before["b.tif"]) == (False, True)
    assert_together(f"out/{table}")


def test_stopping_a_replacing_batch_leaves_the_earlier_results_with_their_table(run, day, model):
    run(LINE)
    before, progress = contents(), sv.Progress()
    settings = BatchSettings(overwrite=True, measure=MeasureSettings(smallest=170))
    with pytest.raises(sv.Cancelled):
        for _ in run_batch(model, [Path("day")], Path("out"), settings, progress):
            progress.cancel()
    assert contents() == before


def test_a_table_of_replaced_results_is_marked_as_outdated(run, day):
    run(LINE)
    table = contents()["measurements.xlsx"]
    run("predict model day -o out --overwrite")
    assert "measurements.xlsx" in contents()
    assert "outdated" in run(f"{LINE} --table csv --overwrite --sensitivity 2=3")
    assert contents()["outdated_measurements.xlsx"] == table
    assert "measurements.xlsx" not in contents()


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_batches_in_one_folder_keep_both_tables(day, model, overwrite):
    settings = BatchSettings(overwrite=overwrite, measure=MeasureSettings())
    batches = [
        run_batch(model, [Path(f"day/{name}.tif")], Path("out"), settings, sv.Progress())
        for name in "ab"
    ]
    outcomes = [*map(next, batches), *(outcome for batch in batches for outcome in batch)]
    assert not any(outcome.error for outcome in outcomes)
    files = [pd.read_excel(table).file.item() for table in sorted(Path("out").glob("*.xlsx"))]
    assert [Path(file).name for file in files] == ["a.tif", "b.tif"]


@pytest.mark.parametrize("when", ["write_csv", "replace"])
def test_ctrl_c_leaves_one_set_of_csv_files(run, day, monkeypatch, when):
    run("predict model day -o out")
    run("measure out/a.tif -o t.csv")
    owner, calls = tables if when == "write_csv" else Path, []
    original = getattr(owner, when)

    def interrupted(*arguments):
        original(*arguments)
        if when == "write_csv" or Path(arguments[1]).parent == Path.cwd():
            calls.append(arguments)
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(owner, when, interrupted)
    run("measure out/b.tif -o t.csv --overwrite", 130)
    files = {pd.read_csv(f"t_{name}.csv").file[0] for name in ("summary", "objects", "branches")}
    assert calls and files == {str(Path("out", "a.tif" if when == "write_csv" else "b.tif"))}
    assert not list(Path().glob(".*"))


@on_linux
@pytest.mark.parametrize(
    "options", ["", "--table csv --format ome.tif", "--format ome.zarr", "--format h5"]
)
def test_odd_names_lose_no_table(run, day, options):
    for name in (os.fsdecode(b"10\xb5m.tif"), "é" * 125 + "1.tif", "é" * 125 + "2.tif"):
        Path("day", name).write_bytes(Path("day/a.tif").read_bytes())
    run(f"{LINE} --probabilities {options}")
    summary = Path("out/measurements_summary.csv" if "csv" in options else "out/measurements.xlsx")
    files = (pd.read_csv if "csv" in options else pd.read_excel)(summary).file.tolist()
    assert len(set(files)) == 5 and "day/10\\xb5m.tif" in files


@on_linux
@pytest.mark.parametrize(
    "words",
    [
        *(
            f"predict model big.tif -o out --probabilities --format {f}"
            for f in ("h5", "tif", "ome.zarr")
        ),
        "measure specks.tif -o out/t.csv",
        "measure specks.tif -o out/t.xlsx",
    ],
)
def test_a_full_disk_is_one_line(run, scene, words):
    import resource

    Path("out").mkdir()
    sv.write_image("big.tif", np.tile(scene[0], (8, 8)) + np.eye(776, 1048, dtype="u1"))
    sv.write_image("specks.tif", np.kron(np.ones((30, 30), "u1"), np.eye(3, k=2, dtype="u1")))
    done = subprocess.run(
        [sys.executable, "-m", "sepviewer", *words.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_FSIZE, (300_000 if "xlsx" in words else 30_000,) * 2
        ),
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
    assert "Cannot write out" in done.stderr.replace(f"{Path.cwd()}/", "") and not contents()


def test_a_read_only_folder_is_one_line_for_any_number_of_files(run, day, monkeypatch):
    Path("out").mkdir()
    make = Path.mkdir

    def refuse(path, **options):
        if path.name != "out":
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        make(path, **options)

    monkeypatch.setattr(Path, "mkdir", refuse)
    (line,) = run(LINE, 1).splitlines()
    assert "Read-only" in line
