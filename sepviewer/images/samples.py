"""The samples of the first screen, each with strokes ready."""

from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.image import Image, PixelClass
from sepviewer.data.strokes import Strokes
from sepviewer.images.files import read_image
from sepviewer.images.labels import as_strokes
from sepviewer.io.resources import resource
from sepviewer.kernels.synthetic import neuron, paint_strokes


@dataclass(frozen=True, eq=False)
class Sample:
    image: Image
    strokes: Strokes
    classes: tuple[PixelClass, ...]
    truth: Array | None = None


def retina_sample() -> Sample:
    """Load scikit-image's retina (Mikael Häggström, CC0); the strokes come from a ridge filter."""
    from skimage import data

    image = Image.from_array(data.retina(), "YXC", name="Retina (sample)")
    strokes = as_strokes(read_image(resource("samples/retina_strokes.png")), image)
    return Sample(image, strokes, (PixelClass(2, "Vessel", "#f0f921"),))


def neuron_sample() -> Sample:
    """Return a generated stack, whose truth is known."""
    rng = np.random.default_rng(3)
    pixels, truth = neuron((25, 384, 384), 2.5, rng)
    image = Image.from_array(pixels, "ZYX", (1.0, 0.4, 0.4), name="Neuron (sample)")
    strokes = as_strokes(paint_strokes(truth + 1, (9, 12, 15), 14, rng), image)
    return Sample(image, strokes, (PixelClass(2, "Neuron", "#e69f00"),), truth)


SAMPLES = {"Retina (sample)": retina_sample, "Neuron (sample)": neuron_sample}
