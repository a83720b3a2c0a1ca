"""The geometry of branches. A chain of voxels zigzags, and so overstates a length by a tenth."""

import functools
from typing import NamedTuple

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.kernels.jit import kernel
from sepviewer.measuring.core.skeleton.graph import SUMS

_CENTRING = 1.6
"""In radii."""
_SMOOTHING = (1.1, 0.75)
"""In voxels of the axis whose coordinate is smoothed: for lines and flat bands, and for
tubes, whose points are the middles of many voxels and so less noisy."""
_LEAST_TUBE = 1.3


class BranchPaths(NamedTuple):
    """Smoothed paths, as in `Centrelines`. `places` is where each skeleton point went, or −1."""

    bounds: Array
    positions: Array
    radii: Array
    lengths: Array
    mean_radii: Array
    places: Array


def smooth_branches(
    points: Array,
    bounds: Array,
    listed: Array,
    degrees: Array,
    outline: Array,
    owners: Array,
    sizes: Array,
) -> BranchPaths:
    """Smooth the paths that `trace` found among a skeleton's points.

    `degrees` are those of each path's two ends, and `owners` the points of the surface's voxels.
    """
    own, volumes = _gather(points, bounds, listed, degrees, sizes.prod())
    positions = _centred(own, volumes, bounds, sizes)
    tips, tip_of = _tips(own, positions, volumes, bounds, listed, degrees, len(points), sizes)
    _reach(outline, owners, tip_of, tips)
    ratios = (1.0, *(sizes / sizes.min()).tolist())[-3:]
    taps = tuple(_taps(width * ratio) for width in _SMOOTHING for ratio in ratios)
    *shapes, listed_at = _finish(positions, volumes, bounds, degrees, tips, taps, sizes)
    places = np.full(len(points), -1)
    places.put(listed, listed_at)
    return BranchPaths._make((*shapes, places))


@kernel
def _gather(
    points: Array, bounds: Array, listed: Array, degrees: Array, voxel_size: float
) -> tuple[Array, Array]:
    """Return the middle and the volume of the voxels of each point of each path."""
    positions, volumes = np.empty((len(listed), 3)), np.empty(len(listed))
    for at, point in enumerate(listed):
        volumes[at] = points[point, SUMS] * voxel_size
        for axis in range(3):
            positions[at, axis] = points[point, SUMS + 1 + axis] / points[point, SUMS]
    # Paths share their junction's voxels, and a cycle lists its first point twice.
    for path in range(len(degrees)):
        volumes[bounds[path]] /= degrees[path, 0]
        volumes[bounds[path + 1] - 1] /= degrees[path, 1]
    return positions, volumes


@functools.lru_cache(16)
def _taps(width: float) -> Array:
    """Return a Gaussian, and the Gaussian of what that removes: this does not shrink a bend."""
    width = min(width, 50.0)
    offsets = np.arange(-int(3.5 * width), int(3.5 * width) + 1)
    narrow, wide = (np.exp(-((offsets / width) ** 2) / spread) for spread in (2, 4))
    return 2 * narrow / narrow.sum() - wide / wide.sum()


@kernel
def _distance(positions: Array, a: int, b: int) -> float:
    across = (positions[a, 0] - positions[b, 0]) ** 2 + (positions[a, 1] - positions[b, 1]) ** 2
    return np.sqrt(across + (positions[a, 2] - positions[b, 2]) ** 2)


@kernel
def _radius(volume: float, length: float, caps: float, axes: int) -> float:
    """Return the radius of a tube, or of a band in 2D, of this volume and with this many round
    ends.
    """
    if axes == 2:
        return volume / (length + np.sqrt(length**2 + caps * np.pi * volume / 2) + 1e-30)
    radius = np.sqrt(volume / np.pi / (length + 1e-30))
    if caps:
        radius = min(radius, np.cbrt(1.5 * volume / np.pi / caps))
        for _ in range(6):
            radius = np.sqrt(volume / np.pi / (length + caps * 2 / 3 * radius))
    return radius


