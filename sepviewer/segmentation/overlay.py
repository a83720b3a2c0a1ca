"""The live overlay: a model's answer for a view, nearest the eye first, from a cache of tiles."""

import enum
import itertools
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache, cached

from sepviewer.data.arrays import Array, Box, Floats, overlap
from sepviewer.data.image import Image
from sepviewer.data.model import ModelRecord
from sepviewer.data.strokes import Strokes
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.images.view import View, read_view
from sepviewer.kernels.regions import find_boundaries
from sepviewer.segmentation.core.mlp import softmax
from sepviewer.segmentation.evaluation import truth_groups
from sepviewer.segmentation.prediction import Predictor, biased_logits, class_map

LIVE_VOXELS = 2**26
"""The most that is computed for one view; what lies further from its centre is left blank."""
MISSED, SPURIOUS = 1, 2
"""The values of an overlay of errors."""
_CACHE_BYTES = 2**29
_SLICE_TILES = {0: (1, 256, 512), 1: (64, 1, 512), 2: (64, 512, 1)}
_THICK_TILE = (16, 256, 256)
_BATCH = 16


class OverlayStyle(enum.Enum):
    FILLED = "Classes"
    OUTLINED = "Outlines"
    PROBABILITY = "Probability"
    UNCERTAINTY = "Uncertainty"
    ERRORS = "Errors"

    @property
    def is_shaded(self) -> bool:
        """Its pictures hold strengths from 0 to 255, where the others hold labels."""
        return self in (OverlayStyle.PROBABILITY, OverlayStyle.UNCERTAINTY)


@dataclass(frozen=True, eq=False)
class OverlaySpec:
    """How scores become a picture. Only `record`'s last stage counts, so it may change freely.

    `number` is the class whose probability is shown.
    """

    record: ModelRecord
    style: OverlayStyle = OverlayStyle.FILLED
    number: int = 0
    truth: Strokes | None = None

    def values(self, scores: Floats, frame: int, box: Box) -> Array:
        record, logits = self.record, biased_logits(self.record, scores)
        if self.style is OverlayStyle.UNCERTAINTY:
            return (255 * uncertainty(logits)).astype(np.uint8)
        if self.style is OverlayStyle.PROBABILITY:
            chosen = np.equal(record.classifier.numbers, self.number)
            return np.rint(255 * softmax(logits)[chosen].sum(axis=0)).astype(np.uint8)
        classes = class_map(record, logits)
        if self.style is not OverlayStyle.ERRORS:
            return classes * (classes != record.background)
        if self.truth is None:
            return 0 * classes
        labels, as_truth = self.truth[frame, *box], np.zeros(256, np.uint8)
        for number, group in truth_groups(record, [self.truth]).items():
            as_truth[list(group)] = number
        kind = np.where(classes == record.background, np.uint8(MISSED), np.uint8(SPURIOUS))
        return kind * ((labels > 0) & (labels != as_truth[classes]))

    def finish(self, picture: Array) -> Array:
        if self.style is not OverlayStyle.OUTLINED or picture.ndim > 2:
            return picture.copy()
        return picture * find_boundaries(picture)


def uncertainty(logits: Floats) -> Floats:
    """Return 1 where the two likeliest classes tie, and 0 where one is certain."""
    chances = softmax(logits)
    first, second = chances if len(chances) == 2 else np.sort(chances, axis=0)[-2:]
    return 1 - abs(first - second)


class LiveOverlay:
    """One model's scores on one image."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        tiles = LRUCache[object, Floats](_CACHE_BYTES, lambda scores: scores.nbytes)
        self._tile = cached(tiles, lock=threading.Lock())(predictor.scores)

    def render(
        self,
        view: View,
        visible: Box,
        look: OverlaySpec,
        show: Callable[[Array], object],
        progress: Progress,
    ) -> bool:
        """Call `show` with the picture: once `visible` is done, and then as the rest is.

        Returns whether the whole view is covered.
        """
        tiles, complete = _tiles_by_distance(view, visible)
        picture = np.zeros(view.shape, np.uint8)
        lock = threading.Lock()

        def add(box: Box) -> None:
            block = look.values(self._tile(view.frame, box), view.frame, box)
            with lock:
                view.merge(picture, block, box)

        seen = [box for box in tiles if overlap(box, visible)]
        others = [box for box in tiles if not overlap(box, visible)]
        # A large job is shown in parts; an ordinary view at once, so that it does not flicker.
        batches = [p[at : at + _BATCH] for p in (seen, others) for at in range(0, len(p), _BATCH)]
        done = 0
        for batch in batches:
            share = progress.part(done / len(tiles), (done + len(batch)) / len(tiles))
            run_tiles(add, batch, progress=share)
            done += len(batch)
            show(look.finish(picture))
        return complete


def result_picture(view: View, result: Image, look: OverlaySpec, progress: Progress) -> Array:
    """Return the same picture of classes as the live overlay's, from a finished segmentation."""
    picture = read_view(view, result, progress)[0]
    return look.finish(picture * (picture != result.background))


def _tiles_by_distance(view: View, visible: Box) -> tuple[list[Box], bool]:
    size = _SLICE_TILES[view.normal or 0] if view.is_slice else _THICK_TILE
    most = LIVE_VOXELS // math.prod(size)
    centre = [(span.start + span.stop) / 2 for span in visible]
    spans = []
    for axis, (side, extent) in enumerate(zip(size, view.image.volume_shape, strict=True)):
        starts = np.arange(view.starts[axis] // side * side, view.stops[axis], side)
        nearest = starts[np.argsort(abs(starts + side / 2 - centre[axis]), kind="stable")]
        spans.append([slice(at, min(at + side, extent)) for at in nearest.tolist()])

    def distance(box: Box) -> float:
        return math.dist([(span.start + span.stop) / 2 for span in box][1:], centre[1:])

    near = itertools.product(spans[0][:most], spans[1][:64], spans[2][:64])
    tiles = sorted(near, key=distance)[:most]
    return list(tiles), len(tiles) == math.prod(map(len, spans))
