"""A model as data: its classes, and the typed stages that turn pixels into their scores."""

from dataclasses import dataclass, replace
from typing import Any

from sepviewer.data.classifiers import ClassBias, Classifier, Context, DeepClassifier
from sepviewer.data.cnn import Blend, SeparableCNN
from sepviewer.data.denoising import Denoise
from sepviewer.data.errors import check_model
from sepviewer.data.features import FeatureStage, Normalise, Resample
from sepviewer.data.image import MAX_CHANNELS, PixelClass

MAX_FEATURES = 8192

Stage = (
    Denoise
    | Normalise
    | Resample
    | FeatureStage
    | Classifier
    | DeepClassifier
    | Context
    | Blend
    | ClassBias
)

# The kinds of stage in their order, with the fewest and the most of each.
_ORDER: tuple[tuple[Any, int, int], ...] = (
    (Denoise, 0, 1),
    (Normalise, 1, 1),
    (Resample, 1, 1),
    (FeatureStage, 0, 16),
    (Classifier, 1, 1),
    (DeepClassifier, 0, 1),
    (Context, 0, 1),
    (Blend, 0, 1),
    (ClassBias, 1, 1),
)


@dataclass(frozen=True, eq=False)
class ModelRecord:
    """The feature stages work side by side on each channel; the others follow one another.

    `channel_names` are those of the training images, with "" for a channel that was left out.
    """

    classes: tuple[PixelClass, ...]
    background: int
    channels: int
    stages: tuple[Stage, ...]
    channel_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        groups = [self._of(kind) for kind, _, _ in _ORDER]
        counted = all(a <= len(g) <= b for g, (_, a, b) in zip(groups, _ORDER, strict=True))
        check_model(counted and sum(groups, ()) == self.stages, "its stages are out of order")
        used = [levels.channel for levels in self.normalise.levels]
        valid = 0 < len(used) <= MAX_CHANNELS and all(0 <= c < self.channels for c in used)
        names = self.channel_names
        named = not names or (valid and len(names) == self.channels and all(names[c] for c in used))
        check_model(valid and named, "its channels are invalid")
        count = len(used) * sum(stage.per_channel for stage in self.features)
        if isinstance(self.classifier, SeparableCNN):
            count = 0 if self.features else len(used)
        check_model(
            0 < count == self.classifier.inputs <= MAX_FEATURES,
            "its head does not fit its features",
        )
        if deep := self.deep:
            shape = len(self.classifier.numbers), len(used) * deep.bank.per_channel + 1
            check_model(
                bool(self.features) and deep.weights.shape == shape, "its bank does not fit"
            )
        if cnn := self.blend and self.blend.stack:
            fits = cnn.inputs == len(used) and cnn.numbers == self.classifier.numbers
            check_model(fits and (cnn.margin[0] > 0) == self.volumetric, "its blend is invalid")
        numbers, painted = [entry.number for entry in self.classes], list(self.classifier.numbers)
        ordered = all(part == sorted(set(part)) for part in (numbers, painted))
        named = self.background in painted and set(painted) <= set(numbers) and len(painted) > 1
        sizes = {len(self.bias.shift), len(self.context.gains if self.context else painted)}
        check_model(ordered and named and sizes == {len(painted)}, "its classes are invalid")

    @property
    def denoise(self) -> Denoise | None:
        return next(iter(self._of(Denoise)), None)

    @property
    def normalise(self) -> Normalise:
        return self._of(Normalise)[0]

    @property
    def resample(self) -> Resample:
        return self._of(Resample)[0]

    @property
    def features(self) -> tuple[FeatureStage, ...]:
        return self._of(FeatureStage)

    @property
    def classifier(self) -> Classifier:
        return self._of(Classifier)[0]

    @property
    def deep(self) -> DeepClassifier | None:
        return next(iter(self._of(DeepClassifier)), None)

    @property
    def context(self) -> Context | None:
        return next(iter(self._of(Context)), None)

    @property
    def blend(self) -> Blend | None:
        return next(iter(self._of(Blend)), None)

    @property
    def cnn(self) -> SeparableCNN | None:
        """The layers that refining has tuned last, if any."""
        return self.blend.stack if self.blend else next(iter(self._of(SeparableCNN)), None)

    def with_cnn(self, cnn: SeparableCNN, weight: float, shift: tuple[float, ...]) -> ModelRecord:
        """Return this model with `cnn` blended into its scores or, at a weight of 1, in their
        place.
        """
        reading = self._of(Denoise | Normalise | Resample)
        own = (*self._of(FeatureStage | Classifier | DeepClassifier | Context), Blend(cnn, weight))
        scoring = own if weight < 1 else (cnn,)
        return replace(self, stages=(*reading, *scoring, replace(self.bias, shift=shift)))

    @property
    def bias(self) -> ClassBias:
        return self._of(ClassBias)[0]

    @property
    def margin(self) -> tuple[int, ...]:
        """How far around its pixels the head looks, through its features."""
        margins = [stage.margin for stage in self.features or [self.classifier]]
        margins += [self.deep.margin] if self.deep else []
        return tuple(max(sizes) for sizes in zip(*margins, strict=True))

    @property
    def volumetric(self) -> bool:
        return self.margin[0] > 0

    def _of(self, kind: Any) -> tuple[Any, ...]:
        return tuple(stage for stage in self.stages if isinstance(stage, kind))
