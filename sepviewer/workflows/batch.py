"""Segmenting or denoising many files into a folder."""

import dataclasses
import functools
import math
import os
import shlex
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sepviewer
from sepviewer.data.denoising import Denoise
from sepviewer.data.errors import SepviewerError
from sepviewer.data.examples import SorterRecord
from sepviewer.data.image import Image
from sepviewer.data.measuring import MeasureSettings
from sepviewer.io.files import Inputs, remove_leftovers
from sepviewer.workflows.batch_files import image_paths, output_stems, provenance_of
from sepviewer.workflows.cluster import Cluster
from sepviewer.workflows.denoising import Denoiser, denoising_provenance
from sepviewer.workflows.images import read_image, with_spacing
from sepviewer.workflows.ledger import Ledger
from sepviewer.workflows.model import Model
from sepviewer.workflows.progress import Progress
from sepviewer.workflows.project import fingerprint_of
from sepviewer.workflows.streaming import RunOptions

RESULT_FORMATS = ("tif", "ome.tif", "ome.zarr", "h5", "png")
TABLE_FORMATS = ("xlsx", "csv")
_MOST_FOR_A_WORKER = 2**27

Action = Model | Denoise


@dataclass(frozen=True)
class BatchSettings:
    """With `slices`, a folder is one stack. `axes` and `spacing` correct every file.

    `dtype` is that of probabilities or denoised images. `threads`, `memory` and `scheduler` are as
    in `RunOptions`. With `measure`, each result is measured, into tables of the format `table`.
    """

    probabilities: bool = False
    format: str = "tif"
    overwrite: bool = False
    slices: bool = False
    ignore_voxel_size: bool = False
    ignore_channel_names: bool = False
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    dtype: str | None = None
    threads: int | None = None
    memory: float | None = None
    scheduler: str | None = None
    device: str | None = None
    measure: MeasureSettings | None = None
    sorter: SorterRecord | None = None
    table: str = "xlsx"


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
    tables: Mapping[str, Any] = field(default_factory=dict)
    """Its rows of the batch's tables, on their way there."""


@dataclass(frozen=True)
class _Task:
    """One series to segment. Its paths are as the user gave them, from the folder `here`."""

    here: Path
    path: Path
    series: int
    output: Path
    voxels: int


def run_batch(
    action: Action,
    inputs: Sequence[Path],
    folder: Path,
    settings: BatchSettings,
    progress: Progress,
) -> Iterator[Outcome]:
    """Yield each series' outcome. One that fails does not stop the rest; one done is kept.

    If the batch measures, an outcome for each file of tables comes last.
    """
    if settings.format not in RESULT_FORMATS:
        raise SepviewerError(f"The format must be one of {', '.join(RESULT_FORMATS)}.")
    denoises = isinstance(action, Denoise)
    if settings.dtype and not (settings.probabilities or denoises):
        raise SepviewerError("A pixel type is chosen only for probabilities; classes are uint8.")
    if settings.table not in TABLE_FORMATS:
        raise SepviewerError(f"The tables' format must be {' or '.join(TABLE_FORMATS)}.")
    if settings.measure and settings.dtype:
        raise SepviewerError("Rounded probabilities are not measured; leave the pixel type out.")
    if isinstance(action, Model) and settings.ignore_voxel_size:
        action = action.without_voxel_size()
    images = image_paths(inputs, settings.slices, denoised=not denoises)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SepviewerError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    finished, mark = [], "_denoised" if denoises else "_classes"
    run = _on_cluster if settings.scheduler else _here
    with Ledger(folder) as ledger:
        for outcome in run(action, _plan(images, folder, settings, mark), settings, progress):
            if outcome.error is None:
                finished.append(outcome.output)
            ledger.add(outcome.tables)
            yield dataclasses.replace(outcome, tables={})
        if ledger.names:
            target = folder / f"measurements.{settings.table}"
            target = target if settings.overwrite else ledger.free_name(target)
            yield from (Outcome(None, file) for file in ledger.save(target))
    remove_leftovers(folder, finished)


def _plan(
    images: Sequence[Path], folder: Path, settings: BatchSettings, mark: str
) -> Iterator[tuple[_Task | Outcome, float]]:
    """Yield each series' task, or its refusal, with the share of the batch that ends with it.

    A result that lies beside its image has `mark` in its name.
    """
    written: set[str] = set()
    protected = Inputs(images)
    for index, (path, stem) in enumerate(zip(images, output_stems(images), strict=True)):
        beside = mark if path.resolve().parent == folder.resolve() else ""
        ending = f"{'_probabilities' if settings.probabilities else beside}.{settings.format}"
        try:
            first = read_image(path, lazy=True)
        except SepviewerError as error:
            yield Outcome(path, folder / f"{stem}{ending}", error), (index + 1) / len(images)
            continue
        count, voxels = first.series_count, math.prod(first.label_shape)
        for series in range(count):
            output = folder / f"{stem}{f'_series{series}' * (count > 1)}{ending}"
            share = (index + (series + 1) / count) / len(images)
            try:
                if output.name.casefold() in written:
                    raise SepviewerError(f"{output} is another image's result; rename {path}.")
                written.add(output.name.casefold())
                protected.check(output)
            except SepviewerError as error:
                yield Outcome(path, output, error), share
            else:
                yield _Task(Path.cwd(), path, series, output, voxels), share


