"""Segment images with a model, into a folder of calibrated results."""

import argparse
import dataclasses
from pathlib import Path

from sepviewer.cli import batch_options, common, measure
from sepviewer.data.errors import SepviewerError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    batch_options.add_arguments(parser)
    parser.add_argument(
        "--probabilities", action="store_true", help="write a channel per class, not class numbers"
    )
    parser.add_argument("--dtype", help="of probabilities: float32 (default), uint8 or uint16")
    parser.add_argument(
        "--measure", action="store_true", help="also measure each result, as MODEL's project does"
    )
    parser.add_argument("--table", help="the measurements' format: xlsx (default) or csv")
    measure.add_settings(parser)
    common.add_channel_files(parser)
    common.add_model_options(parser)
    common.add_device(parser)


def run(options: argparse.Namespace) -> common.Report:
    from sepviewer.batch.series import BatchSettings
    from sepviewer.io.projects import is_project, read_project
    from sepviewer.project import ProjectEdits

    project = read_project(options.model) if is_project(options.model) else None
    model = common.open_model(options, project.model if project else None)
    if not options.measure and (options.sorter or measure.given_settings(options)):
        raise SepviewerError("The options for measuring need --measure.")
    chosen, sorter = measure.settings_of(options, project) if options.measure else (None, None)
    choices = {**vars(options), "measure": chosen, "sorter": sorter and sorter.record}
    choices["edits"] = project and ProjectEdits.stored(project.images, chosen or project.measuring)
    settings = common.given(argparse.Namespace(**choices), BatchSettings)
    device = (options.device or "auto") if options.scheduler else model.device(options.device)
    report = batch_options.run(model, settings, options, "Segmenting")
    return dataclasses.replace(report, data={**report.data, "device": device})
