"""The settings of denoising, and its preview."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from psygnal import SignalGroupDescriptor

from sepviewer.data.bank import FilterBank
from sepviewer.data.denoising import Denoise
from sepviewer.denoising.denoiser import Denoiser
from sepviewer.denoising.preview import Comparison
from sepviewer.gui.base.document import Preview


@dataclass(eq=False)
class DenoisingState:
    events: ClassVar[Any] = SignalGroupDescriptor()

    settings: Denoise = field(default_factory=Denoise)
    denoiser: Denoiser | None = None
    channel: int = 0
    dictionary: FilterBank | None = None
    """The one that was learned for `channel`, in the time point on show."""
    tunes_dictionary: bool = False
    """The Filters step is about the dictionary, and not the model's bank."""
    comparison: Comparison = Comparison.HALVES
    preview: Preview | None = None
    advice: str = ""
