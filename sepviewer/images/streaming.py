"""Making a result tile by tile, within a memory budget: in memory or into a file."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, box_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.execution.budget import Budget
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import Tile, run_tiles, split
from sepviewer.images.cluster import TileWork, tiles_on_cluster
from sepviewer.io.files import PathLike
from sepviewer.io.images.registry import read_image, region_writer

_LEAST_SIDE = 64
_MULTIPLES = (4, 16, 32)


@dataclass(frozen=True)
class RunOptions:
    """How a tiled job runs. `Model.segment` describes each option."""

    tile: int | Sequence[int] | None = None
    memory: float | None = None
    scheduler: str | None = None
    provenance: Mapping[str, Any] | None = None
    threads: int | None = None
    progress: Progress | None = None
    device: str | None = None
    ignore_voxel_size: bool = False
    ignore_channel_names: bool = False


def plan_tiles(
    image: Image,
    usual: Sequence[int],
    bytes_for: Callable[[Sequence[int]], float],
    options: RunOptions,
    task: str,
    share_out: bool = True,
) -> tuple[list[Tile], int]:
    """Return tiles that cover the image, at most `usual` in size, and how many to run at once."""
    budget = Budget(1 if options.scheduler else options.threads, options.memory)
    shape, threads, (depth, height, width) = image.volume_shape, budget.threads, usual
    if options.tile is not None:
        sides = np.asarray(options.tile)
        if sides.shape not in ((), (1,), (3,)) or sides.dtype.kind not in "iu":
            raise SepviewerError(f"A tile is one whole number, or (z, y, x); not {options.tile}.")
        if sides.min() < 1:
            raise SepviewerError(f"A tile is at least 1 pixel wide, not {options.tile}.")
        boxes = split(shape, np.broadcast_to(sides, 3).tolist())
    while options.tile is None:
        boxes = split(shape, (depth, height, width), _MULTIPLES)
        # Enough tiles for every thread to have its share, in rounds that come out even.
        count = len(boxes) * image.frames
        shared = count >= 4 * threads or count % threads == 0 or not share_out
        light = threads * bytes_for(box_shape(boxes[0])) <= budget.total
        if not light and width > max(height, _LEAST_SIDE):
            width //= 2
        elif height <= _LEAST_SIDE or (shared and light):
            break
        else:
            height //= 2
    need = bytes_for(box_shape(boxes[0]))
    budget.require(need, task)
    tiles = [(frame, box) for frame in range(image.frames) for box in boxes]
    return tiles, budget.threads_for(need)


def placeholder(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return the data of a result that is yet to be filled. It takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def compute_tiled(
    result: Image,
    work: TileWork,
    plan: tuple[list[Tile], int],
    out: PathLike | None,
    source: Image,
    options: RunOptions,
) -> Image:
    """Fill a `placeholder` result with the tiles that `work` makes, in memory or in `out`."""
    (tiles, threads), progress = plan, options.progress or Progress()
    origin = {**result.provenance, **(options.provenance or {})}
    data = np.empty(result.data.shape, result.data.dtype) if out is None else result.data
    result = dataclasses.replace(result, data=data, provenance=origin)
    writer: Any = contextlib.nullcontext(data)
    if out is not None:
        writer = region_writer(Path(out), result, sources=[source])
    with writer as target:

        def store(tile: Tile, pixels: Array) -> None:
            target[slice(tile[0], tile[0] + 1), slice(0, result.channels), *tile[1]] = pixels

        if options.scheduler:
            tiles_on_cluster(options.scheduler, work, tiles, store, progress)
        else:
            run_tiles(lambda tile: store(tile, work(tile)), tiles, threads, progress)
    if out is None:
        return result
    stored = read_image(Path(out), lazy=True)
    return dataclasses.replace(result, data=stored.data, source=stored.source)
