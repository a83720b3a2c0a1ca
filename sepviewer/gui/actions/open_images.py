"""Bringing images into the workspace."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QApplication, QMainWindow

from sepviewer.batch.paths import one_of_each_set
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.data.strokes import Strokes
from sepviewer.gui.actions.grouping import GroupingDialog
from sepviewer.gui.base.document import ChannelDisplay, Document
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.images.channel_groups import AUTO, group_files
from sepviewer.images.files import read_image
from sepviewer.images.samples import Sample
from sepviewer.images.view import Contrast, automatic_contrast, is_colour_picture
from sepviewer.io.files import PathLike
from sepviewer.io.images.channel_files import Groups
from sepviewer.project import fingerprint_of

_MOST_SHOWN_CHANNELS = 12
_CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_requests = itertools.count()


def new_document(image: Image, strokes: Strokes | None = None, fingerprint: str = "") -> Document:
    """Make an image's document. This reads a sample of the pixels, so it belongs in a job."""
    channels = range(min(image.channels, _MOST_SHOWN_CHANNELS))
    if is_colour_picture(image):
        full = Contrast((0, 255), (0, 255))
        displays = [ChannelDisplay(name, name.lower(), full) for name in ("Red", "Green", "Blue")]
    else:
        names = image.channel_names or [f"Channel {channel + 1}" for channel in channels]
        colours = itertools.cycle(_CHANNEL_COLOURS if image.channels > 1 else ["gray"])
        displays = [
            ChannelDisplay(names[channel], next(colours), automatic_contrast(image, 0, channel))
            for channel in channels
        ]
    return Document(
        image,
        Strokes(image.label_shape) if strokes is None else strokes,
        tuple(displays),
        fingerprint or fingerprint_of(image),
        is_mask=bool(image.classes) or image.numbers_objects,
    )


def open_images(state: Workspace, jobs: JobRunner, paths: Sequence[Path]) -> None:
    """Open files, after asking about those that look like the channels of one image."""

    def work(job: Job) -> tuple[list[Path], Groups]:
        distinct = one_of_each_set(paths)
        return distinct, group_files(distinct, AUTO)

    def done(grouping: tuple[list[Path], Groups]) -> None:
        def chosen(choice: str) -> None:
            groups = grouping[1] if choice == AUTO else group_files(grouping[0], choice)
            open_grouped(state, jobs, list(groups.values()))

        if len(grouping[1]) < len(grouping[0]):
            windows = (w for w in QApplication.topLevelWidgets() if isinstance(w, QMainWindow))
            parent = QApplication.activeWindow() or next(
                (w for w in windows if w.isVisible()), None
            )
            GroupingDialog(parent, *grouping, chosen).open()
        else:
            chosen(AUTO)

    if len(paths) > 1:
        jobs.submit(f"open {next(_requests)}", work, done, label="Opening")
    else:
        open_grouped(state, jobs, [paths] * len(paths))


def open_grouped(
    state: Workspace, jobs: JobRunner, images: Sequence[Sequence[PathLike]], series: int = 0
) -> None:
    """Open what can be opened, each image from its files, and report the rest together."""

    def work(job: Job) -> tuple[list[Document], list[str]]:
        documents, refusals = [], []
        for index, files in enumerate(images):
            job.progress(index / len(images))
            try:
                documents.append(new_document(read_image(files, series, in_order=True)))
            except SepviewerError as error:
                refusals.append(str(error))
        return documents, refusals

    def done(outcome: tuple[list[Document], list[str]]) -> None:
        for document in outcome[0]:
            _add(state, document)
        if outcome[1]:
            jobs.failed.emit(SepviewerError("\n\n".join(outcome[1][:10])))

    # A key of its own: a second drop must not cancel the first.
    jobs.submit(f"open {next(_requests)}", work, done, label="Opening")


def open_sample(state: Workspace, jobs: JobRunner, make: Callable[[], Sample]) -> None:
    def work(job: Job) -> tuple[Sample, Document]:
        sample = make()
        return sample, new_document(sample.image, sample.strokes)

    def done(made: tuple[Sample, Document]) -> None:
        sample, document = made
        if any(other.strokes.blocks for other in state.documents):
            # All strokes train one model, and the sample's must not creep into the user's.
            document.strokes = Strokes(document.strokes.shape)
            state.announced.emit("The sample's strokes are left out, as other images are painted.")
        else:
            state.painting.name_classes(sample.classes)
            document.sample_strokes = document.strokes
        _add(state, document)
        state.step = Step.SEGMENT

    jobs.submit("sample", work, done, label="Opening the sample")


def _is_readable(image: Image) -> bool:
    """Return whether pixels can still be read. Those of a file that was written again cannot."""
    with contextlib.suppress(SepviewerError):
        return np.size(image.data[0, 0, 0, :1, :1]) == 1
    return False


def _add(state: Workspace, document: Document) -> None:
    """Show a document, unless its image is open already.

    A file that has changed since it was opened comes in anew, beside any work on the old.
    """

    def identity(image: Image) -> object:
        return set(image.files), image.channel_files, image.members or image.name, image.series

    for known in state.documents:
        if identity(known.image) != identity(document.image):
            continue
        if _is_readable(known.image) and (
            known.fingerprint == document.fingerprint or known.image.source != document.image.source
        ):
            state.document = known
            return
        if not known.has_work:
            state.remove_document(known)
    state.add_document(document)
