"""Bank files."""

import zipfile
from pathlib import Path

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.bank import Separation
from sepviewer.data.errors import SepviewerError
from sepviewer.io.archive import check_unpacked_size, read_npy
from sepviewer.io.files import reading, replacing

VERSION = 1
SUFFIXES = (".npy", ".npz")
_MARK = "sepviewer_bank_version"
_FACTORS = ("factor_z", "factor_y", "factor_x")


def read_arrays(path: Path) -> dict[str, Array] | Separation:
    """Return a separable bank that sepviewer saved, or else the file's arrays by name."""
    with reading(path, "a filter bank"):
        suffix = path.suffix.lower()
        if suffix == ".npy":
            with path.open("rb") as file:
                return {path.stem: read_npy(file)}
        if suffix != ".npz":
            raise SepviewerError(f"A bank's name ends in {' or '.join(SUFFIXES)}.")
        arrays = {}
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(archive)
            for name in archive.namelist():
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = read_npy(member)
        if _MARK not in arrays:
            return arrays
        if arrays[_MARK] > VERSION:
            raise SepviewerError("It was saved by a newer sepviewer. Update sepviewer to open it.")
        factors = tuple(arrays[name].astype(np.float32) for name in _FACTORS if name in arrays)
        return Separation(factors, arrays["weights"], float(arrays["error"]))


def write_separation(path: Path, separation: Separation) -> None:
    if path.suffix.lower() != ".npz":
        raise SepviewerError(f"Cannot write {path}: a separable bank's name ends in .npz.")
    arrays = dict(zip(_FACTORS[-len(separation.factors) :], separation.factors, strict=True))
    details = {_MARK: VERSION, "weights": separation.weights, "error": separation.error}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays, **details)  # type: ignore[arg-type]
