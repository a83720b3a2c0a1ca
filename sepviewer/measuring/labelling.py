"""Turning one time point of a mask into cleaned-up objects, and tracing their centrelines."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.centrelines import Centrelines
from sepviewer.data.measuring import ERASED, Corrections, MeasureSettings, Scale
from sepviewer.data.run_length import Runs
from sepviewer.execution.budget import Budget
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.kernels import run_length
from sepviewer.kernels.regions import components
from sepviewer.measuring.core import morphology
from sepviewer.measuring.core.packed_voxels import BYTES_A_RUN, BYTES_A_VOXEL
from sepviewer.measuring.core.skeleton.centrelines import centrelines, gathered
from sepviewer.measuring.core.watershed import split_at_necks
from sepviewer.measuring.masks import Mask

Result = TypeVar("Result")

_GROUP_BYTES = 2**24
_DENSEST = 4  # a mesh of single voxels takes this many times the memory of a solid object
_MOST_LATTICE_BYTES = 2**34  # its cells are counted in int32


@dataclass(frozen=True, eq=False)
class Layer:
    """One class's objects, numbered from 1. In the table they follow the `before` others."""

    number: int
    name: str
    objects: Runs
    before: int
    on_border: Array


@dataclass(frozen=True, eq=False)
class Found:
    """The objects of one time point. Those of different classes may overlap."""

    frame: int
    shape: tuple[int, ...]
    layers: tuple[Layer, ...]
    region: Runs | None

    @functools.cached_property
    def count(self) -> int:
        return sum(layer.objects.count for layer in self.layers)

    @functools.cached_property
    def labels(self) -> Runs:
        """Each voxel's object, as the table numbers it. Where two overlap, the smaller shows."""
        each = [layer.objects for layer in self.layers]
        sizes = np.concatenate([[np.inf], *(part.total(part.lengths) for part in each)])
        labels = run_length.joined([], self.shape)
        for layer in self.layers:
            pieces, old = run_length.aligned(
                layer.objects.valued(layer.objects.values + layer.before), labels
            )
            new = pieces.values
            labels = run_length.tidied(pieces.valued(np.where(sizes[new] < sizes[old], new, old)))
        return labels


@dataclass(frozen=True, eq=False)
class Finder:
    mask: Mask
    settings: MeasureSettings
    corrections: Corrections
    budget: Budget

    def find(self, frame: int, region: Runs | None, progress: Progress) -> Found:
        whole, layers, before = self._corrected(frame), [], 0
        if self.corrections.region:
            drawn = run_length.polygon_runs(np.array(self.corrections.region), whole.shape)
            region = drawn if region is None else run_length.inside(drawn, region)
        for index, (number, name) in enumerate(self.mask.names.items()):
            part = progress.part(index / len(self.mask.names), (index + 1) / len(self.mask.names))
            own = whole if self.mask.numbered else whole[whole.values == number]
            objects = self._objects(own, number, region, part)
            scale, wanted = Scale.of(self.mask.image), functools.partial(self._wanted, number)
            on_border = morphology.on_border(objects, region)
            sizes = objects.total(objects.lengths) * scale.voxel_size
            keep = (sizes >= wanted("smallest") * (1 - 1e-9)) & ~(
                on_border & bool(wanted("drop_border"))
            )
            deleted = objects.at([at[1:] for at in self.corrections.deleted if at[0] == frame])
            keep[deleted[deleted > 0] - 1] = False
            keep &= frame not in self.mask.absent
            name = f"Cell in {name}" if wanted("cells") else name
            layers.append(
                Layer(number, name, morphology.kept(objects, keep), before, on_border[keep])
            )
            before += int(keep.sum())
        return Found(frame, whole.shape, tuple(layers), region)

    def trace(self, layer: Layer, progress: Progress) -> Centrelines:
        scale, spur = Scale.of(self.mask.image), float(self.settings.shortest_spur)
        objects = morphology.without_pinholes(layer.objects)
        objects = objects if scale.flat else morphology.without_cavities(objects)
        work = functools.partial(centrelines, voxel=scale.voxel, shortest_spur=spur)
        return gathered(self._in_groups(objects, work, "networks", progress))

    def _wanted(self, number: int, name: str) -> float:
        return self.settings.of_class(name, number)

    def _corrected(self, frame: int) -> Runs:
        whole, painted = self.mask.frames[frame], self.corrections.painted
        if painted is None or not painted.cells:
            return whole
        parts = [
            run_length.encode(cell[None], corner[1:], whole.shape)
            for corner, cell in painted.cells.items()
            if corner[0] == frame
        ]
        edits = run_length.tidied(run_length.joined(parts, whole.shape))
        added = edits[np.isin(edits.values, list(self.mask.names.keys() - {ERASED}))]
        if self.mask.numbered:  # what is added is a new object
            added = components(added)
            added = added.valued(added.values + whole.count)
        return run_length.covered(run_length.outside(whole, edits), added)

    def _objects(self, own: Runs, number: int, region: Runs | None, progress: Progress) -> Runs:
        cells = self._wanted(number, "cells")
        own = morphology.enclosed(run_length.tidied(own.valued(1))) if cells else own
        own = morphology.filled(own) if self._wanted(number, "fill_holes") else own
        own = own if region is None else run_length.inside(own, region)
        numbered = cells or self.mask.numbered
        objects = morphology.renumbered(own) if numbered else components(own)
        if not self._wanted(number, "split"):
            return objects
        voxel = Scale.of(self.mask.image).voxel
        parts = self._in_groups(
            objects, lambda part, _: split_at_necks(part, voxel), "splitting", progress
        )
        befores = np.cumsum([0, *(part.count for part in parts)])
        parts = [part.valued(part.values + n) for part, n in zip(parts, befores, strict=False)]
        return morphology.renumbered(run_length.joined(parts, objects.shape))

    def _in_groups(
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
        costs = objects.total(BYTES_A_VOXEL * objects.lengths + BYTES_A_RUN)
        groups = (np.cumsum(costs) - costs) // min(_GROUP_BYTES, self.budget.share / 4)
        firsts = np.flatnonzero(np.diff(groups, prepend=-1))
        need, remedy = np.add.reduceat(costs, firsts).max(), f" Turn {task} off."
        largest = f"The largest object of {self.mask.image.name}"
        self.budget.require(need if need < _MOST_LATTICE_BYTES else np.inf, largest, remedy)
        ordered = objects[np.argsort(objects.values, kind="stable")]
        bounds = [*np.searchsorted(ordered.values, firsts + 1), len(ordered)]
        parts = list(map(slice, bounds, bounds[1:]))

        def reserve(more: float) -> None:
            self.budget.require(need + more, largest, remedy)

        threads = self.budget.threads_for(_DENSEST * need)
        return run_tiles(lambda part: work(ordered[part], reserve), parts, threads, progress)
