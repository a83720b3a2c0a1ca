"""Tracings redrawn as masks: turned, pruned to sparse arbors, and with other thicknesses."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

import sepviewer as sv

Z_STEP = 3.03
VOXEL = np.array([Z_STEP, 1, 1])


class Tracing(NamedTuple):
    """(z, y, x) in pixels, radii, and each point's parent, which comes before it, or -1."""

    points: np.ndarray
    radii: np.ndarray
    parents: np.ndarray

    @classmethod
    def read(cls, path):
        rows = np.loadtxt(path)
        return cls(rows[:, 4:1:-1] * VOXEL, rows[:, 5], np.maximum(rows[:, 6].astype(int) - 1, -1))

    @property
    def children(self):
        return np.bincount(self.parents[self.parents >= 0], minlength=len(self.parents))

    @property
    def forks(self):
        return self.points[self.children + (self.parents >= 0) > 2]

    def pruned(self, share, rng):
        """Only the paths from the root to this share of the tips."""
        tips = np.flatnonzero(self.children == 0)
        kept = np.zeros(len(self.parents), bool)
        kept[rng.choice(tips, max(5, round(share * len(tips))), replace=False)] = True
        for point in range(len(kept) - 1, 0, -1):
            kept[self.parents[point]] |= kept[point]
        parents = np.where(self.parents < 0, -1, (np.cumsum(kept) - 1)[self.parents])
        return Tracing(self.points[kept], self.radii[kept], parents[kept])

    def varied(self, rng):
        """Turned about z, tilted and scaled a little, and perhaps traced on whole slices."""
        turn = Rotation.from_rotvec([rng.uniform(0, 7), 0, 0])
        turn *= Rotation.from_rotvec([0, *rng.normal(0, 0.15, 2)])
        points = turn.apply(self.points) * rng.uniform(0.85, 1.25)
        points += 12 + VOXEL * rng.random(3) - points.min(axis=0)
        if rng.random() < 0.5:
            points[:, 0] = np.rint(points[:, 0] / Z_STEP) * Z_STEP
        radii = self.radii * rng.uniform(0.7, 1.2) * np.exp(rng.normal(0, 0.1, len(points)))
        return Tracing(points, radii, self.parents)

    def drawn(self, shape=None):
        """Balls along every segment, whose radius is at least two pixels, and one slice in z."""
        mask = np.zeros(shape or ((self.points.max(axis=0) + 12) / VOXEL).astype(int), bool)
        rows = np.column_stack([self.points, np.maximum(self.radii, 2)])
        for row, parent in zip(rows, rows[np.maximum(self.parents, 0)], strict=True):
            for *centre, radius in np.linspace(
                row, parent, 2 + int(2 * np.linalg.norm(row - parent))
            ):
                radii = np.maximum(radius, VOXEL)
                low = np.maximum(0, (centre - radii) // VOXEL).astype(int)
                high = np.minimum(mask.shape, (centre + radii) // VOXEL + 2).astype(int)
                box = tuple(map(slice, low, high, strict=True))
                axes = zip(np.ogrid[box], VOXEL, centre, radii, strict=True)
                mask[box] |= sum(((at * step - c) / r) ** 2 for at, step, c, r in axes) <= 1
        return sv.Image.from_array(mask, "ZYX", VOXEL)


def redrawn(tracings, count, seed):
    """Yield `count` variants of each, from sparse to whole."""
    rng = np.random.default_rng(seed)
    for tracing in tracings:
        for share in np.linspace(0.2, 1, count):
            yield tracing.pruned(share, rng).varied(rng)
