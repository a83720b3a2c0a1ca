"""Model files."""

from pathlib import Path

from sepviewer.data.errors import SepviewerError
from sepviewer.data.model import ModelRecord
from sepviewer.io.archive import read_archive, validated, write_archive
from sepviewer.io.files import reading
from sepviewer.io.projects import is_project, read_project

VERSION = 4  # earlier ones lack only kinds of stage, and fields that have defaults
SUFFIX = ".svmodel"


def write_model(path: Path, record: ModelRecord) -> None:
    write_archive(path, "model", VERSION, record)


def read_model(path: Path) -> ModelRecord:
    """Read a model file, or the model in a project."""
    with reading(path, "a sepviewer model"):
        if not is_project(path):
            return validated(ModelRecord, read_archive(path, "model", VERSION))
        if model := read_project(path).model:
            return model
        raise SepviewerError("The project has no model yet: paint two classes, and save it again.")
