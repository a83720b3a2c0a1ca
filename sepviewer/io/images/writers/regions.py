"""What the image writers share."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, Box, box_shape
from sepviewer.data.image import Image


class ArrayRegions:
    """Takes `regions[box] = pixels` from any thread, one at a time since boxes share chunks."""

    def __init__(self, array: Any, check: Callable[[], object] = lambda: None) -> None:
        self._array, self._check, self._lock = array, check, threading.Lock()

    def __setitem__(self, box: Box, pixels: Array) -> None:
        block = np.asarray(pixels, self._array.dtype).reshape(box_shape(box))
        with self._lock:
            self._array[box] = block
            self._check()


def stored_type(image: Image) -> np.dtype[Any]:
    """Return the pixel type in native byte order, or the nearest that other programs can show."""
    name = np.dtype(image.data.dtype).name
    return np.dtype({"bool": "uint8", "float16": "float32"}.get(name, name))


def plane_chunks(shape: tuple[int, ...], side: int) -> tuple[int, ...]:
    return (1, 1, 1, *(min(side, size) for size in shape[3:]))


def holds_class_numbers(image: Image) -> bool:
    """Return whether an image's values are class numbers.

    Probabilities carry classes too, but have a channel for each.
    """
    return bool(image.classes) and image.channels == 1 and stored_type(image).kind in "iu"


def class_palette(image: Image) -> Array | None:
    """Return 256 × RGB bytes with a black background, if the image is 8-bit class numbers."""
    if not holds_class_numbers(image) or stored_type(image) != np.uint8:
        return None
    palette = np.zeros((256, 3), np.uint8)
    for entry in image.classes:
        if entry.number != image.background:
            palette[entry.number] = list(bytes.fromhex(entry.colour[1:]))
    return palette
