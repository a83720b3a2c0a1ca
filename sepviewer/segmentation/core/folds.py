"""Holding labels out to judge by: whole strokes, dealt into folds, or squares."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import scipy

from sepviewer.data.arrays import Array
from sepviewer.data.errors import SepviewerError
from sepviewer.data.strokes import BLOCK, Corner, Strokes
from sepviewer.kernels.graphs import connected

Piece = tuple[int, Corner, int, int]
"""A stroke's part in one block: the image, the block, the class, and its label there."""

Fold = tuple[list[Strokes], list[Strokes]]
"""Each image's kept labels, and those held out."""

_MOST_CELLS = 64  # anything larger is a filled area, and is dealt block by block


def stroke_folds(strokes: Sequence[Strokes], count: int, seed: int) -> list[Fold]:
    """Deal whole strokes into folds, so that every class is in every fold's kept part."""
    labels = {
        (image, corner, number): scipy.ndimage.label(block == number, np.ones((3, 3)))[0]
        for image, entry in enumerate(strokes)
        for corner, block in sorted(entry.blocks.items())
        for number in np.unique(block[block > 0]).tolist()
    }
    by_class: dict[int, list[list[Piece]]] = defaultdict(list)
    for pieces in _whole_strokes(labels):
        parts = [pieces] if len(pieces) <= _MOST_CELLS else [[piece] for piece in pieces]
        by_class[pieces[0][2]] += parts
    if len(by_class) < 2 or min(map(len, by_class.values())) < 2:
        raise SepviewerError("To check on unseen strokes, paint two or more apart in every class.")

    rng = np.random.default_rng(seed)
    dealt = [{corner: np.full((BLOCK, BLOCK), -1) for corner in entry.blocks} for entry in strokes]
    for group in by_class.values():
        for turn, index in enumerate(rng.permutation(len(group))):
            for image, corner, number, label in group[index]:
                dealt[image][corner][labels[image, corner, number] == label] = turn % count

    return [
        _parted(strokes, [{key: block == fold for key, block in own.items()} for own in dealt])
        for fold in range(min(count, max(map(len, by_class.values()))))
    ]


def square_fold(strokes: Sequence[Strokes], side: int, count: int, seed: int) -> Fold:
    """Hold out about one in `count` squares, whose `side` divides a block's."""
    rng, square = np.random.default_rng(seed), np.ones((side, side), bool)
    held = [
        {
            key: np.kron(rng.random((BLOCK // side,) * 2) < 1 / count, square)
            for key in sorted(own.blocks)
        }
        for own in strokes
    ]
    return _parted(strokes, held)


def _parted(strokes: Sequence[Strokes], held: Sequence[Mapping[Corner, Array]]) -> Fold:
    pairs = list(zip(strokes, held, strict=True))
    kept = [own.where({key: ~mask for key, mask in masks.items()}) for own, masks in pairs]
    return kept, [own.where(masks) for own, masks in pairs]


def _whole_strokes(labels: dict[tuple[int, Corner, int], Array]) -> list[list[Piece]]:
    """Join the pieces that touch across the borders of blocks."""
    pieces = sorted((*key, n) for key, block in labels.items() for n in range(1, block.max() + 1))
    place, links = {piece: index for index, piece in enumerate(pieces)}, []
    for key, block in labels.items():
        image, (t, z, y, x), number = key
        for corner, axis in (((t, z, y + BLOCK, x), 0), ((t, z, y, x + BLOCK), 1)):
            if (other := labels.get((image, corner, number))) is None:
                continue
            own, facing = block.take(-1, axis).tolist(), np.pad(other.take(0, axis), 1).tolist()
            for a, b in {
                pair for shift in range(3) for pair in zip(own, facing[shift:], strict=False)
            }:
                if a and b:
                    links.append((place[*key, a], place[image, corner, number, b]))
    strokes: dict[int, list[Piece]] = defaultdict(list)
    for piece, stroke in zip(
        pieces, connected(len(pieces), np.reshape(links, (-1, 2))), strict=True
    ):
        strokes[stroke].append(piece)
    return list(strokes.values())
