"""Saving work as a project, opening it again, and finding images that have moved."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from sepviewer.data.bank import CPFactors, FilterBank
from sepviewer.data.deep_bank import DeepBank
from sepviewer.data.denoising import Denoise
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, PixelClass, Spacing
from sepviewer.data.measuring import Corrections, MeasureSettings
from sepviewer.data.object_classes import Example, SorterRecord
from sepviewer.data.project import Display, ProjectImage, ProjectRecord, StoredStrokes
from sepviewer.data.strokes import Strokes
from sepviewer.execution.progress import Progress
from sepviewer.images.files import given_axes, opened_from, read_image, with_axes, with_spacing
from sepviewer.images.samples import SAMPLES
from sepviewer.io.archive import validated
from sepviewer.io.files import reading
from sepviewer.io.images.registry import series_keys
from sepviewer.io.images.released_layouts import read_as_released
from sepviewer.io.images.tiff.reader import place_in_set
from sepviewer.io.projects import fingerprint, read_project, write_project
from sepviewer.segmentation.model import Model
from sepviewer.segmentation.settings import TrainSettings


@dataclass(frozen=True, eq=False)
class ProjectEntry:
    """An open image, its strokes, and its file's fingerprint from when it was opened."""

    image: Image
    strokes: Strokes
    fingerprint: str
    corrections: Corrections = field(default_factory=Corrections)
    examples: tuple[Example, ...] = ()
    is_mask: bool = False
    display: Display = ()
    mask_kind: str | None = None


@dataclass(frozen=True, eq=False)
class Project:
    """`missing` images were not found. They keep their strokes, and are saved again as they are."""

    images: tuple[ProjectEntry, ...]
    classes: tuple[PixelClass, ...]
    settings: TrainSettings
    sensitivity: Mapping[int, float]
    model: Model | None = None
    missing: tuple[ProjectImage, ...] = ()
    measuring: MeasureSettings = field(default_factory=MeasureSettings)
    sorting: SorterRecord = field(default_factory=SorterRecord)
    spare_model: Model | None = None
    denoising: Denoise = field(default_factory=Denoise)


@dataclass(frozen=True)
class ImageEdits:
    """What the user did by hand to one image, whose strokes have this `shape`."""

    axes: str
    spacing: Spacing
    shape: tuple[int, ...]
    corrections: Corrections
    typed_spacing: bool
    interval: float | None
    source: str | None


@dataclass(frozen=True)
class ProjectEdits:
    """What a batch takes from a project's images, which it knows by fingerprint and series.

    `split` is the project's setting, which says how much of a clump a deleted object is.
    """

    images: Mapping[tuple[str, int], ImageEdits] = field(default_factory=dict)
    split: bool | dict[int, bool] = False

    @classmethod
    def stored(cls, entries: Sequence[ProjectImage], measuring: MeasureSettings) -> ProjectEdits:
        images = {
            (e.fingerprint, e.series): ImageEdits(
                e.axes,
                e.spacing,
                e.strokes.shape,
                Corrections() if e.is_mask else e.corrections,
                e.typed_spacing,
                e.interval,
                e.absolute,
            )
            for e in entries
        }
        return cls(images, measuring.split)

    def of(self, image: Image, known: str) -> ImageEdits | None:
        """Return an image's edits, if it has any.

        `known` is the image's fingerprint. The project may have another member of its set.
        """
        members = {Path(file).name: Path(file) for file in image.members if not image.channel_files}
        for (other, series), edits in self.images.items() if members else ():
            member = members.get(PureWindowsPath(edits.source or "").name)
            if member and fingerprint(member) == other:
                own, keys = series_keys(Path(str(image.source))), series_keys(member)
                if own and keys and own[image.series] in keys[series : series + 1]:
                    return edits
        return self.images.get((known, image.series))

    @property
    def typed_spacing(self) -> Spacing | None:
        """The voxel size for files that state none: the one that was typed, if only one was."""
        typed = [e.spacing for e in self.images.values() if e.typed_spacing and e.spacing[2]]
        steps, pixels = {own[0] for own in typed} - {None}, {own[1:] for own in typed}
        if len(pixels) != 1:
            return None
        return steps.pop() if len(steps) == 1 else None, *pixels.pop()


