"""Curves of known length, drawn as tubes on a grid."""

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation


def curve(kind, rng, flat=False, length=150):
    """Points a tenth of a unit apart along a line, an arc or a helix, at a random angle."""
    along = np.linspace(0, length, 10 * length + 1)
    bend, rise = rng.uniform(0.2, 0.5) * length, 0
    if kind == "helix":
        bend, rise = rng.uniform(12, 25), rng.uniform(0.3, 0.7)
    turn = along * np.sqrt(1 - rise**2) / bend
    points = np.column_stack([along * rise, bend * np.sin(turn), bend * np.cos(turn)])
    if kind == "line":
        points = np.outer(along, (0, 0, 1))
    if flat:
        return Rotation.from_rotvec([rng.uniform(0, 2 * np.pi), 0, 0]).apply(points)
    return Rotation.random(random_state=rng).apply(points)


def tube(points, radius, spacing, rng):
    """The ZYX mask of voxels within `radius` of the points, and of those that they pass nearest."""
    flat = np.ptp(points[:, 0]) == 0
    margin = (radius + np.multiply(spacing, 2 + rng.random(3))) * (not flat, 1, 1)
    points = points - points.min(axis=0) + margin
    mask = np.zeros(np.rint((points.max(axis=0) + margin) / spacing).astype(int) + 1, bool)
    centres = np.unique(np.rint(points / spacing).astype(int), axis=0)
    reach = np.ceil(radius / np.array(spacing) + 1).astype(int) * (not flat, 1, 1)
    near = np.zeros_like(mask)
    for low, high in zip(np.maximum(centres - reach, 0), centres + reach + 1, strict=True):
        near[tuple(map(slice, low, high, strict=True))] = True
    mask[near] = cKDTree(points).query(np.argwhere(near) * spacing)[0] <= radius
    mask[tuple(centres.T)] = True
    return mask
