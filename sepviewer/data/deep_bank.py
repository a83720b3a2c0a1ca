"""A deep bank: layers of separable filters, each filtering what the one before has rectified."""

from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Floats, Margin
from sepviewer.data.cnn import MOST_MARGIN, ConvLayer, check_layers, lost_pixels
from sepviewer.data.errors import check_model


@dataclass(frozen=True, eq=False)
class BankLayer(ConvLayer):
    """A bank of N filters over C planes, in CP form of rank R.

    `readout` mixes the layer's outputs and a 1 into planes for the classifier; most layers have
    none. `error` is the relative error of its filters against those that it was separated from.
    """

    readout: Floats | None = None
    error: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_model(len(self.factors) == 2, "a layer of its bank is not 2D")
        if (readout := self.readout) is not None:
            shaped = readout.ndim == 2 and len(readout) and readout.shape[1] == len(self) + 1
            check_model(bool(shaped and np.isfinite(readout).all()), "a layer of it is invalid")

    def __len__(self) -> int:
        return len(self.mixing)

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(factor.shape[1] for factor in self.factors)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.size

    @property
    def filters(self) -> Floats:
        """The dense (N, C, y, x) filters."""
        entry = np.eye(self.rank, dtype=np.float32) if self.entry is None else self.entry
        parts = np.einsum("rc,ry,rx->rcyx", entry, *self.factors)
        return np.tensordot(self.mixing[:, :-1], parts, 1)

    @property
    def zeros(self) -> float:
        """The share of the separable filters' taps that are zero."""
        return float(np.mean(np.concatenate(self.factors, axis=1) == 0))


@dataclass(frozen=True, eq=False)
class DeepBank:
    """Several banks, each filtering the rectified and reduced responses of the one before.

    It filters one channel, slice by slice. The planes of every layer's readout, enlarged to the
    image's size, go to the classifier. Its `rank` and `size` are those of its first layer.
    """

    layers: tuple[BankLayer, ...]
    name: str = "Deep bank"

    def __post_init__(self) -> None:
        check_layers(self.layers, 1)
        fits = self.layers[-1].readout is not None and self.margin[1] <= MOST_MARGIN
        check_model(fits, "its layers do not fit")

    @property
    def rank(self) -> int:
        return self.layers[0].rank

    @property
    def size(self) -> tuple[int, ...]:
        return self.layers[0].size

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layers[0].shape

    @property
    def error(self) -> float:
        """The mean of the layers' relative errors."""
        return float(np.mean([layer.error for layer in self.layers]))

    @property
    def zeros(self) -> float:
        return float(np.mean([layer.zeros for layer in self.layers]))

    @property
    def grid(self) -> int:
        """Regions start and end at multiples of this, so that any tiling pools alike."""
        return 1 << max(layer.level for layer in self.layers)

    @property
    def margin(self) -> Margin:
        # Each doubling on the way back to the image's size loses one more pixel.
        pairs = zip(self.layers, lost_pixels(self.layers), strict=True)
        reach = max((lost + 1 << own.level) - 1 for own, lost in pairs if own.readout is not None)
        across = -(-reach // self.grid) * self.grid
        return 0, across, across

    @property
    def per_channel(self) -> int:
        return sum(len(layer.readout) for layer in self.layers if layer.readout is not None)
