"""Images as projects of formats 1 to 3 laid them out, where today's readers do otherwise."""

import dataclasses
from pathlib import Path

from sepviewer.data.image import Image
from sepviewer.io.files import printable, reading
from sepviewer.io.images import registry
from sepviewer.io.images.readers.hdf5 import open_nodes, read_dataset
from sepviewer.io.images.slice_folders import stack_slices
from sepviewer.io.images.tiff.reader import read_stored_series

_NOTE = "It is laid out as when it was painted. Opened anew, it has other axes or channels."


def read_as_released(path: Path, series: int) -> Image:
    """Stage positions are an axis, palettes give indices, and each HDF5 dataset is a series."""
    with reading(path, "an image"):
        if path.is_dir():
            files = registry.slice_files(path)
            image = stack_slices(files, series, lambda f: registry.read_image(f, lazy=True), True)
        elif path.suffix.lower() in (".h5", ".hdf5", ".hdf"):
            image = read_dataset(open_nodes(path), series)
        else:
            image = read_stored_series(path, series)
    name, source = printable(path.name), str(path.resolve())
    return dataclasses.replace(image, name=name, source=source, series=series, notes=(_NOTE,))
