"""A thinned object as linked points, each of which owns the voxels nearest to it.

Those voxels place a point more finely than the grid does, and give its radius.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.kernels.graphs import closes_cycle
from sepviewer.kernels.jit import kernel
from sepviewer.measuring.core.packed_voxels import PackedVoxels, position
from sepviewer.measuring.core.skeleton.thinning import thin

RUN, DEPTH, PLACE, SUMS = 0, 1, 2, 5
"""Where a point's row has a run of its object, the radius of the ball that fits there, its
(z, y, x), and the count and summed (z, y, x) of its voxels."""
_BYTES_A_POINT = 450


class Skeleton(NamedTuple):
    """`owners` is each cell's point, or −1. `surface` are the outer cells, at `outline`."""

    points: Array
    links: Array
    owners: Array
    surface: Array
    outline: Array


def skeleton_of(packed: PackedVoxels, voxel: Array, reserve: Callable[[float], object]) -> Skeleton:
    """Thin objects, and link what is left into a graph.

    `reserve` is told the bytes that tracing will take beyond the packed voxels, and may refuse.
    """
    cells, removed, rounds, surface = thin(packed)
    reserve(_BYTES_A_POINT * len(cells))
    sizes = voxel[packed.steps.shape[1] == 3 :]
    points, owners = _share_out(packed, cells, removed, voxel)
    points[:, DEPTH] = (rounds - 0.5) * sizes.max()
    if sizes.max() > 1.2 * sizes.min():
        _limit_depths(packed, cells, points, voxel)
    links = _links(packed, owners, cells)
    # Three voxels that all touch make a triangle, which is no loop: its longest side goes.
    knotted, spans = _junction_links(links, points)
    knotted = knotted[np.argsort(spans, kind="stable")]
    open_ = np.ones(len(links), bool)
    open_[knotted] = ~closes_cycle(len(points), links[knotted])
    links = links.compress(open_, axis=0)
    return Skeleton(points, links, owners, surface, _positions(packed, surface, voxel))


@kernel
def _share_out(
    packed: PackedVoxels, cells: Array, removed: Array, voxel: Array
) -> tuple[Array, Array]:
    run_at, steps = packed.run_at, packed.steps
    rows, owners = steps.shape[1], np.full(len(run_at), -1, np.int32)
    # The last row is where a cell without an owner leads: far away.
    points, middle = np.full((len(cells) + 1, SUMS + 4), 1e100), rows // 2
    for point, cell in enumerate(cells):
        _start(points, point, run_at[cell], *position(packed, cell, voxel))
        owners[cell] = point

    def nearer(
        other: int, here: tuple[float, ...], nearest: int, least: float
    ) -> tuple[int, float]:
        point = owners[np.uint64(other)]
        square = _square_distance(points, point, here[0], here[1], here[2])
        return (point if square < least else nearest), min(square, least)

    # In reverse, so that each voxel has neighbours whose nearest point is known.
    for cell in removed[::-1]:
        run, here = run_at[cell], position(packed, cell, voxel)
        nearest, least = nearer(cell - 1, here, -1, 1e100)
        nearest, least = nearer(cell + 1, here, nearest, least)
        for apart in range(1, middle + 1, 2):
            nearest, least = nearer(cell + steps[run, middle - apart], here, nearest, least)
            nearest, least = nearer(cell + steps[run, middle + apart], here, nearest, least)
        for row in range(rows if nearest < 0 else 0):
            for other in range(cell + steps[run, row] - 1, cell + steps[run, row] + 2):
                nearest, least = nearer(other, here, nearest, least)
        owners[cell] = nearest
        _give(points, nearest, 1.0, *here)
    return points[:-1], owners


@kernel
def _start(points: Array, point: int, run: float, z: float, y: float, x: float) -> None:
    for column, value in enumerate((float(run), 0.0, z, y, x, 1.0, z, y, x)):
        points[point, column] = value


@kernel
def _give(points: Array, point: int, sign: float, z: float, y: float, x: float) -> None:
    for column, amount in enumerate((1.0, z, y, x)):
        points[point, SUMS + column] += sign * amount


@kernel
def _square_distance(points: Array, point: int, z: float, y: float, x: float) -> float:
    across = (points[point, PLACE] - z) ** 2 + (points[point, PLACE + 1] - y) ** 2
    return across + (points[point, PLACE + 2] - x) ** 2


@kernel
def _positions(packed: PackedVoxels, cells: Array, voxel: Array) -> Array:
    positions = np.empty((len(cells), 3))
    for at, cell in enumerate(cells):
        positions[at, 0], positions[at, 1], positions[at, 2] = position(packed, cell, voxel)
    return positions


@kernel
def _limit_depths(packed: PackedVoxels, cells: Array, points: Array, voxel: Array) -> None:
    """Cap the depth of each point.

    Rounds of peeling overstate the depth in a coarse stack; half the shortest chord does not.
    """
    run_at, steps = packed.run_at, packed.steps
    middle = steps.shape[1] // 2
    for point, start in enumerate(cells):
        for axis in range(2, -1 if middle > 1 else 0, -1):
            rows, half = (3, 1, 0)[axis], -voxel[axis] / 2
            for sign in (-1, 1):
                cell = start
                while run_at[cell] >= 0 and half < points[point, DEPTH]:
                    cell += steps[run_at[cell], middle + sign * rows] + sign * (axis == 2)
                    half += voxel[axis] / 2
            points[point, DEPTH] = min(points[point, DEPTH], half)