@kernel
def _centred(positions: Array, volumes: Array, bounds: Array, sizes: Array) -> Array:
    """Move each point to the middle of the voxels within a radius along its path.

    One point's own voxels are often a wedge on one side of it.
    """
    centred = positions.copy()
    for path in range(len(bounds) - 1):
        first, last = bounds[path], bounds[path + 1] - 1
        volume = 0.0
        for at in range(first, last + 1):
            volume += volumes[at]
        step = 1.2 * sizes.min()
        width = _CENTRING * _radius(volume, step * (last - first), 2, len(sizes)) / step
        for at in range(first + 1, last):
            z = y = x = total = 0.0
            reach = min(int(width), at - first - 1, last - at - 1)
            # Where a path runs across coarse slices, its points are far apart.
            while reach and _distance(positions, at - reach, at + reach) > 2 * step * (width + 1):
                reach -= 1
            for other in range(at - reach, at + reach + 1):
                weight = volumes[other] * (reach + 1 - abs(other - at))
                z, y = z + weight * positions[other, 0], y + weight * positions[other, 1]
                x, total = x + weight * positions[other, 2], total + weight
            centred[at, 0], centred[at, 1], centred[at, 2] = z / total, y / total, x / total
    return centred


@kernel
def _tips(
    own: Array,
    positions: Array,
    volumes: Array,
    bounds: Array,
    points: Array,
    degrees: Array,
    count: int,
    sizes: Array,
) -> tuple[Array, Array]:
    """Return, for each end of each path, its heading, and how far its voxels reach that way.

    Also returns the tip that each point is near, or −1.
    """
    tips, tip_of = np.zeros((2 * len(degrees), 4)), np.full(count, -1, np.int32)
    for path in range(len(degrees)):
        first, last = bounds[path], bounds[path + 1] - 1
        caps = (degrees[path, 0] == 1) + (degrees[path, 1] == 1)
        if not caps:
            continue
        volume = 0.0
        for at in range(first, last + 1):
            volume += volumes[at]
        step = 1.2 * sizes.min()
        radius = _radius(volume, step * (last - first), caps, len(sizes))
        for side, (end, inward) in enumerate(((first, 1), (last, -1))):
            if degrees[path, side] != 1:
                continue
            # The points in the round end have lopsided shares of it, so they are taken as one.
            capped = min(int(radius / sizes.max()), (last - first - 1) // 2)
            for axis in range(3):
                total = weight = 0.0
                for at in range(end, end + inward * (capped + 1), inward):
                    total, weight = total + volumes[at] * own[at, axis], weight + volumes[at]
                for at in range(end, end + inward * (capped + 1), inward):
                    positions[at, axis] = total / weight
        for side, (end, far, inward) in enumerate(((first, last, 1), (last, first, -1))):
            if degrees[path, side] != 1:
                continue
            tip, back = 2 * path + side, end
            while back != far and _distance(positions, end, back) < 1.5 * radius + 2 * sizes.max():
                if tip_of[points[back]] < 0 or 2 * abs(back - end) < last - first:
                    tip_of[points[back]] = tip
                back += inward
            span = max(_distance(positions, end, back), 1e-30)
            for axis in range(3):
                tips[tip, axis] = (positions[end, axis] - positions[back, axis]) / span
            tips[tip, 3] = -np.inf
    return tips, tip_of


@kernel
def _reach(outline: Array, owners: Array, tip_of: Array, tips: Array) -> None:
    for entry, owner in enumerate(owners):
        tip = tip_of[owner]
        if tip >= 0:
            tips[tip, 3] = max(tips[tip, 3], _along(outline, entry, tips, tip))


@kernel
def _finish(
    positions: Array,
    volumes: Array,
    bounds: Array,
    degrees: Array,
    tips: Array,
    taps: tuple[Array, ...],
    sizes: Array,
) -> tuple[Array, ...]:
    count, axes, fine = len(degrees), len(sizes), sizes.min()
    new_bounds, lengths, mean_radii = (
        np.zeros(count + 1, np.int64),
        np.zeros(count),
        np.zeros(count),
    )
    smooth, radii = np.zeros((len(positions), 3)), np.empty(len(positions))
    scratch = np.empty(len(positions) + max([len(weights) for weights in taps]))
    arcs, amounts = np.empty(len(positions)), np.empty(len(positions))
    places = np.empty(len(positions), np.int64)
    for path in range(count):
        first, last = bounds[path], bounds[path + 1] - 1
        volume, caps = 0.0, (degrees[path, 0] == 1) + (degrees[path, 1] == 1)
        for at in range(first, last + 1):
            volume += volumes[at]
        extent, radius = 0.0, 0.0
        for at in range(first, last if caps else first):
            extent += _distance(positions, at, at + 1)
        for tip, end in ((2 * path, first), (2 * path + 1, last)):
            if degrees[path, tip % 2] == 1:
                extent += (
                    max(0.0, tips[tip, 3] - _along(positions, end, tips, tip)) + sizes.min() / 2
                )
        for _ in range(4 if caps else 0):
            radius = _radius(volume, max(0.0, extent - caps * radius), caps, axes)
        if degrees[path, 0] == 1:
            first = _place_tip(positions, first, last, tips, 2 * path, radius, sizes)
        if degrees[path, 1] == 1:
            last = _place_tip(positions, last, first, tips, 2 * path + 1, radius, sizes)
        start, size = new_bounds[path], last + 1 - first
        new_bounds[path + 1] = start + size
        for at in range(bounds[path], bounds[path + 1]):
            places[at] = start + min(max(at, first), last) - first
        thick = axes == 3 and _radius(
            volume, 1.2 * fine * size, caps, axes
        ) > _LEAST_TUBE * np.cbrt(fine**2 * sizes.max())
        for axis in range(3 - axes, 3):
            closed, weights = degrees[path, 0] == 2, taps[axis + 3 * thick]
            _smooth(positions, first, size, axis, weights, closed, scratch, smooth, start)
        arcs[0], amounts[0] = 0, 0
        for at in range(1, size):
            arcs[at] = arcs[at - 1] + _distance(smooth, start + at - 1, start + at)
            amounts[at] = amounts[at - 1] + (volumes[first + at - 1] + volumes[first + at]) / 2
        lengths[path] = max(arcs[size - 1], 1e-6 * sizes.min())
        mean_radii[path] = _radius(volume, max(lengths[path], sizes.min()), caps, axes)
        # The ends are left out of a point's own radius, since they hold caps and junctions.
        reach = len(taps[3 - axes]) // 3
        for at in range(size):
            low, high = max(2, at - reach), min(size - 3, at + reach)
            radii[start + at] = mean_radii[path]
            if high - low > 2 and arcs[high] > arcs[low]:
                section = amounts[high] - amounts[low], arcs[high] - arcs[low]
                radii[start + at] = _radius(section[0], section[1], 0, axes)
    used = new_bounds[-1]
    return new_bounds, smooth[:used], radii[:used], lengths, mean_radii, places


@kernel
def _along(positions: Array, at: int, tips: Array, tip: int) -> float:
    across = positions[at, 0] * tips[tip, 0] + positions[at, 1] * tips[tip, 1]
    return across + positions[at, 2] * tips[tip, 2]


@kernel
def _place_tip(
    positions: Array, end: int, far: int, tips: Array, tip: int, radius: float, sizes: Array
) -> int:
    """Move an end to one radius inside the object's end. Returns the point that now holds it."""
    step, z, y, x = 1 if far > end else -1, tips[tip, 0], tips[tip, 1], tips[tip, 2]

    def along(at: int) -> float:
        return _along(positions, at, tips, tip)

    half_voxel = np.sqrt((z * sizes[0]) ** 2 + (y * sizes[-2]) ** 2 + (x * sizes[-1]) ** 2) / 2
    # The true end lies beyond the last voxel's centre, by less where a cap holds many voxels.
    sliver = (sizes.prod() / (1.5 * len(sizes) * radius ** (len(sizes) / 2 - 0.5))) ** (
        2 / (len(sizes) + 1)
    )
    goal = max(tips[tip, 3] + min(half_voxel, 1.3 * sliver) - radius, along(end) - radius)
    while end + step != far and along(end + step) > goal:
        end += step
    shift = max(goal, along(end + step)) - along(end)
    for axis in range(3):
        positions[end, axis] += shift * tips[tip, axis]
    return end


@kernel
def _smooth(
    positions: Array,
    first: int,
    size: int,
    axis: int,
    taps: Array,
    closed: bool,
    scratch: Array,
    out: Array,
    start: int,
) -> None:
    """Filter a path's departure from its chord, mirrored in its ends so that they stay put."""
    spans, reach = size - 1, len(taps) // 2
    origin = positions[first, axis]
    slope = (positions[first + spans, axis] - origin) / spans
    period = spans if closed else 2 * spans
    phase = -reach % period
    for at in range(size + 2 * reach):
        index, sign = (phase, 1) if phase <= spans else (period - phase, -1)
        scratch[at] = sign * (positions[first + index, axis] - origin - slope * index)
        phase = phase + 1 if phase + 1 < period else 0
    for at in range(size):
        total = origin + slope * at
        for tap in range(len(taps)):
            total += taps[tap] * scratch[at + tap]
        out[start + at, axis] = total
