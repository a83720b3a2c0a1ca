"""Projects in the window: saving, opening, relinking, and never losing a stroke."""

import dataclasses
import math
import uuid
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import platformdirs
from PySide6.QtCore import QLockFile, QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from sepviewer.data.errors import SepviewerError
from sepviewer.data.project import ProjectImage
from sepviewer.data.strokes import Strokes
from sepviewer.gui.actions.open_images import new_document
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.document import Document, Refinement
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.images.files import opened_from
from sepviewer.io.files import protect_inputs
from sepviewer.io.projects import SUFFIX
from sepviewer.project import (
    Project,
    ProjectEdits,
    ProjectEntry,
    open_project,
    relink,
    save_project,
    stored_image,
)

Documents = dict[ProjectImage, Document]

_AUTOSAVE_MS = 1000
_MOST_RECENT = 6
_KIND = "sepviewer project"


def recent_projects() -> list[Path]:
    stored = str(dialogs.preferences().value("recent", ""))
    return [Path(line) for line in stored.split("\n") if line]


class Projects(QObject):
    """`changed` is emitted when the project's file, or whether it is saved, may have changed."""

    changed = Signal()

    def __init__(self, state: Workspace, jobs: JobRunner, window: QWidget) -> None:
        super().__init__(window)
        self._state, self._jobs, self._window = state, jobs, window
        self.path: Path | None = None
        self._saved: object = None
        folder = platformdirs.user_data_path("sepviewer") / "recovery"
        self._autosave = folder / f"{uuid.uuid4().hex}{SUFFIX}"
        self._lock = _lock_of(self._autosave)
        self._soon = QTimer(self, singleShot=True, interval=_AUTOSAVE_MS)
        self._soon.timeout.connect(self._save_for_recovery)
        for signal in (
            state.events.documents,
            state.painting.events.classes,
            state.segmentation.events.settings,
            state.segmentation.events.model,
        ):
            signal.connect(self._on_edit)
        for signal in (
            state.painting.strokes_changed,
            state.events.missing,
            state.objects_edited,
            state.measuring.events.settings,
            state.denoising.events.settings,
            state.segmentation.events.refinement,
        ):
            signal.connect(self._on_edit)

    @property
    def unsaved(self) -> bool:
        """Whether closing would lose work. Merely opening images or a sample is none."""
        return bool(self._saved or self._state.has_work) and self._contents() != self._saved

    @property
    def edits(self) -> ProjectEdits:
        """What a batch takes over, just as the command would from the saved project."""
        entries = [
            stored_image(_painted(d, with_strokes=False), Path()) for d in self._state.documents
        ]
        return ProjectEdits.stored([*entries, *self._state.missing], self._state.measuring.settings)

    def save(self, then: Callable[[], object] = lambda: None, ask: bool = False) -> None:
        state, path = self._state, self.path
        if ask or path is None:
            stem = Path(state.document.image.name).stem if state.document else "project"
            path = dialogs.choose_target(self._window, "Save the project", stem, {SUFFIX: _KIND})
        if path is None:
            return
        # The file's model must be the one that its strokes give.
        state.segmentation.once_trained(lambda: self._write(path, then))

    def open(self, path: Path | None = None) -> None:
        kind = dialogs.file_kind(f"{_KIND}s", SUFFIX)
        if chosen := path or dialogs.choose_file(self._window, "Open a project", kind):
            self.before_leaving(lambda: self._load(chosen, recovered=False))

    def new(self) -> None:
        def clear() -> None:
            self._state.start_afresh()
            self._adopt(None, None)

        self.before_leaving(clear)

    def before_leaving(self, leave: Callable[[], object]) -> None:
        if self.unsaved:
            choices = {"Save": lambda: self.save(leave), "Discard": leave, "Cancel": lambda: None}
            dialogs.ask(self._window, "Save the strokes and settings as a project first?", choices)
        else:
            leave()

    def offer_recovery(self) -> None:
        """Offer the newest autosave whose window is gone."""
        files = self._autosave.parent.glob(f"*{SUFFIX}")
        for path in sorted(files, key=lambda file: file.stat().st_mtime, reverse=True):
            lock = _lock_of(path)
            if path != self._autosave and lock.tryLock(0):
                lock.unlock()
                choices: dict[str, Callable[[], object]] = {
                    "Recover": partial(self.before_leaving, partial(self._load, path, True)),
                    "Discard": partial(path.unlink, missing_ok=True),
                    "Later": lambda: None,
                }
                dialogs.ask(
                    self._window, "sepviewer stopped with unsaved work. Recover it?", choices
                )
                return

    def relink(self) -> None:
        state, paths = self._state, dialogs.choose_images(self._window)
        missing = state.missing

        def work(job: Job) -> tuple[Documents, Documents, list[Path]]:
            *matches, strangers = relink(missing, paths)
            same, changed = ({e: _document(p) for e, p in each.items()} for each in matches)
            return same, changed, strangers

        def done(outcome: tuple[Documents, Documents, list[Path]]) -> None:
            same, changed, strangers = outcome
            self._take_back(same)
            if strangers:
                names = ", ".join(path.name for path in strangers)
                refusal = f"Not a missing image of this project, or of another size: {names}."
                self._jobs.failed.emit(SepviewerError(refusal))
            if changed:
                names = ", ".join(
                    d.image.name if d.image.name == e.name else f"{d.image.name} (for {e.name})"
                    for e, d in changed.items()
                )
                question = (
                    f"Not the very file that was painted, but of its size: {names}. If it is the "
                    "same picture, saved again, its strokes fit. Put them back on it?"
                )
                dialogs.confirm(self._window, question, lambda: self._take_back(changed))

        self._jobs.submit("relink", work, done, label="Relinking")

    def _take_back(self, relinked: Documents) -> None:
        state, refinement = self._state, self._state.segmentation.refinement
        current = refinement and refinement.training_key == state.segmentation.training_key
        for entry in (entry for entry in state.missing if entry in relinked):
            place = opened_from(relinked[entry].image), relinked[entry].image.series
            for twin in state.documents:  # opened meanwhile, without its strokes
                if (opened_from(twin.image), twin.image.series) == place and not twin.has_work:
                    state.remove_document(twin)
            state.add_document(relinked[entry])
        state.missing = tuple(entry for entry in state.missing if entry not in relinked)
        if refinement and current:  # it was refined on these strokes too
            state.segmentation.refinement = dataclasses.replace(
                refinement, training_key=state.segmentation.training_key
            )

    def shut_down(self, deliberately: bool) -> None:
        """Call once no job runs. The autosave goes only if the user has had their say."""
        self._soon.stop()
        if deliberately or not self.unsaved:
            self._autosave.unlink(missing_ok=True)
        self._lock.unlock()

    def _contents(self) -> object:
        state = self._state
        images = [
            # Not the examples' crops, which are renewed with every measurement.
            (
                d.image,
                d.strokes,
                d.corrections,
                d.is_mask,
                d.mask_kind,
                [(e.number, e.place) for e in d.examples],
            )
            for d in state.documents
        ]
        settings = (
            state.segmentation.settings,
            state.segmentation.sensitivity,
            state.measuring.settings,
            state.sorting.record,
            state.segmentation.refinement,
            state.denoising.settings,
        )
        return images, state.painting.classes, settings, state.missing

    def _project(self) -> Project:
        state = self._state
        images = tuple(map(_painted, state.documents))
        # While images are missing, the stored model knows more than their remaining strokes do.
        refinement, model = state.segmentation.refinement, state.segmentation.model
        if not (refinement and refinement.in_use):
            model = (state.missing and state.segmentation.loaded_model) or model
        spare = refinement.model if refinement else None
        if spare and model and model.record.cnn is spare.record.cnn:
            spare = None
        return Project(
            images,
            state.painting.classes,
            state.segmentation.settings,
            state.segmentation.sensitivity,
            model,
            state.missing,
            state.measuring.settings,
            state.sorting.record,
            spare,
            state.denoising.settings,
        )

    def _write(self, path: Path, then: Callable[[], object]) -> None:
        project, contents = self._project(), self._contents()

        def work(job: Job) -> None:
            protect_inputs(path, [file for entry in project.images for file in entry.image.files])
            save_project(path, project)

        def done(_: None) -> None:
            self._adopt(path, contents)
            self._state.announced.emit(f"Saved {path}")
            then()

        self._jobs.submit("save project", work, done, label=f"Saving {path.name}")

    def _load(self, path: Path, recovered: bool) -> None:
        def work(job: Job) -> tuple[Project, list[Document]]:
            project = open_project(path, job.progress)
            return project, [_document(painted) for painted in project.images]

        def done(opened: tuple[Project, list[Document]]) -> None:
            (project, documents), state = opened, self._state
            state.start_afresh(project.classes)
            state.segmentation.settings, state.segmentation.sensitivity = (
                project.settings,
                project.sensitivity,
            )
            state.measuring.settings, state.sorting.record = project.measuring, project.sorting
            state.denoising.settings = project.denoising
            state.sorting.selected_class = project.sorting.classes[0].number
            stands_alone = project.missing or not any(d.strokes.blocks for d in documents)
            state.segmentation.loaded_model = project.model if stands_alone else None
            state.missing = project.missing
            for document in documents:
                state.add_document(document)
            in_use = bool(project.model and project.model.refined and not project.spare_model)
            if refined := project.model if in_use else project.spare_model:
                state.segmentation.refinement = Refinement(
                    refined, state.segmentation.training_key, in_use
                )
            state.step = Step.IMAGES if project.missing else Step.SEGMENT
            if recovered:
                self._lock.tryLock(0)
                path.replace(self._autosave)
            self._adopt(*((None, "recovered") if recovered else (path, self._contents())))

        self._jobs.submit("open project", work, done, label=f"Opening {path.name}")

    def _adopt(self, path: Path | None, contents: object) -> None:
        self.path, self._saved = path, contents
        if path:
            recent = dict.fromkeys([path.resolve(), *recent_projects()])
            lines = "\n".join(map(str, list(recent)[:_MOST_RECENT]))
            dialogs.preferences().setValue("recent", lines)
        self._on_edit()

    def _on_edit(self) -> None:
        # Not restarted, so that steady painting is saved too.
        if not self._soon.isActive():
            self._soon.start()
        self.changed.emit()

    def _save_for_recovery(self) -> None:
        project, path = self._project() if self.unsaved else None, self._autosave

        def work(job: Job) -> None:
            if project is None:
                path.unlink(missing_ok=True)
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            if not self._lock.isLocked():
                self._lock.tryLock(0)
            save_project(path, project)

        def failed(error: Exception) -> None:
            self._state.announced.emit(f"Autosave failed, so save the project yourself. {error}")

        self._jobs.submit("autosave", work, failed=failed)


