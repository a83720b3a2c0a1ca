"""The steps of training, and the cache that lets it follow strokes as they change."""

import dataclasses
import math
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.classifiers import ClassBias, Context, DeepClassifier, PixelClassifier
from sepviewer.data.errors import SepviewerError
from sepviewer.data.features import Normalise, Resample
from sepviewer.data.image import MAX_CHANNELS, Image, PixelClass
from sepviewer.data.model import MAX_FEATURES, ModelRecord
from sepviewer.data.strokes import Strokes
from sepviewer.denoising.lazy import shared_denoising
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles, thread_count
from sepviewer.images.channels import match_channels, own_names
from sepviewer.images.normalised import NormalisedFrame, working_shape
from sepviewer.images.sampling import sampled_frames
from sepviewer.kernels.flips import FLIPS
from sepviewer.segmentation import training_samples
from sepviewer.segmentation.core import classifiers, gains, mlp, scale_selection
from sepviewer.segmentation.core.augmentation import IntensityJitter
from sepviewer.segmentation.core.class_balance import (
    shifts_from_masks,
    shifts_from_strokes,
)
from sepviewer.segmentation.core.context import (
    ContextFilter,
    apply_context,
    fit_context,
    untrained_context,
)
from sepviewer.segmentation.core.deep import fit_deep
from sepviewer.segmentation.core.features import Features
from sepviewer.segmentation.intensity_scale import ImageScale
from sepviewer.segmentation.model import Model
from sepviewer.segmentation.prediction import ImageCache
from sepviewer.segmentation.settings import (
    NATIVE_SIZE,
    FeatureSpec,
    TrainSettings,
    make_feature_spec,
    pixel_size,
)
from sepviewer.segmentation.training_intensity import (
    PaintedPixels,
    TrainingImage,
    training_levels,
)
from sepviewer.segmentation.training_patches import PatchScorer, Place, has_wide_structures
from sepviewer.segmentation.training_samples import PaintedTile

_TILES_FOR_WIDTH, _TILES_FOR_LEVELS = 8, 64
_PIXELS_FOR_CONTEXT = 8000
_DEEP_VIEWS = 2  # the bank has learned to ignore direction, and its margin makes each view dear


