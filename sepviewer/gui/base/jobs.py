"""The one job runner: all computing leaves the window's thread through here."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from sepviewer.data.errors import Cancelled, SepviewerError
from sepviewer.execution.progress import Progress

_log = logging.getLogger(__name__)
_REST_MS = 1500
_THREADS = 16  # more than there are keys, so that no kind of job waits for another


@dataclass(eq=False)
class Job:
    """A request in flight. Its work reports through `progress`, and may `publish` previews."""

    key: str
    label: str
    work: Callable[[Job], Any]
    done: Callable[[Any], object]
    preview: Callable[[Any], object] | None
    failed: Callable[[Exception], object] | None
    notify: Callable[[Job], object]
    fraction: float = 0.0
    progress: Progress = field(init=False)
    unseen: list[Any] = field(default_factory=list)
    notified: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.progress = Progress(self._advance)

    def publish(self, value: Any) -> None:
        """Show a preview. If the window has not caught up, it sees only the latest."""
        self.progress.check()
        self.unseen[:] = [value]
        self._wake()

    def _advance(self, fraction: float) -> None:
        if abs(fraction - self.fraction) >= 0.01:
            self.fraction = fraction
            self._wake()

    def _wake(self) -> None:
        if not self.notified.is_set():
            self.notified.set()
            self.notify(self)


class JobRunner(QObject):
    """Runs one job for each key. A newer job cancels the older, whose answers are dropped.

    Callbacks run on the window's thread. A job with a label shows in the status bar.
    """

    changed = Signal()
    failed = Signal(object)
    _advanced = Signal(object)
    _ended = Signal(object, object, object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(_THREADS, "sepviewer-job")
        self._running: dict[str, Job] = {}
        self._waiting: dict[str, Job] = {}
        self._closed = False
        self._prelude: Callable[[], object] = lambda: None
        self.when_rested: Callable[[], object] = lambda: None
        """Is called on a thread, once no job has run for a moment."""
        self._rested = QTimer(self, singleShot=True, interval=_REST_MS)
        self._rested.timeout.connect(lambda: self._pool.submit(self.when_rested))
        self._advanced.connect(self._on_advanced, Qt.ConnectionType.QueuedConnection)
        self._ended.connect(self._on_ended, Qt.ConnectionType.QueuedConnection)

    def precede_all(self, work: Callable[[], object]) -> None:
        """Start `work` now; every job waits for it. Imports on two threads at once can deadlock."""
        self._prelude = self._pool.submit(work).result

    def submit(
        self,
        key: str,
        work: Callable[[Job], Any],
        done: Callable[[Any], object] = lambda _: None,
        *,
        label: str = "",
        preview: Callable[[Any], object] | None = None,
        failed: Callable[[Exception], object] | None = None,
    ) -> None:
        """Run `work` on a thread, in place of any job of that key.

        `failed` gets the error, or `Cancelled` if the user stopped the job.
        """
        if self._closed:
            return
        self.cancel(key)
        job = Job(key, label, work, done, preview, failed, self._advanced.emit)
        if key in self._running:
            self._waiting[key] = job
        else:
            self._start(job)
        self.changed.emit()

    def cancel(self, key: str) -> None:
        self._waiting.pop(key, None)
        if key in self._running:
            self._running[key].progress.cancel()

    def stop(self, job: Job) -> None:
        """Cancel at the user's request, which the job's owner is told of."""
        self.cancel(job.key)
        if job.failed:
            job.failed(Cancelled())
        self.changed.emit()

    def active(self, key: str) -> Job | None:
        running = self._running.get(key)
        live = running if running and not running.progress.cancelled else None
        return self._waiting.get(key, live)

    @property
    def idle(self) -> bool:
        return not self._running

    @property
    def labelled(self) -> list[Job]:
        """The jobs that the user should know of, oldest first."""
        return [job for key in self._running if (job := self.active(key)) and job.label]

    def shut_down(self) -> None:
        self._closed = True
        self._rested.stop()
        for key in self._running:
            self.cancel(key)
        self._pool.shutdown()

    def _start(self, job: Job) -> None:
        self._running[job.key] = job
        self._pool.submit(self._run, job)

    def _run(self, job: Job) -> None:
        try:
            self._prelude()
            self._ended.emit(job, job.work(job), None)
        except Exception as error:
            if not isinstance(error, Cancelled | SepviewerError):
                _log.exception("The job %r failed", job.key)
            self._ended.emit(job, None, error)

    def _on_advanced(self, job: Job) -> None:
        job.notified.clear()
        if not job.progress.cancelled:
            if job.unseen and job.preview:
                job.preview(job.unseen.pop())
            self.changed.emit()

    def _on_ended(self, job: Job, result: Any, error: Exception | None) -> None:
        self._on_advanced(job)
        del self._running[job.key]
        if not self._closed:
            self._rested.start()
        if job.key in self._waiting:
            self._start(self._waiting.pop(job.key))
        if not job.progress.cancelled:
            if error is None:
                job.done(result)
            else:
                (job.failed or self.failed.emit)(error)
        self.changed.emit()
