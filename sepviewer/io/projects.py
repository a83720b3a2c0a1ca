"""Project files, and the fingerprints by which they know their images."""

import hashlib
from pathlib import Path

from sepviewer.data.project import ProjectRecord
from sepviewer.io.archive import read_archive, validated, write_archive
from sepviewer.io.files import reading

VERSION = 4  # earlier ones lack only fields that have defaults
SUFFIX = ".svproject"
_PIECES, _PIECE_BYTES = 64, 2**16


def write_project(path: Path, record: ProjectRecord) -> None:
    write_archive(path, "project", VERSION, record)


def read_project(path: Path) -> ProjectRecord:
    with reading(path, "a sepviewer project"):
        return validated(ProjectRecord, read_archive(path, "project", VERSION))


def is_project(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def fingerprint(path: Path) -> str:
    """Return a digest of a file's size and 4 MB spread through it, or of 64 files spread through a
    folder.

    It does not depend on the name, so a renamed file is still known.
    """
    digest = hashlib.sha256()
    with reading(path, "an image"):
        files = _data_files(path) if path.is_dir() else [path]
        files = files[:: -(-len(files) // _PIECES) or 1]
        for member in files:
            size = member.stat().st_size
            digest.update(size.to_bytes(8, "little"))
            with member.open("rb") as file:
                for start in range(0, size, max(_PIECE_BYTES, -(-size * len(files) // _PIECES))):
                    file.seek(start)
                    digest.update(file.read(_PIECE_BYTES))
    return digest.hexdigest()


def _data_files(folder: Path) -> list[Path]:
    """List a folder's files, without those that file managers add on their own."""
    litter = (".ds_store", "thumbs.db", "desktop.ini")
    # By their parts, since Windows would order the paths themselves without case.
    files = sorted(filter(Path.is_file, folder.rglob("*")), key=lambda path: path.parts)
    return [p for p in files if p.name.lower() not in litter and not p.name.startswith("._")]
