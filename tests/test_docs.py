import re
import shlex
from pathlib import Path

import pytest

from sepviewer import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    for code in re.findall(r"(?s)```python\n(.*?)```", text):
        exec(code, {})
    for line in re.findall(r"(?m)^sepviewer ((?:%s) .*)" % "|".join(cli.COMMANDS), text):  # noqa: UP031
        cli.make_parser().parse_args(shlex.split(line, comments=True))
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
