"""The tables of many images, gathered on disk so that memory does not grow with a batch."""

import contextlib
import io
import pickle
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from sepviewer.io.files import writing
from sepviewer.io.tables import write_tables


class TableSpool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.names: dict[str, dict[str, None]] = {}
        """Each table's columns, in the order that they first came."""
        self._places: list[tuple[tuple[str, int], str, int]] = []
        self._spool: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # nothing in it is needed any more
            if self._spool:
                self._spool.close()

    def add(self, tables: Mapping[str, Any]) -> None:
        with writing(self._folder):
            for name, table in tables.items():
                # It is private to this process, which so unpickles only what it wrote.
                self._spool = self._spool or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                if len(table):
                    place = self._spool.seek(0, io.SEEK_END)
                    pickle.dump(table, self._spool)
                    self._spool.flush()
                    self._places.append((_image_of(table), name, place))
        for name, table in tables.items():
            self.names.setdefault(name, {}).update(dict.fromkeys(table.columns))

    def withdraw(self, tables: Mapping[str, Any]) -> None:
        """Leave out the rows of the image that these tables are of."""
        images = {_image_of(table) for table in tables.values() if len(table)}
        self._places = [place for place in self._places if place[0] not in images]
        self.names = self.names if self._places else {}

    def save(self, path: Path) -> list[Path]:
        def parts(wanted: str) -> Iterator[Any]:
            for _, name, offset in sorted(self._places):
                if name == wanted:
                    self._spool.seek(offset)
                    yield pickle.load(self._spool)

        return write_tables(
            path, {name: (list(own), parts(name)) for name, own in self.names.items()}
        )


def _image_of(table: Any) -> tuple[str, int]:
    return table["file"].iloc[0], table["series"].iloc[0]
