"""Reading BigDataViewer's HDF5 at full resolution, with the XML file beside it if there is one."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sepviewer.data.arrays import Array, Box
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.io.images.calibration import micrometres
from sepviewer.io.images.lazy_arrays import in_parts
from sepviewer.io.images.series import check_series, with_missing

_VOLUME = re.compile(r"t(\d+)/s(\d+)/0/cells")


def volumes_of(nodes: dict[str, Any]) -> dict[tuple[int, int], Any]:
    """Return each time point's and setup's finest dataset; none in a file of another program."""
    matches = ((_VOLUME.fullmatch(name), node) for name, node in nodes.items())
    return {(int(match[1]), int(match[2])): node for match, node in matches if match}


def read_bigdataviewer(path: Path, index: int, volumes: dict[tuple[int, int], Any]) -> Image:
    """Read one series.

    Setups that differ only in their channel are one image. Tiles and angles are series.
    """
    xml, groups = path.with_suffix(".xml"), defaultdict(list)
    root = ElementTree.parse(xml).getroot() if xml.is_file() else ElementTree.Element("none")
    described = {int(s.findtext("id", "-1")): s for s in root.findall(".//ViewSetups/ViewSetup")}
    shapes = {setup: volume.shape for (_, setup), volume in volumes.items()}
    for setup, shape in sorted(shapes.items()):
        own = {a.tag: a.text for a in described.get(setup, root).findall("attributes/*")}
        groups[(shape, *sorted(own.items())) if own.pop("channel", None) else setup].append(setup)
    count = check_series(index, len(groups))
    setups, times = [*groups.values()][index], sorted({time for time, _ in volumes})
    first = next(volume for (_, setup), volume in volumes.items() if setup == setups[0])
    if any(v.shape != first.shape for (_, setup), v in volumes.items() if setup in setups):
        raise SepviewerError("Its time points differ in size.")
    # It stores unsigned 16 bits as signed ones, unless it names the type.
    stated = first.file.get(f"s{setups[0]:02}", first).attrs.get("dataType", "uint16")
    unsigned = first.dtype == np.int16 and "uint16" in str(stated)

    def read(at: tuple[int, ...], box: Box) -> Array | int:
        volume = volumes.get((times[at[0]], setups[at[1]]))
        return 0 if volume is None else volume[box].astype("u2" if unsigned else volume.dtype)

    element = described.get(setups[0], root)
    sizes = element.findtext("voxelSize/size", "0 0 0").split()[::-1]
    channels = root.findall(".//Attributes[@name='channel']/Channel")
    names = {channel.findtext("id"): channel.findtext("name", "") for channel in channels}
    image = Image(
        in_parts((len(times), len(setups)), first.shape, "u2" if unsigned else first.dtype, read),
        tuple(micrometres(size, element.findtext("voxelSize/unit")) for size in sizes),  # type: ignore[arg-type]
        channel_names=tuple(
            names.get(described.get(s, root).findtext("attributes/channel"), "") for s in setups
        ),
        series_count=count,
    )
    planes = np.ndindex(image.data.shape[:3])
    return with_missing(image, [p for p in planes if (times[p[0]], setups[p[1]]) not in volumes])
