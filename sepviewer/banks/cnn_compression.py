"""Separable convolutional networks (§6.4 of the thesis). They need the torch extra."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepviewer.banks.core import cp
from sepviewer.banks.separation import MAX_RANK, separate
from sepviewer.data.arrays import Array
from sepviewer.data.errors import SepviewerError
from sepviewer.data.optional import import_torch
from sepviewer.execution.progress import Progress
from sepviewer.io.banks.torch_weights import kernels
from sepviewer.kernels.convolution import outer_products

Ranks = int | Mapping[str, int] | None


@dataclass(frozen=True, eq=False)
class SeparatedLayer:
    """The kernels that leave each input map, as mixtures of `rank` separable filters of its own."""

    factors: tuple[Array, ...]
    mixing: Array
    kernels: Array
    rank: int
    error: float

    @property
    def cost(self) -> float:
        """Its multiplications, as a share of the dense layer's."""
        return (sum(factor.size for factor in self.factors) + self.mixing.size) / self.kernels.size


def separate_convolutions(
    module: Any,
    rank: Ranks = None,
    error: float | None = None,
    *,
    weights: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Any:
    """Copy a torch network, with its Conv2d and Conv3d layers made CP-separable.

    Parameters
    ----------
    module : torch.nn.Module
        It is left as it is.
    rank : int or mapping of str to int, optional
        The rank for each input map: one for all layers, or by layer name.
    error : float, optional
        In place of a rank, the relative error that a layer's kernels may have. Layers that it would
        not make cheaper stay as they are.
    weights : mapping of str to tensor, optional
        In place of either, what `sepviewer compress-cnn` saved for this network.
    progress : Progress, optional
        Is told the fraction done, and can cancel the call.

    Returns
    -------
    torch.nn.Module
        Each new layer has its `error`, which is None if it came from `weights`.
    """
    torch = import_torch("Separating a network")
    from sepviewer.banks.core.separable_conv import SeparableConv

    result = torch.nn.ModuleDict({"whole": copy.deepcopy(module)})
    # Not their subclasses, whose `forward` may do more.
    layers = {
        name: layer
        for name, layer in result.whole.named_modules()
        if type(layer) in (torch.nn.Conv2d, torch.nn.Conv3d) and min(layer.kernel_size[-2:]) > 1
    }
    if weights is None:
        arrays = {
            name: layer.weight.detach().float().cpu().numpy() for name, layer in layers.items()
        }
        groups = {name: layer.groups for name, layer in layers.items()}
        separated = separate_layers(arrays, rank, error, progress or Progress(), groups)
        new = {
            name: SeparableConv(layers[name], own.factors, own.mixing)
            for name, own in separated.items()
        }
        for name, layer in new.items():
            layer.error = separated[name].error
    elif rank is not None or error is not None:
        raise SepviewerError("Weights have their ranks already; give no rank or error with them.")
    else:
        new = {
            name: SeparableConv(layer, *parts)
            for name, layer in layers.items()
            if (parts := _stored(weights, name, layer))
        }
    replacements = {id(layers[name]): layer for name, layer in new.items()}
    for name, layer in list(result.named_modules(remove_duplicate=False)):
        if id(layer) in replacements:
            result.set_submodule(name, replacements[id(layer)])
    if weights is not None:
        result.whole.load_state_dict(weights)
    return result.whole


def separate_weights(
    tensors: Mapping[str, Any], rank: Ranks, error: float | None, dense: bool, progress: Progress
) -> tuple[dict[str, Any], dict[str, SeparatedLayer]]:
    """Return new weights, and what became of each layer.

    With `dense`, the factors are multiplied out.
    """
    torch, result = import_torch("Separating a network"), dict(tensors)
    arrays = {
        name.removesuffix("weight").removesuffix("."): a for name, a in kernels(tensors).items()
    }
    layers = separate_layers(arrays, rank, error, progress, {})
    for name, layer in layers.items():
        prefix = f"{name}." * bool(name)
        factors = {f"factors.{axis}": factor for axis, factor in enumerate(layer.factors)}
        parts = {"weight": layer.kernels} if dense else {**factors, "mixing": layer.mixing}
        old = result.pop(f"{prefix}weight")
        result |= {prefix + part: torch.as_tensor(array).to(old) for part, array in parts.items()}
    return result, layers


def separate_layers(
    arrays: Mapping[str, Array],
    rank: Ranks,
    error: float | None,
    progress: Progress,
    groups: Mapping[str, int],
) -> dict[str, SeparatedLayer]:
    if (rank is None) == (error is None):
        raise SepviewerError("Separating a network needs either a rank or an error, and not both.")
    if error is not None and not 0 < error < 1:
        raise SepviewerError(f"The error is a share between 0 and 1, not {error}.")
    if not arrays:
        raise SepviewerError("The network has no 2D or 3D convolution wider than one pixel.")
    ranks = dict(rank) if isinstance(rank, Mapping) else dict.fromkeys(arrays, rank)
    if unknown := ranks.keys() - arrays.keys():
        raise SepviewerError(
            f"There is no convolution {min(unknown)}; they are {', '.join(arrays)}."
        )
    layers = {}
    for done, (name, own) in enumerate(ranks.items()):
        kernel, part = arrays[name], progress.part(done / len(ranks), (done + 1) / len(ranks))
        if not np.isfinite(kernel).all() or (own is not None and own < 1):
            raise SepviewerError(f"The layer {name} needs finite weights and a rank of 1 or more.")
        if own is not None:
            layers[name] = _separated(kernel, groups.get(name, 1), own, part)
        elif layer := _least_rank(kernel, groups.get(name, 1), error or 0, part):
            layers[name] = layer
    return layers


def _separated(kernel: Array, groups: int, rank: int, progress: Progress) -> SeparatedLayer:
    outputs, inputs, *size = kernel.shape
    banks = (
        kernel.reshape(groups, -1, inputs, *size).swapaxes(1, 2).reshape(groups * inputs, -1, *size)
    )
    rank = min(rank, cp.highest_rank(banks.shape[1:]), MAX_RANK)
    factors = [np.zeros((len(banks), rank, taps), np.float32) for taps in size]
    weights = np.zeros((*banks.shape[:2], rank), np.float32)
    for index, bank in enumerate(banks):
        progress(index / len(banks))
        if bank.any():  # a pruned network has maps that lead nowhere
            separable = separate(bank, rank, ridge=1e-3, tolerance=1e-4)
            for own, part in zip(
                [*factors, weights], [*separable.factors, separable.weights], strict=True
            ):
                own[index] = part
    flat = tuple(factor.reshape(-1, factor.shape[2]) for factor in factors)
    rebuilt = (weights @ outer_products(flat).reshape(len(banks), rank, -1)).reshape(
        groups, inputs, -1, *size
    )
    dense = rebuilt.swapaxes(1, 2).reshape(kernel.shape)
    mixing = weights.reshape(groups, inputs, -1, rank).swapaxes(1, 2).reshape(outputs, -1)
    error = float(np.linalg.norm(dense - kernel) / (np.linalg.norm(kernel) or 1))
    return SeparatedLayer(flat, mixing, dense, rank, error)


def _least_rank(
    kernel: Array, groups: int, error: float, progress: Progress
) -> SeparatedLayer | None:
    """Bisect for the least rank within the error, among ranks cheaper than the dense layer."""
    outputs, _, *size = kernel.shape
    low, high, best = (
        1,
        (outputs // groups * math.prod(size) - 1) // (sum(size) + outputs // groups),
        None,
    )
    while low <= high:
        layer = _separated(kernel, groups, (low + high) // 2, progress)
        if layer.error <= error:
            best, high = layer, layer.rank - 1
        else:
            low = (low + high) // 2 + 1
    return best


def _stored(weights: Mapping[str, Any], name: str, layer: Any) -> tuple[list[Any], Any] | None:
    prefix = f"{name}." * bool(name)
    if f"{prefix}mixing" not in weights:
        return None
    if layer.groups > 1:
        raise SepviewerError(
            f"The layer {name} has groups, which a file of weights does not show. "
            "Give a rank in place of weights, or compress the other layers alone."
        )
    factors = [weights[f"{prefix}factors.{axis}"] for axis in range(len(layer.kernel_size))]
    return factors, weights[f"{prefix}mixing"]
