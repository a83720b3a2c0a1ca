"""Timing work for the plots that show what a rank costs."""

import time
from collections.abc import Callable


def fastest_seconds(work: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