def _here(
    action: Action,
    plan: Iterator[tuple[_Task | Outcome, float]],
    settings: BatchSettings,
    progress: Progress,
) -> Iterator[Outcome]:
    begun = 0.0
    for task, share in plan:
        part, begun = progress.part(begun, share), share
        yield task if isinstance(task, Outcome) else _attempt(action, settings, task, part)


def _on_cluster(
    action: Action,
    plan: Iterator[tuple[_Task | Outcome, float]],
    settings: BatchSettings,
    progress: Progress,
) -> Iterator[Outcome]:
    """Each small image goes to one worker. A large or lone one is shared out by tile."""
    assert settings.scheduler
    with Cluster(settings.scheduler) as cluster:
        planned = [entry for entry, _ in plan]
        yield from (entry for entry in planned if isinstance(entry, Outcome))
        tasks = [entry for entry in planned if isinstance(entry, _Task)]
        small = [task for task in tasks if len(tasks) > 1 and task.voxels <= _MOST_FOR_A_WORKER]
        total = sum(task.voxels for task in tasks) or 1
        begun = sum(task.voxels for task in small) / total
        alone = dataclasses.replace(settings, scheduler=None, threads=settings.threads or 1)
        work = functools.partial(_attempt, action, alone)
        for task, answer in cluster.map(work, small, progress.part(0, begun)):
            failed = isinstance(answer, SepviewerError)
            yield Outcome(task.path, task.output, answer) if failed else answer
    for task in sorted(set(tasks) - set(small), key=lambda task: task.output):
        share = begun + task.voxels / total
        yield _attempt(action, settings, task, progress.part(begun, share))
        begun = share


def _attempt(
    action: Action, settings: BatchSettings, task: _Task, progress: Progress | None = None
) -> Outcome:
    progress, share = progress or Progress(), 0.8 if settings.measure else 1
    try:
        path, lazy = task.here / task.path, bool(settings.scheduler)
        image = read_image(
            path, task.series, axes=settings.axes, spacing=settings.spacing, lazy=lazy
        )
        outcome = _produce(action, settings, task, image, progress.part(0, share))
        if settings.measure:
            outcome = _measure(outcome, settings, task, image, progress.part(share, 1))
    except SepviewerError as error:
        return Outcome(task.path, task.output, error)
    return dataclasses.replace(outcome, image=task.path, output=task.output)


def _measure(
    outcome: Outcome, settings: BatchSettings, task: _Task, image: Image, progress: Progress
) -> Outcome:
    mask = with_spacing(read_image(outcome.output, lazy=True), image.spacing)
    found = sepviewer.measure(
        mask,
        image,
        sorter=_sorter(settings.sorter) if settings.sorter else None,
        threads=settings.threads,
        memory=settings.memory,
        progress=progress,
        **vars(settings.measure),
    )
    tables = found.tidy(task.path, task.series)
    return dataclasses.replace(outcome, notes=outcome.notes + found.notes, tables=tables)


@functools.lru_cache(1)
def _sorter(record: SorterRecord) -> "sepviewer.Sorter":
    return sepviewer.Sorter(record)


def _produce(
    action: Action, settings: BatchSettings, task: _Task, image: Image, progress: Progress
) -> Outcome:
    path, output = task.here / task.path, task.here / task.output
    apply: Callable[..., Image]
    if isinstance(action, Denoise):
        own = denoising_provenance(action)
        apply = functools.partial(_denoise, action, settings.dtype)
    else:
        own, dtype = action.provenance, settings.dtype or "float32"
        predict = functools.partial(action.predict, dtype=dtype)
        apply = predict if settings.probabilities else action.segment
    origin: dict[str, Any] = {
        "image": fingerprint_of(image),
        "modified_ns": path.stat().st_mtime_ns,
        "series": image.series,
        "shape": list(image.data.shape),
        "spacing_um": [size and float(size) for size in image.spacing],
        "axes": settings.axes,
        "probabilities": settings.probabilities,
        **({"dtype": settings.dtype} if settings.dtype else {}),
    }
    if output.exists():
        earlier = provenance_of(output)
        if not earlier:
            raise SepviewerError(f"{output} is not a result of sepviewer, so it is not replaced.")
        if not settings.overwrite:
            if (own | origin).items() <= earlier.items():
                return Outcome(path, output, resumed=True)
            other = "other settings" if isinstance(action, Denoise) else "another model"
            raise SepviewerError(
                f"{output} is from {other} or image; use --overwrite to replace it."
            )
    options = {
        name: getattr(settings, name) for name in ("threads", "memory", "scheduler", "device")
    }
    result = apply(image, out=output, progress=progress, provenance=origin, **options)
    return Outcome(path, output, notes=image.notes + result.notes)


def _denoise(action: Denoise, dtype: str | None, image: Image, out: Path, **options: Any) -> Image:
    return Denoiser(image, action, dtype).run(out, RunOptions(**options))


def equivalent_command(
    project: Path,
    inputs: Sequence[Path],
    folder: Path,
    settings: BatchSettings,
    denoises: bool = False,
) -> str:
    """The command for the window's settings, quoted for this system's shell."""
    switches = ("probabilities", "overwrite", "ignore_voxel_size", "ignore_channel_names")
    words = ["sepviewer", *(("denoise", "--like") if denoises else ("predict",)), str(project)]
    words += [*map(str, inputs), "-o", str(folder)]
    words += ["--format", settings.format]
    if settings.measure:  # the project supplies the clean-up and the object classes
        words += ["--measure", "--table", settings.table]
    words += [f"--{name.replace('_', '-')}" for name in switches if getattr(settings, name)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
