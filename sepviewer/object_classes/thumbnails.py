"""Pictures of objects and of atoms, for the window."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from sepviewer.data.arrays import Array
from sepviewer.data.object_classes import PIXELS, ObjectCrops
from sepviewer.measuring.result import Measurement
from sepviewer.object_classes.crops import crop_objects

_SHOWN_ATOMS = 6


def least_certain(measurement: Measurement, name: str, count: int, side: int) -> list[Any]:
    """Return the row, the certainty and a picture of each of a class's most doubtful objects."""
    table = measurement.objects
    doubtful = table["certainty"][table["object_class"] == name].nsmallest(count)
    if doubtful.empty:
        return []
    largest = table[f"major_axis_{measurement.scale.unit}"][table["certainty"].notna()].quantile(
        0.9
    )
    radius = largest / 3 / measurement.scale.voxel[2]
    pictures = _thumbnails(crop_objects(measurement, doubtful.index.to_numpy()), radius, side)
    return list(zip(doubtful.index.tolist(), doubtful.tolist(), pictures, strict=True))


def _thumbnails(crops: ObjectCrops, largest: float, side: int) -> Array:
    """Return uint8 (n, side, side) pictures, in which a radius of `largest` pixels fills the
    square.
    """
    cover, patterns = crops.pictures[:, 0], crops.pictures[:, 1:]
    shades = 0.6 * cover + (0.2 * patterns.mean(axis=1) if crops.channels else 0.3 * cover)
    # Thin branches cover only a small part of any pixel of a crop.
    shades /= np.maximum(cover.max(axis=(1, 2, 3), keepdims=True), 1e-6)
    pictures = np.zeros((len(crops), side, side), np.float32)
    for picture, shade, radius in zip(
        pictures, shades.max(axis=1), crops.figures[:, PIXELS], strict=True
    ):
        step = len(shade) / side / np.clip(radius / largest, 0.3, 1)
        offset = (len(shade) - 1 - step * (side - 1)) / 2
        scipy.ndimage.affine_transform(shade, [step, step], offset, picture.shape, picture, order=1)
    return (255 * pictures.clip(0, 1)).astype(np.uint8)


def atom_pictures(dictionaries: Sequence[Array]) -> Array:
    """Return the products of the most used atoms along y and x; in 3D, with the first along z."""
    *deep, down, across = (atoms.T for atoms in dictionaries[1:])
    pairs = itertools.product(down[:_SHOWN_ATOMS], across[:_SHOWN_ATOMS])
    flat = np.array([np.outer(*pair) for pair in pairs])
    return flat[:, None] * deep[0][0][:, None, None] if deep else flat
