"""Denoising an image, tile by tile. Each channel and time point is treated on its own."""

import dataclasses
import functools
import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from cachetools import LRUCache
from numpy.typing import DTypeLike

import sepviewer
from sepviewer.banks.separation import Bank, SeparateSettings, highest_rank, separate_cached
from sepviewer.data.arrays import Array, Box, Floats, box_shape, box_within
from sepviewer.data.bank import CPFactors, FilterBank
from sepviewer.data.denoising import Denoise, NoiseModel
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, as_image
from sepviewer.denoising.core import collaborative_wiener, noise_model, patches
from sepviewer.denoising.core.omp import OMPCoder, make_coder, mixtures
from sepviewer.denoising.core.patch_averaging import average_patches
from sepviewer.denoising.ksvd import ChannelModel, anscombe_and_fill, patch_size
from sepviewer.execution.budget import Budget
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import Tile, enclosing_run
from sepviewer.images.cluster import TileWork, remote_tiles
from sepviewer.images.files import is_type
from sepviewer.images.streaming import RunOptions, compute_tiled, placeholder, plan_tiles
from sepviewer.io.archive import as_json
from sepviewer.io.files import PathLike
from sepviewer.kernels import normalisation
from sepviewer.kernels.convolution import outer_products

PROVENANCE_KEY = "denoised"
_TILES = (1, 1024, 1024), (64, 256, 256)
_BYTES_A_VOXEL, _BYTES_TO_LEARN = 48, 9e7
_LEAST_SIDE = 16
_GUIDE_SHARE = np.float32(0.25)  # the two estimates err differently, so a mixture beats either
_MOST_KEPT = 256


