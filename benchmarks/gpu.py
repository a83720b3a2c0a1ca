"""Segmenting and refining on a GPU, beside all the CPU's cores. Needs torch and a GPU."""

import argparse
from functools import partial

import numpy as np
from common import fastest, header, row, timed
from scipy import ndimage

import sepviewer as sv

SHAPES = {
    "4096²": (1, 4096, 4096),
    "1942×9973": (1, 1942, 9973),
    "16384²": (1, 16384, 16384),
    "128×1024²": (128, 1024, 1024),
    "45×1201×1433": (45, 1201, 1433),
}


def blobs(shape):
    """Return a noisy image of blobs, and its classes."""
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 3, mode="wrap")
    truth = field > field.std()
    return rng.poisson(20 + 40 * ndimage.gaussian_filter(truth * 1.0, 1)).astype("u2"), truth


def trained(volumetric):
    pixels, truth = blobs((32, 128, 128) if volumetric else (1, 512, 512))
    strokes = np.zeros(pixels.shape, "u1")
    strokes[::16, ::24] = 1 + truth[::16, ::24]
    return sv.train([pixels], [strokes]), pixels, strokes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device
    models = {}
    header("Refining, 100 steps", "CPU, s", "GPU, s")
    for volumetric in (False, True):
        model, pixels, strokes = models[volumetric] = trained(volumetric)
        refine = partial(sv.refine, model, [pixels], [strokes])
        times = []
        for name in ("cpu", device):
            refine(steps=2, device=name)
            times.append(timed(partial(refine, steps=100, device=name))[0])
        row("3D" if volumetric else "2D", *(f"{seconds:.1f}" for seconds in times))
    header("Image", "CPU, Mvoxel/s", "GPU, Mvoxel/s", "Largest difference in probability")
    for name, shape in SHAPES.items():
        model, pixels, _ = models[shape[0] > 1]
        image = np.pad(
            pixels, [(0, n - m) for n, m in zip(shape, pixels.shape, strict=True)], "wrap"
        )
        ways = [partial(model.segment, image, device=way) for way in ("cpu", device)]
        rates = image.size / 1e6 / fastest(*ways, rounds=2)
        part = image[:40, :700, :900]
        chances = [np.asarray(model.predict(part, device=way)) for way in ("cpu", device)]
        row(name, *(f"{rate:.0f}" for rate in rates), f"{abs(np.subtract(*chances)).max():.1e}")
