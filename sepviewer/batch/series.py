"""One series of a batch: its result and its rows, made out of sight until all has gone well."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sepviewer.batch.paths import provenance_of, result_name
from sepviewer.data.denoising import Denoise
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, Spacing, describe_spacing
from sepviewer.data.measuring import Corrections, MeasureSettings
from sepviewer.data.object_classes import SorterRecord
from sepviewer.data.project import StoredStrokes
from sepviewer.denoising.denoiser import Denoiser, denoising_provenance
from sepviewer.execution.budget import Budget
from sepviewer.execution.progress import Progress
from sepviewer.images.channel_groups import AUTO
from sepviewer.images.files import read_image, with_axes, with_spacing, write_image
from sepviewer.images.streaming import RunOptions
from sepviewer.io.archive import digest
from sepviewer.io.files import printable
from sepviewer.io.images.registry import check_replaceable
from sepviewer.io.publishing import Stamp, discard, staging_folder, stamp_of
from sepviewer.project import ProjectEdits, fingerprint_of
from sepviewer.segmentation.model import Model

if TYPE_CHECKING:
    from sepviewer.measuring.result import Measurement
    from sepviewer.object_classes.classifier import Sorter

Action = Model | Denoise


@dataclass(frozen=True)
class BatchSettings:
    """With `slices`, a folder is one stack. `axes`, `spacing` and `interval` correct every file.

    `dtype` is that of probabilities or denoised images. `threads`, `memory` and `scheduler` are as
    in `RunOptions`. With `measure`, each result is measured, into tables of the format `table`.
    `edits` is what the user did by hand in a project. `channel_files` is as for `group_files`.
    """

    probabilities: bool = False
    format: str = "tif"
    overwrite: bool = False
    slices: bool = False
    ignore_voxel_size: bool = False
    ignore_channel_names: bool = False
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    interval: float | None = None
    channel_files: str = AUTO
    dtype: str | None = None
    threads: int | None = None
    memory: float | None = None
    scheduler: str | None = None
    device: str | None = None
    measure: MeasureSettings | None = None
    sorter: SorterRecord | None = None
    table: str = "xlsx"
    edits: ProjectEdits = field(default_factory=ProjectEdits)


@dataclass(frozen=True)
class Outcome:
    """What became of one series: `error` is None once `output` is complete.

    The batch's tables belong to no one `image`.
    """

    image: Path | None
    output: Path
    error: SepviewerError | None = None
    notes: tuple[str, ...] = ()
    resumed: bool = False
    series: int | None = None


@dataclass(frozen=True)
class Task:
    """One series to segment. Its paths are as the user gave them, from the folder `here`.

    `path` names the image, and `files` are its channels, or else that path alone.
    """

    here: Path
    path: Path
    files: tuple[Path, ...]
    series: int
    output: Path
    voxels: int


@dataclass(frozen=True)
class Finished:
    """An outcome whose files wait in the hidden `folder`, each to replace the version stamped."""

    outcome: Outcome
    folder: Path | None = None
    targets: Mapping[Path, Stamp] = field(default_factory=dict)
    differs: bool = False
    """It replaces a result of another model, image or settings."""
    tables: Mapping[str, Any] = field(default_factory=dict)


def attempt(
    action: Action, settings: BatchSettings, task: Task, progress: Progress | None = None
) -> Finished:
    try:
        return _Series(action, settings, task).run(progress or Progress())
    except SepviewerError as error:
        return Finished(Outcome(task.path, task.output, error, series=task.series))


class _Series:
    def __init__(self, action: Action, settings: BatchSettings, task: Task) -> None:
        self._action, self._settings, self._task = action, settings, task
        files, lazy = [task.here / file for file in task.files], bool(settings.scheduler)
        image = read_image(files, task.series, in_order=True, lazy=lazy)
        fingerprint = fingerprint_of(image)
        own = settings.edits.of(image, fingerprint)
        axes = settings.axes or (own and own.axes)
        image = with_axes(image, axes) if axes else image
        spacing, self._notes = _spacing(image, own.spacing if own else None, settings)
        interval = settings.interval or (own.interval if own else None) or image.interval
        self._image = image = dataclasses.replace(with_spacing(image, spacing), interval=interval)
        self._corrections = Corrections()
        if own and own.corrections and isinstance(action, Model):
            if own.shape != image.label_shape:
                raise SepviewerError(f"The corrections of {image.name} do not fit these axes.")
            self._corrections = own.corrections
            self._notes += ("Its corrections by hand were applied.",)
        # Without tables, objects are needed only to find those that were deleted.
        plain = MeasureSettings(split=settings.edits.split, networks=False)
        self._clean_up = settings.measure or plain
        self._edited = bool(self._corrections or (settings.measure and settings.measure.cleans))
        made_by = denoising_provenance(action) if isinstance(action, Denoise) else action.provenance
        self._origin: dict[str, Any] = {
            **made_by,
            "image": fingerprint,
            "modified_ns": max(Path(file).stat().st_mtime_ns for file in image.files),
            "series": image.series,
            "shape": list(image.data.shape),
            "spacing_um": [size and float(size) for size in image.spacing],
            "interval_s": interval,
            "missing_planes": len(image.missing),
            "axes": image.renamed_axes or settings.axes,
            "probabilities": settings.probabilities,
            **({"dtype": settings.dtype} if settings.dtype else {}),
        }

    def run(self, progress: Progress) -> Finished:
        task, settings = self._task, self._settings
        output = task.here / task.output
        wanted = self._origin | ({"clean_up": self._edits_digest()} if self._edited else {})
        mask = self._mask_path(output, wanted)
        origins = {output: self._origin} if settings.probabilities else {}
        origins[mask] = wanted
        stamps = {path: stamp_of(path) for path in origins}
        same = {path: self._is_done(path, origins[path]) for path in origins if stamps[path]}
        targets = {p: stamp for p, stamp in stamps.items() if settings.overwrite or p not in same}
        # A cleaned mask has lost what its table needs, such as what lies under a filled hole.
        folder = staging_folder(output) if targets or (self._edited and settings.measure) else None
        try:
            share = 0.8 if settings.measure or self._edited else 1
            if folder:
                name = ".raw.tif" if self._edited else mask.name
                name = output.name if settings.probabilities else name
                result = self._apply(folder / name, progress.part(0, share))
            else:
                result = read_image(mask, lazy=True)
            tables, notes = {}, (*self._image.notes, *self._notes, *result.notes)
            if settings.measure or (self._edited and folder):
                measurement = self._measure(result, progress.part(share, 1))
                if self._edited and folder and mask in targets:
                    saved = measurement.as_mask(result, numbered=bool(settings.measure))
                    origin = {**result.provenance, **saved.provenance, **wanted}
                    write_image(folder / mask.name, dataclasses.replace(saved, provenance=origin))
                if settings.measure:
                    tables, notes = (
                        measurement.tidy(task.path, task.series),
                        notes + measurement.notes,
                    )
                    tables["summary"]["mask"] = printable(mask.name)
        except BaseException:
            discard(folder)
            raise
        shown = task.output if settings.probabilities else task.output.with_name(mask.name)
        outcome = Outcome(task.path, shown, None, notes * bool(targets), not targets, task.series)
        return Finished(outcome, folder, targets, not all(same.values()), tables)

    def _mask_path(self, output: Path, wanted: Mapping[str, Any]) -> Path:
        """Return the result's own name or, where that holds probabilities or the same result with
        another clean-up, a name beside it.
        """
        settings = self._settings
        ending = f"{'_probabilities' * settings.probabilities}.{settings.format}"
        stem, numbers = output.name.removesuffix(ending), itertools.chain([""], itertools.count(2))
        others = (result_name(stem, f"_measured{n}.{settings.format}") for n in numbers)
        own = [] if settings.probabilities and self._edited else [output.name]
        return next(
            path
            for path in map(output.with_name, itertools.chain(own, others))
            if settings.overwrite
            or not settings.measure
            or _differences(provenance_of(path), wanted) != {"clean_up"}
        )

    def _is_done(self, path: Path, origin: Mapping[str, Any]) -> bool:
        """Return whether an existing result is the one wanted.

        One that may not be replaced is refused.
        """
        earlier = provenance_of(path)
        if not earlier:
            raise SepviewerError(f"{path} is not a result of sepviewer, so it is not replaced.")
        differing = _differences(earlier, origin)
        if self._settings.overwrite:
            check_replaceable(path)
        elif differing:
            settings = isinstance(self._action, Denoise) or differing == {"clean_up"}
            other = "other settings or another image" if settings else "another model or image"
            raise SepviewerError(f"{path} is from {other}; use --overwrite to replace it.")
        return not differing

    def _apply(self, out: Path, progress: Progress) -> Image:
        action, settings = self._action, self._settings
        names = "threads", "memory", "scheduler", "device"
        options = {name: getattr(settings, name) for name in names}
        options |= {"progress": progress, "provenance": self._origin}
        if isinstance(action, Denoise):
            return Denoiser(self._image, action, settings.dtype).run(out, RunOptions(**options))
        if settings.probabilities:
            return action.predict(self._image, out, dtype=settings.dtype or "float32", **options)
        return action.segment(self._image, out, **options)

    def _measure(self, result: Image, progress: Progress) -> Measurement:
        from sepviewer.measuring.measure import measure_corrected  # a plain batch needs none

        settings = self._settings
        return measure_corrected(
            with_spacing(result, self._image.spacing),
            self._image,
            self._clean_up,
            self._corrections,
            _sorter(settings.sorter) if settings.sorter and settings.measure else None,
            Budget(settings.threads, settings.memory),
            progress,
        )

    def _edits_digest(self) -> str:
        painted, deleted, region = vars(self._corrections).values()
        strokes = StoredStrokes.of(painted) if painted is not None and painted.cells else None
        clean_up = dataclasses.replace(self._clean_up, networks=False, shortest_spur=0.0)
        return digest([clean_up, strokes, deleted, region, bool(self._settings.measure)])


def _differences(earlier: Mapping[str, Any], wanted: Mapping[str, Any]) -> set[str]:
    return {key for key in (*wanted, "clean_up", "dtype") if earlier.get(key) != wanted.get(key)}


def _spacing(
    image: Image, own: Spacing | None, settings: BatchSettings
) -> tuple[Any, tuple[str, ...]]:
    """Return the voxel size to work with, and a note if it is not the file's or the command's."""
    if settings.spacing:
        return settings.spacing, ()
    spacing, typed = own or image.spacing, settings.edits.typed_spacing
    flat = image.volume_shape[0] == 1
    # A missing z step is filled in only for pixels of the typed size.
    if typed and spacing[1:] in ((None, None), typed[1:]):
        spacing = spacing[0] or (None if flat else typed[0]), typed[1], typed[2]
    note = f"Its voxel size is {describe_spacing(spacing)}, as typed in the project."
    return spacing, (note,) * (spacing != image.spacing)


@functools.lru_cache(1)
def _sorter(record: SorterRecord) -> Sorter:
    from sepviewer.object_classes.classifier import Sorter

    return Sorter(record)
