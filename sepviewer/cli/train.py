"""Train a model from images with strokes or masks."""

import argparse
import dataclasses
import time
from pathlib import Path

from sepviewer.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_labels(parser)
    common.add_output(parser, "MODEL", "where to save the model", required=True)
    parser.add_argument("--background", type=int, metavar="CLASS", help="default: the lowest")
    parser.add_argument(
        "--channels", type=int, nargs="+", metavar="N", help="from 0; default: those that help"
    )
    parser.add_argument(
        "--structure-size", type=float, metavar="WIDTH", help="in µm, or pixels if uncalibrated"
    )
    parser.add_argument("--dimensions", type=int, help="2 for features slice by slice, or 3")
    parser.add_argument(
        "--same-scale", action="store_true", help="brightness is the signal: never rescale"
    )
    parser.add_argument(
        "--directional", action="store_true", help="let classes depend on their direction"
    )
    parser.add_argument(
        "--features",
        help="full (default), combined, invariants, separable, reconstructed, dense or oof",
    )
    parser.add_argument(
        "--denoise", action="store_true", help="denoise each image first, now and when predicting"
    )
    parser.add_argument("--head", help="network (default), forest or logistic")
    parser.add_argument("--bank", type=Path, help=common.BANK_HELP)
    common.add_ignore_channel_names(parser)
    common.add_bank_options(parser)
    common.add_image_options(parser)
    common.add_threads(parser)


def run(options: argparse.Namespace) -> common.Report:
    from sepviewer.banks.separation import SeparateSettings
    from sepviewer.segmentation.settings import TrainSettings
    from sepviewer.segmentation.training import train_with

    images, labels = common.open_labelled(options, options.bank)
    bank = options.bank and common.open_bank(options)
    choices = {**vars(options), "bank": bank, "separation": common.given(options, SeparateSettings)}
    settings = common.given(argparse.Namespace(**choices), TrainSettings)
    start = time.perf_counter()
    with common.progress_bar("Training") as progress:
        model = train_with(
            settings,
            images,
            **labels,
            threads=options.threads,
            progress=progress,
        )
    seconds = time.perf_counter() - start
    model.save(options.output)
    notes = [f"{image.name}: {note}" for image in images for note in image.notes]
    notes += model.notes
    classes = [dataclasses.asdict(entry) for entry in model.classes]
    effort = f"trained on {len(images)} image{'s' * (len(images) > 1)} in {seconds:.1f} s"
    return common.Report(
        {"output": options.output, "classes": classes, "seconds": seconds, "notes": notes},
        [*notes, f"Saved {options.output}: {len(classes)} classes, {effort}"],
    )
