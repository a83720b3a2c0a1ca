"""Refining a model: tuning separable layers end to end, for as long as the user allows."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np

from sepviewer.banks.library import builtin_bank, voxel_steps
from sepviewer.banks.separation import separate
from sepviewer.data.arrays import Floats
from sepviewer.data.cnn import SeparableCNN
from sepviewer.data.errors import SepviewerError
from sepviewer.data.features import Responses, Texture
from sepviewer.data.image import Image, as_images
from sepviewer.data.model import ModelRecord
from sepviewer.data.optional import import_torch
from sepviewer.data.strokes import Strokes
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import thread_count
from sepviewer.images.channels import own_names
from sepviewer.images.labels import labels_as_strokes
from sepviewer.kernels.convolution import outer_products
from sepviewer.refining.core.batches import BatchSampler
from sepviewer.refining.dataset import RefiningDataset
from sepviewer.segmentation.devices import engine_for
from sepviewer.segmentation.model import Model
from sepviewer.segmentation.prediction import Predictor
from sepviewer.segmentation.settings import TrainSettings
from sepviewer.segmentation.trainer import Trainer

MOST_SECONDS = 7 * 24 * 3600
_BATCH_2D, _BATCH_3D = (12, 1, 48), (3, 8, 32)
_GPU_BATCHES, _LONG = 8, 10_000  # in a longer run on a CPU, two steps are taken as one batch
_CHECKS, _STEPS_A_CHECK = 20, (40, 500)
_TIMING_SHARE, _SELF_TRAINING_SHARE = 0.03, 0.05
_SELF_TRAINING_AT, _SELF_WEIGHT = (0.35, 0.6, 0.8), 0.7
# Held-out strokes show neither edges nor how common a class is, so they cannot vouch for a model
# that replaces the first. They judge one that shares the decision with it. Its share is smaller
# beside a deep bank, which has learned far more than new layers can from a few strokes.
_BLEND, _BLEND_BESIDE_DEEP = 0.5, 0.25
_AS_GOOD, _SAME_MODEL = 1.15, 0.25
_LEAST_FALL, _MOST_FALL, _STROKE_PIXELS = 0.05, 0.6, 35


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """How refining stands. Errors are on held-out labels; `best` may still be the first model."""

    seconds: float
    steps: int
    error: float
    first_error: float
    best_error: float
    latest: Model
    best: Model
    improved: bool
    device: str


def refine(
    model: Model,
    images: Sequence[Any],
    strokes: Sequence[Any] | None = None,
    *,
    masks: Sequence[Any] | None = None,
    within: Sequence[Any] | None = None,
    mask_kind: str | None = None,
    seconds: float = 60,
    steps: int | None = None,
    device: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """Improve a model by training a small separable CNN on the same labels. It needs torch.

    Parameters
    ----------
    model : Model
        From `train`, or from an earlier `refine`.
    images : sequence of Image or array
        An array is (y, x) or (z, y, x).
    strokes : sequence of Image or array, optional
        For each image, class numbers at its size; 0 is unpainted.
    masks : sequence of Image or array, optional
        In place of strokes, a complete mask of each image; 0 is background.
    within : sequence of Image or array, optional
        The field of view of each mask, outside which nothing is labelled.
    mask_kind : {"classes", "objects", "binary", "probability"}, optional
        What the values of a mask mean. By default that is inferred, and noted in the result.
    seconds : float
        About how long to take.
    steps : int, optional
        The number of training steps, in place of as many as fit in `seconds`.
    device : {"auto", "cpu", "cuda", "cuda:N", "mps"}, optional
        By default a GPU if torch finds one, and else the CPU.
    seed : int
        With `steps`, it repeats a result.
    threads : int, optional
        How many threads to use; by default one for each available core.
    progress : Progress, optional
        Is told the fraction done, and can cancel the call.

    Returns
    -------
    Model
        The given one, unless the refined one does better on labels that were held out.
    """
    pictures = as_images(images)
    painted = labels_as_strokes(pictures, strokes, masks, within, mask_kind).strokes
    checkpoints = iter_checkpoints(
        model,
        pictures,
        painted,
        seconds,
        steps=steps,
        seed=seed,
        device=device,
        threads=threads,
        progress=progress,
    )
    for latest in checkpoints:
        model = latest.best
    return model


def iter_checkpoints(
    model: Model,
    images: Sequence[Image],
    strokes: Sequence[Strokes],
    seconds: float,
    *,
    steps: int | None = None,
    seed: int = 0,
    device: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Iterator[Checkpoint]:
    """Yield a checkpoint after each check, the last when the steps are done."""
    if not 0 < seconds <= MOST_SECONDS:
        raise SepviewerError(f"Refining takes above 0 seconds and up to a week, not {seconds}.")
    if steps is not None and steps < 1:
        raise SepviewerError(f"Refining takes at least one step, not {steps}.")
    record, progress, threads = model.record, progress or Progress(), thread_count(threads)
    _check_classes(record, strokes)
    torch, engine = import_torch("Refining"), engine_for(device)
    from sepviewer.refining.core.trainer import CNNTrainer

    began, quiet = monotonic(), Progress()
    pairs = [pair for pair in zip(images, strokes, strict=True) if pair[1].blocks]
    images, strokes = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    dataset = RefiningDataset(record, images, strokes, engine.name, threads, progress.part(0, 0))
    first_error = least = best_error = _baseline_error(
        record, images, strokes, dataset, threads, progress.part(0, 0)
    )
    sides, best, directional = _working_steps(record, images[0]), model, _is_directional(record)
    trained, on_cpu = record.cnn is not None, engine.name.endswith("cpu")
    start = record.cnn or _initial_layers(record, sides, seed)
    weight = 1 if dataset.masks else _BLEND_BESIDE_DEEP if record.deep else _BLEND
    count, depth, side = _BATCH_3D if record.volumetric else _BATCH_2D
    count *= 1 if on_cpu else _GPU_BATCHES
    ground = record.classifier.numbers.index(record.background)

    def begin() -> tuple[CNNTrainer, BatchSampler]:
        sampler = BatchSampler(
            dataset.tiles, dataset.masks, record.normalise, ground, sides, directional, seed
        )
        return CNNTrainer(start, trained, "cpu" if on_cpu else engine.name), sampler

    def check(trainer: CNNTrainer) -> tuple[ModelRecord, float]:
        cnn = dataclasses.replace(trainer.cnn(), directional=directional)
        shifts = dataset.shifts(record.with_cnn(cnn, weight, record.bias.shift), quiet)
        latest = record.with_cnn(cnn, weight, shifts)
        return latest, dataset.error(latest, quiet)

    def steps_that_fit() -> int:
        trainer, sampler = begin()

        def step() -> None:
            progress(0)
            trainer.step(*sampler.batch(count, depth, side), 0)

        step()  # kernels that compile on first use must not be timed
        check(trainer)
        a_step = _usual_seconds(step, seconds * _TIMING_SHARE)
        a_check = _usual_seconds(lambda: check(trainer), 0)
        left = max(began + seconds - monotonic(), 0.7 * seconds) * (1 - _SELF_TRAINING_SHARE)
        planned = left / (a_step + a_check / _check_interval(left / a_step))
        return max(1, int(planned))

    # One stroke's worth of evidence can neither decide, nor keep self-training on course.
    fall = float(np.clip(_STROKE_PIXELS / max(dataset.fewest_held_out, 1), _LEAST_FALL, _MOST_FALL))
    self_training_at = [] if dataset.masks or fall > 0.25 else list(_SELF_TRAINING_AT)
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(threads)
        total, taken = steps or steps_that_fit(), 0
        (trainer, sampler), stride = begin(), 1 + (on_cpu and total > _LONG)
        for stop in np.linspace(0, total, 1 + max(1, total // _check_interval(total)))[1:].round():
            while taken < stop:
                progress(min(1, taken / total))
                trainer.step(*sampler.batch(count * stride, depth, side), taken / total)
                taken += stride
            latest, error = check(trainer)
            # Few labels judge coarsely, and a later model has seen more, so a near tie goes to it.
            if error < (1 - fall) * first_error and error <= _AS_GOOD * least:
                best, best_error, least = Model(latest), error, min(least, error)
            figures = monotonic() - began, int(stop), error, first_error, best_error
            yield Checkpoint(*figures, Model(latest), best, best is not model, engine.name)
            if (
                self_training_at
                and self_training_at[0] < stop / total < 1
                and error < 2 * first_error
            ):
                self_training_at = [share for share in self_training_at if share > stop / total]
                dataset.update_pseudo_labels(
                    latest, _SELF_WEIGHT, progress.part(stop / total, stop / total)
                )
    finally:
        torch.set_num_threads(before)


def _usual_seconds(work: Callable[[], object], budget: float) -> float:
    """Return the median time of `work`, repeated for about `budget` seconds, two at most."""
    ends = [monotonic()]
    while len(ends) < 2 or ends[-1] - ends[0] < min(budget, 2):
        work()
        ends.append(monotonic())
    return float(np.median(np.diff(ends)))


def _check_interval(steps: float) -> int:
    return int(np.clip(steps / _CHECKS, *_STEPS_A_CHECK))


def _baseline_error(
    record: ModelRecord,
    images: Sequence[Image],
    strokes: Sequence[Strokes],
    dataset: RefiningDataset,
    threads: int,
    progress: Progress,
) -> float:
    """Estimate the first model's error on labels that it has not seen.

    A quick model has seen the held-out strokes, which flatters it. Two more fits, with and without
    them, say by how much.
    """
    error = dataset.error(record, progress)
    if dataset.masks or record.cnn:
        return error
    settings = TrainSettings(
        channels=Predictor(record, next(filter(own_names, images), images[0])).channels,
        dimensions=3 if record.volumetric else 2,
        directional=_is_directional(record),
        same_scale=record.normalise.same_scale,
        background=record.background,
        ignore_channel_names=not record.channel_names,
    )
    trainer = Trainer()
    refits = (
        trainer.fit(images, own, settings, threads, progress) for own in (strokes, dataset.kept)
    )
    seen, unseen = (dataset.error(refit.record, progress) for refit in refits)
    # A model that scores otherwise was trained otherwise, and perhaps not on these strokes.
    flattered = math.isclose(error, seen, rel_tol=_SAME_MODEL) and seen > 0
    return error * float(np.clip(unseen / seen, 1, 2)) if flattered else error


def _is_directional(record: ModelRecord) -> bool:
    stages = (*record.features, record.classifier)
    return any(stage.directional for stage in stages if isinstance(stage, Texture | SeparableCNN))


def _working_steps(record: ModelRecord, image: Image) -> tuple[float, ...]:
    """Return the sides of a voxel of the model's grid, in pixels."""
    known = any(record.resample.spacing)
    spaced = dataclasses.replace(image, spacing=record.resample.spacing) if known else image
    sides = np.multiply((1.0, *voxel_steps(spaced, 3))[-3:], record.resample.shrink)
    return tuple((sides / sides[2]).tolist()[not record.volumetric :])


