"""Clicked examples, and the objects that they stand for."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.object_classes import Example
from sepviewer.measuring.result import Measurement
from sepviewer.object_classes.crops import portraits_of


def example_rows(found: Measurement, examples: Sequence[Example]) -> Array:
    """The row of the object at each example's place, or −1 if it is gone."""
    rows = np.full(len(examples), -1)
    for index, example in enumerate(examples):
        assert example.place
        frame, *voxel = example.place
        layers = found.points[frame].found.layers
        for layer in layers:
            if layer.number == example.pixel_class and (own := layer.objects.at(voxel).item()):
                rows[index] = found.row_of(frame, layer.before + own)
    return rows


def example_of(found: Measurement, row: int, kind: int) -> Example:
    frame, number = found.object_in(row)
    layers = found.points[frame].found.layers
    layer = next(layer for layer in layers if number <= layer.before + layer.objects.count)
    return Example(kind, portraits_of(found, np.array([row])), found.place_of(row), layer.number)


def refreshed(found: Measurement, examples: Sequence[Example]) -> tuple[Example, ...]:
    """The examples as their objects now look. One whose object is gone still teaches as it was."""
    rows, fresh = example_rows(found, examples), list(examples)
    if len(present := np.flatnonzero(rows >= 0)):
        portraits = portraits_of(found, rows[present])
        for at, index in enumerate(present):
            fresh[index] = dataclasses.replace(fresh[index], portrait=portraits[at : at + 1])
    return tuple(fresh)
