"""The live overlay: a model's answer for a view, nearest the eye first, from a cache of tiles."""

import itertools
import math
import threading
from collections import OrderedDict
from collections.abc import Callable

import numpy as np

from sepviewer.data.arrays import Array, Box, overlap
from sepviewer.data.image import Image
from sepviewer.workflows.prediction import Predictor
from sepviewer.workflows.progress import Progress
from sepviewer.workflows.tiling import run_tiles
from sepviewer.workflows.viewing import View, read_view

LIVE_VOXELS = 2**26
"""The most that is computed for one view; what lies further from its centre is left blank."""
_CACHE_BYTES = 2**28
_SLICE_TILES = {0: (1, 256, 256), 1: (64, 1, 512), 2: (64, 512, 1)}
_THICK_TILE = (16, 256, 256)


class LiveOverlay:
    """One model's classes on one image."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self._tiles = OrderedDict[tuple[int, ...], Array]()
        self._held = 0
        self._lock = threading.Lock()

    def render(
        self, view: View, visible: Box, show: Callable[[Array], object], progress: Progress
    ) -> bool:
        """Call `show` with the picture: once `visible` is done, and then as the rest is.

        The background class is 0 in it. Returns whether the whole view is covered.
        """
        tiles, complete = _tiles_by_distance(view, visible)
        picture = np.zeros(view.shape, np.uint8)
        lock = threading.Lock()

        def add(box: Box) -> None:
            block = self._tile(view.frame, box)
            with lock:
                view.merge(picture, block, box)

        seen = [box for box in tiles if overlap(box, visible)]
        others = [box for box in tiles if not overlap(box, visible)]
        # A large job is shown in parts; an ordinary view at once, so that it does not flicker.
        batches = [part[at : at + 32] for part in (seen, others) for at in range(0, len(part), 32)]
        done = 0
        for batch in batches:
            share = progress.part(done / len(tiles), (done + len(batch)) / len(tiles))
            run_tiles(add, batch, progress=share)
            done += len(batch)
            show(picture.copy())
        return complete

    def _tile(self, frame: int, box: Box) -> Array:
        key = (frame, *(span.start for span in box), *(span.stop for span in box))
        with self._lock:
            if key in self._tiles:
                self._tiles.move_to_end(key)
                return self._tiles[key]
        block = self.predictor.classes(frame, box)
        block *= block != self.predictor.record.background
        with self._lock:
            self._tiles[key] = block
            self._held += block.nbytes
            while self._held > _CACHE_BYTES:
                self._held -= self._tiles.popitem(last=False)[1].nbytes
        return block


def result_picture(view: View, result: Image, progress: Progress) -> Array:
    """The same picture as the live overlay's, from a finished segmentation."""
    classes = read_view(view, result, progress)[0]
    return classes * (classes != result.background)


def _tiles_by_distance(view: View, visible: Box) -> tuple[list[Box], bool]:
    size = _SLICE_TILES[view.normal or 0] if view.is_slice else _THICK_TILE
    most = LIVE_VOXELS // math.prod(size)
    centre = [(span.start + span.stop) / 2 for span in visible]
    spans = [
        sorted(
            (slice(at, min(at + side, extent)) for at in range(start - start % side, stop, side)),
            key=lambda span, middle=middle: abs((span.start + span.stop) / 2 - middle),  # type: ignore[misc]
        )
        for start, stop, side, extent, middle in zip(
            view.starts, view.stops, size, view.image.volume_shape, centre, strict=True
        )
    ]

    def distance(box: Box) -> float:
        return math.dist([(span.start + span.stop) / 2 for span in box][1:], centre[1:])

    near = itertools.product(spans[0][:most], spans[1][:64], spans[2][:64])
    tiles = sorted(near, key=distance)[:most]
    return list(tiles), len(tiles) == math.prod(map(len, spans))
