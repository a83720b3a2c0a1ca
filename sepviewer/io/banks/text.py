"""Banks as text: a row of taps to a line, with a blank line after each 2D filter or slice."""

import re
from pathlib import Path

import numpy as np

from sepviewer.data.arrays import Array, describe_shape
from sepviewer.data.bank import CPFactors
from sepviewer.data.errors import SepviewerError
from sepviewer.io.files import reading, replacing

_MOST_BYTES = 2**28
_EPFL_MARKS = ("_sep_", "_weigths_", "_weights_")  # the misspelling is theirs


def read_filters(path: Path) -> Array:
    """Return (N, Y, X) or, where two blank lines part stacks of slices, (N, Z, Y, X)."""
    blocks, gaps = _read_blocks(path)
    if len(blocks) == 1:
        height, width = blocks[0].shape
        if height % width or width == 1:
            raise SepviewerError(
                f"Its {height} rows of {width} numbers are not square filters one under another. "
                "Put a blank line between filters."
            )
        return blocks[0].reshape(-1, width, width)
    for number, block in enumerate(blocks, 1):
        if len(block) != len(blocks[0]):
            raise SepviewerError(
                f"The bank is ragged: block {number} is {describe_shape(block.shape)}, "
                f"but the first is {describe_shape(blocks[0].shape)}."
            )
    depth = next((index for index, gap in enumerate(gaps, 1) if gap > gaps[0]), 0)
    regular = [(gap > gaps[0]) for gap in gaps] == [
        i % (depth or 1) == 0 for i in range(1, len(blocks))
    ]
    if depth and regular and len(blocks) % depth == 0:
        return np.array(blocks).reshape(-1, depth, *blocks[0].shape)
    return np.array(blocks)


def write_filters(path: Path, filters: Array) -> None:
    separator = "," if path.suffix.lower() == ".csv" else "\t"
    if is_epfl(path):
        raise SepviewerError(f"{path} is named as half of an EPFL pair; choose another name.")
    stacks = filters if filters.ndim == 4 else filters[None]
    if len(filters) == 1 and (filters.ndim == 4 or filters.shape[1] != filters.shape[2]):
        raise SepviewerError("Text cannot tell one such filter from several; save it as .npz.")
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for stack in stacks:
            for plane in stack:
                np.savetxt(file, plane, "%.17g" if filters.itemsize > 4 else "%.9g", separator)
                file.write("\n")
            file.write("\n")


def is_epfl(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and any(mark in path.name for mark in _EPFL_MARKS)


def read_epfl(path: Path) -> CPFactors:
    """Read either file of an EPFL CVLab pair: (3·size, rank) taps, and (rank, filters) weights.

    The taps are x, y and z under one another, the order in which their Vaa3D plugin takes them.
    """
    taps_path, *weights_paths = epfl_names(path)
    weights_path = next((p for p in weights_paths if p.exists()), weights_paths[0])
    tables = []
    for member in (taps_path, weights_path):
        with reading(member, "half of an EPFL separable bank"):
            tables.append(np.concatenate(_read_blocks(member)[0]))
    taps, weights = tables
    if len(taps) % 3 or len(weights) != taps.shape[1]:
        raise SepviewerError(
            f"Taps of {describe_shape(taps.shape)} and weights of {describe_shape(weights.shape)} "
            "are not an EPFL pair, which is 3·size × rank and rank × filters."
        )
    x, y, z = (np.ascontiguousarray(part.T, np.float32) for part in np.split(taps, 3))
    return CPFactors((z, y, x), weights.T, 0.0)


def write_epfl(path: Path, bank: CPFactors) -> None:
    if len(bank.size) != 3 or len(set(bank.size)) != 1:
        raise SepviewerError("EPFL's format holds only cubic 3D filters; save this bank as .npz.")
    taps_path, weights_path, _ = epfl_names(path)
    with replacing(taps_path) as taps, replacing(weights_path) as weights:
        np.savetxt(taps, np.concatenate(bank.factors[::-1], axis=1).T, "%.9g", "\t")
        np.savetxt(weights, bank.weights.T, "%.17g", "\t")


def epfl_names(path: Path) -> list[Path]:
    before, after = re.fullmatch(f"(.*)(?:{'|'.join(_EPFL_MARKS)})(.*)", path.name).groups()  # type: ignore[union-attr]
    return [path.with_name(before + mark + after) for mark in _EPFL_MARKS]


def _read_blocks(path: Path) -> tuple[list[Array], list[int]]:
    """Return the runs of rows, and how many blank lines lie between each and the next."""
    if path.stat().st_size > _MOST_BYTES:
        raise SepviewerError(f"It is larger than the limit for text, {_MOST_BYTES:,} bytes.")
    text = re.sub("#.*", "", path.read_text("utf-8-sig")).replace("−", "-")
    text = re.sub("[\"']", "", text)
    # A comma between digits is a decimal point when something else parts the numbers.
    if re.search(r"\d,\d", text) and re.search(r"\d *;|\d[^\S\n]+[-+\d]", _numeric_lines(text)):
        text = text.replace(",", ".")
    blocks: list[list[list[float]]] = []
    gaps, blank = [], 0
    for number, line in enumerate(text.split("\n"), 1):
        cells = re.split(r"\s*[,;]\s*| *\t *|\s+", re.sub(r"^[\s,;]+|[\s,;]+$", "", line))
        if cells == [""]:
            blank += 1
            continue
        if not blocks and 2 * sum(map(_is_number, cells)) < len(cells):
            continue  # a title or a header
        try:
            row = list(map(float, cells))
        except ValueError:
            wrong = next(cell for cell in cells if not _is_number(cell))
            culprit = f"“{wrong[:30]}”" if wrong else "an empty cell"
            raise SepviewerError(f"Line {number} has {culprit} where a number should be.") from None
        if blocks and len(row) != len(blocks[0][0]):
            raise SepviewerError(
                f"The bank is ragged: line {number} has {len(row)} numbers, "
                f"but the first has {len(blocks[0][0])}."
            )
        if blank or not blocks:
            gaps.append(blank)
            blocks.append([])
        blocks[-1].append(row)
        blank = 0
    if not blocks:
        raise SepviewerError("The bank is empty: the file has no rows of numbers.")
    if len(blocks) > 1 and all(len(block) == 1 for block in blocks) and len(set(gaps[1:])) > 1:
        raise SepviewerError(
            "Every row is followed by a blank line; leave them only after filters."
        )
    return [np.array(block) for block in blocks], gaps[1:]


def _numeric_lines(text: str) -> str:
    return "\n".join(re.findall(r"(?m)^[-+\d.,;eE \t]+$", text[:100_000]))


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
