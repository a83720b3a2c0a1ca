"""Train the built-in deep bank on generated scenes, on a GPU if there is one.

At each step a logistic regression is fitted to strokes on the bank's planes, and the bank is
changed so that this regression marks the whole of both scenes better. No real image is used.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import torch
from episodes import Episodes, draw_episodes, exposed, flipped
from network import Network, as_bank, fit_logistic
from scenes import SIDE
from torch.nn import functional

import sepviewer as sv
from sepviewer.banks.separation import SAMPLE_STEP

# Each layer's level, outputs and taps, and the planes that it gives to the classifier.
LAYERS = (
    *((0, 16, 5, 0), (1, 24, 3, 0), (1, 24, 3, 0), (2, 48, 3, 0), (2, 48, 3, 0)),
    *((3, 64, 3, 0), (3, 64, 3, 0), (3, 64, 3, 0), (3, 48, 3, 0)),
    *((2, 48, 3, 0), (2, 24, 3, 0), (1, 24, 3, 24)),
)
_RANK_SHARE = 0.75
_TASK_WEIGHTS = (1.0, 1.0, 0.4, 0.6, 0.6, 0.5, 1.0)
_BORDER = 6
_POOL, _REUSES = 4096, 15  # drawing a pair of scenes takes as long as learning from it four times


def loss_of(network, batch, sharpness):
    """Return the Dice and cross-entropy loss of the tasks that could be painted."""
    pairs, tasks = batch.valid.shape
    pictures = exposed(batch.pictures.float()).view(-1, 1, SIDE, SIDE)
    with torch.autocast(pictures.device.type, torch.bfloat16, enabled=pictures.is_cuda):
        groups = [planes.unflatten(0, (pairs, 2)) for planes in network(pictures)]
    points = (torch.stack([batch.places % SIDE, batch.places // SIDE], -1) * 2 + 1) / SIDE - 1
    sampled = [
        functional.grid_sample(g[:, 0].float(), points.flatten(2, 3), "bilinear", "border", False)
        for g in groups
    ]
    weights = batch.painted / batch.painted.sum(3, keepdim=True).clamp(min=1) / 2
    targets = torch.arange(2.0).repeat_interleave(weights.shape[3])
    slopes, bias = fit_logistic(torch.cat(sampled, 1).movedim(1, -1), targets, weights.flatten(2))
    logits = bias[:, None, :, None, None]
    for planes, own in zip(groups, slopes.split([g.shape[2] for g in groups], -1), strict=True):
        scores = torch.einsum("ptk,pskyx->pstyx", own.to(planes.dtype), planes).float()
        scores = functional.interpolate(scores.flatten(0, 1), SIDE, mode="bilinear")
        logits = logits + scores.unflatten(0, (pairs, 2))
    inner, pixels = slice(_BORDER, -_BORDER), (1, 3, 4)
    logits = sharpness.exp() * logits[..., inner, inner]
    bits = batch.masks[:, :, None, inner, inner] >> torch.arange(tasks)[:, None, None].byte()
    chances, truth = torch.sigmoid(logits), (bits & 1).float()
    dice = 2 * (chances * truth).sum(pixels) / ((chances + truth).sum(pixels) + 1)
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
    shares = batch.valid * torch.tensor(_TASK_WEIGHTS)
    return ((1 - dice + entropy.mean(pixels)) * shares).sum() / shares.sum().clamp(min=1e-6)


def batches(pairs, at_once):
    """Yield batches from a pool of scenes that is renewed little by little."""
    pool = Episodes(*(p.new_empty(_POOL, *p.shape[1:]) for p in draw_episodes(1)))
    drawn = 0
    for step in itertools.count():
        while drawn < 8 * pairs + step * pairs / _REUSES:
            for whole, fresh in zip(pool, draw_episodes(at_once), strict=True):
                whole[drawn % _POOL :][:at_once] = fresh
            drawn += at_once
        chosen = torch.randint(min(drawn, _POOL), (pairs,))
        yield flipped(Episodes(*(part[chosen] for part in pool)), step)


def train(seconds, on_gpu):
    plan = [(level, int(_RANK_SHARE * n), n, taps, given) for level, n, taps, given in LAYERS]
    network = Network(plan).to(memory_format=torch.channels_last)
    sharpness = torch.zeros((), requires_grad=True)
    weights = [*network.parameters(), sharpness]
    optimiser = torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    began, usual = time.monotonic(), torch.ones(())
    for step, batch in enumerate(batches(*((32, 256) if on_gpu else (3, 1)))):
        if (done := (time.monotonic() - began) / seconds) >= 1:
            return network.eval()
        rate = (0.012 if on_gpu else 0.007) * min(0.02 + done / 0.02, 1, (1 - done) / 0.7)
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        (loss := loss_of(network, batch, sharpness)).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        usual.lerp_(loss.detach(), 0.005)
        if step % 500 == 0:
            print(f"{done:.0%}, step {step}: loss {usual:.3f}", flush=True)


def sample_picture():
    """Return the mosaic of 16 scenes on which deep banks are separated."""
    middle = slice(SIDE // 2 - 64, SIDE // 2 + 64)
    scenes = draw_episodes(16).pictures[:, 0, middle, middle].float()
    mosaic = scenes.reshape(4, 4, 128, 128).transpose(1, 2).reshape(512, 512)
    return (mosaic / SAMPLE_STEP).round().clamp(-127, 127).cpu().numpy().astype(np.int8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=90)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[2] / "resources/banks")
    options = parser.parse_args()
    if on_gpu := torch.cuda.is_available():
        torch.set_default_device("cuda")
        torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    np.save(options.out / "scenes.npy", sample_picture())
    sv.write_bank(options.out / "deep.npz", as_bank(train(60 * options.minutes, on_gpu)))
