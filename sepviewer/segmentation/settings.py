"""The settings of training, and the feature stages that they stand for."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sepviewer.banks.library import builtin_bank, builtin_deep_bank, voxel_steps
from sepviewer.banks.separation import SeparateSettings, as_dense, separate_cached
from sepviewer.data.arrays import Array, Floats
from sepviewer.data.bank import CPFactors, FilterBank
from sepviewer.data.deep_bank import DeepBank
from sepviewer.data.denoising import Denoise
from sepviewer.data.errors import SepviewerError
from sepviewer.data.features import (
    DenseResponses,
    FeatureStage,
    Invariants,
    OrientedFlux,
    Resample,
    Responses,
    Texture,
)
from sepviewer.data.image import Image, PixelClass
from sepviewer.execution.progress import Progress
from sepviewer.kernels.flips import FLIPS

FEATURES = ("full", "combined", "invariants", "separable", "reconstructed", "dense", "oof")
HEADS = ("network", "forest", "logistic")
NATIVE_SIZE = 16.0
"""Structures up to this many pixels wide are seen at full resolution."""
MOST_SHRINK = 32.0

_SCALES = (0.9, 1.6, 2.9, 5.4, 10.4)
_TEXTURE_SCALES, _TEXTURE_POOLS = (0.7, 1.4), (4.0, 10.0)
_FLUX_RADII = (1.0, 2.0, 3.0, 5.0, 8.0)


@dataclass(frozen=True)
class TrainSettings:
    """The settings that `train` describes. `separation` applies to `bank`; None is automatic."""

    bank: FilterBank | CPFactors | DeepBank | None = None
    separation: SeparateSettings = field(default_factory=SeparateSettings)
    channels: Sequence[int] | None = None
    structure_size: float | None = None
    dimensions: int | None = None
    directional: bool = False
    same_scale: bool = False
    features: str = "full"
    head: str = "network"
    classes: Sequence[PixelClass] = ()
    background: int | None = None
    seed: int = 0
    denoise: Denoise | None = None
    ignore_channel_names: bool = False

    def __post_init__(self) -> None:
        choices: Mapping[str, Sequence[object]] = {"features": FEATURES, "head": HEADS}
        for name, options in {**choices, "dimensions": (None, 2, 3)}.items():
            if getattr(self, name) not in options:
                listed = ", ".join(str(option) for option in options if option)
                raise SepviewerError(f"{name} is one of {listed}, not {getattr(self, name)!r}.")
        if self.structure_size is not None and not 0 < self.structure_size < math.inf:
            raise SepviewerError(f"The structure size must be positive, not {self.structure_size}.")
        if self.seed < 0:
            raise SepviewerError(f"A seed is 0 or more, not {self.seed}.")
        if not all(isinstance(entry, PixelClass) for entry in self.classes):
            raise SepviewerError("Each of classes is a PixelClass(number, name, colour).")
        if isinstance(self.denoise, bool):
            object.__setattr__(self, "denoise", Denoise() if self.denoise else None)
        if self.channels is not None:
            object.__setattr__(self, "channels", tuple(np.ravel(self.channels).tolist()))
        if not isinstance(self.bank, FilterBank | CPFactors | DeepBank | None):
            object.__setattr__(self, "bank", FilterBank(self.bank))

    @property
    def asks_for_deep_bank(self) -> bool:
        """Whether one was chosen or tuned. Else thin structures are segmented without it."""
        tuned = self.separation.rank is not None or self.separation.sparsity > 0
        return isinstance(self.bank, DeepBank) or (self.bank is None and tuned)

    def bank_for(self, steps: tuple[float, ...]) -> FilterBank | CPFactors | DeepBank:
        """Return the chosen bank, or the built-in one for these features and `voxel_steps`."""
        return self.bank or (
            builtin_deep_bank() if self.features == "full" else builtin_bank(steps)
        )


@dataclass(frozen=True)
class FeatureSpec:
    """How pixels become features. Equal specs give equal features, so one can key a cache.

    `steps` are the sides of a voxel after resampling. `source` is a bank of one layer as it was
    given, and `bank` its separable form.
    """

    resample: Resample
    steps: tuple[float, ...]
    features: str
    directional: bool
    source: FilterBank | CPFactors | None
    bank: CPFactors | None
    deep: DeepBank | None = None

    @property
    def stages(self) -> tuple[FeatureStage, ...]:
        if self.features == "oof":
            return (OrientedFlux(_FLUX_RADII, self.steps),)
        if self.features == "dense" and self.source:
            return (DenseResponses(_unit_peak(as_dense(self.source).filters)),)
        texture = Texture(_TEXTURE_SCALES, _TEXTURE_POOLS, self.directional)
        invariants = Invariants(_SCALES, self.steps), texture
        if self.bank is None or self.features == "full":
            return invariants
        if self.features == "reconstructed":
            return (Responses(self.bank.factors, _unit_peak(self.bank.weights)),)
        return (Responses(self.bank.factors), *invariants * (self.features == "combined"))

    def key_of(self, deep: bool) -> FeatureSpec:
        """Return a key for the deep planes or for the other features, which outlast a new rank."""
        return self if deep else dataclasses.replace(self, deep=None)

    @property
    def flips(self) -> range:
        """Those of `kernels.flips` that an example may be seen in."""
        sizes = self.source.size if self.source else (1, 1)
        square = self.steps[-1] == self.steps[-2] and sizes[-1] // 2 == sizes[-2] // 2
        return range(1 if self.directional else FLIPS if square else FLIPS // 2)


def make_feature_spec(
    image: Image, settings: TrainSettings, width: float, progress: Progress
) -> FeatureSpec:
    """Return the spec for images like this one, whose structures are `width` pixels wide."""
    steps = feature_steps(image, settings)
    shrink = min(MOST_SHRINK, max(1.0, width / NATIVE_SIZE))
    # An axis is shrunk only as far as its voxels are finer than the shrunken pixels.
    factors = tuple(max(1.0, shrink / step) for step in steps)
    steps = tuple(round(step * f / shrink, 6) for step, f in zip(steps, factors, strict=True))
    z, y, x = (1.0, *factors)[-3:]
    spec = partial(
        FeatureSpec,
        Resample(image.spacing, (z, y, x)),
        steps,
        settings.features,
        settings.directional,
    )
    if settings.features in ("invariants", "oof"):
        return spec(None, None)
    source, separation, deep = settings.bank_for(steps), settings.separation, None
    if isinstance(source, DeepBank):
        if settings.features != "full":
            raise SepviewerError(
                f"The features {settings.features!r} need a bank of one layer, not a deep one."
            )
        deep = separate_cached(source, separation, progress)
        # The context stage finds ridges in the scores with a bank of one layer.
        source, separation = builtin_bank((1.0, 1.0)), SeparateSettings()
    elif settings.features == "full":
        deep = builtin_deep_bank()
    if len(source.size) > len(steps):
        why = "a single slice" if image.volume_shape[0] == 1 else "filtered slice by slice"
        raise SepviewerError(f"The bank is 3D, but {image.name} is {why}; use a 2D bank.")
    if settings.features == "dense":
        return spec(source, None)
    return spec(source, separate_cached(source, separation, progress), deep)


def feature_steps(image: Image, settings: TrainSettings) -> tuple[float, ...]:
    """Return `voxel_steps`, unless the settings, or a 3D bank, say how many dimensions to use."""
    by_bank = 3 if settings.bank and len(settings.bank.size) == 3 else None
    return voxel_steps(image, settings.dimensions or by_bank)


def pixel_size(image: Image) -> float:
    return image.spacing[2] or image.spacing[1] or 1.0


def _unit_peak(values: Array) -> Floats:
    return (values / (abs(values).max() or 1)).astype(np.float32)
