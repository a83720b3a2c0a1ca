"""Reporting on long work, and stopping it."""

import copy
import threading
from collections.abc import Callable
from typing import Self

from sepviewer.data.errors import Cancelled


class Progress:
    """Passed to long work, which calls it with the fraction done.

    `report` gets each fraction. After `cancel`, which any thread may call, the work raises
    `Cancelled` at its next tile or iteration.
    """

    def __init__(self, report: Callable[[float], object] | None = None) -> None:
        self._report = report
        self._stop = threading.Event()
        self._start, self._length = 0.0, 1.0

    def __call__(self, fraction: float) -> None:
        self.check()
        if self._report:
            self._report(self._start + fraction * self._length)

    def cancel(self) -> None:
        self._stop.set()

    @property
    def cancelled(self) -> bool:
        return self._stop.is_set()

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled

    def silent(self) -> Self:
        """Return a progress that is cancelled with this one, and reports nothing."""
        step = copy.copy(self)
        step._report = None
        return step

    def part(self, start: float, stop: float) -> Self:
        """Return the progress of a step that takes up this share of the work."""
        step = copy.copy(self)
        step._start, step._length = (
            self._start + start * self._length,
            (stop - start) * self._length,
        )
        return step
