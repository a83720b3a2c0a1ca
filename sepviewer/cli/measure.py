"""Count and measure the objects and networks of masks."""

import argparse
import dataclasses
import itertools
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
        help="files or folders, for intensities; each mask finds its own",
    )
    parser.add_argument(
        "--within", type=Path, metavar="FILE", help="a mask of the region to measure"
    )
    parser.add_argument("--classes", nargs="+", metavar="CLASS", help="numbers or names")
    common.add_mask_options(parser)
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
    options: argparse.Namespace, project: ProjectRecord | None
) -> tuple[MeasureSettings, sv.Sorter | None]:
    """Return the options, over what the project says."""
    from sepviewer.data.measuring import MeasureSettings

    settings, sorter = MeasureSettings(), options.sorter and sv.load_sorter(options.sorter)
    if project:
        settings, examples = project.measuring, project.all_examples
        sorter = sorter or (sv.Sorter(examples) if examples.can_sort else None)
    return dataclasses.replace(settings, **given_settings(options)), sorter


def run(options: argparse.Namespace) -> common.Report:
    from sepviewer.batch.pairing import Pair, pair_files
    from sepviewer.batch.paths import mask_paths
    from sepviewer.batch.table_spool import TableSpool
    from sepviewer.io.projects import read_project

    if options.images:
        pairs = pair_files(options.masks, options.images, options.in_order, options.channel_files)
    else:
        pairs = [Pair(mask, mask) for mask in mask_paths(options.masks)]
    _check(options, [pair.mask for pair in pairs], mask_paths(options.images or ()))
    common.announce_groups(pairs)
    settings, sorter = settings_of(options, options.project and read_project(options.project))
    within = options.within and sv.read_image(options.within)
    summary, lines, errors = [], list[str](), list[str]()
    with (
        common.progress_bar("Measuring") as progress,
        TableSpool(Path(options.output or "").parent) as spool,
    ):
        meanings, notes = _meanings(options, [pair.mask for pair in pairs], errors, progress)
        places = [(pair, series) for pair in pairs for series in range(len(meanings[pair.mask]))]
        for index, (pair, series) in enumerate(places):
            path, own = pair.mask, series if pair.series is None else pair.series
            try:
                measurement = sv.measure(
                    common.open_image(path, options, series),
                    common.open_image(pair.files, options, own) if pair.files else None,
                    options.classes,
                    within=within,
                    mask_kind=meanings[path][series],
                    sorter=sorter,
                    threads=options.threads,
                    memory=options.memory,
                    progress=progress.part(index / len(places), (index + 1) / len(places)),
                    **vars(settings),
                )
                exported = _export(measurement, options, len(meanings[path]))
            except SepviewerError as error:
                errors.append(str(error))
                continue
            tables = measurement.tidy(path, series)
            spool.add(tables if options.output else {})
            rows = json.loads(tables["summary"].to_json(orient="records"))
            summary += rows
            lines += [*map(_sentence, rows), *exported]
            notes += measurement.notes
        saved = spool.save(options.output) if spool.names else []
    lines += [*notes, *(f"Saved {file}" for file in saved)]
    return common.Report(
        {"summary": summary, "notes": notes, "tables": saved, "errors": errors}, lines, errors
    )


def _meanings(
    options: argparse.Namespace, masks: list[Path], errors: list[str], progress: sv.Progress
) -> tuple[dict[Path, list[Any]], list[str]]:
    """Return what each series of each mask means, decided for all together. A bad file has none."""
    from sepviewer.execution.budget import Budget
    from sepviewer.images.label_source import LabelSource, meanings_of
    from sepviewer.measuring.measure import kind_of

    surveys: dict[Path, list[Any]] = {path: [] for path in masks}
    budget = Budget(options.threads, options.memory)
    for path in surveys:
        try:
            first = sv.read_image(path, axes=options.axes, lazy=True)
            others = (common.open_image(path, options, n) for n in range(1, first.series_count))
            sources = (LabelSource(own, own, "mask") for own in itertools.chain([first], others))
            surveys[path] = [source.survey(budget, progress) for source in sources]
        except SepviewerError as error:
            errors.append(str(error))
    every = [survey for own in surveys.values() for survey in own]
    meanings, notes = meanings_of(every, options.mask_kind or kind_of(options.classes))
    each = iter(meanings)
    return {path: [next(each) for _ in own] for path, own in surveys.items()}, list(notes)


def _check(options: argparse.Namespace, masks: list[Path], images: list[Any]) -> None:
    from sepviewer.io.projects import is_project
    from sepviewer.io.tables import table_files
    from sepviewer.measuring.result import TABLES

    if options.project and not is_project(options.project):
        raise SepviewerError(f"{options.project} is not named as a project.")
    exports = [path for name in _EXPORTS if (path := getattr(options, name))]
    if exports and len(masks) > 1:
        raise SepviewerError(f"{exports[0]} can hold only one mask's objects; give one mask.")
    for target in (*exports, *(table_files(options.output, TABLES) if options.output else ())):
        common.check_target(target, options.overwrite, [*masks, *images, options.within])


def _export(measurement: sv.Measurement, options: argparse.Namespace, series: int) -> list[str]:
    from sepviewer.io.tables import write_table

    writers = {
        "labels": lambda path: sv.write_image(path, measurement.labels),
        "rois": measurement.save_rois,
        "swc": measurement.save_swc,
        "sholl": lambda path: write_table(path, "sholl", measurement.sholl(options.centre)),
    }
    chosen = {name: path for name in writers if (path := getattr(options, name))}
    if chosen and series > 1:
        raise SepviewerError(
            f"{measurement.image.name} has {series} series, and an export holds one."
        )
    for name, path in chosen.items():
        writers[name](path)
    return [f"Saved {path}" for path in chosen.values()]


def _sentence(row: dict[str, Any]) -> str:
    from sepviewer.data.measuring import format_unit

    place = [
        row["file"],
        *(f"{n.replace('_', ' ')} {row[n]}" for n in ("series", "time_point") if row[n]),
    ]
    parts = [f"count {row['count']}"]
    for name, value in row.items():
        kind, _, unit = name.partition("_")
        if kind in ("area", "volume", "length"):
            parts.append(f"{kind} {value:.6g} {format_unit(unit)}")
        elif name == "branch_points" or (kind == "count" and unit):
            parts.append(f"{unit if kind == 'count' else 'branch points'} {value}")
    return f"{', '.join(place)}, {row['class']}: {', '.join(parts)}"
