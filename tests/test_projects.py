import dataclasses
import functools
import json
import multiprocessing
import os
import shutil
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import discs, pixels_of

import sepviewer as sv
from sepviewer.banks.separation import SeparateSettings
from sepviewer.data.measuring import MeasureSettings
from sepviewer.data.strokes import Strokes
from sepviewer.images.files import with_axes
from sepviewer.project import (
    Project,
    ProjectEntry,
    fingerprint_of,
    open_project,
    relink,
    save_project,
)
from sepviewer.segmentation.settings import TrainSettings

CLASSES = (sv.PixelClass(1, "=1+1", "#000001"), sv.PixelClass(3, "细胞", "#00ff00"))
STORED = Path(__file__).parent / "stored"


def painted_file(path, seed):
    sv.write_image(path, discs(seed=seed)[0])
    image = sv.read_image(path)
    strokes = Strokes(image.label_shape).painted((0, 0, seed, 60), np.ones((1, 1, 9), bool), 3)
    return ProjectEntry(image, strokes, fingerprint_of(image))


@pytest.fixture
def saved(tmp_path, model):
    (folder := tmp_path / "细胞 é" / "images").mkdir(parents=True)
    images = tuple(painted_file(folder / f"{n}.tif", n) for n in range(3))
    path = folder.parent / "µ.svproject"
    save_project(path, Project(images, CLASSES, TrainSettings(), {3: 0.5}, model))
    return path


def rows_painted(images):
    return [int(np.argwhere(entry.strokes[0, 0])[0, 0]) for entry in images]


@given(
    st.builds(
        TrainSettings,
        bank=st.sampled_from([None, sv.generate_bank("gabor", 5), sv.separate(np.eye(3)[None], 2)]),
        separation=st.builds(
            SeparateSettings, st.integers(1, 9), st.floats(0, 1), emphasis=st.just((1, 0, 0.5))
        ),
        channels=st.none() | st.just((0, 2)),
        structure_size=st.none() | st.floats(0.1, 99),
        head=st.sampled_from(["network", "forest"]),
    ),
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 60), st.integers(0, 255)), max_size=5),
)
def test_round_trip(tmp_path_factory, settings, dabs):
    folder = tmp_path_factory.mktemp("project")
    sv.write_image(folder / "a.tif", np.zeros((3, 70, 90), "u1"))
    image = sv.read_image(folder / "a.tif", axes="TYX", spacing=(0.3, 0.3))
    strokes = Strokes(image.label_shape)
    for frame, at, number in dabs:
        strokes = strokes.painted((frame, 0, at, at), np.ones((1, 10, 10), bool), number)
    project = Project(
        (ProjectEntry(image, strokes, fingerprint_of(image)),), CLASSES, settings, {3: -1.5}
    )
    save_project(folder / "a.svproject", project)
    opened = open_project(folder / "a.svproject")
    np.testing.assert_array_equal(opened.images[0].strokes, strokes)
    assert (opened.images[0].image.frames, opened.images[0].image.spacing) == (3, image.spacing)
    assert (opened.classes, opened.sensitivity) == (CLASSES, {3: -1.5})
    assert dataclasses.replace(opened.settings, bank=settings.bank) == settings
    for name in ("filters", "weights"):
        if name == "weights" or isinstance(settings.bank, sv.FilterBank):
            np.testing.assert_array_equal(
                *(getattr(s.bank, name, 0) for s in (opened.settings, settings))
            )


def test_a_project_serves_as_its_model(saved, model, scene):
    np.testing.assert_array_equal(sv.load_model(saved).predict(scene[0]), model.predict(scene[0]))


def test_the_folder_moves(saved, tmp_path):
    moved = Path(shutil.move(saved.parent, tmp_path / "elsewhere")) / saved.name
    assert rows_painted(open_project(moved).images) == [0, 1, 2]


def test_missing_images_keep_their_strokes_and_relink_in_any_order(saved, tmp_path):
    images = saved.parent / "images"
    for old, new in (("0", "c"), ("1", "a"), ("2", "b")):
        (images / f"{old}.tif").rename(tmp_path / f"{new}.tif")
    sv.write_image(images / "0.tif", discs(seed=9)[0])
    save_project(saved, open_project(saved))
    project = open_project(saved)
    assert not project.images
    paths = [tmp_path / "a.tif", images / "0.tif", tmp_path / "b.tif", tmp_path / "c.tif"]
    found, changed, strangers = relink(project.missing, paths)
    assert rows_painted(found.values()) == [0, 1, 2]
    assert (changed, strangers) == ({}, [images / "0.tif"])