def fingerprint_of(image: Image) -> str:
    return "+".join(fingerprint(Path(file)) for file in opened_from(image))


def stored_image(entry: ProjectEntry, folder: Path) -> ProjectImage:
    return ProjectImage(
        entry.image.name,
        _relative(entry.image.source, folder),
        entry.image.source,
        entry.fingerprint,
        entry.image.series,
        given_axes(entry.image),
        entry.image.spacing,
        StoredStrokes.of(entry.strokes),
        None if (painted := entry.corrections.painted) is None else StoredStrokes.of(painted),
        entry.corrections.deleted,
        entry.corrections.region,
        entry.examples,
        entry.is_mask,
        entry.display,
        entry.mask_kind,
        entry.image.typed_spacing,
        entry.image.interval,
        tuple((_relative(file, folder), file) for file in entry.image.channel_files[1:]),
        own_series=True,
    )


def save_project(path: Path, project: Project) -> None:
    folder, bank = path.resolve().parent, project.settings.bank
    entries = [stored_image(entry, folder) for entry in project.images]
    settings = {k: v for k, v in vars(project.settings).items() if k not in ("bank", "classes")}
    record = ProjectRecord(
        (*entries, *project.missing),
        project.classes,
        settings,
        dict(project.sensitivity),
        bank.filters if isinstance(bank, FilterBank) else None,
        bank if isinstance(bank, CPFactors) else None,
        project.model.record if project.model else None,
        project.measuring,
        project.sorting,
        project.spare_model.record if project.spare_model else None,
        project.denoising,
        bank if isinstance(bank, DeepBank) else None,
    )
    write_project(path, record)


def open_project(path: Path, progress: Progress | None = None) -> Project:
    record, progress = read_project(path), progress or Progress()
    with reading(path, "a sepviewer project"):
        dense = None if record.filters is None else FilterBank(record.filters, "Saved")
        bank = dense or record.separable or record.deep
        settings = dataclasses.replace(validated(TrainSettings, record.settings), bank=bank)
        if settings.denoise:  # one object, as a dictionary equals only itself
            record = dataclasses.replace(record, denoising=settings.denoise)
    opened, missing = [], []
    for index, entry in enumerate(record.images):
        progress(index / len(record.images))
        if painted := _find(entry, path.resolve().parent):
            opened.append(painted)
        else:
            missing.append(entry)
    model = Model(record.model) if record.model else None
    return Project(
        tuple(opened),
        record.classes,
        settings,
        record.sensitivity,
        model,
        tuple(missing),
        record.measuring,
        record.sorting,
        Model(record.spare_model) if record.spare_model else None,
        record.denoising,
    )


def relink(
    missing: Sequence[ProjectImage], paths: Sequence[Path]
) -> tuple[dict[ProjectImage, ProjectEntry], dict[ProjectImage, ProjectEntry], list[Path]]:
    """Match files to missing images by content, in any order.

    Also returns the matches by name and size, which the user has to confirm, and the other files.
    """
    same, changed, prints = {}, {}, {path: fingerprint(path) for path in paths}
    used = set[Path]()
    for entry in missing:
        if files := _among(entry, prints):
            now = dataclasses.replace(entry, fingerprint="+".join(map(prints.__getitem__, files)))
            if now.fingerprint == entry.fingerprint:
                same[entry] = _reopened(entry, files)
            else:
                changed[entry] = _reopened(now, files)
            used.update(files)
    taken, strangers = {prints[path] for path in used}, []
    for path, known in prints.items():
        if known in taken:
            continue
        left = [e for e in missing if not (e in same or e in changed or e.channel_files)]
        # A file in another format has another suffix. A renamed one needs the only gap of its size.
        named = [entry for entry in left if entry.name == path.name] or [
            entry for entry in left if _stem(entry.name) == _stem(path.name)
        ]
        fitting = {}
        for entry in named or left:
            with contextlib.suppress(SepviewerError):
                fitting[entry] = _reopened(dataclasses.replace(entry, fingerprint=known), [path])
        if fitting and len({entry.fingerprint for entry in fitting}) == 1:
            changed.update(fitting)
        else:
            strangers.append(path)
    return same, changed, strangers


