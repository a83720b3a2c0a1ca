"""Describe an image, a model or a bank."""

import argparse
from pathlib import Path

from sepviewer.cli.common import Report, add_image_options, corrections


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    parser.add_argument("--series", type=int, default=0, help="which image of a file, from 0")
    add_image_options(parser)


def run(options: argparse.Namespace) -> Report:
    from sepviewer.images.channel_groups import AUTO, describe_groups, group_files
    from sepviewer.info import describe_file

    descriptions = [
        describe_file(path, options.series, **corrections(options)) for path in options.files
    ]
    lines = [line for entry in descriptions for line in entry.lines()]
    lines += describe_groups(group_files(options.files, AUTO), (), len(descriptions))
    return Report(
        descriptions[0].facts
        if len(descriptions) == 1
        else [entry.facts for entry in descriptions],
        lines,
    )
