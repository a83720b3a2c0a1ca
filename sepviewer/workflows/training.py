"""Training a model from strokes or masks."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sepviewer.core.features import Features
from sepviewer.core.levels import training_levels
from sepviewer.core.network import fit_network
from sepviewer.data.arrays import Floats
from sepviewer.data.bank import FilterBank, Separation
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import MAX_CHANNELS, Image, PixelClass, as_images
from sepviewer.data.stages import (
    MAX_FEATURES,
    Decide,
    FeatureStage,
    Invariants,
    ModelRecord,
    Network,
    Normalise,
    Resample,
    Responses,
    Texture,
)
from sepviewer.data.strokes import Strokes
from sepviewer.workflows.banks import builtin_bank, voxel_steps
from sepviewer.workflows.examples import Examples, PaintedCell, cell_examples, choose_cells
from sepviewer.workflows.frames import Exposures, Frame, working_shape
from sepviewer.workflows.labels import as_strokes, mask_as_strokes
from sepviewer.workflows.model import Model
from sepviewer.workflows.progress import Progress
from sepviewer.workflows.separation import SeparateSettings, settled
from sepviewer.workflows.tiling import run_tiles

_SCALES = (0.7, 1.4, 2.8, 5.6, 11.2)
_TEXTURE = Texture((0.7, 1.4), (4.0, 10.0))
_SMOOTHING = 0.8


@dataclass(frozen=True)
class TrainSettings:
    """What `train` takes as keywords. None means automatic.

    `bank` is a separable bank, or a dense one to separate by `separation`. `classes` gives
    names and colours, and `background` the number of the background class, by default the
    lowest. With `same_scale`, every image is scaled as the training images were, for when
    brightness itself is the signal.
    """

    bank: FilterBank | Separation | None = None
    separation: SeparateSettings = field(default_factory=SeparateSettings)
    classes: Sequence[PixelClass] = ()
    background: int | None = None
    same_scale: bool = False
    seed: int = 0


def train(
    images: Sequence[Any],
    strokes: Sequence[Any] | None = None,
    *,
    masks: Sequence[Any] | None = None,
    within: Sequence[Any] | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Model:
    """Learn to classify pixels from `strokes` (0 is unpainted) or `masks` (0 is background).

    Each is a list with an Image or array for each image, and so is `within`, the fields of view
    of the masks. The other keywords are those of `TrainSettings`.
    """
    pictures = as_images(images)
    if (strokes is None) == (masks is None):
        raise SepviewerError("Training needs either strokes or masks, and not both.")
    if masks is None:
        if within is not None:
            raise SepviewerError("A field of view goes with masks; strokes need none.")
        painted = list(map(as_strokes, _one_each(strokes, "strokes", len(pictures)), pictures))
    else:
        fields = [None] * len(pictures) if within is None else within
        painted = list(
            map(
                mask_as_strokes,
                _one_each(masks, "masks", len(pictures)),
                _one_each(fields, "fields of view", len(pictures)),
                pictures,
            )
        )
    return Trainer().fit(pictures, painted, TrainSettings(**settings), threads, progress)


class Trainer:
    """Trains again and again as strokes change, computing features only where they did.

    The model is the one that `train` would give from scratch.
    """

    def __init__(self) -> None:
        self.exposures = Exposures()
        self._examples: dict[Hashable, Examples] = {}
        self._lock = threading.Lock()

    def fit(
        self,
        images: Sequence[Image],
        strokes: Sequence[Strokes],
        settings: TrainSettings,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Model:
        progress = progress or Progress()
        _check_classes({number for entry in strokes for number in entry.counts})
        pairs = [pair for pair in zip(images, strokes, strict=True) if pair[1].cells]
        images, strokes = [image for image, _ in pairs], [entry for _, entry in pairs]
        _check_channels(images)
        cells = choose_cells(strokes, settings.seed)
        painted_frames = sorted({(cell.image, cell.corner[0]) for cell in cells})

        normalise = self._normalise([(images[i], t) for i, t in painted_frames], settings, threads)
        # The first calibrated image sets the voxel size; those with none are taken to share it.
        reference = next((image for image in images if any(image.spacing)), images[0])
        resample = Resample(reference.spacing)
        stages, bank = _feature_stages(reference, settings, progress.part(0, 0))
        features = Features(stages, len(normalise.levels))
        if features.count > MAX_FEATURES:
            raise SepviewerError(
                f"These channels and filters make {features.count} features, and the limit is "
                f"{MAX_FEATURES}. Lower the rank."
            )
        shapes = [working_shape(image, resample, features.margin[0] > 0) for image in images]
        frames = {
            (i, t): Frame(images[i], t, normalise, shapes[i], self.exposures)
            for i, t in painted_frames
        }
        steps = voxel_steps(reference)
        keys = set()

        def examples_of(cell: PaintedCell) -> Examples:
            frame = frames[cell.image, cell.corner[0]]
            seen = (frame.image, frame.shape, frame.scaling, bank, steps, settings.seed)
            key = (*seen, cell.corner, cell.views, cell.numbers.tobytes())
            keys.add(key)
            if key not in self._examples:
                square = steps[-1] == steps[-2]
                self._examples[key] = cell_examples(cell, frame, features, square, settings.seed)
            return self._examples[key]

        with self._lock:
            parts = run_tiles(examples_of, cells, threads, progress.part(0, 0.7))
            self._examples = {key: self._examples[key] for key in keys}

        head = _fit_head(cells, parts, features.scales, settings.seed, progress.part(0.7, 1))
        named = {entry.number: entry for entry in settings.classes}
        # One probability channel for every number up to the highest, so channel n − 1 is class n.
        listed = named.keys() | head.numbers if named else _filled_in(head.numbers)
        classes = tuple(named.get(n) or PixelClass.numbered(n) for n in sorted(listed))
        background = settings.background or head.numbers[0]
        if background not in head.numbers:
            raise SepviewerError(f"The background, class {background}, has no strokes.")
        all_stages = (normalise, resample, *stages, head, Decide(_SMOOTHING))
        return Model(ModelRecord(classes, background, reference.channels, all_stages))

    def _normalise(
        self, frames: list[tuple[Image, int]], settings: TrainSettings, threads: int | None
    ) -> Normalise:
        channels = range(frames[0][0].channels)
        views = [(*frame, channel) for channel in channels for frame in frames]
        run_tiles(lambda view: self.exposures.of(*view), views, threads)
        levels = (
            training_levels(channel, [self.exposures.of(*frame, channel) for frame in frames])
            for channel in channels
        )
        return Normalise(tuple(levels), settings.same_scale)


def _feature_stages(
    image: Image, settings: TrainSettings, progress: Progress
) -> tuple[tuple[FeatureStage, ...], Separation]:
    steps = voxel_steps(image)
    bank = settled(settings.bank or builtin_bank(steps), settings.separation, progress)
    if len(bank.factors) == 3 and image.volume_shape[0] == 1:
        raise SepviewerError(f"The bank is 3D, but {image.name} is a single slice; use a 2D bank.")
    return (Responses(bank.factors), Invariants(_SCALES, steps), _TEXTURE), bank


def _fit_head(
    cells: list[PaintedCell], parts: list[Examples], scales: Floats, seed: int, progress: Progress
) -> Network:
    numbers = np.concatenate([part.numbers for part in parts])
    if len(np.unique(numbers)) < 2:
        raise SepviewerError("A class is painted only on NaN pixels; paint it where there is data.")
    rows = np.concatenate([part.rows for part in parts])
    weights = np.concatenate([p.weights * c.weight for p, c in zip(parts, cells, strict=True)])
    fits = fit_network(rows, numbers, weights, scales, np.random.default_rng(seed))
    for done, head in enumerate(fits, 1):  # noqa: B007
        progress(done / 10)
    return head


def _filled_in(numbers: tuple[int, ...]) -> Sequence[int]:
    """Skipped numbers are unpainted classes, unless the numbers are grey levels such as 255."""
    return range(1, numbers[-1] + 1) if numbers[-1] <= 16 else numbers


def _one_each(items: Any, role: str, count: int) -> list[Any]:
    items = list(items) if isinstance(items, list | tuple) else [items]
    if len(items) != count:
        raise SepviewerError(
            f"The number of {role} given is {len(items)}, but there are {count} images."
        )
    return items


def _check_classes(numbers: set[int]) -> None:
    if len(numbers) < 2:
        found = f"Only class {min(numbers)} is painted" if numbers else "Nothing is painted"
        raise SepviewerError(f"{found}. Paint at least two classes: a structure and background.")


def _check_channels(images: Sequence[Image]) -> None:
    first = images[0]
    if first.channels > MAX_CHANNELS:
        raise SepviewerError(
            f"{first.name} has {first.channels} channels, and the limit is {MAX_CHANNELS}. "
            "If they are slices or time points, correct its axes."
        )
    for image in images:
        if image.channels != first.channels:
            raise SepviewerError(
                f"The painted images differ in their number of channels: {first.name} has "
                f"{first.channels}, and {image.name} has {image.channels}."
            )
