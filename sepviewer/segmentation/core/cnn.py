"""Running layers of separable filters, on any engine."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from sepviewer.data.cnn import ConvLayer, SeparableCNN
from sepviewer.kernels.layers import run_layers
from sepviewer.segmentation.core.engine import Engine


class LayerRunner[Layer: ConvLayer]:
    def __init__(self, layers: Sequence[Layer], engine: Engine) -> None:
        self._layers, self._engine = layers, engine
        self._functions = list(map(engine.layer, layers))

    def __call__(self, planes: Any) -> Iterator[tuple[Layer, Any, int]]:
        """Yield what `run_layers` does."""
        pool, merge = self._engine.average_pool, self._engine.upsample_add
        return run_layers(
            self._layers, lambda at, own: self._functions[at](own), planes, pool, merge
        )


class CNNRunner:
    def __init__(self, cnn: SeparableCNN, engine: Engine) -> None:
        self._cnn, self._engine, self._layers = cnn, engine, LayerRunner(cnn.layers, engine)
        self._entry, self._weights = engine.upload(cnn.entry), engine.upload(cnn.readout[:, :-1])
        self._biases = engine.upload(cnn.readout[:, -1, None, None, None])

    def __call__(self, channels: Any) -> Any:
        """Return (classes, z, y, x) scores from (C, z, y, x), which includes the CNN's margin."""
        ((_, planes, lost),) = deque(self._layers(self._engine.mix(self._entry, channels)), 1)
        scores, spare = self._engine.mix(self._weights, planes), self._cnn.margin[1] - lost
        height, width = scores.shape[2:]
        return scores[..., spare : height - spare, spare : width - spare] + self._biases
