"""A separation as the Filters step shows it: galleries, errors, and one filter in detail."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sepviewer.banks.montage import Montage, make_montage
from sepviewer.banks.separable import SeparableBank
from sepviewer.data.arrays import Array, Floats, box_between
from sepviewer.data.bank import CPFactors, FilterBank
from sepviewer.data.image import Image
from sepviewer.kernels.fft_convolution import FFTConvolver
from sepviewer.kernels.padding import mirror, mirrored_part

_PATCH = 320


@dataclass(frozen=True, eq=False)
class BankReport:
    """`errors` is each filter's relative error; `history` the solver's (sweeps, error) so far.

    A layer of a deep bank does not filter the image itself, so it has `respond`, which gives the
    dense and the separable response from a picture, a filter's index and `is_separable`.
    """

    bank: FilterBank
    separable: SeparableBank
    reconstruction: Array
    errors: Array
    galleries: dict[str, Montage]
    history: tuple[tuple[int, float], ...]
    respond: Callable[[Floats, int, bool], tuple[Array, Array]] | None = None


@dataclass(frozen=True, eq=False)
class FilterReport:
    """One filter, as it is (`dense`) and as the separable filters give it.

    `profiles` has a (dense, separable) pair for each axis, through the filter's strongest tap.
    `responses` is such a pair on a patch of the image, on a common scale from −1 to 1.
    """

    title: str
    dense: Array
    profiles: dict[str, tuple[Array, Array]]
    weights: Array
    responses: tuple[Array, Array] | None


def report_bank(
    bank: FilterBank, cp: CPFactors, history: tuple[tuple[int, float], ...]
) -> BankReport:
    separable = SeparableBank.of(cp)
    rebuilt = separable.reconstruct().filters
    residual = bank.filters - rebuilt
    sizes = [
        np.linalg.norm(a.reshape(len(a), -1).astype(float), axis=1)
        for a in (residual, bank.filters)
    ]
    galleries = {
        "Separable": make_montage(separable.filters),
        "Reconstructed": make_montage(rebuilt, bank.filters),
        "Residual": make_montage(residual, bank.filters),
    }
    errors = np.divide(*sizes, out=np.zeros(len(bank)), where=sizes[1] > 0)  # type: ignore[call-overload]
    return BankReport(bank, separable, rebuilt, errors, galleries, history)


def report_filter(
    report: BankReport,
    index: int,
    is_separable: bool,
    place: tuple[Image, int, int, tuple[int, ...]] | None,
) -> FilterReport:
    """Describe a filter of the bank or a separable one. `place` is (image, t, channel, zyx)."""
    separable = report.separable
    if is_separable:
        dense = rebuilt = separable.filters[index]
        mixture, weights = np.eye(separable.rank)[index], separable.weights[:, index]
        share = np.linalg.norm(weights) / (np.linalg.norm(separable.weights) or 1)
        title = f"Separable filter {index + 1}: {share**2:.0%} of the mixing weight"
    else:
        dense, rebuilt = report.bank.filters[index], report.reconstruction[index]
        mixture = weights = separable.weights[index]
        title = f"Filter {index + 1}: error {report.errors[index]:.0%}"
    peak = np.unravel_index(abs(dense).argmax(), dense.shape)
    profiles = {}
    for axis, name in enumerate("zyx"[-dense.ndim :]):
        line = (*peak[:axis], slice(None), *peak[axis + 1 :])
        profiles[name] = dense[line], rebuilt[line]
    responses = None
    if place:
        block = _block(dense.shape, *place)
        if report.respond:
            exact, mixed = report.respond(block[0], index, is_separable)
        else:
            exact, mixed = _responses(dense, separable, mixture, block)
        scale = np.quantile(abs(exact), 0.995) or abs(exact).max() or 1
        responses = exact / scale, mixed / scale
    return FilterReport(title, dense, profiles, weights, responses)


def as_volume(taps: Array, name: str) -> Image:
    """Return a 3D filter as two channels: its positive and its negative part."""
    parts = np.stack([taps, -taps]).clip(0) / (abs(taps).max() or 1)
    return Image.from_array(parts.astype(np.float32), "CZYX", name=name)


def _block(
    size: tuple[int, ...], image: Image, frame: int, channel: int, centre: tuple[int, ...]
) -> Floats:
    """Read a patch around `centre`, with the margin that a filter of that size needs."""
    shape, taps = image.volume_shape, (1, *size)[-3:]
    sides = np.minimum((1, _PATCH, _PATCH), shape)
    starts = np.clip(centre - sides // 2, 0, shape - sides) - np.subtract(taps, 1) // 2
    box = box_between(starts, starts + sides + taps - 1)
    part = np.asarray(image.data[frame, channel, *mirrored_part(box, shape)], np.float32)
    block = mirror(np.where(np.isfinite(part), part, 0), box, shape)
    return (block - block.mean()) / (np.ptp(block) or 1)


def _responses(
    dense: Array, separable: SeparableBank, mixture: Array, block: Floats
) -> tuple[Array, Array]:
    (exact,) = valid = next(FFTConvolver(dense[None], block.shape).convolve(block))
    starts = np.subtract(block.shape, valid.shape) // 2
    each = separable.apply(Image.from_array(block, "ZYX"))[:, 0, 0]
    (mixed,) = np.tensordot(mixture, each[:, *box_between(starts, starts + valid.shape)], 1)
    return exact, mixed
