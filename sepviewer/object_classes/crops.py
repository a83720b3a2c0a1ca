"""The crops of measured objects."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from sepviewer.data.arrays import Array, whole
from sepviewer.data.object_classes import ObjectCrops
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.measuring.core.morphology import select_objects
from sepviewer.measuring.core.regionprops import Moments
from sepviewer.measuring.measure import pixel_blocks
from sepviewer.measuring.result import Measurement, TimePoint
from sepviewer.object_classes.core.aligned_crops import CropAccumulator, crop_shape

_PART_BYTES = 2**24


def crop_objects(
    measurement: Measurement, rows: Array, progress: Progress | None = None
) -> ObjectCrops:
    """Crop the objects of some rows of the table of objects, in the order given."""
    unique, places = np.unique(rows, return_inverse=True)
    parts = run_tiles(
        lambda part: _crops(measurement, *part),
        list(_parts(measurement, unique)),
        measurement.budget.threads,
        progress,
    )
    return ObjectCrops.joined(parts)[places]


def crop_bytes(measurement: Measurement) -> int:
    planes = 1 + (measurement.pixels.channels if measurement.pixels else 0)
    return 4 * planes * int(np.prod(crop_shape(measurement.scale.flat)))


def rows_at_once(measurement: Measurement) -> int:
    return max(1, int(min(_PART_BYTES, measurement.budget.share / 16) // crop_bytes(measurement)))


def _parts(measurement: Measurement, rows: Array) -> Iterator[tuple[TimePoint, int, Array]]:
    first, most = 0, rows_at_once(measurement)
    for point in measurement.points:
        for index, group in enumerate(point.objects.classes):
            own = rows[slice(*np.searchsorted(rows, [first, first + group.objects.count]))] - first
            yield from ((point, index, own[at : at + most]) for at in range(0, len(own), most))
            first += group.objects.count


def _crops(measurement: Measurement, point: TimePoint, index: int, rows: Array) -> ObjectCrops:
    scale, table, objects = (
        measurement.scale,
        point.tables[index],
        point.objects.classes[index].objects,
    )
    wanted = np.zeros(objects.count, bool)
    wanted[rows] = True
    objects = select_objects(objects, wanted)
    moments = Moments(
        *(getattr(point.moments[index], f.name)[rows] for f in dataclasses.fields(Moments))
    )
    means, deviations = (
        np.reshape([v[rows] for n, v in table.items() if n.startswith(kind)], (-1, len(rows)))
        for kind in ("mean_intensity_", "sd_intensity_")
    )
    crops = CropAccumulator(objects, moments, scale.voxel, means, deviations)
    if measurement.pixels:
        for block in pixel_blocks(
            measurement.pixels, point.objects.frame, [objects], measurement.budget, Progress()
        ):
            crops.add(*block)
    else:
        crops.add(whole(objects.shape), np.zeros((0, 1, 1, 1), np.uint8))
    radii = crops.radii / scale.voxel[2], crops.radii * (1 if scale.unit == "um" else np.nan)
    roundness = table["circularity" if scale.flat else "sphericity"][rows]
    shape = crops.elongations[:, 0], crops.elongations[:, -1], roundness
    return ObjectCrops(crops.pictures, np.column_stack([*radii, *shape, *means, *deviations]))
