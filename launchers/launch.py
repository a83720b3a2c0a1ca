"""Install this copy of sepviewer into an environment of its own, if need be, and open the window.

The two launchers run this through uv, which supplies the Python, and sets UV to its own path.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
ENVIRONMENT = Path(os.environ["SEPVIEWER_HOME"], "environment")
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def edition() -> str:
    """Changes when a newer download does."""
    names = ("pyproject.toml", "requirements-dev.txt", "sepviewer/**/*.py", "resources/*/*")
    files = sorted(path for name in names for path in SOURCE.glob(name))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def uv(*words: str | Path) -> bool:
    settings = {**os.environ, "VIRTUAL_ENV": str(ENVIRONMENT)}
    return not subprocess.run([os.environ["UV"], *words], cwd=SOURCE, env=settings).returncode


def install(what: str, *options: str) -> bool:
    return uv("pip", "install", "--compile-bytecode", "-c", "requirements-dev.txt", *options, what)


def main() -> int:
    installed, with_torch, wanted = ENVIRONMENT / "edition", ENVIRONMENT / "torch", edition()
    if not (installed.exists() and installed.read_text() == wanted):
        print("Setting up sepviewer. This is done once, and takes a few minutes.", flush=True)
        made = uv("venv", "--clear", "--python", sys.executable, ENVIRONMENT)
        if not (made and install(".", "--reinstall-package", "sepviewer")):
            print("That failed. Check the internet connection, and try again.")
            return 1
        subprocess.run([PROGRAMS / "sepviewer", "prepare"])
        installed.write_text(wanted)
    if not with_torch.exists():
        # The build that suits this computer's graphics card or, where that is out of reach, PyPI's.
        if install(".[torch]", "--torch-backend", "auto") or install(".[torch]"):
            with_torch.touch()
        else:
            print("torch could not be installed. Everything but Refine works without it.")
    return subprocess.run([PROGRAMS / "sepviewer", *sys.argv[1:]]).returncode


if __name__ == "__main__":
    sys.exit(main())
