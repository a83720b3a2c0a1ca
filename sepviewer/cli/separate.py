"""Approximate a filter bank by a few separable filters."""

import argparse
import time
from pathlib import Path

import sepviewer as sv
from sepviewer.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bank", type=Path, metavar="BANK")
    common.add_output(parser, "FILE.npz", "where to save the separable bank", required=False)
    common.add_bank_options(parser)


def run(options: argparse.Namespace) -> common.Report:
    common.check_output(options, options.bank)
    bank = sv.read_bank(options.bank, options.key, options.filter_axis)
    start = time.perf_counter()
    with common.progress_bar("Separating") as progress:
        found = sv.separate(bank, **vars(common.separate_settings(options)), progress=progress)
    seconds = time.perf_counter() - start
    lines = [f"{len(found.weights)} filters at rank {found.rank}: error {found.error:.4f}"]
    if options.output:
        found.save(options.output)
        lines.append(f"Saved {options.output}")
    data = {"filters": len(found.weights), "size": found.size, "rank": found.rank}
    results = {"error": found.error, "seconds": seconds, "output": options.output}
    return common.Report({**data, "sparsity": options.sparsity, **results}, lines)
