"""Running a deep bank, and the linear classifier on its planes."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from sepviewer.data.arrays import Array, Floats, box_between
from sepviewer.data.classifiers import DeepClassifier
from sepviewer.data.deep_bank import DeepBank
from sepviewer.segmentation.core.cnn import LayerRunner
from sepviewer.segmentation.core.engine import Engine
from sepviewer.segmentation.core.mlp import balanced_draws, softmax

_RIDGE = 0.03  # the built-in bank was trained for this classifier: see scripts/deep_bank
_WEIGHT = 1.6  # of its log-odds, beside those of the classifier of invariants
_PIXELS = 8192


class Readout(NamedTuple):
    """One layer's (planes, z, y, x) for the classifier, and the image pixels lost at each edge."""

    planes: Any
    halved: bool
    lost: int


class DeepRunner:
    def __init__(self, bank: DeepBank, engine: Engine) -> None:
        self._bank, self._engine, self._layers = bank, engine, LayerRunner(bank.layers, engine)
        self._readouts = {
            layer: (engine.upload(own[:, :-1]), engine.upload(own[:, -1, None, None, None]))
            for layer in bank.layers
            if (own := layer.readout) is not None
        }

    def __call__(self, block: Any) -> list[Readout]:
        """Filter (z, y, x) pixels, which include the bank's margin."""
        if any(gaps := [-size % self._bank.grid for size in block.shape[1:]]):
            # Only in training, whose boxes need not agree with any tiling.
            block = np.pad(block, [(0, 0), *((0, gap) for gap in gaps)], "edge")
        if len(block) == 1 or not self._engine.is_cpu:
            return list(self._read_out(block[None]))
        slices = zip(*(list(self._read_out(plane[None, None])) for plane in block), strict=True)
        return [
            parts[0]._replace(planes=np.concatenate([part.planes for part in parts], 1))
            for parts in slices
        ]

    def enlarge(self, readout: Readout, corner: Sequence[int], out: Any) -> None:
        """Fill (planes, z, y, x) at the image's size, from that corner of the filtered block."""
        start = corner[0], corner[1] - readout.lost, corner[2] - readout.lost
        if readout.halved:
            self._engine.double(readout.planes, start, out)
        else:
            out[:] = readout.planes[:, *box_between(start, np.add(start, out.shape[1:]))]

    def _read_out(self, block: Any) -> Iterator[Readout]:
        engine = self._engine
        for layer, outputs, lost in self._layers(block):
            if layer in self._readouts:
                matrix, bias = self._readouts[layer]
                planes = engine.mix(matrix, outputs) + bias
                for _ in range(layer.level - 1):
                    count, depth, height, width = planes.shape
                    larger = engine.empty((count, depth, 2 * height - 2, 2 * width - 2))
                    engine.double(planes, (0, 0, 0), larger)
                    planes = larger
                yield Readout(planes, layer.level > 0, (lost + 1 << layer.level) - 1)


def scoring_bank(stage: DeepClassifier, channel: int) -> DeepBank:
    """Return the bank with one channel's part of the classifier folded into its readouts.

    Then only a plane for each class has to be enlarged, and not every plane of the bank.
    """
    per_channel, layers = stage.bank.per_channel, []
    weights = stage.weights[:, channel * per_channel :]
    for layer in stage.bank.layers:
        if layer.readout is not None:
            own, weights = np.split(weights, [len(layer.readout)], axis=1)
            layer = dataclasses.replace(layer, readout=own @ layer.readout)
        layers.append(layer)
    return dataclasses.replace(stage.bank, layers=tuple(layers))


def fit_deep(bank: DeepBank, rows: Floats, numbers: Array, weights: Array) -> DeepClassifier:
    """Fit a class-balanced logistic regression to (pixels, planes), with a ridge penalty."""
    chosen = balanced_draws(numbers, weights, _PIXELS)
    classes, targets = np.unique(numbers[chosen], return_inverse=True)
    centre = rows[chosen].mean(axis=0, dtype=float)
    design = np.column_stack([rows[chosen] - centre, np.ones(_PIXELS)])
    truth = np.eye(len(classes))[targets].T
    # With two classes, this penalises the log-odds' weights by the ridge.
    penalty = 2 * _RIDGE * np.append(np.ones(len(centre)), 0)

    def loss(values: Array) -> tuple[float, Array]:
        layer = values.reshape(len(classes), -1)
        chances = softmax(np.einsum("kf,nf->kn", layer, design))
        fit = -np.log(chances[targets, np.arange(_PIXELS)] + 1e-300).mean()
        slopes = np.einsum("kn,nf->kf", chances - truth, design) / _PIXELS + penalty * layer
        return float(fit + (penalty * layer**2).sum() / 2), slopes.ravel()

    start = np.zeros(len(classes) * design.shape[1])
    solution = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-5).x
    layer = _WEIGHT * solution.reshape(len(classes), -1)
    layer[:, -1] -= layer[:, :-1] @ centre
    return DeepClassifier(bank, layer.astype(np.float32))
