"""The built-in deep bank as a torch network, and the classifier that it is trained to serve."""

import torch
from torch import nn
from torch.nn import functional

from sepviewer.data.deep_bank import BankLayer, DeepBank

_RIDGE, _NEWTON_STEPS = 0.03, 4


class Layer(nn.Module):
    """A convolution in four-way CP form, then batch normalisation and rectification."""

    def __init__(self, inputs, level, rank, outputs, taps, given):
        super().__init__()
        self.level, self.residual = level, inputs == outputs
        self.entry = nn.Parameter(torch.randn(rank, inputs) * inputs**-0.5)
        middle = 0.5 * (torch.arange(taps) == taps // 2) * (inputs > 1)
        self.y, self.x = (nn.Parameter(0.5 * torch.randn(rank, taps) + middle) for _ in "yx")
        self.mixing = nn.Parameter(torch.randn(outputs, rank) * rank**-0.5)
        self.norm = nn.BatchNorm2d(outputs, momentum=0.02)
        self.readout = given and nn.Sequential(
            nn.Conv2d(outputs, given, 1, bias=False),
            nn.BatchNorm2d(given, affine=False, momentum=0.02),
        )

    def forward(self, planes):
        filters = (self.y[:, :, None] * self.x[:, None])[:, None]
        reach = self.y.shape[1] // 2
        if planes.is_cuda or planes.shape[1] == 1:  # one dense convolution is quicker there
            with torch.autocast(planes.device.type, enabled=False):
                parts = self.entry[:, :, None, None] * filters
                kernel = (self.mixing @ parts.flatten(1)).unflatten(1, parts.shape[1:])
            made = functional.conv2d(planes, kernel, padding=reach)
        else:
            made = functional.linear(planes.movedim(1, -1), self.entry).movedim(-1, 1)
            made = functional.conv2d(made, filters, padding=reach, groups=len(filters))
            made = functional.linear(made.movedim(1, -1), self.mixing).movedim(-1, 1)
        made = self.norm(made.contiguous(memory_format=torch.channels_last)).relu_()
        return planes + made if self.residual else made


class Network(nn.Module):
    def __init__(self, plan):
        super().__init__()
        inputs = [1, *(row[2] for row in plan)]
        self.layers = nn.ModuleList(Layer(n, *row) for n, row in zip(inputs, plan, strict=False))

    def forward(self, planes):
        """Return the planes for the classifier, each group at its own resolution."""
        left, given = [], []
        for layer in self.layers:
            if layer.level > len(left):
                left.append(planes)
                planes = functional.avg_pool2d(planes, 2)
            elif layer.level < len(left):
                fine = left.pop()
                planes = functional.interpolate(planes, scale_factor=2).to(fine.dtype) + fine
            planes = layer(planes)
            if layer.readout:
                given.append(layer.readout(planes))
        return given


def fit_logistic(rows, targets, weights):
    """Fit (…, points, features) by Newton's method, so that gradients pass through the fit."""
    centre = (weights[..., None] * rows).sum(-2, keepdim=True)
    design = functional.pad(rows - centre, (0, 1), value=1)
    ridge = torch.diag(functional.pad(torch.full(rows.shape[-1:], _RIDGE), (0, 1), value=1e-3))
    slopes = torch.zeros_like(design[..., 0, :, None])
    for _ in range(_NEWTON_STEPS):
        chances = torch.sigmoid(design @ slopes)
        gradient = (
            design.mT @ (weights[..., None] * (chances - targets[..., None])) + ridge @ slopes
        )
        hessian = design.mT @ (weights[..., None] * chances * (1 - chances) * design) + ridge
        slopes = slopes - torch.linalg.solve_ex(hessian, gradient).result
    return slopes[..., :-1, 0], (slopes[..., -1:, :] - centre @ slopes[..., :-1, :])[..., 0, 0]


def _folded(matrix, norm):
    """Return a matrix and a bias column that do what it and its batch normalisation do."""
    gain = (norm.weight if norm.affine else 1) / (norm.running_var + norm.eps).sqrt()
    bias = (norm.bias if norm.affine else 0) - norm.running_mean * gain
    return torch.column_stack([matrix * gain[:, None], bias])


def as_bank(network):
    def array(tensor):
        return tensor.detach().cpu().contiguous().numpy()

    layers = []
    for layer in network.layers:
        readout = None
        if layer.readout:
            readout = array(_folded(layer.readout[0].weight.flatten(1), layer.readout[1]))
        factors = array(layer.y.flip(1)), array(layer.x.flip(1))  # torch correlates
        mixing, entry = array(_folded(layer.mixing, layer.norm)), array(layer.entry)
        layers.append(BankLayer(factors, mixing, layer.level, layer.residual, entry, readout))
    return DeepBank(tuple(layers))
