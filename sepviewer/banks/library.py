"""The built-in banks, and banks from files."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sepviewer.banks.core import generators
from sepviewer.banks.separable import SeparableBank
from sepviewer.data.arrays import describe_shape
from sepviewer.data.bank import MAX_TAPS, CPFactors, FilterBank
from sepviewer.data.deep_bank import DeepBank
from sepviewer.data.errors import AmbiguousBank, SepviewerError
from sepviewer.data.image import SAME_SIZE, Image
from sepviewer.io.banks.files import read_arrays, write_deep, write_dense, write_separable
from sepviewer.io.banks.layouts import arranged, evident_layout, possible_layouts
from sepviewer.io.files import PathLike, reading
from sepviewer.io.resources import resource
from sepviewer.kernels.resampling import squeeze_axis

GENERATORS = {
    "gabor": ("Gabor", generators.gabor_bank, 21),
    "leung-malik": ("Leung–Malik", generators.leung_malik_bank, 49),
    "gaussian-derivative": ("Gaussian derivative", generators.gaussian_derivative_bank, 21),
}
_MOST_GENERATED_TAPS = 2**17
COARSE_SECTIONS = 8.0
"""Slices more than this many pixels apart share too little to be filtered together."""


def voxel_steps(image: Image, dimensions: int | None = None) -> tuple[float, ...]:
    """Return a voxel's sides in pixel widths: (z, y, x), or (y, x) where features go slice by
    slice.
    """
    z, y, x = image.spacing
    pixel = x or y
    ratios = (size / pixel if size and pixel else 1.0 for size in (z, y, x))
    steps = tuple(
        1.0 if max(r, 1 / r) < SAME_SIZE else float(np.clip(r, 1 / 3, 1e3)) for r in ratios
    )
    wanted = dimensions == 3 if dimensions else steps[0] <= COARSE_SECTIONS
    return steps if wanted and image.volume_shape[0] > 1 else steps[1:]


def filter_size(size: int | Sequence[int], steps: tuple[float, ...]) -> tuple[int, ...]:
    """Return taps per axis: as given, or scaled from x so as to span the same length on each."""
    if isinstance(size, Sequence):
        taps = tuple(size)
    else:
        taps = tuple(size if s == 1 else 2 * max(1, round((size - 1) / 2 / s)) + 1 for s in steps)
    whole_numbers = all(isinstance(n, numbers.Integral) and 2 <= n <= MAX_TAPS for n in taps)
    if len(taps) not in (2, 3) or not whole_numbers:
        raise SepviewerError(
            f"A filter's size is one, two or three whole numbers from 2 to {MAX_TAPS}, not {size}."
        )
    return taps


@functools.lru_cache(maxsize=16)
def builtin_bank(steps: tuple[float, ...]) -> FilterBank:
    """Return the 2D or 3D built-in bank, with its depth fitted to voxels of these `voxel_steps`."""
    filters = np.load(resource(f"banks/{len(steps)}d.npy"))
    if len(steps) == 3 and steps[0] > 1:
        filters = generators.standardise(squeeze_axis(filters, 1, steps[0])).astype(np.float32)
    return FilterBank(filters, f"Built-in {len(steps)}D")


@functools.cache
def builtin_deep_bank() -> DeepBank:
    bank = read_arrays(resource("banks/deep.npz"))
    assert isinstance(bank, DeepBank)
    return dataclasses.replace(bank, name="Built-in deep bank")


def generate_bank(kind: str, size: int | Sequence[int] | None = None) -> FilterBank:
    """Make a bank of classic filters.

    Parameters
    ----------
    kind : {"gabor", "leung-malik", "gaussian-derivative"}
        The family of filters.
    size : int, (y, x) or (z, y, x), optional
        In pixels. Three numbers give a 3D bank.

    Returns
    -------
    FilterBank
        (N, *size) filters.
    """
    if kind not in GENERATORS:
        raise SepviewerError(f"The generators are {', '.join(GENERATORS)}; {kind!r} is none.")
    title, make, usual = GENERATORS[kind]
    taps = filter_size(usual if size is None else size, (1.0, 1.0))
    if (len(taps) == 3 and kind == "leung-malik") or math.prod(taps) > _MOST_GENERATED_TAPS:
        raise SepviewerError(f"A {title} bank cannot be {describe_shape(taps)}.")
    return FilterBank(make(taps), title)


def read_bank(
    path: PathLike, key: str | None = None, layout: str | None = None
) -> FilterBank | SeparableBank | DeepBank:
    """Read a bank of filters.

    Parameters
    ----------
    path : path
        A .npy, .npz, .mat, TIFF or text file, or "deep" for the built-in deep bank.
    key : str, optional
        The array to read, in a file that has several.
    layout : str, optional
        The array's axes, as in "YXN", where the file leaves them open. N counts the filters, and C
        is a colour axis, by which they are split.

    Returns
    -------
    FilterBank, SeparableBank or DeepBank
        A separable bank stays separable.
    """
    if str(path) == "deep":
        return builtin_deep_bank()
    path = Path(path)
    contents = read_arrays(path)
    if isinstance(contents, DeepBank):
        return contents
    if isinstance(contents, CPFactors):
        return SeparableBank.of(contents)
    with reading(path, "a filter bank"):
        if key is None and len(contents) == 1:
            (key,) = contents
        if key not in contents:
            raise AmbiguousBank(
                f"Choose one of its arrays with --key (key= in Python): {'; '.join(contents)}."
            )
        stored = contents[key]
        layout = layout or stored.layout or evident_layout(stored.values.shape)
        if layout is None:
            raise AmbiguousBank(
                f"Its array is {describe_shape(stored.values.shape)}, which leaves open the axis "
                f"that counts the filters, N. Give --layout (layout= in Python) as "
                f"{' or '.join(possible_layouts(stored.values.shape))}."
            )
        return FilterBank(arranged(stored.values, layout), f"{path.name} {key}".strip())


def bank_readings(path: Path) -> list[tuple[str, str]]:
    """List each (key, layout) by which an ambiguous file could be read, likelier ones first."""
    contents = read_arrays(path)
    readings: list[tuple[str, str]] = []
    for key, stored in (contents if isinstance(contents, dict) else {}).items():
        known = stored.layout or evident_layout(stored.values.shape)
        readings += [
            (key, a) for a in ([known] if known else possible_layouts(stored.values.shape))
        ]
    return readings


def write_bank(path: PathLike, bank: FilterBank | CPFactors | DeepBank) -> None:
    """Save a bank of filters.

    Parameters
    ----------
    path : path
        Its ending chooses any format that `read_bank` reads.
    bank : FilterBank, SeparableBank or DeepBank
        A separable one is saved as `SeparableBank.save` does, and a deep one as .npz.
    """
    if isinstance(bank, DeepBank):
        write_deep(Path(path), bank)
    elif isinstance(bank, CPFactors):
        write_separable(Path(path), bank)
    else:
        write_dense(Path(path), bank)
