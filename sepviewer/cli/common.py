"""Options and output that the commands share."""

import argparse
import contextlib
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sepviewer as sv
from sepviewer.data.errors import SepviewerError
from sepviewer.execution.progress import Progress

if TYPE_CHECKING:
    from sepviewer.batch.pairing import Pair
    from sepviewer.data.model import ModelRecord

BANK_HELP = "a file; the built-in deep, 2d or 3d; or gabor, leung-malik or gaussian-derivative"


@dataclass(frozen=True)
class Report:
    """A command's result: `data` for --json, `lines` for people, and what failed on the way."""

    data: Any
    lines: list[str]
    errors: list[str] = field(default_factory=list)


def add_image_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--axes", help="correct the axes that `info` shows, such as TYX for ZYX")
    parser.add_argument(
        "--voxel-size",
        dest="spacing",
        type=numbers,
        metavar="[Z,]Y,X",
        help="correct the voxel size, in µm",
    )
    parser.add_argument(
        "--interval", type=_seconds, metavar="SECONDS", help="correct the time between frames"
    )


def add_channel_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--channel-files",
        default="auto",
        metavar="HOW",
        help="files that are an image's channels: auto (default), separate, or tokens as in w1,w2",
    )


def announce(lines: Sequence[str]) -> None:
    """Say what is about to be done, where it does not get into --json."""
    if lines:
        print(*lines, sep="\n", file=sys.stderr)


def announce_groups(pairs: Sequence[Pair]) -> None:
    from sepviewer.images.channel_groups import describe_groups

    announce(describe_groups({pair.image: pair.files for pair in pairs}, ()))


def corrections(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("axes", "spacing", "interval")}


def open_image(
    path: Path | Sequence[Path], options: argparse.Namespace, series: int = 0
) -> sv.Image:
    return sv.read_image(path, series, in_order=True, **corrections(options))


def add_output(parser: argparse.ArgumentParser, metavar: str, what: str, required: bool) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar=metavar, required=required, help=what)
    parser.add_argument("--overwrite", action="store_true", help="replace what is there")


def check_output(options: argparse.Namespace, *inputs: Path | None) -> None:
    """Refuse before the work is done, not after."""
    from sepviewer.io.banks.text import epfl_names, is_epfl

    if path := options.output:
        for target in epfl_names(path) if is_epfl(path) else [path]:
            check_target(target, options.overwrite, inputs)


def check_target(path: Path, overwrite: bool, inputs: Sequence[Path | None]) -> None:
    from sepviewer.io.files import protect_inputs

    protect_inputs(path, inputs)
    if path.exists() and not overwrite:
        raise SepviewerError(f"{path} exists; use --overwrite to replace it.")
    if not path.parent.is_dir():
        raise SepviewerError(f"Cannot write {path}: there is no folder {path.parent}.")


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="default: every available core")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="auto (default), cpu, cuda, cuda:N, mps or torch-cpu")


def add_labels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE")
    labels = parser.add_mutually_exclusive_group(required=True)
    for group, name, meaning in (
        (labels, "--labels", "strokes for each image: 0 is unpainted, 1... classes; or an .ilp"),
        (labels, "--masks", "a full mask for each image: 0 is background"),
        (parser, "--within", "for each mask, the field of view in which it counts"),
    ):
        group.add_argument(name, type=Path, nargs="+", metavar="FILE", help=meaning)
    add_mask_options(parser)


def add_mask_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mask-kind",
        choices=("classes", "objects", "binary", "probability"),
        help="what the masks' values are; by default that is inferred",
    )
    parser.add_argument(
        "--in-order", action="store_true", help="pair files with images as listed, not by name"
    )
    add_channel_files(parser)


