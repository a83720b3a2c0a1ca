"""The separable CNN of a refined model, whose layers read the normalised channels themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sepviewer.data.arrays import Floats, Margin
from sepviewer.data.bank import check_factors
from sepviewer.data.errors import check_model

_MOST_LAYERS, _MOST_LEVELS, MOST_MARGIN = 64, 4, 256


@dataclass(frozen=True, eq=False)
class ConvLayer:
    """Convolves each plane with its own separable filter, mixes the planes, and rectifies.

    `factors` are along (y, x) or (z, y, x), and `mixing` is (outputs, planes + 1), with the bias
    last. A `residual` layer adds its input. At `level` n a pixel is 2ⁿ wide; slices stay.
    With `entry`, (planes, inputs), the planes are first mixed from the layer's inputs.
    """

    factors: tuple[Floats, ...]
    mixing: Floats
    level: int
    residual: bool
    entry: Floats | None = None

    def __post_init__(self) -> None:
        check_factors(self.factors)
        odd = all(factor.shape[1] % 2 for factor in self.factors)
        square = self.factors[-1].shape == self.factors[-2].shape
        matrices = [self.mixing] if self.entry is None else [self.mixing, self.entry]
        finite = all(m.ndim == 2 and m.size and np.isfinite(m).all() for m in matrices)
        check_model(odd and square and finite, "a layer of it is invalid")
        shaped = self.mixing.shape[1] == self.rank + 1 and (
            self.entry is None or len(self.entry) == self.rank
        )
        check_model(
            shaped and (not self.residual or len(self.mixing) == self.inputs),
            "a layer of it is invalid",
        )

    @property
    def rank(self) -> int:
        """The number of separable filters."""
        return len(self.factors[0])

    @property
    def inputs(self) -> int:
        return self.rank if self.entry is None else self.entry.shape[1]

    @property
    def reach(self) -> Margin:
        return (0, *(factor.shape[1] // 2 for factor in self.factors))[-3:]


def check_layers(layers: Sequence[ConvLayer], planes: int) -> None:
    """Check that each layer fits the one before, and the first fits that many planes."""
    check_model(0 < len(layers) <= _MOST_LAYERS, "its layers are invalid")
    left: list[int] = []
    for layer in layers:
        step = layer.level - len(left)
        fits = layer.inputs == planes and abs(step) <= 1 and 0 <= layer.level < _MOST_LEVELS
        check_model(fits, "its layers do not fit")
        left += [planes] * (step > 0)
        check_model(step >= 0 or left.pop() == planes, "its layers do not fit")
        planes = len(layer.mixing)


def lost_pixels(layers: Sequence[ConvLayer]) -> list[int]:
    """Return how many pixels of its own level each layer's output lacks at each edge."""
    losses, lost, level = [], 0, 0
    for layer in layers:
        if layer.level != level:
            lost = -(-lost // 2) if layer.level > level else 2 * lost
        lost, level = lost + layer.reach[1], layer.level
        losses.append(lost)
    return losses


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
        finite = all(m.ndim == 2 and np.isfinite(m).all() for m in (self.entry, self.readout))
        check_model(finite, "its layers are invalid")
        check_layers(self.layers, len(self.entry))
        last = self.layers[-1]
        fits = not last.level and self.readout.shape == (len(self.numbers), len(last.mixing) + 1)
        check_model(fits and max(self.margin) <= MOST_MARGIN, "its layers do not fit")

    @property
    def inputs(self) -> int:
        return self.entry.shape[1]

    @property
    def grid(self) -> int:
        """Regions start and end at multiples of this, so that any tiling pools alike."""
        return 1 << max(layer.level for layer in self.layers)

    @property
    def margin(self) -> Margin:
        across = -(-lost_pixels(self.layers)[-1] // self.grid) * self.grid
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
