"""Reading a folder of numbered slices as one stack."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from sepviewer.data.arrays import Array, Box, describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.lazy_arrays import in_parts
from sepviewer.io.images.series import check_planes, check_series, with_missing

_LABELS = {
    **dict.fromkeys(("t", "time", "frame"), "T"),
    **dict.fromkeys(("c", "ch", "channel", "w"), "C"),
    **dict.fromkeys(("z", "slice", "plane"), "Z"),
}
_LEAST_FILLED = 0.51
_POSITIONS = ("pos", "position", "site", "well", "field", "fov", "xy", "tile", "scene", "stage")


def stack_slices(
    files: Iterable[Path], index: int, read_file: Callable[[Path], Image], as_one: bool = False
) -> Image:
    """Stack files in numeric order. Only the first is opened until pixels are asked for.

    `as_one` stacks all of them, positions too, and leaves no gaps.
    """
    ordered = sorted(files, key=_numeric_order)
    positions = [ordered] if as_one else _by_position(ordered)
    series_count = check_series(index, len(positions))
    paths = positions[index]
    first = read_file(paths[0])
    name, shape, dtype = first.name, first.data.shape, first.data.dtype
    free = [axis for axis in "ZT" if shape["TCZ".index(axis)] == 1]
    if not free:
        raise SepviewerError(f"{name} is a whole movie of stacks. Open the files one by one.")
    grid, places = _named_grid(paths, series_count > 1, 1 if as_one else _LEAST_FILLED) or (
        {free[0]: len(paths)},
        {(number,): path for number, path in enumerate(paths)},
    )

    def file_of(at: tuple[int, ...]) -> Path | None:
        return places.get(tuple(at["TCZ".index(a)] // shape["TCZ".index(a)] for a in grid))

    def read_slice(at: tuple[int, ...], box: Box) -> Array | int:
        if (path := file_of(at)) is None:
            return 0
        image = read_file(path)
        if (image.data.shape, image.data.dtype) != (shape, dtype):
            raise SepviewerError(
                f"Its slices differ: {name} is {describe_shape(shape)} {dtype}, "
                f"but {image.name} is {describe_shape(image.data.shape)} {image.data.dtype}."
            )
        return image.data[(*(place % size for place, size in zip(at, shape, strict=False)), *box)]

    counts = [grid.get(axis, 1) * size for axis, size in zip("TCZ", shape, strict=False)]
    layout = " and ".join(f"{count} as {axis}" for axis, count in grid.items())
    check_planes(math.prod(counts))
    image = Image(
        in_parts(counts, shape[3:], dtype, read_slice),
        first.spacing,
        channel_names=first.channel_names,
        notes=(f"The files {name} to {paths[-1].name} are read in numeric order, {layout}.",),
        series_count=series_count,
    )
    gaps = len(places) < math.prod(grid.values())
    return with_missing(
        image, [at for at in np.ndindex(*counts) if not file_of(at)] if gaps else []
    )


def _numeric_order(path: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _varying(paths: list[Path]) -> list[tuple[str, list[int]]]:
    """Return the label of each number that varies among the names, and its value in each."""
    numbers = [re.findall(r"([a-z]*)[ _-]?(\d+)", path.stem.lower()) for path in paths]
    columns = zip(*numbers, strict=True) if len(set(map(len, numbers))) == 1 else ()
    return [(min(own)[0], [int(n) for _, n in own]) for own in columns if len(set(own)) > 1]


def _by_position(paths: list[Path]) -> list[list[Path]]:
    """Stage positions are series. An s is one only beside other numbers; alone it is a section."""
    varying, groups = _varying(paths), defaultdict(list)
    labels = _POSITIONS + ("s",) * any(label in _LABELS for label, _ in varying)
    columns = [values for label, values in varying if label in labels]
    for number, path in enumerate(paths):
        groups[tuple(values[number] for values in columns)].append(path)
    return [groups[key] for key in sorted(groups)]


def _named_grid(
    paths: list[Path], is_position: bool, least: float
) -> tuple[dict[str, int], dict[tuple[int, ...], Path]] | None:
    """Return the axes and sizes that names such as `a_z01_c2` run through, and the file at each
    place.
    """
    varying = _varying(paths)
    grid = {_LABELS.get(label, "Z"): len(set(values)) for label, values in varying}
    ranks = (np.unique(values, return_inverse=True)[1].tolist() for _, values in varying)
    places = dict(zip(zip(*ranks, strict=True), paths, strict=False))
    named = len(varying) == len(grid) > (not is_position)
    # A few files may be lacking, but numbers that merely rise together are no grid.
    filled = len(places) == len(paths) >= least * math.prod(grid.values())
    return (grid, places) if named and filled else None
