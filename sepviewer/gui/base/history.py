"""Undo and redo for one kind of work."""

from collections.abc import Callable

_MOST_UNDO = 200


class History[Version]:
    """`capture` returns the work as it stands, and `restore` puts a version back."""

    def __init__(self, capture: Callable[[], Version], restore: Callable[[Version], None]) -> None:
        self._capture, self._restore = capture, restore
        self.clear()

    def clear(self) -> None:
        self._earlier: list[Version] = []
        self._later: list[Version] = []

    @property
    def can_undo(self) -> bool:
        return bool(self._earlier)

    @property
    def can_redo(self) -> bool:
        return bool(self._later)

    def checkpoint(self) -> None:
        """Call before each change."""
        self._earlier, self._later = [*self._earlier[1 - _MOST_UNDO :], self._capture()], []

    def undo(self) -> None:
        if self._earlier:
            self._later.append(self._capture())
            self._restore(self._earlier.pop())

    def redo(self) -> None:
        if self._later:
            self._earlier.append(self._capture())
            self._restore(self._later.pop())
