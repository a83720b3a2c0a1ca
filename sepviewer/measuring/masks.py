"""Reading a mask of any size as runs."""

import dataclasses
import math
import threading
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepviewer.data.arrays import Box
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, as_image, describe_spacing
from sepviewer.data.measuring import ERASED
from sepviewer.data.run_length import Runs
from sepviewer.execution.budget import Budget
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.images.label_source import LabelSource, mask_meanings, slabs
from sepviewer.kernels.mask_values import MaskMeaning
from sepviewer.kernels.run_length import concatenate, encode

_BYTES_A_RUN = 170
"""With the copies that cleaning up and measuring make."""


@dataclass(frozen=True, eq=False)
class Mask:
    """The runs of each time point, and the names of the classes that their values stand for.

    In a `numbered` mask each value is one object of its only class. `image` has the axes and
    the voxel size to measure by; its pixels count only if it `has_pixels`. The names are `declared`
    if the mask came with them, as a model's results do. Nothing is found in `absent` time points.
    """

    frames: tuple[Runs, ...]
    names: dict[int, str]
    numbered: bool
    image: Image
    has_pixels: bool
    declared: bool = False
    notes: tuple[str, ...] = ()
    absent: frozenset[int] = frozenset()


def read_mask(
    mask: Any, image: Any, kind: str | MaskMeaning | None, budget: Budget, progress: Progress
) -> Mask:
    """Read a mask as runs, with the names of its classes.

    `kind` is one of `MASK_KINDS`, or what was decided for this mask among others.
    """
    described = as_image(mask if image is None else image)
    source = LabelSource(described if image is None else mask, described, "mask")
    own = source.image
    absent, gaps = _absent_frames(own, described)
    interval = described.interval or own.interval
    described = dataclasses.replace(described, spacing=_spacing(own, described), interval=interval)
    (meaning,), notes = (
        ([kind], ())
        if isinstance(kind, MaskMeaning)
        else mask_meanings([source], kind, budget, progress)
    )
    frames = read_runs(source, meaning, described, budget, progress)
    if own.classes:
        names = {c.number: c.name for c in own.classes if c.number != own.background}
        return Mask(frames, names, False, described, image is not None, True, gaps, absent)
    levels = [level for level in meaning.levels if level != meaning.ground]
    if meaning.kind != "classes" or not levels:
        names = {1: "Object"}
    else:
        names = {level: f"Class {level}" if len(levels) > 1 else "Object" for level in levels}
    numbered = meaning.kind == "objects"
    return Mask(frames, names, numbered, described, image is not None, False, notes + gaps, absent)


def _absent_frames(mask: Image, image: Image) -> tuple[frozenset[int], tuple[str, ...]]:
    """Return the time points that lack slices which others have, and a note for the user."""
    counts = Counter((t, z) for t, _, z in image.missing)
    places = {place for place, channels in counts.items() if channels == image.channels}
    places |= {(t, z) for t, _, z in mask.missing if mask.label_shape == image.label_shape}
    never = {z for z, count in Counter(z for _, z in places).items() if count == image.frames}
    absent = frozenset(t for t, z in places if z not in never)
    if len(absent) == image.frames or len(never) == image.volume_shape[0]:
        raise SepviewerError(f"No time point of {image.name} has all its planes, to measure.")
    notes = []
    for numbers, kind, outcome in (
        (absent, "time point", "not acquired in full, and left out of the tables"),
        (never, "slice", "never acquired, and not measured"),
    ):
        listed = ", ".join(map(str, sorted(numbers)[:10])) + "…" * (len(numbers) > 10)
        verb = f"{kind}s {listed} were" if len(numbers) > 1 else f"{kind} {listed} was"
        notes += [f"In {image.name}, {verb} {outcome}."] * bool(numbers)
    return absent, tuple(notes)


def paintable(mask: Mask) -> Mask:
    """Return the mask with class numbers that fit the bytes in which corrections are painted."""
    if max(levels := list(mask.names)) < ERASED:
        return mask
    frames = tuple(
        runs.with_values(np.searchsorted(levels, runs.values) + 1) for runs in mask.frames
    )
    return dataclasses.replace(mask, frames=frames, names=dict(enumerate(mask.names.values(), 1)))


def read_runs(
    source: LabelSource, meaning: MaskMeaning, image: Image, budget: Budget, progress: Progress
) -> tuple[Runs, ...]:
    shape, own = image.volume_shape, source.image
    boxes = slabs(shape, budget.share / (40 * own.channels))
    total, lock = 0, threading.Lock()

    def read(place: tuple[int, Box]) -> Runs:
        nonlocal total
        corner = [span.start for span in place[1]]
        block = source.mask_block(*place)
        if own.classes:  # skipping the background as it is encoded is quicker
            runs = encode(block, corner, shape, meaning.ground)
        else:
            runs = encode(meaning.structures(block), corner, shape)
        with lock:
            total += len(runs)
        budget.require(_BYTES_A_RUN * total, f"Measuring {own.name}")
        return runs

    places = [(frame, box) for frame in range(image.frames) for box in boxes]
    parts = run_tiles(read, places, budget.threads, progress)
    return tuple(
        concatenate(parts[at : at + len(boxes)], shape) for at in range(0, len(parts), len(boxes))
    )


def _spacing(mask: Image, image: Image) -> Any:
    flat = image.volume_shape[0] == 1
    for own, other in zip(mask.spacing[flat:], image.spacing[flat:], strict=True):
        if own and other and not math.isclose(own, other, rel_tol=0.01):
            raise SepviewerError(
                f"{mask.name} has voxels of {describe_spacing(mask.spacing)}, but {image.name} of "
                f"{describe_spacing(image.spacing)}. Correct the voxel size of one."
            )
    return [other or own for own, other in zip(mask.spacing, image.spacing, strict=True)]
