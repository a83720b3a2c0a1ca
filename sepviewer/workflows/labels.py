"""Turning label images and masks, as people have them, into sparse strokes."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sepviewer.core.mask_classes import Survey, renumberings
from sepviewer.data.arrays import Array, Box, describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.examples import Example
from sepviewer.data.image import MAX_CLASS, Image, PixelClass
from sepviewer.data.measuring import Corrections, Place
from sepviewer.data.strokes import CELL, Corner, Strokes, split_into_cells
from sepviewer.workflows.tiling import split

_BLOCK = (1, 1, 32 * CELL, 32 * CELL)


def as_strokes(labels: Any, image: Image) -> Strokes:
    """Read strokes for `image`: 0 is unpainted, and 1… are classes."""
    if isinstance(labels, Strokes) and labels.shape == image.label_shape:
        return labels
    source = LabelSource(labels, image, "strokes")
    cells: dict[Corner, Array] = {}
    for box in label_blocks(image):
        cells.update(split_into_cells(_corner(box), source.numbers(box)))
    return Strokes(image.label_shape, cells)


def masks_as_strokes(masks: Any, within: Any, images: Sequence[Image]) -> list[Strokes]:
    """Read a full mask for each image, keeping the part inside its field of view, if it has one.

    See `core.mask_classes` for how values become classes. A model's results keep their own.
    """
    count = len(images)
    sources = [
        LabelSource(*pair, "mask")
        for pair in zip(one_each(masks, "masks", count), images, strict=True)
    ]
    fields = one_each([None] * count if within is None else within, "fields of view", count)
    rules, results = renumberings(list(map(_survey, sources, images))), []
    for source, renumber, given, image in zip(sources, rules, fields, images, strict=True):
        inside = (
            None if given is None else _field(LabelSource(given, image, "field of view"), image)
        )
        cells: dict[Corner, Array] = {}
        for box in label_blocks(image):
            numbers = source.numbers(box) if source.image.classes else renumber(source.values(box))
            cells.update(
                split_into_cells(_corner(box), numbers * (inside(box) if inside else True))
            )
        results.append(Strokes(image.label_shape, cells))
    return results


def labels_as_strokes(
    images: Sequence[Image], strokes: Any, masks: Any, within: Any
) -> list[Strokes]:
    """The labels that `train` and `refine` are given."""
    if (strokes is None) == (masks is None):
        raise SepviewerError("Training needs either strokes or masks, and not both.")
    if masks is not None:
        return masks_as_strokes(masks, within, images)
    if within is not None:
        raise SepviewerError("A field of view goes with masks; strokes need none.")
    return list(map(as_strokes, one_each(strokes, "strokes", len(images)), images))


def one_each(items: Any, role: str, count: int) -> list[Any]:
    items = list(items) if isinstance(items, list | tuple) else [items]
    if len(items) != count:
        raise SepviewerError(
            f"The number of {role} given is {len(items)}, but there are {count} images."
        )
    return items


def _survey(source: "LabelSource", image: Image) -> Survey:
    survey = Survey(source.is_colour)
    for box in () if source.image.classes else label_blocks(image):
        values = source.values(box)
        if not np.isfinite(values).all() or values.min() < 0:
            raise SepviewerError(
                f"A mask holds no negative or NaN values, but {source.image.name} does."
            )
        survey.add(values)
    survey.levels = survey.levels or Counter({0: 1})
    return survey


def _field(source: "LabelSource", image: Image) -> Callable[[Box], Array]:
    """Where in a box a field of view is set, even one whose edges JPEG has softened."""
    if rule := _survey(source, image).own_rule():
        return lambda box: rule(source.values(box)) > 1
    ground = source.image.background if source.image.classes else 0
    return lambda box: source.values(box) != ground


def carry_strokes(strokes: Strokes, image: Image) -> Strokes:
    """The strokes for an image whose slices were renamed as time points, or the reverse."""
    if strokes.shape == image.label_shape or not strokes.cells:
        return Strokes(image.label_shape, strokes.cells)
    if strokes.shape[1::-1] != image.label_shape[:2]:
        raise SepviewerError("These axes would merge painted slices. Erase the strokes first.")
    cells: dict[Corner, Array] = {
        (z, t, y, x): cell for (t, z, y, x), cell in strokes.cells.items()
    }
    return Strokes(image.label_shape, cells)


def carry_edits(
    corrections: Corrections, examples: tuple[Example, ...], old: Image, new: Image
) -> tuple[Corrections, tuple[Example, ...]]:
    """The same for what was done in the Measure and Objects steps."""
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
    """Strokes as an image that `write_image` saves and `train` takes."""
    return Image.from_array(strokes, "TZYX", image.spacing, classes=tuple(classes))


def label_blocks(image: Image) -> list[Box]:
    """Pieces of single slices that cover T, Z, Y, X, each starting at a cell of strokes."""
    return split(image.label_shape, _BLOCK, (1, 1, CELL, CELL))


class LabelSource:
    """An Image or a plain array of labels, checked against the image that it describes."""

    def __init__(self, labels: Any, image: Image, role: str) -> None:
        if not isinstance(labels, Image):
            axes = len(getattr(labels, "shape", "YX"))
            named = "TCZYX" if axes > 4 else "TZYX"[-axes:]
            labels = Image.from_array(labels, named, name=f"the {role}")
        if labels.palette_indices is not None:
            labels = dataclasses.replace(labels, data=_black_as_zero(labels))
        self.is_colour = (
            role != "strokes" and labels.channels == 3 and labels.data.dtype == np.uint8
        )
        self.image: Image = labels
        # A stack of labels cannot say whether its pages are slices or time points.
        given, wanted = labels.label_shape, image.label_shape
        self._swapped = given != wanted and 1 in given[:2]
        if ((given[1], given[0], *given[2:]) if self._swapped else given) != wanted:
            raise SepviewerError(
                f"The size of {labels.name} is {_size(given)}, but {image.name} is {_size(wanted)}."
            )

    def values(self, box: Box) -> Array:
        return self.block(box[0].start, box[1:])[0]

    def channels(self, frame: int, box: Box) -> Array:
        """(C, z, y, x) in a box of the image."""
        if self._swapped:
            return np.asarray(self.image.data[box[0], :, frame, *box[1:]]).swapaxes(0, 1)
        return np.asarray(self.image.data[frame, :, *box])

    def block(self, frame: int, box: Box) -> Array:
        channels = self.channels(frame, box)
        if self.is_colour:
            return np.tensordot([1, 2**8, 2**16], channels, 1)
        if (channels[1:] != channels[0]).any():
            raise SepviewerError(
                f"{self.image.name} has {len(channels)} channels that differ; "
                "labels are one channel of class numbers."
            )
        return channels[0]

    def numbers(self, box: Box) -> Array:
        values = self.values(box)
        with np.errstate(invalid="ignore"):
            numbers = values.astype(np.uint8)
        if values.dtype != np.uint8 and (wrong := numbers != values).any():
            raise SepviewerError(
                f"Labels are whole numbers from 0 to {MAX_CLASS}, "
                f"but {self.image.name} holds {values[wrong][0]:g}."
            )
        return numbers


def _black_as_zero(picture: Image) -> Array:
    """A palette picture's indices. A program that chose the palette may have put black anywhere."""
    indices, black = np.asarray(picture.palette_indices), ~np.asarray(picture).any(1, keepdims=True)
    if not black.any():
        return indices
    return np.where(black, 0, np.where(indices == 0, indices[black][0], indices))


def _corner(box: Box) -> Corner:
    return tuple(span.start for span in box)


def _size(shape: tuple[int, ...]) -> str:
    axes = [(a, size) for a, size in zip("TZYX", shape, strict=True) if size > 1 or a in "YX"]
    return f"{describe_shape(tuple(size for _, size in axes))} ({''.join(a for a, _ in axes)})"
