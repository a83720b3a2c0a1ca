"""Learn a filter bank from images."""

import argparse
import time
from pathlib import Path

import sepviewer as sv
from sepviewer.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE")
    common.add_output(parser, "BANK", "where to save it: .npz, .npy, .mat, .tif or .txt", True)
    parser.add_argument("--count", type=int, help="filters; default: 121 in 2D, 49 in 3D")
    parser.add_argument(
        "--size", type=_size, metavar="X|[Z,]Y,X", help="taps; default: 21 in 2D, 13 in 3D"
    )
    parser.add_argument("--method", help="non-sep (default) or sep-direct")
    parser.add_argument("--channel", type=int, help="from 0; default: the clearest")
    parser.add_argument(
        "--region", type=_region, metavar="[Z0:Z1,]Y0:Y1,X0:X1", help="learn from this part only"
    )
    parser.add_argument("--penalty", type=float, help="the sparsity weight, relative to the data")
    parser.add_argument("--steps", type=int, help="default: 200")
    parser.add_argument("--seed", type=int)
    common.add_image_options(parser)
    common.add_threads(parser)


def run(options: argparse.Namespace) -> common.Report:
    from sepviewer.banks.learning import LearnSettings
    from sepviewer.io.banks.files import WRITTEN
    from sepviewer.io.files import check_suffix

    settings = common.given(options, LearnSettings)
    common.check_output(options, *options.images)
    check_suffix(options.output, WRITTEN)
    images = [common.open_image(path, options) for path in options.images]
    start = time.perf_counter()
    with common.progress_bar("Learning") as progress:
        bank = sv.learn_bank(images, **vars(settings), threads=options.threads, progress=progress)
    seconds = time.perf_counter() - start
    # Only .npz can hold a bank's separable form; elsewhere its filters are written out.
    separable = options.output.suffix.lower() == ".npz"
    sv.write_bank(options.output, bank if separable else sv.FilterBank(bank.filters))
    count, size = bank.shape[0], "×".join(map(str, bank.size))
    return common.Report(
        {"output": options.output, "filters": count, "size": bank.size, "seconds": seconds},
        [f"Saved {options.output}: {count} filters of {size}, learned in {seconds:.1f} s"],
    )


def _size(text: str) -> int | tuple[int, ...]:
    try:
        sizes = tuple(map(int, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 21 or 5,13,13") from None
    return sizes if len(sizes) > 1 else sizes[0]


def _region(text: str) -> tuple[slice, ...]:
    try:
        pairs = [part.split(":") for part in text.split(",")]
        return tuple(slice(*(int(end) if end else None for end in (a, b))) for a, b in pairs)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 100:400,0:300") from None
