"""Turning a TIFF's stored numbers into the values that they stand for."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image
from tifffile import COMPRESSION, PHOTOMETRIC

from sepviewer.data.arrays import Array, Box
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.lazy_arrays import OnDisk

_DECODED_TO_RGB = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.WEBP)
_MODES = {(PHOTOMETRIC.YCBCR, 3): "YCbCr", (PHOTOMETRIC.SEPARATED, 4): "CMYK"}
_LAB = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB)
_MOSTLY = 0.85  # the other entries of a table mark annotations or saturation
_SMOOTH_STEP, _LONG_TABLE, _SAMPLE_SIDE = 10, 200, 1024


def as_values(image: Image, series: Any, imagej: dict[str, Any]) -> Image:
    page, dtype = series.keyframe, image.data.dtype
    calibration = [imagej.get(key) for key in ("cf", "c0", "c1")]
    if calibration == [0, -32768, 1] and dtype == np.uint16:  # ImageJ has no signed type of its own
        return _mapped(image, image.channels, "i2", lambda block: (block ^ 0x8000).view(np.int16))
    if calibration[0] is not None:
        return _noted(image, "ImageJ's calibration of its values is not applied.")
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return _noted(image, "Its values are as stored, though the file shows 0 as white.")
    if page.photometric in _LAB:
        raise SepviewerError("Its colours are stored as L*a*b*. Save it as RGB.")
    mode = _MODES.get((page.photometric, image.channels))
    if mode and dtype == np.uint8 and not (mode == "YCbCr" and page.compression in _DECODED_TO_RGB):
        return _mapped(image, 3, "u1", lambda block: _as_rgb(block, mode))
    paletted = page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None
    own = image.classes or image.numbers_objects or series.kind in ("lsm", "ome")
    if paletted and not own and image.channels == 1 and dtype == np.uint8:
        return _looked_up(image, page.colormap)
    return image


def _looked_up(image: Image, colormap: Array) -> Image:
    """Apply a palette, if it is one of colours.

    Indices are kept where they are the measurement: under a lookup table, and as labels.
    """
    table = (colormap.T >> 8 * int(colormap.max() > 255)).astype(int)
    used = table[: 1 + np.flatnonzero(table.any(axis=1)).max(initial=0)]
    if _is_lookup_table(used) or _holds_labels(image, table[0]):
        return image
    colours = table[:, : 3 if np.ptp(used, axis=1).any() else 1].astype(np.uint8)
    result = _mapped(image, colours.shape[1], "u1", lambda b: np.moveaxis(colours[b[:, 0]], -1, 1))
    return dataclasses.replace(result, palette_indices=image.data)


def _is_lookup_table(colours: Array) -> bool:
    """Return whether a palette is a ramp of one hue or of grey, or long and smooth, as Fire is."""
    steps = np.diff(colours, axis=0)
    if not len(steps):
        return False
    tints = colours - colours.min(axis=1, keepdims=True)
    hue = np.median(tints, axis=0) if np.median(tints, axis=0).any() else tints.max(axis=0)
    off_hue = np.linalg.norm(np.cross(tints, hue), axis=1) > 3 * np.linalg.norm(hue)
    rises = np.diff(colours[~off_hue].sum(axis=1))
    steady = max(np.sum(rises >= 0), np.sum(rises <= 0)) / len(steps)
    smooth = (
        len(colours) >= _LONG_TABLE and np.mean(abs(steps).max(axis=1) <= _SMOOTH_STEP) > _MOSTLY
    )
    return bool(smooth or steady > _MOSTLY)


def _holds_labels(image: Image, first_colour: Array) -> bool:
    """Return whether an image is flat areas on a black or white background of index 0."""
    height, width = image.volume_shape[1:]
    rows = slice(None, None, -(-height // _SAMPLE_SIDE))
    sample = np.asarray(image.data[0, 0, image.volume_shape[0] // 2, rows])
    flat = width < 2 or np.mean(sample[:, 1:] == sample[:, :-1]) > 0.75
    return bool(flat and set(first_colour) in ({0}, {255}) and not sample.all())


def _as_rgb(block: Array, mode: str) -> Array:
    samples = np.ascontiguousarray(np.moveaxis(block, 1, -1))
    picture = PIL.Image.frombuffer(mode, (samples[..., 0].size, 1), samples, "raw", mode, 0, 1)
    return np.moveaxis(np.asarray(picture.convert("RGB")).reshape(*samples.shape[:-1], 3), -1, 1)


def _mapped(image: Image, channels: int, dtype: str, convert: Callable[[Array], Array]) -> Image:
    def read(box: Box) -> Array:
        return convert(np.asarray(image.data[box[0], :, *box[2:]]))[:, box[1]]

    data = OnDisk((image.frames, channels, *image.volume_shape), dtype, read)
    return dataclasses.replace(image, data=data)


def _noted(image: Image, note: str) -> Image:
    return dataclasses.replace(image, notes=(*image.notes, note))
