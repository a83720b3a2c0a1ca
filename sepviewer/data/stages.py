"""A model as data: its classes, and the typed stages that turn pixels into their scores."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sepviewer.data.arrays import Floats
from sepviewer.data.bank import MAX_TAPS, check_factors
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import MAX_CHANNELS, PixelClass, Spacing

Margin = tuple[int, ...]
"""How many pixels a stage reads beyond its output, along z, y and x."""

GAUSSIAN_REACH = 3.0
"""Gaussians are cut at this many standard deviations."""
MAX_FEATURES = 8192


@dataclass(frozen=True)
class ChannelLevels:
    """How one channel looked in training.

    `offset` and `scale` are in the image's units, `median` and `noise` in normalised ones.
    """

    channel: int
    offset: float
    scale: float
    median: float
    noise: float

    def __post_init__(self) -> None:
        finite = all(map(math.isfinite, (self.offset, self.scale, self.median, self.noise)))
        _require(finite and self.scale > 0 and self.noise > 0, "its intensity levels are invalid")


@dataclass(frozen=True)
class Normalise:
    """Picks the channels and brings each to a common range, by its own levels or by training's."""

    levels: tuple[ChannelLevels, ...]
    same_scale: bool = False
    kind: Literal["normalise"] = "normalise"

    @property
    def margin(self) -> Margin:
        return 0, 0, 0


@dataclass(frozen=True)
class Resample:
    """Brings an image to the voxel size at which the later stages work."""

    spacing: Spacing
    kind: Literal["resample"] = "resample"

    def __post_init__(self) -> None:
        valid = all(size is None or 0 < size < math.inf for size in self.spacing)
        _require(valid, "its voxel size is not positive")

    @property
    def margin(self) -> Margin:
        return 0, 0, 0


@dataclass(frozen=True, eq=False)
class Responses:
    """Features: each channel convolved with each separable filter."""

    factors: tuple[Floats, ...]
    kind: Literal["responses"] = "responses"

    def __post_init__(self) -> None:
        check_factors(self.factors)

    @property
    def margin(self) -> Margin:
        return (0, *(factor.shape[1] // 2 for factor in self.factors))[-3:]

    @property
    def per_channel(self) -> int:
        return len(self.factors[0])


@dataclass(frozen=True)
class Invariants:
    """Features that do not change when the image turns: see `core.invariants`.

    `scales` are standard deviations. `steps` is the size of a voxel in the same unit, along
    (y, x) for features taken slice by slice, or along (z, y, x).
    """

    scales: tuple[float, ...]
    steps: tuple[float, ...]
    kind: Literal["invariants"] = "invariants"

    def __post_init__(self) -> None:
        sizes = (*self.scales, *self.steps)
        valid = self.scales and len(self.steps) in (2, 3) and all(1e-3 < s < 1e6 for s in sizes)
        _require(bool(valid) and max(self.margin) <= MAX_TAPS // 2, "its scales are invalid")

    @property
    def margin(self) -> Margin:
        return (0, *(gaussian_radius(max(self.scales) / step) for step in self.steps))[-3:]

    @property
    def per_channel(self) -> int:
        return 1 + len(self.scales) * (2 + len(self.steps))


@dataclass(frozen=True)
class Texture:
    """Features: the size of each slice's fine detail, averaged over neighbourhoods.

    Detail is the Laplacian at each of `scales`; `pools` are the neighbourhoods' deviations.
    """

    scales: tuple[float, ...]
    pools: tuple[float, ...]
    kind: Literal["texture"] = "texture"

    def __post_init__(self) -> None:
        valid = self.scales and self.pools and all(0 < s < 64 for s in self.scales + self.pools)
        _require(bool(valid), "its texture scales are invalid")

    @property
    def margin(self) -> Margin:
        reach = gaussian_radius(max(self.scales)) + gaussian_radius(max(self.pools))
        return 0, reach, reach

    @property
    def per_channel(self) -> int:
        return len(self.scales) * len(self.pools)


@dataclass(frozen=True, eq=False)
class Network:
    """A head: features less `centre`, over `spread`, compressed, through dense layers and ReLU.

    Each layer is (outputs, inputs + 1), with the bias last. The last has a row for each of
    `numbers`, the classes that were painted.
    """

    centre: Floats
    spread: Floats
    layers: tuple[Floats, ...]
    numbers: tuple[int, ...]
    kind: Literal["network"] = "network"

    def __post_init__(self) -> None:
        finite = all(np.isfinite(w).all() for w in (self.centre, self.spread, *self.layers))
        shaped = all(w.ndim == 2 and w.size for w in self.layers) and self.centre.ndim == 1
        scaled = self.spread.shape == self.centre.shape and (self.spread > 0).all()
        _require(finite and shaped and bool(scaled), "its network's weights are invalid")
        inputs = [layer.shape[1] - 1 for layer in self.layers] + [len(self.numbers)]
        fits = self.layers and [self.inputs, *map(len, self.layers)] == inputs
        _require(bool(fits), "its network's layers do not fit")

    @property
    def margin(self) -> Margin:
        return 0, 0, 0

    @property
    def inputs(self) -> int:
        return len(self.centre)


@dataclass(frozen=True)
class Decide:
    """Smooths the head's scores within each slice, with a Gaussian of this deviation."""

    smoothing: float
    kind: Literal["decide"] = "decide"

    def __post_init__(self) -> None:
        _require(0 <= self.smoothing < 32, "its smoothing is invalid")

    @property
    def margin(self) -> Margin:
        reach = gaussian_radius(self.smoothing) if self.smoothing else 0
        return 0, reach, reach


FeatureStage = Responses | Invariants | Texture
Stage = Normalise | Resample | FeatureStage | Network | Decide


@dataclass(frozen=True, eq=False)
class ModelRecord:
    """`stages` are, in order: Normalise, Resample, feature stages side by side, head, Decide."""

    classes: tuple[PixelClass, ...]
    background: int
    channels: int
    stages: tuple[Stage, ...]

    def __post_init__(self) -> None:
        _require(len(self.stages) >= 5, "stages are missing")
        kinds = (Normalise, Resample, *[FeatureStage] * (len(self.stages) - 4), Network, Decide)
        _require(all(map(isinstance, self.stages, kinds)), "its stages are out of order")  # type: ignore[arg-type]
        used = [levels.channel for levels in self.normalise.levels]
        valid = 0 < len(used) <= MAX_CHANNELS and all(0 <= c < self.channels for c in used)
        _require(valid, "its channels are invalid")
        count = len(used) * sum(stage.per_channel for stage in self.features)
        _require(count == self.head.inputs <= MAX_FEATURES, "its head does not fit its features")
        numbers = [entry.number for entry in self.classes]
        named = {self.background, *self.head.numbers} <= set(numbers)
        _require(named and numbers == sorted(set(numbers)), "its classes are invalid")

    @property
    def normalise(self) -> Normalise:
        return self.stages[0]  # type: ignore[return-value]

    @property
    def resample(self) -> Resample:
        return self.stages[1]  # type: ignore[return-value]

    @property
    def features(self) -> tuple[FeatureStage, ...]:
        return self.stages[2:-2]  # type: ignore[return-value]

    @property
    def head(self) -> Network:
        return self.stages[-2]  # type: ignore[return-value]

    @property
    def decide(self) -> Decide:
        return self.stages[-1]  # type: ignore[return-value]


def gaussian_radius(sigma: float) -> int:
    return max(1, round(GAUSSIAN_REACH * sigma))


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise SepviewerError(f"The model is not usable: {fault}.")
