"""What the user decides about measuring: the clean-up, and corrections by hand."""

import dataclasses
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.data.strokes import Strokes

ERASED = 255
MASK_KINDS = ("classes", "objects", "binary", "probability")

Place = tuple[int, int, int, int]
"""A voxel's (t, z, y, x)."""


class Calibration(NamedTuple):
    """An image is measured in µm if every axis that it has is calibrated, and else in pixels."""

    voxel: tuple[float, ...]
    unit: str
    flat: bool

    @classmethod
    def of(cls, image: Image) -> Calibration:
        (z, y, x), flat = image.spacing, image.volume_shape[0] == 1
        z = x if flat else z
        return cls((z, y, x), "um", flat) if z and y and x else cls((1.0, 1.0, 1.0), "px", flat)

    @property
    def size_unit(self) -> str:
        return f"{self.unit}{3 - self.flat}"

    @property
    def size_column(self) -> str:
        return f"{'area' if self.flat else 'volume'}_{self.size_unit}"

    @property
    def voxel_size(self) -> float:
        return math.prod(self.voxel[self.flat :])


def format_unit(unit: str) -> str:
    """Return a unit of a column's name, such as um2, as people write it."""
    return unit.replace("um", "µm").replace("2", "²").replace("3", "³")


def format_number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.0f}" if abs(value) >= 1e4 else f"{value:.4g}"


def column_title(name: str) -> str:
    """Return a column's name as a heading: area_um2 is "Area, µm²"."""
    stem, unit = re.fullmatch(r"(?s)(.*?)(?:_((?:um|px)[23]?))?", name).groups()  # type: ignore[union-attr]
    return (
        f"{stem[:1].upper()}{stem[1:].replace('_', ' ')}{f', {format_unit(unit)}' if unit else ''}"
    )


@dataclass(frozen=True)
class MeasureSettings:
    """Sizes are in the image's units. Each of the first five may be given by class number.

    With `cells`, a class is taken as membranes, and the regions that it encloses are measured.
    `size_unit`, such as "um2", is the unit that the sizes were chosen in, if that is known.
    """

    smallest: float | dict[int, float] = 0.0
    fill_holes: bool | dict[int, bool] = False
    split: bool | dict[int, bool] = False
    drop_border: bool | dict[int, bool] = False
    cells: bool | dict[int, bool] = False
    networks: bool = True
    shortest_spur: float = 0.0
    size_unit: str | None = None

    def __post_init__(self) -> None:
        for size in self._sizes:
            if not 0 <= size < math.inf:
                raise SepviewerError(f"The smallest object and spur are 0 or more, not {size}.")

    @property
    def _sizes(self) -> list[float]:
        each = self.smallest.values() if isinstance(self.smallest, dict) else [self.smallest]
        return [*each, self.shortest_spur]

    @property
    def has_sizes(self) -> bool:
        return any(self._sizes)

    def of_class(self, name: str, number: int) -> Any:
        value = getattr(self, name)
        return value.get(number, 0) if isinstance(value, dict) else value

    @property
    def cleans(self) -> bool:
        """Whether the objects may be other than the connected parts of the mask."""
        choices = self.smallest, self.fill_holes, self.split, self.drop_border, self.cells
        return any(any(c.values()) if isinstance(c, dict) else c for c in choices)

    def fits(self, scale: Calibration) -> bool:
        pixels = Calibration((1.0, 1.0, 1.0), "px", scale.flat)
        return self.size_unit in (None, scale.size_unit, pixels.size_unit) or not self.has_sizes

    def for_scale(self, scale: Calibration, name: str) -> MeasureSettings:
        """Return these settings in an image's units, converting sizes that were set in pixels."""
        if not self.fits(scale):
            was = format_unit(str(self.size_unit))
            raise SepviewerError(
                f"The smallest object and spur were set for images in {was}, "
                f"but {name} is in {format_unit(scale.size_unit)}. "
                "Set them again, or its voxel size."
            )
        if self.size_unit in (None, scale.size_unit):
            return self
        size, each = scale.voxel_size, self.smallest
        return dataclasses.replace(
            self,
            smallest={n: size * s for n, s in each.items()}
            if isinstance(each, dict)
            else size * each,
            shortest_spur=self.shortest_spur * scale.voxel[2],
            size_unit=scale.size_unit,
        )


@dataclass(frozen=True)
class Corrections:
    """Edits of one image's mask. They name voxels, not objects, so they outlast the model.

    `painted` voxels take that class, and `ERASED` none. The objects at the `deleted`
    voxels are dropped. With a `region`, a polygon of (y, x) corners, only its inside is measured.
    """

    painted: Strokes | None = None
    deleted: tuple[Place, ...] = ()
    region: tuple[tuple[float, float], ...] = ()

    def __bool__(self) -> bool:
        return bool(
            (self.painted is not None and self.painted.blocks) or self.deleted or self.region
        )
