"""Writing OME-Zarr 0.4, the version that most viewers open, with a pyramid."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.image import Image
from sepviewer.io.images.metadata import OWN_KEY, own_json
from sepviewer.io.images.writers.regions import (
    ArrayRegions,
    holds_class_numbers,
    plane_chunks,
    stored_type,
)

_CHUNK_SIDE = 512


@contextlib.contextmanager
def write_ome_zarr(path: Path, like: Image) -> Iterator[ArrayRegions]:
    """Write a pyramid. Each level halves y and x, until a plane fits one chunk."""
    import zarr

    shapes = [like.data.shape]
    while max(shapes[-1][3:]) > _CHUNK_SIDE:
        shapes.append((*shapes[-1][:3], *((size + 1) // 2 for size in shapes[-1][3:])))
    nearest = holds_class_numbers(like) or like.numbers_objects or like.data.dtype == np.bool_
    attributes = {
        "multiscales": [_multiscale(like, len(shapes), nearest)],
        "omero": {"channels": _channels(like)},
        OWN_KEY: json.loads(own_json(like)),
    }
    root = zarr.create_group(zarr.storage.LocalStore(path), zarr_format=2, attributes=attributes)
    levels = [
        root.create_array(
            str(number),
            shape=shape,
            dtype=stored_type(like),
            chunks=plane_chunks(shape, _CHUNK_SIDE),
            chunk_key_encoding={"name": "v2", "separator": "/"},
            fill_value=0,
        )
        for number, shape in enumerate(shapes)
    ]
    yield ArrayRegions(levels[0])
    for fine, coarse in itertools.pairwise(levels):
        _fill_level(fine, coarse, nearest)


def _fill_level(fine: Any, coarse: Any, nearest: bool) -> None:
    side = _CHUNK_SIDE
    rows, columns = (range(0, size, side) for size in coarse.shape[3:])
    for plane, y, x in itertools.product(np.ndindex(coarse.shape[:3]), rows, columns):
        block = fine[*plane, 2 * y : 2 * (y + side), 2 * x : 2 * (x + side)]
        coarse[*plane, y : y + side, x : x + side] = block[::2, ::2] if nearest else _halved(block)


def _halved(block: Array) -> Array:
    even = np.pad(block, [(0, size % 2) for size in block.shape], mode="edge")
    means = even.reshape(len(even) // 2, 2, -1, 2).mean((1, 3), dtype=np.float64)
    return np.asarray(means if block.dtype.kind == "f" else np.rint(means), block.dtype)


def _multiscale(image: Image, levels: int, nearest: bool) -> dict[str, Any]:
    axes = [
        {"name": "t", "type": "time", **({"unit": "second"} if image.interval else {})},
        {"name": "c", "type": "channel"},
    ]
    for axis, size in zip("zyx", image.spacing, strict=True):
        axes.append({"name": axis, "type": "space", **({"unit": "micrometer"} if size else {})})
    z, y, x = (size or 1.0 for size in image.spacing)
    datasets = []
    for level in range(levels):
        factor = 2**level
        shift = 0 if nearest else (factor - 1) / 2  # a mean lies amid its pixels
        steps = [
            {"type": "scale", "scale": [image.interval or 1.0, 1.0, z, y * factor, x * factor]},
            {"type": "translation", "translation": [0.0, 0.0, 0.0, y * shift, x * shift]},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    return {
        "version": "0.4",
        "name": image.name,
        "type": "nearest" if nearest else "mean",
        "axes": axes,
        "datasets": datasets,
    }


def _channels(image: Image) -> list[dict[str, Any]]:
    dtype = stored_type(image)
    low, high = (0, 1) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    end = max(entry.number for entry in image.classes) if holds_class_numbers(image) else high
    window = {"min": low, "max": high, "start": 0, "end": end}
    colours = [entry.colour[1:].upper() for entry in image.classes]
    if len(colours) != image.channels:
        colours = ["FFFFFF"] * image.channels
    names = itertools.chain(image.channel_names, itertools.repeat(""))
    return [
        {"label": name, "color": colour, "active": True, "window": window}
        for colour, name in zip(colours, names, strict=False)
    ]
