"""Segment microscopy images from a few strokes, with learned separable filters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sepviewer.data.bank import FilterBank as FilterBank
    from sepviewer.data.denoising import Denoise as Denoise
    from sepviewer.data.errors import Cancelled as Cancelled
    from sepviewer.data.errors import SepviewerError as SepviewerError
    from sepviewer.data.image import Image as Image
    from sepviewer.data.image import PixelClass as PixelClass
    from sepviewer.workflows.banks import generate_bank as generate_bank
    from sepviewer.workflows.banks import read_bank as read_bank
    from sepviewer.workflows.banks import write_bank as write_bank
    from sepviewer.workflows.cnn import separate_convolutions as separate_convolutions
    from sepviewer.workflows.denoising import denoise as denoise
    from sepviewer.workflows.denoising import learn_dictionary as learn_dictionary
    from sepviewer.workflows.evaluation import evaluate as evaluate
    from sepviewer.workflows.ilastik import read_ilastik_strokes as read_ilastik_strokes
    from sepviewer.workflows.images import read_image as read_image
    from sepviewer.workflows.images import write_image as write_image
    from sepviewer.workflows.learning import learn_bank as learn_bank
    from sepviewer.workflows.measurement import Measurement as Measurement
    from sepviewer.workflows.measuring import measure as measure
    from sepviewer.workflows.model import Model as Model
    from sepviewer.workflows.model import load_model as load_model
    from sepviewer.workflows.progress import Progress as Progress
    from sepviewer.workflows.refining import refine as refine
    from sepviewer.workflows.sdtdl import SDTDLClassifier as SDTDLClassifier
    from sepviewer.workflows.separable import SeparableBank as SeparableBank
    from sepviewer.workflows.separation import separate as separate
    from sepviewer.workflows.sorter_files import load_sorter as load_sorter
    from sepviewer.workflows.sorting import Sorter as Sorter
    from sepviewer.workflows.training import train as train

# Imported on first use, so that `sepviewer --help` does not wait for NumPy and numba.
_HOMES = {
    "Cancelled": "data.errors",
    "Denoise": "data.denoising",
    "FilterBank": "data.bank",
    "Image": "data.image",
    "Measurement": "workflows.measurement",
    "Model": "workflows.model",
    "PixelClass": "data.image",
    "Progress": "workflows.progress",
    "SDTDLClassifier": "workflows.sdtdl",
    "SeparableBank": "workflows.separable",
    "SepviewerError": "data.errors",
    "Sorter": "workflows.sorting",
    "denoise": "workflows.denoising",
    "evaluate": "workflows.evaluation",
    "generate_bank": "workflows.banks",
    "learn_bank": "workflows.learning",
    "learn_dictionary": "workflows.denoising",
    "load_model": "workflows.model",
    "load_sorter": "workflows.sorter_files",
    "measure": "workflows.measuring",
    "read_bank": "workflows.banks",
    "read_ilastik_strokes": "workflows.ilastik",
    "read_image": "workflows.images",
    "refine": "workflows.refining",
    "separate": "workflows.separation",
    "separate_convolutions": "workflows.cnn",
    "train": "workflows.training",
    "write_bank": "workflows.banks",
    "write_image": "workflows.images",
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
