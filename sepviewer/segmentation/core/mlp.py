"""The multilayer perceptron that turns features into class scores: running it, and fitting it."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.classifiers import MLP
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.simd import multiply
from sepviewer.segmentation.core.pointwise import compress_tails

BATCH = 512
_RATE = 0.01
_STEPS, _MOST_STEPS, PILOT_STEPS = 400, 4000, 100
_INPUT_NOISE = 0.2
_WEIGHT_DECAY = 5e-4
_SELECTION = 1.2e-3  # group lasso on each feature's weights, for each pixel of its scale
_FEW_LABELS = 8000  # the three figures above suit this many labelled pixels
_DAB = 600
_CHANNEL_TOLERANCE, _NEGLIGIBLE_LOSS = 0.03, 0.006
_CHUNK = 64  # pixels whose inputs and hidden units stay in the first-level cache


class MLPRunner:
    """A network, packed for the kernel."""

    def __init__(self, network: MLP) -> None:
        layers = network.layers
        self._scaling = np.array([network.centre, 1 / network.spread], np.float32)
        self._weights = np.concatenate([w[:, :-1].ravel() for w in layers], dtype=np.float32)
        self._biases = np.concatenate([w[:, -1] for w in layers], dtype=np.float32)
        self._sizes = np.array([network.inputs, *map(len, layers)], np.int64)

    def __call__(self, table: Floats, count: int) -> Floats:
        """Return (classes, count) logits for the first `count` columns of a feature table."""
        if len(table) != self._sizes[0] or count > table.shape[1] or table.dtype != np.float32:
            raise ValueError(f"a table of {table.shape} does not fit this network")
        logits = np.empty((self._sizes[-1], count), np.float32)
        table = np.ascontiguousarray(table)
        _forward(table, self._scaling, self._weights, self._biases, self._sizes, logits)
        return logits


def softmax(logits: Floats) -> Floats:
    """Return probabilities along the first axis."""
    odds = np.exp(logits - logits.max(axis=0))
    odds /= odds.sum(axis=0)
    return odds


@kernel
def argmax_classes(scores: Floats, numbers: Array) -> Array:
    """Return the entry of `numbers` for each column's highest of (classes, pixels) scores."""
    best, winner = scores[0].copy(), np.full(scores.shape[1], numbers[0])
    for row in range(1, len(scores)):
        rival, number = scores[row], numbers[row]
        for i in range(len(best)):
            winner[i] = number if rival[i] > best[i] else winner[i]
            best[i] = max(rival[i], best[i])
    return winner


def balanced_draws(numbers: Array, weights: Array, count: int) -> Array:
    """Draw indices that give each class an equal share, and its pixels shares by their weights."""
    chance = np.cumsum(weights / np.bincount(numbers, weights)[numbers])
    return np.searchsorted(chance, np.linspace(0, chance[-1], count + 2)[1:-1])


def useful_channels(
    rows: Floats, numbers: Array, weights: Array, scales: Floats, channels: int, seed: int
) -> list[int]:
    """Return the fewest channels that do about as well in a short trial fit as all of them.

    The others would cost time, and with few strokes they mostly add noise.
    """
    sample = balanced_draws(numbers, weights, 8 * BATCH)
    by_channel, classes = rows[sample].reshape(len(sample), channels, -1), numbers[sample]

    def trial(chosen: Array) -> tuple[float, MLP]:
        table = by_channel.take(chosen, axis=1).reshape(len(sample), -1)
        each = np.full(len(sample), weights.sum() / len(sample))
        *_, fit = fit_mlp(table, classes, each, scales[: table.shape[1]], seed, PILOT_STEPS)
        chances = softmax(MLPRunner(fit)(table.T, len(table)))
        right = chances[np.searchsorted(fit.numbers, classes), np.arange(len(table))]
        return float(-np.log(right + 1e-6).mean()), fit

    best, fit = trial(np.arange(channels))
    reliance = np.sum(fit.layers[0][:, :-1].reshape(-1, channels, by_channel.shape[2]) ** 2, (0, 2))
    order, count = np.argsort(-reliance), 1
    allowed = best + _regularisation(weights) * (_CHANNEL_TOLERANCE * best + _NEGLIGIBLE_LOSS)
    while count < channels and trial(order[:count])[0] > allowed:
        count += 1 + count // 4
    return sorted(order[:count].tolist())


def _regularisation(weights: Array) -> float:
    """Return how strongly to penalise: less for more than the usual labels, and more for a mere
    dab.
    """
    count = weights.sum()
    return min(1.0, (_FEW_LABELS / count) ** 0.5) * min(6.0, max(1.0, (_DAB / count) ** 0.5))


