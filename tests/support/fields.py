"""Generated fields of an experiment: fluorescent nuclei, monolayers and stained slides."""

import numpy as np
from scipy import ndimage

import sepviewer as sv

SIDE = 320
Y, X = np.indices((SIDE, SIDE))
_STAINS = np.array([[0.65, 0.70, 0.29], [0.27, 0.57, 0.78]])  # haematoxylin and DAB densities


def scattered(count, seed, radius=7):
    """Numbered discs that do not touch."""
    rng, pitch = np.random.default_rng(seed), 4 * radius + 4
    across, labels = SIDE // pitch, np.zeros((SIDE, SIDE), int)
    for number, place in enumerate(rng.permutation(across**2)[:count], 1):
        y, x = (np.array(divmod(place, across)) + 0.5) * pitch + rng.uniform(-6, 6, 2)
        labels[np.hypot(Y - y, X - x) <= radius] = number
    return labels


def photons(light, seed, ground=100):
    rng = np.random.default_rng([seed, 1])
    counts = rng.poisson(ndimage.gaussian_filter(light * 1.0, 1) + ground)
    return (counts + rng.normal(0, 3, counts.shape)).clip(0, 65535).astype(np.uint16)


def nuclei(brightness, seed=0, ground=100):
    """A camera's picture of nuclei of these brightnesses, each ±20 %, and their numbers."""
    labels = scattered(len(brightness), seed)
    each = np.multiply(brightness, np.random.default_rng(seed).uniform(0.8, 1.2, len(brightness)))
    return photons(np.append(0, each)[labels], seed, ground), labels


def monolayer(cover, seed):
    rng = np.random.default_rng(seed)
    coarse, fine = (ndimage.gaussian_filter(rng.normal(size=Y.shape), s) for s in (14, 3))
    mask = coarse < np.quantile(coarse, cover) + (cover == 1)
    return photons(mask * 900 * (1 + 0.1 * fine / fine.std()), seed), mask


def slide(brown, seed, strength=1.0, count=60):
    """An RGB slide, and its classes: 0 for glass, 1 for blue nuclei and 2 for brown ones."""
    rng, labels = np.random.default_rng(seed), scattered(count, seed)
    classes = (labels > 0) * (1 + (labels <= brown))
    amounts = strength * np.append(0, rng.uniform(0.85, 1.15, count))[labels]
    density = ndimage.gaussian_filter(amounts[..., None] * _STAINS[classes - 1], (1, 1, 0))
    pixels = 240 * np.exp(-1.3 * density) + rng.normal(0, 3, density.shape)
    return sv.Image.from_array(pixels.clip(0, 255).astype(np.uint8), "YXC"), classes


def lines_across(classes):
    """Strokes along every thirtieth row, clear of edges: class 0 is painted as 1, and so on."""
    classes = classes.astype(np.uint8)
    clear = ndimage.maximum_filter(classes, 3) == ndimage.minimum_filter(classes, 3)
    return (classes + 1) * (clear & (Y % 30 < 3))


def count(model, image, number=2):
    found = np.asarray(model.segment(image))[:, 0] == number
    counts = [ndimage.label(frame, np.ones((3, 3, 3)))[1] for frame in found]
    return counts if len(counts) > 1 else counts[0]


def found_of(model, image, labels):
    """Which of the numbered objects are mostly marked as class 2."""
    marked = np.asarray(model.segment(image))[0, 0, 0] == 2
    return ndimage.mean(marked, labels, np.arange(1, labels.max() + 1)) > 0.5
