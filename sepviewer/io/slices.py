"""Reading a folder of numbered slices as one stack."""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from sepviewer.data.arrays import Array, Box, describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.on_disk import in_parts
from sepviewer.io.series import check_series

_LABELS = {
    **dict.fromkeys(("t", "time", "frame"), "T"),
    **dict.fromkeys(("c", "ch", "channel", "w"), "C"),
    **dict.fromkeys(("z", "slice", "plane"), "Z"),
}


def stack_slices(files: Iterable[Path], index: int, read_file: Callable[[Path], Image]) -> Image:
    """Stack files in numeric order. Only the first is opened until pixels are asked for."""
    check_series(index, 1)
    paths = sorted(files, key=_numeric_order)
    first = read_file(paths[0])
    name, shape, dtype = first.name, first.data.shape, first.data.dtype
    free = [axis for axis in "ZT" if shape["TCZ".index(axis)] == 1]
    if not free:
        raise SepviewerError(f"{name} is a whole movie of stacks. Open the files one by one.")
    grid = _named_grid(paths) or {free[0]: len(paths)}

    def read_slice(at: tuple[int, ...], box: Box) -> Array:
        number, inner = 0, dict[str, int]()
        for axis, place, size in zip("TCZ", at, shape, strict=False):
            inner[axis] = place % size
        for axis, count in grid.items():
            number = number * count + at["TCZ".index(axis)] // shape["TCZ".index(axis)]
        image = read_file(paths[number])
        if (image.data.shape, image.data.dtype) != (shape, dtype):
            raise SepviewerError(
                f"Its slices differ: {name} is {describe_shape(shape)} {dtype}, "
                f"but {image.name} is {describe_shape(image.data.shape)} {image.data.dtype}."
            )
        return image.data[(*inner.values(), *box)]

    counts = [grid.get(axis, 1) * size for axis, size in zip("TCZ", shape, strict=False)]
    layout = " and ".join(f"{count} as {axis}" for axis, count in grid.items())
    return Image(
        in_parts(counts, shape[3:], dtype, read_slice),
        first.spacing,
        channel_names=first.channel_names,
        notes=(f"The files {name} to {paths[-1].name} are read in numeric order, {layout}.",),
    )


def _numeric_order(path: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _named_grid(paths: list[Path]) -> dict[str, int]:
    """The axes and sizes that names such as `a_z01_c2` run through, if they name several."""
    numbers = [re.findall(r"([a-z]*)[ _-]?(\d+)", path.stem.lower()) for path in paths]
    if len({len(found) for found in numbers}) > 1:
        return {}
    varying = [set(column) for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    grid = {_LABELS.get(min(column)[0], "Z"): len(column) for column in varying}
    return grid if len(varying) == len(grid) > 1 and math.prod(grid.values()) == len(paths) else {}
