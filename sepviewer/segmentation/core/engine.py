"""The few array operations that a device supplies. Every stage of a model is built on them."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, Box
from sepviewer.data.classifiers import MLP
from sepviewer.data.cnn import ConvLayer
from sepviewer.kernels import convolution, layers, padding, simd
from sepviewer.segmentation.core import gaussian_derivatives, mlp


class Engine:
    """This one runs the numba kernels on NumPy arrays. `xp` is the module of its arrays."""

    name = "cpu"
    xp: Any = np
    is_cpu = True
    """Whether work should come in pieces that stay in a core's cache, or in large ones."""
    out_of_memory: tuple[type[Exception], ...] = ()

    def working(self) -> contextlib.AbstractContextManager[object]:
        """Return the context to enter around each tile's work, on that tile's thread."""
        return contextlib.nullcontext()

    def empty(self, shape: Sequence[int]) -> Any:
        """Allocate a float32 array that starts on a cache line."""
        size = math.prod(shape)
        storage = np.empty(size + 16, np.float32)
        return storage[-storage.ctypes.data % 64 // storage.itemsize :][:size].reshape(shape)

    def upload(self, array: Array) -> Any:
        return np.require(array, np.float32, ["C", "A", "W"])

    def download(self, array: Any) -> Array:
        return array

    def mirror(self, part: Any, box: Box, shape: Sequence[int]) -> Any:
        return padding.mirror(part, box, shape)

    def convolve(
        self, plan: convolution.Plan, source: Any, corner: Sequence[int], out: Any
    ) -> None:
        convolution.convolve(plan, source, corner, out)

    def multiply(self, left: Any, right: Any, out: Any) -> None:
        simd.multiply(left, right, out)

    def invariants(self, derivatives: Any, axes: int, count: int, out: Any) -> None:
        gaussian_derivatives.fill_invariants(derivatives, axes, count, out)

    def detail_sizes(self, slopes: Any, gradient: Any, laplacian: Any) -> None:
        gaussian_derivatives.fill_detail_sizes(slopes, gradient, laplacian)

    def scorer(self, head: MLP) -> Callable[[Any, int], Any]:
        return mlp.MLPRunner(head)

    def layer(self, layer: ConvLayer) -> Callable[[Any], Any]:
        return layers.layer_function(layer)

    def mix(self, matrix: Any, planes: Any) -> Any:
        """Return (outputs, z, y, x) mixtures of planes."""
        return layers.mix_planes(matrix, np.ascontiguousarray(planes))

    def double(self, planes: Any, corner: Sequence[int], out: Any) -> None:
        """Fill `out` from `corner` of the planes enlarged twice, less a pixel at each edge."""
        layers.double(planes, *corner, out)

    def average_pool(self, planes: Any, skip: int) -> Any:
        return layers.average_pool(planes, skip)

    def upsample_add(self, coarse: Any, fine: Any) -> Any:
        return layers.upsample_add(coarse, fine)


NUMBA = Engine()
