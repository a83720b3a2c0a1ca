"""The stages of a model that turn pixels into features. Each declares its margin."""

import math
from dataclasses import dataclass
from typing import Literal

from sepviewer.data.arrays import Floats, Margin
from sepviewer.data.bank import MAX_TAPS, CPFactors, FilterBank, check_factors
from sepviewer.data.errors import check_model
from sepviewer.data.image import Spacing

GAUSSIAN_REACH = 3.0
"""Gaussians are cut at this many standard deviations."""


class Pointwise:
    """A stage that needs no neighbours."""

    @property
    def margin(self) -> Margin:
        return 0, 0, 0


@dataclass(frozen=True)
class Background:
    """A channel's background in training, by which another gain or bit depth is recognised.

    `level`, `noise` and `faint`, the contrast of faint structures, are in the image's units.
    `bright` says that the structures were darker than it, as in transmitted light.
    """

    level: float
    noise: float
    faint: float
    bright: bool
    pixel_type: str

    def __post_init__(self) -> None:
        finite = all(map(math.isfinite, (self.level, self.noise, self.faint)))
        check_model(finite, "its intensity levels are invalid")


@dataclass(frozen=True)
class TrainingIntensity:
    """How one channel looked in training.

    `offset` and `scale` are in the image's units, and `noise` and `median`, that of the painted
    background, in normalised ones.
    """

    channel: int
    offset: float
    scale: float
    median: float
    noise: float
    background: Background | None = None

    def __post_init__(self) -> None:
        finite = all(map(math.isfinite, (self.offset, self.scale, self.median, self.noise)))
        check_model(
            finite and self.scale > 0 and self.noise > 0, "its intensity levels are invalid"
        )


@dataclass(frozen=True)
class Normalise(Pointwise):
    """Picks the channels, and puts each on the training images' scale.

    With `same_scale`, no image is ever rescaled. The channels of a `colour` image share one gain.
    `despeckle` removes hot pixels. `least_gain` is the lowest of the random gains in training.
    """

    levels: tuple[TrainingIntensity, ...]
    same_scale: bool = False
    colour: bool = False
    despeckle: bool = True
    least_gain: float = 0.5
    kind: Literal["normalise"] = "normalise"

    def __post_init__(self) -> None:
        check_model(0 < self.least_gain <= 1, "its intensity levels are invalid")


@dataclass(frozen=True)
class Resample(Pointwise):
    """Brings an image to the training images' `spacing`, and then shrinks it along z, y and x."""

    spacing: Spacing
    shrink: tuple[float, float, float] = (1.0, 1.0, 1.0)
    kind: Literal["resample"] = "resample"

    def __post_init__(self) -> None:
        valid = all(size is None or 0 < size < math.inf for size in self.spacing)
        check_model(
            valid and all(0.25 <= s <= 64 for s in self.shrink), "its voxel size is invalid"
        )


@dataclass(frozen=True, eq=False)
class Responses:
    """Features: each channel convolved with each separable filter, or `mixing`s of those."""

    factors: tuple[Floats, ...]
    mixing: Floats | None = None
    kind: Literal["responses"] = "responses"

    def __post_init__(self) -> None:
        check_factors(self.factors)
        if self.mixing is not None:
            CPFactors(self.factors, self.mixing, 0.0)

    @property
    def margin(self) -> Margin:
        return (0, *(factor.shape[1] // 2 for factor in self.factors))[-3:]

    @property
    def per_channel(self) -> int:
        return len(self.factors[0] if self.mixing is None else self.mixing)


@dataclass(frozen=True)
class Invariants:
    """Features that do not change when the image turns, from Gaussian derivatives.

    `scales` are standard deviations. `steps` is the size of a voxel in the same unit, along
    (y, x) for features taken slice by slice, or along (z, y, x).
    """

    scales: tuple[float, ...]
    steps: tuple[float, ...]
    kind: Literal["invariants"] = "invariants"

    def __post_init__(self) -> None:
        sizes = (*self.scales, *self.steps)
        valid = self.scales and len(self.steps) in (2, 3) and all(1e-3 < s < 1e6 for s in sizes)
        check_model(bool(valid) and max(self.margin) <= MAX_TAPS // 2, "its scales are invalid")

    @property
    def margin(self) -> Margin:
        return (0, *(gaussian_radius(max(self.scales) / step) for step in self.steps))[-3:]

    @property
    def per_channel(self) -> int:
        return 1 + len(self.scales) * (2 + len(self.steps))


@dataclass(frozen=True)
class Texture:
    """Features: the size of each slice's fine detail, averaged over neighbourhoods.

    Detail is the Laplacian and the gradient at each of `scales` or, if `directional`, the second
    and first derivatives along y and along x. `pools` are the neighbourhoods' deviations.
    """

    scales: tuple[float, ...]
    pools: tuple[float, ...]
    directional: bool = False
    kind: Literal["texture"] = "texture"

    def __post_init__(self) -> None:
        valid = self.scales and self.pools and all(0 < s < 64 for s in self.scales + self.pools)
        check_model(bool(valid), "its texture scales are invalid")

    @property
    def margin(self) -> Margin:
        reach = gaussian_radius(max(self.scales)) + gaussian_radius(max(self.pools))
        return 0, reach, reach

    @property
    def per_channel(self) -> int:
        return len(self.scales) * len(self.pools) * (4 if self.directional else 2)


@dataclass(frozen=True, eq=False)
class DenseResponses:
    """Features: each channel convolved with each dense filter."""

    filters: Floats
    kind: Literal["dense responses"] = "dense responses"

    def __post_init__(self) -> None:
        FilterBank(self.filters)

    @property
    def margin(self) -> Margin:
        return (0, *(taps // 2 for taps in self.filters.shape[1:]))[-3:]

    @property
    def per_channel(self) -> int:
        return len(self.filters)


@dataclass(frozen=True)
class OrientedFlux:
    """Features: optimally oriented flux of bright and of dark tubes, at the best of `radii`."""

    radii: tuple[float, ...]
    steps: tuple[float, ...]
    kind: Literal["oriented flux"] = "oriented flux"

    def __post_init__(self) -> None:
        sizes = (*self.radii, *self.steps)
        valid = 0 < len(self.radii) <= 16 and len(self.steps) in (2, 3)
        check_model(valid and all(1e-3 < s < 1e6 for s in sizes), "its radii are invalid")
        check_model(max(self.margin) <= 48, "its radii are too large")

    @property
    def margin(self) -> Margin:
        return (0, *(math.ceil((max(self.radii) + GAUSSIAN_REACH) / s) for s in self.steps))[-3:]

    @property
    def per_channel(self) -> int:
        return 2


FeatureStage = Responses | DenseResponses | Invariants | Texture | OrientedFlux


def gaussian_radius(sigma: float) -> int:
    return max(1, round(GAUSSIAN_REACH * sigma))
