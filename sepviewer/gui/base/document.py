"""What the workspace is made of: open images, tools and overlays."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from sepviewer.data.arrays import Array
from sepviewer.data.image import Image, PixelClass
from sepviewer.data.measuring import Corrections
from sepviewer.data.object_classes import Example
from sepviewer.data.strokes import Strokes
from sepviewer.images.view import Contrast, View
from sepviewer.segmentation.model import Model
from sepviewer.segmentation.overlay import OverlayStyle


class Tool(enum.Enum):
    PAN = enum.auto()
    BRUSH = enum.auto()
    ERASER = enum.auto()
    FILL = enum.auto()


class ObjectTool(enum.Enum):
    SELECT = enum.auto()
    ADD = enum.auto()
    ERASE = enum.auto()
    DELETE = enum.auto()
    REGION = enum.auto()
    CENTRE = enum.auto()

    @property
    def brushes(self) -> bool:
        return self in (ObjectTool.ADD, ObjectTool.ERASE)


class Selection(NamedTuple):
    """A row of the objects' table, and perhaps one of the branches of its time point, from 0."""

    row: int
    branch: int | None = None


@dataclass(frozen=True)
class ChannelDisplay:
    name: str
    colour: str
    contrast: Contrast
    visible: bool = True


@dataclass(eq=False)
class Document:
    """An open image. `result` is its segmentation by the current model, once that is made."""

    image: Image
    strokes: Strokes
    displays: tuple[ChannelDisplay, ...]
    fingerprint: str = ""
    result: Image | None = None
    truth: Strokes | None = None
    frame: int = 0
    point: list[int] = field(default_factory=list)
    """The (z, y, x) voxel through which the slices are taken."""
    corrections: Corrections = field(default_factory=Corrections)
    examples: tuple[Example, ...] = ()
    is_mask: bool = False
    """The image's own values are measured, and not its segmentation."""
    mask_kind: str | None = None
    sample_strokes: Strokes | None = None
    """Those that came with a sample, and so are not the user's work."""

    @property
    def has_work(self) -> bool:
        given = self.sample_strokes
        painted = self.strokes.blocks and not (
            given is not None and given.blocks is self.strokes.blocks
        )
        return bool(painted or self.corrections or self.examples)

    def __post_init__(self) -> None:
        self.point = self.point or [size // 2 for size in self.image.volume_shape]


Documents = Callable[[], tuple[Document, ...]]
"""Returns the images that are open now."""


@dataclass(frozen=True, eq=False)
class Overlay:
    """Objects have colours of their own, their `numbers`, outlined `marks`, and two sets of
    segments to draw. They are `in_table` unless they are a preview."""

    view: View
    picture: Array
    style: OverlayStyle
    palette: tuple[PixelClass, ...] = ()
    numbers: Array | None = None
    marks: Array | None = None
    lines: Array | None = None
    guides: Array | None = None
    in_table: bool = False


@dataclass(frozen=True, eq=False)
class Preview:
    """A view's denoised pixels, which are NaN where they are yet to come."""

    view: View
    picture: Array


@dataclass(frozen=True, eq=False)
class Refinement:
    """A refined model, and the `training_key` that it was made on.

    While it is `in_use`, it serves in place of the quick model. Changing the strokes ends that, so
    that they are seen to count, but the user can go back to it, or refine it further.
    """

    model: Model
    training_key: object
    in_use: bool = True
