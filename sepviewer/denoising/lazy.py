"""Giving a model that was trained on denoised images its inputs denoised in the same way."""

import contextlib
import dataclasses
import functools
import json
import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cachedmethod

from sepviewer.data.arrays import Array, Box, RegionArray, box_shape
from sepviewer.data.denoising import Denoise
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.denoising.denoiser import (
    PROVENANCE_KEY,
    Denoiser,
    denoising_provenance,
)
from sepviewer.execution.budget import Budget
from sepviewer.execution.tiling import enclosing_run, run_tiles
from sepviewer.images.streaming import RunOptions
from sepviewer.io.archive import from_json
from sepviewer.io.files import reading, scratch_folder

_MOST_AT_ONCE = 2**25  # voxels of a volume that is denoised whole when any of it is read
_KEPT_BYTES = 8 * _MOST_AT_ONCE


def denoising_of(image: Image) -> Denoise | None:
    """Return how an image was denoised, if it was."""
    if PROVENANCE_KEY not in image.provenance:
        return None
    with reading(Path(image.name), "a denoised image"):
        return _parsed(json.dumps(image.provenance[PROVENANCE_KEY], sort_keys=True))


def shared_denoising(images: Sequence[Image]) -> Denoise | None:
    ways = {way: image.name for image in images if (way := denoising_of(image))}
    if len(ways) > 1:
        first, second, *_ = ways.values()
        raise SepviewerError(
            f"{first} and {second} were denoised with different settings, and a model denoises "
            "all its inputs in one way. Denoise them alike, or train on the originals."
        )
    return next(iter(ways), None)


@contextlib.contextmanager
def denoise_whole(image: Image, stage: Denoise, options: RunOptions) -> Iterator[Image]:
    """Yield the whole image denoised: in memory or, if that is too dear, in a file that is then
    removed.

    Denoising each tile as it is segmented would do the margins of both steps over and again.
    """
    size = math.prod(image.data.shape) * np.dtype(image.data.dtype).itemsize
    with contextlib.ExitStack() as stack:
        out = None
        if size > Budget(options.threads, options.memory).total / 4:
            out = Path(stack.enter_context(scratch_folder()), "denoised.tif")
        yield Denoiser(image, stage).run(out, dataclasses.replace(options, tile=None))


class DenoisedInputs:
    """Images that are denoised as they are read. Each is kept for as long as its original is."""

    def __init__(self) -> None:
        self._known = weakref.WeakKeyDictionary[Image, tuple[Denoiser, Image]]()
        self._lock = threading.Lock()

    def of(self, image: Image, stage: Denoise | None) -> Image:
        if stage is None or PROVENANCE_KEY in image.provenance:
            return image
        with self._lock:
            earlier = self._known[image][0] if image in self._known else None
            if earlier is None or earlier.settings != stage:
                # A twin of the image, since a value must not keep its own weak key alive.
                twin = earlier.image if earlier else dataclasses.replace(image)
                denoiser, origin = Denoiser(twin, stage, None, earlier), denoising_provenance(stage)
                lazy = dataclasses.replace(image, data=_Pixels(denoiser), provenance=origin)
                self._known[image] = denoiser, lazy
            return self._known[image][1]


class _Pixels(RegionArray):
    def __init__(self, denoiser: Denoiser) -> None:
        self.denoiser, self.shape, self.dtype = denoiser, denoiser.image.data.shape, denoiser.dtype
        self._cache = LRUCache[object, Array](_KEPT_BYTES, lambda pixels: pixels.nbytes)
        self._lock = threading.RLock()

    def read(self, box: Box) -> Array:
        out = np.empty(box_shape(box), self.dtype)
        frames, channels = (range(size)[s] for size, s in zip(self.shape, box[:2], strict=False))
        for t, c in np.ndindex(len(frames), len(channels)):
            if math.prod(self.shape[2:]) <= _MOST_AT_ONCE:
                with self._lock:  # one thread's read sets all the threads to work
                    out[t, c] = self._volume(frames[t], channels[c])[box[2:]]
            else:
                steps = tuple(slice(None, None, span.step) for span in box[2:])
                dense = tuple(slice(span.start, span.stop) for span in box[2:])
                out[t, c] = self._part(frames[t], channels[c], dense)[steps]
        return out

    @cachedmethod(lambda self: self._cache)
    def _volume(self, frame: int, channel: int) -> Array:
        volume, (threads, progress) = np.empty(self.shape[2:], self.dtype), enclosing_run()
        tiles, threads = self.denoiser.plan(RunOptions(threads=threads))

        def fill(box: Box) -> None:
            volume[box] = self.denoiser.region(frame, channel, box)

        run_tiles(fill, [box for t, box in tiles if t == 0], threads, progress)
        return volume

    @cachedmethod(lambda self: self._cache, lock=lambda self: self._lock)
    def _part(self, frame: int, channel: int, box: Box) -> Array:
        return self.denoiser.region(frame, channel, box)


@functools.lru_cache(8)
def _parsed(text: str) -> Denoise:
    """Parse settings through a cache, so that equal texts give one dictionary, and so are equal."""
    return from_json(Denoise, json.loads(text))