def fit_mlp(
    rows: Floats, numbers: Array, weights: Array, scales: Floats, seed: int, steps: int = 0
) -> Iterator[MLP]:
    """Fit by Adam on class-balanced batches, yielding the network ten times on the way.

    `rows` is (pixels, features), `numbers` their classes, and `weights` how many labelled pixels
    each stands for. A feature of a wide scale hardly varies along a stroke, so the strokes hold
    few independent values of it; its weights are penalised in proportion. The more is labelled,
    the weaker the penalties, the longer the fit and the larger the network.
    """
    rng, caution = np.random.default_rng(seed), _regularisation(weights)
    hidden = (32,) if caution > 0.25 else (64, 32)
    steps = steps or min(_MOST_STEPS, _STEPS * round(max(1, 0.5 / caution)))
    classes, targets = np.unique(numbers, return_inverse=True)
    draws = rng.permutation(balanced_draws(numbers, weights, steps * BATCH)).reshape(steps, -1)

    typical = rows[draws[:16].ravel()]
    centre = typical.mean(axis=0)
    # The floor keeps a feature that is only rounding error from being magnified.
    spread = np.maximum(typical.std(axis=0), np.float32(1e-4))
    scaling = np.array([centre, 1 / spread])
    noise = rng.standard_normal((8 * BATCH, len(centre)), np.float32)
    noise *= _INPUT_NOISE * min(1.0, caution) ** 0.5

    sizes = (len(centre), *hidden, len(classes))
    shapes = [(outputs, inputs + 1) for inputs, outputs in itertools.pairwise(sizes)]
    values, slopes, momentum, energy = np.zeros((4, sum(a * b for a, b in shapes)), np.float32)
    layers, gradients = _split(values, shapes), _split(slopes, shapes)
    for layer in layers:
        layer[:, :-1] = rng.standard_normal(layer[:, :-1].shape) / np.sqrt(layer.shape[1])

    inputs, first = np.empty((BATCH, len(centre)), np.float32), layers[0][:, :-1]
    selection = caution * _SELECTION * scales
    starts = rng.integers(len(noise) - BATCH, size=steps)
    for step, (batch, start) in enumerate(zip(draws, starts, strict=True), 1):
        _gather(rows, batch, scaling, noise[start:], inputs)
        backpropagate(layers, inputs, targets[batch], gradients)
        lengths = np.sqrt(np.einsum("ij,ij->j", first, first))
        gradients[0][:, :-1] += first * (selection / (lengths + 1e-3))
        slopes += caution * _WEIGHT_DECAY * values
        momentum += 0.1 * (slopes - momentum)
        energy += 0.01 * (slopes * slopes - energy)
        rate = _RATE * min(1.0, 2 * (1 - (step - 1) / steps))
        unbiased = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        values -= rate * unbiased * momentum / (np.sqrt(energy) + 1e-8)
        if step % (steps // 10) == 0:
            yield MLP(centre, spread, tuple(w.copy() for w in layers), tuple(classes.tolist()))


def backpropagate(
    layers: Sequence[Floats], inputs: Floats, targets: Array, gradients: Sequence[Floats]
) -> None:
    """Fill `gradients` with those of the mean cross-entropy on (pixels, features) inputs."""
    activations = [inputs]
    for layer in layers[:-1]:
        units = _product(activations[-1], layer[:, :-1].T)
        units += layer[:, -1].copy()
        activations.append(np.maximum(units, 0, out=units))
    scores = _product(activations[-1], layers[-1][:, :-1].T)
    error = softmax(np.add(scores.T, layers[-1][:, -1:], order="C"))
    error[targets, np.arange(len(targets))] -= 1
    error /= len(targets)
    for layer, gradient in zip(layers[::-1], gradients[::-1], strict=True):
        below = activations.pop()
        gradient[:, :-1], gradient[:, -1] = _product(error, below), error.sum(axis=1)
        if activations:
            error = _product(layer[:, :-1].T, error)
            error *= below.T > 0


def _product(left: Floats, right: Floats) -> Floats:
    out = np.empty((len(left), right.shape[1]), np.float32)
    multiply(np.ascontiguousarray(left), np.ascontiguousarray(right), out)
    return out


def _split(flat: Floats, shapes: list[tuple[int, int]]) -> list[Floats]:
    ends = np.cumsum([a * b for a, b in shapes])[:-1]
    return [part.reshape(shape) for part, shape in zip(np.split(flat, ends), shapes, strict=True)]


@kernel
def _gather(rows: Floats, batch: Array, scaling: Floats, noise: Floats, out: Floats) -> None:
    centre, gain = scaling[0], scaling[1]
    for i, pixel in enumerate(batch):
        for j in range(len(centre)):
            out[i, j] = compress_tails(rows[pixel, j], centre[j], gain[j]) + noise[i, j]


@kernel
def _forward(
    table: Floats, scaling: Floats, weights: Floats, biases: Floats, sizes: Array, logits: Floats
) -> None:
    buffers = np.zeros((2, max(sizes), _CHUNK), np.float32)
    for start in range(0, logits.shape[1], _CHUNK):
        width = min(_CHUNK, logits.shape[1] - start)
        for j in range(len(table)):
            feature, centre, gain = table[j, start:], scaling[0, j], scaling[1, j]
            for i in range(width):
                buffers[0, j, i] = compress_tails(feature[i], centre, gain)
        first_weight = first_bias = 0
        for layer in range(len(sizes) - 1):
            inputs, outputs = sizes[layer], sizes[layer + 1]
            matrix = weights[first_weight : first_weight + outputs * inputs]
            source, units = buffers[layer % 2], buffers[1 - layer % 2]
            multiply(matrix.reshape(outputs, inputs), source[:inputs], units[:outputs])
            for j in range(outputs):
                bias = biases[first_bias + j]
                if layer + 2 < len(sizes):
                    for i in range(_CHUNK):
                        units[j, i] = max(units[j, i] + bias, np.float32(0))
                else:
                    result = logits[j, start:]
                    for i in range(width):
                        result[i] = units[j, i] + bias
            first_weight, first_bias = first_weight + outputs * inputs, first_bias + outputs
