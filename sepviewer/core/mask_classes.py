"""What the values of a mask mean. People save classes in many ways."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from sepviewer.core.runs import encode, overlaps
from sepviewer.data.arrays import Array
from sepviewer.data.runs import Runs

MOST_CLASSES = 16
_FULL = {0, 1, 255, 65535}
_FEWEST_OBJECTS = 5

Renumbering = Callable[[Array], Array]


@dataclass
class Shading:
    """Counts of a mask's runs, which tell soft edges from numbered objects."""

    between: int = 0
    thin: int = 0
    touching: int = 0

    def add(self, runs: Runs, top: int) -> None:
        own, below, _ = overlaps(runs, runs, runs.strides[1])
        alike = runs.values[own] == runs.values[below]
        thick, touching = np.zeros((2, len(runs)), bool)
        thick[own[alike]] = touching[own[~alike]] = True
        thick &= runs.lengths > 1
        touching[:-1] |= runs.begins[1:] == runs.ends[:-1]
        between = runs.values < top
        self.between += int(between.sum())
        self.thin += int((between & ~thick).sum())
        self.touching += int(touching.sum())

    @property
    def soft(self) -> bool:
        """Shades are one voxel thin, and run into each other. Tiny objects lie apart."""
        return min(self.thin, self.touching) > self.between / 2


@dataclass
class Survey:
    """A mask's levels, gathered plane by plane. Colours are packed as one number each."""

    coloured: bool = False
    levels: Counter[float] = field(default_factory=Counter)
    shading: Shading = field(default_factory=Shading)
    scattered: bool = False

    def add(self, plane: Array) -> None:
        if plane.dtype.itemsize == 1:  # much faster than sorting
            counts = np.bincount(plane.ravel())
            levels, counts = np.flatnonzero(counts), counts[counts > 0]
        else:
            levels, counts = np.unique(plane, return_counts=True)
        self.levels.update(dict(zip(levels.tolist(), counts.tolist(), strict=True)))
        if len(levels) > 2:
            ranks = plane if plane.dtype.itemsize == 1 else _ranks(plane, levels)
            self.shading.add(encode(ranks[None], (0, 0, 0), (1, *plane.shape)), int(ranks.max()))
            if len(levels) <= MOST_CLASSES + 1:
                from skimage.measure import label  # slow to import, and few masks come here

                regions = label(np.searchsorted(levels, plane), return_num=True)[1]
                self.scattered |= regions >= len(levels)

    def own_rule(self) -> Renumbering | None:
        """The rule for a mask of one structure in many levels: soft edges, or numbered objects."""
        if len(self.levels) > MOST_CLASSES + 1:
            soft = self.shading.soft or any(level % 1 for level in self.levels)
            half = half_level(list(self.levels), self.coloured) if soft else 0
            return lambda plane: _binary(brightness_of(plane, self.coloured) > half)
        objects = len(self.levels) > _FEWEST_OBJECTS and self.levels[0] > self.levels.total() / 2
        return (lambda plane: _binary(plane > 0)) if objects and not self.scattered else None


def brightness_of(values: Array, coloured: bool) -> Array:
    """The levels themselves or, for packed colours, the brightest channel."""
    return np.max([values >> shift & 255 for shift in (0, 8, 16)], axis=0) if coloured else values


def half_level(levels: Sequence[float], coloured: bool) -> float:
    """The brightness at which soft edges are cut."""
    return float(brightness_of(np.array(levels), coloured).max()) / 2


def renumberings(surveys: Sequence[Survey]) -> list[Renumbering]:
    """Turn each mask's values into class numbers; a level means one class in all of them."""
    rules = [survey.own_rule() for survey in surveys]
    plain = [survey for survey, rule in zip(surveys, rules, strict=True) if rule is None]
    levels = sum((survey.levels for survey in plain), Counter[float]())
    values = np.array(sorted(levels) or [0])
    numbers = np.arange(1, len(values) + 1)
    if levels.keys() <= _FULL and all(len(s.levels.keys() - {0}) <= 1 for s in plain):
        numbers = 1 + (values > 0)
    elif values[-1] <= MOST_CLASSES and not (values % 1).any():
        numbers = values + (values[0] == 0)
    elif values[0] > 0 and any(survey.coloured for survey in plain):
        # Colours on a ground that is not black: the ground is the commonest.
        ground = int(np.searchsorted(values, levels.most_common(1)[0][0]))
        numbers[:ground] += 1
        numbers[ground] = 1
    table = np.minimum(numbers, 255).astype(np.uint8)

    def shared(plane: Array) -> Array:
        return table[np.searchsorted(values, plane)]

    return [rule or shared for rule in rules]


def _ranks(plane: Array, levels: Array) -> Array:
    """Small whole numbers in the order of the levels, with 0 only for 0."""
    return np.searchsorted(levels, plane) + (levels[0] > 0)


def _binary(structure: Array) -> Array:
    return structure.astype(np.uint8) + np.uint8(1)
