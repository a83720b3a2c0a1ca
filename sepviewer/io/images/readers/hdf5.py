"""Reading HDF5, with ilastik's axis tags. Each dataset of two to five axes is a series."""

import json
import re
from pathlib import Path
from typing import Any

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.calibration import micrometres, seconds
from sepviewer.io.images.metadata import OWN_KEY, own_details
from sepviewer.io.images.readers.bigdataviewer import read_bigdataviewer, volumes_of
from sepviewer.io.images.series import as_image, bare_axes, check_series


def read_hdf5(path: Path, index: int, lazy: bool) -> Image:
    nodes = open_nodes(path)
    if volumes := volumes_of(nodes):
        return read_bigdataviewer(path, index, {at: readable(v) for at, v in volumes.items()})
    return read_dataset(nodes, index)


def read_dataset(nodes: dict[str, Any], index: int) -> Image:
    datasets = [node for node in nodes.values() if _is_image(node)]
    count = check_series(index, len(datasets))
    dataset = readable(datasets[index])
    notes = (f"It is the dataset {dataset.name}.",) * (count > 1)
    tags = json.loads(dataset.attrs.get("axistags", "{}")).get("axes", [])
    labels = [tag["key"] for tag in tags] or [dimension.label for dimension in dataset.dims]
    named = len(labels) == dataset.ndim and all(len(label) == 1 for label in labels)
    stated = "".join(labels).upper() if named else bare_axes(dataset.shape)
    units = json.loads(dataset.attrs.get("axis_units", "{}")) if tags else {}
    steps = {tag["key"]: (tag.get("resolution"), units.get(tag["key"])) for tag in tags}
    spacing = [micrometres(*steps.get(axis, (None, None))) for axis in "zyx"]
    if "element_size_um" in dataset.attrs:  # from Fiji's HDF5 plug-in, as z, y, x
        spacing = [micrometres(size, "um") for size in dataset.attrs["element_size_um"]]
    details = {"interval": seconds(*steps.get("t", (None, None))), "notes": notes}
    details |= own_details(dataset.attrs.get(OWN_KEY))
    return as_image(dataset, stated, spacing, series_count=count, **details)


def open_file(path: Path) -> Any:
    """Open an HDF5 file, unless another program is writing to it.

    Reading a file that another program may write to could give half of a change.
    """
    import h5py  # slow to import

    try:
        return h5py.File(path, "r")
    except OSError as error:
        if re.search("unable to lock|already open", str(error), re.I):
            raise SepviewerError(
                "It is in use by another program, such as ilastik. Close it there, or open a copy."
            ) from error
        raise


def open_nodes(path: Path) -> dict[str, Any]:
    """Return a file's own groups and datasets by name; links, which may lead anywhere, are left
    out.

    The file closes with the last of them. h5py takes a lock for each read.
    """
    nodes: dict[str, Any] = {}
    open_file(path).visititems(nodes.__setitem__)
    return nodes


def readable(dataset: Any) -> Any:
    """Refuse a dataset that draws on other files, or whose compression h5py lacks."""
    import h5py

    if dataset.external or dataset.is_virtual:
        raise SepviewerError(f"The pixels of {dataset.name} are in other files; open those.")
    storage = dataset.id.get_create_plist()
    for number, *_ in map(storage.get_filter, range(storage.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            raise SepviewerError(
                f"It is compressed with the HDF5 plug-in {number}. Save it with gzip instead."
            )
    return dataset


def _is_image(node: Any) -> bool:
    shape = getattr(node, "shape", None) or ()
    fits = len(shape) >= 2 and sum(size > 1 for size in shape) <= 5
    return fits and node.size > 0 and node.dtype.kind in "buif"
