"""Tuning a separable CNN end to end, in torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.optim.adamw import adamw

from sepviewer.data.arrays import Floats
from sepviewer.data.cnn import ConvLayer, SeparableCNN

# After the first layer: each one's level, the planes that it gives, and whether it joins slices.
_PLAN = (
    *((0, 16, False), (0, 16, False), (1, 32, True), (1, 32, False), (1, 32, False)),
    *((2, 48, True), (2, 48, True), (2, 32, False), (1, 32, False), (1, 16, False)),
    *((0, 16, False), (0, 16, False), (0, 16, False)),
)
FIRST_FILTERS, FIRST_TAPS = 16, 7
_RATE, _WARM_UP, _STEADY = 0.02, 0.05, 1 / 3
_WEIGHT_DECAY = 0.002
_MOMENTUM, _EPSILON = 0.05, 1e-5


def initial_cnn(
    factors: Sequence[Floats], channels: int, numbers: tuple[int, ...], seed: int
) -> SeparableCNN:
    """Make random layers after a first one with these filters, along (y, x) or (z, y, x)."""
    rng = np.random.default_rng(seed)

    def normal(scale: float, *shape: int) -> Floats:
        return scale * rng.standard_normal(shape, np.float32)

    first = tuple(
        factor / (np.linalg.norm(factor, axis=1, keepdims=True) + 1e-6) for factor in factors
    )
    planes = len(first[0])
    mixing = np.eye(FIRST_FILTERS, planes + 1, dtype=np.float32) + normal(
        0.1, FIRST_FILTERS, planes + 1
    )
    layers = [ConvLayer(first, mixing, 0, False)]
    for level, outputs, deep in _PLAN:
        inputs = len(layers[-1].mixing)
        taps = [normal(0.6, inputs, 3) for _ in range(2)]
        taps = [normal(0.4, inputs, 3) + np.eye(3, dtype="f4")[1]] * (
            deep and len(first) == 3
        ) + taps
        mixing = np.pad(normal(inputs**-0.5, outputs, inputs), [(0, 0), (0, 1)])
        layers.append(ConvLayer(tuple(taps), mixing, level, inputs == outputs))
    readout = np.zeros((len(numbers), len(mixing) + 1), np.float32)
    return SeparableCNN(0.5 + normal(0.5, planes, channels), tuple(layers), readout, numbers)


class CNNTrainer:
    """Each layer's mixing is followed by batch normalisation, which `cnn` folds back into it."""

    def __init__(self, start: SeparableCNN, trained: bool, device: str) -> None:
        self._start, self._device = start, torch.device(device)
        self._rate = _RATE * (0.3 if trained else 1)
        self._type = torch.bfloat16 if _has_bfloat16(self._device) else torch.float32
        self._entry, self._readout = self._tuned(start.entry), self._tuned(start.readout)
        self._layers = [_Layer(layer, self._tuned) for layer in start.layers]
        self._calibrate = trained
        weights = [
            self._entry,
            self._readout,
            *(w for layer in self._layers for w in layer.weights),
        ]
        # Not `torch.optim.AdamW`, which imports torch's compiler. That takes seconds and, in
        # Linux's CUDA builds, loads an LLVM that crashes beside the graphics driver's.
        self._moments = {
            w: (torch.zeros_like(w), torch.zeros_like(w), torch.zeros((), device=w.device))
            for w in weights
        }

    def step(self, crops: Floats, wanted: Floats, done: float) -> None:
        """Learn from (n, z, y, x, channels) crops, `done` of the way through the time allowed.

        `wanted` is (n, z, y, x, classes): the weight of each class's log-probability in the loss.
        """
        inputs, weights = (torch.from_numpy(array).to(self._device) for array in (crops, wanted))
        with torch.enable_grad():
            chances = functional.log_softmax(self.scores(inputs).movedim(-1, 0).contiguous(), 0)
            loss = -(chances * weights.movedim(-1, 0)).sum()
            for weight in self._moments:
                weight.grad = None
            loss.backward()
        share = min(0.05 + done / _WARM_UP, 1, (1 - done) / (1 - _STEADY))
        self._descend(self._rate * max(0, share))

    def _descend(self, rate: float) -> None:
        weights = [weight for weight in self._moments if weight.grad is not None]
        means, squares, steps = map(list, zip(*map(self._moments.get, weights), strict=True))
        settings = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "amsgrad": False, "maximize": False}
        settings |= {"lr": rate, "weight_decay": _WEIGHT_DECAY, "fused": self._device.type != "mps"}
        with torch.no_grad():
            adamw(weights, [w.grad for w in weights], means, squares, [], steps, **settings)

    def scores(self, crops: Any, learning: bool = True) -> Any:
        """Run the network on a batch.

        Slices are kept in the batch, since 3D convolutions are slow. Beyond a crop lie zeros.
        """
        depth, (first, *others) = crops.shape[1], self._layers
        planes, left = first.enter(crops.to(self._type), self._entry), list[Any]()
        planes = first.finish(planes, learning, self._calibrate)
        for layer in others:
            if layer.start.level > len(left):
                left.append(planes)
                planes = functional.avg_pool2d(planes, 2)
            elif layer.start.level < len(left):
                planes = functional.interpolate(planes, scale_factor=2) + left.pop()
            made = layer.finish(layer.filter(planes, depth), learning, self._calibrate)
            planes = planes + made if layer.start.residual else made
        self._calibrate = False
        scores = functional.conv2d(planes, self._readout[:, :-1, None, None].to(self._type))
        return (scores.permute(0, 2, 3, 1).float() + self._readout[:, -1]).unflatten(0, (-1, depth))

    def cnn(self) -> SeparableCNN:
        layers = tuple(layer.folded() for layer in self._layers)
        return SeparableCNN(_array(self._entry), layers, _array(self._readout), self._start.numbers)

    def _tuned(self, array: Floats) -> Any:
        return torch.tensor(
            array.copy(), dtype=torch.float32, device=self._device, requires_grad=True
        )