class Trainer:
    """Trains again and again as strokes change, computing features only where they did.

    The model is the one that `train` would give from scratch.
    """

    def __init__(self) -> None:
        self.cache = ImageCache()
        self._kept: dict[Hashable, Any] = {}
        self._used: set[Hashable] = set()
        self._lock = threading.Lock()

    def fit(
        self,
        images: Sequence[Image],
        strokes: Sequence[Strokes],
        settings: TrainSettings,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Model:
        _check_classes({number for entry in strokes for number in entry.counts})
        pairs = [pair for pair in zip(images, strokes, strict=True) if pair[1].blocks]
        with self._lock:
            self._used = set()
            model = _Training(pairs, settings, threads, progress or Progress(), self).run()
            self._kept = {key: self._kept[key] for key in self._used}
        return model

    def remembered[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        self._used.add(key)
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]


class _Training:
    """One run of a `Trainer`."""

    def __init__(
        self,
        pairs: list[tuple[Image, Strokes]],
        settings: TrainSettings,
        threads: int | None,
        progress: Progress,
        trainer: Trainer,
    ) -> None:
        images, self._strokes = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        self._denoise = shared_denoising(images) or settings.denoise
        self._images = [trainer.cache.denoised.of(image, self._denoise) for image in images]
        self._names, matched = _shared_channels(images, settings)
        self._inputs = list(map(TrainingImage, images, self._images, matched, strict=True))
        self._background = settings.background or min(n for s in self._strokes for n in s.counts)
        self._settings, self._threads, self._progress = settings, thread_count(threads), progress
        self._stats, self._remembered = trainer.cache.stats, trainer.remembered
        self._tiles = training_samples.choose_tiles(self._strokes, settings.seed)
        self._moments = sorted({(tile.image, tile.corner[0]) for tile in self._tiles})
        # The first calibrated image sets the voxel size; those with none are taken to share it.
        self._reference = next((i for i in self._images if any(i.spacing)), self._images[0])

    def run(self) -> Model:
        settings, normalise = self._settings, self._normalise()
        width = (settings.structure_size or 0) / pixel_size(self._reference)
        width = width or self._automatic_width(normalise)
        spec = make_feature_spec(self._reference, settings, width, self._progress.part(0, 0))
        stages, channels = spec.stages, len(normalise.levels)
        features = Features(stages, channels)
        if features.count > MAX_FEATURES:
            raise SepviewerError(
                f"These channels and filters make {features.count} features, and the limit is "
                f"{MAX_FEATURES}. Lower the rank, or choose fewer channels."
            )
        shapes = [working_shape(i, spec.resample, features.margin[0] > 0) for i in self._images]
        frames = self._frames(normalise, shapes)

        rows, numbers, weights = self._samples(spec, frames, features, (0, 0.4))
        if len(np.unique(numbers)) < 2:
            raise SepviewerError(
                "A class is painted only on NaN pixels; paint it where there is data."
            )

        if (background := self._background) not in numbers:
            raise SepviewerError(f"The background, class {background}, has no strokes.")

        flat, seed = self._remembered(spec, features.of_ones), settings.seed
        if settings.channels is None and channels > 1:
            table = gains.jitter_features(
                flat, IntensityJitter.of(normalise), seed, rows, gains.LEAST_GAINS[0]
            )
            kept = mlp.useful_channels(table, numbers, weights, features.scales, channels, seed)
            rows = rows.reshape(len(rows), channels, -1).take(kept, axis=1).reshape(len(rows), -1)
            normalise = dataclasses.replace(
                normalise, levels=tuple(normalise.levels[c] for c in kept)
            )
            self._inputs = [
                dataclasses.replace(own, channels=tuple(own.channels[c] for c in kept))
                for own in self._inputs
            ]
            features, frames = Features(stages, len(kept)), self._frames(normalise, shapes)
        jitter = IntensityJitter.of(normalise)
        choices = gains.LEAST_GAINS[settings.same_scale :]
        least, weights = gains.allowed_gains(
            rows,
            numbers,
            weights,
            features.scales,
            partial(gains.jitter_features, flat, jitter, seed),
            choices,
            seed,
        )
        normalise = dataclasses.replace(normalise, least_gain=least)
        lit = gains.jitter_features(flat, jitter, seed, rows, least), numbers, weights
        rows, numbers, weights = gains.with_empty_fields(flat, jitter, seed, lit, background)
        for done, head in enumerate(self._fits(rows, numbers, weights, features.scales), 1):  # noqa: B007
            self._progress(0.4 + 0.03 * done)
        last = self._last_stages(head, spec, frames, features)
        named = {entry.number: entry for entry in settings.classes}
        listed = named.keys() | head.numbers if named else _filled_in(head.numbers)
        classes = tuple(named.get(n) or PixelClass.numbered(n) for n in sorted(listed))
        all_stages = (
            *filter(None, [self._denoise]),
            normalise,
            spec.resample,
            *stages,
            head,
            *last,
        )
        count = len(self._names) or self._reference.channels
        return Model(ModelRecord(classes, background, count, all_stages, self._names))

    def _samples(
        self,
        spec: FeatureSpec,
        frames: dict[tuple[int, int], NormalisedFrame],
        features: Features,
        share: tuple[float, float],
    ) -> gains.Labelled:
        seed, deep = self._settings.seed, spec.deep in features.stages
        most_views = _DEEP_VIEWS if deep else FLIPS

        def samples_of(tile: PaintedTile) -> training_samples.TrainingSamples:
            frame, views = frames[tile.image, tile.corner[0]], min(tile.views, most_views)
            make = partial(
                training_samples.tile_samples, tile, frame, features, spec.flips, views, seed
            )
            return self._remembered((spec.key_of(deep), frame.key, tile.key, views, seed), make)

        parts = run_tiles(samples_of, self._tiles, self._threads, self._progress.part(*share))
        return (
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([p.weights * t.weight for p, t in zip(parts, self._tiles, strict=True)]),
        )

    def _normalise(self) -> Normalise:
        views = [
            (own.given, frame, channel)
            for own in self._inputs
            for channel in own.channels
            for frame in sampled_frames(own.given)
        ]
        run_tiles(
            lambda view: self._stats.of(*view), views, self._threads, self._progress.part(0, 0)
        )

        def pixels_of(tile: PaintedTile) -> PaintedPixels:
            own = self._inputs[tile.image]
            key = "pixels", tile.image, own.seen, own.channels, tile.key
            return self._remembered(key, partial(PaintedPixels.of, tile, own))

        numbers = sorted({number for entry in self._strokes for number in entry.counts})
        tiles = training_samples.some_tiles(self._tiles, numbers, _TILES_FOR_LEVELS)
        painted = run_tiles(pixels_of, tiles, self._threads, self._progress.part(0, 0))
        return training_levels(
            self._inputs, painted, self._background, self._settings.same_scale, self._stats
        )

    def _frames(
        self, normalise: Normalise, shapes: Sequence[tuple[int, ...]]
    ) -> dict[tuple[int, int], NormalisedFrame]:
        inputs = self._inputs
        scales = [ImageScale(own.given, own.channels, normalise, self._stats) for own in inputs]
        return {
            (i, t): NormalisedFrame(
                inputs[i].seen, t, normalise, shapes[i], inputs[i].channels, scales[i].at(t)
            )
            for i, t in self._moments
        }

    def _automatic_width(self, normalise: Normalise) -> float:
        """Return the width of the narrowest painted structure, in the reference image's pixels."""
        plain = Resample(self._reference.spacing)
        frames = self._frames(normalise, [working_shape(i, plain, False) for i in self._images])
        painted = sorted({number for entry in self._strokes for number in entry.counts})
        widths = []
        for number in set(painted) - {self._background}:

            def contrasts_of(tile: PaintedTile, number: int = number) -> Array:
                frame = frames[tile.image, tile.corner[0]]
                make = partial(training_samples.tile_contrasts, tile, frame, number)
                return self._remembered(("width", frame.key, tile.key, number), make)

            tiles = training_samples.some_tiles(self._tiles, [number], _TILES_FOR_WIDTH)
            contrasts = run_tiles(contrasts_of, tiles, self._threads, self._progress.part(0, 0))
            widths.append(scale_selection.typical_width(np.concatenate(contrasts, axis=-1)))
            if widths[-1] < 3 * NATIVE_SIZE:
                return 1.0
        # By less than the width allows, since the coarser outlines cost more than is gained.
        return math.sqrt(min(widths) * 3 * NATIVE_SIZE)

    def _fits(
        self, rows: Floats, numbers: Array, weights: Array, scales: Floats
    ) -> Iterator[PixelClassifier]:
        seed = self._settings.seed
        if self._settings.head == "forest":
            return classifiers.fit_forest(rows, numbers, weights, seed, self._threads)
        if self._settings.head == "logistic":
            return classifiers.fit_logistic(rows, numbers, weights, seed)
        return mlp.fit_mlp(rows, numbers, weights, scales, seed)

    def _last_stages(
        self,
        head: PixelClassifier,
        spec: FeatureSpec,
        frames: dict[tuple[int, int], NormalisedFrame],
        features: Features,
    ) -> tuple[DeepClassifier | Context | ClassBias, ...]:
        """Fit the deep bank's classifier and the context on the strokes, and then the shifts."""
        settings, background, count = self._settings, self._background, len(head.numbers)
        context = deep = None
        if settings.features in ("full", "combined", "invariants"):
            context = untrained_context(spec.bank, count, head.numbers.index(background))
        margin, reviser = (
            context.margin if context else (0, 0, 0),
            context and ContextFilter(context),
        )
        fully = training_samples.fully_labelled(self._strokes)
        score = PatchScorer(spec, features, head, margin, fully, self._remembered)
        most = training_samples.most_patches(features)
        tiles = training_samples.some_tiles(self._tiles, head.numbers, max(2, 2 * most // count))
        painted: list[Place] = [
            (frame, tile.key, partial(training_samples.painted_points, tile, frame))
            for tile in tiles
            for frame in [frames[tile.image, tile.corner[0]]]
        ]
        # The built-in deep bank works at half size, which only blurs fibres and specks.
        if spec.deep and (
            settings.asks_for_deep_bank
            or has_wide_structures(
                run_tiles(score, painted, self._threads, self._progress.part(0.7, 0.75)), background
            )
        ):
            planes = Features([spec.deep], len(self._inputs[0].channels))
            deep = fit_deep(spec.deep, *self._samples(spec, frames, planes, (0.75, 0.85)))
            score.add_deep(planes, deep)

        def terms_of(place: Place) -> tuple[Floats, Array, Array]:
            patch, scores, depths = score(place)
            terms = reviser.terms(list(scores)) if reviser else scores[:, None]
            flat = terms.reshape(*terms.shape[:2], -1)[..., patch.places]
            return flat, patch.numbers, depths * spec.resample.shrink[2]

        anywhere = training_samples.random_places(
            list(frames.values()), most * (not fully), settings.seed
        )
        results = run_tiles(
            terms_of, painted + anywhere, self._threads, self._progress.part(0.85, 1)
        )
        terms, numbers, depths = (
            np.concatenate(part, axis=-1) for part in zip(*results, strict=True)
        )
        labelled = np.flatnonzero(np.isin(numbers, head.numbers))
        targets, bias, scores = (
            np.searchsorted(head.numbers, numbers[labelled]),
            np.zeros(count),
            terms[:, 0],
        )
        if context:
            few = labelled[:: -(-len(labelled) // _PIXELS_FOR_CONTEXT)]
            fit_to = np.searchsorted(head.numbers, numbers[few])
            context, bias = fit_context(context, terms[..., few], fit_to)
            scores = apply_context(context, terms) + bias[:, None]
        if fully:
            counts = [sum(entry.counts.get(n, 0) for entry in self._strokes) for n in head.numbers]
            shift = bias + shifts_from_masks(np.array(counts))
        else:
            shift = bias + shifts_from_strokes(
                scores[:, labelled],
                targets,
                scores[:, numbers == 0],
                head.numbers.index(background),
                depths[labelled],
            )
        fitted = [stage for stage in (deep, context) if stage]
        return *fitted, ClassBias(tuple(shift.tolist()), (0.0,) * count)


def _filled_in(numbers: tuple[int, ...]) -> Sequence[int]:
    """Add the classes that were not painted.

    Skipped numbers are unpainted classes, unless the numbers are grey levels such as 255.
    """
    return range(1, numbers[-1] + 1) if numbers[-1] <= 16 else numbers


def _check_classes(numbers: set[int]) -> None:
    if len(numbers) < 2:
        fault = f"Only class {min(numbers)} is painted" if numbers else "Nothing is painted"
        raise SepviewerError(f"{fault}. Paint at least two classes: a structure and background.")


def _shared_channels(
    images: Sequence[Image], settings: TrainSettings
) -> tuple[tuple[str, ...], list[tuple[int, ...]]]:
    """Return the model's channel names, and where each image has the channels to train on.

    Channels are counted as in the first image, or in the first that names them.
    """
    named = [image for image in images if own_names(image) and not settings.ignore_channel_names]
    first = (named or images)[0]
    channels = _usable_channels(first, settings.channels)
    names = tuple(n * (c in channels) for c, n in enumerate(own_names(first) if named else ()))
    owner = f"{first.name}, which is painted too, has"
    return names, [match_channels(i, first.channels, names, channels, owner) for i in images]


def _usable_channels(first: Image, wanted: Sequence[int] | None) -> list[int]:
    channels = list(range(first.channels)) if wanted is None else sorted(set(map(int, wanted)))
    if not channels or not 0 <= channels[0] <= channels[-1] < first.channels:
        raise SepviewerError(
            f"The channels {channels} do not fit {first.name}, which has {first.channels}, "
            "counted from 0."
        )
    if len(channels) > MAX_CHANNELS:
        raise SepviewerError(
            f"{first.name} has {first.channels} channels, and at most {MAX_CHANNELS} can be used. "
            "Choose some or, if they are slices or time points, correct its axes."
        )
    return channels
