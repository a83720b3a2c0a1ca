"""Centrelines."""

from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array


@dataclass(frozen=True, eq=False)
class Centrelines:
    """Branches as polylines, laid end to end: branch i has the points `bounds[i]:bounds[i + 1]`.

    Each point has a (z, y, x) position and a radius, in units. Each branch has its object, length
    and mean radius, and a pair of `nodes`; branches that meet share a node, and `degrees` counts
    the branches at each. A plain loop starts and ends at a node of degree 2.
    """

    bounds: Array
    positions: Array
    radii: Array
    lengths: Array
    mean_radii: Array
    objects: Array
    nodes: Array
    degrees: Array

    @property
    def segments(self) -> Array:
        """The first point of each straight piece; the next point is its last."""
        return np.delete(np.arange(len(self.positions)), self.bounds[1:] - 1)

    @property
    def branch_of_point(self) -> Array:
        return np.repeat(np.arange(len(self.lengths)), np.diff(self.bounds))
