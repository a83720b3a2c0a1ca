"""Reading a time point as a model sees it: normalised, at its voxel size, mirrored at the edges."""

import dataclasses
import weakref
from typing import Any

import numpy as np

from sepviewer.core import levels
from sepviewer.core.edges import mirror, mirrored_part, widened
from sepviewer.core.resampling import interpolation
from sepviewer.data.arrays import Array, Box, Floats, box_shape
from sepviewer.data.denoising import Denoise
from sepviewer.data.errors import VoxelSizeError
from sepviewer.data.image import SAME_SIZE, Image, describe_spacing
from sepviewer.data.stages import Margin, Normalise, Resample
from sepviewer.workflows.denoised_inputs import DenoisedInputs, emptied_noise
from sepviewer.workflows.sampling import sample_patches

MAX_RESAMPLING = 8.0


class Exposures:
    """Remembers the exposure of each channel and time point, for as long as its image lives."""

    def __init__(self) -> None:
        self._known = weakref.WeakKeyDictionary[Image, dict[tuple[int, int], levels.Exposure]]()
        self._denoised = DenoisedInputs()

    def denoised(self, image: Image, stage: Denoise | None) -> Image:
        """The image as a model with this stage sees it. It is the same on every call."""
        return self._denoised.of(image, stage)

    def of(self, image: Image, frame: int, channel: int) -> levels.Exposure:
        known = self._known.setdefault(image, {})
        if (frame, channel) not in known:
            found = levels.measure_exposure(sample_patches(image, frame, channel))
            if noise := emptied_noise(image, frame, channel):
                found = dataclasses.replace(found, noise=noise, contrast=0, non_gaussianity=0)
            known[frame, channel] = found
        return known[frame, channel]


def working_shape(image: Image, stage: Resample, volumetric: bool) -> tuple[int, ...]:
    """The image's size at the model's voxel size. Slices stay as they are for 2D features."""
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


class Frame:
    """One time point of an image, on a grid of `shape`."""

    def __init__(
        self,
        image: Image,
        index: int,
        stage: Normalise,
        shape: tuple[int, ...],
        exposures: Exposures,
    ) -> None:
        self.image, self.index, self.shape, self._levels = image, index, shape, stage.levels
        self.scaling = tuple(
            (trained.offset, trained.scale)
            if stage.same_scale
            else levels.offset_and_scale(exposures.of(image, index, trained.channel), trained)
            for trained in stage.levels
        )
        self.noise = tuple(trained.noise for trained in stage.levels)
        self.key = (
            image,
            index,
            shape,
            self.scaling,
            self.noise,
            tuple(c.channel for c in stage.levels),
        )
        """Frames with equal keys read alike."""

    def read(self, box: Box, margin: Margin) -> list[Floats]:
        """Return each channel's finite ZYX values: `box` of this grid, and `margin` around it."""
        wide = widened(box, margin)
        taps = list(
            map(interpolation, mirrored_part(wide, self.shape), self.shape, self.image.volume_shape)
        )
        source = tuple(tap.span for tap in taps)
        block = self._normalised(source)
        if self._may_have_gaps and np.isnan(block).any():
            block = self._filled(source)
        for axis, tap in enumerate(taps, 1):
            block = tap.apply(block, axis)
        return [mirror(channel, wide, self.shape) for channel in block]

    def missing(self, box: Box) -> Array | None:
        """Where, in a box of the image's own grid, no channel has a value; None if nowhere."""
        if not self._may_have_gaps:
            return None
        gaps: Any = ~np.isfinite(self._raw(box)).any(axis=0)
        return gaps if gaps.any() else None

    @property
    def _may_have_gaps(self) -> bool:
        return np.dtype(self.image.data.dtype).kind == "f"

    def _raw(self, box: Box) -> list[Array]:
        channels = [trained.channel for trained in self._levels]
        if channels == list(range(self.image.channels)):
            # One read, since a file's channels are often stored, and decoded, together.
            return list(np.asarray(self.image.data[self.index, slice(None), *box]))
        return [np.asarray(self.image.data[self.index, channel, *box]) for channel in channels]

    def _normalised(self, box: Box) -> Floats:
        block = np.empty((len(self._levels), *box_shape(box)), np.float32)
        for raw, scaling, out in zip(self._raw(box), self.scaling, block, strict=True):
            levels.normalise(raw, *scaling, out)
        return block

    def _filled(self, box: Box) -> Floats:
        # A wider box, so that a gap is filled alike whichever tile it is seen from.
        planes, *spans = box
        wide = [
            slice(max(0, span.start - levels.FILL_REACH), min(size, span.stop + levels.FILL_REACH))
            for span, size in zip(spans, self.image.volume_shape[1:], strict=True)
        ]
        block = self._normalised((planes, *wide))
        for volume, trained in zip(block, self._levels, strict=True):
            levels.fill_gaps(volume, trained.median)
        y, x = (
            slice(s.start - w.start, s.stop - w.start) for s, w in zip(spans, wide, strict=True)
        )
        return block[..., y, x]
