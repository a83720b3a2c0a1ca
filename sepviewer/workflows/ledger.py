"""The tables of many images, gathered on disk so that memory does not grow with a batch."""

import itertools
import pickle
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from sepviewer.io.tables import table_files, write_tables


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.names: dict[str, dict[str, None]] = {}
        """Each table's columns, in the order that they first came."""
        self._places: list[tuple[tuple[str, int], str, int]] = []
        self._spool: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._spool:
            self._spool.close()

    def add(self, tables: Mapping[str, Any]) -> None:
        for name, table in tables.items():
            # It is private to this process, which so unpickles only what it wrote.
            self._spool = self._spool or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self.names.setdefault(name, {}).update(dict.fromkeys(table.columns))
            if len(table):
                order = table["file"].iloc[0], table["series"].iloc[0]
                self._places.append((order, name, self._spool.tell()))
                pickle.dump(table, self._spool)

    def free_name(self, path: Path) -> Path:
        """`path`, numbered if need be: people work on in the tables that they were given."""
        numbered = (path.with_stem(f"{path.stem}_{number}") for number in itertools.count(2))
        names = itertools.chain([path], numbered)
        return next(n for n in names if not any(map(Path.exists, table_files(n, self.names))))

    def save(self, path: Path) -> list[Path]:
        def parts(wanted: str) -> Iterator[Any]:
            for _, name, offset in sorted(self._places):
                if name == wanted:
                    self._spool.seek(offset)
                    yield pickle.load(self._spool)

        return write_tables(
            path, {name: (list(own), parts(name)) for name, own in self.names.items()}
        )
