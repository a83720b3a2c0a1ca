"""Taking over strokes from an ilastik project."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, as_image
from sepviewer.data.strokes import Strokes
from sepviewer.images.labels import strokes_image
from sepviewer.io.files import PathLike
from sepviewer.io.ilastik import Lane, read_ilastik


def read_ilastik_strokes(path: PathLike, image: Any) -> Image:
    """Read the strokes that an ilastik project has for an image.

    Parameters
    ----------
    path : path
        An .ilp file of pixel classification.
    image : Image or array
        In a project of several painted images, it is known by its name.

    Returns
    -------
    Image
        (T, 1, Z, Y, X) class numbers with their names and colours, ready for `train`.
    """
    return ilastik_strokes(Path(path), [as_image(image)])[0]


def ilastik_strokes(path: Path, images: Sequence[Image]) -> list[Image]:
    lanes, classes = read_ilastik(path)
    painted = [lane for lane in lanes if lane.blocks]
    strokes = [
        _strokes(_lane_for(image, painted, path, len(images) == 1), image, path) for image in images
    ]
    return [strokes_image(*pair, classes) for pair in zip(strokes, images, strict=True)]


def _strokes(lane: Lane, image: Image, path: Path) -> Strokes:
    strokes = Strokes(image.label_shape)
    for corner, labels in lane.blocks:
        if (np.add(corner, labels.shape) > image.label_shape).any() or min(corner) < 0:
            raise SepviewerError(
                f"The strokes on {lane.name} in {path} reach outside {image.name}. "
                "Is it the same image, with the same axes?"
            )
        for frame, volume in enumerate(labels, corner[0]):
            for number in np.unique(volume[volume > 0]).tolist():
                strokes = strokes.painted((frame, *corner[1:]), volume == number, number)
    return strokes


def _lane_for(image: Image, lanes: list[Lane], path: Path, alone: bool) -> Lane:
    """Find the ilastik lane of an image by its name.

    Names need not match only if there is one image on each side.
    """
    stem = Path(image.name).stem
    # ilastik names an image after its file, and adds the data set's name for HDF5.
    named = [lane for lane in lanes if lane.name == stem]
    named = named or [lane for lane in lanes if lane.name.startswith(f"{stem}-")]
    if len(matches := lanes if alone and len(lanes) == 1 else named) != 1:
        painted = ", ".join(lane.name for lane in lanes) or "no image"
        raise SepviewerError(f"{path} has strokes on {painted}, and none just for {image.name}.")
    return matches[0]
