"""What SDTDL is compared with. Each classifier maps (train, classes, test) to predictions.

MPCA is from Lu, Plataniotis and Venetsanopoulos 2008, DGTDA and CMDA from Li and Schonfeld 2014.
Each projects every mode, and then takes the nearest neighbour.
"""

import numpy as np
import scipy.linalg
import tensorly as tl
from tensorly.tenalg import mode_dot, multi_mode_dot

from sepviewer.object_classes.core.sdtdl import RIDGE, SMOOTHNESS

SWEEPS = 5


class Undefined(Exception):
    """The method inverts the scatter within classes, which is zero with one example of each."""


def project(tensors, factors, skip=None):
    modes = range(1, tensors.ndim)
    return multi_mode_dot(tensors, factors, modes=modes, skip=skip, transpose=True)


def moment(tensors, mode):
    unfolded = tl.unfold(tensors, mode + 1)
    return unfolded @ unfolded.T


def squared_distances(test, train):
    test, train = tl.unfold(test, 0), tl.unfold(train, 0)
    return (test**2).sum(axis=1)[:, None] - 2 * (test @ train.T) + (train**2).sum(axis=1)


def nearest(train, classes, test, factors=None):
    if factors is not None:
        train, test = project(train, factors), project(test, factors)
    return classes[squared_distances(test, train).argmin(axis=1)]


def even_ranks(shape, features):
    """Ranks as equal as the modes allow, whose product is about `features`."""
    ranks = np.zeros(len(shape), int)
    for done, mode in enumerate(np.argsort(shape)):
        ranks[mode] = np.clip(round(features ** (1 / (len(shape) - done))), 1, shape[mode])
        features /= ranks[mode]
    return ranks


def leading(matrix, rank):
    return np.linalg.svd(matrix)[0][:, :rank]


def energy_ranks(train, share):
    """MPCA's own rule: the ranks that keep this share of the scatter in each mode."""
    centred = train - train.mean(axis=0)
    spectra = (np.linalg.eigvalsh(moment(centred, n))[::-1] for n in range(train.ndim - 1))
    return [np.searchsorted(values.cumsum(), share * values.sum()) + 1 for values in spectra]


def mpca(train, classes, test, ranks):
    """Maximise the total scatter, starting from the truncated full projection."""
    centred = train - train.mean(axis=0)
    factors = [leading(moment(centred, mode), rank) for mode, rank in enumerate(ranks)]
    for _ in range(SWEEPS):
        for mode, rank in enumerate(ranks):
            factors[mode] = leading(moment(project(centred, factors, mode), mode), rank)
    return nearest(train, classes, test, factors)


def deviations(train, classes):
    """Tensors whose moments are the scatters between and within classes."""
    _, labels, counts = np.unique(classes, return_inverse=True, return_counts=True)
    if counts.max() == 1:
        raise Undefined
    means = np.array([train[labels == label].mean(axis=0) for label in range(len(counts))])
    return ((means - train.mean(axis=0)).T * np.sqrt(counts)).T, train - means[labels]


def scatter_ratio(between, within):
    # The pseudo-inverse, because a border that never changes makes the scatter singular.
    return np.linalg.pinv(within, rcond=1e-10, hermitian=True) @ between


def dgtda(train, classes, test, ranks):
    """The singular vectors of B − ζ·W, where ζ is the largest singular value of W⁻¹·B."""
    parts, factors = deviations(train, classes), []
    for mode, rank in enumerate(ranks):
        between, within = (moment(part, mode) for part in parts)
        weight = np.linalg.norm(scatter_ratio(between, within), 2)
        factors.append(leading(between - weight * within, rank))
    return nearest(train, classes, test, factors)


def cmda(train, classes, test, ranks):
    """The singular vectors of W⁻¹·B with the other modes projected, starting from all ones."""
    parts = deviations(train, classes)
    factors = [np.ones(size) for size in zip(train.shape[1:], ranks, strict=True)]
    for _ in range(SWEEPS):
        for mode, rank in enumerate(ranks):
            scatters = (moment(project(part, factors, mode), mode) for part in parts)
            factors[mode] = leading(scatter_ratio(*scatters), rank)
    return nearest(train, classes, test, factors)


class TensorLySDTDL:
    """The slides' steps in TensorLy, with sepviewer's start and ridge.

    To be fair to it, it works in float32 on whole stacks, computes the scatter once, selects by
    partition, finds distances by a matrix product, and classifies in batches that fit the cache.
    """

    def __init__(self, sparsity, scatter, iterations):
        self.sparsity, self.scatter, self.iterations = sparsity, scatter, iterations

    def code(self, tensors, dictionaries):
        flat = tl.unfold(project(tensors, dictionaries), 0)
        sizes, kept = abs(flat), max(1, round(self.sparsity * flat.shape[1]))
        least = np.partition(sizes, -kept, axis=1)[:, -kept, None]
        return (flat * (sizes >= least)).reshape(tensors.shape)

    def fit(self, tensors, classes):
        tensors, self.classes = np.asarray(tensors, np.float32), np.unique(classes)
        groups = [tensors[classes == name] for name in self.classes]
        centred = np.concatenate([group - group.mean(axis=0) for group in groups])
        scatters = [self.scatter * moment(centred, mode) for mode in range(tensors.ndim - 1)]
        self.models = [self.learn(group, scatters) for group in groups]
        return self

    def learn(self, group, scatters):
        dictionaries, energy = [], np.vdot(group, group)
        for mode, length in enumerate(group.shape[1:]):
            steps = np.diff(np.eye(length, dtype=np.float32), axis=0)
            roughness = SMOOTHNESS * energy / length * (steps.T @ steps)
            dictionaries.append(np.linalg.eigh(roughness - moment(group, mode))[1])
        for _ in range(self.iterations):
            codes = self.code(group, dictionaries)
            for mode, old in enumerate(dictionaries):
                rest = multi_mode_dot(codes, dictionaries, modes=range(1, group.ndim), skip=mode)
                rest = tl.unfold(rest, mode + 1)
                ridge = RIDGE * energy / len(old) * np.eye(len(old), dtype=np.float32)
                target = tl.unfold(group, mode + 1) @ rest.T + old @ ridge
                solved = scipy.linalg.solve_sylvester(scatters[mode], rest @ rest.T + ridge, target)
                dictionaries[mode], triangle = tl.qr(solved)
                if mode + 1 < len(dictionaries):
                    codes = mode_dot(codes, triangle, mode + 1)
        return dictionaries, self.code(group, dictionaries)

    def predict(self, tensors, batch=128):
        winners = []
        for start in range(0, len(tensors), batch):
            some = np.asarray(tensors[start : start + batch], np.float32)
            distances = [
                squared_distances(self.code(some, dictionaries), codes).min(axis=1)
                for dictionaries, codes in self.models
            ]
            winners.append(np.argmin(distances, axis=0))
        return self.classes[np.concatenate(winners)]
