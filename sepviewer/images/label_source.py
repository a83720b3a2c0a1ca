"""Reading label images by region, and working out what the values of masks mean."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, Box, describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import MAX_CLASS, Image
from sepviewer.execution.budget import Budget
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import split
from sepviewer.kernels.mask_values import MaskMeaning, MaskValues, interpret

_BYTES_A_VOXEL = 100  # in surveying a mask of noise, whose every voxel is a run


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
        self.shape = image.label_shape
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
        """Return the (C, z, y, x) values in a box of the image."""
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

    def mask_block(self, frame: int, box: Box) -> Array:
        """Read a mask as `block` does. A model's probabilities give their likeliest class."""
        own = self.image
        if own.channels == len(own.classes) > 1:
            numbers = np.array([entry.number for entry in own.classes], np.uint8)
            return numbers[self.channels(frame, box).argmax(axis=0)]
        values = self.block(frame, box)
        if values.dtype.kind == "f":
            values = np.where(np.isnan(values), 0, values)
        if (
            not np.can_cast(values.dtype, np.uint16)
            and not 0 <= values.min() <= values.max() < 2**31
        ):
            raise SepviewerError(
                f"{own.name} is no mask: it has negative or huge values. Segment it first."
            )
        return values

    def survey(self, budget: Budget, progress: Progress) -> MaskValues | MaskMeaning:
        """Return what a mask holds or, for one of sepviewer's, what it says that it means."""
        if self.image.classes:
            return MaskMeaning("classes", ground=self.image.background)
        if self.image.numbers_objects:
            return MaskMeaning("objects")
        values = MaskValues(self.image.name, np.dtype(self.image.data.dtype), self.is_colour)
        boxes = slabs(self.shape[1:], budget.total / _BYTES_A_VOXEL)
        for frame in range(self.shape[0]):
            for box in boxes:
                progress.check()
                values.add(self.mask_block(frame, box))
        if values.fractional and values.top > values.full_scale:
            raise SepviewerError(
                f"{values.name} is no mask: its values are not whole numbers, nor probabilities "
                "from 0 to 1. Segment it first."
            )
        return values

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


def mask_meanings(
    sources: Iterable[LabelSource], kind: str | None, budget: Budget, progress: Progress
) -> tuple[list[MaskMeaning], tuple[str, ...]]:
    """Return what each of the masks given together means, and a note of that if it was inferred."""
    return meanings_of([source.survey(budget, progress) for source in sources], kind)


def meanings_of(
    surveys: Sequence[MaskValues | MaskMeaning], kind: str | None
) -> tuple[list[MaskMeaning], tuple[str, ...]]:
    unknown = [values for values in surveys if isinstance(values, MaskValues)]
    meanings, sentence = interpret(unknown, kind) if unknown else ([], "")
    inferred = iter(meanings)
    each = [own if isinstance(own, MaskMeaning) else next(inferred) for own in surveys]
    return each, (sentence,) * bool(unknown and not kind)


def _black_as_zero(picture: Image) -> Array:
    """Return a palette picture's indices.

    A program that chose the palette may have put black anywhere.
    """
    indices, black = np.asarray(picture.palette_indices), ~np.asarray(picture).any(1, keepdims=True)
    if not black.any():
        return indices
    return np.where(black, 0, np.where(indices == 0, indices[black][0], indices))


def slabs(shape: Sequence[int], most_voxels: float) -> list[Box]:
    """Return boxes of whole slices or, where a slice is too large, of whole rows."""
    rows = max(1, int(min(most_voxels, 2**23) // shape[2]))
    return split(shape, (max(1, rows // shape[1]), rows, shape[2]))


def _size(shape: tuple[int, ...]) -> str:
    axes = [(a, size) for a, size in zip("TZYX", shape, strict=True) if size > 1 or a in "YX"]
    return f"{describe_shape(tuple(size for _, size in axes))} ({''.join(a for a, _ in axes)})"
