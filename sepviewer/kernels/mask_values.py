"""What the values of masks mean. People save classes, objects and probabilities in many ways."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import MAX_CLASS
from sepviewer.data.measuring import MASK_KINDS
from sepviewer.data.run_length import Runs
from sepviewer.kernels.regions import label
from sepviewer.kernels.run_length import encode, overlaps

_MOST_CLASSES = 16  # that are recognised without being told
_SET = {1, 255, 65535}  # what a binary mask holds beside 0
_FULL_SCALES = (100, 255, 1000, 4095, 65535)
_MOST_IN_A_CLASS_MAP = 5  # more regions than this, each of its own value, are objects
_WHOLE_SHARE = 0.6
_WORDS = {
    "classes": "classes, one for each value",
    "objects": "numbered objects of one class",
    "binary": "one class on a background",
    "probability": "probabilities or soft edges, cut at half",
}


@dataclass
class MaskValues:
    """What one mask holds, gathered block by block. Colours are packed as one number each.

    `levels` counts the voxels of each value, unless the values are `fractional`.
    """

    name: str
    dtype: np.dtype[np.generic]
    coloured: bool = False
    levels: Counter[int] = field(default_factory=Counter)
    fractional: bool = False
    top: float = 0
    # Over all blocks: the values, their connected pieces, and the values that look like one object.
    values: int = 0
    pieces: int = 0
    whole: int = 0
    # Runs below the top value, those of them that are one voxel thin, and runs that meet others.
    shades: int = 0
    thin: int = 0
    touching: int = 0

    def add(self, block: Array) -> None:
        """Take in a ZYX block of numbers from 0 up."""
        self.top = max(self.top, float(brightness_of(block, self.coloured).max()))
        self.fractional |= block.dtype.kind == "f" and bool((block % 1).any())
        if self.fractional:
            return
        runs = encode(block, (0, 0, 0), block.shape)
        alike = not len(runs) or runs.values.min() == runs.values.max()
        levels, index = (
            (runs.values[:1], 0 * runs.values) if alike else np.unique(runs.values, False, True)
        )
        sizes = np.bincount(index, runs.lengths).astype(int)
        self.levels.update(dict(zip(levels.tolist(), sizes.tolist(), strict=True)))
        self.levels += Counter({0: block.size - int(sizes.sum())})
        if len(levels) > 2:
            self._add_shading(runs, levels[-1])
        if 0 < len(levels) <= _MOST_CLASSES:
            self._add_pieces(runs, index, len(levels))

    def _add_shading(self, runs: Runs, top: int) -> None:
        own, below, _ = overlaps(runs, runs, runs.strides[1])
        alike = runs.values[own] == runs.values[below]
        thick, touching = np.zeros((2, len(runs)), bool)
        thick[own[alike]] = touching[own[~alike]] = True
        thick &= runs.lengths > 1
        touching[:-1] |= runs.begins[1:] == runs.ends[:-1]
        shades = runs.values < top
        self.shades += int(shades.sum())
        self.thin += int((shades & ~thick).sum())
        self.touching += int(touching.sum())

    def _add_pieces(self, runs: Runs, index: Array, count: int) -> None:
        parts = label(runs)
        owners = np.zeros(parts.count, np.int64)
        owners[parts.values - 1] = index
        # A nucleus inside its cell is a class, though each is in one piece.
        gaps = np.concatenate([[True], runs.begins[1:] != runs.ends[:-1], [True]])
        outer = np.bincount(index, gaps[:-1] | gaps[1:]) > 0
        self.values, self.pieces = self.values + count, self.pieces + parts.count
        self.whole += int(np.sum(outer & (np.bincount(owners) == 1)))

    @property
    def marks(self) -> list[int]:
        return sorted(self.levels.keys() - {0})

    @property
    def full_scale(self) -> float:
        """The value of certainty, if these are probabilities."""
        if self.top in _FULL_SCALES:
            return self.top
        if self.fractional or (self.top <= 1 and self.dtype.itemsize != 2):
            return 1 if self.dtype.kind in "fb" else 255
        return 65535 if self.top > 255 or self.dtype.itemsize == 2 else 255

    @property
    def evident_kind(self) -> str | None:
        """What the mask is whatever it comes with; None if it has too few values to say."""
        marks, many = self.marks, len(self.marks) > _MOST_CLASSES
        # Shades are one voxel thin, and run into each other. Tiny objects lie apart.
        soft = min(self.thin, self.touching) > self.shades / 2
        if self.fractional or (soft and (many or self.top in (255, 65535))):
            return "probability"
        if many:
            return "objects"
        two_levels = len(marks) == 2 and not self.levels[0] and not self.coloured
        if two_levels and marks[0] < self.full_scale / 2 < marks[1]:
            return "probability"
        # A lone 1 in a few pieces could also be the first object or class.
        is_set = self.coloured or _SET.issuperset(marks)
        return "binary" if len(marks) == 1 and is_set and marks != [1] else None


@dataclass(frozen=True)
class MaskMeaning:
    """How to read one mask. For classes, `levels` has those of all masks given with it.

    `ground` is the background's value, and probabilities count from `cut` upwards.
    """

    kind: str
    coloured: bool = False
    ground: int = 0
    cut: float = 0
    levels: tuple[int, ...] = ()

    def structures(self, block: Array) -> Array:
        """Return whole numbers, with 0 for the background: a class's or an object's value, or else
        1.
        """
        if self.kind == "probability":
            return brightness_of(block, self.coloured) >= self.cut
        if self.kind == "binary":
            return block != self.ground
        return np.where(block == self.ground, 0, block) if self.ground else block

    def class_numbers(self, block: Array) -> Array:
        """Return classes as `train` numbers them, from 1."""
        if self.kind != "classes":
            return (self.structures(block) > 0) + np.uint8(1)
        levels = np.array(self.levels)
        if levels[-1] <= _MOST_CLASSES:
            numbers = levels + (levels[0] == 0)
        else:
            numbers = np.argsort(np.argsort(levels != self.ground, kind="stable")) + 1
        if numbers.max() > MAX_CLASS:
            raise SepviewerError(f"There are at most {MAX_CLASS} classes, not {len(levels)}.")
        return numbers.astype(np.uint8)[np.searchsorted(levels, block)]


def interpret(masks: Sequence[MaskValues], kind: str | None) -> tuple[list[MaskMeaning], str]:
    """Decide once what these masks are, unless `kind` says so. Also returns that in a sentence."""
    if kind not in (None, *MASK_KINDS):
        raise SepviewerError(f"A mask's kind is one of {', '.join(MASK_KINDS)}, not {kind!r}.")
    shared = kind or _shared_kind(masks)
    kinds = [kind or _own_kind(mask, shared) for mask in masks]
    classes = [mask.levels for mask, own in zip(masks, kinds, strict=True) if own == "classes"]
    levels, meanings = tuple(sorted(set().union(*classes))), []
    colours = sum((mask.levels for mask in masks if mask.coloured), Counter[int]())
    for mask, own in zip(masks, kinds, strict=True):
        if mask.fractional and own in ("classes", "objects"):
            raise SepviewerError(f"{mask.name} is no mask of {own}: it holds fractions.")
        # Where no colour is black, the commonest is the background.
        ground = colours.most_common(1)[0][0] if mask.coloured and not colours[0] else 0
        meanings.append(MaskMeaning(own, mask.coloured, ground, mask.full_scale / 2, levels))
    subject = "The mask is" if len(masks) == 1 else f"The {len(masks)} masks are"
    read_as = " or ".join(_WORDS[own] for own in dict.fromkeys(kinds))
    return meanings, f"{subject} read as {read_as}."


def brightness_of(values: Array, coloured: bool) -> Array:
    """Return the values themselves or, for packed colours, the brightest channel."""
    return np.max([values >> shift & 255 for shift in (0, 8, 16)], axis=0) if coloured else values


def _shared_kind(masks: Sequence[MaskValues]) -> str:
    evident = {mask.evident_kind: mask for mask in masks}
    several = [mask for mask in masks if not mask.evident_kind and len(mask.marks) > 1]
    if numbered := evident.get("objects"):
        if scattered := [m for m in several if m.pieces > 3 * m.values and not m.whole]:
            raise SepviewerError(
                f"{numbered.name} holds numbered objects, but {scattered[0].name} holds classes. "
                "Give them apart, or say which kind of mask they are."
            )
        return "objects"
    if "probability" in evident and all(mask.marks[0] > _MOST_CLASSES for mask in several):
        return "probability"
    if several:
        return "objects" if _are_objects(several) else "classes"
    marks = {mark for mask in masks if not mask.evident_kind for mark in mask.marks}
    if marks and min(marks) > _MOST_CLASSES and not any(mask.levels[0] for mask in masks):
        return "probability"  # the same everywhere, as of an empty well
    return (
        "binary" if marks <= {1} or (len(marks) == 1 and min(marks) > _MOST_CLASSES) else "classes"
    )


def _own_kind(mask: MaskValues, shared: str) -> str:
    """Return the shared kind, unless the mask cannot be of it."""
    if shared == "classes" and mask.evident_kind == "binary":
        return shared
    many_ones = mask.marks == [1] and (shared == "probability" or mask.pieces > 2 * mask.values)
    return mask.evident_kind or ("binary" if many_ones and shared != "classes" else shared)


def _are_objects(masks: Sequence[MaskValues]) -> bool:
    """Return whether nearly every value is one connected region, as instance labels are."""
    values, pieces, whole = np.sum([(m.values, m.pieces, m.whole) for m in masks], axis=0)
    levels = sum((mask.levels for mask in masks), Counter[int]())
    on_background = all(count < levels[0] for level, count in levels.items() if level)
    many = len(levels) > _MOST_IN_A_CLASS_MAP + 1
    grey_levels = max(levels) == 255
    return bool(
        pieces < 2 * values
        and (many or (whole > _WHOLE_SHARE * values and on_background and not grey_levels))
    )
