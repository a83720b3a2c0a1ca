"""Turning label images and masks, as people have them, into sparse strokes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepviewer.data.arrays import Array, Box
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, PixelClass
from sepviewer.data.measuring import Corrections, Place
from sepviewer.data.object_classes import Example
from sepviewer.data.strokes import BLOCK, Corner, Strokes, split_into_blocks
from sepviewer.execution.budget import Budget
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import split
from sepviewer.images.label_source import LabelSource, mask_meanings

_READ_SHAPE = (1, 1, 32 * BLOCK, 32 * BLOCK)


def as_strokes(labels: Any, image: Image) -> Strokes:
    """Read strokes for `image`: 0 is unpainted, and 1… are classes."""
    if isinstance(labels, Strokes) and labels.shape == image.label_shape:
        return labels
    source = LabelSource(labels, image, "strokes")
    blocks: dict[Corner, Array] = {}
    for box in label_blocks(image):
        blocks.update(split_into_blocks(_corner(box), source.numbers(box)))
    return Strokes(image.label_shape, blocks)


class Labels(NamedTuple):
    """Each image's labels, and what was inferred in reading them."""

    strokes: list[Strokes]
    notes: tuple[str, ...] = ()


def masks_as_strokes(
    masks: Any, within: Any, images: Sequence[Image], kind: str | None = None
) -> Labels:
    """Read a full mask for each image, keeping the part inside its field of view, if it has one.

    See `kernels.mask_values` for how values become classes. A model's results keep their own.
    """
    count = len(images)
    sources = [
        LabelSource(*pair, "mask")
        for pair in zip(one_each(masks, "masks", count), images, strict=True)
    ]
    fields = one_each([None] * count if within is None else within, "fields of view", count)
    (meanings, notes), results = mask_meanings(sources, kind, Budget(), Progress()), []
    for source, meaning, given, image in zip(sources, meanings, fields, images, strict=True):
        inside = None if given is None else _field(LabelSource(given, image, "field of view"))
        blocks: dict[Corner, Array] = {}
        for box in label_blocks(image):
            values = _plane(source, box)
            numbers = values.astype("u1") if source.image.classes else meaning.class_numbers(values)
            blocks.update(
                split_into_blocks(_corner(box), numbers * (inside(box) if inside else True))
            )
        results.append(Strokes(image.label_shape, blocks, meaning.kind != "classes"))
    return Labels(results, notes)


def labels_as_strokes(
    images: Sequence[Image], strokes: Any, masks: Any, within: Any, mask_kind: str | None = None
) -> Labels:
    """Return the labels that `train` and `refine` are given."""
    if (strokes is None) == (masks is None):
        raise SepviewerError("Training needs either strokes or masks, and not both.")
    if masks is not None:
        return masks_as_strokes(masks, within, images, mask_kind)
    if within is not None or mask_kind:
        what = "A kind of mask" if mask_kind else "A field of view"
        raise SepviewerError(f"{what} goes with masks; strokes need none.")
    return Labels(
        list(map(as_strokes, one_each(strokes, "strokes", len(images)), images, strict=True))
    )


def one_each(items: Any, role: str, count: int) -> list[Any]:
    items = list(items) if isinstance(items, list | tuple) else [items]
    if len(items) != count:
        raise SepviewerError(
            f"The number of {role} given is {len(items)}, but there are {count} images."
        )
    return items


def _field(source: LabelSource) -> Callable[[Box], Array]:
    """Return where in a box a field of view is set, even one whose edges JPEG has softened."""
    (meaning,), _ = mask_meanings([source], None, Budget(), Progress())
    return lambda box: meaning.structures(_plane(source, box)) > 0


def _plane(source: LabelSource, box: Box) -> Array:
    if (
        np.dtype(source.image.data.dtype).kind == "f"
        and np.isnan(source.channels(box[0].start, box[1:])).any()
    ):
        raise SepviewerError(f"A mask holds no NaN values, but {source.image.name} does.")
    return source.mask_block(box[0].start, box[1:])[0]


def carry_strokes(strokes: Strokes, image: Image) -> Strokes:
    """Return the strokes for an image whose slices were renamed as time points, or the reverse."""
    if strokes.shape == image.label_shape or not strokes.blocks:
        return dataclasses.replace(strokes, shape=image.label_shape)
    if strokes.shape[1::-1] != image.label_shape[:2]:
        raise SepviewerError("These axes would merge painted slices. Erase the strokes first.")
    blocks: dict[Corner, Array] = {
        (z, t, y, x): block for (t, z, y, x), block in strokes.blocks.items()
    }
    return Strokes(image.label_shape, blocks, strokes.binary)


def carry_edits(
    corrections: Corrections, examples: tuple[Example, ...], old: Image, new: Image
) -> tuple[Corrections, tuple[Example, ...]]:
    """Carry corrections and examples over a change of axes, as `carry_strokes` does strokes."""
    if old.label_shape == new.label_shape:
        return corrections, examples
    if (corrections.deleted or examples) and old.label_shape[1::-1] != new.label_shape[:2]:
        raise SepviewerError("These axes would merge slices with corrections or examples on them.")

    def swapped(place: Place) -> Place:
        return place[1], place[0], place[2], place[3]

    painted = None if corrections.painted is None else carry_strokes(corrections.painted, new)
    moved = tuple(dataclasses.replace(e, place=e.place and swapped(e.place)) for e in examples)
    return Corrections(painted, tuple(map(swapped, corrections.deleted)), corrections.region), moved


def strokes_image(strokes: Strokes, image: Image, classes: Sequence[PixelClass]) -> Image:
    """Return strokes as an image that `write_image` saves and `train` takes."""
    return Image.from_array(
        strokes, "TZYX", image.spacing, classes=tuple(classes), interval=image.interval
    )


def label_blocks(image: Image) -> list[Box]:
    """Return pieces of single slices that cover T, Z, Y, X, each starting at a block of strokes."""
    return split(image.label_shape, _READ_SHAPE, (1, 1, BLOCK, BLOCK))


def _corner(box: Box) -> Corner:
    return tuple(span.start for span in box)
