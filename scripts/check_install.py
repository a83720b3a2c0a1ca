"""Install into clean environments outside the checkout, and segment the sample in the window.

One is from a wheel, and one from the last commit's git URL. It needs a display.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
IN_THE_WINDOW = """
import sys
from PySide6.QtCore import QTimer
import sepviewer
from sepviewer.__main__ import main
from sepviewer.gui.app.application import start_application

application, clicked = start_application(), []
assert "site-packages" in sepviewer.__file__ and not application.windowIcon().pixmap(32).isNull()

def poll():
    for window in application.topLevelWidgets():
        if hasattr(window, "welcome") and not clicked:
            clicked.append(window.welcome.neuron.click())
        elif clicked and hasattr(window, "welcome") and window.jobs.idle:
            if not (overlay := window.state.canvas.overlay):
                continue
            print(f"The slice has {(found := (overlay.picture == 2).sum())} neuron pixels.")
            application.exit(0 if 500 < found < 10_000 else 1)

timer = QTimer(interval=100, timeout=poll)
timer.start()
sys.exit(main([]))
"""


def check(source, python, folder):
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    homes = {f"XDG_{kind}_HOME": str(folder) for kind in ("CONFIG", "DATA", "STATE")}
    for words in (
        [find_uv_bin(), "venv", "--quiet", "--python", python, folder],
        [find_uv_bin(), "pip", "install", "--quiet", "--python", folder, source],
        [programs / "sepviewer", "--version"],
        [programs / "npe2", "validate", "sepviewer"],
        [programs / "python", "-c", IN_THE_WINDOW],
        [programs / "sepviewer", "prepare"],
    ):
        subprocess.run(words, check=True, cwd=folder.parent, env=os.environ | homes, timeout=900)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    python = parser.parse_args().python
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        subprocess.run([find_uv_bin(), "build", "--quiet", "--out-dir", scratch, ROOT], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        for name, source in {"wheel": wheel, "git": f"sepviewer @ git+{ROOT.as_uri()}"}.items():
            print(f"From {name}:", flush=True)
            check(source, python, Path(scratch, name))
