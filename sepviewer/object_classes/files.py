"""Sorters from files, and from folders of pictures that each show one object."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import MAX_CLASS, Image
from sepviewer.data.object_classes import Example, ObjectCrops, SorterRecord, object_class
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.images.files import read_image
from sepviewer.io.files import PathLike
from sepviewer.io.images.registry import image_files
from sepviewer.io.object_classifiers import read_sorter
from sepviewer.measuring.columns import data_frame
from sepviewer.measuring.measure import measure
from sepviewer.object_classes.classifier import Sorter
from sepviewer.object_classes.crops import crop_objects

MOST_EXAMPLES = 5000
_AT_ONCE = 512
_MOST_VOXELS = 2**26


def load_sorter(
    path: PathLike, sparsity: float | None = None, progress: Progress | None = None
) -> Sorter:
    """Open a classifier of objects, or learn one from pictures of examples.

    Parameters
    ----------
    path : path
        A .svsorter file, a project, or a folder that has a folder of images for each class.
    sparsity : float, optional
        The share of its coefficients that an object's code keeps, in place of the stored one.
    progress : Progress, optional
        Is told the fraction done, and can cancel the call.

    Returns
    -------
    Sorter
        For the `sorter` of `measure`.
    """
    path = Path(path)
    record = _from_folders(path, progress or Progress()) if path.is_dir() else read_sorter(path)
    if sparsity is not None and not 0 < sparsity <= 1:
        raise SepviewerError(f"The sparsity must be above 0 and at most 1, not {sparsity}.")
    return Sorter(dataclasses.replace(record, sparsity=sparsity or record.sparsity))


def sort_pictures(sorter: Sorter, paths: Sequence[Path], progress: Progress) -> Any:
    rows = []
    for start in range(0, len(paths), _AT_ONCE):
        some = paths[start : start + _AT_ONCE]
        part = progress.part(start / len(paths), (start + len(some)) / len(paths))
        answers = zip(
            some, *sorter.classify(ObjectCrops.joined(crop_single_objects(some, part))), strict=True
        )
        rows += [(str(path), sorter.classes[kind].name, sure) for path, kind, sure in answers]
    return data_frame(rows, columns=["file", "object_class", "certainty"])


def crop_single_objects(paths: Sequence[Path], progress: Progress) -> list[ObjectCrops]:
    return run_tiles(lambda path: crop_single_object(read_image(path)), paths, None, progress)


def crop_single_object(image: Image) -> ObjectCrops:
    """Return the object of a picture: of what differs from its edge, the large part near its
    middle.
    """
    from skimage.filters import threshold_otsu

    if image.frames > 1 or math.prod(image.data.shape) > _MOST_VOXELS:
        raise SepviewerError(f"{image.name} is a movie, or is too large to be of one object.")
    pixels = np.nan_to_num(np.asarray(image, np.float32)[0], posinf=0, neginf=0)
    edge = np.concatenate(
        [
            pixels[..., [0, -1]].reshape(len(pixels), -1),
            pixels[:, :, [0, -1]].reshape(len(pixels), -1),
        ],
        axis=1,
    )
    contrast = np.linalg.norm(pixels - np.median(edge, axis=1)[:, None, None, None], axis=0)
    inside = contrast >= threshold_otsu(contrast.ravel()) + np.finfo("f4").tiny * contrast.any()
    measurement = measure(
        Image.from_array(inside, "ZYX"), image, fill_holes=True, networks=False, threads=1
    )
    (moments,), middle = measurement.points[0].moments, (np.array(inside.shape) - 1) / 2
    offsets = np.linalg.norm(
        (moments.centres / measurement.scale.voxel - middle) / inside.shape, axis=1
    )
    return crop_objects(measurement, np.argmax(moments.voxels / (0.1 + offsets), keepdims=True))


def _from_folders(folder: Path, progress: Progress) -> SorterRecord:
    inner = (entry for entry in sorted(folder.glob("[!.]*")) if entry.is_dir())
    files = {entry.name: images for entry in inner if (images := image_files(entry))}
    if not 2 <= len(files) <= MAX_CLASS:
        raise SepviewerError(
            f"{folder} must hold a folder of images for each of 2 to {MAX_CLASS} classes, "
            f"and it has {len(files)}."
        )
    numbers = [number for number, paths in enumerate(files.values(), 1) for _ in paths]
    if len(numbers) > MOST_EXAMPLES:
        raise SepviewerError(
            f"{folder} has {len(numbers):,} images; the limit is {MOST_EXAMPLES:,}."
        )
    crops = crop_single_objects([path for paths in files.values() for path in paths], progress)
    ObjectCrops.joined(list({crop.kind: crop for crop in crops}.values()))
    classes = [object_class(number, name) for number, name in enumerate(files, 1)]
    return SorterRecord(tuple(classes), tuple(map(Example, numbers, crops, strict=True)))
