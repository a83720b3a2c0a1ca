"""Bank files."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, whole
from sepviewer.data.bank import CPFactors, FilterBank, check_bank_shape
from sepviewer.data.deep_bank import DeepBank
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.archive import check_unpacked_size, read_npy
from sepviewer.io.banks import deep, torch_weights
from sepviewer.io.banks import text as bank_text
from sepviewer.io.files import check_suffix, reading, replacing
from sepviewer.io.images.registry import read_image, region_writer

VERSION, _DEEP_VERSION = 1, 2  # banks of one layer stay readable by earlier releases
_TEXT = (".txt", ".csv", ".tsv", ".dat")
_TIFF = (".tif", ".tiff")
WRITTEN = (".npz", ".npy", ".mat", *_TIFF, *_TEXT)
SUFFIXES = (*WRITTEN, *torch_weights.SUFFIXES)
_MARK = "sepviewer_bank_version"
_FACTORS = ("factor_z", "factor_y", "factor_x")


@dataclass(frozen=True, eq=False)
class Stored:
    """An array in a file, with its axes if the file fixes them: see `layouts`."""

    values: Array
    layout: str | None = None

    @classmethod
    def filters_first(cls, values: Array) -> Stored:
        return cls(values, "NZYX" if values.ndim == 4 else "NYX")


def read_arrays(path: Path) -> dict[str, Stored] | CPFactors | DeepBank:
    """Return a separable or deep bank, or else the file's arrays by name; a lone one has none."""
    suffix = path.suffix.lower()
    with reading(path, "a filter bank"):
        path.stat()
        if suffix in _TEXT and bank_text.is_epfl(path):
            return bank_text.read_epfl(path)
        if suffix in _TEXT:
            return {"": Stored.filters_first(bank_text.read_filters(path))}
        if suffix in _TIFF:
            return {"": _read_tiff(path)}
        if suffix == ".npy":
            with path.open("rb") as file:
                return {"": Stored(read_npy(file))}
        if suffix in torch_weights.SUFFIXES:
            return _kernels(path)
        if suffix not in SUFFIXES:
            raise SepviewerError(f"A bank's name ends in one of {', '.join(SUFFIXES)}.")
        arrays = _read_npz(path) if suffix == ".npz" else _read_mat(path)
        if _MARK in arrays:
            return _own_bank(arrays, path.name)
        banks = {key: Stored(a) for key, a in arrays.items() if a.ndim > 1 and max(a.shape) > 1}
        if not banks:
            raise SepviewerError("The bank is empty: the file has no array of filters.")
        return banks


def write_dense(path: Path, bank: FilterBank) -> None:
    check_suffix(path, WRITTEN)
    suffix, filters = path.suffix.lower(), bank.filters
    if suffix in _TEXT:
        bank_text.write_filters(path, filters)
    elif suffix in _TIFF:
        image = Image.from_array(filters.astype(np.float32), "TZYX" if filters.ndim == 4 else "TYX")
        with region_writer(path, image) as regions:
            regions[whole(image.data.shape)] = np.asarray(image)
    else:
        with replacing(path) as scratch, scratch.open("wb") as file:
            marked: dict[str, Any] = {"filters": filters, _MARK: VERSION}
            if suffix == ".npy":
                np.save(file, filters)
            elif suffix == ".npz":
                np.savez(file, **marked)
            else:
                import scipy.io

                scipy.io.savemat(file, marked)


def write_separable(path: Path, bank: CPFactors) -> None:
    if path.suffix.lower() in _TEXT and bank_text.is_epfl(path):
        bank_text.write_epfl(path, bank)
        return
    if path.suffix.lower() != ".npz":
        raise SepviewerError(
            f"Cannot write {path}: a separable bank's name ends in .npz or, for EPFL's pair of "
            "files, is like bank_sep_1.txt."
        )
    factors: dict[str, Any] = dict(zip(_FACTORS[-len(bank.factors) :], bank.factors, strict=True))
    arrays: dict[str, Any] = {_MARK: VERSION, "weights": bank.weights, "error": bank.error}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays, **factors)


def write_deep(path: Path, bank: DeepBank) -> None:
    if path.suffix.lower() != ".npz":
        raise SepviewerError(f"Cannot write {path}: a deep bank's name ends in .npz.")
    arrays: dict[str, Any] = {_MARK: _DEEP_VERSION, **deep.as_arrays(bank)}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def _own_bank(arrays: dict[str, Array], name: str) -> dict[str, Stored] | CPFactors | DeepBank:
    if arrays[_MARK] > _DEEP_VERSION:
        raise SepviewerError("It was saved by a newer sepviewer. Update sepviewer to open it.")
    if deep.LEVELS in arrays:
        return deep.from_arrays(arrays, name)
    if "filters" in arrays:
        return {"filters": Stored.filters_first(arrays["filters"])}
    factors = tuple(arrays[name].astype(np.float32) for name in _FACTORS if name in arrays)
    return CPFactors(factors, arrays["weights"], float(arrays["error"]))


def _kernels(path: Path) -> dict[str, Stored] | CPFactors:
    """Return a network's convolutions.

    They correlate, so flipped they give the same responses here.
    """
    kernels = {
        name: Stored(np.flip(kernel, tuple(range(2, kernel.ndim))), "NC" + "ZYX"[5 - kernel.ndim :])
        for name, kernel in torch_weights.kernels(torch_weights.read_weights(path)).items()
    }
    if not kernels:
        raise SepviewerError("It has no 2D or 3D convolution with kernels wider than one pixel.")
    return kernels


def _read_npz(path: Path) -> dict[str, Array]:
    arrays, refusal = {}, None
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(archive)
        for name in archive.namelist():
            try:
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = read_npy(member)
            except SepviewerError as error:  # such as a note stored beside the filters
                refusal = error
    if refusal and not arrays:
        raise refusal
    return arrays


def _read_mat(path: Path) -> dict[str, Array]:
    import scipy.io

    if scipy.io.matlab.matfile_version(path)[0] == 2:
        raise SepviewerError("It is a MATLAB 7.3 file; save it again with save(…, '-v7').")
    arrays = {}
    for name, shape, kind in scipy.io.whosmat(path):
        if kind in ("char", "struct", "object", "function", "sparse") or np.prod(shape) > 2**25:
            continue
        values = scipy.io.loadmat(path, variable_names=[name])[name]
        # A cell array of filters becomes MATLAB's usual layout, with the filters last.
        if kind == "cell" and len({cell.shape for cell in values.flat}) > 1:
            raise SepviewerError(f"The bank is ragged: the filters in {name} differ in size.")
        arrays[name] = np.stack(values.ravel("F").tolist(), axis=-1) if kind == "cell" else values
    return arrays


def _read_tiff(path: Path) -> Stored:
    """Read a bank from a TIFF.

    The pages are the filters; in a hyperstack, the slices are their depth.
    """
    image = read_image(path)
    frames, channels, depth, *size = image.data.shape
    shape = (frames * channels, depth, *size)
    shape = shape if min(shape[:2]) > 1 else (shape[0] * depth, *size)
    check_bank_shape(shape)
    return Stored.filters_first(np.asarray(image).reshape(shape))
