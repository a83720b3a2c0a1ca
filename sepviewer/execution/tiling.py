"""The one tiler: cutting work into boxes, and running it on threads."""

import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from sepviewer.data.arrays import Box
from sepviewer.data.errors import SepviewerError
from sepviewer.execution.progress import Progress

Tile = tuple[int, Box]
"""A time point, and a box of it."""

_ENCLOSING = threading.local()
# Threads start on demand and then stay: starting one costs as much as a small tile.
_POOL = ThreadPoolExecutor(1024, "sepviewer-tile")


def thread_count(threads: int | None = None) -> int:
    """Return the threads asked for, or else one for each core that this process may run on."""
    if threads is None:
        return os.process_cpu_count() or 1
    if threads < 1:
        raise SepviewerError(f"The number of threads must be at least 1, not {threads}.")
    return threads


def enclosing_run() -> tuple[int | None, Progress]:
    """Return the threads and the cancelling of the tile in hand, for an array that computes when
    read.
    """
    threads, progress = getattr(_ENCLOSING, "run", None) or (None, Progress())
    return threads, progress.silent()


def split(shape: Sequence[int], most: Sequence[int], multiples: Sequence[int] = ()) -> list[Box]:
    """Cut `shape` into boxes of about equal size, at most `most`, in multiples of `multiples`."""
    spans = []
    for size, limit, unit in itertools.zip_longest(shape, most, multiples, fillvalue=1):
        even = -(-size // -(-size // limit))
        step = min(limit, -(-even // unit) * unit)
        spans.append([slice(at, min(at + step, size)) for at in range(0, size, step)])
    return list(itertools.product(*spans))


def run_tiles[Item, Result](
    work: Callable[[Item], Result],
    tiles: Sequence[Item],
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """Call `work` on each tile, starting them in order, and return the results in that order.

    A failure or a cancellation lets the tiles in hand finish, starts no more, and is raised.
    """
    progress = progress or Progress()
    waiting = iter(range(len(tiles)))
    results: dict[int, Result] = {}
    lock, failed = threading.Lock(), threading.Event()

    def drain() -> None:
        outer, _ENCLOSING.run = getattr(_ENCLOSING, "run", None), (threads, progress)
        try:
            while not failed.is_set():
                progress.check()
                with lock:
                    index = next(waiting, None)
                if index is None:
                    return
                result = work(tiles[index])
                with lock:
                    results[index] = result
                    progress(len(results) / len(tiles))
        except BaseException:
            failed.set()
            raise
        finally:
            _ENCLOSING.run = outer

    # The caller works too, so the work gets done even if no helper is free to start.
    helpers = [_POOL.submit(drain) for _ in range(min(thread_count(threads), len(tiles)) - 1)]
    try:
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return [results[index] for index in range(len(tiles))]
