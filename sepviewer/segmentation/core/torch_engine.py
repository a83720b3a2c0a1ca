"""The engine's operations in torch, for CUDA, Apple's MPS, or the CPU to test them on.

`convolve` works by products with banded matrices. Unlike cuDNN's convolutions, torch does not
round those to TF32 unless asked.
"""

import contextlib
import functools
import queue
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from sepviewer.data.arrays import Array, Box
from sepviewer.data.classifiers import MLP
from sepviewer.data.cnn import ConvLayer
from sepviewer.kernels.convolution import Plan
from sepviewer.kernels.padding import mirrored_indices
from sepviewer.segmentation.core import pointwise
from sepviewer.segmentation.core.engine import Engine

_BLOCK = 128
_STREAMS = 3  # one tile computes while the others transfer


class TorchEngine(Engine):
    xp, is_cpu = torch, False
    out_of_memory = (torch.OutOfMemoryError,)

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        self.name = "torch-cpu" if self.device.type == "cpu" else device
        # MPS aborts when two threads use it at once. CUDA keeps freed memory for the stream that
        # used it, so the same few streams serve every tile.
        self._slots = queue.SimpleQueue[Any]()
        for _ in range(1 if self.device.type == "mps" else _STREAMS):
            self._slots.put(torch.cuda.Stream(self.device) if self.device.type == "cuda" else None)
        self._band = functools.lru_cache(4096)(self._make_band)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Wait until the device has room for another tile, and then hold that place."""
        stream = self._slots.get()
        try:
            with torch.no_grad(), torch.cuda.stream(stream) if stream else contextlib.nullcontext():
                yield
        except RuntimeError as error:  # MPS has no exception of its own for this
            if not any(words in str(error) for words in ("out of memory", "Invalid buffer size")):
                raise
            raise torch.OutOfMemoryError(str(error)) from None
        finally:
            self._slots.put(stream)

    def empty(self, shape: Sequence[int]) -> Any:
        return torch.empty(tuple(shape), dtype=torch.float32, device=self.device)

    def upload(self, array: Array) -> Any:
        """Copy an array to the device.

        It blocks this thread alone, so that any stream may then use the result.
        """
        tensor = torch.from_numpy(super().upload(array))
        return (tensor.pin_memory() if self.device.type == "cuda" else tensor).to(self.device)

    def download(self, array: Any) -> Array:
        return array.cpu().numpy()

    def mirror(self, part: Any, box: Box, shape: Sequence[int]) -> Any:
        for axis, indices in enumerate(mirrored_indices(box, shape)):
            part = part.index_select(axis, torch.from_numpy(indices).to(self.device))
        return part

    def convolve(self, plan: Plan, source: Any, corner: Sequence[int], out: Any) -> None:
        sizes, margin = out.shape[1:], plan.margin
        near = zip(corner, sizes, margin, strict=True)
        region = source[tuple(slice(at - m, at + size + m) for at, size, m in near)]

        def descend(axis: int, passes: range, block: Any) -> None:
            for taps, shift, following in map(functools.partial(plan.describe, axis), passes):
                part = block.narrow(axis, margin[axis] + shift, sizes[axis] + len(taps) - 1)
                filtered = self._filter(part, axis, taps)
                if axis == 2:
                    out[following.start] = filtered
                else:
                    descend(axis + 1, following, filtered)

        descend(0, range(len(plan.passes[0])), region)

    def multiply(self, left: Any, right: Any, out: Any) -> None:
        out.copy_(left @ right[:, : out.shape[1]])

    def invariants(self, derivatives: Any, axes: int, count: int, out: Any) -> None:
        given = derivatives[:, :count].unflatten(0, (-1, 6 if axes == 2 else 10)).unbind(1)
        made = out[: len(given[0]) * (2 + axes), :count].unflatten(0, (-1, 2 + axes))
        made[:, 0] = given[0]
        made[:-1, 0] -= given[0][1:]
        made[:, 1] = pointwise.root(sum(slope * slope for slope in given[1 : 1 + axes]))
        solve: Any = pointwise.eigenvalues_2d if axes == 2 else pointwise.eigenvalues_3d
        for index, values in enumerate(solve(*given[1 + axes :]), 2):
            made[:, index] = values

    def detail_sizes(self, slopes: Any, gradient: Any, laplacian: Any) -> None:
        torch.hypot(slopes[0], slopes[1], out=gradient)
        torch.abs(slopes[2] + slopes[3], out=laplacian)

    def scorer(self, head: MLP) -> Callable[[Any, int], Any]:
        centre, gain = self.upload(head.centre[:, None]), self.upload(1 / head.spread[:, None])
        layers = [(self.upload(w[:, -1:]), self.upload(w[:, :-1])) for w in head.layers]

        def score(table: Any, count: int) -> Any:
            units = pointwise.compress_tails(table[:, :count], centre, gain)
            for layer in layers[:-1]:
                units = torch.addmm(*layer, units).relu_()
            return torch.addmm(*layers[-1], units)

        return score

    def layer(self, layer: ConvLayer) -> Callable[[Any], Any]:
        factors = [
            self.upload(factor[:, ::-1].T[..., None, None, None].copy()) for factor in layer.factors
        ]
        bias, mixing = self.upload(layer.mixing[:, -1:]), self.upload(layer.mixing[:, :-1])

        entry = None if layer.entry is None else self.upload(layer.entry)

        def apply(planes: Any) -> Any:
            own, planes = planes, planes if entry is None else self.mix(entry, planes)
            # A few taps that differ from plane to plane are quickest as shifted sums.
            for axis, taps in enumerate(factors, 4 - len(factors)):
                size = planes.shape[axis] - len(taps) + 1
                total = planes.narrow(axis, 0, size) * taps[0]
                for shift in range(1, len(taps)):
                    total.addcmul_(planes.narrow(axis, shift, size), taps[shift])
                planes, own = total, own.narrow(axis, len(taps) // 2, size)
            mixed = (
                torch.addmm(bias, mixing, planes.flatten(1)).relu_().unflatten(1, planes.shape[1:])
            )
            return mixed.add_(own) if layer.residual else mixed

        return apply

    def mix(self, matrix: Any, planes: Any) -> Any:
        return (matrix @ planes.flatten(1)).unflatten(1, planes.shape[1:])

    def double(self, planes: Any, corner: Sequence[int], out: Any) -> None:
        (z, y, x), (depth, height, width) = corner, out.shape[1:]
        part = planes[
            :, z : z + depth, y // 2 : (y + height + 3) // 2, x // 2 : (x + width + 3) // 2
        ]
        large = torch.nn.functional.interpolate(part, scale_factor=2, mode="bilinear")
        out.copy_(large.narrow(2, 1 + y % 2, height).narrow(3, 1 + x % 2, width))

    def average_pool(self, planes: Any, skip: int) -> Any:
        return torch.nn.functional.avg_pool2d(
            _middle(planes, planes.shape[1], *np.subtract(planes.shape[2:], 2 * skip)), 2
        )

    def upsample_add(self, coarse: Any, fine: Any) -> Any:
        repeated = torch.nn.functional.interpolate(coarse, scale_factor=2)
        return repeated.add_(_middle(fine, *repeated.shape[1:]))

    def _filter(self, block: Any, axis: int, taps: Array) -> Any:
        if len(taps) == 1:
            return block if taps[0] == 1 else block * float(taps[0])
        # In equal parts of a padded row, since most of a long row's matrix would be zeros.
        size = block.shape[axis] - len(taps) + 1
        parts = -(-size // _BLOCK)
        step = -(-size // parts)
        rows = torch.nn.functional.pad(block.movedim(axis, -1), (0, parts * step - size))
        windows = rows.unfold(-1, step + len(taps) - 1, step)
        filtered = windows.flatten(0, -2) @ self._band(taps.tobytes(), step)
        return filtered.view(*rows.shape[:-1], -1)[..., :size].movedim(-1, axis)

    def _make_band(self, taps: bytes, size: int) -> Any:
        values = np.frombuffer(taps, np.float32)
        band = np.zeros((size + len(values) - 1, size), np.float32)
        band[np.add.outer(np.arange(len(values)), np.arange(size)), np.arange(size)] = values[
            :, None
        ]
        return self.upload(band)


def _middle(planes: Any, *sizes: int) -> Any:
    for axis, size in enumerate(sizes, 1):
        planes = planes.narrow(axis, (planes.shape[axis] - int(size)) // 2, int(size))
    return planes
