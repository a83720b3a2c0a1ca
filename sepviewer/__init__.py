"""Segment microscopy images from a few strokes, with learned separable filters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sepviewer.banks.cnn_compression import separate_convolutions as separate_convolutions
    from sepviewer.banks.learning import learn_bank as learn_bank
    from sepviewer.banks.library import generate_bank as generate_bank
    from sepviewer.banks.library import read_bank as read_bank
    from sepviewer.banks.library import write_bank as write_bank
    from sepviewer.banks.separable import SeparableBank as SeparableBank
    from sepviewer.banks.separation import separate as separate
    from sepviewer.data.bank import FilterBank as FilterBank
    from sepviewer.data.denoising import Denoise as Denoise
    from sepviewer.data.errors import Cancelled as Cancelled
    from sepviewer.data.errors import SepviewerError as SepviewerError
    from sepviewer.data.image import Image as Image
    from sepviewer.data.image import PixelClass as PixelClass
    from sepviewer.denoising.denoiser import denoise as denoise
    from sepviewer.denoising.denoiser import learn_dictionary as learn_dictionary
    from sepviewer.execution.progress import Progress as Progress
    from sepviewer.images.files import read_image as read_image
    from sepviewer.images.files import write_image as write_image
    from sepviewer.images.ilastik import read_ilastik_strokes as read_ilastik_strokes
    from sepviewer.measuring.measure import measure as measure
    from sepviewer.measuring.result import Measurement as Measurement
    from sepviewer.object_classes.classifier import Sorter as Sorter
    from sepviewer.object_classes.estimator import SDTDLClassifier as SDTDLClassifier
    from sepviewer.object_classes.files import load_sorter as load_sorter
    from sepviewer.refining.refine import refine as refine
    from sepviewer.segmentation.evaluation import evaluate as evaluate
    from sepviewer.segmentation.model import Model as Model
    from sepviewer.segmentation.model import load_model as load_model
    from sepviewer.segmentation.training import train as train

# Imported on first use, so that `sepviewer --help` does not wait for NumPy and numba.
_HOMES = {
    "Cancelled": "data.errors",
    "Denoise": "data.denoising",
    "FilterBank": "data.bank",
    "Image": "data.image",
    "Measurement": "measuring.result",
    "Model": "segmentation.model",
    "PixelClass": "data.image",
    "Progress": "execution.progress",
    "SDTDLClassifier": "object_classes.estimator",
    "SeparableBank": "banks.separable",
    "SepviewerError": "data.errors",
    "Sorter": "object_classes.classifier",
    "denoise": "denoising.denoiser",
    "evaluate": "segmentation.evaluation",
    "generate_bank": "banks.library",
    "learn_bank": "banks.learning",
    "learn_dictionary": "denoising.denoiser",
    "load_model": "segmentation.model",
    "load_sorter": "object_classes.files",
    "measure": "measuring.measure",
    "read_bank": "banks.library",
    "read_ilastik_strokes": "images.ilastik",
    "read_image": "images.files",
    "refine": "refining.refine",
    "separate": "banks.separation",
    "separate_convolutions": "banks.cnn_compression",
    "train": "segmentation.training",
    "write_bank": "banks.library",
    "write_image": "images.files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
