"""Learn object classes from a folder of images for each, and sort images of single objects."""

import argparse
from pathlib import Path
from typing import Any

import sepviewer as sv
from sepviewer.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "examples",
        type=Path,
        metavar="EXAMPLES",
        help="a folder with a folder of images for each class; or a sorter, or a project",
    )
    parser.add_argument(
        "images",
        type=Path,
        nargs="*",
        metavar="IMAGE",
        help="one object to sort, or a folder of them; for a mask, use measure --sorter",
    )
    common.add_output(parser, "FILE", "a .svsorter or, with images, a .csv or .xlsx", False)
    parser.add_argument("--sparsity", type=float, help="the share of a code that is kept: 0.1")


def run(options: argparse.Namespace) -> common.Report:
    common.check_output(options, options.examples, *options.images)
    with common.progress_bar("Learning") as progress:
        sorter = sv.load_sorter(options.examples, options.sparsity, progress)
    data, lines = (_sort if options.images else _describe)(sorter, options)
    saved = [f"Saved {options.output}"] * bool(options.output)
    return common.Report({**data, "output": options.output}, lines + saved)


def _describe(sorter: sv.Sorter, options: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    with common.progress_bar("Checking") as progress:
        confusion = sorter.confusion(progress=progress)
    if options.output:
        sorter.save(options.output)
    names = [entry.name for entry in sorter.classes]
    lines = [
        f"{name}: {row[own]} of {row.sum()} held-out examples right"
        if row.any()
        else f"{name}: one example"
        for own, (name, row) in enumerate(zip(names, confusion, strict=True))
    ]
    accuracy = float(confusion.trace() / confusion.sum()) if confusion.any() else None
    return {"classes": names, "confusion": confusion.tolist(), "accuracy": accuracy}, lines


def _sort(sorter: sv.Sorter, options: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    from sepviewer.batch.paths import mask_paths
    from sepviewer.io.tables import write_table
    from sepviewer.object_classes.files import sort_pictures

    with common.progress_bar("Sorting") as progress:
        table = sort_pictures(sorter, mask_paths(options.images), progress)
    if options.output:
        write_table(options.output, "objects", table)
    lines = [f"{file}: {name} (certainty {sure:.2f})" for file, name, sure in table.to_numpy()]
    return {"objects": table.to_dict("records")}, lines
