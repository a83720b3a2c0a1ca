"""The model, its settings, and the work that waits for it to be trained."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from psygnal import Signal, SignalGroupDescriptor

from sepviewer.banks.separation import Bank, SeparateSettings
from sepviewer.data.deep_bank import DeepBank
from sepviewer.data.image import Image
from sepviewer.data.strokes import Strokes
from sepviewer.gui.base.document import Documents, Refinement
from sepviewer.segmentation.model import Model
from sepviewer.segmentation.settings import TrainSettings, pixel_size


@dataclass(eq=False)
class SegmentationState:
    events: ClassVar[Any] = SignalGroupDescriptor()
    result_changed = Signal()
    truth_changed = Signal()

    documents: Documents
    settings: TrainSettings = field(default_factory=TrainSettings)
    model: Model | None = None
    sensitivity: Mapping[int, float] = field(default_factory=dict)
    loaded_model: Model | None = None
    """A model from a file, used for as long as nothing is painted."""
    refinement: Refinement | None = None
    training: bool = False
    """The model does not reflect the latest strokes and settings yet."""
    advice: str = ""
    """What the user should know of the model or the overlay, such as what to paint next."""
    ignore_voxel_size: bool = False
    refusal: type[Exception] | None = None
    """The kind of error that keeps the model from being trained, or from meeting the image."""

    def __post_init__(self) -> None:
        self._waiting: list[Callable[[], object]] = []

    def reset(self) -> None:
        self._waiting = []
        self.loaded_model, self.refinement = None, None
        self.settings, self.sensitivity, self.ignore_voxel_size = TrainSettings(), {}, False

    def configure(self, **changes: Any) -> None:
        self.settings = dataclasses.replace(self.settings, **changes)

    def use_bank(self, bank: Bank | DeepBank | None) -> None:
        """Take a bank at its default rank. A deep one works only with the full features."""
        features = "full" if isinstance(bank, DeepBank) else self.settings.features
        self.configure(bank=bank, separation=SeparateSettings(), features=features)

    @property
    def pixel_size(self) -> float:
        """The unit of the structure size: a pixel of the first painted image that has a size."""
        painted = [d for d in self.documents() if d.strokes.blocks] or self.documents()
        return next((pixel_size(d.image) for d in painted if any(d.image.spacing)), 1.0)

    @property
    def training_key(self) -> object:
        """Equal for as long as a model would learn the same."""
        return [(d.image, d.strokes) for d in self.documents() if d.strokes.blocks], self.settings

    @property
    def truths(self) -> dict[Image, Strokes]:
        return {d.image: d.truth for d in self.documents() if d.truth is not None}

    @property
    def applied_model(self) -> Model | None:
        """The model as it meets images, which is not always as it is saved."""
        model = self.model
        if model and self.ignore_voxel_size:
            model = model.without_voxel_size()
        if model and self.settings.ignore_channel_names:
            model = model.without_channel_names()
        return model

    def adopt_model(self, model: Model | None, advice: str = "") -> None:
        for document in self.documents():
            document.result = None
        if model:
            model = model.with_sensitivity(
                {n: self.sensitivity.get(n, 0) for n in model.sensitivity}
            )
        self.advice, self.training, self.model = advice, False, model
        self.result_changed.emit()
        waiting, self._waiting = self._waiting, []
        for action in waiting:
            self.once_trained(action)

    def set_sensitivity(self, number: int, log_odds: float) -> None:
        self.sensitivity = {**self.sensitivity, number: log_odds}
        if not self.training:
            self.adopt_model(self.model, self.advice)

    def forget_sensitivity(self, number: int) -> None:
        self.sensitivity = {**self.sensitivity, number: 0}

    def set_ignore_voxel_size(self, ignore: bool) -> None:
        self.ignore_voxel_size = ignore
        if not self.training:
            self.adopt_model(self.model)

    def with_model(self, action: Callable[[Model], object]) -> None:
        """Apply the model once it reflects the latest strokes, so that no result is stale."""
        self.once_trained(lambda: (model := self.applied_model) and action(model))

    def once_trained(self, action: Callable[[], object]) -> None:
        if self.training:
            self._waiting.append(action)
        else:
            action()
