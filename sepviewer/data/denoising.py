"""How an image is denoised, and what its noise is like."""

import math
import numbers
from dataclasses import dataclass
from typing import Literal

from sepviewer.data.arrays import describe_shape
from sepviewer.data.bank import CPFactors, FilterBank
from sepviewer.data.errors import SepviewerError

METHODS = ("grouped", "ksvd")
MOST_STRENGTH = 4.0
_MOST_SIGMA = 1e150  # its square must be a float too
MAX_ATOMS, MAX_ATOM_SIDE, MAX_ATOM_PIXELS = 1024, 16, 512


@dataclass(frozen=True)
class Denoise:
    """The keywords of `denoise`, and the first stage of a model that denoises its inputs.

    `sigma` is the deviation of white noise, in the image's units. Without it, the noise and its
    growth with the signal are estimated. `strength` multiplies the noise that is assumed.
    Without a `dictionary`, one is learned for each channel and time point. With `rank`, it is
    replaced by its separable approximation, of that `sparsity`. `method` is "ksvd", as in the
    thesis, or "grouped", which goes on to filter alike patches together. `dimensions` is 2 for
    patches that lie in one slice, or 3. With `adapt`, a given dictionary is trained further on each
    image; a separable one keeps its filters, and only their mixtures change.
    """

    sigma: float | None = None
    strength: float = 1.0
    dictionary: FilterBank | CPFactors | None = None
    rank: int | None = None
    sparsity: float = 0.0
    method: str = "grouped"
    dimensions: int | None = None
    adapt: bool = False
    seed: int = 0
    kind: Literal["denoise"] = "denoise"

    def __post_init__(self) -> None:
        sigma = 0 if self.sigma is None else self.sigma
        if not _between(sigma, 0, _MOST_SIGMA):
            raise SepviewerError(f"The noise level, sigma, is one number from 0 up, not {sigma}.")
        if not _between(self.strength, 0, MOST_STRENGTH):
            raise SepviewerError(
                f"The strength goes from 0 to {MOST_STRENGTH:g}, not {self.strength}."
            )
        if self.method not in METHODS:
            raise SepviewerError(f"The method is {' or '.join(METHODS)}, not {self.method!r}.")
        if self.dimensions not in (None, 2, 3):
            raise SepviewerError(f"dimensions is 2 or 3, not {self.dimensions!r}.")
        if self.rank is not None and not (
            isinstance(self.rank, numbers.Integral) and self.rank > 0
        ):
            raise SepviewerError(f"The rank is a whole number from 1 up, not {self.rank}.")
        if not _between(self.sparsity, 0, 1):
            raise SepviewerError(f"Sparsity goes from 0 to 1, not {self.sparsity}.")
        if not (isinstance(self.seed, numbers.Integral) and self.seed >= 0):
            raise SepviewerError(f"The seed is a whole number from 0 up, not {self.seed}.")
        if not isinstance(self.dictionary, FilterBank | CPFactors | None):
            object.__setattr__(self, "dictionary", FilterBank(self.dictionary))
        if isinstance(self.dictionary, FilterBank):
            FilterBank(self.dictionary.filters)  # one read from a file has not been checked
        if self.dictionary is not None:
            _check_atoms(self.dictionary.shape)


@dataclass(frozen=True)
class NoiseModel:
    """A pixel of value x has the variance max(`least`, `gain`·(x − `zero`)), in the image's units.

    White noise has no gain, and `zero` is then a typical value. No noise has no `least` either.
    `floor` and `ceiling` are values at which the image is clipped, if it is.
    """

    least: float = 0.0
    gain: float = 0.0
    zero: float = 0.0
    floor: float = -math.inf
    ceiling: float = math.inf

    def __str__(self) -> str:
        if not self.least:
            return "no noise found"
        deviation = f"±{math.sqrt(self.least):.3g}"
        if self.gain:
            return f"photon noise, {self.gain:.3g} levels a photon, {deviation} in the dark"
        return f"even noise of {deviation}"


def _between(value: object, low: float, high: float) -> bool:
    return isinstance(value, numbers.Real) and low <= float(value) <= high


def _check_atoms(shape: tuple[int, ...]) -> None:
    size = shape[1:]
    small = max(size) <= MAX_ATOM_SIDE and math.prod(size) <= MAX_ATOM_PIXELS
    if not (shape[0] <= MAX_ATOMS and small and min(size[-2:]) >= 3):
        raise SepviewerError(
            f"A bank of {describe_shape(shape)} is no dictionary for denoising, which has up to "
            f"{MAX_ATOMS} atoms, 3 to {MAX_ATOM_SIDE} pixels wide and of up to {MAX_ATOM_PIXELS} "
            "voxels."
        )
