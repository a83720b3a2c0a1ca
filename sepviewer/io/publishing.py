"""Putting finished files in their places together."""

import contextlib
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from sepviewer.io.files import beside, writing

Stamp = tuple[int, int] | None
"""What tells one version of a file from the next; None if there is no such file."""


def stamp_of(path: Path) -> Stamp:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns
    return None


def staging_folder(target: Path) -> Path:
    """Make a hidden folder beside `target`, in which files can wait under their final names."""
    with writing(target):
        (folder := beside(target, "part")).mkdir()
    return folder


def discard(folder: Path | None) -> None:
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


def claim(paths: Iterable[Path]) -> bool:
    """Create these files empty if none of them exists. Of two programs, only one succeeds."""
    made: list[Path] = []
    for path in paths:
        with writing(path):
            try:
                path.touch(exist_ok=False)
            except OSError as error:
                for own in made:
                    own.unlink()
                if isinstance(error, FileExistsError):
                    return False
                raise
        made.append(path)
    return True


def publish(moves: Mapping[Path, Path]) -> None:
    """Rename each staged file or folder to its target: all of them or, after a failure, none.

    What was there goes into the staged file's folder, and is discarded with it.
    """
    done: list[tuple[Path, Path]] = []
    with uninterrupted():
        try:
            for staged, given in moves.items():
                target = given.resolve()
                old = [(target, beside(staged, "old"))] * target.exists()
                # A lone file is replaced in one step, which not even a power cut can halve.
                steps = [*old * (len(moves) > 1 or target.is_dir()), (staged, target)]
                with writing(given):
                    for source, destination in steps:
                        source.replace(destination)
                        done.append((source, destination))
        except BaseException:
            for source, destination in reversed(done):
                destination.replace(source)
            raise


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl+C back until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed: list[int] = []
    before = signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
    if pressed:
        signal.raise_signal(signal.SIGINT)
