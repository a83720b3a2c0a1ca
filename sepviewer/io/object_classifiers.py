"""Sorter files."""

from pathlib import Path

from sepviewer.data.object_classes import SorterRecord
from sepviewer.io.archive import read_archive, validated, write_archive
from sepviewer.io.files import check_suffix, reading
from sepviewer.io.projects import is_project, read_project

VERSION = 1
SUFFIX = ".svsorter"


def write_sorter(path: Path, record: SorterRecord) -> None:
    check_suffix(path, [SUFFIX])
    write_archive(path, "sorter", VERSION, record)


def read_sorter(path: Path) -> SorterRecord:
    """Read a sorter file, or the examples in a project."""
    with reading(path, "a sepviewer sorter"):
        if is_project(path):
            return read_project(path).all_examples
        return validated(SorterRecord, read_archive(path, "sorter", VERSION))
