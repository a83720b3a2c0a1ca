"""Generated test images."""

import numpy as np
from scipy import ndimage

from sepviewer.kernels.synthetic import paint_strokes


def discs(shape=(97, 131), seed=0, count=12, radius=7):
    """Bright discs on a noisy background as uint8, and their boolean truth."""
    rng = np.random.default_rng(seed)
    centres = np.ones(shape, bool)
    centres[tuple(rng.integers(shape, size=(count, len(shape))).T)] = False
    truth = ndimage.distance_transform_edt(centres) <= radius
    pixels = 30 + 140 * ndimage.gaussian_filter(truth * 1.0, 1) + rng.normal(0, 6, shape)
    return pixels.clip(0, 255).astype(np.uint8), truth


def sparse_strokes(truth, seed=0):
    """Class 1 on the background and class 2 on the structure, on at most three slices."""
    stack = truth.reshape(-1, *truth.shape[-2:])
    planes = np.argsort(-stack.sum(axis=(1, 2)))[:3]
    return paint_strokes(stack + 1, planes, 12, np.random.default_rng(seed)).reshape(truth.shape)


def f_measure(found, truth):
    found = np.squeeze(found)
    return 2 * np.sum(found & truth) / (found.sum() + truth.sum())


def pixels_of(image):
    return np.squeeze(np.asarray(image))


class Virtual:
    """A huge ZYX array that repeats a small one, and fails if much of it is read at once."""

    def __init__(self, pattern, shape, most=2**23):
        self.pattern, self.shape, self.dtype = pattern, shape, pattern.dtype
        self.most, self.read = most, 0

    def __getitem__(self, key):
        indices = [np.arange(size)[part] for part, size in zip(key, self.shape, strict=True)]
        count = np.prod([len(axis) for axis in indices], dtype=np.int64)
        assert count <= self.most, f"{count} voxels were read at once"
        self.read += count
        wrapped = (axis % size for axis, size in zip(indices, self.pattern.shape, strict=True))
        return self.pattern[np.ix_(*wrapped)]

    def __array__(self, *args, **kwargs):
        raise AssertionError("the array was read whole")
