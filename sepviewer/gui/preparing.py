"""What a new window gets ready behind the scenes, while its user chooses an image."""

import importlib
import sys

from PySide6.QtCore import QProcess

from sepviewer.gui.jobs import Job, JobRunner
from sepviewer.gui.views.canvas import Canvas, import_napari
from sepviewer.workflows.warming import KERNELS_TO_SEGMENT, warm_segmenting, watching_compiler


def prepare(jobs: JobRunner, canvas: Canvas) -> None:
    def warm(job: Job) -> bool:
        counts = []

        def compiled(count: int) -> None:
            counts.append(count)
            job.label = "Getting ready for this computer (first run only)"
            if not job.progress.cancelled:  # numba is no place to raise in
                job.progress(min(0.99, (count + 1) / KERNELS_TO_SEGMENT))

        with watching_compiler(compiled):
            warm_segmenting(job.progress)
        importlib.import_module("scipy.optimize")  # or the first measurement waits for it
        return bool(counts)

    def compile_the_rest(first_run: bool) -> None:
        # In a process of its own, since compiling holds the interpreter and stalls the window.
        if first_run:
            process = QProcess()
            process.setProgram(sys.executable)
            process.setArguments(["-m", "sepviewer", "prepare"])
            process.setStandardOutputFile(QProcess.nullDevice())
            process.startDetached()

    jobs.precede_all(import_napari)
    jobs.submit("canvas", lambda _: None, lambda _: canvas.start())
    jobs.submit("warm up", warm, compile_the_rest, label="Getting ready")
