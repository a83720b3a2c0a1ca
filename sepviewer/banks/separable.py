"""Separable banks, as scripts use them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from sepviewer.data.arrays import ArrayLike, Box, Floats, describe_shape
from sepviewer.data.bank import CPFactors, FilterBank
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, as_image
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles, split
from sepviewer.io.banks.files import write_separable
from sepviewer.io.files import PathLike
from sepviewer.kernels.convolution import Plan, convolve, outer_products, plan_filters
from sepviewer.kernels.padding import expand_box, mirror, mirrored_part

_TILE_2D, _TILE_3D = (1, 64, 2048), (16, 64, 256)


@dataclass(frozen=True, eq=False)
class SeparableBank(CPFactors):
    """R separable filters, and the (N, R) `weights` that mix them into a bank of N."""

    @classmethod
    def of(cls, record: CPFactors) -> Self:
        return cls(record.factors, record.weights, record.error)

    @property
    def filters(self) -> Floats:
        """The separable filters written out, as (R, *size)."""
        return outer_products(self.factors)

    def reconstruct(self) -> FilterBank:
        return FilterBank(np.tensordot(self.weights, self.filters, 1), "reconstruction")

    def apply(
        self, array: Any, *, threads: int | None = None, progress: Progress | None = None
    ) -> Floats:
        """Convolve with each separable filter, as `scipy.ndimage.convolve` with mode="reflect".

        Parameters
        ----------
        array : array or Image
            (y, x) or (z, y, x); an Image counts as its TCZYX data. A 2D bank filters a stack slice
            by slice.
        threads : int, optional
            How many threads to use; by default one for each available core.
        progress : Progress, optional
            Is told the fraction done, and can cancel the call.

        Returns
        -------
        ndarray
            (R, *array.shape) responses, as float32.
        """
        data = array.data if isinstance(array, Image) else array
        if len(data.shape) == len(self.factors) == 3:  # a 3D bank says that these are no colours
            array = Image.from_array(array, "ZYX")
        image = as_image(array)
        if len(data.shape) < len(self.factors):
            raise SepviewerError(
                f"A 3D bank needs a stack, not an image of {describe_shape(data.shape)}."
            )
        out = np.empty((self.rank, *image.data.shape), np.float32)
        plan = self._plan

        def work(box: Box) -> None:
            block = _with_margin(image.data, box, plan.margin)
            convolve(plan, block, plan.margin, out[:, *box][:, 0, 0])

        most = (1, 1, *(_TILE_3D if plan.margin[0] else _TILE_2D))
        run_tiles(work, split(image.data.shape, most, (1, 1, 4, 4, 128)), threads, progress)
        return out.reshape(self.rank, *data.shape)

    def save(self, path: PathLike) -> None:
        """Save as .npz or, under a name like bank_sep_1.txt, as EPFL's pair of text files."""
        write_separable(Path(path), self)

    @cached_property
    def _plan(self) -> Plan:
        return plan_filters(self.factors)


def _with_margin(data: ArrayLike, box: Box, margin: tuple[int, ...]) -> Floats:
    wide, shape = expand_box(box[2:], margin), data.shape[2:]
    return mirror(np.asarray(data[*box[:2], *mirrored_part(wide, shape)])[0, 0], wide, shape)
