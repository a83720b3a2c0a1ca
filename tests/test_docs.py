"""Every example in the docs is run, in a folder that holds the files which they name."""

import glob
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from distributed import LocalCluster
from pictures import discs, sparse_strokes
from safetensors.torch import save_file

import sepviewer as sv
from sepviewer import cli
from sepviewer.__main__ import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(rf"(?m)^sepviewer ((?:{'|'.join(cli.COMMANDS)}) .*)")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    (stack, truth), (flat, flat_truth) = discs((16, 64, 70), count=8, radius=5), discs()
    stack, strokes = sv.Image.from_array(stack, "ZYX", (1, 0.5, 0.5)), sparse_strokes(truth)
    model = sv.train([stack], [strokes])
    images = {
        "stack.tif other.tif day1/a.tif day2/b.tif": stack,
        "strokes.tif": strokes,
        "truth.tif": truth.astype(np.uint8),
        "classes/a.tif": model.segment(stack),
        "a.tif b.tif cells.tif": flat,
        "plate/a.tif": sv.Image.from_array(flat, "YX", (0.5, 0.5)),
        "mask.tif": flat_truth.astype(np.uint8),
        "kinds/round/1.tif new/1.tif": np.pad(np.full((9, 9), 200, np.uint8), 9),
        "kinds/long/1.tif": np.pad(np.full((4, 19), 200, np.uint8), 9),
    }
    for names, image in images.items():
        for path in map(folder.joinpath, names.split()):
            path.parent.mkdir(parents=True, exist_ok=True)
            sv.write_image(path, image)
    for name in "ab":
        PIL.Image.fromarray(flat_truth).save(folder / f"{name}.gif")
        PIL.Image.fromarray(np.pad(np.ones((87, 121), bool), 5)).save(folder / f"{name}_field.gif")
    model.save(folder / "quick.svmodel")
    for name in ("format_2.svproject", "format_1.tif"):
        shutil.copy(ROOT / "tests/stored" / name, folder)
    (folder / "format_2.svproject").rename(folder / "work.svproject")
    kernels = {"conv1.weight": torch.randn(6, 1, 5, 5), "conv2.weight": torch.randn(12, 6, 5, 5)}
    save_file(kernels, folder / "net.safetensors")
    return folder


def run(line):
    """As a shell would, but with a local cluster, and with less time to spend."""
    line = re.sub(r"--(seconds|steps) \d+", r"--\1 1", line)
    words = [w for word in shlex.split(line, comments=True) for w in glob.glob(word) or [word]]  # noqa: PTH207
    if "--scheduler" not in words:
        return main(words)
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        words[words.index("--scheduler") + 1] = cluster.scheduler_address
        return main(words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files"))
    text = page.read_text("utf-8")
    for code in re.findall(r"(?s)```python\n(.*?)```", text):
        exec(code, {})
    for line in COMMAND.findall(text):
        assert run(line) == 0, line
    for target, heading in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)", text):
        assert (page.parent / target).exists(), target
        if heading:
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text("utf-8"))
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert heading in anchors, target
