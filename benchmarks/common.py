"""Timing, data and tables for the benchmarks."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

import sepviewer as sv
from sepviewer.data.arrays import RegionArray


class Repeated(RegionArray):
    """A stack repeated to a shape, to be written to disk without being held in memory."""

    def __init__(self, stack, shape):
        self.stack, self.dtype, self.shape = stack, stack.dtype, shape

    def read(self, box):
        pixels = self.stack
        for axis, span in enumerate(box):
            pixels = pixels.take(np.arange(self.shape[axis])[span], axis, mode="wrap")
        return pixels


def data_folder():
    folder = Path(os.environ.get("SEPVIEWER_DATA", "unset"))
    if not (folder / "tasks.json").exists():
        sys.exit("This benchmark needs the public test data: set SEPVIEWER_DATA to its folder.")
    return folder


def tasks():
    return json.loads((data_folder() / "tasks.json").read_text())


def cell_tasks():
    """In the form of `tasks`, with the numbered objects as the truth."""
    listed = json.loads((data_folder() / "cells/tasks.json").read_text())

    def entry(item):
        return {role.replace("objects", "truth"): f"cells/{name}" for role, name in item.items()}

    return {
        name: {part: list(map(entry, task[part])) for part in ("train", "spare", "test")}
        for name, task in listed.items()
    }


def read(name):
    return sv.read_image(data_folder() / name)


def structure(name):
    """The non-zero pixels of a truth or mask file, as ZYX."""
    return np.asarray(read(name))[0].any(axis=0)


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def fastest(*rivals, rounds=7):
    """Each one's best time. They take turns, so that a busy spell on the machine hits all alike."""
    return np.min([[timed(work)[0] for work in rivals] for _ in range(rounds)], axis=0)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))
