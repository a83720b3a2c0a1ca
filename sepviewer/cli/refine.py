"""Improve a model by tuning separable layers on strokes or masks. Needs the torch extra."""

import argparse
from pathlib import Path

import sepviewer as sv
from sepviewer.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    common.add_labels(parser)
    common.add_output(parser, "MODEL", "where to save the better of the two models", required=True)
    parser.add_argument(
        "--seconds", type=float, default=60, help="default: 60; Ctrl+C stops sooner"
    )
    parser.add_argument("--steps", type=int, help="in place of a time; with a seed, repeats a run")
    parser.add_argument("--seed", type=int, default=0)
    common.add_ignore_channel_names(parser)
    common.add_image_options(parser)
    common.add_device(parser)
    common.add_threads(parser)


def run(options: argparse.Namespace) -> common.Report:
    from sepviewer.images.labels import labels_as_strokes
    from sepviewer.refining.refine import iter_checkpoints
    from sepviewer.segmentation.model import check_model_name

    check_model_name(options.output)
    model, last = sv.load_model(options.model), None
    images, labels = common.open_labelled(options, options.model, model=model.record)
    model = model.without_channel_names() if options.ignore_channel_names else model
    strokes, notes = labels_as_strokes(
        images, *map(labels.get, ("strokes", "masks", "within", "mask_kind"))
    )
    chosen = {name: getattr(options, name) for name in ("steps", "seed", "device", "threads")}
    try:
        with common.progress_bar("Refining") as progress:
            rounds = iter_checkpoints(
                model, images, strokes, options.seconds, progress=progress, **chosen
            )
            while following := next(rounds, None):
                last = following
    except KeyboardInterrupt:
        if last is None:
            raise
    assert last
    last.best.save(options.output)
    names = ("improved", "first_error", "best_error", "seconds", "steps", "device")
    verdict = (
        f"its error on held-out labels fell from {last.first_error:.2%} to {last.best_error:.2%}"
        if last.improved
        else "the model as it was, since refining did no better on held-out labels"
    )
    data = {
        "output": options.output,
        "notes": notes,
        **{name: getattr(last, name) for name in names},
    }
    return common.Report(
        data, [*notes, f"Saved {options.output}, after {last.steps} steps: {verdict}"]
    )
