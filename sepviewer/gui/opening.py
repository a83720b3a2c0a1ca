"""Bringing images into the workspace."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.data.strokes import Strokes
from sepviewer.gui.jobs import Job, JobRunner
from sepviewer.gui.records import ChannelLook, Document
from sepviewer.gui.state import Workspace
from sepviewer.workflows.images import read_image
from sepviewer.workflows.project import fingerprint_of
from sepviewer.workflows.samples import Sample
from sepviewer.workflows.viewing import Contrast, automatic_contrast, is_colour_picture

_MOST_SHOWN_CHANNELS = 12
_CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_requests = itertools.count()


def new_document(image: Image, strokes: Strokes | None = None, fingerprint: str = "") -> Document:
    """Reads a sample of the pixels, so it belongs in a job."""
    channels = range(min(image.channels, _MOST_SHOWN_CHANNELS))
    if is_colour_picture(image):
        full = Contrast((0, 255), (0, 255))
        looks = [ChannelLook(name, name.lower(), full) for name in ("Red", "Green", "Blue")]
    else:
        names = image.channel_names or [f"Channel {channel + 1}" for channel in channels]
        colours = itertools.cycle(_CHANNEL_COLOURS if image.channels > 1 else ["gray"])
        looks = [
            ChannelLook(names[channel], next(colours), automatic_contrast(image, 0, channel))
            for channel in channels
        ]
    return Document(
        image,
        Strokes(image.label_shape) if strokes is None else strokes,
        tuple(looks),
        fingerprint or fingerprint_of(image),
        is_mask=bool(image.classes) or image.numbers_objects,
    )


def open_images(state: Workspace, jobs: JobRunner, paths: Sequence[Path], series: int = 0) -> None:
    """Open what can be opened, and report the rest together."""

    def work(job: Job) -> tuple[list[Document], list[str]]:
        documents, refusals = [], []
        for index, path in enumerate(paths):
            job.progress(index / len(paths))
            try:
                documents.append(new_document(read_image(path, series)))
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
        if any(other.strokes.cells for other in state.documents):
            # All strokes train one model, and the sample's must not creep into the user's.
            document.strokes = Strokes(document.strokes.shape)
            state.announced.emit("The sample's strokes are left out, as other images are painted.")
        else:
            state.name_classes(sample.classes)
            document.sample_strokes = document.strokes
        _add(state, document)
        state.step = "Segment"

    jobs.submit("sample", work, done, label="Opening the sample")


def _add(state: Workspace, document: Document) -> None:
    def identity(image: Image) -> tuple[str | None, str, int]:
        return image.source, image.name, image.series

    for known in state.documents:
        if identity(known.image) == identity(document.image):
            state.document = known
            return
    state.add_document(document)
