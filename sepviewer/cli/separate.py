"""Approximate a filter bank by a few separable filters."""

import argparse
import time
from pathlib import Path

import sepviewer as sv
from sepviewer.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bank", type=Path, metavar="BANK", help=common.BANK_HELP)
    common.add_output(parser, "FILE.npz", "where to save the separable bank", required=False)
    common.add_bank_options(parser)


def run(options: argparse.Namespace) -> common.Report:
    from sepviewer.banks.separation import SeparateSettings

    common.check_output(options, options.bank)
    bank = common.open_bank(options)
    start = time.perf_counter()
    with common.progress_bar("Separating") as progress:
        separable = sv.separate(
            bank, **vars(common.given(options, SeparateSettings)), progress=progress
        )
    seconds = time.perf_counter() - start
    size = "×".join(map(str, separable.size))
    deep = isinstance(separable, sv.DeepBank)
    layers = f"{len(separable.layers)} layers, the first with " if deep else ""
    lines = [
        f"{layers}{separable.shape[0]} filters of {size} at rank {separable.rank}: "
        f"error {separable.error:.4f}, {separable.zeros:.0%} of the taps zero"
    ]
    if options.output:
        sv.write_bank(options.output, separable)
        lines.append(f"Saved {options.output}")
    data = {"filters": separable.shape[0], "size": separable.size, "rank": separable.rank}
    results = {
        "error": separable.error,
        "zeros": separable.zeros,
        "seconds": seconds,
        "output": options.output,
    }
    return common.Report({**data, "sparsity": options.sparsity, **results}, lines)
