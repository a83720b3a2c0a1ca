"""The path that a GPU takes, run on CPU torch."""

import time

import numpy as np
import pytest
import torch
from pictures import discs, sparse_strokes
from scipy import ndimage

import sepviewer as sv
from sepviewer.data.arrays import box_shape
from sepviewer.execution.tiling import run_tiles
from sepviewer.images.streaming import RunOptions
from sepviewer.segmentation import devices
from sepviewer.segmentation.core.features import Features
from sepviewer.segmentation.core.torch_engine import TorchEngine
from sepviewer.segmentation.prediction import Predictor


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((1, 97, 131), {}),
        ((1, 97, 131), {"features": "reconstructed"}),
        ((1, 97, 131), {"features": "combined", "directional": True, "structure_size": 12}),
        ((9, 40, 256), {}),
        ((3, 50, 41), {"dimensions": 2}),
    ],
)
def test_torch_equals_the_numba_engine(shape, settings):
    pixels, truth = discs(shape)
    image = sv.Image.from_array(np.stack([pixels, pixels[:, ::-1]]), "CZYX", (1.5, 0.5, 0.5))
    model = sv.train([image], [sparse_strokes(truth)], channels=[0, 1], **settings)
    assert model.device("torch-cpu") == "torch-cpu"
    expected = model.predict(image, device="cpu")
    for tile in (None, (4, 33, 70)):
        np.testing.assert_allclose(
            model.predict(image, device="torch-cpu", tile=tile), expected, atol=1e-3
        )


@pytest.mark.parametrize("width", [16, 131, 1942])
def test_a_row_of_any_width_is_filtered_in_short_bands(monkeypatch, width):
    engine, rng = TorchEngine("cpu"), np.random.default_rng(0)
    block, taps = rng.random((2, 3, width + 6), "f4"), rng.random(7, "f4")
    band, sizes = engine._band, []
    monkeypatch.setattr(engine, "_band", lambda own, size: sizes.append(size) or band(own, size))
    expected = ndimage.correlate1d(block, taps)[..., 3:-3]
    np.testing.assert_allclose(engine._filter(torch.from_numpy(block), 2, taps), expected, 1e-5)
    assert max(sizes) <= 128


@pytest.mark.parametrize(("device", "allowed"), [("mps", 1), ("cpu", 3)])
def test_few_threads_use_a_device_at_once_and_one_on_mps(device, allowed):
    engine, inside, seen = TorchEngine(device), [], []

    def work(_):
        with engine.working():
            inside.append(1)
            time.sleep(0.01)
            seen.append(len(inside))
            inside.pop()

    run_tiles(work, range(16), threads=8)
    assert len(seen) == 16 and max(seen) <= allowed


def test_the_memory_budget_counts_a_devices_features(model):
    image = sv.Image.from_array(np.zeros((2048, 2048), "u1"))
    predictor = Predictor(model.record, image, device="torch-cpu")
    tiles, _ = predictor.plan(RunOptions(memory=0.2, threads=1))
    features = Features(model.record.features, 1).count
    assert 4 * features * np.prod(box_shape(tiles[0][1])) < 0.2e9


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("out of memory"),
        RuntimeError("MPS backend out of memory"),
        RuntimeError("Invalid buffer size: 31.00 GiB"),
    ],
)
def test_tiles_shrink_when_memory_is_short(model, scene, monkeypatch, error):
    empty, most, refused = TorchEngine.empty, [400_000], []

    def scarce(engine, shape):
        if np.prod(shape) > most[0]:
            refused.append(shape)
            raise error
        return empty(engine, shape)

    monkeypatch.setattr(TorchEngine, "empty", scarce)
    found = model.predict(scene[0], device="torch-cpu")
    np.testing.assert_allclose(found, model.predict(scene[0]), atol=1e-3)
    assert refused
    most[0] = 0
    with pytest.raises(sv.SepviewerError, match="run out of memory"):
        model.predict(scene[0], device="torch-cpu")


@pytest.mark.parametrize("sound", [True, False])
def test_a_device_is_chosen_only_if_it_passes_a_trial(monkeypatch, model, sound, caplog):
    monkeypatch.setattr(devices, "_gpus", lambda: ["torch-cpu"])
    if not sound:
        monkeypatch.setattr(
            TorchEngine,
            "_filter",
            lambda _, block, axis, taps: block.narrow(axis, 0, block.shape[axis] + 1 - len(taps)),
        )
    devices.engine_for.cache_clear()
    try:
        assert model.device() == ("torch-cpu" if sound else "cpu")
        assert ("differ from the CPU's" in caplog.text) != sound
    finally:
        devices.engine_for.cache_clear()


def test_the_command_says_where_it_ran(run):
    assert run("predict model a.tif -o out --device torch-cpu --json")["device"] == "torch-cpu"
    run("train a.tif --labels strokes.tif -o forest --head forest")
    assert run("predict forest a.tif -o other --device torch-cpu --json")["device"] == "cpu"
    assert "no device cuda:99" in run("predict model a.tif -o out --device cuda:99", 1)
