"""Segmenting many files into a folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sepviewer.data.errors import SepviewerError
from sepviewer.io.files import protect_inputs
from sepviewer.workflows.images import read_image
from sepviewer.workflows.model import Model
from sepviewer.workflows.progress import Progress


@dataclass(frozen=True)
class BatchSettings:
    """`axes` and `spacing` correct every file, as in `read_image`."""

    probabilities: bool = False
    overwrite: bool = False
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Outcome:
    """What became of one file: `error` is None once `output` is complete."""

    image: Path
    output: Path
    error: SepviewerError | None = None
    notes: tuple[str, ...] = ()


def run_batch(
    model: Model, images: Sequence[Path], folder: Path, settings: BatchSettings, progress: Progress
) -> Iterator[Outcome]:
    """Yield each file's outcome. A file that fails does not stop the rest."""
    images = list({path.resolve(): path for path in images}.values())
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SepviewerError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    outputs = output_paths(images, folder, settings.probabilities)
    for index, (path, output) in enumerate(zip(images, outputs, strict=True)):
        try:
            _check_replaceable(output, images, settings.overwrite)
            image = read_image(path, axes=settings.axes, spacing=settings.spacing)
            apply = model.predict if settings.probabilities else model.segment
            share = progress.part(index / len(images), (index + 1) / len(images))
            result = apply(image, output, threads=settings.threads, progress=share)
            yield Outcome(path, output, notes=image.notes + result.notes)
        except SepviewerError as error:
            yield Outcome(path, output, error)


def output_paths(images: Sequence[Path], folder: Path, probabilities: bool) -> list[Path]:
    """Name a result after each image, adding its folders and suffix only where names clash."""
    paths = [path.resolve() for path in images]
    names = [path.stem for path in images]
    for depth in range(1, max(len(path.parts) for path in paths)):
        # Compared without case, as Windows and macOS do.
        counts = Counter(name.casefold() for name in names)
        for index, path in enumerate(paths):
            if counts[names[index].casefold()] > 1:
                folders = path.parts[1:-1][-(depth // 2 + 1) :]
                suffix = [path.suffix[1:]] * (depth > 1)
                names[index] = "_".join([*folders, path.stem, *suffix])
    seen, results = Counter[str](), []
    for name, path in zip(names, paths, strict=True):
        seen[name.casefold()] += 1
        number = f"_{seen[name.casefold()]}" if seen[name.casefold()] > 1 else ""
        beside = "_classes" if path.parent == folder.resolve() else ""
        results.append(
            folder / f"{name}{number}{'_probabilities' if probabilities else beside}.tif"
        )
    return results


def _check_replaceable(output: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    if not output.exists():
        return
    protect_inputs(output, inputs)
    if not overwrite:
        raise SepviewerError(f"{output} exists; use --overwrite to replace it.")
    if not read_image(output).classes:
        raise SepviewerError(f"{output} is not a result of sepviewer, so it is not replaced.")