def keep_saving(path, project, started):
    started.set()
    while True:
        save_project(path, project)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="a hundred fresh interpreters would be slow")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_hundred_kills_during_a_save_lose_nothing(saved):
    project, context = open_project(saved), multiprocessing.get_context("fork")
    for delay in np.random.default_rng(0).uniform(0, 0.02, 100):
        started = context.Event()
        saver = context.Process(target=keep_saving, args=(saved, project, started))
        saver.start()
        assert started.wait(30)
        time.sleep(delay)
        saver.kill()
        saver.join()
        assert rows_painted(open_project(saved).images) == [0, 1, 2]


def test_hostile_and_newer_archives_are_refused(saved, tmp_path, monkeypatch):
    with zipfile.ZipFile(saved) as archive:
        manifest = archive.read("manifest.json").decode()
    for text, cause in (
        (json.dumps({**json.loads(manifest), "version": 99}), "newer"),
        (manifest.replace("arrays/0.npy", "../outside.npy"), "damaged"),
    ):
        with zipfile.ZipFile(tmp_path / "bad.svproject", "w") as archive:
            archive.writestr("manifest.json", text)
        with pytest.raises(sv.SepviewerError, match=cause):
            open_project(tmp_path / "bad.svproject")
    monkeypatch.setattr("sepviewer.io.archive.MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(sv.SepviewerError, match="unpacks to more"):
        open_project(saved)


def test_files_of_format_1_open_whole():
    project = open_project(STORED / "format_1.svproject")
    (entry,) = project.images
    assert set(entry.strokes.counts) == {1, 2}
    bank = sv.read_bank(STORED / "format_1_bank.npz")
    np.testing.assert_array_equal(project.settings.bank.weights, bank.weights)
    for model in (project.model, sv.load_model(STORED / "format_1.svmodel")):
        expected = np.load(STORED / "format_1_probabilities.npy")
        np.testing.assert_allclose(pixels_of(model.predict(entry.image))[1], expected, atol=2e-3)


@pytest.mark.parametrize("corrections", [["ZCYX"], ["ZTYX", "CZYX"], ["ZCYX", "ZCYX"]])
def test_swapped_axes_are_swapped_again_on_opening(tmp_path, corrections):
    pixels = np.arange(2 * 3 * 20, dtype=np.uint8).reshape(2, 3, 4, 5)
    sv.write_image(tmp_path / "a.tif", sv.Image.from_array(pixels, "CZYX"))
    image = functools.reduce(with_axes, corrections, sv.read_image(tmp_path / "a.tif"))
    entry = ProjectEntry(image, Strokes(image.label_shape), fingerprint_of(image))
    save_project(tmp_path / "a.svproject", Project((entry,), CLASSES, TrainSettings(), {}))
    (opened,) = open_project(tmp_path / "a.svproject").images
    np.testing.assert_array_equal(opened.image, image)


def test_files_of_format_2_open_whole():
    project = open_project(STORED / "format_2.svproject")
    (entry,) = project.images
    assert project.measuring == MeasureSettings({2: 1.5}, split={2: True}, size_unit="um2")
    assert (entry.corrections.deleted, len(entry.corrections.region)) == (((0, 0, 1, 2),), 3)
    assert entry.corrections.painted.counts == {255: 4} and entry.examples[0].place
    mask = project.model.segment(entry.image)
    for name in ("format_2.svproject", "format_1.svsorter"):
        found = sv.measure(mask, entry.image, sorter=sv.load_sorter(STORED / name))
        largest, smallest = (
            getattr(found.objects.iloc[:, 5], end)() for end in ("idxmax", "idxmin")
        )
        assert found.objects.object_class[[largest, smallest]].tolist() == ["Large", "Small"]


def test_a_refined_model_of_format_2_opens_whole():
    found = sv.load_model(STORED / "format_2.svmodel").predict(
        sv.read_image(STORED / "format_1.tif")
    )
    expected = np.load(STORED / "format_2_probabilities.npy")
    # Its release evened out each image, which moved this one's scale by 0.2 %.
    np.testing.assert_allclose(pixels_of(found)[1], expected, atol=5e-3)


def test_files_of_format_3_open_whole():
    project = open_project(STORED / "format_3.svproject")
    assert (project.denoising.strength, project.denoising.dictionary.shape) == (1.25, (32, 8, 8))
    assert project.settings.denoise == project.denoising
    expected = np.load(STORED / "format_3_probabilities.npy")
    for model in (project.model, sv.load_model(STORED / "format_3.svmodel")):
        found = pixels_of(model.predict(project.images[0].image))[1]
        assert np.mean(abs(found - expected)) < 2e-3  # a tie between patches may fall either way
