"""Dealing whole strokes into folds for cross-validation."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from sepviewer.data.arrays import Array
from sepviewer.data.errors import SepviewerError
from sepviewer.data.strokes import CELL, Corner, Strokes

Piece = tuple[int, Corner, int, int]
"""A stroke's part in one cell: the image, the cell, the class, and its label there."""

_MOST_CELLS = 64  # anything larger is a filled area, and is dealt cell by cell


def stroke_folds(
    strokes: Sequence[Strokes], count: int, seed: int
) -> list[tuple[list[Strokes], list[Strokes]]]:
    """Return (kept, held out) strokes for each fold. Every class is in every kept part."""
    labels = {
        (image, corner, number): ndimage.label(cell == number, np.ones((3, 3)))[0]
        for image, entry in enumerate(strokes)
        for corner, cell in sorted(entry.cells.items())
        for number in np.unique(cell[cell > 0]).tolist()
    }
    by_class: dict[int, list[list[Piece]]] = defaultdict(list)
    for pieces in _whole_strokes(labels):
        parts = [pieces] if len(pieces) <= _MOST_CELLS else [[piece] for piece in pieces]
        by_class[pieces[0][2]] += parts
    if len(by_class) < 2 or min(map(len, by_class.values())) < 2:
        raise SepviewerError("To check on unseen strokes, paint two or more apart in every class.")

    rng = np.random.default_rng(seed)
    dealt = [{corner: np.full((CELL, CELL), -1) for corner in entry.cells} for entry in strokes]
    for group in by_class.values():
        for turn, index in enumerate(rng.permutation(len(group))):
            for image, corner, number, label in group[index]:
                dealt[image][corner][labels[image, corner, number] == label] = turn % count

    def part(fold: int, held: bool) -> list[Strokes]:
        results = []
        for entry, folds in zip(strokes, dealt, strict=True):
            cells = (
                (key, cell * ((folds[key] == fold) == held)) for key, cell in entry.cells.items()
            )
            results.append(Strokes(entry.shape, {key: cell for key, cell in cells if cell.any()}))
        return results

    folds = min(count, max(map(len, by_class.values())))
    return [(part(fold, False), part(fold, True)) for fold in range(folds)]


def _whole_strokes(labels: dict[tuple[int, Corner, int], Array]) -> list[list[Piece]]:
    """Join the pieces that touch across the borders of cells."""
    pieces = DisjointSet(
        (*key, n) for key, cell in labels.items() for n in range(1, cell.max() + 1)
    )
    for key, cell in labels.items():
        image, (t, z, y, x), number = key
        for corner, axis in (((t, z, y + CELL, x), 0), ((t, z, y, x + CELL), 1)):
            if (other := labels.get((image, corner, number))) is None:
                continue
            own, facing = cell.take(-1, axis).tolist(), np.pad(other.take(0, axis), 1).tolist()
            for a, b in {
                pair for shift in range(3) for pair in zip(own, facing[shift:], strict=False)
            }:
                if a and b:
                    pieces.merge((*key, a), (image, corner, number, b))
    return sorted(map(sorted, pieces.subsets()))
