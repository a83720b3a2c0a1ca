"""Segmenting or denoising many files into a folder."""

import dataclasses
import functools
import math
import os
import shlex
import subprocess
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path

from sepviewer.batch.folder import BatchFolder
from sepviewer.batch.paths import image_paths, keys_of, output_stems, result_name
from sepviewer.batch.series import Action, BatchSettings, Finished, Outcome, Task, attempt
from sepviewer.data.denoising import Denoise
from sepviewer.data.errors import DiskError, SepviewerError
from sepviewer.execution.progress import Progress
from sepviewer.images.channel_groups import AUTO, SEPARATE, describe_groups, group_files
from sepviewer.images.cluster import Cluster
from sepviewer.images.files import read_image
from sepviewer.io.files import Inputs
from sepviewer.io.images.channel_files import Groups
from sepviewer.segmentation.model import Model

RESULT_FORMATS = ("tif", "ome.tif", "ome.zarr", "h5", "png")
TABLE_FORMATS = ("xlsx", "csv")
_MOST_FOR_A_WORKER = 2**27


def run_batch(
    action: Action,
    inputs: Sequence[Path],
    folder: Path,
    settings: BatchSettings,
    progress: Progress,
    announce: Callable[[list[str]], object] = lambda _: None,
) -> Iterator[Outcome]:
    """Yield each series' outcome. One that fails does not stop the rest; one done is kept.

    If the batch measures, an outcome for each file of tables comes last. `announce` is told
    beforehand which files are taken as the channels of one image.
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
    if isinstance(action, Model) and settings.ignore_channel_names:
        action = action.without_channel_names()
    paths, images = batch_images(action, inputs, settings)
    if grouping := describe_groups(images, paths):
        announce(grouping)
    plan = _plan(images, folder, settings, "_denoised" if denoises else "_classes")
    with BatchFolder(folder, settings) as results:
        for finished in (_on_cluster if settings.scheduler else _here)(
            action, plan, settings, progress
        ):
            yield (outcome := results.add(finished))
            if isinstance(outcome.error, DiskError):
                return  # every other file, and the tables, would fail alike
        try:
            yield from results.finish()
        except SepviewerError as error:
            yield Outcome(None, folder, error)


def batch_images(
    action: Action | None, inputs: Sequence[Path], settings: BatchSettings
) -> tuple[list[Path], Groups]:
    """Return the files that a batch is given, and the images that it makes of them."""
    paths = image_paths(inputs, settings.slices, denoised=not isinstance(action, Denoise))
    if not isinstance(action, Model):
        return paths, group_files(paths, SEPARATE)
    return paths, group_files(paths, settings.channel_files, action.record)


def _plan(
    images: Groups, folder: Path, settings: BatchSettings, mark: str
) -> Iterator[tuple[Task | Outcome, float]]:
    """Yield each series' task, or its refusal, with the share of the batch that ends with it.

    A result that lies beside its image has `mark` in its name.
    """
    written: set[str] = set()
    seen: set[Hashable] = set()
    protected = Inputs([file for files in images.values() for file in files])
    for index, (path, stem) in enumerate(zip(images, output_stems([*images]), strict=True)):
        beside = mark if path.resolve().parent == folder.resolve() else ""
        ending = f"{'_probabilities' if settings.probabilities else beside}.{settings.format}"
        try:
            first = read_image(images[path][0], lazy=True)
        except SepviewerError as error:
            yield (
                Outcome(path, folder / result_name(stem, ending), error),
                (index + 1) / len(images),
            )
            continue
        count, voxels = first.series_count, math.prod(first.label_shape)
        keys = keys_of(images[path][0])
        for series in range(count):
            if keys and keys[series] in seen:
                continue
            seen.update(keys[series : series + 1])
            output = folder / result_name(stem, f"_series{series}" * (count > 1) + ending)
            share = (index + (series + 1) / count) / len(images)
            try:
                if output.name.casefold() in written:
                    raise SepviewerError(f"{output} is another image's result; rename {path}.")
                written.add(output.name.casefold())
                protected.check(output)
            except SepviewerError as error:
                yield Outcome(path, output, error, series=series), share
            else:
                yield Task(Path.cwd(), path, images[path], series, output, voxels), share


def _here(
    action: Action,
    plan: Iterator[tuple[Task | Outcome, float]],
    settings: BatchSettings,
    progress: Progress,
) -> Iterator[Finished]:
    begun = 0.0
    for task, share in plan:
        part, begun = progress.part(begun, share), share
        yield Finished(task) if isinstance(task, Outcome) else attempt(action, settings, task, part)


def _on_cluster(
    action: Action,
    plan: Iterator[tuple[Task | Outcome, float]],
    settings: BatchSettings,
    progress: Progress,
) -> Iterator[Finished]:
    """Run each small image on one worker, and share out a large or lone one by tile."""
    assert settings.scheduler
    with Cluster(settings.scheduler) as cluster:
        planned = [entry for entry, _ in plan]
        yield from (Finished(entry) for entry in planned if isinstance(entry, Outcome))
        tasks = [entry for entry in planned if isinstance(entry, Task)]
        small = [task for task in tasks if len(tasks) > 1 and task.voxels <= _MOST_FOR_A_WORKER]
        total = sum(task.voxels for task in tasks) or 1
        begun = sum(task.voxels for task in small) / total
        alone = dataclasses.replace(settings, scheduler=None, threads=settings.threads or 1)
        work = functools.partial(attempt, action, alone)
        for task, answer in cluster.map(work, small, progress.part(0, begun)):
            failed = isinstance(answer, SepviewerError)
            yield (
                Finished(Outcome(task.path, task.output, answer, series=task.series))
                if failed
                else answer
            )
    for task in sorted(set(tasks) - set(small), key=lambda task: task.output):
        share = begun + task.voxels / total
        yield attempt(action, settings, task, progress.part(begun, share))
        begun = share


def equivalent_command(
    project: Path,
    inputs: Sequence[Path],
    folder: Path,
    settings: BatchSettings,
    denoises: bool = False,
) -> str:
    """Return the command for the window's settings, quoted for this system's shell."""
    switches = ("probabilities", "overwrite", "ignore_voxel_size", "ignore_channel_names")
    words = ["sepviewer", *(("denoise", "--like") if denoises else ("predict",)), str(project)]
    words += [*map(str, inputs), "-o", str(folder)]
    words += ["--format", settings.format]
    if settings.measure:  # the project supplies the clean-up and the object classes
        words += ["--measure", "--table", settings.table]
    if settings.channel_files != AUTO:
        words.append(f"--channel-files={settings.channel_files}")
    words += [f"--{name.replace('_', '-')}" for name in switches if getattr(settings, name)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