def _initial_layers(record: ModelRecord, steps: tuple[float, ...], seed: int) -> SeparableCNN:
    """Return layers whose first has the middles of the strongest separable filters of the model's
    bank.
    """
    from sepviewer.refining.core.trainer import FIRST_FILTERS, FIRST_TAPS, initial_cnn

    owners = [stage for stage in record.features if isinstance(stage, Responses)]
    owner = next(iter(owners), record.context)
    usable = owner and owner.factors[-1].shape[1] > 1
    factors = (
        owner.factors
        if owner and usable
        else separate(builtin_bank((1.0, 1.0)), FIRST_FILTERS).factors
    )
    flat = [_middle(factor, FIRST_TAPS) for factor in factors[-2:]]
    strength = math.prod(np.linalg.norm(factor, axis=1) for factor in flat)
    chosen = np.resize(np.argsort(-strength), FIRST_FILTERS)
    first = [factor[chosen] for factor in flat]
    if record.volumetric:
        taps = 5 if steps[0] < 2 else 3
        bell = np.exp(-np.square(np.linspace(-1.2, 1.2, taps)))
        slopes = np.random.default_rng(seed).normal(0, 0.4, (FIRST_FILTERS, taps))
        first.insert(0, (bell + slopes).astype(np.float32))
    return initial_cnn(first, len(record.normalise.levels), record.classifier.numbers, seed)


def _middle(factor: Floats, taps: int) -> Floats:
    padded, centre = np.pad(factor, [(0, 0), (taps, taps)]), taps + factor.shape[1] // 2
    return padded[:, centre - taps // 2 : centre + taps // 2 + 1].astype(np.float32)


def _check_classes(record: ModelRecord, strokes: Sequence[Strokes]) -> None:
    painted = sorted({number for entry in strokes for number in entry.counts})
    if len(painted) > 254:
        raise SepviewerError("Refining takes at most 254 classes.")
    if painted != list(record.classifier.numbers):
        own, given = (
            ", ".join(map(str, part)) or "none" for part in (record.classifier.numbers, painted)
        )
        raise SepviewerError(
            f"The model has the classes {own}, but the labels have {given}. "
            "Train a model on these labels first."
        )


def layer_filters(model: Model) -> list[Floats]:
    """Return each layer's separable filters, multiplied out; none if the model is not refined."""
    cnn = model.record.cnn
    return [outer_products(layer.factors) for layer in cnn.layers] if cnn else []
