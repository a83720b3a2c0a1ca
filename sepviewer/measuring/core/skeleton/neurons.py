"""Centrelines as neurons: rooted trees, and Sholl's counts."""

import numpy as np
import scipy

from sepviewer.data.arrays import Array
from sepviewer.data.centrelines import Centrelines
from sepviewer.kernels.graphs import closes_cycle, connected


def thickest_point(lines: Centrelines) -> Array:
    """Return the thickest point of the longest network, which in a neuron is the cell body."""
    if not len(lines.lengths):
        return np.zeros(3)
    longest = lines.objects == np.bincount(lines.objects, lines.lengths).argmax()
    return lines.positions[np.argmax(lines.radii * longest[lines.branch_of_point])]


def sholl(lines: Centrelines, distances: Array, radii: Array) -> Array:
    """Count the pieces that cross each radius, given each point's distance from the centre."""
    ends = distances[lines.segments], distances[lines.segments + 1]
    near, far = np.sort(np.minimum(*ends)), np.sort(np.maximum(*ends))
    return np.searchsorted(near, radii) - np.searchsorted(far, radii)


def swc_trees(lines: Centrelines) -> tuple[Array, Array, Array]:
    """Return positions, radii and each point's parent, or −1. Parents come before their children.

    Each tree's root is its thickest point. A loop ends in a copy of the point that it returns to.
    """
    count, ends = len(lines.radii), np.column_stack([lines.bounds[:-1], lines.bounds[1:] - 1])
    at_node = np.empty(len(lines.degrees), np.int64)
    at_node[lines.nodes[:, 1]] = ends[:, 1]
    at_node[lines.nodes[:, 0]] = ends[:, 0]
    same = np.arange(count)
    same[ends] = at_node[lines.nodes]
    links = same[np.column_stack([lines.segments, lines.segments + 1])].astype(np.int32)
    closing = closes_cycle(count, links)
    source = np.concatenate([np.arange(count), links[closing, 1]])
    links[closing, 1] = np.arange(count, len(source))

    trees, used = connected(len(source), links), np.unique(links)
    by_radius = used[np.argsort(-lines.radii[source[used]], kind="stable")]
    roots = by_radius[np.unique(trees[by_radius], return_index=True)[1]]
    top = len(source)  # one point above all the roots, so that one search orders every tree
    links = np.concatenate([links, np.column_stack([np.full(len(roots), top), roots])])
    graph = scipy.sparse.csr_array((np.ones(len(links)), tuple(links.T)), (top + 1, top + 1))
    order, parents = scipy.sparse.csgraph.breadth_first_order(graph, top, directed=False)
    order = order[1:][np.argsort(trees[order[1:]], kind="stable")]
    rank = np.full(top + 1, -1)
    rank[order] = np.arange(len(order))
    return lines.positions[source[order]], lines.radii[source[order]], rank[parents[order]]
