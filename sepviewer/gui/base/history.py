"""Undo and redo for one kind of work."""

from collections.abc import Callable

_MOST_UNDO = 200


class History[Version]:
    """`capture` returns the work as it stands, and `restore` puts a version back."""

    def __init__(self, capture: Callable[[], Version], restore: Callable[[Version], None]) -> None:
        self._capture, self._restore = capture, restore
        self.earlier: list[Version] = []
        self.later: list[Version] = []

    def checkpoint(self) -> None:
        """Call before each change."""
        self.earlier, self.later = [*self.earlier[1 - _MOST_UNDO :], self._capture()], []

    def undo(self) -> None:
        if self.earlier:
            self.later.append(self._capture())
            self._restore(self.earlier.pop())

    def redo(self) -> None:
        if self.later:
            self.earlier.append(self._capture())
            self._restore(self.later.pop())
