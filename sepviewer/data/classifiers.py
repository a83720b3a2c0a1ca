"""The stages of a model that turn features into class scores, and scores into a decision.

Each head has a score for each of its `numbers`, the classes that were painted.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sepviewer.data.arrays import Array, Floats, Margin
from sepviewer.data.bank import check_factors
from sepviewer.data.cnn import SeparableCNN
from sepviewer.data.deep_bank import DeepBank
from sepviewer.data.errors import check_model
from sepviewer.data.features import Pointwise, gaussian_radius


@dataclass(frozen=True, eq=False)
class MLP(Pointwise):
    """Features less `centre`, over `spread`, compressed, then through dense layers and ReLU.

    Each layer is (outputs, inputs + 1), with the bias last.
    """

    centre: Floats
    spread: Floats
    layers: tuple[Floats, ...]
    numbers: tuple[int, ...]
    kind: Literal["network"] = "network"

    def __post_init__(self) -> None:
        shaped = all(w.ndim == 2 and w.size for w in self.layers) and self.centre.ndim == 1
        scaled = self.spread.shape == self.centre.shape and bool((self.spread > 0).all())
        finite = _finite(self.centre, self.spread, *self.layers)
        check_model(finite and shaped and scaled, "its network's weights are invalid")
        inputs = [layer.shape[1] - 1 for layer in self.layers] + [len(self.numbers)]
        fits = self.layers and [self.inputs, *map(len, self.layers)] == inputs
        check_model(bool(fits), "its network's layers do not fit")

    @property
    def inputs(self) -> int:
        return len(self.centre)


@dataclass(frozen=True, eq=False)
class Logistic(Pointwise):
    """One linear `layer`, (classes, features + 1), with the bias last."""

    layer: Floats
    numbers: tuple[int, ...]
    kind: Literal["logistic"] = "logistic"

    def __post_init__(self) -> None:
        valid = self.layer.ndim == 2 and len(self.layer) == len(self.numbers)
        check_model(valid and _finite(self.layer), "its regression's weights are invalid")

    @property
    def inputs(self) -> int:
        return self.layer.shape[1] - 1


@dataclass(frozen=True, eq=False)
class Forest(Pointwise):
    """Trees that start at `roots`. A row of `nodes` is a feature, negative at a leaf, and the
    nodes to go to when it is at most, and above, the threshold. `shares` are the leaves' votes.
    """

    roots: Array
    nodes: Array
    thresholds: Floats
    shares: Floats
    inputs: int
    numbers: tuple[int, ...]
    kind: Literal["forest"] = "forest"

    def __post_init__(self) -> None:
        count, kinds = self.thresholds.size, (self.roots.dtype.kind, self.nodes.dtype.kind)
        shapes = (self.roots.ndim, self.thresholds.ndim, self.nodes.shape, self.shares.shape)
        fits = shapes == (1, 1, (count, 3), (count, len(self.numbers))) and kinds == ("i", "i")
        check_model(
            fits and _finite(self.shares) and bool((self.shares >= 0).all()),
            "its forest is invalid",
        )
        # The kernel follows these indices unchecked; children come later, so every path ends.
        (inner,) = np.nonzero(self.nodes[:, 0] >= 0)
        feature, children = self.nodes[inner, 0], self.nodes[inner, 1:]
        forward = (inner[:, None] < children) & (children < count)
        rooted = len(self.roots) and ((self.roots >= 0) & (self.roots < count)).all()
        safe = rooted and forward.all() and (feature < self.inputs).all()
        check_model(bool(safe), "its forest's trees are invalid")


PixelClassifier = MLP | Logistic | Forest
Classifier = PixelClassifier | SeparableCNN


@dataclass(frozen=True, eq=False)
class DeepClassifier:
    """Adds to a classifier's scores those of a linear one on a deep bank's planes.

    `weights` is (classes, channels × planes + 1), with the bias last.
    """

    bank: DeepBank
    weights: Floats
    kind: Literal["deep classifier"] = "deep classifier"

    def __post_init__(self) -> None:
        check_model(self.weights.ndim == 2 and _finite(self.weights), "its bank does not fit")

    @property
    def margin(self) -> Margin:
        return self.bank.margin


@dataclass(frozen=True, eq=False)
class Context:
    """Revises a classifier's scores from their surroundings in the slice.

    The scores are smoothed by Gaussians of `sigmas`, and summed by `blend`. Then each class gains
    its entry of `gains` times the best match, to its scores, of the bank's filters that `mixing`
    makes from the separable `factors`.
    """

    sigmas: tuple[float, ...]
    blend: tuple[float, ...]
    gains: tuple[float, ...]
    factors: tuple[Floats, ...]
    mixing: Floats
    kind: Literal["context"] = "context"

    def __post_init__(self) -> None:
        check_factors(self.factors)
        smooths = 0 < len(self.sigmas) == len(self.blend) and all(0 < s < 32 for s in self.sigmas)
        mixes = (
            self.mixing.ndim == 2
            and self.mixing.size
            and self.mixing.shape[1] == len(self.factors[0])
        )
        finite = _finite(self.mixing, np.array(self.blend + self.gains))
        check_model(
            bool(smooths and mixes and finite and len(self.factors) == 2), "its context is invalid"
        )

    @property
    def margin(self) -> Margin:
        reach = gaussian_radius(max(self.sigmas))
        return (0, *(max(reach, factor.shape[1] // 2) for factor in self.factors))


@dataclass(frozen=True)
class ClassBias(Pointwise):
    """Adds to each class's score a `shift` found in training, and the user's `sensitivity`."""

    shift: tuple[float, ...]
    sensitivity: tuple[float, ...]
    kind: Literal["decide"] = "decide"

    def __post_init__(self) -> None:
        finite = all(map(math.isfinite, self.shift + self.sensitivity))
        check_model(
            finite and len(self.shift) == len(self.sensitivity), "its sensitivities are invalid"
        )


def _finite(*arrays: Array) -> bool:
    return all(np.isfinite(array).all() for array in arrays)
