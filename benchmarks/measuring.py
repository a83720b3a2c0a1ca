"""Measuring: accuracy on known curves and tracings, and speed beside scikit-image with skan."""

import sys
from pathlib import Path

import numpy as np
import skan
from common import data_folder, fastest, header, read, row, structure, tasks
from scipy import ndimage
from skimage import measure, morphology

import sepviewer as sv

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from arbors import Tracing, redrawn
from tubes import curve, tube

TRACINGS = {1: (747, 48), 3: (302, 13), 4: (702, 60)}
PROPERTIES = ("label", "area", "centroid", "axis_major_length", "intensity_mean", "intensity_max")


def tubes():
    header("Voxel", "Tubes", "Length within 2 %", "Mean error, %", "Worst, %", "Worst radius, px")
    rng = np.random.default_rng(2)
    for spacing in ((1, 1), (2, 1), (1, 1, 1), (2, 1, 1), (3, 1, 1), (5, 1, 1)):
        flat, voxel, lengths, radii = len(spacing) == 2, (1, *spacing)[-3:], [], []
        for kind in ("line", "arc", "helix")[: 3 - flat] * 10:
            for radius in (0, 1.5, 3, 5):
                mask = tube(curve(kind, rng, flat), radius, voxel, rng)
                (found,) = sv.measure(sv.Image.from_array(mask, "ZYX", voxel)).summary.itertuples()
                lengths.append(abs(found.length_um / 1.5 - 100))
                radii.append(abs(found.radius_um - radius) * (radius > 0))
        figures = (f"{value:.2f}" for value in (np.mean(lengths), max(lengths), max(radii)))
        row("×".join(map(str, spacing)), len(lengths), np.sum(np.array(lengths) <= 2), *figures)


def tracings():
    header("Mask", "Traced, µm", "Measured", "Error, %", "Traced branch points", "Counted")
    masks = [(f"OP_{n}, truth", n, read(f"diadem/OP_{n}_truth.tif")) for n in TRACINGS]
    files = tasks()["fibres"]["train"][0]
    model = sv.train([read(files["image"])], [read(files["strokes"])])
    for name, n, mask in [
        *masks,
        ("OP_4, from strokes", 4, model.segment(read("diadem/OP_4.tif"))),
    ]:
        (found,), (length, forks) = sv.measure(mask).summary.itertuples(), TRACINGS[n]
        error = f"{100 * found.length_um / length - 100:+.1f}"
        row(name, length, f"{found.length_um:.0f}", error, forks, found.branch_points)


def arbors():
    header("Arbors", "How many", "Mean error of the branch points, %", "Bias, %")
    originals = [Tracing.read(data_folder() / f"diadem/OP_{n}.swc") for n in TRACINGS]
    true, found = np.transpose(
        [
            (len(own.forks), sv.measure(own.drawn()).summary.branch_points.item())
            for own in redrawn(originals, 24, seed=1)
        ]
    )
    for name, chosen in (("Under 20 branch points", true < 20), ("20 or more", true >= 20)):
        errors = 100 * (found / true - 1)[chosen]
        row(name, len(errors), f"{abs(errors).mean():.0f}", f"{errors.mean():+.0f}")


def peer(mask, pixels):
    measure.regionprops_table(measure.label(mask), pixels, PROPERTIES)
    skan.summarize(skan.Skeleton(morphology.skeletonize(mask)), separator="_")


def ours(mask, pixels):
    found = sv.measure(mask, pixels, threads=1)
    return found.objects, found.branches, found.summary


def speed():
    rng = np.random.default_rng(0)
    retina, membranes = (
        structure(tasks()[t]["test"][0]["truth"]) for t in ("vessels", "membranes")
    )
    masks = {
        "Vessels": retina[0],
        "Vessels, tiled": np.tile(retina[0], (6, 6)),
        "Membranes": membranes[0],
        "Cells between them": ~membranes[0],
        "Fibres": structure("diadem/OP_4_truth.tif"),
        "Blobs": ndimage.gaussian_filter(rng.normal(size=(4400, 4400)), 2) > 0.2,
        "Blobs in 3D": ndimage.gaussian_filter(rng.normal(size=(61, 257, 301)), 2) > 0.08,
    }
    header("Mask", "Size", "Objects", "ms", "Peer", "Ratio")
    for name, mask in masks.items():
        pixels = rng.integers(0, 4096, mask.shape, np.uint16)
        count = len(ours(mask, pixels)[0])
        rivals = (lambda f=f, m=mask, p=pixels: f(m, p) for f in (ours, peer))
        own, other = 1000 * fastest(*rivals, rounds=15 if mask.size < 1e6 else 2)
        row(
            name,
            "×".join(map(str, mask.shape)),
            count,
            f"{own:.1f}",
            f"{other:.1f}",
            f"{other / own:.1f}",
        )


if __name__ == "__main__":
    for part in (tubes, tracings, arbors, speed):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
