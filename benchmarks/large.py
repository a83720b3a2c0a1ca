"""Segmenting from disk to disk: rate and peak memory. Needs Linux, and 7 GB of disk in TMPDIR."""

import math
import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import Repeated, header, read, row, tasks, timed

import sepviewer as sv

CASES = [
    ("fibres", (195, 1024, 1024), True),
    ("fibres", (195, 1024, 1024), False),
    ("fibres", (1950, 1024, 1024), False),
    ("membranes", (1, 30_000, 30_000), False),
]


def segment(folder, in_memory):
    model, image = sv.load_model(folder / "model"), sv.read_image(folder / "image.tif")
    model.segment(np.asarray(image.data[0, 0, :20, :64, :64]))  # loads the kernels
    if in_memory:
        image = sv.Image(np.asarray(image), image.spacing)
    seconds, _ = timed(lambda: model.segment(image, None if in_memory else folder / "out.tif"))
    # Not ru_maxrss, which a new process takes over from its parent.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return seconds, int(peak) * 1024


def measure(folder, task, shape, in_memory):
    files = tasks()[task]["train"][0]
    small = read(files["image"])
    pixels = np.asarray(small)[0, 0].astype(np.uint16)
    model = sv.train([sv.Image.from_array(pixels, "ZYX", small.spacing)], [read(files["strokes"])])
    model.save(folder / "model")
    large = sv.Image.from_array(Repeated(pixels, shape), "ZYX", small.spacing)
    sv.write_image(folder / "image.tif", large)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        seconds, peak = pool.submit(segment, folder, in_memory).result()
    voxels = math.prod(shape)
    size = f"{'×'.join(map(str, shape))}, {2 * voxels / 1e9:.1f} GB"
    figures = f"{seconds:.1f}", f"{voxels / seconds / 1e6:.1f}", f"{peak / 1e9:.2f}"
    row(size, "memory" if in_memory else "disk", *figures)


if __name__ == "__main__":
    header("Image", "From and to", "s", "Million voxels a second", "Peak memory, GB")
    for case in CASES:
        with tempfile.TemporaryDirectory() as name:
            measure(Path(name), *case)
