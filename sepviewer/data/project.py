"""A project as data: where its images are, and all the user's work on them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.bank import CPFactors
from sepviewer.data.deep_bank import DeepBank
from sepviewer.data.denoising import Denoise
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import PixelClass, Spacing
from sepviewer.data.measuring import Corrections, MeasureSettings, Place
from sepviewer.data.model import ModelRecord
from sepviewer.data.object_classes import Example, SorterRecord
from sepviewer.data.strokes import BLOCK, Strokes

Display = tuple[tuple[float, float, bool], ...]
"""For each channel: the values shown as black and as full colour, and whether it is shown."""


@dataclass(frozen=True, eq=False)
class StoredStrokes:
    """`corners` is (n, 4) and `cells` (n, CELL, CELL): see `Strokes`."""

    shape: tuple[int, int, int, int]
    corners: Array
    cells: Array

    def __post_init__(self) -> None:
        count = self.corners.size // 4
        typed = self.corners.dtype.kind == "i" and self.cells.dtype == np.uint8
        shaped = (self.corners.shape, self.cells.shape) == ((count, 4), (count, BLOCK, BLOCK))
        if not (typed and shaped) or (self.corners[:, 2:] % BLOCK).any():
            raise SepviewerError("Its strokes are damaged.")
        if ((self.corners < 0) | (self.corners >= self.shape)).any():
            raise SepviewerError("Its strokes lie outside their image.")

    @classmethod
    def of(cls, strokes: Strokes) -> StoredStrokes:
        corners = sorted(strokes.blocks)
        cells = np.array([strokes.blocks[corner] for corner in corners], np.uint8)
        t, z, y, x = strokes.shape
        places = np.array(corners, np.int64).reshape(-1, 4)
        return cls((t, z, y, x), places, cells.reshape(-1, BLOCK, BLOCK))

    def strokes(self) -> Strokes:
        return Strokes(
            self.shape, dict(zip(map(tuple, self.corners.tolist()), self.cells, strict=True))
        )


@dataclass(frozen=True, eq=False)
class ProjectImage:
    """An image's file is looked for at `relative` to the project, then at `absolute`.

    A sample has neither. `axes` and `spacing` are as the user left them.
    `painted`, `deleted` and `region` are its `Corrections`. An image of one file for each channel
    has both places of each further file in `channel_files`. Without `own_series`, as in formats
    1 to 3, `series` counts all images of an OME-TIFF set, and not only those in the file.
    """

    name: str
    relative: str | None
    absolute: str | None
    fingerprint: str
    series: int
    axes: str
    spacing: Spacing
    strokes: StoredStrokes
    painted: StoredStrokes | None = None
    deleted: tuple[Place, ...] = ()
    region: tuple[tuple[float, float], ...] = ()
    examples: tuple[Example, ...] = ()
    is_mask: bool = False
    display: Display = ()
    mask_kind: str | None = None
    typed_spacing: bool = False
    interval: float | None = None
    channel_files: tuple[tuple[str | None, str], ...] = ()
    own_series: bool = False

    @property
    def fingerprints(self) -> list[str]:
        """One for each channel's file."""
        return self.fingerprint.split("+")

    @property
    def corrections(self) -> Corrections:
        painted = self.painted.strokes() if self.painted else None
        return Corrections(painted, self.deleted, self.region)


@dataclass(frozen=True, eq=False)
class ProjectRecord:
    """`settings` are training's. A bank of the user's is `filters`, `separable` or `deep`."""

    images: tuple[ProjectImage, ...]
    classes: tuple[PixelClass, ...]
    settings: dict[str, Any]
    sensitivity: dict[int, float]
    filters: Array | None
    separable: CPFactors | None
    model: ModelRecord | None
    measuring: MeasureSettings = field(default_factory=MeasureSettings)
    sorting: SorterRecord = field(default_factory=SorterRecord)
    spare_model: ModelRecord | None = None
    """A refined model that is not in use."""
    denoising: Denoise = field(default_factory=Denoise)
    deep: DeepBank | None = None

    @property
    def all_examples(self) -> SorterRecord:
        """`sorting` has only those that came from files, and each image has its own."""
        return self.sorting.including(e for image in self.images for e in image.examples)

    def __post_init__(self) -> None:
        if not self.classes:
            raise SepviewerError("It has no classes.")