class _Layer:
    def __init__(self, start: ConvLayer, tuned: Any) -> None:
        self.start, ones = start, np.ones(len(start.mixing), np.float32)
        # Torch correlates where the engine convolves.
        self._taps = [tuned(factor[:, ::-1]) for factor in start.factors]
        self._mixing, self._gain, self._bias = map(
            tuned, (start.mixing[:, :-1], ones, start.mixing[:, -1])
        )
        self._mean, self._variance = tuned(0 * ones).detach(), tuned(ones).detach()
        self.weights = [*self._taps, self._mixing, self._gain, self._bias]

    def enter(self, crops: Any, entry: Any) -> Any:
        """Merge the entry, filters and mixing into one kernel: quicker for few channels."""
        *deep, down, across = self._taps
        if deep:
            reach = deep[0].shape[1] // 2
            crops = (
                functional.pad(crops, (0,) * 6 + (reach, reach))
                .unfold(1, 2 * reach + 1, 1)
                .flatten(-2)
            )
            entry = (entry[:, :, None] * deep[0][:, None]).flatten(1)
        filters = entry[:, :, None, None] * (down[:, :, None] * across[:, None])[:, None]
        kernel = (self._mixing @ filters.flatten(1)).unflatten(1, filters.shape[1:]).to(crops.dtype)
        planes = crops.flatten(0, 1).permute(0, 3, 1, 2)
        mixed = functional.conv2d(planes, kernel, padding=down.shape[1] // 2)
        return mixed.contiguous(memory_format=torch.channels_last)

    def filter(self, planes: Any, depth: int) -> Any:
        *deep, down, across = self._taps
        if deep:
            count, width, rows, columns = planes.shape
            slices = (
                planes.permute(0, 2, 3, 1)
                .reshape(-1, depth, rows * columns, width)
                .permute(0, 3, 1, 2)
            )
            # As a square kernel, which the CPU's library has fast code for.
            kernel = functional.pad(deep[0][:, None, :, None], (deep[0].shape[1] // 2,) * 2)
            slices = functional.conv2d(
                slices, kernel.to(planes.dtype), padding=kernel.shape[2] // 2, groups=width
            )
            planes = (
                slices.permute(0, 2, 3, 1).reshape(count, rows, columns, width).permute(0, 3, 1, 2)
            )
        kernel = (down[:, :, None] * across[:, None])[:, None].to(planes.dtype)
        planes = functional.conv2d(planes, kernel, padding=down.shape[1] // 2, groups=len(down))
        return functional.conv2d(planes, self._mixing[:, :, None, None].to(planes.dtype))

    def finish(self, mixed: Any, learning: bool, calibrate: bool) -> Any:
        if calibrate:  # so that a trained layer begins by giving what it gave
            with torch.no_grad():
                variance, mean = torch.var_mean(mixed.float(), (0, 2, 3), correction=0)
                self._mean.copy_(mean), self._variance.copy_(variance)
                self._bias.add_(mean), self._gain.copy_((variance + _EPSILON).sqrt())
        statistics = self._mean, self._variance, self._gain, self._bias
        return functional.batch_norm(mixed, *statistics, learning, _MOMENTUM, _EPSILON).relu_()

    def folded(self) -> ConvLayer:
        gain = self._gain / (self._variance + _EPSILON).sqrt()
        mixing = torch.column_stack([self._mixing * gain[:, None], self._bias - self._mean * gain])
        factors = tuple(_array(taps.flip(1)) for taps in self._taps)
        return ConvLayer(factors, _array(mixing), self.start.level, self.start.residual)


def _has_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware computes in bfloat16.

    It triples the speed where the hardware has it, and is very slow where it is emulated.
    """
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _array(tensor: Any) -> Floats:
    return tensor.detach().cpu().numpy().copy()
