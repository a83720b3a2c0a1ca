"""One layer of a deep bank, as the Filters step shows it."""

import dataclasses
from collections.abc import Iterator
from functools import partial

import numpy as np

from sepviewer.banks.core import cp_layers
from sepviewer.banks.rank_curves import SPARSITIES
from sepviewer.banks.report import BankReport, report_bank
from sepviewer.banks.separation import sample_scenes
from sepviewer.data.arrays import Array, Floats
from sepviewer.data.bank import CPFactors, FilterBank
from sepviewer.data.deep_bank import DeepBank


def report_layer(bank: DeepBank, separated: DeepBank, index: int) -> BankReport:
    """Describe a layer. Each of its filters is shown by its kernel on the plane it weighs most."""
    whole, small = bank.layers[index], separated.layers[index]
    strongest = np.linalg.norm(whole.filters, axis=(2, 3)).argmax(axis=1)
    entry = np.eye(small.rank) if small.entry is None else small.entry
    weights = small.mixing[:, :-1] * entry[:, strongest].T
    kernels = FilterBank(whole.filters[np.arange(len(whole)), strongest])
    report = report_bank(
        kernels, CPFactors(small.factors, weights, small.error), ((0, small.error),)
    )
    return dataclasses.replace(report, respond=partial(_responses, bank, separated, index))


def _responses(
    bank: DeepBank,
    separated: DeepBank,
    index: int,
    picture: Floats,
    number: int,
    is_separable: bool,
) -> tuple[Array, Array]:
    """Return a filter's response to a (y, x) picture: in the whole bank, and in the separated."""
    low, high = np.quantile(picture, (0.1, 0.96))
    gaps = [(bank.margin[1], bank.margin[1] + -size % bank.grid) for size in picture.shape]
    block = np.pad((picture - low) / (high - low or 1), gaps, "symmetric").astype(np.float32)

    def response(own: DeepBank) -> Array:
        layer = own.layers[index]
        planes = cp_layers.separable_responses(layer, cp_layers.layer_inputs(own, block)[index])[
            :, 0
        ]
        plane = (
            planes[number] if is_separable else np.tensordot(layer.mixing[number, :-1], planes, 1)
        )
        spare = (len(plane) - (len(block) - 2 * bank.margin[1] >> layer.level)) // 2
        inner = plane[spare:, spare:][
            : picture.shape[0] >> layer.level or 1, : picture.shape[1] >> layer.level or 1
        ]
        return inner - np.median(inner)

    return response(separated if is_separable else bank), response(separated)


def layer_curves(bank: DeepBank, index: int, rank: int) -> Iterator[tuple[str, float, float]]:
    """Yield a layer's error and zeros: by "rank" from 1 up, and then by "sparsity" at `rank`."""
    inputs = cp_layers.layer_inputs(bank, sample_scenes())[index]
    points = [("rank", each, 0.0) for each in range(1, bank.rank + 1)]
    for curve, own, sparsity in points + [("sparsity", rank, each) for each in SPARSITIES]:
        layer = cp_layers.decompose_layer(bank, index, own, sparsity, inputs)
        yield curve, layer.error, layer.zeros