def open_labelled(
    options: argparse.Namespace, *others: Path | None, model: ModelRecord | None = None
) -> tuple[list[Any], Any]:
    """Return the images, and their labels as keywords of `train`, once the output is known to be
    free.
    """
    from sepviewer.batch.pairing import pair_each_image
    from sepviewer.batch.paths import mask_paths
    from sepviewer.images.ilastik import ilastik_strokes
    from sepviewer.io.ilastik import is_ilastik

    role, given = ("masks", options.masks) if options.masks else ("strokes", options.labels)
    check_output(options, *mask_paths([*options.images, *given, *(options.within or ())]), *others)
    if role == "strokes" and len(given) == 1 and is_ilastik(given[0]):
        images = [open_image(path, options) for path in mask_paths(options.images)]
        return images, {role: ilastik_strokes(given[0], images)}
    how = options.in_order, options.channel_files, model
    announce_groups(pairs := pair_each_image(given, options.images, *how))
    images = [open_image(pair.files, options, pair.series or 0) for pair in pairs]
    labels = {role: [sv.read_image(pair.mask) for pair in pairs], "mask_kind": options.mask_kind}
    if options.within:
        fields = pair_each_image(options.within, options.images, *how)
        if [field.image for field in fields] != [pair.image for pair in pairs]:
            raise SepviewerError("Each image that has a mask needs a field of view, and no other.")
        labels["within"] = [sv.read_image(field.mask) for field in fields]
    return images, labels


def add_memory(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--memory", type=float, metavar="GB", help="for the work in hand; default: 0.5 a thread"
    )


def add_ignore_channel_names(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ignore-channel-names", action="store_true", help="take channels by their position"
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ignore-voxel-size", action="store_true", help="never resample to the model's voxel size"
    )
    add_ignore_channel_names(parser)
    parser.add_argument(
        "--sensitivity",
        type=_sensitivity,
        action="append",
        metavar="CLASS=LOG_ODDS",
        help="find more of a class, as with 2=1.5, or less, as with 2=-1",
    )


def open_model(options: argparse.Namespace, record: ModelRecord | None = None) -> sv.Model:
    """Open the model with the options applied. `record` is its file, if that has been read."""
    model = sv.Model(record) if record else sv.load_model(options.model)
    model = model.with_sensitivity(dict(options.sensitivity or ()))
    model = model.without_channel_names() if options.ignore_channel_names else model
    return model.without_voxel_size() if options.ignore_voxel_size else model


def add_bank_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--key", help="which array of the bank's file to use")
    parser.add_argument("--layout", help="that array's axes, such as YXN; N counts the filters")
    parser.add_argument(
        "--rank",
        type=int,
        help="default: 25 in 2D, 16 in 3D, all if deep",
    )
    parser.add_argument("--sparsity", type=float, default=0.0, help="0 (default) to 1")
    parser.add_argument("--method", default="als", help="als (default), gradient or sep-comb")
    parser.add_argument(
        "--emphasis", type=numbers, metavar="[Z,]Y,X,MIX", help="each factor's sparsity weight"
    )
    parser.add_argument("--ridge", type=float, help="0 turns the Tikhonov term off")
    parser.add_argument("--tolerance", type=float, help="stop when the error gains less than this")
    parser.add_argument("--seed", type=int, default=0)


def open_bank(options: argparse.Namespace) -> sv.FilterBank | sv.SeparableBank | sv.DeepBank:
    from sepviewer.banks.library import GENERATORS, builtin_bank

    name = str(options.bank)
    if name in ("2d", "3d"):
        return builtin_bank((1.0,) * int(name[0]))
    if name in GENERATORS:
        return sv.generate_bank(name)
    return sv.read_bank(options.bank, options.key, options.layout)


def given[Settings](options: argparse.Namespace, settings: type[Settings]) -> Settings:
    """Fill a settings type from the options of the same names; it supplies the defaults."""
    values = {entry.name: getattr(options, entry.name, None) for entry in fields(settings)}  # type: ignore[arg-type]
    return settings(**{name: value for name, value in values.items() if value is not None})


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Progress()
        return
    import rich.console
    import rich.progress

    from sepviewer.precompile import watching_compiler

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=1)

        def compiled(count: int) -> None:
            bar.update(task, description=f"{label} (first run: compiling, {count} done)")

        with watching_compiler(compiled):
            yield Progress(lambda fraction: bar.update(task, completed=fraction, description=label))


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def _sensitivity(text: str) -> tuple[int, float]:
    number, _, log_odds = text.partition("=")
    try:
        return int(number), float(log_odds)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 2=1.5") from None


def numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(part) for part in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 1,0.33,0.33") from None
