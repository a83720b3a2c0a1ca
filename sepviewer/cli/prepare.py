"""Compile every kernel for this computer now, so that no first use waits for it."""

import argparse
import time

from sepviewer.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing: this command has no options of its own."""


def run(options: argparse.Namespace) -> common.Report:
    from sepviewer import precompile

    start, counts = time.perf_counter(), [0]
    with common.progress_bar("Preparing") as progress:

        def compiled(count: int) -> None:
            counts.append(count + 1)
            progress(min(1, count / precompile.KERNELS_IN_ALL))

        with precompile.watching_compiler(compiled):
            precompile.warm_the_rest(progress)
    seconds = time.perf_counter() - start
    done = f"Compiled {counts[-1]} functions in {seconds:.0f} s." if counts[-1] else "All is ready."
    return common.Report({"compiled": counts[-1], "seconds": seconds}, [done])
