"""Scenes as a user would meet them: with a few strokes, and on the scale that those strokes set."""

import math
from typing import NamedTuple

import torch
from scenes import SIDE, Scenes, blur

_STROKES, _POINTS = 24, 8  # of each class in a pair's first scene, and along each stroke
_USUAL_SHARE = (0.006, 0.85)


class Episodes(NamedTuple):
    """Pairs of scenes. Each has several tasks, of which only the `valid` ones can be painted."""

    pictures: torch.Tensor  # (pairs, 2, y, x)
    masks: torch.Tensor  # (pairs, 2, y, x), with a bit for each task
    places: torch.Tensor  # (pairs, tasks, background and structure, points): flat indices
    painted: torch.Tensor  # the same shape: whether the point is painted
    valid: torch.Tensor  # (pairs, tasks)


def _strokes(allowed, preferred, length):
    """Return the points of straight strokes around `preferred` pixels, and which are allowed."""
    total = (preferred * allowed + 1e-12).flatten(1).cumsum(1)
    middles = torch.searchsorted(total, total[:, -1:] * torch.rand(len(total), _STROKES))
    middles = middles.clamp(max=SIDE**2 - 1)[..., None]
    angle = math.pi * torch.rand(middles.shape)
    along = length * (torch.arange(_POINTS) / _POINTS - 0.5)
    y = (middles // SIDE + along * angle.sin()).round().clamp(0, SIDE - 1)
    x = (middles % SIDE + along * angle.cos()).round().clamp(0, SIDE - 1)
    places = (y * SIDE + x).long().flatten(1)
    return places, allowed.flatten(1).gather(1, places)


def _paint(masks, widths):
    """Paint along the middles of structures, and on background both near them and anywhere."""
    gap = (0.06 * widths).clamp(min=0.9) * (0.5 + torch.rand_like(widths))
    near, wide = blur(1.0 * masks, gap), blur(1.0 * masks, (0.2 * widths).clamp(min=1.5))
    inside, outside = masks & ((near > 0.85) | (widths < 8)), ~masks & (near < 0.12)
    beside = 1.0 * (wide > 0.1)
    ground = beside / (beside * outside).mean((1, 2), True).clamp(min=1e-4)
    ground += 1 / (1.0 * outside).mean((1, 2), True).clamp(min=1e-4)
    strokes = (
        _strokes(outside, ground, (1.2 * widths).clamp(min=24)),
        _strokes(inside, wide.clamp(min=0) ** torch.where(widths < 8, 1, 4), 1.2 * widths),
    )
    places, painted = (torch.stack(part, 1) for part in zip(*strokes, strict=True))
    used = 5 + (_STROKES - 4) * torch.rand(len(masks), 1, 1)
    return places, painted & (torch.arange(_STROKES * _POINTS) // _POINTS < used.floor())


def draw_episodes(pairs):
    pictures, masks, widths = Scenes(pairs).draw()
    pictures, masks = pictures.unflatten(0, (pairs, 2)), masks.unflatten(0, (pairs, 2))
    tasks = masks.shape[2]
    places, painted = (
        part.unflatten(0, (pairs, tasks))
        for part in _paint(masks[:, 0].flatten(0, 1), widths[::2].flatten(0, 1))
    )
    shares = masks[:, 0].float().mean((2, 3))
    valid = (shares > _USUAL_SHARE[0]) & (shares < _USUAL_SHARE[1]) & (painted.sum(3) > 3).all(2)
    valid[:, 1] &= shares[:, 1] < shares[:, 0]  # or it is the first task again
    # As in training a model, the darkest or the brightest fifth is 0, and structures are about ±1.
    low, high = pictures[:, 0].flatten(1)[:, ::13].quantile(torch.tensor([0.1, 0.96]), dim=1)
    skewed = pictures[:, 0].flatten(1).median(1).values < low + 0.25 * (high - low)
    zero = torch.where(skewed | (torch.rand(pairs) < 0.5), low, high)
    largest = pictures[:, 0].flatten(1).amax(1) - low
    scale = torch.maximum(high - low, 0.3 * largest).clamp(min=1e-3)
    pictures = (pictures - zero.view(-1, 1, 1, 1)) / scale.view(-1, 1, 1, 1)
    bits = (masks.byte() << torch.arange(tasks, dtype=torch.uint8)[:, None, None]).sum(
        2, dtype=torch.uint8
    )
    return Episodes(pictures.nan_to_num().clamp(-50, 50).half(), bits, places.int(), painted, valid)


def exposed(pictures):
    """Vary the gain and the offset, more between the two scenes of a pair than one would hope."""
    pairs = len(pictures)
    apart = torch.rand(pairs, 1, 1, 1) < 0.6
    gain = 0.35 * torch.randn(pairs, 1, 1, 1) + 0.35 * apart * torch.randn(pairs, 2, 1, 1)
    offset = 0.12 * torch.randn(pairs, 1, 1, 1) + 0.15 * apart * torch.randn(pairs, 2, 1, 1)
    values = pictures * gain.exp() + offset
    inner = values.clamp(-2, 2)
    return inner + values.sign() * (values - inner).abs().log1p()


def flipped(batch, way):
    """Return the batch in one of its eight mirrored and turned poses."""
    pictures, masks, y, x = batch.pictures, batch.masks, batch.places // SIDE, batch.places % SIDE
    if way & 1:
        pictures, masks, y = pictures.flip(2), masks.flip(2), SIDE - 1 - y
    if way & 2:
        pictures, masks, x = pictures.flip(3), masks.flip(3), SIDE - 1 - x
    if way & 4:
        pictures, masks, y, x = pictures.mT.contiguous(), masks.mT.contiguous(), x, y
    return batch._replace(pictures=pictures, masks=masks, places=y * SIDE + x)
