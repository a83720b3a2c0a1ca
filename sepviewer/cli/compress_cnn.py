"""Replace a network's convolutions by separable ones. Needs the torch extra."""

import argparse
from pathlib import Path

from sepviewer.cli import common
from sepviewer.data.errors import SepviewerError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("weights", type=Path, metavar="WEIGHTS", help=".safetensors, .pt or .pth")
    size = parser.add_mutually_exclusive_group(required=True)
    size.add_argument(
        "--rank", nargs="+", metavar="[LAYER=]N", help="separable filters for each input map"
    )
    size.add_argument("--error", type=float, help="the relative error allowed, such as 0.2")
    common.add_output(parser, "WEIGHTS", "where to save; without it, only report", required=False)
    parser.add_argument(
        "--dense", action="store_true", help="save whole kernels, which the network loads unchanged"
    )


def run(options: argparse.Namespace) -> common.Report:
    from sepviewer.banks.cnn_compression import separate_weights
    from sepviewer.io.banks import torch_weights
    from sepviewer.io.files import check_suffix

    common.check_output(options, options.weights)
    if options.output:
        check_suffix(options.output, torch_weights.SUFFIXES)
    rank, tensors = (
        options.rank and _ranks(options.rank),
        torch_weights.read_weights(options.weights),
    )
    with common.progress_bar("Separating") as progress:
        new, separated = separate_weights(tensors, rank, options.error, options.dense, progress)
    if options.output:
        torch_weights.write_weights(options.output, new)
    layers = {
        name: {"rank": own.rank, "error": own.error, "cost": own.cost}
        for name, own in separated.items()
    }
    lines = [
        f"{name}: rank {own.rank}, error {own.error:.3f}, {own.cost:.0%} of the multiplications"
        for name, own in separated.items()
    ] or ["At that error no layer gets cheaper."]
    lines += [f"Saved {options.output}"] * bool(options.output)
    return common.Report({"layers": layers, "output": options.output}, lines)


def _ranks(words: list[str]) -> int | dict[str, int]:
    try:
        if len(words) == 1 and "=" not in words[0]:
            return int(words[0])
        return {name: int(rank) for name, rank in (word.rsplit("=", 1) for word in words)}
    except ValueError:
        raise SepviewerError("--rank is one number, or entries like conv1=3 conv2=4.") from None
