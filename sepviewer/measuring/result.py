"""What measuring gives: tables, a label image, outlines and centrelines."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

import sepviewer
from sepviewer.data.arrays import Array, Box, RegionArray
from sepviewer.data.centrelines import Centrelines
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.data.measuring import Calibration, Place
from sepviewer.execution.budget import Budget
from sepviewer.io.files import PathLike, printable, protect_inputs
from sepviewer.io.rois import write_rois
from sepviewer.io.swc import write_swc
from sepviewer.io.tables import write_tables
from sepviewer.kernels.run_length import draw
from sepviewer.measuring import columns
from sepviewer.measuring.columns import Columns, data_frame
from sepviewer.measuring.core.outlines import outlines
from sepviewer.measuring.core.regionprops import Moments
from sepviewer.measuring.core.skeleton.centrelines import concatenate
from sepviewer.measuring.core.skeleton.neurons import sholl, swc_trees, thickest_point
from sepviewer.measuring.labelling import ClassObjects, FrameObjects

TABLES = ("summary", "objects", "branches")
_MOST_SHELLS = 100_000


@dataclass(frozen=True, eq=False)
class TimePoint:
    """The last three have an entry for each group; `lines` is empty if networks are off."""

    objects: FrameObjects
    moments: tuple[Moments, ...]
    tables: tuple[Columns, ...]
    lines: tuple[Centrelines, ...]

    @functools.cached_property
    def network(self) -> Centrelines:
        """Every class's branches, in the table's order and with the table's object numbers."""
        pairs = zip(self.lines, self.objects.classes, strict=False)
        return concatenate(
            [dataclasses.replace(c, objects=c.objects + on.id_offset) for c, on in pairs]
        )

    @functools.cached_property
    def anchors(self) -> Array:
        return np.concatenate([moments.anchors for moments in self.moments])


