"""Choosing where a model runs."""

import ctypes
import functools
import importlib.metadata
import logging
import platform
import re
import sys

import numpy as np

from sepviewer.data.arrays import whole
from sepviewer.data.errors import SepviewerError
from sepviewer.data.features import Invariants
from sepviewer.data.optional import import_torch
from sepviewer.segmentation.core.engine import NUMBA, Engine
from sepviewer.segmentation.core.features import Features

_log = logging.getLogger(__name__)

DEVICES = "auto, cpu, cuda, cuda:N, mps or torch-cpu"


@functools.cache
def engine_for(device: str | None) -> Engine:
    """Return the engine of a device.

    The default is a GPU if torch finds one that passes a trial, and else the numba engine.
    """
    if device in (None, "auto"):
        return _automatic_engine()
    if device == "cpu":
        return NUMBA
    if not re.fullmatch(r"cuda(:\d+)?|mps|torch-cpu", str(device)):
        raise SepviewerError(f"The device is one of {DEVICES}, not {device!r}.")
    torch, (kind, _, number) = import_torch(f"The device {device}"), str(device).partition(":")
    counts = {"cuda": torch.cuda.device_count(), "mps": torch.backends.mps.is_available()}
    if int(number or 0) >= counts.get(kind, 1):
        raise SepviewerError(f"torch {torch.__version__} finds no device {device} here.")
    from sepviewer.segmentation.core.torch_engine import TorchEngine

    return TorchEngine(str(device).removeprefix("torch-"))


def _automatic_engine() -> Engine:
    for name in _gpus():
        try:
            _trial(engine := engine_for(name))
            return engine
        except RuntimeError as error:
            reason = str(error).strip().partition("\n")[0]
            _log.warning("The GPU (%s) failed a trial, so the CPU is used: %s", name, reason)
    return NUMBA


def _gpus() -> list[str]:
    """List the GPUs that torch finds.

    Importing torch takes seconds, so that is left until a GPU is likely.
    """
    try:
        if "+cpu" in importlib.metadata.version("torch"):
            return []
        if (sys.platform, platform.machine()) != ("darwin", "arm64"):
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        import torch
    except ImportError, OSError:
        return []
    return ["cuda"] if torch.cuda.is_available() else ["mps"] * torch.backends.mps.is_available()


def _trial(engine: Engine) -> None:
    """Raise RuntimeError unless a device computes what the CPU does.

    A card that torch was not built for is found, but fails at its first sum.
    """
    block, tables = np.random.default_rng(0).random((10, 22, 22), np.float32), []
    for each in (NUMBA, engine):
        with each.working():
            features = Features([Invariants((1.0,), (1.0, 1.0, 1.0))], 1, each)
            sources = features.prepare([each.upload(block)])
            table = features.fill(sources, whole((4, 16, 16)), features.new_table(1024))
            tables.append(each.download(table[:, :1024]))
    if not np.allclose(tables[0], tables[1], atol=1e-4):
        raise RuntimeError("its results differ from the CPU's")
