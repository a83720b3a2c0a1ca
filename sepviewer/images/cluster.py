"""Running tiles and files on a dask.distributed cluster whose workers see the same files."""

import functools
import itertools
import queue
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import sepviewer
from sepviewer.data.arrays import Array
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.data.optional import import_optional
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import Tile
from sepviewer.images.files import given_axes, opened_from, read_image
from sepviewer.io.images.lazy_arrays import EAGER_BYTES

TileWork = Callable[[Tile], Array]

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.2


class Cluster:
    """A connection to a scheduler, which gives a dead worker's tasks to the others."""

    def __init__(self, address: str) -> None:
        distributed = import_optional("distributed", "cluster", "A scheduler")
        self._closed_error = distributed.client.ClosedClientError
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise SepviewerError(f"No dask scheduler answers at {address}: {error}.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def map[Item](
        self, work: Callable[[Item], Any], items: Sequence[Item], progress: Progress
    ) -> Iterator[tuple[Item, Any]]:
        """Yield each item as it ends, with its result or else a `SepviewerError`."""
        try:
            yield from self._map(work, items, progress)
        except (OSError, self._closed_error) as error:
            raise SepviewerError(f"The cluster's scheduler has gone: {error}.") from error

    def _map[Item](
        self, work: Callable[[Item], Any], items: Sequence[Item], progress: Progress
    ) -> Iterator[tuple[Item, Any]]:
        client, waiting = self._client, iter(items)
        # A task, not scattered data, so that it can be made again if its worker dies.
        shared = client.submit(_checked, sepviewer.__version__, _Opaque(work), pure=False)
        running: dict[Any, Item] = {}
        ended = queue.SimpleQueue[Any]()
        most = done = 0
        while done < len(items):
            progress(done / len(items))
            if not most or ended.empty():  # workers come and go
                most = 2 + 2 * sum(client.nthreads().values())
            # Results wait in the workers' memory, so only a few are asked for ahead.
            for item in itertools.islice(waiting, max(0, most - len(running))):
                future = client.submit(_call, shared, _Opaque(item), pure=False)
                running[future] = item
                future.add_done_callback(ended.put)
            try:
                future = ended.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            done += 1
            yield running.pop(future), _answer(future)
            future.release()


def remote_tiles(image: Image, prepare: Callable[[Image], TileWork]) -> TileWork:
    """Make a tile function that can be sent to dask workers.

    Each worker opens the image, and calls `prepare` once for the function that makes tiles.
    """
    return _RemoteTiles(_opener(image), prepare)


def tiles_on_cluster(
    address: str,
    work: TileWork,
    tiles: Sequence[Tile],
    store: Callable[[Tile, Array], None],
    progress: Progress,
) -> None:
    """Compute tiles on a cluster, and store them here.

    Only this process writes, so a worker that dies leaves nothing half-written.
    """
    with Cluster(address) as cluster:
        for tile, answer in cluster.map(work, tiles, progress):
            if isinstance(answer, SepviewerError):
                raise answer
            store(tile, answer)


@dataclass(frozen=True, eq=False)
class _RemoteTiles:
    open_image: Callable[[], Image]
    prepare: Callable[[Image], TileWork]

    def __call__(self, tile: Tile) -> Array:
        return _prepared(self)(tile)


@functools.lru_cache(1)
def _prepared(job: _RemoteTiles) -> TileWork:
    return job.prepare(job.open_image())


def _opener(image: Image) -> Callable[[], Image]:
    """Return a function that opens the image on a worker.

    Pixels in memory travel, since they may have been edited. Workers read others themselves.
    """
    if isinstance(image.data, np.ndarray):
        if image.data.nbytes <= EAGER_BYTES:
            return functools.partial(
                Image,
                image.data,
                image.spacing,
                image.name,
                image.channel_names,
                provenance=image.provenance,
                missing=image.missing,
            )
    elif image.source:
        corrections: dict[str, Any] = {"axes": given_axes(image), "spacing": image.spacing}
        corrections |= {"in_order": True, "lazy": True}
        return functools.partial(read_image, opened_from(image), image.series, **corrections)
    raise SepviewerError("A cluster reads a large image from its file; save this one first.")


class _Opaque:
    """Keeps dask from taking records and tuples apart in search of its own tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _checked(version: str, work: _Opaque) -> _Opaque:
    if version != sepviewer.__version__:
        raise SepviewerError(
            f"A worker has sepviewer {sepviewer.__version__}, not {version}; install the same."
        )
    return work


def _call(work: _Opaque, item: _Opaque) -> Any:
    return work.value(item.value)


def _answer(future: Any) -> Any:
    try:
        return future.result()
    except SepviewerError as error:
        return error
    except Exception as error:  # whatever a worker raised, or its repeated death
        cause = str(error).strip().partition("\n")[0]
        return SepviewerError(f"The cluster failed: {type(error).__name__}: {cause}")
