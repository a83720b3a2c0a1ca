"""The path that a GPU takes, run on CPU torch."""

import numpy as np
import pytest
import torch
from pictures import discs, sparse_strokes

import sepviewer as sv
from sepviewer.segmentation import devices
from sepviewer.segmentation.core.torch_engine import TorchEngine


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


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, RuntimeError])
def test_tiles_shrink_when_memory_is_short(model, scene, monkeypatch, error):
    empty, most, refused = TorchEngine.empty, [250_000], []

    def scarce(engine, shape):
        if np.prod(shape) > most[0]:
            refused.append(shape)
            raise error("out of memory")
        return empty(engine, shape)

    monkeypatch.setattr(TorchEngine, "empty", scarce)
    found = model.predict(scene[0], device="torch-cpu")
    np.testing.assert_allclose(found, model.predict(scene[0]), atol=1e-3)
    assert refused
    most[0] = 0
    with pytest.raises(sv.SepviewerError, match="run out of memory"):
        model.predict(scene[0], device="torch-cpu")


@pytest.mark.parametrize("sound", [True, False])
def test_a_device_is_chosen_only_if_it_passes_a_trial(monkeypatch, model, sound):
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
    finally:
        devices.engine_for.cache_clear()


def test_the_command_says_where_it_ran(run):
    assert run("predict model a.tif -o out --device torch-cpu --json")["device"] == "torch-cpu"
    run("train a.tif --labels strokes.tif -o forest --head forest")
    assert run("predict forest a.tif -o other --device torch-cpu --json")["device"] == "cpu"
    assert "no device cuda:99" in run("predict model a.tif -o out --device cuda:99", 1)
