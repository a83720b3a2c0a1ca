"""Make the retina sample's strokes. They are model-labelled: a ridge filter places them."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data, filters, morphology

from sepviewer.kernels.synthetic import paint_strokes

if __name__ == "__main__":
    retina = data.retina()
    ridges = filters.sato(retina[..., 1] / 255, sigmas=(2, 3, 5))
    field = ndimage.binary_erosion(retina[..., 0] > 40, iterations=25)
    vessels = field & filters.apply_hysteresis_threshold(ridges, 0.008, 0.02)
    vessels = morphology.remove_small_objects(vessels, max_size=400)
    background = ~ndimage.binary_dilation(vessels, iterations=2) & ((ridges < 0.006) | ~field)
    classes = (background + 2 * vessels).astype(np.uint8)
    strokes = paint_strokes(classes[None], [0], 60, np.random.default_rng(0))[0]
    # The rim of the photograph looks like a vessel, so a user would paint across it.
    for angle in np.linspace(0.3, 2 * np.pi + 0.3, 8, endpoint=False):
        y, x = (705 + np.outer([np.sin(angle), np.cos(angle)], np.arange(682, 725))).astype(int)
        rim = np.zeros(strokes.shape, bool)
        rim[y.clip(0, 1410), x.clip(0, 1410)] = True
        strokes[ndimage.binary_dilation(rim)] = 1
    folder = Path(__file__).parents[1] / "resources" / "samples"
    Image.fromarray(strokes).save(folder / "retina_strokes.png", optimize=True)
