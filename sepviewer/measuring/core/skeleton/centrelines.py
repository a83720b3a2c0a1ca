"""From thinned objects to pruned networks of branches."""

from collections.abc import Callable, Sequence

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.centrelines import Centrelines
from sepviewer.data.run_length import Runs
from sepviewer.kernels.graphs import connected, trace
from sepviewer.kernels.jit import kernel
from sepviewer.measuring.core.packed_voxels import pack_voxels
from sepviewer.measuring.core.regionprops import Voxel
from sepviewer.measuring.core.skeleton.branch_geometry import smooth_branches
from sepviewer.measuring.core.skeleton.graph import (
    DEPTH,
    RUN,
    SUMS,
    Skeleton,
    add_branches,
    merged_points,
    skeleton_of,
)
from sepviewer.measuring.core.skeleton.short_branches import rod_ends, short_branch_tips, solidity

# What thinning makes of a rough surface, in radii of the thickest branch at the junction: spurs,
# and bridges within one junction. Fibres cross in a plane, but seldom meet in a stack.
_PLANE_ARTEFACTS, _STACK_ARTEFACTS = (1.0, 0.7), (0.7, 0.5)
_PINHOLE = 2 * np.pi
_TIP_SOLIDITY = 0.33
"""A branch's tip stands in the open. The side of a bent or swollen fibre has more around it."""
_PROTRUSION = 1.6
"""How far a branch must reach, in radii of the ball that fits at its junction."""
_BLOB = 1.5
"""An object no more than this many times as long as it is wide has no centreline."""


def centrelines(
    objects: Runs, reserve: Callable[[float], object], voxel: Voxel, shortest_spur: float
) -> Centrelines:
    """Trace objects that have no cavities, and whose runs are sorted by object."""
    packed, sizes = pack_voxels(objects), np.array(voxel[objects.shape[0] == 1 :])
    skeleton = skeleton_of(packed, np.array(voxel), reserve)
    graph = _Graph(skeleton, sizes)
    if len(ends := graph.lost_ends(objects, np.array(voxel))):
        graph = _Graph(add_branches(skeleton, packed, ends, np.array(voxel)), sizes)
    while graph.prune(shortest_spur):
        pass
    owners = objects.values[graph.points[graph.nodes[:, 0], RUN].astype(int)]
    nodes, numbered = np.unique(graph.nodes, return_inverse=True)
    return Centrelines(*graph.curves[:5], owners, numbered, graph.degrees[nodes])


class _Graph:
    """A skeleton as it is pruned, with the branches that it then has."""

    def __init__(self, skeleton: Skeleton, sizes: Array) -> None:
        self.points, self._links, self._sizes = skeleton.points, skeleton.links, sizes
        self._outline, self._owners = skeleton.outline, skeleton.owners.take(skeleton.surface)
        self._retrace()

    def lost_ends(self, objects: Runs, voxel: Array) -> Array:
        """Return the entries of the surface that a branch should lead to, and none does."""
        short_tips, heights = short_branch_tips(
            self._outline, self._owners, self.curves, self._sizes
        )
        if len(short_tips) and objects.shape[0] > 1:
            short_tips = short_tips[
                solidity(objects, self._outline[short_tips], heights, voxel) < _TIP_SOLIDITY
            ]
        if self.degrees.all():
            return short_tips
        volumes = self.points[:, SUMS] * self._sizes.prod() * (self.degrees == 0)
        flat = len(self._sizes) == 2
        diameters = np.sqrt(4 / np.pi * volumes) if flat else np.cbrt(6 / np.pi * volumes)
        return np.append(short_tips, rod_ends(self._outline, self._owners, diameters))

    def prune(self, shortest_spur: float) -> bool:
        """Remove one round of artefacts and short spurs, and say whether there were any."""
        depths, lengths = self.points[:, DEPTH].copy(), self.curves.lengths
        deepest = np.maximum.reduceat(depths.take(self._listed), self._bounds[:-1])
        sizes = lengths, self.curves.mean_radii, deepest, depths
        order = np.argsort(lengths, kind="stable")
        limits = _STACK_ARTEFACTS if len(self._sizes) == 3 else _PLANE_ARTEFACTS
        dropped, bridges = _artefacts(
            order, self.nodes, self.degrees, *sizes, *limits, shortest_spur
        )
        if not (dropped.any() or bridges.any()):
            ends, slack = self.nodes.ravel(), self._sizes.max() / 2
            star = np.append(0, np.cumsum(np.bincount(ends))), np.argsort(ends) // 2
            radii = self.curves.mean_radii + slack, depths + slack
            dropped = _small_loops(order, self.nodes, lengths, *radii, *star)
        if not (dropped.any() or bridges.any()):
            return False
        links = self._links.compress(~(dropped | bridges).take(self._path_of), axis=0)
        if bridges.any():
            merged = connected(len(depths), self._links.compress(bridges.take(self._path_of), 0))
            self.points = merged_points(self.points, merged)
            self._owners, links = merged.take(self._owners), merged.take(links)
        self._links = links
        self._retrace()
        return True

    def _retrace(self) -> None:
        self._bounds, self._listed, self._path_of, self.degrees = trace(
            len(self.points), self._links
        )
        ends = np.column_stack([self._bounds[:-1], self._bounds[1:] - 1])
        self.nodes = self._listed.take(ends)
        paths = self._bounds, self._listed, self.degrees.take(self.nodes)
        self.curves = smooth_branches(self.points, *paths, self._outline, self._owners, self._sizes)