def _lock_of(autosave: Path) -> QLockFile:
    """Return an autosave's lock.

    It is held while a window lives; Qt breaks it once its process is gone, and not before.
    """
    lock = QLockFile(str(autosave.with_suffix(".lock")))
    lock.setStaleLockTime(0)
    return lock


def _painted(document: Document, with_strokes: bool = True) -> ProjectEntry:
    strokes = document.strokes if with_strokes else Strokes(document.strokes.shape)
    work = document.corrections, document.examples, document.is_mask
    display = tuple((*own.contrast.limits, own.visible) for own in document.displays)
    return ProjectEntry(
        document.image, strokes, document.fingerprint, *work, display, document.mask_kind
    )


def _document(painted: ProjectEntry) -> Document:
    document = new_document(painted.image, painted.strokes, painted.fingerprint)
    document.corrections, document.examples = painted.corrections, painted.examples
    document.is_mask, document.mask_kind = painted.is_mask, painted.mask_kind
    displays = list(document.displays)
    for channel, (low, high, visible) in enumerate(painted.display[: len(displays)]):
        if -math.inf < low < high < math.inf:
            contrast = dataclasses.replace(displays[channel].contrast, limits=(low, high))
            displays[channel] = dataclasses.replace(
                displays[channel], contrast=contrast, visible=visible
            )
    document.displays = tuple(displays)
    if slices := Counter(corner[:2] for corner in painted.strokes.blocks):
        document.frame, document.point[0] = slices.most_common(1)[0][0]  # where the strokes are
    return document
