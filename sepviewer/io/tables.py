"""Tables of numbers and names, as CSV or XLSX. Text stays text, whatever it starts with."""

import csv
import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sepviewer.io.files import DeferredErrors, check_suffix, reading, replacing
from sepviewer.io.publishing import discard, publish, staging_folder

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SHEET_ROWS = 2**20 - 1
_CHUNK_ROWS = 4096

Table = tuple[Sequence[str], Iterable[Any]]
"""The names of the columns, and DataFrames that each have some of them."""


def table_files(path: Path, names: Iterable[str]) -> list[Path]:
    """Return the files that hold these tables.

    A workbook holds every table. A CSV holds one, so each table's name is added to `path`.
    """
    check_suffix(path, (".csv", ".xlsx"))
    names = list(names)
    if path.suffix.lower() == ".xlsx" or len(names) == 1:
        return [path]
    return [path.with_stem(f"{path.stem}_{name}") for name in names]


def write_tables(path: Path, tables: Mapping[str, Table]) -> list[Path]:
    files = table_files(path, tables)
    if path.suffix.lower() == ".xlsx":
        _write_workbook(path, tables)
        return files
    # Several CSV files are one result, and appear together.
    staging = staging_folder(files[-1])
    try:
        for file, table in zip(files, tables.values(), strict=True):
            write_csv(staging / file.name, table[0], _rows(table))
        publish({staging / file.name: file for file in files})
    finally:
        discard(staging)
    return files


def read_table(path: Path, name: str) -> Any:
    """Return a table as `write_tables` wrote it, from its CSV file or from its sheets of a
    workbook.
    """
    import pandas as pd

    with reading(path, "a table"):
        if path.suffix.lower() == ".csv":
            table = pd.read_csv(path, encoding="utf-8-sig")
            return table.replace(f"^'(?=[{re.escape(''.join(_FORMULA_STARTS))}])", "", regex=True)
        with pd.ExcelFile(path) as book:
            own = [s for s in book.sheet_names if s.partition(" ")[0] == name.capitalize()]
            return pd.concat(pd.read_excel(book, own).values())


def write_table(path: Path, name: str, table: Any) -> None:
    write_tables(path, {name: (list(table), [table])})


def _rows(table: Table) -> Iterator[tuple[Any, ...]]:
    """Yield a table's rows, with None where there is no value."""
    header, parts = table
    for part in parts:
        for start in range(0, len(part), _CHUNK_ROWS):
            chunk = part.iloc[start : start + _CHUNK_ROWS].reindex(columns=header)
            cells = (chunk[name].to_numpy(object, na_value=None).tolist() for name in header)
            yield from zip(*cells, strict=True)


def _write_workbook(path: Path, tables: Mapping[str, Table]) -> None:
    import xlsxwriter

    # The sheets are spooled beside the workbook, since the system's folder is often in memory.
    with (
        replacing(path) as scratch,
        DeferredErrors(scratch) as file,
        tempfile.TemporaryDirectory(
            ".part", ".", scratch.parent, ignore_cleanup_errors=True
        ) as spool,
    ):
        options = {"constant_memory": True, "tmpdir": spool, "use_zip64": True}
        book = xlsxwriter.Workbook(file, options)
        try:
            for name, table in tables.items():
                rows = _rows(table)
                for page in itertools.count(1):
                    first = list(itertools.islice(rows, 1))
                    if page > 1 and not first:
                        break
                    sheet = book.add_worksheet(name.capitalize() + f" {page}" * (page > 1))
                    # Its own `write` would make formulas and links of text that looks like them.
                    sheet.add_write_handler(str, type(sheet).write_string)
                    sheet.freeze_panes(1, 0)
                    for column, title in enumerate(table[0]):
                        sheet.set_column(column, column, max(10, len(title) + 2))
                    rest = itertools.islice(rows, _SHEET_ROWS - 1)
                    for index, row in enumerate(itertools.chain([table[0]], first, rest)):
                        sheet.write_row(index, 0, row)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the system's own


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # The byte-order mark is what tells Excel that µ is µ.
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    """Escape text that starts like a formula, which a spreadsheet would run."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
