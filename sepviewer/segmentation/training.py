"""Training a model from strokes or masks."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from sepviewer.banks.separation import SeparateSettings
from sepviewer.data.denoising import Denoise
from sepviewer.data.image import Image, PixelClass, as_images
from sepviewer.execution.progress import Progress
from sepviewer.images.labels import labels_as_strokes, one_each
from sepviewer.segmentation.model import Model
from sepviewer.segmentation.settings import (
    TrainSettings,
)
from sepviewer.segmentation.trainer import Trainer


def train(
    images: Sequence[Any],
    strokes: Sequence[Any] | None = None,
    *,
    masks: Sequence[Any] | None = None,
    within: Sequence[Any] | None = None,
    mask_kind: str | None = None,
    classes: Sequence[PixelClass] = (),
    background: int | None = None,
    channels: Sequence[int] | None = None,
    ignore_channel_names: bool = False,
    structure_size: float | None = None,
    dimensions: int | None = None,
    directional: bool = False,
    same_scale: bool = False,
    denoise: Denoise | bool | None = None,
    bank: Any = None,
    rank: int | None = None,
    sparsity: float = 0.0,
    features: str = "full",
    head: str = "network",
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """Learn to classify pixels from painted strokes, or from complete masks.

    Parameters
    ----------
    images : sequence of Image or array
        An array is (y, x) or (z, y, x).
    strokes : sequence of Image or array, optional
        For each image, class numbers at its size; 0 is unpainted.
    masks : sequence of Image or array, optional
        In place of strokes, a complete mask of each image; 0 is background.
    within : sequence of Image or array, optional
        The field of view of each mask, outside which nothing is labelled.
    mask_kind : {"classes", "objects", "binary", "probability"}, optional
        What the values of a mask mean. By default that is inferred, and noted in the result.
    classes : sequence of PixelClass
        Names and colours; by default those that the strokes carry.
    background : int, optional
        The number of the background class; by default the lowest.
    channels : sequence of int, optional
        The channels to use, counted from 0; by default those that help.
    ignore_channel_names : bool
        Take the channels of every image by position.
    structure_size : float, optional
        The structures' width, in µm if the images have a voxel size and else in pixels. By default
        it is estimated from the strokes.
    dimensions : {2, 3}, optional
        Whether features are taken slice by slice or in 3D; by default the voxel size decides.
    directional : bool
        Let a class depend on its direction in the image.
    same_scale : bool
        Brightness itself is the signal: never rescale an image, and vary gains only a little.
    denoise : bool or Denoise, optional
        Make the model denoise each image first. It also does if the training images were denoised,
        and then in the same way.
    bank : DeepBank, FilterBank, SeparableBank or array, optional
        The filters. The default is the built-in deep bank or, with other `features` than "full",
        the built-in bank of one layer. A dense one is separated first.
    rank : int, optional
        How many separable filters stand for the bank, as in `separate`.
    sparsity : float
        From 0 to 1, as in `separate`.
    features : str
        With "full", a deep bank's planes are classified beside the invariants, and a bank of one
        layer finds ridges in the scores; `bank` replaces the built-in one of its kind. "combined"
        has no deep bank, and classifies the responses of the one layer. "invariants" uses no bank.
        As in the thesis, "separable", "reconstructed" and "dense" use the bank's responses alone,
        and "oof" uses oriented flux.
    head : {"network", "forest", "logistic"}
        The kind of classifier.
    seed : int
        Fixes the random choices, so that equal inputs give equal results.
    threads : int, optional
        How many threads to use; by default one for each available core.
    progress : Progress, optional
        Is told the fraction done, and can cancel the call.

    Returns
    -------
    Model
        Its `notes` say how masks were read.
    """
    settings = TrainSettings(
        bank=bank,
        separation=SeparateSettings(rank, sparsity),
        channels=channels,
        structure_size=structure_size,
        dimensions=dimensions,
        directional=directional,
        same_scale=same_scale,
        features=features,
        head=head,
        classes=classes,
        background=background,
        seed=seed,
        denoise=Denoise() if denoise is True else denoise or None,
        ignore_channel_names=ignore_channel_names,
    )
    return train_with(settings, images, strokes, masks, within, mask_kind, threads, progress)


def train_with(
    settings: TrainSettings,
    images: Sequence[Any],
    strokes: Sequence[Any] | None = None,
    masks: Sequence[Any] | None = None,
    within: Sequence[Any] | None = None,
    mask_kind: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """Do what `train` does, with its settings in one record."""
    pictures, chosen = as_images(images), settings
    painted, notes = labels_as_strokes(pictures, strokes, masks, within, mask_kind)
    labels = one_each(strokes if masks is None else masks, "labels", len(pictures))
    # Results, and strokes exported from the window, carry their classes and their background.
    for own in (source for source in labels if isinstance(source, Image) and source.classes):
        classes, background = chosen.classes or own.classes, chosen.background or own.background
        chosen = dataclasses.replace(chosen, classes=classes, background=background or None)
    return Model(Trainer().fit(pictures, painted, chosen, threads, progress).record, notes)
