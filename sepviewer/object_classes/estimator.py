"""Classifying whole tensors with SDTDL, as a scikit-learn estimator."""

import math
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import column_or_1d

from sepviewer.data.arrays import Array, describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.object_classes.core.sdtdl import LONGEST_MODE, learn, nearest_distances, peak_of

MOST_SCATTER = 1e6

_BRIGHTEST = 1e32  # times the training peak: beyond it, coefficients could overflow float32
_TOUCHING = 1e-30  # keeps the logarithm of a distance of zero finite


class InvalidInput(SepviewerError, ValueError):
    """A refusal of the classifier, which scikit-learn expects to be a `ValueError`."""


class NotFitted(InvalidInput, NotFittedError):
    """The classifier was used before `fit`."""


class SDTDLClassifier(ClassifierMixin, BaseEstimator):
    """Sparse discriminative tensor dictionary learning (Sofuoglu and Aviyente 2018).

    Each class learns an orthogonal dictionary for every mode of its tensors. A new tensor is coded
    sparsely by each class, and goes to the one that has the nearest training code. Tensors have
    any order from 1 up, and modes of at most 1,024. Nothing is random.

    `sparsity` is σ, the share of a tensor's coefficients that its code keeps: at least one.
    `scatter` is λ, the weight of the scatter summed over all classes; 0 leaves that term out.
    `iterations` counts the rounds of coding and updating; 0 keeps each class's higher-order SVD.

    Fitting sets `classes_`, `tensor_shape_`, and `dictionaries_`: for each class and mode a square
    array with atoms in columns, those that hold most of the codes' energy first.

    >>> stripes = np.tile([0, 1], (8, 4))
    >>> classifier = SDTDLClassifier().fit([stripes, stripes.T], ["upright", "level"])
    >>> classifier.predict([0.8 * stripes.T]).tolist()
    ['level']
    """

    def __init__(self, sparsity: float = 0.1, scatter: float = 0.01, iterations: int = 2) -> None:
        self.sparsity = sparsity
        self.scatter = scatter
        self.iterations = iterations

    def fit(self, tensors: ArrayLike, classes: ArrayLike) -> Self:
        """Learn from (n, …) tensors and their n classes. One example of a class is enough."""
        self._check_settings()
        stack = _as_tensors(tensors)
        shape = stack.shape[1:]
        if max(shape) > LONGEST_MODE:
            raise InvalidInput(
                f"The tensors are {describe_shape(shape)}, but a mode can be at most "
                f"{LONGEST_MODE} long. Shrink them, or fold the long mode into two."
            )
        names, labels = _as_classes(classes, len(stack))
        _finite_peak(stack)
        kept = max(1, round(float(self.sparsity) * math.prod(shape)))
        self._codebooks = learn(stack, labels, kept, float(self.scatter), int(self.iterations))
        self.classes_, self.tensor_shape_, self.n_features_in_ = names, shape, shape[0]
        self.dictionaries_ = [book.dictionaries for book in self._codebooks.classes]
        return self

    def predict(self, tensors: ArrayLike) -> Array:
        """Return the class of each tensor; at equal distances, the first in `classes_`."""
        nearest = self._relative_distances(tensors).argmin(axis=1)
        return self.classes_[nearest]

    def distances(self, tensors: ArrayLike) -> Array:
        """Return (n, classes) squared distances to each class's nearest code, in data units."""
        return self._relative_distances(tensors) * self._codebooks.peak * self._codebooks.peak

    def decision_function(self, tensors: ArrayLike) -> Array:
        """Return (n, classes) scores, −log of the distances at a fixed scale: the highest wins.

        For two classes, as is usual in scikit-learn, (n,): the second's score less the first's.
        """
        scores = self._scores(tensors)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, tensors: ArrayLike) -> Array:
        """Return (n, classes) shares, inverse to the squared distances. They are not calibrated."""
        return softmax(self._scores(tensors), axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _scores(self, tensors: ArrayLike) -> Array:
        return -np.log(self._relative_distances(tensors) + _TOUCHING)

    def _relative_distances(self, tensors: ArrayLike) -> Array:
        if not hasattr(self, "classes_"):
            raise NotFitted("The classifier has not been fitted yet: call fit first.")
        stack = _as_tensors(tensors)
        if stack.shape[1:] != self.tensor_shape_:
            raise InvalidInput(
                f"The classifier was fitted on tensors of {describe_shape(self.tensor_shape_)}, "
                f"but was given {len(stack)} of {describe_shape(stack.shape[1:])}."
            )
        if _finite_peak(stack) > _BRIGHTEST * self._codebooks.peak:
            raise InvalidInput(
                f"The tensors are over {_BRIGHTEST:g} times as large as those of training. "
                "Give both the same scale."
            )
        return nearest_distances(self._codebooks, stack)

    def _check_settings(self) -> None:
        if not (_is_number(self.sparsity, Real) and 0 < self.sparsity <= 1):
            raise InvalidInput(f"sparsity must be above 0 and at most 1, not {self.sparsity!r}.")
        if not (_is_number(self.scatter, Real) and 0 <= self.scatter <= MOST_SCATTER):
            raise InvalidInput(
                f"scatter must be from 0 to {MOST_SCATTER:,.0f}, not {self.scatter!r}."
            )
        if not (_is_number(self.iterations, Integral) and self.iterations >= 0):
            raise InvalidInput(
                f"iterations must be a whole number, 0 or more, not {self.iterations!r}."
            )


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _as_tensors(tensors: ArrayLike) -> Array:
    if issparse(tensors):
        raise InvalidInput("The tensors are a sparse matrix: convert it to a dense array.")
    if np.ma.is_masked(tensors):
        raise InvalidInput("The tensors have masked values: fill them first.")
    try:
        stack = np.asarray(tensors)
        if stack.dtype == object:
            stack = stack.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidInput("The tensors must hold numbers, and all have one shape.") from error
    if stack.dtype.kind not in "biuf":
        raise InvalidInput(f"The tensors must hold real numbers, not {stack.dtype}.")
    if not stack.size:
        raise InvalidInput(f"The tensors are empty: their array has shape {stack.shape}.")
    if stack.ndim < 2:
        raise InvalidInput(
            f"The tensors need a first axis that counts them and at least one more, not shape "
            f"{stack.shape}. Reshape your data."
        )
    return stack


def _finite_peak(stack: Array) -> float:
    peak = peak_of(stack)
    if not math.isfinite(peak):
        raise InvalidInput("The tensors hold NaN or infinite values.")
    return peak


def _as_classes(classes: ArrayLike, count: int) -> tuple[Array, Array]:
    """Return the sorted distinct classes, and each tensor's index into them."""
    try:
        column = column_or_1d(classes, warn=True)
        names, labels = np.unique(column, return_inverse=True)
    except (TypeError, ValueError) as error:
        raise InvalidInput(
            "The classes must be a flat list, either all of whole numbers or all of strings."
        ) from error
    if len(labels) != count:
        raise InvalidInput(f"There are {count} tensors but {len(labels)} classes: give one each.")
    for name in names.tolist():
        if name is None or (isinstance(name, float) and not name.is_integer()):
            raise InvalidInput(
                f"Classes are whole numbers or strings, not missing or continuous like {name}."
            )
    return names, labels