def _among(entry: ProjectImage, prints: Mapping[Path, str]) -> list[Path]:
    """Return the entry's files by their content or, if they are channels, by their names."""
    files = []
    for (_, place), known in zip(_places(entry), entry.fingerprints, strict=False):
        named = [path for path in prints if path.name == PureWindowsPath(place or "").name]
        same = [path for path in (*named, *prints) if prints[path] == known]
        files += (same or named * bool(entry.channel_files))[:1]
    return files if len(files) == len(_places(entry)) else []


def _places(entry: ProjectImage) -> list[tuple[str | None, str | None]]:
    return [(entry.relative, entry.absolute), *entry.channel_files]


def _stem(name: str) -> str:
    return Path(name).stem.removesuffix(".ome")


def _find(entry: ProjectImage, folder: Path) -> ProjectEntry | None:
    if entry.absolute is None and entry.name in SAMPLES:
        image = dataclasses.replace(SAMPLES[entry.name]().image, spacing=entry.spacing)
        image = dataclasses.replace(with_axes(image, entry.axes), interval=entry.interval)
        return _with_strokes(entry, image)
    with contextlib.suppress(SepviewerError, OSError):
        pairs = zip(_places(entry), entry.fingerprints, strict=False)
        files = [_located(places, known, entry.name, folder) for places, known in pairs]
        return _reopened(entry, [*filter(None, files)]) if all(files) else None
    return None


def _located(places: Sequence[str | None], known: str, name: str, folder: Path) -> Path | None:
    for place in filter(None, places):
        # Merely looking at a network path can send the user's credentials to its host.
        if place.replace("\\", "/").startswith("//") and not str(folder).startswith(("//", "\\\\")):
            continue
        with contextlib.suppress(SepviewerError, OSError):
            path = folder / place
            is_image = path.is_file() or (path.is_dir() and path.name == name)
            if is_image and fingerprint(path) == known:
                return path
    return None


def _reopened(entry: ProjectImage, files: Sequence[Path]) -> ProjectEntry:
    def painted(image: Image, own: ProjectImage = entry) -> ProjectEntry:
        image = with_spacing(with_axes(image, entry.axes), entry.spacing)
        interval = entry.interval if entry.own_series else image.interval
        return _with_strokes(own, dataclasses.replace(image, interval=interval))

    try:
        if not entry.own_series and series_keys(files[0]):
            member, series = place_in_set(files[0].resolve(), entry.series)
            moved = dataclasses.replace(entry, fingerprint=fingerprint(member))
            return painted(read_image(member, series), moved)
        return painted(read_image(files, entry.series, in_order=True))
    except SepviewerError:
        # The strokes may have been painted on a layout that only earlier readers gave.
        with contextlib.suppress(SepviewerError):
            if len(files) == 1:
                return painted(read_as_released(files[0], entry.series))
        raise


def _with_strokes(entry: ProjectImage, image: Image) -> ProjectEntry:
    if image.label_shape != entry.strokes.shape:
        raise SepviewerError(f"{image.name} is not the size that its strokes were painted on.")
    return ProjectEntry(
        image,
        entry.strokes.strokes(),
        entry.fingerprint,
        entry.corrections,
        entry.examples,
        entry.is_mask,
        entry.display,
        entry.mask_kind,
    )


def _relative(source: str | None, folder: Path) -> str | None:
    try:
        return source and Path(os.path.relpath(source, folder)).as_posix()
    except ValueError:  # on another drive
        return None
