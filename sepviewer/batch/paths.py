"""Which files a batch takes, and what it names their results."""

import contextlib
import os
import zlib
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from sepviewer.data.errors import SepviewerError
from sepviewer.io.images.readers.ome_zarr import is_zarr
from sepviewer.io.images.registry import image_files, read_image, series_keys
from sepviewer.io.images.tiff.ome_sets import MemberKeys

_MOST_BYTES = 255


def provenance_of(path: Path) -> dict[str, Any]:
    with contextlib.suppress(SepviewerError):
        return dict(read_image(path, lazy=True).provenance)
    return {}


def mask_paths(inputs: Sequence[Path]) -> list[Path]:
    """Return each file as often as it is given, with folders replaced by all their images."""
    return one_of_each_set([f for path in inputs for f in _listed([path], False, results=True)])


def one_of_each_set(paths: Sequence[Path]) -> list[Path]:
    """Leave out the members of a set of TIFFs that hold only images which earlier ones do."""
    seen, kept = set[Hashable](), dict[Path, bool]()
    known: MemberKeys = {}
    for path in dict.fromkeys(paths):
        keys = keys_of(path, known)
        kept[path] = not (keys and seen.issuperset(keys))
        seen.update(keys)
    return [path for path in paths if kept[path]]


def keys_of(path: Path, known: MemberKeys | None = None) -> list[Hashable]:
    with contextlib.suppress(SepviewerError):  # it is refused when its turn comes
        return series_keys(path, known) or []
    return []


def image_paths(
    inputs: Sequence[Path], slices: bool, results: bool = False, denoised: bool = True
) -> list[Path]:
    """Return each file once, with folders replaced by their images, less any earlier `results`.

    Images that were `denoised` are no results to segmenting, but are to denoising.
    """
    return one_of_each_set(_listed(inputs, slices, results, denoised))


def _listed(
    inputs: Sequence[Path], slices: bool, results: bool, denoised: bool = True
) -> list[Path]:
    paths: list[Path] = []
    for path in inputs:
        if slices or not path.is_dir() or is_zarr(path):
            paths.append(path)
            continue
        named = image_files(path)
        marks = (
            ()
            if results
            else ("_classes.", "_probabilities.", "_measured", *["_denoised."] * (not denoised))
        )
        images = [p for p in named if not (any(m in p.name for m in marks) and provenance_of(p))]
        if not images:
            raise SepviewerError(f"{path} holds no images.")
        paths += images
    return list({path.resolve(): path for path in paths}.values())


def result_name(stem: str, ending: str) -> str:
    """Shorten a name to the 255 bytes of a file system; one that is cut ends in a checksum."""
    whole, room = os.fsencode(stem), _MOST_BYTES - len(ending)
    if len(whole) <= room:
        return stem + ending
    return f"{whole[: room - 9].decode(errors='ignore')}_{zlib.crc32(whole):08x}{ending}"


def output_stems(images: Sequence[Path]) -> list[str]:
    """Name a result after each image, adding its folders and suffix only where names clash."""
    paths = [path.resolve() for path in images]
    names = [path.stem.removesuffix(".ome") or path.resolve().name for path in images]
    for depth in range(1, max(len(path.parts) for path in paths)):
        # Compared without case, as Windows and macOS do.
        counts = Counter(name.casefold() for name in names)
        for index, path in enumerate(paths):
            if counts[names[index].casefold()] > 1:
                folders = path.parts[1:-1][-(depth // 2 + 1) :]
                suffix = [path.suffix[1:]] * (depth > 1)
                names[index] = "_".join([*folders, path.stem, *suffix])
    seen, results = Counter[str](), []
    for name in names:
        seen[name.casefold()] += 1
        number = f"_{seen[name.casefold()]}" if seen[name.casefold()] > 1 else ""
        results.append(name + number)
    return results
