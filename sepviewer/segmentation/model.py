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

    `notes` say what was inferred in training it.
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
        self,
        image: Any,
        out: PathLike | None = None,
        *,
        dtype: DTypeLike = "f4",
        ignore_voxel_size: bool = False,
        ignore_channel_names: bool = False,
        device: str | None = None,
        tile: int | Sequence[int] | None = None,
        memory: float | None = None,
        scheduler: str | None = None,
        provenance: Mapping[str, Any] | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Image:
        """Compute the probability of each class at each pixel.

        Parameters
        ----------
        image : Image or array
            An array is (y, x) or (z, y, x).
        out : path, optional
            A .tif, .ome.tif, .zarr or .h5 file that the result streams to, and is then read from.
        dtype : {"float32", "uint8", "uint16"}
            Whole numbers are scaled to the type's range.
        ignore_voxel_size : bool
            Do not resample the image to the model's voxel size.
        ignore_channel_names : bool
            Take the channels by position.
        device : {"auto", "cpu", "cuda", "cuda:N", "mps"}, optional
            By default a GPU if torch finds one, and else the CPU.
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
            (T, classes, Z, Y, X), with a channel for each of `classes`.
        """
        if not any(is_type(dtype, kind) for kind in PROBABILITY_TYPES):
            kinds = ", ".join(PROBABILITY_TYPES)
            raise SepviewerError(f"Probabilities are one of {kinds}, not {dtype}.")
        options = RunOptions(
            tile,
            memory,
            scheduler,
            provenance,
            threads,
            progress,
            device,
            ignore_voxel_size,
            ignore_channel_names,
        )
        return self._run(as_image(image), np.dtype(dtype), out, options)

    def segment(
        self,
        image: Any,
        out: PathLike | None = None,
        *,
        ignore_voxel_size: bool = False,
        ignore_channel_names: bool = False,
        device: str | None = None,
        tile: int | Sequence[int] | None = None,
        memory: float | None = None,
        scheduler: str | None = None,
        provenance: Mapping[str, Any] | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Image:
        """Give each pixel its most likely class.

        Parameters
        ----------
        image : Image or array
            An array is (y, x) or (z, y, x).
        out : path, optional
            A .tif, .ome.tif, .zarr or .h5 file that the result streams to, and is then read from.
        ignore_voxel_size : bool
            Do not resample the image to the model's voxel size.
        ignore_channel_names : bool
            Take the channels by position.
        device : {"auto", "cpu", "cuda", "cuda:N", "mps"}, optional
            By default a GPU if torch finds one, and else the CPU.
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
            (T, 1, Z, Y, X) class numbers, as uint8. Its `notes` say if the image was resampled or
            rescaled.
        """
        options = RunOptions(
            tile,
            memory,
            scheduler,
            provenance,
            threads,
            progress,
            device,
            ignore_voxel_size,
            ignore_channel_names,
        )
        return self._run(as_image(image), None, out, options)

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
        """Return a copy that finds more or less of some classes.

        Parameters
        ----------
        sensitivity : mapping of int to float
            The log-odds to add, by class number. A positive value finds more of that class.

        Returns
        -------
        Model
            This one is left as it is.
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
    """Read a model that `Model.save` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : path
        A .svmodel file of this release or an earlier one.

    Returns
    -------
    Model
        It holds its own filters, and needs no other file.
    """
    return Model(read_model(Path(path)))
