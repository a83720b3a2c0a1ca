"""Between napari's layers and sepviewer's images and strokes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sepviewer.data.arrays import AXES, Array, AxesView, Box, RegionArray
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, Spacing
from sepviewer.data.strokes import Strokes
from sepviewer.images.channels import LAYER_NAMES
from sepviewer.images.samples import Sample, neuron_sample, retina_sample

STROKES_KEY = "sepviewer strokes"
"""In the metadata of an image layer that comes with strokes."""


def image_of(layers: Sequence[Any]) -> Image:
    """Return image layers of one size, as the channels of an image.

    Their axes are the last of TZYX.
    """
    first = layers[0]
    if first.ndim > 4:
        raise SepviewerError(
            f"{first.name} has {first.ndim} axes, and at most time, z, y and x are understood. "
            "Split its channels into layers."
        )
    axes, parts = "TZYX"[-first.ndim :], []
    for layer in layers:
        data = layer.data[0] if layer.multiscale else layer.data
        parts.append(AxesView(data[..., :3], axes + "C") if layer.rgb else AxesView(data, axes))
    names = tuple(layer.name for layer in layers) * (len(layers) > 1)
    return Image(
        _Channels(parts), _spacing(first), first.name, names, provenance={LAYER_NAMES: True}
    )


def same_grid(first: Any, second: Any) -> bool:
    shapes = [tuple(layer.level_shapes[0][: layer.ndim]) for layer in (first, second)]
    plain = not (first.rgb or second.rgb)
    return (
        plain and shapes[0] == shapes[1] and np.array_equal(first.extent.world, second.extent.world)
    )


def placement_of(layer: Any) -> dict[str, Any]:
    """Return the keywords that lay a new layer over this one."""
    names = "scale", "translate", "rotate", "shear", "affine", "units"
    return {name: getattr(layer, name) for name in names}


class LayerView(RegionArray):
    """The last `ndim` axes of a TZYX array, which may be replaced by another of its size."""

    def __init__(self, source: Any, ndim: int) -> None:
        self.source, self.shape, self.dtype = source, tuple(source.shape[-ndim:]), source.dtype

    def read(self, box: Box) -> Array:
        return self.source[*[0] * (4 - self.ndim), *box]


class PaintableStrokes(LayerView):
    """Lets a Labels layer paint sparse strokes. It hears of every write, undoing included."""

    def __init__(self, strokes: Strokes, ndim: int, written: Callable[[], object]) -> None:
        super().__init__(strokes, ndim)
        self._written = written

    def __setitem__(self, key: tuple[Any, ...], values: Any) -> None:
        key = (*[0] * (4 - self.ndim), *key)
        spans = [
            range(size)[part] if isinstance(part, slice) else range(part, part + 1)
            for part, size in zip(key, self.source.shape, strict=True)
        ]
        old = self.source[tuple(slice(span.start, span.stop) for span in spans)]
        new = np.broadcast_to(values, self.source[key].shape).reshape(old.shape)
        for frame, before, after in zip(spans[0], old, new, strict=True):
            for number in np.unique(after[after != before]).tolist():
                corner = frame, *(span.start for span in spans[1:])
                self.source = self.source.painted(corner, after == number, number)
        self._written()


def retina_layers() -> list[Any]:
    return _layers(retina_sample())


def neuron_layers() -> list[Any]:
    return _layers(neuron_sample())


def _layers(sample: Sample) -> list[Any]:
    image = sample.image
    pixels = np.moveaxis(np.asarray(image)[0], 0, -1).squeeze()
    details: dict[str, Any] = {"name": image.name, "metadata": {STROKES_KEY: sample}}
    if image.spacing[2]:
        details |= {"scale": image.spacing, "units": ["µm"] * 3}
    return [(pixels, details, "image")]


def _spacing(layer: Any) -> Spacing:
    """Return a scale without a unit is taken as µm, unless it is 1 throughout."""
    sizes = [
        (size * unit).to("um").magnitude if unit.is_compatible_with("um") else size
        for size, unit in zip(map(abs, layer.scale[-3:]), layer.units[-3:], strict=True)
    ]
    calibrated = layer.units[-1].is_compatible_with("um") or set(sizes) != {1}
    z, y, x = (None, *sizes)[-3:] if calibrated else (None,) * 3
    return z, y, x


class _Channels(RegionArray):
    def __init__(self, parts: Sequence[RegionArray]) -> None:
        self._channels = [(part, c) for part in parts for c in range(part.shape[AXES.index("C")])]
        self.shape = parts[0].shape[0], len(self._channels), *parts[0].shape[2:]
        self.dtype = np.result_type(*(part.dtype for part in parts))

    def read(self, box: Box) -> Array:
        parts = [part[box[0], c, *box[2:]] for part, c in self._channels[box[1]]]
        return np.stack(parts, axis=1, dtype=self.dtype)
