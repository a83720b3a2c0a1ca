"""Filter banks, dense and separable."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sepviewer.data.arrays import Array, Floats, describe_shape
from sepviewer.data.errors import SepviewerError

MAX_FILTERS = 4096
MAX_TAPS = 255
MAX_BANK_VALUES = 2**25


@dataclass(frozen=True, eq=False, init=False)
class FilterBank:
    """N dense filters of one size: `filters` is (N, Y, X) or (N, Z, Y, X), and read-only."""

    filters: Array
    name: str

    def __init__(self, filters: ArrayLike, name: str = "bank") -> None:
        try:
            array = np.asarray(filters)
        except ValueError as error:
            raise SepviewerError("The bank is ragged: its filters differ in size.") from error
        check_bank_shape(array.shape)
        if array.dtype.kind not in "buif":
            raise SepviewerError(f"A bank holds real numbers, not {array.dtype} values.")
        array = np.array(array, np.result_type(array.dtype, np.float32), order="C")
        if not np.isfinite(array).all():
            first = int(np.argwhere(~np.isfinite(array))[0, 0])
            raise SepviewerError(f"Filter {first + 1} of the bank holds NaN or infinite values.")
        array.flags.writeable = False
        object.__setattr__(self, "filters", array)
        object.__setattr__(self, "name", name)

    def __len__(self) -> int:
        return len(self.filters)

    @property
    def size(self) -> tuple[int, ...]:
        """The taps along each spatial axis."""
        return self.filters.shape[1:]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.filters.shape


@dataclass(frozen=True, eq=False)
class CPFactors:
    """A bank as mixtures of R separable filters.

    `factors` holds one (R, size) array per spatial axis and `weights` is (N, R).
    `error` is ‖bank − reconstruction‖ / ‖bank‖.
    """

    factors: tuple[Floats, ...]
    weights: Array
    error: float

    def __post_init__(self) -> None:
        check_factors(self.factors)
        if self.weights.ndim != 2 or self.weights.shape[1] != self.rank:
            raise SepviewerError(
                f"Weights of {describe_shape(self.weights.shape)} "
                f"do not mix {self.rank} separable filters."
            )
        check_bank_shape(self.shape)
        if not np.isfinite(self.weights).all():
            raise SepviewerError("The weights hold NaN or infinite values.")

    @property
    def rank(self) -> int:
        return len(self.factors[0])

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(factor.shape[1] for factor in self.factors)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the dense bank."""
        return (len(self.weights), *self.size)

    @property
    def zeros(self) -> float:
        """The share of the separable filters' taps that are zero."""
        return float(np.mean(np.concatenate(self.factors, axis=1) == 0))


def check_bank_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (3, 4):
        raise SepviewerError(
            f"A bank is (N, Y, X) or (N, Z, Y, X), not an array of {len(shape)} axes."
        )
    if not all(shape):
        raise SepviewerError(f"The bank is empty: its shape is {describe_shape(shape)}.")
    if shape[0] > MAX_FILTERS or max(shape[1:]) > MAX_TAPS or np.prod(shape) > MAX_BANK_VALUES:
        raise SepviewerError(
            f"A bank of {describe_shape(shape)} is too large: the limits are {MAX_FILTERS} "
            f"filters, {MAX_TAPS} taps an axis and {MAX_BANK_VALUES:,} values."
        )


def check_factors(factors: tuple[Floats, ...]) -> None:
    if not factors or any(f.ndim != 2 or len(f) != len(factors[0]) for f in factors):
        raise SepviewerError("Separable filters need one (rank, size) array per axis.")
    check_bank_shape((len(factors[0]), *(factor.shape[1] for factor in factors)))
    if not all(np.isfinite(factor).all() for factor in factors):
        raise SepviewerError("The separable filters hold NaN or infinite values.")
