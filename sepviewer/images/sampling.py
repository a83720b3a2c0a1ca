"""A bounded sample of an image, by which its intensity and contrast are judged."""

import weakref
from collections.abc import Iterator

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.image import Image
from sepviewer.kernels import intensity
from sepviewer.kernels.intensity import IntensityStats

_MOST_FRAMES = 24
_MOVIE_PIXELS = 2**23

_SAMPLE_PLANES = 16
_PATCH = 255


def sample_patches(image: Image, frame: int, channel: int, most: int = 2**21) -> Iterator[Array]:
    """Return about `most` pixels of a channel, from all over the volume, and the same on every
    call.

    A time point that lacks the channel is stood in for by the nearest that has it.
    """
    depth, height, width = image.volume_shape
    slices = np.arange(depth)
    if image.missing:
        nearest = sorted(range(image.frames), key=lambda other: abs(other - frame))
        frame = next((t for t in nearest if not all(image.lacks(t, channel))), frame)
        slices = np.flatnonzero(np.logical_not(image.lacks(frame, channel)))
        slices, depth = (slices, len(slices)) if len(slices) else (np.zeros(1, int), 1)
    rows, columns = -(-height // _PATCH), -(-width // _PATCH)
    planes = min(depth, max(_SAMPLE_PLANES, most // (height * width)))
    wanted = max(1, round(most / planes / min(height, _PATCH) / min(width, _PATCH)))
    rng = np.random.default_rng(0)
    for z in slices[(2 * np.arange(planes) + 1) * depth // (2 * planes)].tolist():
        if wanted >= rows * columns or planes * height * width <= most:
            yield np.asarray(image.data[frame, channel, z])
            continue
        for place in np.sort(rng.choice(rows * columns, wanted, replace=False)).tolist():
            y = max(0, min(place // columns * _PATCH, height - _PATCH))
            x = max(0, min(place % columns * _PATCH, width - _PATCH))
            yield np.asarray(image.data[frame, channel, z, y : y + _PATCH, x : x + _PATCH])


class IntensityStatsCache:
    """Remembers the statistics of each image's channels, for as long as the image lives."""

    def __init__(self) -> None:
        self._known = weakref.WeakKeyDictionary[Image, dict[tuple[int, int], IntensityStats]]()

    def of(self, image: Image, frame: int, channel: int) -> IntensityStats:
        known = self._known.setdefault(image, {})
        if (frame, channel) not in known:
            most = _MOVIE_PIXELS // max(4, len(sampled_frames(image)))
            patches = sample_patches(image, frame, channel, most)
            known[frame, channel] = intensity.measure_intensity(patches)
        return known[frame, channel]


def sampled_frames(image: Image) -> list[int]:
    count = min(image.frames, _MOST_FRAMES)
    return np.linspace(0, image.frames - 1, count).round().astype(int).tolist()
