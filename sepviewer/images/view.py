"""What a canvas shows of an image: a bounded part of it, whatever the image's size."""

import math
from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array, Box, box_shape, overlap
from sepviewer.data.image import Image
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import split
from sepviewer.images.sampling import sample_patches

_MOST_SIDE = 2048
_MOST_VOLUME_SIDE = 1024
_MOST_VOXELS = 2**24
_READ_VOXELS = 2**22


@dataclass(frozen=True)
class View:
    """Every `steps`-th voxel from `starts` to `stops` of one time point.

    A flat view is seen along the axis `normal`, and shows the maximum along it; that is a slice
    when the view is one voxel thick. A volume has no normal.
    """

    image: Image
    frame: int
    starts: tuple[int, ...]
    stops: tuple[int, ...]
    steps: tuple[int, ...]
    normal: int | None

    @classmethod
    def flat(cls, image: Image, frame: int, normal: int, depth: int | None, visible: Box) -> View:
        """Return the slice at `depth` or, for None, the projection; whole, or else around
        `visible`.
        """
        sizes = image.volume_shape
        starts, stops, steps = [0, 0, 0], list(sizes), [1, 1, 1]
        if depth is not None:
            starts[normal], stops[normal] = depth, depth + 1
        for axis in {0, 1, 2} - {normal}:
            if sizes[axis] > _MOST_SIDE:
                seen = min(sizes[axis], max(1, visible[axis].stop - visible[axis].start))
                step = steps[axis] = 2 ** max(0, math.ceil(math.log2(seen / (0.75 * _MOST_SIDE))))
                # On a coarse grid, so that small pans need no new reading.
                grid, length = step * _MOST_SIDE // 8, step * _MOST_SIDE
                centre = (visible[axis].start + visible[axis].stop) // 2
                start = min(centre - length // 2 + grid // 2, sizes[axis] - length + grid - 1)
                starts[axis] = max(0, start // grid * grid)
                stops[axis] = min(sizes[axis], starts[axis] + length)
        return cls(image, frame, tuple(starts), tuple(stops), tuple(steps), normal)

    @classmethod
    def volume(cls, image: Image, frame: int) -> View:
        """Read the whole stack, thinned along its finest axes until a graphics card can hold it."""
        sizes = np.array(image.volume_shape)
        steps = -(-sizes // _MOST_VOLUME_SIDE)
        while np.prod(-(-sizes // steps)) > _MOST_VOXELS:
            steps[
                np.argmin(np.where(sizes > 16 * steps, steps * display_spacing(image), np.inf))
            ] += 1
        return cls(image, frame, (0, 0, 0), image.volume_shape, tuple(steps.tolist()), None)

    @property
    def box(self) -> Box:
        return tuple(map(slice, self.starts, self.stops, self.steps, strict=True))

    @property
    def axes(self) -> list[int]:
        """Those of z, y and x that are shown."""
        return [axis for axis in range(3) if axis != self.normal]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(box_shape(self.box)[axis] for axis in self.axes)

    @property
    def is_slice(self) -> bool:
        return self.normal is not None and box_shape(self.box)[self.normal] == 1

    def flatten(self, block: Array) -> Array:
        """Project (…, z, y, x) values along the normal."""
        return block if self.normal is None else np.fmax.reduce(block, axis=self.normal - 3)

    def merge(self, picture: Array, block: Array, box: Box) -> None:
        """Add the values of a box of the image to a picture of this view, begun as zeros or NaN."""
        if shared := overlap(self.box, box):
            target = picture[tuple(shared[0][axis] for axis in self.axes)]
            np.fmax(target, self.flatten(block[shared[1]]), out=target)


def display_spacing(image: Image) -> tuple[float, ...]:
    """Return the (z, y, x) voxel size in µm, or in pixels for an image that has no pixel size."""
    z, y, x = image.spacing
    if not x:
        return 1.0, 1.0, 1.0
    # A file whose sizes are out of all proportion would otherwise be drawn as a line.
    return (*(size if size and 1e-3 < size / x < 1e3 else x for size in (z, y)), x)


def read_view(view: View, image: Image, progress: Progress) -> Array:
    """Return (C, *view.shape) of the view's image, or of another of its size."""
    shape = box_shape(view.box)
    planes = max(1, _READ_VOXELS // (shape[1] * shape[2]))

    def read(slab: Box) -> Array:
        z = range(view.starts[0], view.stops[0], view.steps[0])[slab[0]]
        box = (slice(z.start, min(z.stop, view.stops[0]), z.step), *view.box[1:])
        return view.flatten(np.asarray(image.data[view.frame, :, *box]))

    parts = []
    for slab in split(shape[:1], [planes]):
        parts.append(read(slab))
        if view.normal == 0:
            parts = [np.fmax.reduce(parts)]
        progress(slab[0].stop / shape[0])
    picture = parts[0] if view.normal == 0 else np.concatenate(parts, axis=1)
    small = picture.dtype.kind == "u" and picture.dtype.itemsize <= 2
    return np.ascontiguousarray(picture, picture.dtype.name if small else np.float32)


@dataclass(frozen=True)
class Contrast:
    """The values of a channel that are shown as black and as full colour, within its `extent`."""

    limits: tuple[float, float]
    extent: tuple[float, float]


def automatic_contrast(image: Image, frame: int, channel: int) -> Contrast:
    values = np.concatenate([patch.ravel() for patch in sample_patches(image, frame, channel)])
    values = np.sort(values[np.isfinite(values)].astype(np.float32))
    if not len(values) or values[0] == values[-1]:
        level = float(values[0]) if len(values) else 0.0
        return Contrast((level, level + (abs(level) or 1)), (level, level + (abs(level) or 1)))
    low = values[len(values) // 1000]
    # The top is taken among the pixels above black, since a stack can be nearly all zeros.
    above = values[np.searchsorted(values, low, side="right") :]
    low, high = (low, above[-1 - len(above) // 20_000]) if len(above) else (values[0], values[-1])
    return Contrast((float(low), float(high)), (float(values[0]), float(values[-1])))


def is_colour_picture(image: Image) -> bool:
    return image.channels == 3 and image.data.dtype == np.uint8 and not image.channel_names
