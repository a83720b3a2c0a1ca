"""What a file holds, as facts and in words."""

import dataclasses
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sepviewer.data.arrays import AXES, describe_shape
from sepviewer.data.bank import CPFactors
from sepviewer.data.deep_bank import DeepBank
from sepviewer.data.image import Image, describe_interval, describe_spacing
from sepviewer.data.model import ModelRecord
from sepviewer.images.files import axes_of, read_image
from sepviewer.io import models
from sepviewer.io.banks import files as banks
from sepviewer.segmentation.settings import NATIVE_SIZE


@dataclass(frozen=True)
class Description:
    facts: dict[str, Any]
    words: dict[str, str]

    def lines(self) -> list[str]:
        rows = [f"  {label + ':':<12}{text}" for label, text in self.words.items() if text]
        return [f"{self.facts['file']} ({self.facts['kind']})", *rows]


def describe_file(path: Path, series: int, **corrections: Any) -> Description:
    if path.suffix.lower() in set(banks.SUFFIXES) - {".tif", ".tiff"}:
        kind, (facts, words) = "bank", _bank(path)
    elif path.suffix == models.SUFFIX or zipfile.is_zipfile(path):
        kind, (facts, words) = "model", _model(path)
    else:
        kind, (facts, words) = "image", _image(read_image(path, series, **corrections))
    return Description({"file": str(path), "kind": kind, **facts}, words)


def describe_size(image: Image) -> str:
    axes = axes_of(image)
    sizes = describe_shape(tuple(image.data.shape[AXES.index(axis)] for axis in axes))
    return f"{sizes} ({axes}), {image.data.dtype.name}"


def describe_features(record: ModelRecord) -> str:
    names = record.channel_names or [str(n + 1) for n in range(record.channels)]
    used = [names[levels.channel] for levels in record.normalise.levels]
    channels = f"channel{'s' * (len(used) > 1)} {', '.join(used)}"
    dimensions = 3 if record.volumetric else 2
    pixel = record.resample.spacing[2]
    width = NATIVE_SIZE * record.resample.shrink[2] * (pixel or 1)
    size = "about" if record.resample.shrink[2] > 1 else "up to"
    return (
        f"{channels}; {dimensions}D; structures {size} {width:.3g} {'µm' if pixel else 'px'} wide"
    )


def _image(image: Image) -> tuple[dict[str, Any], dict[str, str]]:
    facts = {
        "sizes": dict(zip(AXES, image.data.shape, strict=True)),
        "dtype": image.data.dtype.name,
        "spacing_um": dict(zip("ZYX", image.spacing, strict=True)),
        "interval_s": image.interval,
        "series_count": image.series_count,
        "channel_names": image.channel_names,
        "notes": image.notes,
    }
    return facts, {
        "size": describe_size(image),
        "voxel size": describe_spacing(image.spacing),
        "interval": describe_interval(image.interval) if image.interval else "",
        "channels": ", ".join(image.channel_names),
        "classes": ", ".join(f"{entry.number} {entry.name}" for entry in image.classes),
        "note": " ".join(image.notes),
    }


def _model(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    record = models.read_model(path)
    stages = [stage.kind for stage in record.stages]
    facts = {
        "classes": [dataclasses.asdict(entry) for entry in record.classes],
        "background": record.background,
        "channels": record.channels,
        "channel_names": record.channel_names,
        "spacing_um": dict(zip("ZYX", record.resample.spacing, strict=True)),
        "channels_used": [levels.channel for levels in record.normalise.levels],
        "sensitivity": dict(zip(record.classifier.numbers, record.bias.sensitivity, strict=True)),
        "stages": stages,
    }
    return facts, {
        "classes": ", ".join(f"{entry.number} {entry.name}" for entry in record.classes),
        "background": f"class {record.background}",
        "channels": ", ".join(filter(None, record.channel_names)) or str(record.channels),
        "voxel size": describe_spacing(record.resample.spacing),
        "uses": describe_features(record),
        "stages": ", ".join(stages),
    }


def _bank(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    contents = banks.read_arrays(path)
    if isinstance(contents, CPFactors):
        shape = contents.shape
        facts = {"shape": shape, "rank": contents.rank, "error": contents.error}
        words = {"filters": describe_shape(shape), "rank": str(contents.rank)}
        return facts, {**words, "error": f"{contents.error:.4f}"}
    if isinstance(contents, DeepBank):
        ranks = [layer.rank for layer in contents.layers]
        facts = {"layers": [layer.shape for layer in contents.layers], "ranks": ranks}
        return facts, {"layers": str(len(ranks)), "ranks": ", ".join(map(str, ranks))}
    shapes = {key: stored.values.shape for key, stored in contents.items()}
    listed = "; ".join(f"{key} {describe_shape(shape)}".strip() for key, shape in shapes.items())
    return {"arrays": shapes}, {"arrays": listed}
