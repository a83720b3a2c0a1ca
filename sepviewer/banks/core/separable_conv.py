"""A torch convolution whose kernels are mixtures of a few separable filters for each input map."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sepviewer.data.arrays import Array


class SeparableConv(nn.Module):
    """Takes the place of `like`, a Conv2d or Conv3d, with its stride, padding, dilation and groups.

    `factors` are (inputs × rank, taps) for each axis, and `mixing` (outputs, its inputs × rank).
    """

    error: float | None = None

    def __init__(self, like: Any, factors: Sequence[Array], mixing: Array) -> None:
        super().__init__()

        def parameter(array: Array) -> Any:
            return nn.Parameter(torch.as_tensor(array).to(like.weight), like.weight.requires_grad)

        self.factors = nn.ParameterList(map(parameter, factors))
        self.mixing, self.bias = parameter(mixing), like.bias
        self.in_channels, self.out_channels, self.groups = (
            like.in_channels,
            like.out_channels,
            like.groups,
        )
        self.stride, self.dilation, self.padding_mode = (
            like.stride,
            like.dilation,
            like.padding_mode,
        )
        spans = [
            step * (taps - 1) for step, taps in zip(like.dilation, like.kernel_size, strict=True)
        ]
        if isinstance(like.padding, str):
            self.edges = [(s // 2, s - s // 2) if like.padding == "same" else (0, 0) for s in spans]
        else:
            self.edges = [(size, size) for size in like.padding]
        self.train(like.training)

    @property
    def rank(self) -> int:
        return len(self.factors[0]) // self.in_channels

    def forward(self, maps: Any) -> Any:
        axes = len(self.factors)
        convolve = functional.conv2d if axes == 2 else functional.conv3d
        edges, groups = self.edges, self.in_channels
        if self.padding_mode != "zeros" or any(before != after for before, after in edges):
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            maps, edges = functional.pad(maps, sum(edges[::-1], ()), mode), [(0, 0)] * axes
        for axis, factor in enumerate(self.factors):

            def only(value: int, otherwise: int = 1, axis: int = axis) -> list[int]:
                return [value if other == axis else otherwise for other in range(axes)]

            steps = only(self.stride[axis]), only(edges[axis][0], 0), only(self.dilation[axis])
            maps = convolve(maps, factor.reshape(len(factor), 1, *only(-1)), None, *steps, groups)
            groups = len(factor)
        return convolve(
            maps,
            self.mixing.reshape(*self.mixing.shape, *[1] * axes),
            self.bias,
            groups=self.groups,
        )

    def extra_repr(self) -> str:
        size = tuple(factor.shape[1] for factor in self.factors)
        return f"{self.in_channels}, {self.out_channels}, kernel_size={size}, rank={self.rank}"
