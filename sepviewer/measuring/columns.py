"""The columns of the tables. Each name ends in its unit, so a column never mixes two."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.centrelines import Centrelines
from sepviewer.data.image import Image
from sepviewer.data.measuring import Calibration
from sepviewer.measuring.core import regionprops
from sepviewer.measuring.labelling import ClassObjects, FrameObjects

Columns = dict[str, Array]


def shape_columns(group: ClassObjects, moments: regionprops.Moments, scale: Calibration) -> Columns:
    (voxel, unit, flat), size = scale, moments.voxels * scale.voxel_size
    radius = np.sqrt(size / np.pi) if flat else np.cbrt(0.75 * size / np.pi)
    least_surface = size * (3 - flat) / radius
    surface = regionprops.surfaces(group.objects, voxel)
    axes = regionprops.principal_lengths(moments.spreads, voxel, flat)
    return {
        scale.size_column: size,
        f"diameter_{unit}": 2 * radius,
        f"major_axis_{unit}": axes[:, -1],
        f"minor_axis_{unit}": axes[:, 0],
        "elongation": axes[:, -1] / axes[:, 0],
        f"perimeter_{unit}" if flat else f"surface_{unit}2": surface,
        "circularity" if flat else "sphericity": np.minimum(1, least_surface / surface)
        ** (1 + flat),
        **{f"centroid_{a}_{unit}": moments.centres[:, "zyx".index(a)] for a in "xyz"[: 3 - flat]},
        "on_border": group.on_border,
    }


def intensity_columns(statistics: dict[str, Array], image: Image) -> Columns:
    names = image.channel_names
    if len(set(names)) < image.channels:
        names = tuple(f"ch{channel + 1}" for channel in range(image.channels))
    return {
        f"{kind}_intensity_{name}": values[channel]
        for channel, name in enumerate(names)
        for kind, values in statistics.items()
    }


def network_columns(lines: Centrelines, count: int, unit: str) -> Columns:
    def total(objects: Array, amounts: Array | None = None) -> Array:
        return np.bincount(objects, amounts, count + 1)[1:]

    at_node = np.zeros(len(lines.degrees), np.int64)
    at_node[lines.nodes] = lines.objects[:, None]
    length = total(lines.objects, lines.lengths).astype(float)
    return {
        f"length_{unit}": length,
        "branches": total(lines.objects),
        "branch_points": total(at_node[lines.degrees > 2]),
        "tips": total(at_node[lines.degrees == 1]),
        f"radius_{unit}": _ratio(total(lines.objects, lines.lengths * lines.mean_radii), length),
    }


def branch_columns(lines: Centrelines, scale: Calibration) -> Columns:
    ends = {
        "start": lines.positions[lines.bounds[:-1]],
        "end": lines.positions[lines.bounds[1:] - 1],
    }
    loop = lines.nodes[:, 0] == lines.nodes[:, 1]
    chords = np.sqrt(np.square(ends["end"] - ends["start"]).sum(axis=1)) * ~loop
    kinds = np.array(["inner", "terminal", "isolated", "loop"], object)
    return {
        "kind": kinds[np.where(loop, 3, (lines.degrees[lines.nodes] == 1).sum(axis=1))],
        f"length_{scale.unit}": lines.lengths,
        f"radius_{scale.unit}": lines.mean_radii,
        "tortuosity": np.maximum(1, _ratio(lines.lengths, chords)),
        **{
            f"{end}_{axis}_{scale.unit}": points[:, "zyx".index(axis)]
            for end, points in ends.items()
            for axis in "xyz"[: 3 - scale.flat]
        },
    }


def nesting_columns(
    frame_objects: FrameObjects, moments: Sequence[regionprops.Moments]
) -> list[Columns]:
    """Return, for each class, the object that each lies in, or 0, and how many of each class lie in
    it.

    An object lies in a wider one that half of its surface touches or is covered by; in the
    narrowest, if there are several.
    """
    spreads = np.concatenate([[0], *(np.trace(m.spreads, axis1=1, axis2=2) for m in moments)])
    parents = []
    for group in frame_objects.classes:
        others = [other for other in frame_objects.classes if other is not group]
        own = spreads[1 + group.id_offset :][: group.objects.count]
        parent, narrowest = np.zeros(len(own), np.int64), np.full(len(own), np.inf)
        touched = regionprops.containers(group.objects, [other.objects for other in others])
        for other, (best, share) in zip(others, touched, strict=True):
            spread = spreads[best + other.id_offset]
            inside = (share >= 0.5) & (spread > own) & (spread < narrowest)
            parent[inside], narrowest[inside] = best[inside] + other.id_offset, spread[inside]
        parents.append(parent)
    held = Counter[str]()
    for group, parent in zip(frame_objects.classes, parents, strict=True):
        held[f"holds_{group.name}"] += np.bincount(parent, minlength=frame_objects.count + 1)[1:]  # type: ignore[assignment]
    return [
        {
            "inside_object": parent,
            **{name: np.asarray(n)[group.id_offset :][: len(parent)] for name, n in held.items()},
        }
        for group, parent in zip(frame_objects.classes, parents, strict=True)
    ]


def summary_columns(
    objects: Columns, frame_objects: FrameObjects, scale: Calibration, kinds: Sequence[str]
) -> Columns:
    sizes, length = objects[scale.size_column], f"length_{scale.unit}"
    voxels = (
        math.prod(frame_objects.shape)
        if frame_objects.region is None
        else frame_objects.region.lengths.sum()
    )
    row = {
        "count": len(sizes),
        **{f"count_{kind}": np.sum(objects["object_class"] == kind) for kind in kinds},
        scale.size_column: sizes.sum(),
        f"mean_{scale.size_column}": _ratio(sizes.sum(), len(sizes)),
        f"measured_{scale.size_column}": voxels * scale.voxel_size,
        "fraction": _ratio(sizes.sum(), voxels * scale.voxel_size),
    }
    if length in objects:
        row |= {name: objects[name].sum() for name in (length, "branches", "branch_points", "tips")}
        radius = f"radius_{scale.unit}"
        row[radius] = _ratio(np.nansum(objects[radius] * objects[length]), row[length])
    return {name: np.array([value]) for name, value in row.items()}


def data_frame(data: Any, **options: Any) -> Any:
    import pandas as pd  # slow to import, and the window starts without it

    return pd.DataFrame(data, **options)


def stacked(parts: Sequence[Columns]) -> Columns:
    return (
        parts[0]
        if len(parts) == 1
        else {n: np.concatenate([p[n] for p in parts]) for n in parts[0]}
    )


def _ratio(top: Array | float, bottom: Array | float) -> Array:
    return top / np.where(bottom, bottom, np.nan)
