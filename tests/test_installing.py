"""Compiled kernels in installations that cannot be written to, or that are upgraded."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sepviewer

USE_A_KERNEL = """
import numpy as np
from sepviewer.denoising.core.patches import gather
gather(np.ones(4, "f4"), np.uint64(0), np.zeros(2, "u8"), np.ones(2, "f4"))
print(len(gather.stats.cache_hits))
"""


@pytest.fixture
def loads_from_cache(tmp_path):
    """Runs a copy of the package whose `__pycache__` is a file, which stops even root."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(sepviewer.__file__).parent, tmp_path / "sepviewer", ignore=ignored)
    (tmp_path / "sepviewer/denoising/core/__pycache__").touch()
    settings = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    settings["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    command = [sys.executable, "-c", USE_A_KERNEL]
    return lambda: int(subprocess.check_output(command, cwd=tmp_path, env=settings))


def test_a_read_only_install_caches_its_kernels_until_any_changes(loads_from_cache, tmp_path):
    assert (loads_from_cache(), loads_from_cache()) == (0, 1)
    for module in ("kernels/simd.py", "measuring/core/skeleton/thinning.py"):
        with (tmp_path / "sepviewer" / module).open("a") as file:
            file.write("# an upgrade\n")
        assert loads_from_cache() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a test move the user's cache")
def test_it_runs_with_nowhere_to_cache(loads_from_cache, tmp_path):
    (tmp_path / "cache").touch()
    assert (loads_from_cache(), loads_from_cache()) == (0, 0)


def test_refining_does_not_load_torch_s_compiler():
    """With PyPI's Linux build, that brings triton, whose LLVM crashes a window on Mesa."""
    code = (
        "import sys, numpy as np, sepviewer as sv\n"
        "images = [np.random.default_rng(0).random((70, 70))]\n"
        "strokes = [1 + (images[0] > 0.5)]\n"
        "sv.refine(sv.train(images, strokes), images, strokes, seconds=0.2)\n"
        "sys.exit('torch._dynamo' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
