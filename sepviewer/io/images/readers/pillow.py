"""Reading PNG, JPEG, GIF and BMP."""

import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image
from PIL import ImageSequence

from sepviewer.data.arrays import Array, as_tczyx
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.calibration import from_resolution
from sepviewer.io.images.metadata import OWN_KEY, own_details

_MAX_PIXELS = 2**30  # these formats are decoded whole


def read_picture(path: Path, index: int, lazy: bool) -> Image:
    if index:
        raise SepviewerError(f"It has 1 series, so none numbered {index}.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)
        picture = PIL.Image.open(path, formats=("PNG", "JPEG", "GIF", "BMP"))
    with picture:
        # A camera's JPEG may carry a preview as a second frame.
        count = getattr(picture, "n_frames", 1) if picture.format in ("PNG", "GIF") else 1
        if count * picture.width * picture.height > _MAX_PIXELS:
            raise SepviewerError(f"It has over {_MAX_PIXELS:,} pixels; save it as TIFF.")
        x, y = (
            from_resolution(1 / d, "inch") if d else None for d in picture.info.get("dpi", (0, 0))
        )
        paletted = picture.mode == "P"
        indices = as_tczyx(np.asarray(picture), "YX") if paletted and count == 1 else None
        own = own_details(picture.info.get(OWN_KEY))
        if own.get("classes") and indices is not None:
            return Image(indices, **own)  # the palette only shows the class numbers
        if count > 1:
            frames = np.stack([_colours(frame) for frame in ImageSequence.Iterator(picture)])
        elif picture.format == "PNG" and picture.mode in ("RGB", "RGBA"):
            # Pillow would cut 16-bit colour to 8 bits.
            stored = imagecodecs.png_decode(path.read_bytes())
            frames = stored[None, ..., : 3 if stored.shape[-1] > 2 else 1]
        else:
            frames = _colours(picture)[None]
    if (paletted or count > 1) and (frames == frames[..., :1]).all():
        frames, indices = frames[..., :1], None
    # A result that an editor turned into colours no longer holds class numbers.
    details = {"spacing": (y, x), **(own if frames.shape[-1] == 1 else {})}
    return Image.from_array(frames, "TYXC", palette_indices=indices, **details)


def _colours(picture: PIL.Image.Image) -> Array:
    """Return a picture as (Y, X, C), without transparency."""
    if picture.mode in ("1", "LA"):
        picture = picture.convert("L")
    elif picture.mode not in ("L", "I", "I;16", "RGB"):
        picture = picture.convert("RGBA")
    return np.atleast_3d(np.array(picture))[..., :3]
