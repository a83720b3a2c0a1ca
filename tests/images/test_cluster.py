"""A real dask cluster, on loopback."""

import os
import socket
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from pictures import discs

import sepviewer as sv
from sepviewer.__main__ import main
from sepviewer.batch.run import BatchSettings, run_batch
from sepviewer.data.measuring import MeasureSettings


def start_cluster(workers):
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    return LocalCluster(n_workers=workers, threads_per_worker=1, **local)


@pytest.fixture(scope="module")
def cluster():
    with start_cluster(2) as running:
        yield running


def killing_a_worker(cluster):
    """Progress that kills one worker a third of the way, and the list of those it killed."""
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        victim, killed = min(client.run(os.getpid).values()), []

    def report(fraction):
        if fraction > 0.3 and not killed:
            psutil.Process(victim).kill()
            killed.append(fraction)

    return sv.Progress(report), killed


def test_the_chunks_of_a_zarr_survive_a_killed_worker(cluster, model, tmp_path):
    stack = np.stack([discs((600, 700), seed, 200)[0] for seed in range(12)])
    sv.write_image(tmp_path / "a.zarr", sv.Image.from_array(stack, "ZYX", (2, 0.5, 0.5)))
    image = sv.read_image(tmp_path / "a.zarr", axes="TYX", lazy=True)
    progress, killed = killing_a_worker(cluster)
    address = cluster.scheduler_address
    result = model.predict(image, tmp_path / "b.zarr", scheduler=address, progress=progress)
    assert killed[0] < 0.5
    np.testing.assert_allclose(result, model.predict(image), atol=1e-5)
    assert (result.frames, result.spacing) == (12, (None, 0.5, 0.5))


def test_many_files_survive_a_killed_worker_and_a_bad_file(cluster, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # not the workers' folder
    Path("day").mkdir()
    for seed in range(12):
        sv.write_image(f"day/{seed}.tif", discs((300, 300), seed, 60)[0])
    Path("day/bad.tif").write_text("notes")
    sv.write_image("day/colour.tif", sv.Image.from_array(np.ones((3, 9, 9)), "CYX"))
    progress, killed = killing_a_worker(cluster)
    settings = BatchSettings(scheduler=cluster.scheduler_address)
    outcomes = list(run_batch(model, [Path("day")], Path("out"), settings, progress))
    assert killed
    assert {o.image.name for o in outcomes if o.error} == {"bad.tif", "colour.tif"}
    assert len(outcomes) == 14 and len(list(Path("out").iterdir())) == 12
    for seed in range(12):
        expected = model.segment(sv.read_image(f"day/{seed}.tif"))
        np.testing.assert_array_equal(sv.read_image(f"out/{seed}.tif"), expected)
    here = run_batch(model, [Path("day")], Path("out"), BatchSettings(), sv.Progress())
    assert sum(outcome.resumed for outcome in here) == 12


@pytest.fixture
def command(model, scene, tmp_path, capsys):
    model.save(tmp_path / "model")
    sv.write_image(tmp_path / "a.tif", scene[0])

    def predict(address):
        files = [tmp_path / "model", tmp_path / "a.tif", "-o", tmp_path / "out"]
        return main(["predict", *map(str, files), "--scheduler", address]), capsys.readouterr().err

    return predict


def test_the_command_takes_a_scheduler(command, cluster, model, scene, tmp_path):
    assert command(cluster.scheduler_address)[0] == 0
    np.testing.assert_array_equal(sv.read_image(tmp_path / "out/a.tif"), model.segment(scene[0]))


def test_a_refined_model_runs_and_is_measured_there(cluster, tmp_path):
    model, files = sv.load_model(Path(__file__).parents[1] / "stored/format_2.svmodel"), []
    for seed in range(2):
        files.append(tmp_path / f"{seed}.tif")
        sv.write_image(files[-1], discs(seed=seed)[0])
    settings = BatchSettings(scheduler=cluster.scheduler_address, measure=MeasureSettings())
    *_, table = run_batch(model, files, tmp_path / "out", settings, sv.Progress())
    areas = [
        sv.measure(model.segment(sv.read_image(file))).summary.area_px2.item() for file in files
    ]
    assert pd.read_excel(table.output).area_px2.tolist() == areas and min(areas) > 0


def test_no_scheduler_and_no_extra_are_each_one_line(command, monkeypatch):
    monkeypatch.setattr("sepviewer.images.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        status, errors = command(address)
    assert status == 1 and f"No dask scheduler answers at {address}" in errors
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "cluster extra" in command(address)[1]


def test_cancel_works_while_no_worker_has_come(model, scene, tmp_path):
    sv.write_image(tmp_path / "a.tif", scene[0])
    calls = []
    progress = sv.Progress(lambda _: progress.cancel() if len(calls) > 1 else calls.append(1))
    with start_cluster(0) as empty, pytest.raises(sv.Cancelled):
        options = {"scheduler": empty.scheduler_address, "progress": progress}
        model.segment(sv.read_image(tmp_path / "a.tif"), tmp_path / "b.tif", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


def test_a_scheduler_that_goes_away_is_a_refusal(model, tmp_path, monkeypatch):
    monkeypatch.setattr("sepviewer.images.cluster._CONNECT_SECONDS", 1)
    sv.write_image(tmp_path / "a.tif", np.zeros((64, 64)))
    with start_cluster(0) as doomed, pytest.raises(sv.SepviewerError, match="cluster"):
        options = {"scheduler": doomed.scheduler_address, "tile": 8}
        progress = sv.Progress(lambda _: doomed.close())
        model.segment(sv.read_image(tmp_path / "a.tif"), progress=progress, **options)


def test_denoising_on_a_cluster_equals_denoising_here(cluster, scene):
    found = sv.denoise(scene[0], tile=64, scheduler=cluster.scheduler_address)
    np.testing.assert_array_equal(found, sv.denoise(scene[0]))
