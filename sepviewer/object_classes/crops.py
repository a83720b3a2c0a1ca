"""The portraits of measured objects."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from sepviewer.data.arrays import Array, whole
from sepviewer.data.object_classes import Portraits
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.measuring.core.morphology import kept
from sepviewer.measuring.core.regionprops import Moments
from sepviewer.measuring.measure import pixel_blocks
from sepviewer.measuring.result import Measurement, TimePoint
from sepviewer.object_classes.core.aligned_crops import Crops, crop_shape

_PART_BYTES = 2**24


def portraits_of(found: Measurement, rows: Array, progress: Progress | None = None) -> Portraits:
    """Those of some rows of the table of objects, in the order given."""
    unique, places = np.unique(rows, return_inverse=True)
    parts = run_tiles(
        lambda part: _portraits(found, *part),
        list(_parts(found, unique)),
        found.budget.threads,
        progress,
    )
    return Portraits.joined(parts)[places]


def portrait_bytes(found: Measurement) -> int:
    planes = 1 + (found.pixels.channels if found.pixels else 0)
    return 4 * planes * int(np.prod(crop_shape(found.scale.flat)))


def rows_at_once(found: Measurement) -> int:
    return max(1, int(min(_PART_BYTES, found.budget.share / 16) // portrait_bytes(found)))


def _parts(found: Measurement, rows: Array) -> Iterator[tuple[TimePoint, int, Array]]:
    first, most = 0, rows_at_once(found)
    for point in found.points:
        for index, layer in enumerate(point.found.layers):
            own = rows[slice(*np.searchsorted(rows, [first, first + layer.objects.count]))] - first
            yield from ((point, index, own[at : at + most]) for at in range(0, len(own), most))
            first += layer.objects.count


def _portraits(found: Measurement, point: TimePoint, index: int, rows: Array) -> Portraits:
    scale, table, objects = found.scale, point.tables[index], point.found.layers[index].objects
    wanted = np.zeros(objects.count, bool)
    wanted[rows] = True
    objects = kept(objects, wanted)
    moments = Moments(
        *(getattr(point.moments[index], f.name)[rows] for f in dataclasses.fields(Moments))
    )
    means, deviations = (
        np.reshape([v[rows] for n, v in table.items() if n.startswith(kind)], (-1, len(rows)))
        for kind in ("mean_intensity_", "sd_intensity_")
    )
    crops = Crops(objects, moments, scale.voxel, means, deviations)
    if found.pixels:
        for block in pixel_blocks(
            found.pixels, point.found.frame, [objects], found.budget, Progress()
        ):
            crops.add(*block)
    else:
        crops.add(whole(objects.shape), np.zeros((0, 1, 1, 1), np.uint8))
    radii = crops.radii / scale.voxel[2], crops.radii * (1 if scale.unit == "um" else np.nan)
    roundness = table["circularity" if scale.flat else "sphericity"][rows]
    shape = crops.elongations[:, 0], crops.elongations[:, -1], roundness
    return Portraits(crops.pictures, np.column_stack([*radii, *shape, *means, *deviations]))
