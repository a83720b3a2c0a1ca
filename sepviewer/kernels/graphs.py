"""Graphs given as (n, 2) links between numbered points."""

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.kernels.jit import kernel


@kernel
def unite(parents: Array, first: Array, second: Array) -> None:
    """Join the sets of each pair. A set's lowest member is its root."""
    for link in range(len(first)):
        a, b = root(parents, first[link]), root(parents, second[link])
        parents[max(a, b)] = min(a, b)


@kernel
def root(parents: Array, point: int) -> int:
    while parents[point] != point:
        parents[point] = parents[parents[point]]
        point = parents[point]
    return point


@kernel
def set_numbers(parents: Array) -> Array:
    """Number the sets of `unite` from 0, in the order of their lowest members."""
    numbers, count = np.empty(len(parents), np.int32), 0
    for point in range(len(parents)):
        numbers[point] = count if parents[point] == point else numbers[parents[point]]
        count += parents[point] == point
    return numbers


@kernel
def closes_cycle(count: int, links: Array) -> Array:
    """Return whether the links before each already join its ends."""
    parents, closing = np.arange(count, dtype=np.int32), np.zeros(len(links), np.bool_)
    for link in range(len(links)):
        a, b = root(parents, links[link, 0]), root(parents, links[link, 1])
        closing[link], parents[a] = a == b, b
    return closing


def connected(count: int, links: Array) -> Array:
    parents = np.arange(count, dtype=np.int32)
    unite(parents, *np.ascontiguousarray(links.T, np.int32))
    return set_numbers(parents)


@kernel
def trace(count: int, links: Array) -> tuple[Array, Array, Array, Array]:
    """Cut a graph into paths that end at tips and junctions, and into plain cycles.

    Returns where each path starts, and then ends, in the list of their points; that list; the
    path of each link; and each point's degree. A cycle's first point is also its last.
    """
    ends = links.ravel()
    firsts = np.zeros(count + 2, np.int32)
    for point in ends:
        firsts[point + 2] += 1
    for point in range(count):
        firsts[point + 2] += firsts[point + 1]
    halves = np.empty(len(ends), np.int32)
    for half, point in enumerate(ends):
        halves[firsts[point + 1]] = half
        firsts[point + 1] += 1

    bounds, points = np.zeros(len(links) + 1, np.int64), np.empty(len(ends), np.int32)
    path_of = np.full(len(links), -1, np.int32)
    paths = listed = 0
    for cycles in (False, True):
        for start in range(len(ends)):
            half, point = start, ends[start]
            if path_of[half // 2] >= 0 or (firsts[point + 1] - firsts[point] == 2) != cycles:
                continue
            points[listed] = point
            listed += 1
            while path_of[half // 2] < 0:
                path_of[half // 2] = paths
                point = points[listed] = ends[half ^ 1]
                listed += 1
                if firsts[point + 1] - firsts[point] == 2:
                    half = halves[firsts[point]] + halves[firsts[point] + 1] - (half ^ 1)
            paths += 1
            bounds[paths] = listed
    return bounds[: paths + 1], points[:listed], path_of, firsts[1:-1] - firsts[:-2]
