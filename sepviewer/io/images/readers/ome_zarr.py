"""Reading OME-Zarr 0.1 to 0.5 at full resolution. A plate's fields are series."""

import dataclasses
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.calibration import micrometres, seconds
from sepviewer.io.images.metadata import OWN_KEY, own_details
from sepviewer.io.images.series import as_image, bare_axes, check_series, is_slide_label

_TYPES = {"time": "T", "channel": "C"}
_METADATA_OR_CHUNK = re.compile(r"zarr\.json|\.z(group|array|attrs|metadata)|\.DS_Store|c|[\d.]+")


def is_zarr(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))


def check_only_zarr(path: Path) -> None:
    """Refuse to replace what is no Zarr, or a Zarr in which someone has put other files."""
    if not is_zarr(path):
        raise SepviewerError(f"{path} exists and is not a Zarr; choose another name.")
    for entry in path.iterdir():
        if is_zarr(entry):
            check_only_zarr(entry)
        elif not _METADATA_OR_CHUNK.fullmatch(entry.name):
            raise SepviewerError(f"Replacing {path} would delete {entry}; choose another name.")


def read_ome_zarr(path: Path, index: int, lazy: bool) -> Image:
    import zarr

    root = zarr.open(zarr.storage.LocalStore(path.resolve(), read_only=True), mode="r")
    if isinstance(root, zarr.Array):
        check_series(index, 1)
        return as_image(_readable(root, path), bare_axes(root.shape))

    series = list(_pyramids(root))
    series = [own for own in series if not is_slide_label(own[1].get("name"))] or series
    count = check_series(index, len(series))
    group, pyramid = series[index]
    level = pyramid["datasets"][0]
    array = _readable(group[level["path"]], path)
    # Before 0.4, axes were bare names, or were left out and always five.
    entries = [{"name": a} if isinstance(a, str) else a for a in pyramid.get("axes", "tczyx")]
    axes = "".join(map(_axis_code, entries))
    scales = [1.0] * len(axes)
    for owner in (level, pyramid):
        for step in owner.get("coordinateTransformations") or ():
            if "scale" in step:
                scales = [a * b for a, b in zip(scales, step["scale"], strict=True)]
    sizes = {
        axis: (seconds if axis == "T" else micrometres)(scale, entry.get("unit"))
        for axis, scale, entry in zip(axes, scales, entries, strict=True)
    }
    channels = (_attributes(group).get("omero") or {}).get("channels", ())
    details: dict[str, Any] = {
        "interval": sizes.get("T"),
        "channel_names": tuple(str(channel.get("label") or "") for channel in channels),
    }
    if OWN_KEY in group.attrs:
        details |= own_details(json.dumps(group.attrs[OWN_KEY]))
    spacing = [sizes.get(axis) for axis in "ZYX"]
    return as_image(array, axes, spacing, series_count=count, **details)


def _attributes(group: Any) -> dict[str, Any]:
    return group.attrs.get("ome", group.attrs)


def _pyramids(group: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Return the images in a group: its own, a plate's, a well's, or those that bioformats2raw
    numbers.
    """
    attributes = _attributes(group)
    if "multiscales" in attributes:
        yield from ((group, pyramid) for pyramid in attributes["multiscales"])
        return
    listed = attributes.get("plate", {}).get("wells") or attributes.get("well", {}).get("images")
    numbered = itertools.takewhile(group.__contains__, map(str, itertools.count()))
    for name in [entry["path"] for entry in listed] if listed else numbered:
        if hasattr(member := group[name], "groups"):
            yield from _pyramids(member)


def _axis_code(entry: dict[str, Any]) -> str:
    name = entry["name"].upper()
    return _TYPES.get(entry.get("type", ""), name if len(name) == 1 else "?")


def _readable(array: Any, root: Path) -> Any:
    # Zarr lets an array name pickle as its codec, and decoding a chunk would then run code.
    description = {k: v for k, v in array.metadata.to_dict().items() if k != "attributes"}
    if "pickle" in repr(description).lower():
        raise SepviewerError("Its chunks are pickled, and reading them could run code.")
    # Version 0.2 nests its chunks in folders without saying so, and they would all read as empty.
    flat = getattr(array.metadata, "dimension_separator", None) == "."
    if flat and any(entry.is_dir() for entry in itertools.islice((root / array.path).iterdir(), 9)):
        import zarr

        nested = dataclasses.replace(array.metadata, dimension_separator="/")
        return zarr.Array(zarr.AsyncArray(nested, array.store_path))
    return array
