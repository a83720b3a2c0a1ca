"""Weighting object crops and shape features by a Fisher-like ratio, before SDTDL."""

import numpy as np
import scipy

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.object_classes import MICROMETRES, PIXELS, SHAPE, ObjectCrops
from sepviewer.object_classes.core.aligned_crops import posed

# How much two objects of one class are expected to differ, before any example says: as mean
# squares for the outline and a channel's pattern, and in the logarithms of the figures.
_OUTLINE, _PATTERN, _SIZE, _FORM, _BRIGHTNESS = 0.004, 0.1, 0.25**2, 0.15**2, 0.35**2
_PRIOR_WEIGHT = 2.0
_LEAST_RELEVANCE = 0.15
_MOST_COMPARED = 60
_OUTLINE_EMPHASIS = 1.7


class FeatureWeighting:
    """A tensor has the weighted planes of a crop, and one more that holds its figures."""

    def __init__(self, examples: ObjectCrops, labels: Array, calibrated: bool) -> None:
        self._size = MICROMETRES if calibrated else PIXELS
        brightness = abs(np.nan_to_num(examples.figures[:, SHAPE.stop :]))
        self._floors = 0.01 * brightness.mean(axis=0) + 1e-300
        chosen = np.random.default_rng(0).permutation(len(labels))[:_MOST_COMPARED]
        examples, labels = examples[chosen], labels[chosen]
        figures, cells = self._figures(examples), examples.pictures[0, 0].size
        self._middle = figures.mean(axis=0)
        gaps = np.concatenate(
            [_plane_gaps(examples.pictures) / cells, np.square(figures - figures[:, None])], axis=2
        )
        count = examples.channels
        priors = [_OUTLINE, *[_PATTERN] * count, _SIZE, *[_FORM] * 3, *[_BRIGHTNESS] * 2 * count]
        weights = np.sqrt(_weights(gaps, labels, np.array(priors)))
        weights[0] *= _OUTLINE_EMPHASIS
        self._planes = (weights[: 1 + count] / np.sqrt(cells)).astype(np.float32)
        # Each figure scales a smooth pattern of its own, which a sparse code keeps whole.
        shape = examples.pictures.shape[2:]
        lowest = np.argsort(np.indices(shape).sum(axis=0), axis=None, kind="stable")
        spectra = np.zeros((figures.shape[1], cells))
        spectra[np.arange(len(spectra)), lowest[: len(spectra)]] = weights[1 + count :]
        patterns = scipy.fft.idctn(spectra.reshape(-1, *shape), axes=(1, 2, 3), norm="ortho")
        self._patterns = patterns.reshape(len(spectra), -1).astype(np.float32)

    def tensors(self, crops: ObjectCrops, poses: int = 1) -> Floats:
        """Return the weighted crops as (objects, poses, planes, …), without the z axis of flat
        pictures.
        """
        pictures = crops.pictures[:, None] if poses == 1 else posed(crops.pictures, poses)
        count, poses, planes, *shape = pictures.shape
        tensors = np.empty((count, poses, planes + 1, *shape), np.float32)
        np.multiply(pictures, self._planes[:, None, None, None], out=tensors[:, :, :-1])
        figures = (self._figures(crops) - self._middle).astype(np.float32)
        tensors[:, :, -1] = (figures @ self._patterns).reshape(count, 1, *shape)
        return tensors[:, :, :, 0] if shape[0] == 1 else tensors

    def _figures(self, crops: ObjectCrops) -> Array:
        figures = crops.figures
        brightness = np.arcsinh(np.nan_to_num(figures[:, SHAPE.stop :]) / self._floors)
        return np.column_stack(
            [np.log(figures[:, self._size]), np.log(figures[:, SHAPE]), brightness]
        )


def _plane_gaps(pictures: Floats) -> Array:
    """Return, as (n, n, planes), the squared distance between two pictures' planes, each at its
    best pose.
    """
    count, planes = pictures.shape[:2]
    own = pictures.reshape(count, planes, -1).swapaxes(0, 1)
    turned = np.moveaxis(posed(pictures, 64), 2, 0).reshape(planes, -1, own.shape[2])
    gaps = (
        np.square(own).sum(2)[..., None] + np.square(turned).sum(2)[:, None] - 2 * own @ turned.mT
    )
    return np.moveaxis(gaps.reshape(planes, count, count, -1).min(axis=3), 0, 2).clip(0)


def _weights(gaps: Array, labels: Array, priors: Array) -> Array:
    """Return the inverse of each trait's spread within classes, less if classes differ little in
    it.
    """
    alike = labels == labels[:, None]
    between = gaps[~alike].mean(axis=0) if not alike.all() else priors
    np.fill_diagonal(alike, False)
    freedom = len(labels) - len(np.unique(labels))
    seen = gaps[alike].mean(axis=0) if freedom else priors
    # A geometric mean, so that the examples can overrule a prior that is far off.
    trust = freedom / (freedom + _PRIOR_WEIGHT)
    within = np.maximum(seen, 0.01 * priors) ** trust * priors ** (1 - trust)
    return np.maximum(1 - within / (between + 1e-30), _LEAST_RELEVANCE) ** 3 / within
