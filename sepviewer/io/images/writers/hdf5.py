"""Writing HDF5 as ilastik does, one region at a time."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from sepviewer.data.image import Image
from sepviewer.io.files import DeferredErrors
from sepviewer.io.images.metadata import OWN_KEY, own_json
from sepviewer.io.images.writers.regions import ArrayRegions, plane_chunks, stored_type

_CHUNK_SIDE = 256
_VIGRA_AXIS_TYPES = {"t": 8, "c": 1, "z": 2, "y": 2, "x": 2}


@contextlib.contextmanager
def write_hdf5(path: Path, like: Image) -> Iterator[ArrayRegions]:
    import h5py

    shape = like.data.shape
    sizes = {axis: size for axis, size in zip("zyx", like.spacing, strict=True) if size}
    units = {axis: "micrometer" if axis in sizes else "" for axis in _VIGRA_AXIS_TYPES}
    if like.interval:
        sizes["t"], units["t"] = like.interval, "second"
    tags = [
        {"key": axis, "typeFlags": flags, "resolution": sizes.get(axis, 0), "description": ""}
        for axis, flags in _VIGRA_AXIS_TYPES.items()
    ]
    with DeferredErrors(path) as disk, h5py.File(disk, "w") as file:
        dataset = file.create_dataset(
            "exported_data",
            shape,
            stored_type(like),
            chunks=plane_chunks(shape, _CHUNK_SIDE),
            compression="gzip",
            compression_opts=1,
        )
        dataset.attrs["axistags"] = json.dumps({"axes": tags})
        dataset.attrs["axis_units"] = json.dumps(units)
        dataset.attrs[OWN_KEY] = own_json(like)
        if all(like.spacing):  # for Fiji's HDF5 plug-in
            dataset.attrs["element_size_um"] = like.spacing
        yield ArrayRegions(dataset, disk.check)
