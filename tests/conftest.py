import os
from pathlib import Path

import pytest
from hypothesis import settings
from pictures import discs, sparse_strokes

import sepviewer as sv

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("SEPVIEWER_DATA", "unset"))
    if not (folder / "tasks.json").exists():
        pytest.skip("needs the public test data: set SEPVIEWER_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def scene():
    return discs()


@pytest.fixture(scope="session")
def model(scene):
    pixels, truth = scene
    return sv.train([pixels], [sparse_strokes(truth)])
