"""Count and measure the objects and networks of masks."""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sepviewer as sv
from sepviewer.cli import common
from sepviewer.data.errors import SepviewerError

if TYPE_CHECKING:
    from sepviewer.data.measuring import MeasureSettings
    from sepviewer.data.project import ProjectRecord

_SWITCHES = {
    "fill_holes": "fill the holes in objects",
    "split": "split touching objects at their necks",
    "drop_border": "leave out objects that touch the border",
    "cells": "measure the regions that the class encloses, as cells within membranes",
}
_EXPORTS = {
    "labels": "save each voxel's object number as an image",
    "rois": "save outlines as a .zip for ImageJ",
    "swc": "save the first time point's centrelines",
    "sholl": "save its Sholl counts as a .csv or .xlsx",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("masks", type=Path, nargs="+", metavar="MASK", help="a file, or a folder")
    parser.add_argument(
        "--images",
        "--image",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="for each mask: intensities",
    )
    parser.add_argument(
        "--within", type=Path, metavar="FILE", help="a mask of the region to measure"
    )
    parser.add_argument("--classes", nargs="+", metavar="CLASS", help="numbers or names")
    common.add_output(parser, "TABLE", "an .xlsx, or a .csv for each of three tables", False)
    for name, meaning in _EXPORTS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=meaning)
    parser.add_argument("--centre", type=common.numbers, metavar="[Z,]Y,X", help="for --sholl")
    parser.add_argument(
        "--project", type=Path, help="take the clean-up and object classes from this"
    )
    add_settings(parser)
    common.add_image_options(parser)
    common.add_threads(parser)
    common.add_memory(parser)


def add_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("measuring, in µm or, if uncalibrated, in pixels")
    group.add_argument("--smallest", type=float, metavar="SIZE", help="the least area or volume")
    for name, meaning in _SWITCHES.items():
        group.add_argument(
            f"--{name.replace('_', '-')}", action="store_const", const=True, help=meaning
        )
    group.add_argument("--shortest-spur", type=float, metavar="LENGTH", help="prune shorter ones")
    group.add_argument(
        "--no-networks", dest="networks", action="store_const", const=False, help="trace nothing"
    )
    group.add_argument(
        "--sorter", type=Path, help="object classes: a sorter, a project or a folder"
    )


def given_settings(options: argparse.Namespace) -> dict[str, Any]:
    names = ("smallest", "shortest_spur", "networks", *_SWITCHES)
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def settings_of(
    options: argparse.Namespace, project: "ProjectRecord | None"
) -> "tuple[MeasureSettings, sv.Sorter | None]":
    """The options, over what the project says."""
    from sepviewer.data.measuring import MeasureSettings

    settings, sorter = MeasureSettings(), options.sorter and sv.load_sorter(options.sorter)
    if project:
        settings, examples = project.measuring, project.all_examples
        sorter = sorter or (sv.Sorter(examples) if examples.can_sort else None)
    return dataclasses.replace(settings, **given_settings(options)), sorter


def run(options: argparse.Namespace) -> common.Report:
    from sepviewer.io.projects import read_project
    from sepviewer.workflows.batch_files import mask_paths
    from sepviewer.workflows.ledger import Ledger

    masks = mask_paths(options.masks)
    images = mask_paths(options.images) if options.images else [None] * len(masks)
    _check(options, masks, images)
    settings, sorter = settings_of(options, options.project and read_project(options.project))
    within = options.within and sv.read_image(options.within)
    summary, lines, notes, errors = [], list[str](), list[str](), []
    with (
        common.progress_bar("Measuring") as progress,
        Ledger(Path(options.output or "").parent) as ledger,
    ):
        for index, (path, image_path) in enumerate(zip(masks, images, strict=True)):
            try:
                mask = common.open_image(path, options)
                count = mask.series_count
                for series in range(count):
                    ends = ((index + end / count) / len(masks) for end in (series, series + 1))
                    mask = common.open_image(path, options, series) if series else mask
                    found = sv.measure(
                        mask,
                        image_path and common.open_image(image_path, options, series),
                        options.classes,
                        within=within,
                        sorter=sorter,
                        threads=options.threads,
                        memory=options.memory,
                        progress=progress.part(*ends),
                        **vars(settings),
                    )
                    tables = found.tidy(path, series)
                    ledger.add(tables if options.output else {})
                    rows = json.loads(tables["summary"].to_json(orient="records"))
                    summary += rows
                    lines += map(_sentence, rows)
                    notes += found.notes
                    lines += _export(found, options, count)
            except SepviewerError as error:
                errors.append(str(error))
        saved = ledger.save(options.output) if ledger.names else []
    lines += [*notes, *(f"Saved {file}" for file in saved)]
    return common.Report(
        {"summary": summary, "notes": notes, "tables": saved, "errors": errors}, lines, errors
    )


def _check(options: argparse.Namespace, masks: list[Path], images: list[Any]) -> None:
    from sepviewer.io.projects import is_project
    from sepviewer.io.tables import table_files
    from sepviewer.workflows.measurement import TABLES

    if len(images) != len(masks):
        raise SepviewerError(f"There are {len(masks)} masks, but {len(images)} images.")
    if options.project and not is_project(options.project):
        raise SepviewerError(f"{options.project} is not named as a project.")
    exports = [path for name in _EXPORTS if (path := getattr(options, name))]
    if exports and len(masks) > 1:
        raise SepviewerError(f"{exports[0]} can hold only one mask's objects; give one mask.")
    for target in (*exports, *(table_files(options.output, TABLES) if options.output else ())):
        common.check_target(target, options.overwrite, [*masks, *images, options.within])


def _export(found: "sv.Measurement", options: argparse.Namespace, series: int) -> list[str]:
    from sepviewer.io.tables import write_table

    writers = {
        "labels": lambda path: sv.write_image(path, found.labels),
        "rois": found.save_rois,
        "swc": found.save_swc,
        "sholl": lambda path: write_table(path, "sholl", found.sholl(options.centre)),
    }
    chosen = {name: path for name in writers if (path := getattr(options, name))}
    if chosen and series > 1:
        raise SepviewerError(f"{found.image.name} has {series} series, and an export holds one.")
    for name, path in chosen.items():
        writers[name](path)
    return [f"Saved {path}" for path in chosen.values()]


def _sentence(row: dict[str, Any]) -> str:
    from sepviewer.data.measuring import spelled

    place = [
        row["file"],
        *(f"{n.replace('_', ' ')} {row[n]}" for n in ("series", "time_point") if row[n]),
    ]
    parts = [f"count {row['count']}"]
    for name, value in row.items():
        kind, _, unit = name.partition("_")
        if kind in ("area", "volume", "length"):
            parts.append(f"{kind} {value:.6g} {spelled(unit)}")
        elif name == "branch_points" or (kind == "count" and unit):
            parts.append(f"{unit if kind == 'count' else 'branch points'} {value}")
    return f"{', '.join(place)}, {row['class']}: {', '.join(parts)}"
