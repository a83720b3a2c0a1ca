"""A batch's folder, in which the results and the tables always belong together.

A new result appears as soon as it is done, so that a stopped batch resumes. One that replaces an
earlier result, which a table there describes, waits and appears with the new tables.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from sepviewer.batch.series import BatchSettings, Finished, Outcome
from sepviewer.batch.table_spool import TableSpool
from sepviewer.data.errors import SepviewerError
from sepviewer.io.files import printable, remove_leftovers, writing
from sepviewer.io.publishing import (
    claim,
    discard,
    publish,
    staging_folder,
    stamp_of,
    uninterrupted,
)
from sepviewer.io.tables import read_table, table_files

_STEM, _TABLES = "measurements", ("summary", "objects", "branches")


class BatchFolder:
    def __init__(self, folder: Path, settings: BatchSettings) -> None:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._overwrite = folder, settings.overwrite
        self._table = folder / f"{_STEM}.{settings.table}"
        tables = (path for path in folder.glob(f"{_STEM}*") if path.suffix in (".csv", ".xlsx"))
        self._earlier = {path: stamp_of(path) for path in tables}
        self._spool = TableSpool(folder)
        self._waiting: list[Finished] = []
        self._failed: list[Outcome] = []
        self._done: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()
        for finished in self._waiting:
            discard(finished.folder)

    def add(self, finished: Finished) -> Outcome:
        outcome, waits = finished.outcome, bool(self._earlier and any(finished.targets.values()))
        self._waiting.append(finished)
        try:
            moves = _moves(finished)
            self._spool.add(finished.tables)
            if not waits:
                publish(moves)
        except SepviewerError as error:
            self._spool.withdraw(finished.tables)
            outcome, waits = dataclasses.replace(outcome, error=error), False
        if waits:
            self._waiting[-1] = dataclasses.replace(finished, tables={})
        else:
            discard(self._waiting.pop().folder)
        if outcome.error:
            self._failed.append(outcome)
        else:
            self._done.append(outcome.output)
        return outcome

    def finish(self) -> Iterator[Outcome]:
        """Write the tables, and put them in place with the results that have waited."""
        staging, saved = None, list[Outcome]()
        try:
            staged, notes = [], self._keep_rows_of_failures()
            if self._spool.names:
                staging = staging_folder(self._table)
                staged = self._spool.save(staging / self._table.name)
            outdated = self._outdated()
            with uninterrupted():
                moves = dict(pair for own in self._waiting for pair in _moves(own).items())
                targets = self._table_targets() if staged else []
                outdated = {old: new for old, new in outdated.items() if old not in targets}
                try:
                    publish({**moves, **outdated, **dict(zip(staged, targets, strict=True))})
                except SepviewerError:
                    for claimed in set(targets) - self._earlier.keys():
                        claimed.unlink()
                    raise
            saved += (Outcome(None, file, notes=notes) for file in targets)
            why = ("It is an earlier table, of results that have now been replaced.",)
            saved += (Outcome(None, file, notes=why) for file in outdated.values())
        finally:
            discard(staging)
        for finished in self._waiting:
            discard(finished.folder)
        remove_leftovers(self._folder, self._done)
        yield from saved

    def _table_targets(self) -> list[Path]:
        """Return the earlier tables if they are to be replaced, and else names that are free.

        People work on in the tables that they were given, and so does another batch that has
        written its own since this one began.
        """
        files = table_files(self._table, _TABLES)
        as_found = all(stamp_of(file) == self._earlier.get(file) for file in files)
        if self._overwrite and as_found and any(map(self._earlier.get, files)):
            return files
        names = (self._table.with_stem(f"{_STEM}_{number}") for number in itertools.count(2))
        each = (table_files(name, _TABLES) for name in itertools.chain([self._table], names))
        return next(filter(claim, each))

    def _keep_rows_of_failures(self) -> tuple[str, ...]:
        """Copy the earlier rows of files that failed, whose earlier results stay, into the new
        table.
        """
        files = table_files(self._table, _TABLES)
        if not (self._overwrite and self._failed and self._spool.names):
            return ()
        failed = {(_resolved(printable(str(o.image))), o.series) for o in self._failed}
        kept: set[str] = set()
        for name, file in zip(_TABLES, itertools.cycle(files), strict=False):
            for (image, series), rows in _rows_by_image(file, name):
                if {(_resolved(image), series), (_resolved(image), None)} & failed:
                    self._spool.add({name: rows})
                    kept.add(Path(image).name)
        names = ", ".join(sorted(kept))
        return (f"It keeps the earlier rows of {names}, whose results stay.",) * bool(kept)

    def _outdated(self) -> dict[Path, Path]:
        """Choose new names for the earlier tables of a result that is about to change."""
        changed = {
            printable(own.outcome.image.name)
            for own in self._waiting
            if own.differs and own.outcome.image
        }
        moves = {}
        for file in self._earlier if changed else ():
            if file.suffix == ".csv" and not file.stem.endswith("_summary"):
                continue
            if changed & {Path(image).name for (image, _), _ in _rows_by_image(file, "summary")}:
                whole = file.with_stem(file.stem.removesuffix("_summary"))
                for old in filter(Path.exists, table_files(whole, _TABLES)):
                    names = (f"outdated{n or ''}_{old.name}" for n in itertools.count())
                    moves[old] = next(p for p in map(old.with_name, names) if not p.exists())
        return moves


def _moves(finished: Finished) -> dict[Path, Path]:
    for target, stamp in finished.targets.items():
        if stamp_of(target) != stamp:
            raise SepviewerError(f"{target} was written by another program meanwhile, and is kept.")
    folder = finished.folder
    return {folder / target.name: target for target in finished.targets} if folder else {}


def _rows_by_image(file: Path, name: str) -> list[tuple[tuple[str, int], Any]]:
    """Return a table's rows by file and series; nothing for a file that is no table of a batch."""
    with contextlib.suppress(SepviewerError, KeyError):
        return list(read_table(file, name).groupby(["file", "series"]))
    return []


def _resolved(file: str) -> Path:
    return Path(file).resolve()
