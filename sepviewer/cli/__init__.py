"""The command line. Each command's module has `add_arguments` and `run`.

They import the workflows only when they run, so that `--help` answers at once.
"""

import argparse
import io
import json
import sys
from collections.abc import Sequence
from typing import NoReturn

import sepviewer
from sepviewer.cli import (
    compress_cnn,
    denoise,
    evaluate,
    info,
    learn,
    measure,
    objects,
    predict,
    prepare,
    refine,
    separate,
    train,
)
from sepviewer.data.errors import SepviewerError

COMMANDS = {
    module.__name__.rpartition(".")[2].replace("_", "-"): module
    for module in (
        info,
        learn,
        separate,
        train,
        refine,
        predict,
        evaluate,
        measure,
        objects,
        denoise,
        compress_cnn,
        prepare,
    )
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SepviewerError(f"{message[0].upper()}{message[1:]}; see {self.prog} --help.")


def run(words: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no σ, nor every file name
        sys.stdout.reconfigure(errors="backslashreplace")
    if list(words) == ["--version"]:
        print(f"sepviewer {sepviewer.__version__}")
        return 0
    try:
        options = make_parser().parse_args(words)
        report = COMMANDS[options.command].run(options)
    except (SepviewerError, OSError) as error:
        if "--json" in words:
            print(json.dumps({"error": str(error)}))
        return refuse(str(error))
    except KeyboardInterrupt:
        refuse("Stopped. No file was left half-written.")
        return 130
    if options.json:
        print(json.dumps(report.data, default=str))
    elif report.lines:
        print("\n".join(report.lines))
    for message in report.errors:
        refuse(message)
    return 1 if report.errors else 0


def refuse(message: str) -> int:
    print(f"sepviewer: {' '.join(message.splitlines())}", file=sys.stderr)
    return 1


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="sepviewer",
        usage="sepviewer [FILE ...]\n       sepviewer COMMAND ...",
        description="Segment microscopy images from a few strokes. "
        "Without a command, opens the window on the files given.",
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(
        dest="command", title="commands", metavar="COMMAND", prog="sepviewer", required=True
    )
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser
