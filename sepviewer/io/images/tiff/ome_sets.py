"""Which of the images that OME-XML describes lie in a TIFF file, and in which others."""

import functools
import math
import re
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from sepviewer.data.errors import SepviewerError
from sepviewer.io.files import named_beside
from sepviewer.io.images.series import check_planes, is_slide_label

COMPANION = ".companion.ome"
_LEAST_PAGE_BYTES = 50
_LINKS = "{*}Image/{*}Pixels/{*}TiffData/{*}UUID"

MemberKeys = dict[tuple[Path, str | None], list[Hashable]]
"""The keys of the images in each file of a set, by its path and its UUID."""


@dataclass(frozen=True, eq=False)
class OmeImage:
    """`number` counts all images of the set, and `files` are those that hold this one's planes."""

    element: ElementTree.Element
    number: int
    files: tuple[Path, ...]

    @functools.cached_property
    def key(self) -> Hashable:
        return frozenset(self.files), self.number


@dataclass(frozen=True, eq=False)
class OmeSet:
    """The images of a set as one member, with this `path` and `uuid`, describes them."""

    path: Path
    uuid: str
    root: ElementTree.Element
    images: tuple[OmeImage, ...]

    @property
    def own(self) -> list[OmeImage]:
        """The member's series: the images that it holds planes of, less a slide's labels."""
        held = [image for image in self.images if self.path in image.files]
        return [i for i in held if not is_slide_label(i.element.get("Name"))] or held

    @property
    def member_keys(self) -> MemberKeys:
        uuids = {link.get("FileName", ""): link.text for link in self.root.findall(_LINKS)}
        keys: MemberKeys = {}
        for image in (i for i in self.images if not is_slide_label(i.element.get("Name"))):
            for file in image.files:
                keys.setdefault((file, uuids.get(file.name) or ""), []).append(image.key)
        return keys

    @property
    def has_others(self) -> bool:
        return any(file != self.path for image in self.images for file in image.files)

    def xml_of(self, image: OmeImage) -> str:
        """Return the description of that image alone, so that tifffile opens no other's files."""
        pixels = image.element.findall("{*}Pixels")[0]
        samples = int(next(iter(pixels.findall("{*}Channel")), pixels).get("SamplesPerPixel", 1))
        claimed = math.prod(int(pixels.attrib[f"Size{axis}"]) for axis in "TCZ") // samples
        counts = [int(data.get("PlaneCount", data.get("NumPlanes", 0))) for data in pixels]
        held = sum(file.stat().st_size for file in image.files if file.is_file())
        check_planes(max(claimed, *counts, 0), held // _LEAST_PAGE_BYTES)
        root = ElementTree.Element(self.root.tag, UUID=self.uuid)
        root.extend([image.element, *self.root.findall("{*}StructuredAnnotations")])
        return ElementTree.tostring(root, "unicode")


def ome_set(tiff: Any, path: Path) -> OmeSet | None:
    """Parse the OME-XML of an open `TiffFile`; None if it has none that is usable."""
    try:
        root = ElementTree.fromstring(tiff.ome_metadata or "")
    except ElementTree.ParseError:
        return None
    uuid = root.get("UUID", "urn:uuid:own")
    if (pointer := root.find("{*}BinaryOnly")) is not None:
        holder = named_beside(path, pointer.get("MetadataFile", ""), "Its description is")
        root = ElementTree.fromstring(_description(holder, holder.stat().st_mtime_ns))
    ome = _set_of(path, uuid, root)
    return ome if ome.own else None


def own_uuid(xml: str) -> str | None:
    """Return a file's UUID from the start of a description, which may be megabytes long."""
    match = re.search(r'<(?:\w+:)?OME\b[^>]*\sUUID="([^"]*)"', xml[:4096])
    return match and match[1]


def companion_set(path: Path) -> OmeSet:
    return _set_of(path, "urn:uuid:own", ElementTree.parse(path).getroot())


@functools.lru_cache(4)
def _description(path: Path, version: int) -> bytes:
    if path.name.lower().endswith((".ome", ".xml")):
        return path.read_bytes()
    with tifffile.TiffFile(path) as master:
        return str(master.ome_metadata).encode()


def _set_of(path: Path, uuid: str, root: ElementTree.Element) -> OmeSet:
    links = root.findall(_LINKS)
    # A file knows itself by its UUID, so it may be renamed; or by being the only one described.
    by_uuid = any(link.text == uuid for link in links)
    alone = len({link.get("FileName") for link in links}) == 1 and not path.name.endswith(COMPANION)
    for link in links:
        if link.text == uuid if by_uuid else alone or link.get("FileName") == path.name:
            link.text = uuid
            link.set("FileName", path.name)
    images = []
    for number, element in enumerate(root.findall("{*}Image[{*}Pixels]")):
        owners = (data.find("{*}UUID") for data in element.findall("{*}Pixels/{*}TiffData"))
        names = dict.fromkeys(path.name if o is None else o.get("FileName", "") for o in owners)
        files = (named_beside(path, name, "Its pixels are", must_exist=False) for name in names)
        images.append(OmeImage(element, number, tuple(files)))
    if not any(image.files for image in images) and path.name.endswith(COMPANION):
        raise SepviewerError("It names no TIFF files.")
    return OmeSet(path, uuid, root, tuple(images))
