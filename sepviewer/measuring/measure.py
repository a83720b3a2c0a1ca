"""Measuring a mask: its objects, their networks, and what they are."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sepviewer.data.arrays import Array, Box
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.data.measuring import Calibration, Corrections, MeasureSettings
from sepviewer.data.run_length import Runs
from sepviewer.execution.budget import Budget
from sepviewer.execution.progress import Progress
from sepviewer.images.label_source import LabelSource, mask_meanings, slabs
from sepviewer.kernels import run_length
from sepviewer.kernels.mask_values import MaskMeaning
from sepviewer.measuring import columns
from sepviewer.measuring.core import regionprops
from sepviewer.measuring.labelling import FrameObjects, ObjectLabeller
from sepviewer.measuring.masks import Mask, read_mask, read_runs
from sepviewer.measuring.result import Measurement, TimePoint

if TYPE_CHECKING:
    from sepviewer.object_classes.classifier import Sorter

_BYTES_AN_OBJECT, _BYTES_A_CHANNEL = 700, 160


def measure(
    mask: Any,
    image: Any = None,
    classes: int | str | Sequence[int | str] | None = None,
    *,
    within: Any = None,
    mask_kind: str | MaskMeaning | None = None,
    sorter: "Sorter | None" = None,  # noqa: UP037  # or `inspect.signature` would look it up
    smallest: float | dict[int, float] = 0.0,
    fill_holes: bool | dict[int, bool] = False,
    split: bool | dict[int, bool] = False,
    drop_border: bool | dict[int, bool] = False,
    cells: bool | dict[int, bool] = False,
    networks: bool = True,
    shortest_spur: float = 0.0,
    size_unit: str | None = None,
    threads: int | None = None,
    memory: float | None = None,
    progress: Progress | None = None,
) -> Measurement:
    """Measure the objects of a mask, and their centrelines.

    Sizes are in µm if the mask or the image has a voxel size, and else in pixels. Each clean-up,
    from `smallest` to `cells`, is one value for all classes or a dict by class number.

    Parameters
    ----------
    mask : Image or array
        Classes, numbered objects, a binary mask or probabilities.
    image : Image or array, optional
        Of the mask's size. It adds the intensities of each channel.
    classes : int, str or a sequence of them, optional
        The classes to measure, by number or name; by default all but the background.
    within : Image or array, optional
        A mask of the region to measure: of the same size, or of one slice.
    mask_kind : {"classes", "objects", "binary", "probability"}, optional
        What the values of a mask mean. By default that is inferred, and noted in the result.
    sorter : Sorter, optional
        Gives each object a class.
    smallest : float
        Objects of a smaller area or volume are dropped.
    fill_holes : bool
        Fill the holes that an object encloses.
    split : bool
        Part touching objects at their necks.
    drop_border : bool
        Drop the objects that touch the border of the image or the region.
    cells : bool
        Take the class as membranes, and measure the regions that it encloses.
    networks : bool
        Trace centrelines, which give lengths and branches.
    shortest_spur : float
        Shorter end branches are pruned.
    size_unit : str, optional
        The unit that the sizes were chosen in, such as "um2", if it may differ from the image's.
    memory : float, optional
        The gigabytes that the work may take.
    threads : int, optional
        How many threads to use; by default one for each available core.
    progress : Progress, optional
        Is told the fraction done, and can cancel the call.

    Returns
    -------
    Measurement
        With the DataFrames `objects`, `branches` and `summary`.
    """
    chosen = MeasureSettings(
        smallest, fill_holes, split, drop_border, cells, networks, shortest_spur, size_unit
    )
    budget, progress = Budget(threads, memory), progress or Progress()
    wanted = [classes] if isinstance(classes, str | int | np.integer) else classes
    read = read_mask(mask, image, mask_kind or kind_of(wanted), budget, progress.part(0, 0.2))
    read = read if wanted is None else _only(read, wanted)
    regions = None if within is None else _regions(within, read.image, budget)
    return _sorted(ObjectLabeller(read, chosen, Corrections(), budget), regions, sorter, progress)


def kind_of(classes: Sequence[int | str] | None) -> str | None:
    """Return "classes" if any is chosen by number, since the values then are classes."""
    return "classes" if any(str(wanted).isdigit() for wanted in classes or ()) else None


def measure_corrected(
    result: Image,
    image: Image,
    settings: MeasureSettings,
    corrections: Corrections,
    sorter: Sorter | None,
    budget: Budget,
    progress: Progress,
) -> Measurement:
    """Measure a model's result as the window does."""
    read = read_mask(result, image, None, budget, progress.part(0, 0.2))
    return _sorted(ObjectLabeller(read, settings, corrections, budget), None, sorter, progress)


def _sorted(
    labeller: ObjectLabeller,
    regions: Sequence[Runs] | None,
    sorter: Sorter | None,
    progress: Progress,
) -> Measurement:
    if sorter is None:
        return measure_mask(labeller, progress.part(0.2, 1), regions)
    return sorter.sort(
        measure_mask(labeller, progress.part(0.2, 0.6), regions), progress.part(0.6, 1)
    )


