"""Writing one plane as PNG."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from sepviewer.data.arrays import describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.metadata import OWN_KEY, own_json
from sepviewer.io.images.writers.regions import ArrayRegions, class_palette, stored_type

_MAX_PIXELS = 178_000_000  # Pillow opens no larger picture
_INSTEAD = "Save it as TIFF, OME-Zarr or HDF5."


@contextlib.contextmanager
def write_png(path: Path, like: Image) -> Iterator[ArrayRegions]:
    """Gather the regions in memory, since a PNG is encoded whole."""
    _check_fits(like)
    text = PngInfo()
    text.add_text(OWN_KEY, own_json(like, with_spacing=True))
    pixels = np.zeros(like.data.shape, stored_type(like))
    with path.open("wb") as file:  # opened first, so that a bad path fails before the work
        yield ArrayRegions(pixels)
        picture = PIL.Image.fromarray(pixels[0, 0, 0])
        if (palette := class_palette(like)) is not None:
            picture.putpalette(palette.tobytes())
        picture.save(file, "PNG", pnginfo=text)


def _check_fits(image: Image) -> None:
    shape = image.data.shape
    if shape[:3] != (1, 1, 1):
        raise SepviewerError(
            f"A PNG holds one plane of one channel, and {image.name} is "
            f"{describe_shape(shape)} (T, C, Z, Y, X). {_INSTEAD}"
        )
    if stored_type(image) not in (np.uint8, np.uint16):
        raise SepviewerError(f"A PNG holds uint8 or uint16, not {image.data.dtype}. {_INSTEAD}")
    if shape[3] * shape[4] > _MAX_PIXELS:
        raise SepviewerError(f"A PNG holds at most {_MAX_PIXELS:,} pixels. {_INSTEAD}")
