"""Model files."""

import functools
from pathlib import Path
from typing import Any

from sepviewer.data.model import ModelRecord
from sepviewer.io.archive import read_archive, write_archive
from sepviewer.io.files import reading

VERSION = 1
SUFFIX = ".svmodel"


def write_model(path: Path, record: ModelRecord) -> None:
    write_archive(path, "model", VERSION, record)


def read_model(path: Path) -> ModelRecord:
    with reading(path, "a sepviewer model"):
        return _validator().validate_python([read_archive(path, "model", VERSION)])[0]


@functools.cache
def _validator() -> Any:
    import pydantic  # slow to import, and training does not need it

    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    # In a list, because pydantic takes no configuration for a bare dataclass.
    return pydantic.TypeAdapter(list[ModelRecord], config=config)
