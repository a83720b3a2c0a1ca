"""Refining a model: tuning separable layers end to end, for as long as the user allows."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np

from sepviewer.core.convolution import outer_products
from sepviewer.core.lessons import Lessons
from sepviewer.data.arrays import Floats
from sepviewer.data.errors import SepviewerError
from sepviewer.data.extras import require_torch
from sepviewer.data.heads import Decide
from sepviewer.data.image import Image, as_images
from sepviewer.data.model import ModelRecord
from sepviewer.data.stack import Stack
from sepviewer.data.stages import Responses, Texture
from sepviewer.data.strokes import Strokes
from sepviewer.workflows.banks import builtin_bank, voxel_steps
from sepviewer.workflows.coursework import Coursework
from sepviewer.workflows.devices import engine_for
from sepviewer.workflows.labels import labels_as_strokes
from sepviewer.workflows.model import Model
from sepviewer.workflows.progress import Progress
from sepviewer.workflows.recipe import TrainSettings
from sepviewer.workflows.separation import separate
from sepviewer.workflows.tiling import thread_count
from sepviewer.workflows.training import Trainer

MOST_SECONDS = 7 * 24 * 3600
_BATCH_2D, _BATCH_3D = (12, 1, 48), (3, 8, 32)
_GPU_BATCHES, _LONG = 8, 240
_CHECKS, _CHECK_SHARE = 20, 0.06
_SELF_TEACHING, _SELF_WEIGHT = (0.35, 0.6, 0.8), 0.7
_AS_GOOD, _SAME_MODEL = 1.15, 0.25
_LEAST_FALL, _MOST_FALL, _STROKE_PIXELS = 0.05, 0.6, 35


@dataclass(frozen=True, eq=False)
class Round:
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
    seconds: float = 60,
    **options: Any,
) -> Model:
    """Tune a stack of separable layers for about `seconds`, on labels as `train` takes them.

    Some labels are held out, and `model` itself is returned unless the result does better on them.
    The options are `seed`, `device`, `threads` and `progress`.
    """
    pictures = as_images(images)
    painted = labels_as_strokes(pictures, strokes, masks, within)
    for latest in refining(model, pictures, painted, seconds, **options):
        model = latest.best
    return model


def refining(
    model: Model,
    images: Sequence[Image],
    strokes: Sequence[Strokes],
    seconds: float,
    *,
    seed: int = 0,
    device: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Iterator[Round]:
    """Yield a round after each check, the last when the time is up."""
    if not 0 < seconds <= MOST_SECONDS:
        raise SepviewerError(f"Refining takes above 0 seconds and up to a week, not {seconds}.")
    record, progress, threads = model.record, progress or Progress(), thread_count(threads)
    _check_classes(record, strokes)
    torch, engine = require_torch("Refining"), engine_for(device)
    from sepviewer.core.tuning import Tuner

    began, quiet = monotonic(), Progress()
    pairs = [pair for pair in zip(images, strokes, strict=True) if pair[1].cells]
    images, strokes = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    work = Coursework(record, images, strokes, engine.name, threads, progress.part(0, 0))
    first_error = least = best_error = _fair_error(
        record, images, strokes, work, threads, progress.part(0, 0)
    )
    steps, best = _working_steps(record, images[0]), model
    trained, on_cpu = isinstance(record.head, Stack), engine.name.endswith("cpu")
    directional = _is_directional(record)
    noise = [levels.noise for levels in record.normalise.levels]
    lessons = Lessons(work.sheets, work.masks, noise, steps, directional, seed)
    start = record.head if isinstance(record.head, Stack) else _fresh(record, steps, seed)
    tuner = Tuner(start, trained, "cpu" if on_cpu else engine.name)
    count, depth, side = _BATCH_3D if record.volumetric else _BATCH_2D
    # One stroke's worth of evidence can neither decide, nor keep self-teaching on course.
    fall = float(np.clip(_STROKE_PIXELS / max(work.fewest_held, 1), _LEAST_FALL, _MOST_FALL))
    reteach, taken, checking = [] if work.masks or fall > 0.25 else list(_SELF_TEACHING), 0, 0.0
    # glibc keeps freed blocks of up to the largest size so far; else each step would fault anew.
    np.empty(32_000_000, np.uint8)  # of no effect elsewhere
    before = torch.get_num_threads()
    batch = functools.partial(
        lessons.batch, count * ((1 + (seconds > _LONG)) if on_cpu else _GPU_BATCHES), depth, side
    )
    try:
        torch.set_num_threads(threads)
        # Kernels that compile on first use must not eat the time for tuning.
        tuner.step(*batch(), 0)
        work.error(_record_of(record, tuner.stack(), None, quiet), quiet)
        tuning_from = monotonic()
        end = max(began + seconds, tuning_from + 0.8 * seconds)
        while True:
            due = monotonic() + max(min(seconds / _CHECKS, 10), checking / _CHECK_SHARE)
            last = due > end - 3 * checking
            while True:
                done = (monotonic() - tuning_from) / max(end - checking - tuning_from, 1e-9)
                progress(min(1, done))
                tuner.step(*batch(), done)
                taken += 1
                if done >= 1 or (not last and monotonic() > due):
                    break
            checking = -monotonic()
            latest = _record_of(
                record, dataclasses.replace(tuner.stack(), directional=directional), work, quiet
            )
            error = work.error(latest, quiet)
            checking += monotonic()
            # Few labels judge coarsely, and a later model has seen more, so a near tie goes to it.
            if error < (1 - fall) * first_error and error <= _AS_GOOD * least:
                best, best_error, least = Model(latest), error, min(least, error)
            figures = monotonic() - began, taken, error, first_error, best_error
            yield Round(*figures, Model(latest), best, best is not model, engine.name)
            if done >= 1:
                return
            if reteach and done > reteach[0] and error < 2 * first_error:
                reteach = [share for share in reteach if share > done]
                work.learn_from(latest, _SELF_WEIGHT, progress.part(done, done))
    finally:
        torch.set_num_threads(before)


def _fair_error(
    record: ModelRecord,
    images: Sequence[Image],
    strokes: Sequence[Strokes],
    work: Coursework,
    threads: int,
    progress: Progress,
) -> float:
    """A quick model has seen the held-out strokes, which flatters it. Two more fits, with and
    without them, say by how much."""
    error = work.error(record, progress)
    if work.masks or isinstance(record.head, Stack):
        return error
    settings = TrainSettings(
        channels=[levels.channel for levels in record.normalise.levels],
        dimensions=3 if record.volumetric else 2,
        directional=_is_directional(record),
        same_scale=record.normalise.same_scale,
        background=record.background,
    )
    trainer = Trainer()
    twins = (trainer.fit(images, own, settings, threads, progress) for own in (strokes, work.kept))
    seen, unseen = (work.error(twin.record, progress) for twin in twins)
    # A model that scores otherwise was trained otherwise, and perhaps not on these strokes.
    flattered = math.isclose(error, seen, rel_tol=_SAME_MODEL) and seen > 0
    return error * float(np.clip(unseen / seen, 1, 2)) if flattered else error


def _is_directional(record: ModelRecord) -> bool:
    stages = (*record.features, record.head)
    return any(stage.directional for stage in stages if isinstance(stage, Texture | Stack))


def _record_of(
    first: ModelRecord, stack: Stack, work: Coursework | None, progress: Progress
) -> ModelRecord:
    def made(shift: tuple[float, ...]) -> ModelRecord:
        stages = first.normalise, first.resample, stack, Decide(shift, first.decide.sensitivity)
        return dataclasses.replace(first, stages=(*filter(None, [first.denoise]), *stages))

    plain = made((0.0,) * len(stack.numbers))
    return made(work.shifts(plain, progress)) if work else plain


def _working_steps(record: ModelRecord, image: Image) -> tuple[float, ...]:
    """The sides of a voxel of the model's grid, in pixels."""
    known = any(record.resample.spacing)
    spaced = dataclasses.replace(image, spacing=record.resample.spacing) if known else image
    sides = np.multiply((1.0, *voxel_steps(spaced, 3))[-3:], record.resample.shrink)
    return tuple((sides / sides[2]).tolist()[not record.volumetric :])


