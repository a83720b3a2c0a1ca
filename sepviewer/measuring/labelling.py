"""Turning one time point of a mask into cleaned-up objects, and tracing their centrelines."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.centrelines import Centrelines
from sepviewer.data.measuring import ERASED, Calibration, Corrections, MeasureSettings
from sepviewer.data.run_length import Runs
from sepviewer.execution.budget import Budget
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.kernels import run_length
from sepviewer.kernels.regions import label
from sepviewer.measuring.core import morphology
from sepviewer.measuring.core.packed_voxels import BYTES_A_RUN, BYTES_A_VOXEL
from sepviewer.measuring.core.skeleton.centrelines import centrelines, concatenate
from sepviewer.measuring.core.watershed import watershed_split
from sepviewer.measuring.masks import Mask

_GROUP_BYTES = 2**24
_DENSEST = 4  # a mesh of single voxels takes this many times the memory of a solid object
_MOST_PACKED_BYTES = 2**34  # its cells are counted in int32


@dataclass(frozen=True, eq=False)
class ClassObjects:
    """One class's objects, numbered from 1. In the table they follow the `id_offset` others."""

    number: int
    name: str
    objects: Runs
    id_offset: int
    on_border: Array


@dataclass(frozen=True, eq=False)
class FrameObjects:
    """The objects of one time point. Those of different classes may overlap."""

    frame: int
    shape: tuple[int, ...]
    classes: tuple[ClassObjects, ...]
    region: Runs | None

    @functools.cached_property
    def count(self) -> int:
        return sum(group.objects.count for group in self.classes)

    @functools.cached_property
    def labels(self) -> Runs:
        """Each voxel's object, as the table numbers it. Where two overlap, the smaller shows."""
        each = [group.objects for group in self.classes]
        sizes = np.concatenate([[np.inf], *(part.sum_by_object(part.lengths) for part in each)])
        labels = run_length.concatenate([], self.shape)
        for group in self.classes:
            pieces, old = run_length.cut_at_ends(
                group.objects.with_values(group.objects.values + group.id_offset), labels
            )
            new = pieces.values
            labels = run_length.merge_adjacent(
                pieces.with_values(np.where(sizes[new] < sizes[old], new, old))
            )
        return labels


@dataclass(frozen=True, eq=False)
class ObjectLabeller:
    mask: Mask
    settings: MeasureSettings
    corrections: Corrections
    budget: Budget

    def find(self, frame: int, region: Runs | None, progress: Progress) -> FrameObjects:
        whole, groups, before = self._corrected(frame), [], 0
        if self.corrections.region:
            drawn = run_length.polygon_runs(np.array(self.corrections.region), whole.shape)
            region = drawn if region is None else run_length.intersection(drawn, region)
        for index, (number, name) in enumerate(self.mask.names.items()):
            part = progress.part(index / len(self.mask.names), (index + 1) / len(self.mask.names))
            own = whole if self.mask.numbered else whole[whole.values == number]
            objects = self._objects(own, number, region, part)
            scale, wanted = Calibration.of(self.mask.image), functools.partial(self._wanted, number)
            on_border = morphology.on_border(objects, region)
            sizes = objects.sum_by_object(objects.lengths) * scale.voxel_size
            keep = (sizes >= wanted("smallest") * (1 - 1e-9)) & ~(
                on_border & bool(wanted("drop_border"))
            )
            deleted = objects.at([at[1:] for at in self.corrections.deleted if at[0] == frame])
            keep[deleted[deleted > 0] - 1] = False
            keep &= frame not in self.mask.absent
            name = f"Cell in {name}" if wanted("cells") else name
            groups.append(
                ClassObjects(
                    number, name, morphology.select_objects(objects, keep), before, on_border[keep]
                )
            )
            before += int(keep.sum())
        return FrameObjects(frame, whole.shape, tuple(groups), region)

    def trace(self, group: ClassObjects, progress: Progress) -> Centrelines:
        scale, spur = Calibration.of(self.mask.image), float(self.settings.shortest_spur)
        objects = morphology.fill_pinholes(group.objects)
        objects = objects if scale.flat else morphology.fill_cavities(objects)
        work = functools.partial(centrelines, voxel=scale.voxel, shortest_spur=spur)
        return concatenate(self._in_groups(objects, work, "networks", progress))

    def _wanted(self, number: int, name: str) -> float:
        return self.settings.of_class(name, number)

    def _corrected(self, frame: int) -> Runs:
        whole, painted = self.mask.frames[frame], self.corrections.painted
        if painted is None or not painted.blocks:
            return whole
        parts = [
            run_length.encode(cell[None], corner[1:], whole.shape)
            for corner, cell in painted.blocks.items()
            if corner[0] == frame
        ]
        edits = run_length.merge_adjacent(run_length.concatenate(parts, whole.shape))
        added = edits[np.isin(edits.values, list(self.mask.names.keys() - {ERASED}))]
        if self.mask.numbered:  # what is added is a new object
            added = label(added)
            added = added.with_values(added.values + whole.count)
        return run_length.overwrite(run_length.difference(whole, edits), added)

    def _objects(self, own: Runs, number: int, region: Runs | None, progress: Progress) -> Runs:
        cells = self._wanted(number, "cells")
        own = (
            morphology.enclosed_regions(run_length.merge_adjacent(own.with_values(1)))
            if cells
            else own
        )
        own = morphology.fill_holes(own) if self._wanted(number, "fill_holes") else own
        own = own if region is None else run_length.intersection(own, region)
        numbered = cells or self.mask.numbered
        objects = morphology.relabel_sequential(own) if numbered else label(own)
        if not self._wanted(number, "split"):
            return objects
        voxel = Calibration.of(self.mask.image).voxel
        parts = self._in_groups(
            objects, lambda part, _: watershed_split(part, voxel), "splitting", progress
        )
        befores = np.cumsum([0, *(part.count for part in parts)])
        parts = [part.with_values(part.values + n) for part, n in zip(parts, befores, strict=False)]
        return morphology.relabel_sequential(run_length.concatenate(parts, objects.shape))

    def _in_groups[Result](
        self,
        objects: Runs,
        work: Callable[[Runs, Callable[[float], None]], Result],
        task: str,
        progress: Progress,
    ) -> Sequence[Result]:
        """Call `work` on groups of whole objects, each small enough to stay in cache if it can.

        It also gets a function to call with any further bytes that it finds it needs.
        """
        if not len(objects):
            return []
        costs = objects.sum_by_object(BYTES_A_VOXEL * objects.lengths + BYTES_A_RUN)
        groups = (np.cumsum(costs) - costs) // min(_GROUP_BYTES, self.budget.share / 4)
        firsts = np.flatnonzero(np.diff(groups, prepend=-1))
        need, remedy = np.add.reduceat(costs, firsts).max(), f" Turn {task} off."
        largest = f"The largest object of {self.mask.image.name}"
        self.budget.require(need if need < _MOST_PACKED_BYTES else np.inf, largest, remedy)
        ordered = objects[np.argsort(objects.values, kind="stable")]
        bounds = [*np.searchsorted(ordered.values, firsts + 1), len(ordered)]
        parts = list(map(slice, bounds[:-1], bounds[1:], strict=True))

        def reserve(more: float) -> None:
            self.budget.require(need + more, largest, remedy)

        threads = self.budget.threads_for(_DENSEST * need)
        return run_tiles(lambda part: work(ordered[part], reserve), parts, threads, progress)
