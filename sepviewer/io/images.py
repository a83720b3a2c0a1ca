"""The table of image formats."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sepviewer.data.arrays import Array, Box
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.files import protect_inputs, reading, replacing
from sepviewer.io.pictures import read_picture
from sepviewer.io.tiff import read_tiff
from sepviewer.io.tiff_writer import write_tiff


class Regions(Protocol):
    """An image being written, one box over T, C, Z, Y, X at a time."""

    def __setitem__(self, box: Box, pixels: Array, /) -> None: ...


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Path, int, bool], Image]
    write: Callable[[Path, Image], contextlib.AbstractContextManager[Regions]] | None = None


FORMATS = (
    Format("TIFF", (".tif", ".tiff", ".btf", ".tf8"), read_tiff, write_tiff),
    Format("PNG", (".png",), read_picture),
    Format("JPEG", (".jpg", ".jpeg"), read_picture),
    Format("GIF", (".gif",), read_picture),
)


def read_image(path: Path, series: int = 0, lazy: bool = False) -> Image:
    """Open an image. With `lazy`, even a small one is left on disk where its format allows."""
    found = _format_of(path)
    with reading(path, f"a {found.name} image" if found else "an image"):
        path.stat()
        if found is None:
            names = ", ".join(entry.name for entry in FORMATS)
            raise SepviewerError(
                f"Its format is not one of {names}. Open it in Fiji and use File > Save As > Tiff."
            )
        image = found.read(path, series, lazy)
    # Fiji keeps a file's description when the user splits its channels.
    names_fit = len(image.channel_names) == image.channels
    return dataclasses.replace(
        image,
        name=path.name,
        source=str(path.resolve()),
        series=series,
        channel_names=image.channel_names if names_fit else (),
    )


@contextlib.contextmanager
def region_writer(path: Path, like: Image, sources: Sequence[Image] = ()) -> Iterator[Regions]:
    """Write an image shaped as `like`. It appears at `path` only when complete."""
    found = _format_of(path)
    if found is None or found.write is None:
        suffixes = " or ".join(entry.suffixes[0] for entry in FORMATS if entry.write)
        raise SepviewerError(f"Cannot write {path}: the name must end in {suffixes}.")
    protect_inputs(path, [image.source for image in sources])
    with replacing(path) as scratch, found.write(scratch, like) as regions:
        yield regions


def _format_of(path: Path) -> Format | None:
    return next((entry for entry in FORMATS if path.name.lower().endswith(entry.suffixes)), None)