def concatenate(parts: Sequence[Centrelines]) -> Centrelines:
    def column(name: str, *blank: int, kind: type = float, counted: str = "") -> Array:
        arrays = [getattr(part, name)[name == "bounds" :] for part in parts]
        if counted:
            shifts = np.cumsum([0, *(len(getattr(part, counted)) for part in parts)])
            arrays = list(map(np.add, arrays, shifts[:-1], strict=True))
        return np.concatenate([np.zeros(blank or 0, kind), *arrays])

    return Centrelines(
        column("bounds", 1, kind=int, counted="radii"),
        column("positions", 0, 3),
        column("radii"),
        column("lengths"),
        column("mean_radii"),
        column("objects", kind=int),
        column("nodes", 0, 2, kind=int, counted="degrees"),
        column("degrees", kind=int),
    )


@kernel
def _artefacts(
    order: Array,
    nodes: Array,
    degrees: Array,
    lengths: Array,
    radii: Array,
    deepest: Array,
    depths: Array,
    bump: float,
    bridge: float,
    shortest_spur: float,
) -> tuple[Array, Array]:
    """Return the branches to drop, and those so short that their two junctions are one."""
    thickest, left = depths.copy(), degrees.copy()
    for branch in range(len(nodes)):
        for node in nodes[branch]:
            thickest[node] = max(thickest[node], radii[branch])
    dropped, bridges = np.zeros(len(nodes), np.bool_), np.zeros(len(nodes), np.bool_)
    # Shortest first, and never below two at a junction: a forked end keeps its longer prong.
    for branch in order:
        first, last = nodes[branch, 0], nodes[branch, 1]
        inner, outer = (first, last) if degrees[first] > degrees[last] else (last, first)
        length, radius = lengths[branch], max(thickest[first], thickest[last])
        if first == last:
            bridges[branch] = length < _PINHOLE * radius
        elif degrees[inner] == 1:
            dropped[branch] = length + 2 * radii[branch] < 2 * _BLOB * deepest[branch]
        elif degrees[outer] > 1:
            bridges[branch] = length < bridge * radius
        elif left[inner] > 2 and (
            length < max(bump * radius, shortest_spur)
            or length + radii[branch] < _PROTRUSION * depths[inner]
        ):
            dropped[branch] = True
            left[inner] -= 1
    return dropped, bridges


@kernel
def _small_loops(
    order: Array,
    nodes: Array,
    lengths: Array,
    radii: Array,
    depths: Array,
    firsts: Array,
    branches: Array,
) -> Array:
    """Return the longest side of each loop of two or three branches that a pinhole could have made.

    `branches` lists each point's branches, starting at its entry of `firsts`.
    """
    dropped = np.zeros(len(nodes), np.bool_)
    for branch in order:
        first, last = nodes[branch, 0], nodes[branch, 1]
        radius = max(radii[branch], depths[first], depths[last])
        room = _PINHOLE * radius - lengths[branch]
        for second in branches[firsts[first] : firsts[first + 1]]:
            if (
                room <= 0
                or second == branch
                or dropped[second]
                or lengths[second] > lengths[branch]
            ):
                continue
            corner = nodes[second, 0] + nodes[second, 1] - first
            rest = room - lengths[second]
            dropped[branch] |= corner == last and rest > 0
            for third in branches[firsts[corner] : firsts[corner + 1]]:
                closes = nodes[third, 0] + nodes[third, 1] - corner == last and third != branch
                if closes and not dropped[third] and lengths[third] < min(rest, lengths[branch]):
                    dropped[branch] = True
    return dropped
