"""`sepviewer [FILE…]` opens the window, and `sepviewer COMMAND` works without one."""

import sys
from collections.abc import Sequence
from pathlib import Path

from sepviewer import cli


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words and (words[0] in cli.COMMANDS or words[0].startswith("-")):
        return cli.run(words)
    if missing := [word for word in words if not Path(word).exists()]:
        return cli.refuse(f"{missing[0]} is neither a file nor a command; see sepviewer --help.")

    from sepviewer.gui.app.application import run_window

    return run_window([Path(word) for word in words])


if __name__ == "__main__":
    sys.exit(main())
