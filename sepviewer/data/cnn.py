"""The separable CNN of a refined model, whose layers read the normalised channels themselves."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sepviewer.data.arrays import Floats
from sepviewer.data.bank import check_factors
from sepviewer.data.features import Margin, check_model

_MOST_LAYERS, _MOST_LEVELS, _MOST_MARGIN = 64, 4, 256


@dataclass(frozen=True, eq=False)
class ConvLayer:
    """Convolves each plane with its own separable filter, mixes the planes, and rectifies.

    `factors` are along (y, x) or (z, y, x), and `mixing` is (outputs, planes + 1), with the bias
    last. A `residual` layer adds its input. At `level` n a pixel is 2ⁿ wide; slices stay.
    """

    factors: tuple[Floats, ...]
    mixing: Floats
    level: int
    residual: bool

    def __post_init__(self) -> None:
        check_factors(self.factors)
        odd = all(factor.shape[1] % 2 for factor in self.factors)
        shaped = self.mixing.ndim == 2 and self.mixing.shape[1] == self.planes + 1
        fits = (
            odd
            and shaped
            and len(self.mixing) == (self.planes if self.residual else len(self.mixing))
        )
        square = self.factors[-1].shape == self.factors[-2].shape
        check_model(
            fits and square and bool(np.isfinite(self.mixing).all()), "a layer of it is invalid"
        )

    @property
    def planes(self) -> int:
        return len(self.factors[0])

    @property
    def reach(self) -> Margin:
        return (0, *(factor.shape[1] // 2 for factor in self.factors))[-3:]


@dataclass(frozen=True, eq=False)
class SeparableCNN:
    """`entry` mixes the channels into planes, and `readout` the last planes and a 1 into scores.

    Going down a level averages 2×2 pixels. Coming up repeats them, and adds what was left.
    """

    entry: Floats
    layers: tuple[ConvLayer, ...]
    readout: Floats
    numbers: tuple[int, ...]
    directional: bool = False
    """It was not taught to ignore direction, and further refining must not either."""
    kind: Literal["separable layers"] = "separable layers"

    def __post_init__(self) -> None:
        shaped = self.entry.ndim == 2 and 0 < len(self.layers) <= _MOST_LAYERS
        check_model(shaped and np.isfinite(self.entry).all(), "its layers are invalid")  # type: ignore[arg-type]
        planes, left = len(self.entry), list[int]()
        for layer in self.layers:
            step, fits = layer.level - len(left), layer.planes == planes
            check_model(
                fits and abs(step) <= 1 and 0 <= layer.level < _MOST_LEVELS, "its layers do not fit"
            )
            left += [planes] * (step > 0)
            check_model(step >= 0 or left.pop() == planes, "its layers do not fit")
            planes = len(layer.mixing)
        fits = not left and self.readout.shape == (len(self.numbers), planes + 1)
        finite = bool(np.isfinite(self.readout).all())
        check_model(fits and finite and max(self.margin) <= _MOST_MARGIN, "its layers do not fit")

    @property
    def inputs(self) -> int:
        return self.entry.shape[1]

    @property
    def grid(self) -> int:
        """Regions start and end at multiples of this, so that any tiling pools alike."""
        return 1 << max(layer.level for layer in self.layers)

    @property
    def margin(self) -> Margin:
        lost = level = 0
        for layer in self.layers:
            if layer.level != level:
                lost = -(-lost // 2) if layer.level > level else 2 * lost
            lost, level = lost + layer.reach[1], layer.level
        across = -(-lost // self.grid) * self.grid
        return sum(layer.reach[0] for layer in self.layers), across, across

    @property
    def parameters(self) -> int:
        arrays = [
            self.entry,
            self.readout,
            *(a for layer in self.layers for a in (layer.mixing, *layer.factors)),
        ]
        return sum(array.size for array in arrays)


@dataclass(frozen=True, eq=False)
class Blend:
    """Mixes a CNN's scores into those of the stages before it, with this `weight`."""

    stack: SeparableCNN
    weight: float
    kind: Literal["blended separable layers"] = "blended separable layers"

    def __post_init__(self) -> None:
        check_model(0 < self.weight <= 1, "its blend is invalid")
