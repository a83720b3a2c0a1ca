"""The built-in banks, and banks from files."""

import functools
from pathlib import Path

import numpy as np

from sepviewer.core.generators import standardised
from sepviewer.core.resampling import squeeze_axis
from sepviewer.data.bank import FilterBank, Separation
from sepviewer.data.image import Image
from sepviewer.io.banks import read_arrays
from sepviewer.io.files import PathLike, reading
from sepviewer.io.resources import resource
from sepviewer.workflows.frames import SAME_SIZE
from sepviewer.workflows.separable import SeparableBank

COARSE_SECTIONS = 8.0
"""Slices more than this many pixels apart share too little to be filtered together."""


def voxel_steps(image: Image) -> tuple[float, ...]:
    """A voxel's sides in pixel widths: (z, y, x), or (y, x) where features go slice by slice."""
    z, y, x = image.spacing
    pixel = x or y
    ratios = (size / pixel if size and pixel else 1.0 for size in (z, y, x))
    steps = tuple(
        1.0 if max(r, 1 / r) < SAME_SIZE else float(np.clip(r, 1 / 3, 1e3)) for r in ratios
    )
    return steps if image.volume_shape[0] > 1 and steps[0] <= COARSE_SECTIONS else steps[1:]


@functools.lru_cache(maxsize=16)
def builtin_bank(steps: tuple[float, ...]) -> FilterBank:
    """The 2D or 3D built-in bank, with its depth fitted to voxels of these `voxel_steps`."""
    filters = np.load(resource(f"banks/{len(steps)}d.npy"))
    if len(steps) == 3 and steps[0] > 1:
        filters = standardised(squeeze_axis(filters, 1, steps[0])).astype(np.float32)
    return FilterBank(filters, f"Built-in {len(steps)}D")


def read_bank(
    path: PathLike, key: str | None = None, filter_axis: int | None = None
) -> FilterBank | SeparableBank:
    """Read a bank. A separable one stays separable.

    `key` picks an array in a file that has several, and `filter_axis` says which axis counts the
    filters. Each is needed only where the file leaves it open.
    """
    path = Path(path)
    found = read_arrays(path)
    if isinstance(found, Separation):
        return SeparableBank.of(found)
    with reading(path, "a filter bank"):
        return FilterBank(np.moveaxis(found[key or next(iter(found))], filter_axis or 0, 0))
