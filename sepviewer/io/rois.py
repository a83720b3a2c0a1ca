"""Outlines as a ROI set for ImageJ."""

import itertools
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.files import check_suffix, replacing

Outline = tuple[int, int, int, list[Array]]
"""A time point, an object's number, a slice, and loops of (x, y) corners."""

_MOVE, _LINE, _CLOSE = 0, 1, 4
_MOST_SIDE = 2**15 - 1
_MOST_CORNERS = 2**15


def write_rois(path: Path, outlines: Iterable[Outline], image: Image) -> None:
    import roifile

    check_suffix(path, [".zip"])
    if max(image.volume_shape[1:]) > _MOST_SIDE:
        raise SepviewerError(f"ROIs reach {_MOST_SIDE} pixels at most; save the label image.")
    stack, movie = image.volume_shape[0] > 1, image.frames > 1

    def roi(frame: int, number: int, z: int, loops: list[Array]) -> roifile.ImagejRoi:
        corners = np.concatenate(loops)
        (left, top), (right, bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
        made = roifile.ImagejRoi(left=left, top=top, right=right, bottom=bottom)
        made.name = f"t{frame}_" * movie + f"object{number}" + f"_z{z + 1}" * stack
        if stack + movie + (image.channels > 1) > 1:
            made.z_position, made.t_position = z + 1, frame + 1
        elif stack or movie:
            made.position = z + frame + 1
        if len(loops) == 1 and len(corners) < _MOST_CORNERS:
            made.roitype, made.n_coordinates = roifile.ROI_TYPE.TRACED, len(corners)
            made.integer_coordinates = corners - (left, top)
        else:
            made.multi_coordinates = np.concatenate([_path(loop) for loop in loops], dtype="f4")
            made.roitype, made.shape_roi_size = roifile.ROI_TYPE.RECT, len(made.multi_coordinates)
        return made

    # Not `roiwrite`, which judges a file by its suffix, and the scratch file has another.
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for made in itertools.starmap(roi, outlines):
            archive.writestr(f"{made.name}.roi", made.tobytes())


def _path(loop: Array) -> Array:
    steps = np.column_stack([np.full(len(loop), _LINE), loop])
    steps[0, 0] = _MOVE
    return np.append(steps, _CLOSE)
