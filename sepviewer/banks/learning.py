"""Learning a filter bank from the user's images."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sepviewer.banks.core import sparse_coding
from sepviewer.banks.core.cp import normalise_factors
from sepviewer.banks.core.dictionary_learning import Dictionary, normalise_contrast
from sepviewer.banks.core.nuclear_norm import leading_factors
from sepviewer.banks.library import filter_size, voxel_steps
from sepviewer.banks.separable import SeparableBank
from sepviewer.banks.separation import DEFAULT_RANKS
from sepviewer.data.arrays import Box, Floats, box_shape, describe_shape, whole
from sepviewer.data.bank import FilterBank
from sepviewer.data.errors import SepviewerError
from sepviewer.data.features import Normalise, TrainingIntensity, gaussian_radius
from sepviewer.data.image import Image, as_images
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.images.normalised import NormalisedFrame
from sepviewer.images.sampling import IntensityStatsCache
from sepviewer.kernels.convolution import convolve, gaussian_taps, plan_filters
from sepviewer.kernels.flips import FLIPS, flipped
from sepviewer.kernels.intensity import IntensityStats, Rescaling

METHODS = ("non-sep", "sep-direct")
MAX_COUNT = 512
_MAX_VALUES = 2**20
_DEFAULTS = {2: (121, 21), 3: (49, 13)}
_POOL_VOXELS = 2**23  # all that is ever read of the images is a few times this
_MOST_FRAMES = 32
_BATCH = 4
_ROUNDS = 3
_UPKEEP = 10


@dataclass(frozen=True)
class LearnSettings:
    """The settings that `learn_bank` describes. None means automatic."""

    count: int | None = None
    size: int | tuple[int, ...] | None = None
    method: str = "non-sep"
    channel: int | None = None
    region: tuple[slice, ...] | None = None
    penalty: float = 0.22
    steps: int = 200
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise SepviewerError(f"The method is {' or '.join(METHODS)}, not {self.method!r}.")
        if self.count is not None and not 1 <= self.count <= MAX_COUNT:
            raise SepviewerError(f"From 1 to {MAX_COUNT} filters can be learned, not {self.count}.")
        if not (0 < self.penalty < math.inf and self.steps >= 1 and self.seed >= 0):
            raise SepviewerError(
                "The penalty and the steps must be positive, and a seed 0 or more."
            )


@dataclass(frozen=True, eq=False)
class LearningStep:
    """The bank after a step. `objective` codes a fixed set of crops, which takes a step's time.

    It is given as a share of the objective with no filters.
    """

    bank: FilterBank | SeparableBank
    objective: Callable[[], float]


def learn_bank(
    images: Sequence[Any],
    count: int | None = None,
    size: int | tuple[int, ...] | None = None,
    *,
    method: str = LearnSettings.method,
    channel: int | None = None,
    region: tuple[slice, ...] | None = None,
    penalty: float = LearnSettings.penalty,
    steps: int = LearnSettings.steps,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> FilterBank | SeparableBank:
    """Learn filters from images without labels, by convolutional sparse coding.

    Parameters
    ----------
    images : sequence of Image or array
        An array is (y, x) or (z, y, x).
    count : int, optional
        The number of filters; by default 121 in 2D and 49 in 3D.
    size : int, (y, x) or (z, y, x), optional
        Their size in pixels; by default 21 in 2D and 13 in 3D. A single number is along x, and the
        other axes follow the voxel size.
    method : {"non-sep", "sep-direct"}
        Learn dense filters, or separable ones directly.
    channel : int, optional
        Counted from 0; by default the one with the clearest detail.
    region : tuple of slice, optional
        The part to learn from, along (y, x) or (z, y, x).
    penalty : float
        λ of the thesis's Eq. 3.3, as a share of the norm of a filter-sized patch of typical
        contrast. More gives sparser codes.
    steps : int
        The number of batches to learn from.
    seed : int
        Fixes the random choices, so that equal inputs give equal results.
    threads : int, optional
        How many threads to use; by default one for each available core.
    progress : Progress, optional
        Is told the fraction done, and can cancel the call.

    Returns
    -------
    FilterBank or SeparableBank
        (count, *size) filters, which are separable with "sep-direct".
    """
    settings = LearnSettings(count, size, method, channel, region, penalty, steps, seed)
    for step in learn(as_images(images), settings, threads, progress):
        bank = step.bank
    return bank


def learn(
    images: Sequence[Image],
    settings: LearnSettings,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Iterator[LearningStep]:
    """Yield a usable bank after every step."""
    progress, rng = progress or Progress(), np.random.default_rng(settings.seed)
    count, size = _bank_shape(images, settings)
    taps = (1, *size)[-3:]
    crops = _crops(images, settings, taps, rng, threads, progress.part(0, 0.05))
    square = taps[1] == taps[2] and crops.shape[2] == crops.shape[3]
    penalty = settings.penalty * math.sqrt(math.prod(taps))
    dictionary = Dictionary(crops, count, taps, rng)

    def encode(filters: Floats, batch: Sequence[Floats]) -> list[sparse_coding.Code]:
        spectra = sparse_coding.correlator(filters, crops.shape[1:])
        return run_tiles(
            lambda crop: sparse_coding.encode(crop, filters, spectra, penalty, _ROUNDS),
            batch,
            threads,
        )

    def objective(filters: Floats) -> float:
        codes = encode(filters, list(crops[:_BATCH]))
        return sum(code.objective(penalty) for code in codes) / (
            float(np.sum(crops[:_BATCH] ** 2)) / 2 or 1
        )

    for step in range(settings.steps):
        done = step / settings.steps
        progress(0.05 + 0.95 * done)
        batch = [
            flipped(crops[index], int(rng.integers(FLIPS)), square)
            for index in rng.integers(len(crops), size=_BATCH)
        ]
        codes = encode(dictionary.filters, batch)
        rate = min(1.0, 0.02 + 1.5 * (1 - done) ** 2)
        low_rank = rate * (0.02 + 0.5 * done) if settings.method == "sep-direct" else 0.0
        dictionary.update(codes, rate, low_rank)
        if (settings.steps - step) % _UPKEEP == 1:
            dictionary.centre()
            dictionary.renew(young=done < 0.75)
        bank = _as_bank(dictionary.by_usage().reshape(count, *size), settings)
        yield LearningStep(bank, partial(objective, dictionary.filters.copy()))


def _as_bank(filters: Floats, settings: LearnSettings) -> FilterBank | SeparableBank:
    if settings.method == "non-sep":
        return FilterBank(filters, "Learned")
    return SeparableBank.of(normalise_factors(leading_factors(filters), np.eye(len(filters)), 0.0))


def _bank_shape(images: Sequence[Image], settings: LearnSettings) -> tuple[int, tuple[int, ...]]:
    steps = min(map(voxel_steps, images), key=len)
    size = filter_size(_DEFAULTS[len(steps)][1] if settings.size is None else settings.size, steps)
    counts = _DEFAULTS[len(size)][0], DEFAULT_RANKS[len(size)]
    count = settings.count or counts[METHODS.index(settings.method)]
    if count * math.prod(size) > _MAX_VALUES or max(size) > (64 if len(size) == 2 else 33):
        raise SepviewerError(
            f"{count} filters of {describe_shape(size)} are too much to learn: the limits are "
            f"{_MAX_VALUES:,} values, and 64 taps an axis in 2D or 33 in 3D."
        )
    return count, size


def _crops(
    images: Sequence[Image],
    settings: LearnSettings,
    taps: tuple[int, ...],
    rng: np.random.Generator,
    threads: int | None,
    progress: Progress,
) -> Floats:
    """Draw a bounded pool of high-passed crops, more often from where there is structure."""
    sides = (3, 4, 4) if taps[0] > 1 else (1, 6, 6)
    shape = tuple(
        n if n == 1 else max(16, -(-n * k // 8) * 8) for n, k in zip(taps, sides, strict=True)
    )
    sigmas = [n / 6 for n in taps]
    blur = plan_filters(
        [
            gaussian_taps(s, 0, gaussian_radius(s) * (n > 1))[None]
            for s, n in zip(sigmas, taps, strict=True)
        ]
    )
    frames = _frames(images, settings, rng)
    regions = [_region(frame.image, settings.region, taps) for frame in frames]
    volume = sum(math.prod(box_shape(region)) for region in regions)
    kept = max(_BATCH, min(_POOL_VOXELS, 4 * volume) // math.prod(shape))
    places = []
    for index in rng.integers(len(frames), size=3 * kept):
        spans = zip(regions[index], shape, strict=True)
        starts = [int(rng.integers(s.start, max(s.start, s.stop - n) + 1)) for s, n in spans]
        places.append((index, starts))

    def cut(place: tuple[int, list[int]]) -> Floats:
        frame, region = frames[place[0]], regions[place[0]]
        spans = zip(place[1], shape, region, strict=True)
        box = tuple(slice(start, min(start + n, span.stop)) for start, n, span in spans)
        (block,), smooth = frame.read(box, blur.margin), np.empty((1, *box_shape(box)), np.float32)
        convolve(blur, block, blur.margin, smooth)
        inner = tuple(slice(m, m + n) for m, n in zip(blur.margin, smooth.shape[1:], strict=True))
        # A region smaller than a crop is mirrored, so that nothing outside it is learned.
        gaps = [(gap // 2, gap - gap // 2) for gap in np.subtract(shape, smooth.shape[1:])]
        return np.pad(block[inner] - smooth[0], gaps, "symmetric")

    candidates = run_tiles(cut, places, threads, progress)
    contrast = np.array([crop.std() for crop in candidates], float)
    if contrast.max() < 1e-5:
        raise SepviewerError("The images are flat: there is no structure to learn filters from.")
    # The spread's own quantile caps the weights, so that a few loud crops do not fill the pool.
    chance = np.minimum(contrast, np.quantile(contrast[contrast > 1e-5], 0.75)) ** 2
    chosen = rng.choice(
        len(chance), min(kept, int(np.sum(contrast > 1e-5))), False, chance / chance.sum()
    )
    return normalise_contrast(np.array([candidates[index] for index in chosen]), taps)


def _frames(
    images: Sequence[Image], settings: LearnSettings, rng: np.random.Generator
) -> list[NormalisedFrame]:
    cache, channels = IntensityStatsCache(), range(min(image.channels for image in images))
    channel = settings.channel
    if channel is None:
        each = [cache.of(images[0], 0, c) for c in channels]
        channel = int(np.argmax([_span(stats) / (stats.noise or 1e-30) for stats in each]))
    elif channel not in channels:
        raise SepviewerError(f"There is no such channel: the images have {len(channels)}.")
    moments = [(image, frame) for image in images for frame in range(image.frames)]
    frames = []
    for index in np.sort(rng.permutation(len(moments))[:_MOST_FRAMES]):
        image, frame = moments[index]
        stats = cache.of(image, frame, channel)
        scale = max(_span(stats), 4 * stats.noise) or 1.0
        levels = TrainingIntensity(
            channel, stats.median, scale, 0.0, max(stats.noise / scale, 1e-3)
        )
        stage = Normalise((levels,))
        frames.append(
            NormalisedFrame(image, frame, stage, image.volume_shape, [channel], [Rescaling()])
        )
    return frames


def _span(stats: IntensityStats) -> float:
    return 2 * max(stats.dark.signal, stats.bright.signal)


def _region(image: Image, region: tuple[slice, ...] | None, taps: tuple[int, ...]) -> Box:
    if region is not None and len(region) not in (2, 3):
        raise SepviewerError("A region has a range for y and x, or for z, y and x.")
    spans = (*whole(image.volume_shape)[: 3 - len(region or ())], *(region or ()))
    box = tuple(
        slice(*span.indices(n)[:2]) for span, n in zip(spans, image.volume_shape, strict=True)
    )
    shape = box_shape(box)
    if shape[0] < min(2, taps[0]) or shape[1] < taps[1] or shape[2] < taps[2]:
        part = "The region of " * bool(region) + image.name
        raise SepviewerError(
            f"{part} is {describe_shape(shape)}, too small for filters of {describe_shape(taps)}."
        )
    return box
