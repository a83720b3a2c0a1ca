"""Which scale each channel and time point of an image is read on."""

from collections.abc import Sequence

import numpy as np

from sepviewer.data.features import Background, Normalise, TrainingIntensity
from sepviewer.data.image import Image
from sepviewer.denoising.denoiser import PROVENANCE_KEY
from sepviewer.images.sampling import IntensityStatsCache, sampled_frames
from sepviewer.kernels import intensity
from sepviewer.kernels.intensity import BackgroundStats, Rescaling


class ChannelHistory:
    """One channel's background, and how much of its signal is left, through a movie."""

    def __init__(
        self, image: Image, channel: int, bright: bool, cache: IntensityStatsCache
    ) -> None:
        self._frames = sampled_frames(image)
        self._sides = [cache.of(image, frame, channel).side(bright) for frame in self._frames]
        self.left = intensity.bleaching(self._sides)
        self.bleaches = bool(self.left[-1] < 1)
        side = (
            self._sides[0]
            if self.bleaches
            else BackgroundStats(*np.median(self._sides, axis=0).tolist())
        )
        # What denoising leaves depends on the content, and so is no evidence.
        self.side = side._replace(noise=0.0) if PROVENANCE_KEY in image.provenance else side
        self.background = Background(
            *self.side[:3], bright=bright, pixel_type=np.dtype(image.data.dtype).name
        )

    def since_start(self, frame: int, left: Sequence[float]) -> Rescaling:
        gain = float(np.exp(np.interp(frame, self._frames, np.log(left))))
        level = float(np.interp(frame, self._frames, [side.level for side in self._sides]))
        return Rescaling(gain, level - gain * self.side.level)


class ImageScale:
    """How an image's `channels`, one for each of a stage's levels, relate to training's scale."""

    def __init__(
        self, image: Image, channels: Sequence[int], stage: Normalise, cache: IntensityStatsCache
    ) -> None:
        self._image, self._channels = image, channels
        self._encodings = [Rescaling()] * len(channels)
        self._bleaching: dict[int, tuple[ChannelHistory, list[float]]] = {}
        if stage.same_scale:
            return
        backgrounds, histories = [levels.background for levels in stage.levels], []
        for index, (channel, levels) in enumerate(zip(channels, stage.levels, strict=True)):
            trained = backgrounds[index] = levels.background or _assumed_background(levels)
            histories.append(history := ChannelHistory(image, channel, trained.bright, cache))
            side = history.side
            if not levels.background:  # like is compared with like
                whole = cache.of(image, 0, channel)
                side = side._replace(level=whole.median, noise=side.noise and whole.noise)
            self._encodings[index] = intensity.find_rescaling(
                side, history.background.pixel_type, trained, levels.scale
            )
        if stage.colour:
            self._encodings = intensity.shared_gain(self._encodings, [*filter(None, backgrounds)])
        mildest = np.max([history.left for history in histories], axis=0)
        for index, history in enumerate(histories):
            if (left := mildest if stage.colour else history.left)[-1] < 1:
                self._bleaching[index] = history, left.tolist()

    def at(self, frame: int) -> list[Rescaling]:
        each = list(self._encodings)
        for index, (history, left) in self._bleaching.items():
            each[index] = history.since_start(frame, left).after(each[index])
        return each

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each way in which some of the channels were rescaled."""
        reasons: dict[str, list[int]] = {}
        for index, (gain, offset) in enumerate(self._encodings):
            if (gain, offset) != Rescaling():
                shift = f", with an offset of {offset:.4g}" * bool(offset)
                text = f"its values are {gain:.4g} times those of the training images{shift}"
                reasons.setdefault(text, []).append(index)
        for index, (_, left) in self._bleaching.items():
            text = f"its signal fades steadily, to {left[-1]:.0%} in the last time point"
            reasons.setdefault(text, []).append(index)
        return tuple(f"{self._name(some)} was rescaled: {why}." for why, some in reasons.items())

    def _name(self, indices: Sequence[int]) -> str:
        if len(indices) == len(self._channels):
            return self._image.name
        numbers = ", ".join(str(self._channels[index] + 1) for index in indices)
        return f"Channel {numbers} of {self._image.name}"


def _assumed_background(levels: TrainingIntensity) -> Background:
    """Infer the background of a model of formats 1 to 3.

    For models of formats 1 to 3, which hold the median and the noise of the whole image.
    """
    highest = levels.offset + levels.scale
    pixel_type = "float32" if highest <= 1 else "uint8" if highest <= 255 else "uint16"
    level, noise = levels.offset + levels.median * levels.scale, levels.noise * levels.scale
    return Background(level, noise, levels.scale / 8, False, pixel_type)
