"""Reading a mask of any size as runs, and working out what its values mean."""

import dataclasses
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepviewer.core.cleanup import components
from sepviewer.core.mask_classes import MOST_CLASSES, Shading, brightness_of, half_level
from sepviewer.core.runs import encode, joined, tidied
from sepviewer.data.arrays import Array, Box
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, as_image, describe_spacing
from sepviewer.data.measuring import ERASED
from sepviewer.data.runs import Runs
from sepviewer.workflows.budget import Budget
from sepviewer.workflows.labels import LabelSource
from sepviewer.workflows.progress import Progress
from sepviewer.workflows.tiling import run_tiles, split

_BYTES_A_RUN = 170
"""With the copies that cleaning up and measuring make."""
_FEWEST_OBJECTS = 6


@dataclass(frozen=True, eq=False)
class Mask:
    """The runs of each time point, and the names of the classes that their values stand for.

    In a `numbered` mask each value is one object of its only class. `image` has the axes and
    the voxel size to measure by; its pixels count only if it `has_pixels`. The names are `declared`
    if the mask came with them, as a model's results do.
    """

    frames: tuple[Runs, ...]
    names: dict[int, str]
    numbered: bool
    image: Image
    has_pixels: bool
    declared: bool = False
    notes: tuple[str, ...] = ()


def read_mask(mask: Any, image: Any, by_class: bool, budget: Budget, progress: Progress) -> Mask:
    """`by_class` says that the values are classes, however many there are."""
    described = as_image(mask if image is None else image)
    source = LabelSource(described if image is None else mask, described, "mask")
    own = source.image
    described = dataclasses.replace(described, spacing=_spacing(own, described))
    frames = read_runs(source, described, budget, progress)
    notes: tuple[str, ...] = ()
    if own.classes:
        names = {c.number: c.name for c in own.classes if c.number != own.background}
        return Mask(frames, names, False, described, image is not None, declared=True)
    levels = _levels(frames)
    numbered = own.numbers_objects
    if not (numbered or by_class) and len(levels) >= _FEWEST_OBJECTS:
        many = len(levels) > MOST_CLASSES
        if many and _is_soft(frames, levels[-1]):
            half = half_level(levels, source.is_colour)
            frames = tuple(
                tidied(r.valued(brightness_of(r.values, source.is_colour) > half)) for r in frames
            )
            levels, notes = [1], (f"{own.name} has grey levels; it was cut at {half:g}.",)
        else:
            numbered = many or all(map(_one_piece_each, frames))
    if numbered or len(levels) < 2:
        names = {1 if numbered or not levels else levels[0]: "Object"}
    else:
        names = {level: f"Class {level}" for level in levels}
    if not (numbered or by_class) and max(names) >= ERASED:  # corrections are painted in bytes
        frames = tuple(runs.valued(np.searchsorted(levels, runs.values) + 1) for runs in frames)
        names = dict(enumerate(names.values(), 1))
    return Mask(frames, names, numbered, described, image is not None, notes=notes)


def read_runs(
    source: LabelSource, image: Image, budget: Budget, progress: Progress
) -> tuple[Runs, ...]:
    shape, own = image.volume_shape, source.image
    boxes = slabs(shape, budget.share / (40 * own.channels))
    total, lock = 0, threading.Lock()

    def read(place: tuple[int, Box]) -> Runs:
        nonlocal total
        corner = [span.start for span in place[1]]
        ground = own.background if own.classes else 0
        runs = encode(_numbers(source, *place), corner, shape, ground)
        with lock:
            total += len(runs)
        budget.require(_BYTES_A_RUN * total, f"Measuring {own.name}")
        return runs

    places = [(frame, box) for frame in range(image.frames) for box in boxes]
    parts = run_tiles(read, places, budget.threads, progress)
    return tuple(
        joined(parts[at : at + len(boxes)], shape) for at in range(0, len(parts), len(boxes))
    )


def slabs(shape: Sequence[int], most_voxels: float) -> list[Box]:
    """Boxes of whole slices or, where a slice is too large, of whole rows."""
    rows = max(1, int(min(most_voxels, 2**23) // shape[2]))
    return split(shape, (max(1, rows // shape[1]), rows, shape[2]))


def _numbers(source: LabelSource, frame: int, box: Box) -> Array:
    own = source.image
    if own.channels == len(own.classes) > 1:  # probabilities
        numbers = np.array([entry.number for entry in own.classes], np.uint8)
        return numbers[source.channels(frame, box).argmax(axis=0)]
    values = source.block(frame, box)
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), 0, values)
        if values.min() >= 0 and values.max() <= 1:
            return values >= 0.5
    if not np.can_cast(values.dtype, np.uint16):
        whole = values.dtype.kind != "f" or not (values % 1).any()
        if not (whole and values.min() >= 0 and values.max() < 2**31):
            raise SepviewerError(
                f"{own.name} is no mask: its values are not whole numbers from 0 up, nor "
                "probabilities. Segment it first."
            )
    return values


def _levels(frames: Sequence[Runs]) -> list[int]:
    return sorted({level for runs in frames for level in _distinct(runs.values)})


def _distinct(values: Array) -> list[int]:
    alike = len(values) and values.min() == values.max()
    return (values[:1] if alike else np.unique(values)).tolist()


def _is_soft(frames: Sequence[Runs], top: int) -> bool:
    shading = Shading()
    for runs in frames:
        shading.add(runs, top)
    return shading.soft


def _one_piece_each(runs: Runs) -> bool:
    """Numbered objects are; classes are scattered."""
    return components(runs).count == len(np.unique(runs.values))


def _spacing(mask: Image, image: Image) -> Any:
    flat = image.volume_shape[0] == 1
    for own, other in zip(mask.spacing[flat:], image.spacing[flat:], strict=True):
        if own and other and not math.isclose(own, other, rel_tol=0.01):
            raise SepviewerError(
                f"{mask.name} has voxels of {describe_spacing(mask.spacing)}, but {image.name} of "
                f"{describe_spacing(image.spacing)}. Correct the voxel size of one."
            )
    return [other or own for own, other in zip(mask.spacing, image.spacing, strict=True)]
