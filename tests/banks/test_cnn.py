"""Separable convolutional networks, against torch's dense convolutions."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from torch import nn

import sepviewer as sv
from sepviewer.banks.core.separable_conv import SeparableConv


def planted(layer, rank):
    """Give a layer kernels that have this rank for each input map."""
    torch.manual_seed(0)
    outputs, inputs, *size = layer.weight.shape
    filters = torch.randn(layer.groups, inputs, rank, size[0])
    for taps in size[1:]:
        factor = torch.randn(layer.groups, inputs, rank, 1, taps)
        filters = (filters[..., None] * factor).flatten(3)
    mixing = torch.randn(layer.groups, outputs // layer.groups, inputs, rank)
    layer.weight.data = torch.einsum("goir,girp->goip", mixing, filters).reshape(layer.weight.shape)
    return layer


def network():
    layers = planted(nn.Conv2d(1, 6, 5), 2), nn.ReLU(), planted(nn.Conv2d(6, 12, 5), 1)
    return nn.Sequential(nn.Sequential(*layers), nn.Conv2d(12, 3, 1)).eval()


def assert_alike(found, expected, share=0.01):
    assert found.shape == expected.shape and (found - expected).norm() <= share * expected.norm()


@settings(max_examples=25)
@given(
    kind=st.sampled_from([nn.Conv2d, nn.Conv3d]),
    taps=st.integers(2, 5),
    groups=st.integers(1, 2),
    dilation=st.integers(1, 2),
    placing=st.sampled_from([("same", 1), ("valid", 2), (0, 1), (2, 2), (1, 3)]),
    mode=st.sampled_from(["zeros", "reflect", "circular"]),
    bias=st.booleans(),
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_a_separable_layer_is_reproduced(kind, taps, groups, dilation, placing, mode, bias):
    size = (3, 2, taps)[-2 - (kind is nn.Conv3d) :]
    dense = planted(kind(4, 6, size, placing[1], placing[0], dilation, groups, bias, mode), 1)
    maps = torch.randn(2, 4, *[12] * len(size))
    separable = sv.separate_convolutions(dense, rank=1)
    assert isinstance(separable, SeparableConv) and separable.error < 0.01
    assert_alike(separable(maps), dense(maps))


def test_an_error_chooses_each_rank_and_the_original_is_kept():
    dense, maps = network(), torch.randn(2, 1, 20, 20)
    dense[0][2].weight.data[:, 3] = 0
    separable = sv.separate_convolutions(dense, error=0.02)
    assert [separable[0][n].rank for n in (0, 2)] == [2, 1]
    assert type(separable[1]) is type(dense[0][0]) is nn.Conv2d
    assert_alike(separable(maps), dense(maps), 0.03)
    separable(maps).sum().backward()
    assert all(weight.grad is not None for weight in separable.parameters())
    noise = nn.Conv2d(2, 2, 3)
    assert type(sv.separate_convolutions(noise, error=1e-3)) is nn.Conv2d


@pytest.mark.parametrize("suffix", [".safetensors", ".pt"])
def test_the_command_saves_weights_that_load(run, suffix):
    dense, maps = network(), torch.randn(2, 1, 20, 20)
    save_file(dense.state_dict(), "a.safetensors")
    torch.save({"epoch": 3, "state_dict": dense.state_dict()}, "a.pt")
    load = load_file if suffix == ".safetensors" else torch.load
    report = run(f"compress-cnn a{suffix} --rank 0.0=2 0.2=1 -o b{suffix} --json")["layers"]
    assert report["0.2"]["cost"] == pytest.approx(22 / 300) and report["0.0"]["error"] < 0.02
    loaded = sv.separate_convolutions(nn.Sequential(*network()), weights=load(f"b{suffix}"))
    assert_alike(loaded(maps), dense(maps), 0.03)
    run(f"compress-cnn a{suffix} --rank 1 --dense -o c{suffix}")
    expected = sv.separate_convolutions(dense, 1)(maps)
    dense.load_state_dict(load(f"c{suffix}"))
    assert_alike(dense(maps), expected, 1e-4)
    assert "no convolution 7" in run(f"compress-cnn a{suffix} --rank 7=2", 1)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_a_checkpoint_never_runs_code(run):
    torch.save({"weight": torch.ones(2, 2, 3, 3), "extra": MakesAFolder()}, "a.pt")
    assert "never run" in run("compress-cnn a.pt --rank 1", 1)
    assert "never run" in run("separate a.pt --rank 1", 1)
    assert not Path("made").exists()


def test_a_layers_kernels_are_a_bank_with_its_responses(tmp_path):
    dense, maps = network(), torch.randn(1, 1, 20, 20)
    save_file(dense.state_dict(), path := tmp_path / "a.safetensors")
    with pytest.raises(sv.SepviewerError, match=r"0.0.weight; 0.2.weight"):
        sv.read_bank(path)
    assert sv.read_bank(path, "0.2.weight").filters.shape == (72, 5, 5)
    separable = sv.separate(sv.read_bank(path, "0.0.weight"), 2)
    responses = np.tensordot(separable.weights, separable.apply(maps[0, 0].numpy()), 1)
    expected = dense[0][0](maps)[0] - dense[0][0].bias[:, None, None]
    assert_alike(torch.tensor(responses[:, 2:-2, 2:-2]), expected, 0.05)
