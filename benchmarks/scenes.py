"""Generated 2D scenes with three or more classes, so that the defaults are not only for lines.

Each returns an image and its class numbers, with 1 for background.
"""

import numpy as np
from scipy import ndimage
from skimage import data


def smooth_noise(rng, shape, sigma):
    field = ndimage.gaussian_filter(rng.standard_normal(shape), sigma)
    return field / field.std()


def ellipses(rng, size, count, radii):
    """Numbered ellipses, later ones lying on top."""
    y, x = np.indices((size, size))
    objects = np.zeros((size, size), int)
    for number in range(1, count + 1):
        dy, dx = y - rng.uniform(0, size), x - rng.uniform(0, size)
        angle, (a, b) = rng.uniform(0, np.pi), rng.uniform(*radii, 2)
        u, v = dy * np.cos(angle) + dx * np.sin(angle), dx * np.cos(angle) - dy * np.sin(angle)
        objects[(u / a) ** 2 + (v / b) ** 2 < 1] = number
    return objects


def photographed(rng, photons, blur=1.2):
    uneven = np.exp(0.15 * smooth_noise(rng, photons.shape, 60))
    counts = rng.poisson(ndimage.gaussian_filter(photons, blur) * uneven * rng.uniform(0.7, 1.4))
    return (100 + 4 * counts + rng.normal(0, 3, counts.shape)).astype(np.uint16)


def nuclei(rng, size=384):
    """Background, cytoplasm and grainy nuclei of varying brightness."""
    cores = ellipses(rng, size, 14, (9, 17))
    reach = ndimage.distance_transform_edt(cores == 0) + 4 * smooth_noise(rng, cores.shape, 10)
    classes = np.where(cores > 0, 3, np.where(reach < 16, 2, 1))
    level = rng.uniform(22, 50, cores.max() + 1)[cores]
    grain = np.exp(0.25 * smooth_noise(rng, cores.shape, 1.5))
    return photographed(rng, np.choose(classes - 1, [4, 11 * grain, level * grain])), classes


def spots(rng, size=384):
    """Faint small spots and larger vesicles on a patchy background."""
    small, large = ellipses(rng, size, 120, (2, 3)), ellipses(rng, size, 25, (4.5, 7))
    classes = np.where(large > 0, 3, np.where(small > 0, 2, 1))
    haze = 10 * np.exp(0.4 * smooth_noise(rng, classes.shape, 14))
    signal = rng.uniform(12, 35, 121)[np.where(large > 0, large, small)] * (classes > 1)
    return photographed(rng, haze + signal, 1.0), classes


def cells(rng, size=512):
    """Whole cells, far wider than the default filters, with bright rims and dark interiors."""
    bodies = ellipses(rng, size, 7, (40, 65))
    depth = ndimage.distance_transform_edt(bodies > 0)
    classes = np.where(bodies == 0, 1, np.where(depth < 7, 3, 2))
    grain = np.exp(0.3 * smooth_noise(rng, bodies.shape, 4))
    return photographed(rng, np.choose(classes - 1, [5, 6.5 * grain, 12 * grain]), 2.0), classes


def _mosaic(rng, textures, size):
    fields = [smooth_noise(rng, (size, size), 40) for _ in textures]
    classes = np.argmax(fields, axis=0)
    levelled = [(texture - texture.mean()) / texture.std() for texture in textures]
    return (128 + 30 * np.choose(classes, levelled)).clip(0, 255).astype(np.uint8), classes + 1


def textures(rng, size=384):
    """Brick, grass and gravel (CC0, from scikit-image), of equal mean and contrast."""
    photos = (data.brick(), data.grass(), data.gravel())
    crops = [np.roll(p, rng.integers(512, size=2), (0, 1))[:size, :size] for p in photos]
    return _mosaic(rng, [crop.astype(float) for crop in crops], size)


def grain(rng, size=384):
    """Fine noise, coarse noise, and two fibrous textures that differ only in direction."""
    sigmas = (0.8, 2.0, (0.8, 4.0), (4.0, 0.8))
    return _mosaic(rng, [smooth_noise(rng, (size, size), sigma) for sigma in sigmas], size)


SCENES = {scene.__name__: scene for scene in (nuclei, spots, cells, textures, grain)}
