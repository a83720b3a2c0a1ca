"""The trained classifier, as scripts use it."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import sepviewer
from sepviewer.data.arrays import Box
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, PixelClass, Spacing, as_image
from sepviewer.data.model import ModelRecord
from sepviewer.io import projects
from sepviewer.io.archive import digest
from sepviewer.io.files import PathLike
from sepviewer.io.images import SUFFIXES, read_image, region_writer
from sepviewer.io.models import SUFFIX, read_model, write_model
from sepviewer.workflows.prediction import Predictor
from sepviewer.workflows.progress import Progress

_OTHER_SUFFIXES = (projects.SUFFIX, *SUFFIXES)


@dataclass(frozen=True, eq=False)
class Model:
    """A pixel classifier, from `train` or `load_model`.

    `predict` and `segment` take the same options. With `out`, the result streams to that
    file and is returned from there. `tile` is the side of a tile, or its (z, y, x) size; it
    changes the memory used, never the result. `provenance` adds to the model's own in the result.
    """

    record: ModelRecord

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
    def spacing(self) -> Spacing:
        return self.record.resample.spacing

    def predict(
        self,
        image: Any,
        out: PathLike | None = None,
        *,
        ignore_voxel_size: bool = False,
        tile: int | Sequence[int] | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> Image:
        """Return float32 probabilities, with one channel for each of `classes`."""
        model = self.without_voxel_size() if ignore_voxel_size else self
        return model._run(as_image(image), True, out, tile, threads, progress, provenance)

    def segment(
        self,
        image: Any,
        out: PathLike | None = None,
        *,
        ignore_voxel_size: bool = False,
        tile: int | Sequence[int] | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> Image:
        """Return each pixel's class number, as uint8."""
        model = self.without_voxel_size() if ignore_voxel_size else self
        return model._run(as_image(image), False, out, tile, threads, progress, provenance)

    @property
    def sensitivity(self) -> dict[int, float]:
        """What is added to each painted class's log-odds."""
        return dict(zip(self.record.head.numbers, self.record.decide.sensitivity, strict=True))

    @functools.cached_property
    def provenance(self) -> dict[str, Any]:
        """What each result records of this model. The digest covers every weight and setting."""
        return {
            "version": sepviewer.__version__,
            "model": digest(self.record),
            "model_spacing_um": [size and float(size) for size in self.spacing],
            "sensitivity": {str(number): float(s) for number, s in self.sensitivity.items()},
        }

    def with_sensitivity(self, sensitivity: Mapping[int, float]) -> "Model":
        """The same model with these log-odds added, by class number: more finds more of a class."""
        if unknown := sensitivity.keys() - {entry.number for entry in self.classes}:
            raise SepviewerError(f"The model has no class {min(unknown)} to set a sensitivity for.")
        values = tuple(float(sensitivity.get(n, old)) for n, old in self.sensitivity.items())
        return self._with(self.record.decide, sensitivity=values)

    def without_voxel_size(self) -> "Model":
        """The same model, taking every image as if it had the training images' voxel size."""
        return self._with(self.record.resample, spacing=(None, None, None))

    def save(self, path: PathLike) -> None:
        if Path(path).name.lower().endswith(_OTHER_SUFFIXES):
            raise SepviewerError(f"{path} is named as an image or a project; end it in {SUFFIX}.")
        write_model(Path(path), self.record)

    def _with(self, old: Any, **changes: Any) -> "Model":
        new = dataclasses.replace(old, **changes)
        stages = tuple(new if stage is old else stage for stage in self.record.stages)
        return Model(dataclasses.replace(self.record, stages=stages))

    def _run(
        self,
        image: Image,
        probabilities: bool,
        out: PathLike | None,
        tile: int | Sequence[int] | None,
        threads: int | None,
        progress: Progress | None,
        provenance: Mapping[str, Any] | None,
    ) -> Image:
        predictor = Predictor(self.record, image)
        names = tuple(entry.name for entry in self.classes) if probabilities else ("Class",)
        shape = (image.frames, len(names), *image.volume_shape)
        blank = np.zeros((), np.float32 if probabilities else np.uint8)
        result = Image(
            np.empty(shape, blank.dtype) if out is None else np.broadcast_to(blank, shape),
            image.spacing,
            image.name,
            names,
            self.classes,
            self.background,
            predictor.notes,
            provenance={**self.provenance, **(provenance or {})},
        )
        writer: Any = contextlib.nullcontext(result.data)
        if out is not None:
            writer = region_writer(Path(out), result, sources=[image])
        with writer as target:

            def work(frame: int, box: Box) -> None:
                compute = predictor.probabilities if probabilities else predictor.classes
                target[slice(frame, frame + 1), slice(0, len(names)), *box] = compute(frame, box)

            predictor.run(work, tile, threads, progress)
        if out is None:
            return result
        stored = read_image(Path(out), lazy=True)
        return dataclasses.replace(result, data=stored.data, source=stored.source)


def load_model(path: PathLike) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is run as code."""
    return Model(read_model(Path(path)))
