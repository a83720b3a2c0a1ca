"""Learning 121 filters of 21×21 on DRIVE, beside SPORCO's online learner, on one thread each.

Both banks are scored alike: SPORCO's own solver codes crops of unseen images with them, and its
objective is given as a share of the objective with no filters at all.
"""

import argparse
import resource
import time
from functools import partial

import numpy as np
import sporco.fft
from common import header, read, row, timed
from scipy import ndimage
from sporco.admm.cbpdn import ConvBPDN
from sporco.dictlrn.onlinecdl import OnlineConvBPDNDictLearn
from threadpoolctl import threadpool_limits

import sepviewer as sv

PENALTY, CONTRAST = 0.1, 0.05  # the scale that SPORCO's default step sizes are made for
SIDE = 128


def field(name):
    """The green channel, inside the field of view."""
    return np.asarray(read(name))[0, 1, 0, 112:472, 102:462].astype(np.float32)


def high_passed(image):
    detail = image - ndimage.gaussian_filter(image, 3.5)
    return detail * (CONTRAST / detail.std())


def crop(image, rng):
    y, x = rng.integers(len(image) - SIDE, size=2)
    return image[y : y + SIDE, x : x + SIDE]


def objective(filters, crops):
    options = ConvBPDN.Options({"MaxMainIter": 200, "RelStopTol": 1e-3, "AuxVarObj": True})
    solver = ConvBPDN(np.moveaxis(filters, 0, -1), np.dstack(crops), PENALTY, options, dimK=1)
    solver.solve()
    values = solver.getitstat().ObjFun
    assert abs(values[-1] / values[-10] - 1) < 0.002, "the scoring has not converged"
    return values[-1] / (np.sum(np.square(crops)) / 2)


def by_sporco(images, seconds, rng):
    start = rng.standard_normal((21, 21, 121), np.float32)
    options = OnlineConvBPDNDictLearn.Options({"ZeroMean": True, "CBPDN": {"MaxMainIter": 50}})
    learner = OnlineConvBPDNDictLearn(start, PENALTY, options)
    images, began = list(map(high_passed, images)), time.perf_counter()
    while (spent := time.perf_counter() - began) < seconds:
        learner.solve(crop(images[rng.integers(len(images))], rng))
    return spent, np.moveaxis(learner.getdict().squeeze(), -1, 0), learner.j


def beside_sporco(seconds):
    rng = np.random.default_rng(0)
    seen = [field(f"drive/training/images/{n}_training.tif") for n in range(21, 31)]
    unseen = [crop(high_passed(field(f"drive/test/images/0{n}_test.tif")), rng) for n in (1, 2, 3)]
    header("Learner", "Steps", "Time", "Objective on unseen images")
    theirs, filters, steps = by_sporco(seen, seconds, rng)
    goal = objective(filters, unseen)
    row("SPORCO", steps, f"{theirs:.0f} s", f"{goal:.4f}")
    sv.learn_bank(seen, 4, 5, steps=1)  # loads the kernels
    for steps in (20, 50, 100, 200):
        ours, bank = timed(partial(sv.learn_bank, seen, steps=steps, threads=1))
        reached = objective(bank.filters, unseen)
        sooner = f" ({theirs / ours:.0f}× sooner)" if reached <= goal else ""
        row("sepviewer", steps, f"{ours:.1f} s{sooner}", f"{reached:.4f}")


def defaults():
    header("Bank", "Images", "Time, all cores", "Peak memory so far")
    retinas = [read(f"drive/training/images/{n}_training.tif") for n in range(21, 41)]
    stack = np.asarray(read("diadem/OP_1.tif"))[0, 0]
    for name, images in (("20 retinas", retinas), ("OP_1, taken as isotropic", [stack])):
        seconds, bank = timed(partial(sv.learn_bank, images))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        row("×".join(map(str, bank.shape)), name, f"{seconds:.1f} s", f"{peak:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=180, help="SPORCO's time")
    seconds = parser.parse_args().seconds
    defaults()
    sporco.fft.pyfftw_threads = 1
    threadpool_limits(1)
    beside_sporco(seconds)
