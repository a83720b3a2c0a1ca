"""Comparing banks on strokes that are held out in turn."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from sepviewer.banks.separation import SeparateSettings
from sepviewer.data.image import Image
from sepviewer.data.strokes import Strokes
from sepviewer.execution.progress import Progress
from sepviewer.segmentation.evaluation import cross_validate
from sepviewer.segmentation.settings import TrainSettings

_CLEAR_GAIN = 0.01  # a few strokes cannot tell smaller differences


class BankTrial(NamedTuple):
    name: str
    settings: TrainSettings
    score: float


def try_banks(
    images: Sequence[Image], strokes: Sequence[Strokes], settings: TrainSettings, progress: Progress
) -> list[BankTrial]:
    """Return the best F of the user's own settings if any, of the built-in banks, and of none."""
    plain = dataclasses.replace(settings, bank=None, separation=SeparateSettings(), features="full")
    candidates = {} if settings == plain else {"Your settings": settings}
    candidates |= {
        "The default": plain,
        "One layer alone": dataclasses.replace(plain, features="combined"),
        "No bank": dataclasses.replace(plain, features="invariants"),
    }
    trials = []
    for index, (name, own) in enumerate(candidates.items()):
        share = progress.part(index / len(candidates), (index + 1) / len(candidates))
        trials.append(BankTrial(name, own, cross_validate(images, strokes, own, {}, share).best_f))
    return trials


def best_trial(trials: Sequence[BankTrial]) -> BankTrial:
    """Return the first of the banks that no other one clearly beats."""
    banks = trials[:-1]
    return next(t for t in banks if t.score + _CLEAR_GAIN >= max(own.score for own in banks))