def _fresh(record: ModelRecord, steps: tuple[float, ...], seed: int) -> Stack:
    """Layers whose first has the middles of the strongest separable filters of the model's bank."""
    from sepviewer.core.tuning import FIRST_FILTERS, FIRST_TAPS, fresh_stack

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
    return fresh_stack(first, len(record.normalise.levels), record.head.numbers, seed)


def _middle(factor: Floats, taps: int) -> Floats:
    padded, centre = np.pad(factor, [(0, 0), (taps, taps)]), taps + factor.shape[1] // 2
    return padded[:, centre - taps // 2 : centre + taps // 2 + 1].astype(np.float32)


def _check_classes(record: ModelRecord, strokes: Sequence[Strokes]) -> None:
    painted = sorted({number for entry in strokes for number in entry.counts})
    if len(painted) > 254:
        raise SepviewerError("Refining takes at most 254 classes.")
    if painted != list(record.head.numbers):
        own, given = (
            ", ".join(map(str, part)) or "none" for part in (record.head.numbers, painted)
        )
        raise SepviewerError(
            f"The model has the classes {own}, but the labels have {given}. "
            "Train a model on these labels first."
        )


def layer_filters(model: Model) -> list[Floats]:
    """Each layer's separable filters, multiplied out; none for a model that is not refined."""
    head = model.record.head
    return (
        [outer_products(layer.factors) for layer in head.layers] if isinstance(head, Stack) else []
    )
