"""Segmenting many files into a folder."""

import contextlib
import os
import shlex
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.files import protect_inputs
from sepviewer.io.images import SUFFIXES
from sepviewer.io.images import read_image as read_lazily
from sepviewer.io.ome_zarr import is_zarr
from sepviewer.io.series import series_count
from sepviewer.workflows.images import read_image, with_axes, with_spacing
from sepviewer.workflows.model import Model
from sepviewer.workflows.progress import Progress
from sepviewer.workflows.project import fingerprint_of

RESULT_FORMATS = ("tif", "ome.tif", "ome.zarr", "h5", "png")


@dataclass(frozen=True)
class BatchSettings:
    """With `slices`, a folder is one stack. `axes` and `spacing` correct every file."""

    probabilities: bool = False
    format: str = "tif"
    overwrite: bool = False
    slices: bool = False
    ignore_voxel_size: bool = False
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Outcome:
    """What became of one series: `error` is None once `output` is complete."""

    image: Path
    output: Path
    error: SepviewerError | None = None
    notes: tuple[str, ...] = ()
    resumed: bool = False


def run_batch(
    model: Model, inputs: Sequence[Path], folder: Path, settings: BatchSettings, progress: Progress
) -> Iterator[Outcome]:
    """Yield each series' outcome. One that fails does not stop the rest; one done is kept."""
    if settings.format not in RESULT_FORMATS:
        raise SepviewerError(f"The format must be one of {', '.join(RESULT_FORMATS)}.")
    model = model.without_voxel_size() if settings.ignore_voxel_size else model
    images = image_paths(inputs, settings.slices)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SepviewerError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    written: set[str] = set()
    for index, (path, stem) in enumerate(zip(images, output_stems(images), strict=True)):
        beside = "_classes" if path.resolve().parent == folder.resolve() else ""
        ending = f"{'_probabilities' if settings.probabilities else beside}.{settings.format}"
        try:
            first = read_image(path)
        except SepviewerError as error:
            yield Outcome(path, folder / f"{stem}{ending}", error)
            continue
        count = series_count(first)
        for series in range(count):
            output = folder / f"{stem}{f'_series{series}' * (count > 1)}{ending}"
            ends = ((index + end / count) / len(images) for end in (series, series + 1))
            try:
                if output.name.casefold() in written:
                    raise SepviewerError(f"{output} is another image's result; rename {path}.")
                written.add(output.name.casefold())
                if output.exists():
                    protect_inputs(output, images)
                image = read_image(path, series) if series else first
                yield _segment(model, path, image, output, settings, progress.part(*ends))
            except SepviewerError as error:
                yield Outcome(path, output, error)


def _segment(
    model: Model,
    path: Path,
    image: Image,
    output: Path,
    settings: BatchSettings,
    progress: Progress,
) -> Outcome:
    image = with_axes(image, settings.axes) if settings.axes else image
    image = with_spacing(image, settings.spacing) if settings.spacing else image
    origin: dict[str, Any] = {
        "image": fingerprint_of(image),
        "modified_ns": path.stat().st_mtime_ns,
        "series": image.series,
        "shape": list(image.data.shape),
        "spacing_um": [size and float(size) for size in image.spacing],
        "axes": settings.axes,
        "probabilities": settings.probabilities,
    }
    if output.exists():
        earlier = _provenance(output)
        if not earlier:
            raise SepviewerError(f"{output} is not a result of sepviewer, so it is not replaced.")
        if not settings.overwrite:
            if earlier == {**model.provenance, **origin}:
                return Outcome(path, output, resumed=True)
            raise SepviewerError(
                f"{output} is from another model or image; use --overwrite to replace it."
            )
    apply = model.predict if settings.probabilities else model.segment
    result = apply(image, output, threads=settings.threads, progress=progress, provenance=origin)
    return Outcome(path, output, notes=image.notes + result.notes)


def _provenance(path: Path) -> dict[str, Any]:
    with contextlib.suppress(SepviewerError):
        return dict(read_lazily(path, lazy=True).provenance)
    return {}


def image_paths(inputs: Sequence[Path], slices: bool) -> list[Path]:
    """Each file once, with folders replaced by their images, less any earlier results."""
    paths: list[Path] = []
    for path in inputs:
        if slices or not path.is_dir() or is_zarr(path):
            paths.append(path)
            continue
        named = [p for p in sorted(path.glob("[!.]*")) if p.name.lower().endswith(SUFFIXES)]
        marks = ("_classes.", "_probabilities.")
        found = [p for p in named if not (any(m in p.name for m in marks) and _provenance(p))]
        if not found:
            raise SepviewerError(f"{path} holds no images.")
        paths += found
    return list({path.resolve(): path for path in paths}.values())


def equivalent_command(
    model: Path, inputs: Sequence[Path], folder: Path, settings: BatchSettings
) -> str:
    """The command for the window's settings, quoted for this system's shell."""
    switches = ("probabilities", "overwrite", "ignore_voxel_size")
    words = ["sepviewer", "predict", str(model), *map(str, inputs), "-o", str(folder)]
    words += ["--format", settings.format]
    words += [f"--{name.replace('_', '-')}" for name in switches if getattr(settings, name)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def output_stems(images: Sequence[Path]) -> list[str]:
    """Name a result after each image, adding its folders and suffix only where names clash."""
    paths = [path.resolve() for path in images]
    names = [path.stem.removesuffix(".ome") or path.resolve().name for path in images]
    for depth in range(1, max(len(path.parts) for path in paths)):
        # Compared without case, as Windows and macOS do.
        counts = Counter(name.casefold() for name in names)
        for index, path in enumerate(paths):
            if counts[names[index].casefold()] > 1:
                folders = path.parts[1:-1][-(depth // 2 + 1) :]
                suffix = [path.suffix[1:]] * (depth > 1)
                names[index] = "_".join([*folders, path.stem, *suffix])
    seen, results = Counter[str](), []
    for name in names:
        seen[name.casefold()] += 1
        number = f"_{seen[name.casefold()]}" if seen[name.casefold()] > 1 else ""
        results.append(name + number)
    return results
