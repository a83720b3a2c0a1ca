"""What a new window gets ready behind the scenes, while its user chooses an image."""

import importlib
import sys
from functools import partial

from PySide6.QtCore import QProcess, QTimer

from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.canvas.canvas import Canvas, import_napari
from sepviewer.precompile import KERNELS_TO_SEGMENT, warm_segmenting, watching_compiler

_HEAD_START_MS = 600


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
        for library in ("pandas", "scipy.optimize"):  # or the first image and measurement wait
            importlib.import_module(library)
        return bool(counts)

    def compile_the_rest(first_run: bool) -> None:
        # In a process of its own, since compiling holds the interpreter and stalls the window.
        if first_run:
            process = QProcess()
            process.setProgram(sys.executable)
            process.setArguments(["-m", "sepviewer", "prepare"])
            process.setStandardOutputFile(QProcess.nullDevice())
            process.startDetached()

    def start_canvas(_: None) -> None:
        canvas.start()
        # A little later, so that an image which is being opened has the interpreter to itself.
        submit = partial(jobs.submit, "warm up", warm, compile_the_rest, label="Getting ready")
        QTimer.singleShot(_HEAD_START_MS, canvas, submit)

    jobs.precede_all(import_napari)
    jobs.submit("canvas", lambda _: None, start_canvas)
