"""`separate` beside TensorLy's parafac with its defaults, and the methods beside each other."""

import time
from functools import partial

import numpy as np
import tensorly
from common import data_folder, fastest, header, read, row, timed
from tensorly.decomposition import parafac
from threadpoolctl import threadpool_limits

import sepviewer as sv
from sepviewer.banks.separation import SeparateSettings, iterate


def banks():
    folder = data_folder() / "banks"
    retinas = [read(f"drive/training/images/{n}_training.tif") for n in range(21, 41)]
    stack = np.asarray(read("diadem/OP_1.tif"))[0, 0]
    return {
        "SPORCO 216×12×12": (sv.read_bank(folder / "sporco_convdict.npz", "G:12x12x216"), 25),
        "Leung–Malik 48×49×49": (sv.read_bank(folder / "leung_malik.txt"), 25),
        "Learned 121×21×21": (sv.learn_bank(retinas), 25),
        "Learned 49×13³": (sv.learn_bank([stack]), 16),
    }


def seconds_to(goal, bank, rank, seed):
    start = time.perf_counter()
    for solver in iterate(bank, SeparateSettings(rank, seed=seed)):
        if solver.error <= goal:
            solver.separation()
            return time.perf_counter() - start
    return np.inf


if __name__ == "__main__":
    cases = banks()
    threadpool_limits(1)
    header("Bank", "Rank", "TensorLy", "To its error", "Whole `separate`")
    for name, (bank, rank) in cases.items():
        tensor = np.array(bank.filters, np.float32)
        peer, ours = (
            partial(parafac, tensor, rank, random_state=0),
            partial(sv.separate, bank, rank),
        )
        goal = np.linalg.norm(tensorly.cp_to_tensor(peer()) - tensor) / np.linalg.norm(tensor)
        theirs, whole = fastest(peer, ours)
        each = [min(seconds_to(goal, bank, rank, seed) for _ in range(5)) for seed in range(5)]
        row(
            name,
            rank,
            f"{goal:.4f} in {1e3 * theirs:.0f} ms",
            f"{1e3 * np.median(each):.1f} ms ({theirs / np.median(each):.0f}×)",
            f"{ours().error:.4f} in {1e3 * whole:.1f} ms ({theirs / whole:.0f}×)",
        )

    methods = {
        "ALS": {},
        "ALS, tolerance 1e-5": {"tolerance": 1e-5},
        "Gradient": {"method": "gradient"},
        "SEP-COMB": {"method": "sep-comb"},
        "ALS, sparsity 0.5": {"sparsity": 0.5},
    }
    header("Method", *cases)
    for method, settings in methods.items():
        results = (timed(partial(sv.separate, *case, **settings)) for case in cases.values())
        row(method, *(f"{found.error:.3f} in {1e3 * took:.0f} ms" for took, found in results))
