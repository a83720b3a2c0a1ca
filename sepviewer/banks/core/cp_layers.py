"""Lowering the rank of a deep bank, as §6.4 of the thesis does for a network.

Each layer's (N, C, y, x) filters get a four-way CP decomposition. Its mixing is then fitted by
least squares to what the original layer gives on a sample picture, so that a layer also makes up
for the errors of those before it.
"""

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.cnn import ConvLayer
from sepviewer.data.deep_bank import BankLayer, DeepBank
from sepviewer.kernels.layers import layer_function, run_layers

_SWEEPS, _RIDGE = 30, 1e-4
_MOST_ZEROS = 0.6  # of the taps; a filter of three keeps at least one
_MOST_SAMPLES = 20_000


def lower_rank(
    bank: DeepBank, rank: int, sparsity: float, sample: Floats, advance: Callable[[float], object]
) -> DeepBank:
    """Give the first layer that `rank`, and each other one the same share of its width.

    `sample` is a normalised (y, x) picture whose sides are multiples of the bank's grid.
    """
    layers, inputs = list[BankLayer](), layer_inputs(bank, sample)

    def separated(index: int, planes: Floats) -> Floats:
        advance(index / len(bank.layers))
        layer, given = bank.layers[index], inputs[index]
        small = decompose_layer(bank, index, rank, sparsity, given)
        target = layer.mixing @ _with_ones(_columns(separable_responses(layer, given)))
        mixing = _regression(_columns(separable_responses(small, planes)), target)
        small = dataclasses.replace(small, mixing=mixing)
        outputs = layer_function(small)(planes)
        if layer.readout is not None:
            target = layer.readout @ _with_ones(_columns(layer_function(layer)(given)))
            small = dataclasses.replace(small, readout=_regression(_columns(outputs), target))
        layers.append(small)
        return outputs

    deque(run_layers(bank.layers, separated, sample[None, None]), 0)
    return dataclasses.replace(bank, layers=tuple(layers))


def layer_inputs(bank: DeepBank, picture: Floats) -> list[Floats]:
    """Return the (planes, 1, y, x) that each layer gets from a picture."""
    inputs = []

    def apply(index: int, planes: Floats) -> Floats:
        inputs.append(planes)
        return layer_function(bank.layers[index])(planes)

    deque(run_layers(bank.layers, apply, picture[None, None]), 0)
    return inputs


def decompose_layer(
    bank: DeepBank, index: int, first_rank: int, sparsity: float, inputs: Floats
) -> BankLayer:
    """Fit by ALS from the layer's strongest components, weighing each input by its deviation."""
    layer, deviations = bank.layers[index], _columns(inputs).std(axis=1) + 1e-3
    rank = min(layer.rank, math.ceil(first_rank * len(layer) / len(bank.layers[0])))
    entry = np.eye(layer.rank) if layer.entry is None else layer.entry
    whole = [layer.mixing[:, :-1].T, entry * deviations, *layer.factors]
    whole = [factor.astype(float) for factor in whole]
    strength = np.prod([np.linalg.norm(factor, axis=1) for factor in whole], axis=0)
    factors = [factor[np.argsort(-strength, kind="stable")[:rank]] for factor in whole]

    def sweep(modes: Sequence[int]) -> None:
        for mode in modes:
            others = [m for m in range(4) if m != mode]
            gram = np.prod([factors[m] @ factors[m].T for m in others], axis=0)
            cross = np.prod([factors[m] @ whole[m].T for m in others], axis=0)
            damping = _RIDGE * np.diag(gram.diagonal() + 1e-12)
            factors[mode] = np.linalg.solve(gram + damping, cross @ whole[mode])

    for _ in range(_SWEEPS * (rank < layer.rank)):
        sweep(range(4))
    for mode in (2, 3):
        taps = factors[mode] / (abs(factors[mode]).max(axis=1, keepdims=True) + 1e-30)
        weakest = np.argsort(abs(taps), axis=None)[: round(sparsity * _MOST_ZEROS * taps.size)]
        np.put(taps, weakest, 0)
        factors[mode] = taps
    factors[1] /= np.linalg.norm(factors[1], axis=1, keepdims=True) + 1e-30
    sweep((0, 1, 0))

    def inner(first: Sequence[Array], second: Sequence[Array]) -> float:
        return np.prod([a @ b.T for a, b in zip(first, second, strict=True)], axis=0).sum()

    residual = inner(whole, whole) - 2 * inner(whole, factors) + inner(factors, factors)
    mixing, entry, *taps = (factor.astype(np.float32) for factor in factors)
    return dataclasses.replace(
        layer,
        factors=tuple(taps),
        mixing=np.column_stack([mixing.T, layer.mixing[:, -1]]),
        entry=(entry / deviations).astype(np.float32),
        error=math.sqrt(max(0, residual) / (inner(whole, whole) or 1)),
    )


def separable_responses(layer: ConvLayer, planes: Floats) -> Floats:
    """Return the R responses of the separable filters, from their two rectified halves."""
    signs = np.eye(layer.rank, layer.rank + 1, dtype=np.float32)
    both = ConvLayer(layer.factors, np.vstack([signs, -signs]), layer.level, False, layer.entry)
    halves = layer_function(both)(planes)
    return halves[: layer.rank] - halves[layer.rank :]


def _columns(planes: Floats) -> Floats:
    flat = planes.reshape(len(planes), -1)
    return flat[:, :: flat.shape[1] // _MOST_SAMPLES | 1]


def _with_ones(columns: Floats) -> Array:
    return np.vstack([columns, np.ones(columns.shape[1])])


def _regression(columns: Floats, target: Array) -> Floats:
    """Return the matrix that best mixes (inputs, pixels) and a 1 into (outputs, pixels)."""
    design = _with_ones(columns)
    gram = design @ design.T
    damping = np.diag(_RIDGE * gram.diagonal() + 1e-9)
    return np.linalg.solve(gram + damping, design @ target.T).T.astype(np.float32, order="C")
