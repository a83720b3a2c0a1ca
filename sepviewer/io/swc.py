"""Trees as SWC: a line for each point, with its number, type, x, y, z, radius and parent."""

from pathlib import Path

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.io.files import check_suffix, replacing

_UNDEFINED_TYPE = 0


def write_swc(path: Path, positions: Array, radii: Array, parents: Array, unit: str) -> None:
    """Write trees as SWC.

    `positions` are (z, y, x), and `parents` count from 0, with −1 for a root.
    """
    check_suffix(path, [".swc"])
    numbers, kinds = np.arange(1, len(radii) + 1), np.full(len(radii), _UNDEFINED_TYPE)
    rows = np.column_stack([numbers, kinds, positions[:, ::-1], radii, parents + (parents >= 0)])
    header = f"Centrelines from sepviewer, in {'micrometres' if unit == 'um' else 'pixels'}"
    with replacing(path) as scratch:
        np.savetxt(scratch, rows, "%d %d %.7g %.7g %.7g %.4g %d", header=header)
