"""Painted labels in ilastik's pixel-classification projects."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, as_tczyx
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import PixelClass
from sepviewer.io.files import reading
from sepviewer.io.images.readers.hdf5 import open_file

SUFFIX = ".ilp"
_MOST_BLOCK_VOXELS = 2**28
# These versions of that workflow kept labels in one order, whatever the image's.
_FORCED_ORDER = ("Object Classification (from pixel classification)", ("1.3.3", "1.3.3post1"))


@dataclass(frozen=True, eq=False)
class Lane:
    """One image of a project: its file's name, and blocks of TZYX labels with their corners."""

    name: str
    blocks: list[tuple[tuple[int, ...], Array]]


def is_ilastik(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def read_ilastik(path: Path) -> tuple[list[Lane], tuple[PixelClass, ...]]:
    with reading(path, "an ilastik project"), open_file(path) as file:
        if "PixelClassification" not in file:
            raise SepviewerError("It holds no pixel classification.")
        group = file["PixelClassification"]
        classes = tuple(
            PixelClass(number, _text(name), "#{:02x}{:02x}{:02x}".format(*map(int, colour)))
            for number, (name, colour) in enumerate(
                zip(group["LabelNames"][()], group["LabelColors"][()], strict=False), 1
            )
        )
        workflow, version = (_text(file[key][()]) for key in ("workflowName", "ilastikVersion"))
        forced = workflow == _FORCED_ORDER[0] and version in _FORCED_ORDER[1]
        lanes = []
        for index, lane in enumerate(file["Input Data/infos"].values()):
            raw, blocks = lane["Raw Data"], group["LabelSets"].get(f"labels{index:03}", {})
            axes = "TXYZC" if forced else _axes(raw["axistags"][()])
            lanes.append(Lane(_text(raw["nickname"][()]), list(_blocks(blocks.values(), axes))))
    return lanes, classes


def _blocks(datasets: Any, image_axes: str) -> Iterator[tuple[tuple[int, ...], Array]]:
    for dataset in datasets:
        if dataset.size > _MOST_BLOCK_VOXELS or dataset.external or dataset.is_virtual:
            raise SepviewerError("Its labels are implausibly large, or lie in another file.")
        axes = _axes(dataset.attrs["axistags"]) if "axistags" in dataset.attrs else image_axes
        axes += "C" * (dataset.ndim > len(axes) and "C" not in axes)  # labels always have one
        spans = _text(dataset.attrs["blockSlice"]).strip("[]").split(",")
        starts = {axis: int(span.split(":")[0]) for axis, span in zip(axes, spans, strict=True)}
        labels = as_tczyx(np.asarray(dataset, np.uint8), axes)[:, 0]
        yield tuple(starts.get(axis, 0) for axis in "TZYX"), labels


def _axes(tags: bytes | str) -> str:
    return "".join(axis["key"] for axis in json.loads(tags)["axes"]).upper()


def _text(value: bytes | str) -> str:
    return value.decode() if isinstance(value, bytes) else value
