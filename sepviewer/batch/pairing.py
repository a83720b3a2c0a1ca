"""Finding the image that each mask, or each file of strokes, belongs to."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from sepviewer.batch.paths import mask_paths, provenance_of
from sepviewer.data.errors import SepviewerError
from sepviewer.data.model import ModelRecord
from sepviewer.images.channel_groups import AUTO, SEPARATE, group_files
from sepviewer.io.images.channel_files import Groups, group_channels
from sepviewer.io.images.registry import SUFFIXES, image_files
from sepviewer.io.projects import fingerprint

Words = tuple[str, ...]
_MOST_NAMED = 5


class Pair(NamedTuple):
    """`series` is that of the image which a result was made from, if it records one.

    `files` are the channels of the `image`, which then only names them, or else that path alone.
    """

    mask: Path
    image: Path
    series: int | None = None
    files: tuple[Path, ...] = ()


def pair_files(
    given_masks: Sequence[Path],
    given_images: Sequence[Path],
    in_order: bool = False,
    channel_files: str = AUTO,
    model: ModelRecord | None = None,
) -> list[Pair]:
    """Return an image for each mask: by the fingerprint that it records, and else by name.

    Either list may hold folders. Files go by their order only if `in_order` says so, or if they
    were listed one by one and their names say nothing else. The last two are as for `group_files`.
    """
    masks, images = mask_paths(given_masks), mask_paths(given_images)
    typed = masks == list(given_masks) and images == list(given_images)
    if not typed:
        masks, images = _parted(masks, images)
    # Where every file has a mask of its own, each is an image.
    apart = channel_files == AUTO and len(masks) == len(images) and not model
    groups = group_files(images, SEPARATE if apart else channel_files, model)
    if any(groups.get(image) != (image,) for image in images):
        images = list(groups)
    pairs = _paired(masks, images, groups, in_order, typed)
    return [pair._replace(files=groups[pair.image]) for pair in pairs]


def _paired(
    masks: list[Path], images: list[Path], groups: Groups, in_order: bool, typed: bool
) -> list[Pair]:
    if in_order:
        if len(masks) != len(images):
            raise SepviewerError(f"There are {len(masks)} masks, but {len(images)} images.")
        return list(map(Pair, masks, images, strict=True))
    origins = [provenance_of(mask) for mask in masks]
    by_print = defaultdict(list)
    for image in dict.fromkeys(images) if any("image" in origin for origin in origins) else ():
        for known in dict.fromkeys(map(fingerprint, groups[image])):
            by_print[known].append(image)
    named, candidates, series = _by_name(masks, images), [], []
    for origin, names in zip(origins, named, strict=True):
        copies = by_print.get(str(origin.get("image")).partition("+")[0], [])
        candidates.append(([i for i in copies if i in names] or copies)[:1] or names)
        series.append(origin.get("series") if copies else None)
    if all(len(fits) == 1 for fits in candidates):
        return list(map(Pair, masks, (fits[0] for fits in candidates), series, strict=True))
    ordered = len(masks) == len(images) and (
        len(masks) == 1
        or (typed and not _whole(masks, [file for image in images for file in groups[image]]))
    )
    if ordered and all(not fits or i in fits for i, fits in zip(images, candidates, strict=True)):
        return list(map(Pair, masks, images, series, strict=True))
    raise SepviewerError(_refusal(masks, images, candidates))


def pair_each_image(
    given_masks: Sequence[Path],
    given_images: Sequence[Path],
    in_order: bool,
    channel_files: str = AUTO,
    model: ModelRecord | None = None,
) -> list[Pair]:
    """Pair as `pair_files` does, with one mask for each image, in the images' order.

    An image in a folder may go without; one that is named may not.
    """
    pairs = pair_files(given_masks, given_images, in_order, channel_files, model)
    order = {image: index for index, image in enumerate(mask_paths(given_images))}
    owners = defaultdict(list)
    for pair in pairs:
        owners[pair.image, pair.series].append(pair.mask)
    for (image, _), masks in owners.items():
        if len(masks) > max(1, given_images.count(image)):
            raise SepviewerError(f"{image} could go with any of {_listed(masks)}; give only one.")
    files = [file for pair in pairs for file in pair.files]
    # Tokens that the user gave may leave files out.
    named = [
        image for image in given_images if image in order and channel_files in (AUTO, SEPARATE)
    ]
    bare = set(named) - set(files)
    if bare or len(files) < len(named):
        raise SepviewerError(
            f"There are {len(named)} images, but no mask or strokes for {_listed(bare or named)}."
        )
    return sorted(pairs, key=lambda pair: order[pair.files[0]])


def _parted(masks: list[Path], images: list[Path]) -> tuple[list[Path], list[Path]]:
    """Tell masks from images in one folder: a file that is named after another is a mask."""
    both = {path.resolve() for path in masks} & {path.resolve() for path in images}
    names = set(map(_words, both))
    derived = {path for path in both if any(part in names for part in _parts(_words(path)))}
    groups = {
        name: files for name, files in group_channels(sorted(both - derived)).items() if files[1:]
    }
    names, lone = set(map(_words, groups)), both.difference(*groups.values())
    derived |= {path for path in lone if any(part in names for part in _parts(_words(path)))}
    if not derived:
        return masks, images
    return (
        [path for path in masks if path.resolve() not in both - derived],
        [path for path in images if path.resolve() not in derived],
    )


def _by_name(masks: Sequence[Path], images: Sequence[Path]) -> list[list[Path]]:
    """Return the images whose names fit each mask's best."""
    whole, varying = defaultdict[Words, list[Path]](list), defaultdict[Words, list[Path]](list)
    distinct = list(dict.fromkeys(images))
    for image, own in zip(distinct, _varying(distinct), strict=True):
        whole[_words(image)].append(image)
        varying[own].append(image)
    candidates = []
    for mask, own in zip(masks, _varying(masks), strict=True):
        keys = (_words(mask), *_parts(_words(mask)))
        fits = next((whole[key] for key in keys if key in whole), varying.get(own, []) * bool(own))
        # Of namesakes in several folders, the one whose folders are named most like the mask's.
        shared = [len(set(image.parent.parts) & set(mask.parent.parts)) for image in fits]
        candidates.append([i for i, n in zip(fits, shared, strict=True) if n == max(shared)])
    return candidates


