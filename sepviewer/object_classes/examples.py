"""Clicked examples, and the objects that they stand for."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.object_classes import Example
from sepviewer.measuring.result import Measurement
from sepviewer.object_classes.crops import crop_objects


def example_rows(measurement: Measurement, examples: Sequence[Example]) -> Array:
    """Return the row of the object at each example's place, or −1 if it is gone."""
    rows = np.full(len(examples), -1)
    for index, example in enumerate(examples):
        assert example.place
        frame, *voxel = example.place
        groups = measurement.points[frame].objects.classes
        for group in groups:
            if group.number == example.pixel_class and (own := group.objects.at(voxel).item()):
                rows[index] = measurement.row_of(frame, group.id_offset + own)
    return rows


def example_of(measurement: Measurement, row: int, object_class: int) -> Example:
    frame, number = measurement.object_in(row)
    groups = measurement.points[frame].objects.classes
    group = next(group for group in groups if number <= group.id_offset + group.objects.count)
    return Example(
        object_class,
        crop_objects(measurement, np.array([row])),
        measurement.place_of(row),
        group.number,
    )


def recrop_examples(measurement: Measurement, examples: Sequence[Example]) -> tuple[Example, ...]:
    """Return the examples as their objects now look.

    One whose object is gone still teaches as it was.
    """
    rows, fresh = example_rows(measurement, examples), list(examples)
    if len(present := np.flatnonzero(rows >= 0)):
        crops = crop_objects(measurement, rows[present])
        for at, index in enumerate(present):
            fresh[index] = dataclasses.replace(fresh[index], portrait=crops[at : at + 1])
    return tuple(fresh)
