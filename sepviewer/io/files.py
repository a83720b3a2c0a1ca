"""Opening and replacing files so that a failure is a sentence, and loses nothing."""

import contextlib
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import platformdirs

from sepviewer.data.errors import Cancelled, SepviewerError

PathLike = str | os.PathLike[str]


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
    scratch = _beside(target, "part")
    try:
        with _writing(path):
            yield scratch
            _flush(scratch)
            scratch.replace(target)
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


@contextlib.contextmanager
def replacing_folder(path: Path, check_replaceable: Callable[[Path], None]) -> Iterator[Path]:
    """The same for a folder. `check_replaceable` refuses an existing one that must be kept."""
    target = path.resolve()
    scratch, old = _beside(target, "part"), _beside(target, "old")
    try:
        with _writing(path):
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


def check_suffix(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse to write a format under a name that is not one of its own."""
    if path.suffix.lower() not in suffixes:
        raise SepviewerError(f"Cannot write {path}: the name must end in {' or '.join(suffixes)}.")


class Inputs:
    """The files that results are made from, and the folders that hold them."""

    def __init__(self, paths: Iterable[PathLike | None]) -> None:
        found = [Path(p).resolve() for p in paths if p and Path(p).exists()]
        self._identities = set(map(_identity, {at for p in found for at in (p, *p.parents)}))

    def check(self, target: Path) -> None:
        if target.exists() and _identity(target) in self._identities:
            raise SepviewerError(
                f"{target} is an input, and is never replaced; choose another name."
            )


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """For large results. It is not in the system's temporary folder, which is often in memory."""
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
    found = path.stat()
    return found.st_dev, found.st_ino


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SepviewerError(f"Cannot write {path}: {error.strerror or error}.") from error


def _beside(target: Path, ending: str) -> Path:
    return target.with_name(f"{_scratch_stem(target)}.{secrets.token_hex(4)}.{ending}")


def _scratch_stem(target: Path) -> str:
    return f".{target.name[:40]}.{zlib.crc32(os.fsencode(target.name)):08x}"


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