@functools.lru_cache(2**16)
def _words(path: Path) -> Words:
    """Return a name's words and numbers, without case, punctuation, leading zeros or suffix."""
    name = path.name.casefold()
    stem = name.removesuffix(max(filter(name.endswith, SUFFIXES), key=len, default=""))
    words = re.findall(r"\d+|[^\W\d_]+|[+-](?=$|[\W_])", stem.removesuffix(".ome"))
    return tuple(word.lstrip("0") or "0" for word in words)


def _parts(words: Words) -> list[Words]:
    """Return what is left of a name without a suffix or a prefix such as "masks", the longest
    first.
    """
    starts = [words[:n] for n in range(1, len(words)) if not words[n].isdigit()]
    ends = [words[n:] for n in range(1, len(words)) if "".join(words[:n]).isalpha()]
    return sorted(starts + ends, key=len, reverse=True)


def _varying(paths: Sequence[Path]) -> list[Words]:
    """Return each name without the start and the end that all share: 21_training and 21_manual1
    agree.
    """
    names = list(map(_words, paths))
    start = _shared_start(names)
    end = _shared_start([name[start:][::-1] for name in names])
    return [name[start : len(name) - end] for name in names]


def _shared_start(names: Sequence[Words]) -> int:
    agree = (len(set(words)) == 1 for words in zip(*names, strict=False))
    return sum(itertools.takewhile(bool, agree))


def _whole(masks: Sequence[Path], images: Sequence[Path]) -> bool:
    """Return whether these are two whole folders, which a shell has listed in its own order."""
    return all(set(paths) == set(image_files(paths[0].parent)) for paths in (masks, images))


def _refusal(
    masks: Sequence[Path], images: Sequence[Path], candidates: Sequence[list[Path]]
) -> str:
    remedy = "Name each like its image, as in a_masks.tif, or list both in order with --in-order."
    for mask, fits in zip(masks, candidates, strict=True):
        if len(fits) > 1:
            return f"{mask} could go with any of {_listed(fits)}. {remedy}"
    lone = [mask for mask, fits in zip(masks, candidates, strict=True) if not fits]
    free = set(images) - {fits[0] for fits in candidates if fits}
    spare = f" Left over of the {len(images)} images: {_listed(free)}." * bool(free)
    return f"No image goes with {_listed(lone)}.{spare} {remedy}"


def _listed(paths: Iterable[Path]) -> str:
    names = sorted(map(str, paths))
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + more
