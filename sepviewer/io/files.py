"""Opening and replacing files so that a failure is a sentence, and loses nothing."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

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
    scratch = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise SepviewerError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def protect_inputs(path: Path, inputs: Iterable[PathLike | None]) -> None:
    """Refuse to write over a file that the result is made from."""
    if path.exists() and any(p and Path(p).exists() and path.samefile(p) for p in inputs):
        raise SepviewerError(f"{path} is an input, and is never replaced; choose another name.")
