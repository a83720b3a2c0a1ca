"""The small network that turns features into class scores: running it, and fitting it."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from sepviewer.core.simd import kernel, multiply
from sepviewer.data.arrays import Array, Floats

HIDDEN = (32,)
STEPS = 400
_BATCH = 512
_RATE = 0.01
_DECAY = 0.01
_INPUT_NOISE = 0.2
_CHUNK = 128  # pixels whose hidden units stay in the first-level cache


class Scorer:
    """A network's layers, packed for the kernel."""

    def __init__(self, layers: Sequence[Floats]) -> None:
        self._weights = np.concatenate([w[:, :-1].ravel() for w in layers], dtype=np.float32)
        self._biases = np.concatenate([w[:, -1] for w in layers], dtype=np.float32)
        self._sizes = np.array([layers[0].shape[1] - 1, *map(len, layers)], np.int64)

    def __call__(self, table: Floats, count: int) -> Floats:
        """Return (classes, count) logits for the first `count` columns of a feature table."""
        if len(table) != self._sizes[0] or count > table.shape[1] or table.dtype != np.float32:
            raise ValueError(f"a table of {table.shape} does not fit this network")
        logits = np.empty((self._sizes[-1], count), np.float32)
        _forward(np.ascontiguousarray(table), self._weights, self._biases, self._sizes, logits)
        return logits


def softmax(logits: Floats) -> Floats:
    """Probabilities along the first axis."""
    odds = np.exp(logits - logits.max(axis=0))
    odds /= odds.sum(axis=0)
    return odds


@kernel
def strongest(scores: Floats, numbers: Array) -> Array:
    """The entry of `numbers` for the highest row in each column of (classes, pixels) scores."""
    best, winner = scores[0].copy(), np.full(scores.shape[1], numbers[0])
    for row in range(1, len(scores)):
        rival, number = scores[row], numbers[row]
        for i in range(len(best)):
            winner[i] = number if rival[i] > best[i] else winner[i]
            best[i] = max(rival[i], best[i])
    return winner


def fit_network(
    rows: Floats, targets: Array, weights: Array, rng: np.random.Generator
) -> Iterator[tuple[Floats, ...]]:
    """Fit by Adam on class-balanced batches, yielding the layers ten times on the way.

    `rows` is (pixels, features), `targets` counts classes from 0, and within a class each pixel
    is drawn in proportion to its weight. The layers take raw features.
    """
    classes = int(targets.max()) + 1
    chance = weights / np.bincount(targets, weights)[targets]
    draws = rng.permutation(
        np.searchsorted(np.cumsum(chance), np.linspace(0, classes, STEPS * _BATCH + 2)[1:-1])
    ).reshape(STEPS, _BATCH)

    typical = rows[draws[:16].ravel()]
    mean = typical.mean(axis=0)
    # The floor keeps a feature that is only rounding error from being magnified.
    spread = np.maximum(typical.std(axis=0), np.float32(1e-4))
    noise = _INPUT_NOISE * spread * rng.standard_normal((8 * _BATCH, len(mean)), np.float32) - mean

    sizes = (len(mean), *HIDDEN, classes)
    shapes = [(outputs, inputs + 1) for inputs, outputs in itertools.pairwise(sizes)]
    state = np.zeros((4, sum(a * b for a, b in shapes)), np.float32)
    values, slopes, momentum, energy = state
    layers, gradients = _split(values, shapes), _split(slopes, shapes)
    for layer in layers:
        layer[:, :-1] = rng.standard_normal(layer[:, :-1].shape) / np.sqrt(layer.shape[1])

    starts = rng.integers(len(noise) - _BATCH, size=STEPS)
    for step, (batch, start) in enumerate(zip(draws, starts, strict=True), 1):
        inputs = rows.take(batch, axis=0)
        inputs += noise[start : start + _BATCH]
        inputs *= 1 / spread
        backpropagate(layers, inputs.T, targets[batch], gradients)
        momentum += 0.1 * (slopes - momentum)
        energy += 0.01 * (slopes * slopes - energy)
        rate = _RATE * min(1.0, 2 * (1 - (step - 1) / STEPS))
        unbiased = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        values -= rate * (unbiased * momentum / (np.sqrt(energy) + 1e-8) + _DECAY * values)
        if step % (STEPS // 10) == 0:
            first = layers[0][:, :-1] / spread
            folded = np.column_stack([first, layers[0][:, -1] - first @ mean])
            yield (folded, *(layer.copy() for layer in layers[1:]))


def backpropagate(
    layers: Sequence[Array], inputs: Array, targets: Array, gradients: Sequence[Array]
) -> None:
    """Fill `gradients` with those of the mean cross-entropy on (features, pixels) inputs."""
    activations = [inputs]
    for layer in layers:
        scores = layer[:, :-1] @ activations[-1]
        scores += layer[:, -1:]
        activations.append(scores if layer is layers[-1] else np.maximum(scores, 0, out=scores))
    error = softmax(activations.pop())
    error[targets, np.arange(len(targets))] -= 1
    error /= len(targets)
    for layer, gradient in zip(layers[::-1], gradients[::-1], strict=True):
        below = activations.pop()
        gradient[:, :-1], gradient[:, -1] = error @ below.T, error.sum(axis=1)
        if activations:
            error = layer[:, :-1].T @ error
            error *= below > 0


def _split(flat: Floats, shapes: list[tuple[int, int]]) -> list[Floats]:
    ends = np.cumsum([a * b for a, b in shapes])[:-1]
    return [part.reshape(shape) for part, shape in zip(np.split(flat, ends), shapes, strict=True)]


@kernel
def _forward(table: Floats, weights: Floats, biases: Floats, sizes: Array, logits: Floats) -> None:
    buffers = np.empty((2, sizes[1:].max(), _CHUNK), np.float32)
    for start in range(0, logits.shape[1], _CHUNK):
        width = min(_CHUNK, logits.shape[1] - start)
        source, first_weight, first_bias = table[:, start : start + width], 0, 0
        for layer in range(len(sizes) - 1):
            inputs, outputs = sizes[layer], sizes[layer + 1]
            matrix = weights[first_weight : first_weight + outputs * inputs]
            units = buffers[layer % 2]
            multiply(matrix.reshape(outputs, inputs), source, units[:outputs, :width])
            for j in range(outputs):
                unit, bias = units[j], biases[first_bias + j]
                if layer + 2 < len(sizes):
                    for i in range(width):
                        unit[i] = max(unit[i] + bias, np.float32(0))
                else:
                    result = logits[j, start:]
                    for i in range(width):
                        result[i] = unit[i] + bias
            source = units[:outputs, :width]
            first_weight, first_bias = first_weight + outputs * inputs, first_bias + outputs
