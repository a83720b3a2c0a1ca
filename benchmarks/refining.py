"""Refining on the tasks, on every core; then its model's speed beside a U-Net, on one thread.

Arguments choose among vessels, membranes, fibres and drive, which takes a quarter of an hour.
The models are left in the temporary folder.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import fastest, header, read, row, tasks, timed
from tasks import all_labels_trainer, figures, score, trainer
from torch import nn

import sepviewer as sv

SECONDS = {"vessels": 60, "membranes": 60, "fibres": 120, "drive": 900}


class UNet(nn.Module):
    """Two 3×3 convolutions at each of four levels, with batch normalisation folded away."""

    def __init__(self, channels, widths=(16, 32, 48, 64)):
        super().__init__()

        def pair(inputs, outputs):
            first, second = (nn.Conv2d(n, outputs, 3, padding=1) for n in (inputs, outputs))
            return nn.Sequential(first, nn.ReLU(True), second, nn.ReLU(True))

        self.down = nn.ModuleList(map(pair, (channels, *widths), widths, strict=True))
        steps = zip(widths[:0:-1], widths[-2::-1], strict=True)
        self.grow = nn.ModuleList(nn.ConvTranspose2d(a, b, 3, 2, 1, 1) for a, b in steps)
        self.up = nn.ModuleList(pair(2 * width, width) for width in widths[-2::-1])
        self.out = nn.Conv2d(widths[0], 1, 1)

    def forward(self, maps):
        left = []
        for block in self.down[:-1]:
            left.append(block(maps))
            maps = nn.functional.max_pool2d(left[-1], 2)
        maps = self.down[-1](maps)
        for grow, block in zip(self.grow, self.up, strict=True):
            maps = block(torch.cat([grow(maps).relu_(), left.pop()], 1))
        return self.out(maps).sigmoid()


def beside_unet(model):
    image = read(tasks()["vessels"]["test"][0]["image"])
    pixels = np.pad(np.asarray(image, np.float32)[0, :, 0], [(0, 0), (0, 0), (0, 3)])
    header("U-Net's layout", "Its parameters", "Ours", "Its ms", "Ours", "Ratio")
    torch.set_num_threads(1)
    for name, layout in (
        ("default", torch.contiguous_format),
        ("channels last", torch.channels_last),
    ):
        net = UNet(3).eval().to(memory_format=layout)
        maps = torch.from_numpy(pixels)[None].contiguous(memory_format=layout)
        with torch.inference_mode():
            rivals = (
                lambda n=net, m=maps: n(m),
                lambda: model.predict(image, threads=1, device="cpu"),
            )
            theirs, ours = 1000 * fastest(*rivals)
        counts = sum(w.numel() for w in net.parameters()), model.record.cnn.parameters
        row(name, *counts, f"{theirs:.0f}", f"{ours:.1f}", f"{theirs / ours:.1f}")


if __name__ == "__main__":
    header("Task", "s", "Quick: AUC, F, best F", "Refined", "Kept")
    for name in sys.argv[1:] or SECONDS:
        task = tasks()["vessels" if name == "drive" else name]
        train = all_labels_trainer() if name == "drive" else trainer(task)
        labels = {key: value for key, value in train.keywords.items() if key != "threads"}
        quick = train()
        refine = partial(sv.refine, quick, *train.args, **labels, seconds=SECONDS[name])
        seconds, model = timed(refine)
        model.save(Path(tempfile.gettempdir(), f"refined_{name}.svmodel"))
        scores = (figures(score(each, task["test"])[0]) for each in (quick, model))
        row(name, f"{seconds:.0f}", *scores, "refined" if model.refined else "quick")
        if name == "drive" and model.refined:
            beside_unet(model)
