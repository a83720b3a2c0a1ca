"""Importing what only some installations have."""

import importlib
from types import ModuleType

from sepviewer.data.errors import SepviewerError


def import_optional(module: str, extra: str, task: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise SepviewerError(
            f'{task} needs the {extra} extra: run pip install ".[{extra}]" in sepviewer\'s folder.'
        ) from None


def import_torch(task: str) -> ModuleType:
    return import_optional("torch", "torch", task)