@dataclass(frozen=True, eq=False)
class Measurement:
    """`objects`, `branches` and `summary` are DataFrames, with units in their column names.

    Objects and branches are numbered from 1 in each time point, and time points from 0.
    `image` has the name, size and voxel size of what was measured, and `pixels` the intensities.
    """

    points: tuple[TimePoint, ...]
    image: Image
    pixels: Image | None
    budget: Budget
    notes: tuple[str, ...] = ()
    object_classes: tuple[str, ...] = ()
    may_touch: bool = False
    """Objects of one class were split, or lie between membranes."""
    absent: frozenset[int] = frozenset()
    """Time points that were not acquired in full, and have no rows."""

    @property
    def scale(self) -> Calibration:
        return Calibration.of(self.image)

    @functools.cached_property
    def objects(self) -> Any:
        def rows(point: TimePoint, index: int, group: ClassObjects) -> Columns:
            return {
                "object": group.id_offset + 1 + np.arange(group.objects.count),
                **point.tables[index],
            }

        return self._table(rows)

    @functools.cached_property
    def branches(self) -> Any:
        def rows(point: TimePoint, index: int, group: ClassObjects) -> Columns:
            lines = point.lines[index] if point.lines else concatenate([])
            first = 1 + sum(len(other.lengths) for other in point.lines[:index])
            return {
                "branch": first + np.arange(len(lines.lengths)),
                "object": group.id_offset + lines.objects,
                **columns.branch_columns(lines, self.scale),
            }

        return self._table(rows)

    @functools.cached_property
    def summary(self) -> Any:
        """A row for each time point and class."""
        return self._table(
            lambda point, index, _: columns.summary_columns(
                point.tables[index], point.objects, self.scale, self.object_classes
            )
        )

    @property
    def tables(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in TABLES}

    def with_tables(self) -> Self:
        """Make the tables now, on this thread, and not when they are first used."""
        _ = self.tables
        return self

    def row_of(self, time_point: int, number: int) -> int:
        """Return where an object is in `objects`."""
        return sum(point.objects.count for point in self.points[:time_point]) + number - 1

    def object_in(self, row: int) -> tuple[int, int]:
        """Return the time point and the number of a row of `objects`."""
        return int(self.objects["time_point"].iloc[row]), int(self.objects["object"].iloc[row])

    def place_of(self, row: int, branch: int | None = None) -> Place:
        """Return a voxel in an object, or halfway along a branch; both are counted from 0."""
        frame, number = self.object_in(row)
        point = self.points[frame]
        voxel = point.anchors[number - 1]
        if branch is not None:
            middle = point.network.positions[point.network.bounds[branch : branch + 2].sum() // 2]
            voxel = np.clip(
                np.rint(middle / self.scale.voxel), 0, np.subtract(point.objects.shape, 1)
            )
        return frame, int(voxel[0]), int(voxel[1]), int(voxel[2])

    def thickest_place(self, time_point: int = 0) -> Array:
        """Return the thickest point of the longest network, a neuron's body, as (z, y, x) units."""
        return thickest_point(self._point(time_point).network)

    def centre_near(self, time_point: int, voxel: Array, unknown: int | None) -> tuple[float, ...]:
        """Complete a voxel's place along the axis `unknown` from the nearest centreline."""
        points, voxel = self._point(time_point).network.positions / self.scale.voxel, voxel.copy()
        if unknown is not None and len(points):
            across = np.delete(points - voxel, unknown, axis=1)
            voxel[unknown] = points[np.square(across).sum(axis=1).argmin(), unknown]
        return tuple(voxel.tolist())

    @property
    def labels(self) -> Image:
        """Each voxel's `object` number, drawn on demand. `write_image` saves it."""
        provenance = {"version": sepviewer.__version__, "objects": len(self.objects)}
        data = Labels([point.objects for point in self.points])
        return self._picture(data, channel_names=("Object",), provenance=provenance)

    def as_mask(self, result: Image, numbered: bool) -> Image:
        """Return what was measured of a model's `result`, after clean-up and corrections, as
        classes.

        Classes cannot keep apart objects that touch, so with `numbered` those give `labels`.
        """
        if numbered and self.may_touch:
            return self.labels
        data = _Classes([point.objects for point in self.points], result.background)
        meaning = {"classes": result.classes, "background": result.background}
        return self._picture(data, channel_names=("Class",), **meaning)

    def _picture(self, data: Labels, **details: Any) -> Image:
        image = self.image
        missing = frozenset((t, 0, z) for t in self.absent for z in range(image.volume_shape[0]))
        details |= {"interval": image.interval, "missing": missing}
        return Image(data, image.spacing, image.name, **details)

    def sholl(
        self, centre: Sequence[float] | None = None, step: float | None = None, time_point: int = 0
    ) -> Any:
        """Return how often centrelines cross spheres around a (z, y, x) or (y, x) centre, in units.

        The default centre is `thickest_place`.
        """
        lines = self._point(time_point).network
        middle = thickest_point(lines) if centre is None else np.array([0, *centre][-3:], float)
        distances = np.linalg.norm(lines.positions - middle, axis=1)
        reach = distances.max(initial=0)
        step = max(reach / 100, self.scale.voxel[2]) if step is None else step
        if not step > reach / _MOST_SHELLS:
            raise SepviewerError(f"A Sholl step of {step} is too small for a reach of {reach:g}.")
        radii = step * np.arange(1, reach // step + 2)
        crossings = sholl(lines, distances, radii)
        return data_frame({f"radius_{self.scale.unit}": radii, "crossings": crossings})

    def tidy(self, file: PathLike, series: int = 0) -> dict[str, Any]:
        """Return the tables, led by the columns that tell one image's rows from another's."""
        tables = {name: table.copy(deep=False) for name, table in self.tables.items()}
        for table in tables.values():
            table.insert(0, "series", series)
            table.insert(0, "file", printable(str(file)))
        return tables

    def save(self, path: PathLike) -> list[Path]:
        """Write the tables as the sheets of an .xlsx, or as a .csv each. Returns the files."""
        tables = {name: (list(table), [table]) for name, table in self.tables.items()}
        return write_tables(Path(path), tables)

    def save_rois(self, path: PathLike) -> None:
        """Write a .zip for ImageJ's ROI Manager, with each object's outline in each slice."""
        protect_inputs(Path(path), self.image.files)
        shapes = (
            (point.objects.frame, group.id_offset + number, z, loops)
            for point in self.points
            for group in point.objects.classes
            for number, z, loops in outlines(group.objects)
        )
        write_rois(Path(path), shapes, self.image)

    def save_swc(self, path: PathLike, time_point: int = 0) -> None:
        """Write the centrelines as trees. SWC has no loops, so each is opened at one place."""
        protect_inputs(Path(path), self.image.files)
        if not self._point(time_point).lines:
            raise SepviewerError("There are no centrelines to save, since networks are off.")
        write_swc(Path(path), *swc_trees(self._point(time_point).network), self.scale.unit)

    def _point(self, index: int) -> TimePoint:
        if not 0 <= index < len(self.points):
            raise SepviewerError(f"The time points are 0 to {len(self.points) - 1}, not {index}.")
        return self.points[index]

    def _table(self, rows: Callable[[TimePoint, int, ClassObjects], Columns]) -> Any:
        parts = []
        for point in (point for point in self.points if point.objects.frame not in self.absent):
            for index, group in enumerate(point.objects.classes):
                own = rows(point, index, group)
                count = len(next(iter(own.values())))
                names = np.full(count, group.name, object)
                parts.append(
                    {"time_point": np.full(count, point.objects.frame), "class": names, **own}
                )
        return data_frame(columns.stacked(parts), copy=False)


class Labels(RegionArray):
    def __init__(self, frames: Sequence[FrameObjects]) -> None:
        self._frames, self.shape = frames, (len(frames), 1, *frames[0].shape)
        few = max(frame_objects.count for frame_objects in frames) < 2**16
        self.dtype: np.dtype[Any] = np.dtype(np.uint16 if few else np.uint32)

    def read(self, box: Box) -> Array:
        pictures = [
            draw(frame_objects.labels, box[2:])[None] for frame_objects in self._frames[box[0]]
        ]
        return np.array(pictures, self.dtype)


class _Classes(Labels):
    def __init__(self, frames: Sequence[FrameObjects], background: int) -> None:
        super().__init__(frames)
        self._background, self.dtype = background, np.dtype(np.uint8)

    def read(self, box: Box) -> Array:
        pictures = []
        for frame_objects in self._frames[box[0]]:
            numbers = [self._background, *(group.number for group in frame_objects.classes)]
            counts = [1, *(group.objects.count for group in frame_objects.classes)]
            pictures.append(
                np.repeat(np.array(numbers, np.uint8), counts)[draw(frame_objects.labels, box[2:])]
            )
        return np.array(pictures)[:, None]
