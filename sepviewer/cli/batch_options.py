"""What the commands that turn many images into a folder of results share."""

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING

import sepviewer as sv
from sepviewer.cli import common
from sepviewer.data.errors import ChannelNamesError, VoxelSizeError

if TYPE_CHECKING:
    from sepviewer.batch.series import BatchSettings

_REMEDIES: dict[type, str] = {
    VoxelSizeError: " (--ignore-voxel-size)",
    ChannelNamesError: " (--ignore-channel-names)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images", type=Path, nargs="+", metavar="IMAGE", help="a file, or a folder of them"
    )
    common.add_output(parser, "FOLDER", "where the results go", required=True)
    parser.add_argument("--format", help="tif (default), ome.tif, ome.zarr, h5 or png")
    parser.add_argument("--slices", action="store_true", help="take each folder as one stack")
    common.add_image_options(parser)
    common.add_threads(parser)
    common.add_memory(parser)
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on this dask cluster, as in tcp://head:8786"
    )


def run(
    action: sv.Model | sv.Denoise,
    settings: BatchSettings,
    options: argparse.Namespace,
    label: str,
) -> common.Report:
    from sepviewer.batch.run import run_batch

    start = time.perf_counter()
    with common.progress_bar(label) as progress:
        outcomes = list(
            run_batch(action, options.images, options.output, settings, progress, common.announce)
        )
    results, lines, errors = list[dict[str, object]](), [], []
    for outcome in outcomes:
        if outcome.error is None:
            results.append(
                {"image": outcome.image, "output": outcome.output, "notes": outcome.notes}
            )
            verb = "Already done:" if outcome.resumed else "Saved"
            lines += [f"{verb} {outcome.output}", *(f"  {note}" for note in outcome.notes)]
        else:
            errors.append(f"{outcome.error}{_REMEDIES.get(type(outcome.error), '')}")
            results.append({"image": outcome.image, "error": errors[-1]})
    return common.Report(
        {"results": results, "seconds": time.perf_counter() - start}, lines, errors
    )
