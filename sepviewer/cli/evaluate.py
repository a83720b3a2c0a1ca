"""Score a model against truth masks."""

import argparse
import sys
from pathlib import Path

import sepviewer as sv
from sepviewer.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE")
    parser.add_argument(
        "--masks",
        "--truth",
        type=Path,
        nargs="+",
        metavar="FILE",
        required=True,
        help="a full mask for each image: 0 is background",
    )
    parser.add_argument(
        "--within", type=Path, nargs="+", metavar="FILE", help="each mask's field of view"
    )
    common.add_mask_options(parser)
    parser.set_defaults(output=None)
    common.add_model_options(parser)
    common.add_image_options(parser)
    common.add_threads(parser)


def run(options: argparse.Namespace) -> common.Report:
    model = common.open_model(options)
    images, labels = common.open_labelled(options, model=model.record)
    with common.progress_bar("Scoring") as progress:
        quality = sv.evaluate(model, images, **labels, threads=options.threads, progress=progress)
    lines = [
        *quality.notes,
        f"AUC {quality.auc:.4f}, F {quality.f:.4f} (best at any threshold {quality.best_f:.4f})",
        f"Variation of information {quality.variation_of_information:.4f} bits, "
        f"Rand index {quality.rand_index:.4f}, on {quality.pixels:,} pixels",
    ]
    if options.json and quality.notes:  # beside the figures, which are all numbers
        print(*quality.notes, file=sys.stderr)
    return common.Report(quality.figures(), lines)
