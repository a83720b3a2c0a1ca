"""Objects as a sorter sees them, and the examples that it learns from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import PixelClass
from sepviewer.data.measuring import Place

PIXELS, MICROMETRES, SHAPE = 0, 1, slice(2, 5)
"""The columns of `ObjectCrops.figures`; each channel's mean and deviation follow them."""


@dataclass(frozen=True, eq=False)
class ObjectCrops:
    """`pictures` are aligned crops, (n, 1 + channels, z, y, x).

    `figures` are the radius in pixels and in µm (or NaN), two elongations, roundness, and the
    brightness. So nothing is lost of what aligning takes out.
    """

    pictures: Array
    figures: Array

    def __post_init__(self) -> None:
        shaped = self.pictures.ndim == 5 and self.pictures.shape[1] > 0
        if not shaped or self.figures.shape != (len(self), SHAPE.stop + 2 * self.channels):
            raise SepviewerError("Its examples of objects are damaged.")

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, which: Any) -> Self:
        return type(self)(self.pictures[which], self.figures[which])

    @property
    def channels(self) -> int:
        return self.pictures.shape[1] - 1

    @property
    def kind(self) -> str:
        channels = {0: "no image", 1: "1 channel"}.get(self.channels, f"{self.channels} channels")
        return f"{'2D' if self.pictures.shape[2] == 1 else '3D'} with {channels}"

    @classmethod
    def joined(cls, parts: Sequence[ObjectCrops]) -> Self:
        if len(kinds := {part.kind for part in parts}) > 1:
            raise SepviewerError(f"The examples do not go together: {' and '.join(sorted(kinds))}.")
        return cls(
            *(np.concatenate([getattr(p, n) for p in parts]) for n in ("pictures", "figures"))
        )


@dataclass(frozen=True, eq=False)
class Example:
    """One object of the class `number`.

    If it was clicked, `place` is a voxel inside it, and `pixel_class` is its mask's class.
    """

    number: int
    portrait: ObjectCrops
    place: Place | None = None
    pixel_class: int | None = None


def object_class(number: int, name: str = "") -> PixelClass:
    """Make an object class, which has a number, a name and a colour, as a pixel class does."""
    return PixelClass(number, name or f"Kind {number}", PixelClass.numbered(number).colour)


@dataclass(frozen=True, eq=False)
class SorterRecord:
    """A sorter is its examples: learning from them takes a moment, and always ends alike."""

    classes: tuple[PixelClass, ...] = (object_class(1), object_class(2))
    examples: tuple[Example, ...] = ()
    sparsity: float = 0.1

    @property
    def can_sort(self) -> bool:
        return len({example.number for example in self.examples}) > 1

    def including(self, examples: Iterable[Example]) -> Self:
        return type(self)(self.classes, (*self.examples, *examples), self.sparsity)

    def __post_init__(self) -> None:
        numbers = {entry.number for entry in self.classes}
        if not numbers or not all(
            e.number in numbers and len(e.portrait) == 1 for e in self.examples
        ):
            raise SepviewerError("Its examples of objects are damaged.")