@kernel
def _links(packed: PackedVoxels, owners: Array, cells: Array) -> Array:
    run_at, steps = packed.run_at, packed.steps
    links, count = np.empty((len(cells) * (3 * steps.shape[1] // 2) + 1, 2), np.int32), 0
    for point, cell in enumerate(cells):
        for row in range(steps.shape[1] // 2 + 1):
            for other in range(
                cell + steps[run_at[cell], row] - 1, cell + steps[run_at[cell], row] + 2
            ):
                owner = owners[other]
                links[count, 0], links[count, 1] = owner, point
                count += (owner >= 0) & (owner < point) & (cells[owner] == other)
    return links[:count]


@kernel
def _junction_links(links: Array, points: Array) -> tuple[Array, Array]:
    """Return the links between junctions, and their squared lengths."""
    degrees = np.zeros(len(points), np.int32)
    for point in links.ravel():
        degrees[point] += 1
    knotted, spans, count = np.empty(len(links), np.int64), np.empty(len(links)), 0
    for link in range(len(links)):
        a, b = links[link, 0], links[link, 1]
        if degrees[a] > 2 and degrees[b] > 2:
            z, y, x = points[b, PLACE], points[b, PLACE + 1], points[b, PLACE + 2]
            knotted[count], spans[count] = link, _square_distance(points, a, z, y, x)
            count += 1
    return knotted[:count], spans[:count]


def add_branches(skeleton: Skeleton, packed: PackedVoxels, ends: Array, voxel: Array) -> Skeleton:
    """Add a straight branch to each of these entries of `surface`, from the point that owns it."""
    points, links, owners, surface, outline = skeleton
    cells = surface[ends]
    lengths = np.linalg.norm(outline[ends] - points[owners[cells], PLACE:SUMS], axis=1)
    counts = np.ceil(lengths / voxel[packed.steps.shape[1] == 3 :].max()).astype(np.int64)
    more = np.concatenate([points, np.empty((counts.sum(), points.shape[1]))])
    added = _graft(packed, more, len(points), owners, cells, counts, voxel)
    links = np.concatenate([links, added])
    return Skeleton(more[: len(points) + len(added)], links, owners, surface, outline)


@kernel
def _graft(
    packed: PackedVoxels,
    points: Array,
    old: int,
    owners: Array,
    ends: Array,
    counts: Array,
    voxel: Array,
) -> Array:
    run_at, steps = packed.run_at, packed.steps
    links, queue = np.empty((len(points) - old, 2), np.int32), np.empty(len(owners), np.int32)
    first = old
    for end, count in zip(ends, counts):  # noqa: B905 (numba has no `strict`)
        base = owners[end]
        if base >= old or not count:  # an earlier branch already leads there
            continue
        z0, y0, x0 = points[base, PLACE], points[base, PLACE + 1], points[base, PLACE + 2]
        z, y, x = position(packed, end, voxel)
        dz, dy, dx = (z - z0) / count, (y - y0) / count, (x - x0) / count
        for n in range(1, count + 1):
            _start(points, first + n - 1, points[base, RUN], z0 + n * dz, y0 + n * dy, x0 + n * dx)
            _give(points, first + n - 1, -0.99, z0 + n * dz, y0 + n * dy, x0 + n * dx)
            links[first - old + n - 1, 0] = base if n == 1 else first + n - 2
            links[first - old + n - 1, 1] = first + n - 1
        # The new points take over the voxels that are nearer to them, outwards from the end.
        queue[0], head, tail = end, 0, 1
        while head < tail:
            cell, head = queue[head], head + 1
            for row in range(steps.shape[1]):
                for other in range(
                    cell + steps[run_at[cell], row] - 1, cell + steps[run_at[cell], row] + 2
                ):
                    owner = owners[other]
                    if owner < 0 or owner >= first:
                        continue
                    z, y, x = position(packed, other, voxel)
                    along = ((z - z0) * dz + (y - y0) * dy + (x - x0) * dx) / (
                        dz**2 + dy**2 + dx**2
                    )
                    point = first + min(max(int(along + 0.5), 1), count) - 1
                    if _square_distance(points, point, z, y, x) < _square_distance(
                        points, owner, z, y, x
                    ):
                        _give(points, owner, -1.0, z, y, x)
                        _give(points, point, 1.0, z, y, x)
                        owners[other], queue[tail] = point, other
                        tail += tail < len(queue) - 1
        first += count
    return links[: first - old]


@kernel
def merged_points(points: Array, groups: Array) -> Array:
    """Return one point for each of `groups`, which are numbered in the order of their first
    members.
    """
    merged, count = np.empty_like(points), 0
    for point, group in enumerate(groups):
        for column in range(points.shape[1]):
            if group == count:
                merged[group, column] = points[point, column]
            elif column >= SUMS:
                merged[group, column] += points[point, column]
        merged[group, DEPTH] = max(merged[group, DEPTH], points[point, DEPTH])
        count += group == count
    return merged[:count]