def measure_mask(
    labeller: ObjectLabeller,
    progress: Progress,
    regions: Sequence[Runs] | None = None,
    first: int = 0,
    preview: Callable[[FrameObjects], object] | None = None,
) -> Measurement:
    """Start with the time point `first`, whose objects `preview` gets before they are measured."""
    mask, scale = labeller.mask, Calibration.of(labeller.mask.image)
    labeller = dataclasses.replace(
        labeller, settings=labeller.settings.for_scale(scale, mask.image.name)
    )
    count, total, points = len(mask.frames), 0, dict[int, TimePoint]()
    for done, frame in enumerate(sorted(range(count), key=lambda frame: frame != first)):
        part = progress.part(done / count, (done + 1) / count)
        frame_objects = labeller.find(frame, regions[frame] if regions else None, part.part(0, 0.3))
        if preview and frame == first:
            preview(frame_objects)
        total += frame_objects.count
        need = total * (_BYTES_AN_OBJECT + _BYTES_A_CHANNEL * mask.image.channels)
        labeller.budget.require(need, f"The table of {mask.image.name}")
        points[frame] = _described(labeller, frame_objects, scale, part.part(0.3, 1))
    lacking = "z step" if mask.image.spacing[2] else "voxel size"
    notes: tuple[str, ...] = (f"{mask.image.name} has no {lacking}, so it is measured in pixels.",)
    ordered = tuple(points[frame] for frame in range(count))
    pixels = mask.image if mask.has_pixels else None
    touch = any(labeller.settings.of_class(n, c) for n in ("split", "cells") for c in mask.names)
    notes = notes * (scale.unit == "px") + mask.notes
    return Measurement(ordered, mask.image, pixels, labeller.budget, notes, (), touch, mask.absent)


def pixel_blocks(
    image: Image, frame: int, objects: Sequence[Runs], budget: Budget, progress: Progress
) -> Iterator[tuple[Box, Array]]:
    """Yield the slabs of a time point that hold any of the objects."""
    boxes = slabs(image.volume_shape, budget.share / (24 * image.channels))
    for done, box in enumerate(boxes):
        progress(done / len(boxes))
        if len(boxes) == 1 or any(len(run_length.runs_in(part, box)[0]) for part in objects):
            block = np.asarray(image.data[frame, :, *box])
            if image.missing:
                block = np.array([image.with_gaps(frame, c, box, b) for c, b in enumerate(block)])
            yield box, block


def _described(
    labeller: ObjectLabeller, frame_objects: FrameObjects, scale: Calibration, progress: Progress
) -> TimePoint:
    mask, each = labeller.mask, [group.objects for group in frame_objects.classes]
    moments = [regionprops.moments(objects, scale.voxel) for objects in each]
    tables = [
        columns.shape_columns(*pair, scale)
        for pair in zip(frame_objects.classes, moments, strict=True)
    ]
    if mask.numbered:
        tables[0]["mask_value"] = mask.frames[frame_objects.frame].at(moments[0].anchors)
    if len(each) > 1:
        for table, nesting in zip(
            tables, columns.nesting_columns(frame_objects, moments), strict=True
        ):
            table |= nesting
    lines = []
    for index, group in enumerate(frame_objects.classes if labeller.settings.networks else ()):
        part = progress.part(0.7 * index / len(each), 0.7 * (index + 1) / len(each))
        lines.append(labeller.trace(group, part))
        traced = columns.network_columns(lines[-1], group.objects.count, scale.unit)
        tables[index] = (
            {scale.size_column: tables[index][scale.size_column]} | traced | tables[index]
        )
    if mask.has_pixels:
        sums = [regionprops.Intensities(objects, mask.image.channels) for objects in each]
        for block in pixel_blocks(
            mask.image, frame_objects.frame, each, labeller.budget, progress.part(0.7, 1)
        ):
            for gathering in sums:
                gathering.add(*block)
        for table, gathering in zip(tables, sums, strict=True):
            table |= columns.intensity_columns(gathering.results(), mask.image)
    return TimePoint(frame_objects, tuple(moments), tuple(tables), tuple(lines))


def _only(mask: Mask, classes: Sequence[int | str]) -> Mask:
    names: dict[int, str] = {}
    for wanted in classes:
        matches = {n: name for n, name in mask.names.items() if str(wanted) in (str(n), name)}
        if not matches and (mask.declared or not str(wanted).isdigit() or not int(wanted)):
            known = ", ".join(f"{number} ({name})" for number, name in mask.names.items())
            raise SepviewerError(f"The mask has no class {wanted} to measure; it has {known}.")
        # A plain mask cannot say which classes merely do not occur in it.
        names |= matches if mask.declared else {n: f"Class {n}" for n in matches or [int(wanted)]}
    if not names:
        raise SepviewerError("No class to measure was given.")
    return dataclasses.replace(mask, names=names)


def _regions(within: Any, image: Image, budget: Budget) -> list[Runs]:
    size = within.label_shape if isinstance(within, Image) else np.shape(within)
    flat = np.prod(size[:-2]) == 1
    shape = (1, 1, 1, *image.volume_shape[1:]) if flat else image.data.shape
    like = Image(np.broadcast_to(False, shape), name=image.name)
    source = LabelSource(within, like, "region")
    (meaning,), _ = mask_meanings([source], None, budget, Progress())
    frames = read_runs(source, meaning, like, budget, Progress())
    regions = [run_length.merge_adjacent(region.with_values(1)) for region in frames]
    return (
        [run_length.extrude(regions[0], image.volume_shape[0])] * image.frames if flat else regions
    )
