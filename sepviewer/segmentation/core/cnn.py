"""Running a separable CNN, on any engine."""

from typing import Any

from sepviewer.data.cnn import SeparableCNN
from sepviewer.segmentation.core.engine import Engine


class CNNRunner:
    def __init__(self, cnn: SeparableCNN, engine: Engine) -> None:
        self._cnn, self._engine = cnn, engine
        self._layers = [engine.layer(layer) for layer in cnn.layers]
        self._entry, self._weights = (
            engine.upload(cnn.entry),
            engine.upload(cnn.readout[:, :-1]),
        )
        self._biases = engine.upload(cnn.readout[:, -1, None, None, None])

    def __call__(self, channels: Any) -> Any:
        """Return (classes, z, y, x) scores from (C, z, y, x), which includes the CNN's margin."""
        cnn, engine = self._cnn, self._engine
        planes, left = self._mixed(self._entry, channels), list[Any]()
        lost = 0  # pixels of this level, at each edge
        for layer, apply in zip(cnn.layers, self._layers, strict=True):
            if layer.level > len(left):
                left.append(planes)
                planes, lost = engine.average_pool(planes, lost % 2), -(-lost // 2)
            elif layer.level < len(left):
                planes, lost = engine.upsample_add(planes, left.pop()), 2 * lost
            planes, lost = apply(planes), lost + layer.reach[1]
        scores, spare = self._mixed(self._weights, planes), cnn.margin[1] - lost
        return (
            scores[..., spare : scores.shape[2] - spare, spare : scores.shape[3] - spare]
            + self._biases
        )

    def _mixed(self, matrix: Any, planes: Any) -> Any:
        out = self._engine.empty((len(matrix), *planes.shape[1:]))
        self._engine.multiply(matrix, planes.reshape(len(planes), -1), out.reshape(len(out), -1))
        return out