def denoise(
    image: Any,
    sigma: float | None = None,
    *,
    out: PathLike | None = None,
    dtype: DTypeLike | None = None,
    strength: float = 1.0,
    dictionary: Any = None,
    adapt: bool = False,
    rank: int | None = None,
    sparsity: float = 0.0,
    method: str = "grouped",
    dimensions: int | None = None,
    seed: int = 0,
    tile: int | Sequence[int] | None = None,
    memory: float | None = None,
    scheduler: str | None = None,
    provenance: Mapping[str, Any] | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Image:
    """Remove the noise of each channel and time point, with a dictionary of patches.

    Parameters
    ----------
    image : Image or array
        An array is (y, x) or (z, y, x).
    sigma : float, optional
        The deviation of white noise, in the image's units. By default the noise, and its growth
        with the signal, are estimated.
    out : path, optional
        A .tif, .ome.tif, .zarr or .h5 file that the result streams to, and is then read from.
    dtype : {"float32"}, optional
        The type of the result; by default the image's own.
    strength : float
        From 0 to 4; it multiplies the noise that is assumed.
    dictionary : FilterBank, SeparableBank or array, optional
        The atoms; by default they are learned for each channel and time point.
    adapt : bool
        Train the given dictionary further on this image. A separable one keeps its filters, and
        only their mixtures change.
    rank : int, optional
        Replace the dictionary by its separable approximation of this rank.
    sparsity : float
        That approximation's sparsity, from 0 to 1.
    method : {"grouped", "ksvd"}
        "ksvd" is the thesis's method; "grouped" goes on to filter similar patches together.
    dimensions : {2, 3}, optional
        Whether patches lie in one slice or span several; by default the voxel size decides.
    seed : int
        Fixes the random choices, so that equal inputs give equal results.
    tile : int or (z, y, x), optional
        The size of a tile, in pixels. It does not change the result.
    memory : float, optional
        The gigabytes that the tiles in hand may take; by default 0.5 for each thread.
    scheduler : str, optional
        The address of a dask cluster, whose workers read the image's file themselves.
    provenance : mapping, optional
        JSON values to record with the result.
    threads : int, optional
        How many threads to use; by default one for each available core.
    progress : Progress, optional
        Is told the fraction done, and can cancel the call.

    Returns
    -------
    Image
        Of the same shape and voxel size. Its `notes` say if anything was left as it was.
    """
    settings = Denoise(sigma, strength, dictionary, rank, sparsity, method, dimensions, adapt, seed)
    options = RunOptions(tile, memory, scheduler, provenance, threads, progress)
    return Denoiser(as_image(image), settings, dtype).run(out, options)


def learn_dictionary(
    image: Any,
    sigma: float | None = None,
    *,
    channel: int = 0,
    frame: int = 0,
    strength: float = 1.0,
    dictionary: Any = None,
    adapt: bool = False,
    rank: int | None = None,
    sparsity: float = 0.0,
    method: str = "grouped",
    dimensions: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> FilterBank:
    """Learn the K-SVD dictionary that `denoise` would learn with the same settings.

    Parameters
    ----------
    image : Image or array
        An array is (y, x) or (z, y, x).
    sigma : float, optional
        The deviation of white noise, in the image's units. By default the noise, and its growth
        with the signal, are estimated.
    channel, frame : int
        The channel and the time point, counted from 0.
    strength, dictionary, adapt, rank, sparsity, method, dimensions, seed
        As for `denoise`.
    threads : int, optional
        How many threads to use; by default one for each available core.
    progress : Progress, optional
        Is told the fraction done, and can cancel the call.

    Returns
    -------
    FilterBank
        The atoms, as (N, y, x) or (N, z, y, x).
    """
    image = as_image(image)
    if not (channel in range(image.channels) and frame in range(image.frames)):
        raise SepviewerError(
            f"{image.name} has channels 0 to {image.channels - 1} and time points 0 to "
            f"{image.frames - 1}, so no channel {channel} at time point {frame}."
        )
    settings = Denoise(sigma, strength, dictionary, rank, sparsity, method, dimensions, adapt, seed)
    channel_model = Denoiser(image, settings).channel_model(frame, channel)
    return channel_model.dictionary(threads, progress or Progress())


def denoising_provenance(settings: Denoise) -> dict[str, Any]:
    """Return what a result records: enough to denoise another image in the same way."""
    return {"version": sepviewer.__version__, PROVENANCE_KEY: as_json(settings)}


def full_rank(bank: Bank) -> int:
    return bank.rank if isinstance(bank, CPFactors) else highest_rank(bank)


def separation_of(bank: Bank, settings: Denoise) -> SeparateSettings:
    return SeparateSettings(
        min(settings.rank or full_rank(bank), highest_rank(bank)), settings.sparsity
    )


def at_rank(bank: Bank, settings: Denoise, progress: Progress | None = None) -> Bank:
    """Return the dictionary as it is used. At its highest rank, separating would change nothing."""
    separation = separation_of(bank, settings)
    exact = separation == SeparateSettings(full_rank(bank))
    return bank if exact else separate_cached(bank, separation, progress)


class Denoiser:
    """Settings made ready for one image. Its methods may be called from several threads.

    It shares what the `earlier` one has learned of the same image.
    """

    def __init__(
        self,
        image: Image,
        settings: Denoise,
        dtype: DTypeLike | None = None,
        earlier: Denoiser | None = None,
    ) -> None:
        if image.classes or image.numbers_objects:
            raise SepviewerError(f"{image.name} is a segmentation, which has no noise to remove.")
        own = np.dtype(image.data.dtype).newbyteorder("=")
        if not (dtype is None or is_type(dtype, own) or is_type(dtype, "f4")):
            raise SepviewerError(
                f"The result is {own}, as {image.name} is, or float32; not {dtype}."
            )
        self.image, self.settings = image, settings
        self.dtype = own if dtype is None else np.dtype(dtype)
        self.size = size = patch_size(image, settings)
        shape = image.volume_shape
        self._too_small = min(shape[1:]) < _LEAST_SIDE
        self._grouped = settings.method == "grouped" and collaborative_wiener.search_fits(
            size, shape
        )
        self._search = np.multiply(collaborative_wiener.search_reach(size), self._grouped)
        self._reach = np.subtract(size, 1)
        self._guide_margin = (2 * self._search + self._reach) * self._grouped
        self.margin = self._guide_margin + self._reach + (0, *[normalisation.FILL_REACH] * 2)
        same = earlier and earlier.image is image
        self._kept: LRUCache[Hashable, Any] = (
            earlier._kept if earlier and same else LRUCache(_MOST_KEPT)
        )
        self._lock: threading.Lock = earlier._lock if earlier and same else threading.Lock()
        self._untouched: set[tuple[int, int]] = set()

    def plan(self, options: RunOptions) -> tuple[list[Tile], int]:
        usual, task = _TILES[self.size[0] > 1], f"Denoising {self.image.name}"
        budget = Budget(options.threads, options.memory)
        budget.require(_BYTES_TO_LEARN, task)
        options = dataclasses.replace(options, threads=budget.threads_for(_BYTES_TO_LEARN))
        return plan_tiles(self.image, usual, self._bytes_for, options, task)

    def run(self, out: PathLike | None, options: RunOptions) -> Image:
        image, plan = self.image, self.plan(options)
        result = Image(
            placeholder(image.data.shape, self.dtype),
            image.spacing,
            image.name,
            image.channel_names,
            provenance=denoising_provenance(self.settings),
            interval=image.interval,
            missing=image.missing,
        )
        remote = functools.partial(_tile_work, self.settings, self.dtype)
        work = remote_tiles(image, remote) if options.scheduler else self.tile
        result = compute_tiled(result, work, plan, out, image, options)
        return dataclasses.replace(result, notes=self.notes)

    @property
    def notes(self) -> tuple[str, ...]:
        """On what has been left as it was, so far."""
        untouched = self._untouched.copy()  # other threads may be adding to it
        name, channels = self.image.name, sorted({channel + 1 for _, channel in untouched})
        if self._too_small:
            return (f"{name} is under {_LEAST_SIDE} pixels wide, so it is left as it is.",)
        if not channels or self.settings.sigma is not None:
            return ()
        where = f"channel {', '.join(map(str, channels))} of " * (self.image.channels > 1)
        when = " at some time points" * (len(untouched) < len(channels) * self.image.frames)
        return (
            f"No noise was found in {where}{name}{when}, so that is left as it is. "
            "A noise level given by hand denoises it anyway.",
        )

    def channel_model(self, frame: int, channel: int) -> ChannelModel:
        settings = self.settings
        start = settings.dictionary if settings.adapt else None
        key = frame, channel, self.size, settings.sigma, settings.seed, start
        return self._remembered(key, lambda: ChannelModel(self.image, *key))

    def tile(self, tile: Tile) -> Array:
        """Return the denoised (C, z, y, x) pixels of a tile."""
        frame, box = tile
        return np.array([self.region(frame, c, box) for c in range(self.image.channels)])

    def region(self, frame: int, channel: int, box: Box) -> Array:
        """Return the denoised (z, y, x) pixels of a box.

        It is the same whichever box a voxel is asked for in.
        """
        wide = self._around(box, self.margin)
        raw = np.asarray(self.image.data[frame, channel, *wide])
        inner = box_within(box, wide)
        if self.image.missing and all(self.image.lacks(frame, channel, box[0])):
            return raw[inner].astype(self.dtype)
        noise = NoiseModel() if self._too_small else self.channel_model(frame, channel).noise
        if not noise.least:
            self._untouched.add((frame, channel))
        if not noise.least or self.settings.strength < 1e-3:
            return raw[inner].astype(self.dtype)
        volume, kept = anscombe_and_fill(raw, noise)
        if noise.ceiling < math.inf:  # a saturated area is flat because it holds no information
            kept |= scipy.ndimage.grey_opening(raw == noise.ceiling, (1, 3, 3), mode="nearest")
        clean = noise_model.inverse_anscombe(
            self._estimate(frame, channel, volume, wide, box), noise
        )
        raw, kept = raw[inner], kept[inner]
        np.clip(clean, np.fmin(raw, noise.floor), np.fmax(raw, noise.ceiling), out=clean)
        if self.dtype.kind != "f":
            clean = noise_model.dither(clean, tuple(span.start for span in box))
        with np.errstate(invalid="ignore"):
            result = np.clip(clean, *_range_of(self.dtype)).astype(self.dtype)
        result[kept] = raw[kept]
        return result

    def _estimate(self, frame: int, channel: int, volume: Floats, wide: Box, box: Box) -> Floats:
        threads, progress = enclosing_run()
        channel_model, size = self.channel_model(frame, channel), self.size
        coder = self._coder(channel_model, threads, progress)
        law, guided = (
            noise_model.variance_law(channel_model.noise, self.settings.strength),
            self._around(box, self._guide_margin),
        )
        corners = self._corners(guided, (0, 0, 0), (1, 1, 1), wide)
        guide = average_patches(coder, volume, corners, size, law, progress.check)
        if not self._grouped:
            return guide[box_within(box, wide)]
        volume, guide = (np.ascontiguousarray(v[box_within(guided, wide)]) for v in (volume, guide))
        corners = self._corners(box, self._search, np.clip(self._reach, 1, 4), guided)
        clean = collaborative_wiener.filter_groups(
            volume, guide, corners, size, law, progress.check
        )
        inner = box_within(box, guided)
        return clean[inner] + _GUIDE_SHARE * (guide[inner] - clean[inner])

    def _coder(
        self, channel_model: ChannelModel, threads: int | None, progress: Progress
    ) -> OMPCoder:
        settings, given = self.settings, self.settings.dictionary
        # In a movie, the other threads have time points of their own to learn from.
        threads = threads if self.image.frames == 1 else 1
        source = given or channel_model.dictionary(threads, progress)
        adapted = channel_model.dictionary(threads, progress) if given and settings.adapt else None

        def make() -> OMPCoder:
            bank = at_rank(source, settings, progress)
            if isinstance(bank, FilterBank):
                return make_coder((adapted or bank).filters)
            filters, weights = outer_products(bank.factors), bank.weights
            return make_coder(filters, mixtures(filters, adapted.filters) if adapted else weights)

        # Separating takes long, and the window must not wait for it to look up the noise.
        key = source, adapted, settings.rank, settings.sparsity
        slot, lock = self._remembered(key, lambda: ([], threading.Lock()))
        with lock:
            slot[:] = slot or [make()]
        return slot[0]

    def _corners(self, box: Box, reach: Any, steps: Any, frame: Box) -> Array:
        """Return the corners of the patches within `reach` of those that touch `box`, in a volume
        that is `frame`.
        """
        places = [
            patches.grid(slice(span.start - far - taps + 1, span.stop + far), n - taps, step)
            - at.start
            for span, far, taps, n, step, at in zip(
                box, reach, self.size, self.image.volume_shape, steps, frame, strict=True
            )
        ]
        return patches.flat_places(places, box_shape(frame))

    def _around(self, box: Box, margin: Array) -> Box:
        return tuple(
            slice(max(0, span.start - more), min(size, span.stop + more))
            for span, more, size in zip(box, margin.tolist(), self.image.volume_shape, strict=True)
        )

    def _bytes_for(self, tile: Sequence[int]) -> float:
        padded = np.minimum(tile + 2 * self.margin, self.image.volume_shape)
        results = 2 * self.image.channels * self.dtype.itemsize * math.prod(tile)
        return float(_BYTES_A_VOXEL * padded.prod() + results)

    def _remembered(self, key: Hashable, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._kept:
                self._kept[key] = make()
            return self._kept[key]


def _tile_work(settings: Denoise, dtype: np.dtype[Any], image: Image) -> TileWork:
    return Denoiser(image, settings, dtype).tile


def _range_of(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "b":
        return 0, 1
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return float(limits.min), float(limits.max)
