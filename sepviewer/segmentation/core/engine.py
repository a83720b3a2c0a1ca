"""The few array operations that a device supplies. Every stage of a model is built on them."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, Box
from sepviewer.data.classifiers import Network
from sepviewer.data.cnn import Layer
from sepviewer.kernels import convolution, padding, simd
from sepviewer.segmentation.core import cnn_kernels, gaussian_derivatives, mlp


class Engine:
    """This one runs the numba kernels on NumPy arrays. `xp` is the module of its arrays."""

    name = "cpu"
    xp: Any = np
    in_cache = True
    """Whether work should come in pieces that stay in a core's cache, or in large ones."""
    out_of_memory: tuple[type[Exception], ...] = ()

    def working(self) -> contextlib.AbstractContextManager[object]:
        """Entered around each tile's work, on that tile's thread."""
        return contextlib.nullcontext()

    def empty(self, shape: Sequence[int]) -> Any:
        """Float32, starting on a cache line."""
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

    def scorer(self, head: Network) -> Callable[[Any, int], Any]:
        return mlp.Scorer(head)

    def layer(self, layer: Layer) -> Callable[[Any], Any]:
        weights = cnn_kernels.packed(layer)
        return lambda planes: cnn_kernels.apply_layer(planes, *weights, layer.residual)

    def pooled(self, planes: Any, skip: int) -> Any:
        return cnn_kernels.pooled(planes, skip)

    def raised(self, coarse: Any, fine: Any) -> Any:
        return cnn_kernels.raised(coarse, fine)


NUMBA = Engine()
