"""Reading a time point as a model sees it: normalised, at its voxel size, mirrored at the edges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array, Box, Floats, Margin, box_shape
from sepviewer.data.errors import VoxelSizeError
from sepviewer.data.features import Normalise, Resample
from sepviewer.data.image import SAME_SIZE, Image, describe_spacing
from sepviewer.kernels import normalisation
from sepviewer.kernels.intensity import Rescaling
from sepviewer.kernels.padding import expand_box, mirror, mirrored_part
from sepviewer.kernels.resampling import interpolation

MAX_RESAMPLING = 8.0


def working_shape(image: Image, stage: Resample, volumetric: bool) -> tuple[int, ...]:
    """Return the image's size at the model's voxel size. 2D features leave slices as they are."""
    shape = []
    for axis, (size, own, wanted) in enumerate(
        zip(image.volume_shape, image.spacing, stage.spacing, strict=True)
    ):
        ratio = own / wanted if own and wanted and size > 1 and (axis or volumetric) else 1.0
        difference = max(ratio, 1 / ratio)
        if difference > MAX_RESAMPLING * (1 + 1e-6):
            raise VoxelSizeError(
                f"{image.name} states a voxel size of {describe_spacing(image.spacing)}, over "
                f"{MAX_RESAMPLING:g} times off the model's {describe_spacing(stage.spacing)}. "
                "If one of them is wrong, ignore the voxel size."
            )
        ratio = (1.0 if difference < SAME_SIZE else ratio) / stage.shrink[axis]
        shape.append(max(1, round(size * ratio)))
    return tuple(shape)


class NormalisedFrame:
    """One time point of an image, on a grid of `shape`.

    `channels` and `rescalings` have an entry for each of the stage's levels.
    """

    def __init__(
        self,
        image: Image,
        index: int,
        stage: Normalise,
        shape: tuple[int, ...],
        channels: Sequence[int],
        rescalings: Sequence[Rescaling],
    ) -> None:
        self.image, self.index, self.shape, self._levels = image, index, shape, stage.levels
        self._channels, self._despeckle = list(channels), stage.despeckle
        self.scaling = tuple(
            (offset + gain * trained.offset, gain * trained.scale)
            for trained, (gain, offset) in zip(stage.levels, rescalings, strict=True)
        )
        self.noise = tuple(trained.noise for trained in stage.levels)
        fills = tuple(trained.median for trained in stage.levels if self._may_have_gaps)
        reading = self.scaling, self.noise, fills, stage.despeckle
        self.key = image, index, shape, tuple(channels), reading
        """Frames with equal keys read alike."""

    def read(self, box: Box, margin: Margin) -> list[Floats]:
        """Return each channel's finite ZYX values: `box` of this grid, and `margin` around it."""
        wide = expand_box(box, margin)
        taps = list(
            map(
                interpolation,
                mirrored_part(wide, self.shape),
                self.shape,
                self.image.volume_shape,
                strict=True,
            )
        )
        block = self._normalised(tuple(tap.span for tap in taps))
        for axis, tap in enumerate(taps, 1):
            block = tap.apply(block, axis)
        return [mirror(channel, wide, self.shape) for channel in block]

    def missing(self, box: Box) -> Array | None:
        """Return where, in a box of the image's grid, no channel has a value or one was not
        acquired.
        """
        if not self._may_have_gaps:
            return None
        gaps: Any = ~np.isfinite(self._raw(box)).any(axis=0)
        for channel in self._channels if self.image.missing else ():
            gaps[self.image.lacks(self.index, channel, box[0])] = True
        return gaps if gaps.any() else None

    @property
    def _may_have_gaps(self) -> bool:
        return np.dtype(self.image.data.dtype).kind == "f" or bool(self.image.missing)

    def _raw(self, box: Box) -> list[Array]:
        image, index, channels = self.image, self.index, self._channels
        if sorted(channels) == list(range(image.channels)):
            # One read, since a file's channels are often stored, and decoded, together.
            blocks: Any = np.asarray(image.data[index, slice(None), *box])
        else:
            blocks = {channel: np.asarray(image.data[index, channel, *box]) for channel in channels}
        return [image.with_gaps(index, channel, box, blocks[channel]) for channel in channels]

    def _normalised(self, box: Box) -> Floats:
        # A wider box, so that hot pixels and gaps are mended alike from whichever tile.
        (planes, *spans), reach = box, 1 + normalisation.FILL_REACH * self._may_have_gaps
        wide = [
            slice(max(0, span.start - reach), min(size, span.stop + reach))
            for span, size in zip(spans, self.image.volume_shape[1:], strict=True)
        ]
        y, x = (
            slice(s.start - w.start, s.stop - w.start) for s, w in zip(spans, wide, strict=True)
        )
        block = np.empty((len(self._levels), *box_shape(box)), np.float32)
        for raw, scaling, trained, out in zip(
            self._raw((planes, *wide)), self.scaling, self._levels, block, strict=True
        ):
            normalisation.normalise(raw, *scaling, volume := np.empty(raw.shape, np.float32))
            if self._despeckle:
                volume = normalisation.remove_hot_pixels(volume, trained.noise)
            normalisation.compress_highlights(volume)
            if self._may_have_gaps:
                normalisation.fill_gaps(volume, trained.median)
            out[:] = volume[:, y, x]
        return block
