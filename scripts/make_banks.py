"""Learn the built-in filter banks in resources/banks.

The 2D bank is learned from pictures that scikit-image ships under CC0, and the 3D bank from
generated stacks.
"""

from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import data, transform

import sepviewer as sv
from sepviewer.kernels.synthetic import neuron

FOLDER = Path(__file__).parents[1] / "resources" / "banks"


def pictures(rng):
    retina = data.retina()[250:1150, 250:1150, 1]
    neurites = [neuron((10, 400, 400), 2.5, rng)[0].mean(axis=0) for _ in range(2)]
    retinas = [transform.rescale(retina, scale, anti_aliasing=True) for scale in (0.3, 0.45, 0.7)]
    return [*retinas, *neurites, data.cell(), data.microaneurysms()]


def stacks(rng):
    neurons = [neuron((96, 160, 160), 1.0, rng)[0] for _ in range(2)]
    bodies = ndimage.gaussian_filter(rng.standard_normal((96, 96, 96)), 6)
    bodies = ndimage.gaussian_filter(1.0 * (bodies > bodies.std()), 1)
    membranes = ndimage.gaussian_gradient_magnitude(bodies, 0.8)
    others = [rng.poisson(10 + 60 * volume / volume.max()) for volume in (bodies, membranes)]
    # Tubes run along z as often as along y and x.
    return [*(np.moveaxis(stack, 0, axis) for stack in neurons for axis in range(3)), *others]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for name, images, count in (("2d", pictures(rng), 64), ("3d", stacks(rng), 42)):
        sv.write_bank(FOLDER / f"{name}.npy", sv.learn_bank(images, count, steps=300))
