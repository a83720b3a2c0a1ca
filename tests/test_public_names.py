"""What `help` and an editor show of the public names."""

import inspect
import re
import subprocess
import sys

import pytest

import sepviewer as sv

FUNCTIONS = [f for name in sv.__all__ if inspect.isfunction(f := getattr(sv, name))]
METHODS = [sv.Model.predict, sv.Model.segment, sv.SeparableBank.apply]
LONG = [sv.train, sv.refine, sv.evaluate, sv.measure, sv.denoise, sv.separate, *METHODS]


@pytest.mark.parametrize("function", [*FUNCTIONS, *METHODS])
def test_every_keyword_is_spelled_out_and_described(function):
    parameters = inspect.signature(function).parameters
    assert not any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    section = inspect.getdoc(function).split("----------\n")[1].split("\nReturns")[0]
    headings = re.findall(r"^\w[\w, ]*\w", section, re.MULTILINE)
    assert {*", ".join(headings).split(", ")} == parameters.keys() - {"self"}


@pytest.mark.parametrize("function", [*LONG, sv.learn_bank, sv.learn_dictionary])
def test_long_calls_take_threads_and_progress(function):
    assert {"threads", "progress"} <= inspect.signature(function).parameters.keys()


def test_importing_and_working_change_nothing_in_the_process():
    program = """
import gc, sys, sepviewer as sv
assert "numpy" not in sys.modules
frozen = gc.get_freeze_count()
sv.separate(sv.generate_bank("gabor", 7), 2, threads=1)
assert gc.isenabled() and gc.get_freeze_count() == frozen
"""
    subprocess.run([sys.executable, "-c", program], check=True)
