"""The trained classifier, as scripts use it."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import sepviewer
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, PixelClass, Spacing, as_image
from sepviewer.data.model import ModelRecord
from sepviewer.denoising.lazy import denoise_whole
from sepviewer.execution.progress import Progress
from sepviewer.images.cluster import TileWork, remote_tiles
from sepviewer.images.files import is_type
from sepviewer.images.streaming import RunOptions, compute_tiled, placeholder
from sepviewer.io import projects
from sepviewer.io.archive import digest
from sepviewer.io.files import PathLike
from sepviewer.io.images.registry import SUFFIXES
from sepviewer.io.models import SUFFIX, read_model, write_model
from sepviewer.segmentation.prediction import ImageCache, Predictor, engine_of

PROBABILITY_TYPES = ("float32", "uint8", "uint16")
_DENOISING_SHARE = 0.9
_OTHER_SUFFIXES = (projects.SUFFIX, *SUFFIXES)


@dataclass(frozen=True, eq=False)
class Model:
    """A pixel classifier, from `train` or `load_model`.

    `predict` and `segment` take the fields of `RunOptions`. With `out`, the result streams to
    that file and is returned from there. `notes` say what was inferred in training it.
    """

    record: ModelRecord
    notes: tuple[str, ...] = ()

    @property
    def classes(self) -> tuple[PixelClass, ...]:
        return self.record.classes

    @property
    def background(self) -> int:
        return self.record.background

    @property
    def channels(self) -> int:
        return self.record.channels

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The names that an image's channels are matched to; none if they go by position."""
        return self.record.channel_names

    @property
    def spacing(self) -> Spacing:
        return self.record.resample.spacing

    def predict(
        self, image: Any, out: PathLike | None = None, *, dtype: DTypeLike = "f4", **options: Any
    ) -> Image:
        """Return probabilities, a channel for each of `classes`; uint8 and uint16 are scaled."""
        if not any(is_type(dtype, kind) for kind in PROBABILITY_TYPES):
            kinds = ", ".join(PROBABILITY_TYPES)
            raise SepviewerError(f"Probabilities are one of {kinds}, not {dtype}.")
        return self._run(as_image(image), np.dtype(dtype), out, RunOptions(**options))

    def segment(self, image: Any, out: PathLike | None = None, **options: Any) -> Image:
        """Return each pixel's class number, as uint8."""
        return self._run(as_image(image), None, out, RunOptions(**options))

    @property
    def sensitivity(self) -> dict[int, float]:
        """What is added to each painted class's log-odds."""
        return dict(zip(self.record.classifier.numbers, self.record.bias.sensitivity, strict=True))

    @functools.cached_property
    def provenance(self) -> dict[str, Any]:
        """What each result records of this model. The digest covers every weight and setting."""
        return {
            "version": sepviewer.__version__,
            "model": digest(self.record),
            "model_spacing_um": [size and float(size) for size in self.spacing],
            "sensitivity": {str(number): float(s) for number, s in self.sensitivity.items()},
        }

    def device(self, device: str | None = None) -> str:
        """Return where this model runs when it is given that `device`."""
        return engine_of(self.record, device).name

    def with_sensitivity(self, sensitivity: Mapping[int, float]) -> Model:
        """Return the same model with these log-odds added, by class number: more finds more of a
        class.
        """
        if unknown := sensitivity.keys() - {entry.number for entry in self.classes}:
            raise SepviewerError(f"The model has no class {min(unknown)} to set a sensitivity for.")
        values = tuple(float(sensitivity.get(n, old)) for n, old in self.sensitivity.items())
        return self._with(self.record.bias, sensitivity=values)

    def with_classes(self, classes: Sequence[PixelClass]) -> Model:
        """Return the same model, with these names and colours."""
        return Model(dataclasses.replace(self.record, classes=tuple(classes)))

    @property
    def refined(self) -> bool:
        return self.record.cnn is not None

    def without_voxel_size(self) -> Model:
        """Return a copy that takes every image to have the training images' voxel size."""
        return self._with(self.record.resample, spacing=(None, None, None))

    def without_channel_names(self) -> Model:
        """Return the same model, taking every image's channels by position."""
        return Model(dataclasses.replace(self.record, channel_names=()))

    def save(self, path: PathLike) -> None:
        check_model_name(path)
        write_model(Path(path), self.record)

    def _with(self, old: Any, **changes: Any) -> Model:
        new = dataclasses.replace(old, **changes)
        stages = tuple(new if stage is old else stage for stage in self.record.stages)
        return Model(dataclasses.replace(self.record, stages=stages))

    def _run(
        self, image: Image, dtype: np.dtype[Any] | None, out: PathLike | None, options: RunOptions
    ) -> Image:
        model = self.without_voxel_size() if options.ignore_voxel_size else self
        model = model.without_channel_names() if options.ignore_channel_names else model
        record, device = model.record, options.device
        # Made first, so that an image which does not fit is refused before it is denoised.
        cache = ImageCache()
        predictor = Predictor(record, image, cache, "cpu" if options.scheduler else device)
        names = ("Class",) if dtype is None else tuple(entry.name for entry in self.classes)
        result = Image(
            placeholder(
                (image.frames, len(names), *image.volume_shape),
                np.dtype(np.uint8) if dtype is None else dtype,
            ),
            image.spacing,
            image.name,
            names,
            self.classes,
            self.background,
            predictor.notes,
            provenance=model.provenance
            | ({"notes": notes} if (notes := [*predictor.notes]) else {}),
            interval=image.interval,
            missing=predictor.missing_planes(len(names)),
        )
        plan = predictor.plan(options)
        if options.scheduler:
            prepare = functools.partial(_tile_work, record, dtype, device)
            return compute_tiled(result, remote_tiles(image, prepare), plan, out, image, options)
        if predictor.image is image or not record.denoise:
            work = functools.partial(predictor.result, dtype)
            return compute_tiled(result, work, plan, out, image, options)
        progress = options.progress or Progress()
        first = dataclasses.replace(options, progress=progress.part(0, _DENOISING_SHARE))
        then = dataclasses.replace(options, progress=progress.part(_DENOISING_SHARE, 1))
        with denoise_whole(image, record.denoise, first) as clean:
            work = functools.partial(Predictor(record, image, cache, device, clean).result, dtype)
            return compute_tiled(result, work, plan, out, image, then)


def _tile_work(
    record: ModelRecord, dtype: np.dtype[Any] | None, device: str | None, image: Image
) -> TileWork:
    return functools.partial(Predictor(record, image, device=device).result, dtype)


def check_model_name(path: PathLike) -> None:
    if Path(path).name.lower().endswith(_OTHER_SUFFIXES):
        raise SepviewerError(f"{path} is named as an image or a project; end it in {SUFFIX}.")


def load_model(path: PathLike) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is run as code."""
    return Model(read_model(Path(path)))
