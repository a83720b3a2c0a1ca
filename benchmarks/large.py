"""Large jobs on disk: time and peak memory. Needs Linux, and 7 GB in TMPDIR."""

import math
import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import Repeated, header, read, row, tasks, timed

import sepviewer as sv
from sepviewer.images.samples import neuron_sample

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
    return seconds, peak_memory()


def peak_memory():
    # Not ru_maxrss, which a new process takes over from its parent.
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure_objects(folder, networks):
    mask, image = (sv.read_image(folder / name) for name in ("out.tif", "image.tif"))
    sv.measure(*[np.eye(20, dtype=np.uint16)] * 2)  # loads the kernels
    seconds, tables = timed(lambda: sv.measure(mask, image, networks=networks).tables)
    return f"{len(tables['objects']):,}", f"{seconds:.1f}", f"{peak_memory() / 1e9:.2f}"


def in_a_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def measure(folder, task, shape, in_memory):
    files = tasks()[task]["train"][0]
    small = read(files["image"])
    pixels = np.asarray(small)[0, 0].astype(np.uint16)
    model = sv.train([sv.Image.from_array(pixels, "ZYX", small.spacing)], [read(files["strokes"])])
    model.save(folder / "model")
    large = sv.Image.from_array(Repeated(pixels, shape), "ZYX", small.spacing)
    sv.write_image(folder / "image.tif", large)
    seconds, peak = in_a_new_process(segment, folder, in_memory)
    # The membranes are one network, and tracing it would take 14 GB.
    measured = [""] * 3 if in_memory else in_a_new_process(measure_objects, folder, shape[0] > 1)
    voxels = math.prod(shape)
    size = f"{'×'.join(map(str, shape))}, {2 * voxels / 1e9:.1f} GB"
    figures = f"{seconds:.1f}", f"{voxels / seconds / 1e6:.1f}", f"{peak / 1e9:.2f}"
    row(size, "memory" if in_memory else "disk", *figures, *measured)


def denoise(folder):
    image = sv.read_image(folder / "image.tif")
    sv.denoise(np.asarray(image.data[0, 0, :20, :64, :64]))  # loads the kernels
    return timed(lambda: sv.denoise(image, out=folder / "out.tif"))[0], peak_memory()


def denoising(folder):
    header("Denoising, from and to disk", "s", "Million voxels a second", "Peak memory, GB")
    small = neuron_sample().image
    pixels = np.asarray(small)[0, 0]
    for shape in ((64, 512, 512), (640, 512, 512), (1, 4000, 4000), (1, 4000, 40_000)):
        large = sv.Image.from_array(Repeated(pixels, shape), "ZYX", small.spacing)
        sv.write_image(folder / "image.tif", large)
        seconds, peak = in_a_new_process(denoise, folder)
        figures = f"{seconds:.0f}", f"{math.prod(shape) / seconds / 1e6:.1f}", f"{peak / 1e9:.2f}"
        row("×".join(map(str, shape)), *figures)


if __name__ == "__main__":
    header(
        "Image",
        "From and to",
        "s",
        "Million voxels a second",
        "Peak memory, GB",
        "Objects",
        "Measuring, s",
        "Its peak, GB",
    )
    for case in CASES:
        with tempfile.TemporaryDirectory() as name:
            measure(Path(name), *case)
    with tempfile.TemporaryDirectory() as name:
        denoising(Path(name))
