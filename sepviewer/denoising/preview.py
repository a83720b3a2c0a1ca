"""Judging a denoising: a preview of the part on show, and its error against a clean image."""

import enum
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from sepviewer.data.arrays import Array, Box, Floats, box_between, describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.denoising.denoiser import Denoiser, full_rank
from sepviewer.denoising.ksvd import dct_dictionary
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.images.view import View

_TILE_SIDE, _SLAB = 256, 128
_MOST_PREVIEWED = 2**25
_SHOWN_A_SECOND = 2**23  # pixels; drawing more would take the time of denoising them
_JUDGED = (1, 512, 512), (16, 160, 160)
_RANKS = (4, 9, 16, 25, 36, 49, 64)


class Comparison(enum.Enum):
    HALVES = "Before | after"
    DENOISED = "Denoised"
    REMOVED = "Removed noise"


class LivePreview:
    """A view's first `channels`, denoised as far as they have been seen, and NaN elsewhere."""

    def __init__(self, denoiser: Denoiser, view: View, channels: int) -> None:
        self.denoiser, self.view = denoiser, view
        self.picture: Floats = np.full((channels, *view.shape), np.nan, np.float32)
        extent = np.subtract(view.stops, view.starts)
        # A projection needs the whole depth, and so does a volume, which has no other middle.
        side = _TILE_SIDE // (2 if extent.min() > 1 else 1)
        # Margins are done again for each tile, so a view with tiles to spare takes larger ones.
        side *= 2 if np.sort(extent)[1:].prod() > 16 * side**2 else 1
        most = [extent[axis] if axis == (view.normal or 0) else side for axis in range(3)]
        self._most, self._done = most, set[tuple[int, ...]]()
        self._next_showing = 0.0

    def render(self, visible: Box, show: Callable[[Floats], object], progress: Progress) -> bool:
        """Fill in the visible part, from its middle. Returns whether it all came to be covered."""
        view, voxels = self.view, math.prod(self._most) * len(self.picture)
        seen = [
            span if axis in view.axes else slice(view.starts[axis], view.stops[axis])
            for axis, span in enumerate(visible)
        ]
        corners = np.stack(
            np.meshgrid(
                *(
                    np.arange(start + max(0, span.start - start) // n * n, min(stop, span.stop), n)
                    for span, start, stop, n in zip(
                        seen, view.starts, view.stops, self._most, strict=True
                    )
                )
            ),
            axis=-1,
        ).reshape(-1, 3)
        middle = [
            (span.start + span.stop - n) / 2 for span, n in zip(seen, self._most, strict=True)
        ]
        order = np.argsort(np.square(corners - middle).sum(axis=1))
        wanted = order[: max(1, _MOST_PREVIEWED // voxels)]

        def fill(corner: tuple[int, ...]) -> None:
            stops = np.minimum(np.add(corner, self._most), view.stops).tolist()
            for top in range(corner[0], stops[0], _SLAB):
                progress.check()
                box = (
                    slice(top, min(top + _SLAB, stops[0])),
                    *map(slice, corner[1:], stops[1:], strict=True),
                )
                for channel, picture in enumerate(self.picture):
                    view.merge(picture, self.denoiser.region(view.frame, channel, box), box)
            self._done.add(corner)
            if time.monotonic() > self._next_showing:
                self._next_showing = time.monotonic() + self.picture.size / _SHOWN_A_SECOND
                show(self.picture)

        waiting = [c for c in map(tuple, corners[wanted].tolist()) if c not in self._done]
        run_tiles(fill, waiting, progress=progress)
        show(self.picture)
        return len(wanted) == len(order)


def comparison_picture(
    raw: Array,
    clean: Floats,
    comparison: Comparison,
    divide: int,
    limits: Sequence[tuple[float, float]],
) -> Array:
    """Return the pixels to show in place of `raw`. Halves meet at the column `divide`.

    Removed noise is stretched around the middle of each channel's display `limits`.
    """
    shown = raw.copy()
    for out, after, (low, high) in zip(shown, clean, limits, strict=False):
        known = np.isfinite(after)
        if comparison is Comparison.REMOVED:
            removed = np.subtract(out, after, out=np.zeros_like(after), where=known)
            some = removed[known][:: 1 + known.size // 99_991]
            spread = 6 * float(np.std(some, dtype=np.float64)) if len(some) else 0
            out[:] = low + (high - low) * np.clip(0.5 + removed / (spread or 1), 0, 1)
        else:
            known[..., : divide * (comparison is Comparison.HALVES)] = False
            np.copyto(out, after, "unsafe", known)
    return shown


def psnr(pixels: Array, clean: Array) -> float:
    """Return the PSNR in dB, against a peak of 255 for 8 bits, and else against the clean pixels'
    range.
    """
    peak = 255 if clean.dtype == np.uint8 else float(np.nanmax(clean)) - float(np.nanmin(clean))
    error = float(np.nanmean(np.square(np.subtract(pixels, clean, dtype=np.float64))))
    return 10 * math.log10(max(peak**2, 1e-300) / max(error, 1e-10 * peak**2, 1e-300))


def psnr_by_rank(
    denoiser: Denoiser, reference: Image, frame: int, channel: int, progress: Progress
) -> Iterator[tuple[int, float]]:
    """Yield ranks and their PSNR, in the middle of a large image. Rank 0 is the noisy image's."""
    image, settings = denoiser.image, denoiser.settings
    if reference.data.shape != image.data.shape:
        raise SepviewerError(
            f"The clean image is {describe_shape(reference.data.shape)} and {image.name} is "
            f"{describe_shape(image.data.shape)} (T, C, Z, Y, X); they must be the same size."
        )
    size = np.minimum(image.volume_shape, _JUDGED[denoiser.size[0] > 1])
    start = (image.volume_shape - size) // 2
    box = box_between(start, (start + size))
    clean = np.asarray(reference.data[frame, channel, *box])
    yield 0, psnr(np.asarray(image.data[frame, channel, *box]), clean)
    bank = settings.dictionary or dct_dictionary(denoiser.size)
    top = full_rank(bank)
    ranks: list[int] = sorted(
        {min(rank, top) for rank in (*_RANKS, settings.rank or top, top)}, reverse=True
    )
    ends = np.linspace(box[1].start, box[1].stop, 1 + min(2, size[1])).astype(int).tolist()
    halves = [(box[0], slice(*rows), box[2]) for rows in pairwise(ends)]
    for done, rank in enumerate(ranks):
        ranked = Denoiser(image, replace(settings, rank=rank), earlier=denoiser)
        part = progress.part(done / len(ranks), (done + 1) / len(ranks))
        parts = run_tiles(partial(ranked.region, frame, channel), halves, progress=part)
        yield rank, psnr(np.concatenate(parts, axis=1), clean)
