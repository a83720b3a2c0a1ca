"""Tables of numbers and names, as CSV."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from sepviewer.io.files import replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # The byte-order mark is what tells Excel that µ is µ.
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
