"""A folder of files, beside the time that the same pixels take in memory."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import header, read, row, tasks, timed
from distributed import LocalCluster

import sepviewer as sv
from sepviewer.batch.run import BatchSettings, run_batch
from sepviewer.execution.tiling import thread_count


def measure(folder, model, pixels, count, scheduler):
    (day := folder / "day").mkdir()
    for number in range(count):
        sv.write_image(day / f"{number}.tif", np.roll(pixels, number, -1))
    model.save(folder / "model")

    def batch(out, **settings):
        outcomes = run_batch(model, [day], folder / out, BatchSettings(**settings), sv.Progress())
        assert [outcome.error for outcome in outcomes] == [None] * count

    command = [sys.executable, "-m", "sepviewer", "predict", folder / "model", day, "-o"]
    ways = (
        lambda: [model.segment(pixels) for _ in range(count)],
        lambda: batch("api"),
        lambda: subprocess.run([*command, folder / "cli"], check=True, capture_output=True),
        lambda: batch("cluster", scheduler=scheduler),
        lambda: batch("api"),
    )
    row(f"{count} of {'×'.join(map(str, pixels.shape))}", *(f"{timed(w)[0]:.1f}" for w in ways))


if __name__ == "__main__":
    files = tasks()["membranes"]["train"][0]
    image = read(files["image"])
    model, stack = sv.train([image], [read(files["strokes"])]), np.asarray(image)[0, 0]
    os.environ.update(MALLOC_MMAP_THRESHOLD_="33554432", MALLOC_TRIM_THRESHOLD_="268435456")
    header("Files", "In memory, s", "Batch", "Command", "Cluster", "Resuming")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=thread_count(), **local) as cluster:
        cases = ((stack[0, :201, :257], 100), (stack[0, :201, :257], 1000), (stack, 20))
        for pixels, count in (*cases, (np.tile(stack, (1, 4, 4)), 1)):
            with tempfile.TemporaryDirectory() as name:
                measure(Path(name), model, pixels, count, cluster.scheduler_address)
