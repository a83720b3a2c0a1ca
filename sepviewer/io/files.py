"""Opening and replacing files so that a failure is a sentence, and loses nothing."""

import contextlib
import errno
import io
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import platformdirs

from sepviewer.data.errors import Cancelled, DiskError, SepviewerError

PathLike = str | os.PathLike[str]
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


def printable(name: str) -> str:
    """Return a file's name as text that can be stored.

    A byte that is not UTF-8 is spelled as in \xb5.
    """
    return os.fsencode(name).decode(errors="backslashreplace")


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn any failure to read `path` as `kind`, such as "a TIFF image", into a refusal."""
    try:
        yield
    except Cancelled:
        raise
    except SepviewerError as error:
        if str(path) in str(error):
            raise
        raise type(error)(f"Cannot read {path}. {error}") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise SepviewerError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # decoders raise errors of every type on damaged files
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise SepviewerError(
            f"Cannot read {path}: it is damaged, or is not {kind} ({cause})."
        ) from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only once it is complete and on the disk."""
    target = path.resolve()
    scratch = beside(target, "part")
    try:
        with writing(path):
            yield scratch
            _flush(scratch)
            scratch.replace(target)
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


@contextlib.contextmanager
def replacing_folder(path: Path, check_replaceable: Callable[[Path], None]) -> Iterator[Path]:
    """Replace a folder only once the new one is complete.

    `check_replaceable` refuses an existing one that must be kept.
    """
    target = path.resolve()
    scratch, old = beside(target, "part"), beside(target, "old")
    try:
        with writing(path):
            if target.exists():
                check_replaceable(path)
            scratch.mkdir()
            yield scratch
            for file in filter(Path.is_file, scratch.rglob("*")):
                _flush(file)
            if target.exists():
                check_replaceable(path)  # again, since writing may have taken hours
                target.rename(old)
            try:
                scratch.rename(target)
            except BaseException:
                if old.exists():
                    old.rename(target)
                raise
            shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


class DeferredErrors(io.FileIO):
    """A new file whose first failure to write is raised only by `check`, or when it is left.

    HDF5 crashes, and a zip archive complains again, if they are closed after a write has failed.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self._error: OSError | None = None

    def write(self, data: Any, /) -> int:
        rest = memoryview(data).cast("B")
        size, end = len(rest), self.tell() + len(rest)
        try:
            while rest and not self._error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error
        self.seek(end)
        return size

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = self._error or error
            return size or 0

    def check(self) -> None:
        if self._error:
            raise self._error

    def __exit__(self, *raised: Any) -> None:
        self.close()
        self.check()


def named_beside(header: Path, name: str, what: str, must_exist: bool = True) -> Path:
    """Return a file that another names. It could name any path, and on Windows another computer."""
    stated = PureWindowsPath(name)  # which understands both kinds of slash
    if stated.anchor or ".." in stated.parts:
        raise SepviewerError(f"{what} in {name}, which is outside its folder.")
    path = header.parent.joinpath(*stated.parts)
    if must_exist and not path.is_file():
        raise SepviewerError(f"{what} in {name}, which is missing.")
    return path


def check_suffix(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse to write a format under a name that is not one of its own."""
    if path.suffix.lower() not in suffixes:
        raise SepviewerError(f"Cannot write {path}: the name must end in {' or '.join(suffixes)}.")


class Inputs:
    """The files that results are made from, and the folders that hold them."""

    def __init__(self, paths: Iterable[PathLike | None]) -> None:
        existing = [Path(p).resolve() for p in paths if p and Path(p).exists()]
        self._identities = set(map(_identity, {at for p in existing for at in (p, *p.parents)}))

    def check(self, target: Path) -> None:
        if target.exists() and _identity(target) in self._identities:
            raise SepviewerError(
                f"{target} is an input, and is never replaced; choose another name."
            )


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Yield a temporary folder for large results.

    It is not in the system's temporary folder, which is often in memory.
    """
    cache = platformdirs.user_cache_path("sepviewer", ensure_exists=True)
    return tempfile.TemporaryDirectory(dir=cache, ignore_cleanup_errors=True)


def protect_inputs(path: Path, inputs: Iterable[PathLike | None]) -> None:
    if path.exists():
        Inputs(inputs).check(path)


def remove_leftovers(folder: Path, finished: Iterable[Path]) -> None:
    """Delete the scratch files that killed runs left for results which are now complete."""
    stems = {_scratch_stem(path) for path in finished}
    for entry in folder.glob(".*"):
        if entry.name.rsplit(".", 2)[0] in stems and entry.suffix in (".part", ".old"):
            with contextlib.suppress(OSError):
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn any failure of the system to write `path` into a refusal."""
    try:
        yield
    except OSError as error:
        kind = DiskError if error.errno in _DISK_ERRORS else SepviewerError
        raise kind(f"Cannot write {_unstaged(path)}: {error.strerror or error}.") from error


def _unstaged(path: Path) -> Path:
    """Return where a file that waits in a hidden folder is bound for."""
    hidden = path.parent.name.startswith(".") and path.parent.suffix == ".part"
    return path.parent.with_name(path.name) if hidden else path


def beside(target: Path, ending: str) -> Path:
    return target.with_name(f"{_scratch_stem(target)}.{secrets.token_hex(4)}.{ending}")


def _scratch_stem(target: Path) -> str:
    return f".{target.name[:40]}.{zlib.crc32(os.fsencode(target.name)):08x}"


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
