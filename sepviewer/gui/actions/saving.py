"""Writing a file in the background."""

from collections.abc import Callable
from pathlib import Path

from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.io.files import protect_inputs


def save_in_background(
    state: Workspace, jobs: JobRunner, path: Path, write: Callable[[Job], object]
) -> None:
    """Run `write`, unless `path` is an open image, and say when it is done."""
    sources = [file for document in state.documents for file in document.image.files]

    def work(job: Job) -> None:
        protect_inputs(path, sources)
        write(job)

    def done(_: None) -> None:
        state.announced.emit(f"Saved {path}")

    jobs.submit(f"save {path}", work, done, label=f"Saving {path.name}")
