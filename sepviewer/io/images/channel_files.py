"""Images that are saved as one file for each channel, as plate imagers do."""

import dataclasses
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from sepviewer.data.arrays import Array, Box, describe_shape
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, describe_spacing
from sepviewer.io.images.lazy_arrays import OnDisk

Groups = dict[Path, tuple[Path, ...]]
"""Each image's files, under the name that they share. A lone file is under its own."""

# By wavelength, which is the usual order of channels.
_STAINS = (
    r"dapi|hoechst|dna|e?bfp|blue|(?:af|alexa ?)?(?:350|405)(?:nm)?",
    r"e?cfp",
    r"fitc|e?gfp|cy2|green|(?:af|alexa ?)?488(?:nm)?",
    r"e?yfp",
    r"tritc|rfp|tdtomato|dsred|cy3(?:\.5)?|red|(?:af|alexa ?)?(?:546|555|561|568)(?:nm)?",
    r"mcherry|texas ?red|txred|(?:af|alexa ?)?594(?:nm)?",
    r"draq\d|cy[57](?:\.5)?|(?:af|alexa ?)?(?:633|640|647)(?:nm)?",
    r"phalloidin|actin|tubulin|brightfield|bf|dic|phase|trans",
)
_APART = r"(?<![^\W_])(?P<name>{})(?![^\W_])"
# In this order. A bare C01 or D03 is a well, so those letters count only as instruments write them.
_TOKENS = [
    re.compile(pattern, flags)
    for pattern, flags in (
        (r"(?<![a-z])(?P<name>(?:channel|ch)[ _]?\d+)", re.I),
        (r"_(?P<name>w\d)[\dA-F]{8}(?:-[\dA-F]{4}){3}-[\dA-F]{12}", re.I),  # ImageXpress
        (r"_(?P<name>w\d(?![\d])[^_]*)", 0),  # MetaMorph
        (r"^(?P<name>C\d)(?=-)", 0),  # Fiji's Split Channels
        (r"(?<=\d)(?:A\d\d(?P<kept>Z\d+))(?P<name>C\d\d)$", 0),  # Yokogawa
        (r"(?<=[\d_-])(?P<name>d\d)$", 0),  # Cellomics
        (r"(?<=[_-])(?P<name>c\d)(?![^\W_])", 0),
        (_APART.format("|".join(_STAINS)), re.I),
    )
]


def group_channels(paths: Sequence[Path], tokens: Sequence[str] = ()) -> Groups:
    """Gather files whose names differ only in a channel token: one of `tokens`, or a usual one."""
    own = "|".join(map(re.escape, sorted(tokens, key=len, reverse=True)))
    patterns = [re.compile(rf"(?P<name>{own})(?!(?<=\d)\d)", re.I)] if tokens else _TOKENS
    grouped: dict[Path, tuple[Path, tuple[Path, ...]]] = {}
    taken = set(paths)
    for pattern in patterns:
        for key, members in _by_rest((p for p in paths if p not in grouped), pattern).items():
            names = [name.casefold() for name, _ in members]
            # Days are numbered d1, d2…, but Cellomics starts at d0.
            days = not tokens and all(re.fullmatch(r"d[1-9]", name) for name in names)
            if len(set(names)) == len(names) > 1 and not days:
                order = [token.casefold() for token in tokens] or sorted(names, key=_usual_order)
                files = tuple(
                    p for _, p in sorted(members, key=lambda m: order.index(m[0].casefold()))
                )
                taken.add(name := files[0] if key in taken else key)
                grouped.update(dict.fromkeys(files, (name, files)))
    return dict(grouped.get(path, (path, (path,))) for path in paths)


def channel_tokens(files: Sequence[Path]) -> tuple[str, ...]:
    """Return what tells the files of one image apart: their tokens, or where names differ."""
    for pattern in _TOKENS:
        for members in _by_rest(files, pattern).values():
            if len({name for name, _ in members}) == len(files):
                return tuple(name for name, _ in members)
    names = [_split(file)[0] for file in files]
    if len(set(names)) < len(names):
        return tuple(file.parent.name for file in files)
    start, end = (_shared_length([name[::step] for name in names]) for step in (1, -1))
    parts = tuple(name[start : len(name) - end] for name in names)
    return parts if all(parts) else tuple(names)


def stack_channels(files: Sequence[Path], images: Sequence[Image]) -> Image:
    """Return one image with the channels of all of these."""
    first, tokens = images[0], channel_tokens(files)
    for other in images[1:]:
        if other.label_shape != first.label_shape:
            sizes = (f"{i.name} is {describe_shape(i.label_shape)}" for i in (first, other))
            raise SepviewerError(f"Channels must be of one size, but {' and '.join(sizes)}.")
        pairs = zip(first.spacing, other.spacing, strict=True)
        if any(a and b and not math.isclose(a, b, rel_tol=0.01) for a, b in pairs):
            sizes = (f"{i.name} has {describe_spacing(i.spacing)}" for i in (first, other))
            raise SepviewerError(f"Channels must have one voxel size, but {' and '.join(sizes)}.")
    owners = [(image, channel) for image in images for channel in range(image.channels)]

    def read(box: Box) -> Array:
        return np.stack([image.data[box[0], c, *box[2:]] for image, c in owners[box[1]]], axis=1)

    dtype = np.result_type(*(image.data.dtype for image in images))
    names = [
        token if image.channels == 1 else f"{token} {c + 1}"
        for token, image in zip(tokens, images, strict=True)
        for c in range(image.channels)
    ]
    said = ", ".join(image.name for image in images)
    shared = next(iter(group_channels(files, tokens))).name
    return dataclasses.replace(
        first,
        data=OnDisk((first.frames, len(owners), *first.volume_shape), dtype, read),
        spacing=next((image.spacing for image in images if any(image.spacing)), first.spacing),
        name=shared if shared != files[0].name else first.name,
        channel_names=tuple(names),
        notes=(f"Its channels are the files {said}.", *first.notes),
        palette_indices=None,
        missing=frozenset(
            (t, number, z)
            for number, (image, channel) in enumerate(owners)
            for t, c, z in image.missing
            if c == channel
        ),
        members=tuple(member for image in images for member in image.files),
        channel_files=tuple(str(image.source) for image in images),
    )


def _by_rest(paths: Iterable[Path], pattern: re.Pattern[str]) -> dict[Path, list[tuple[str, Path]]]:
    """Return the token and the path of each file that has one, by its name without the last such
    token.
    """
    groups = defaultdict(list)
    for path in paths:
        stem, suffix = _split(path)
        if matches := list(pattern.finditer(stem)):
            last = matches[-1]
            before = stem[: last.start()] + (last.groupdict().get("kept") or "")
            after = stem[last.end() :]
            rest = before.rstrip("_- ") + after if after[:1] in "_- " else before + after
            groups[path.with_name((rest.strip("_- ") or "image") + suffix)].append(
                (last["name"], path)
            )
    return groups


def _split(path: Path) -> tuple[str, str]:
    match = re.fullmatch(r"(?is)(.*?)((?:\.ome)?\.\w+(?:\.gz)?)?", path.name)
    assert match
    return match[1], match[2] or ""


def _usual_order(name: str) -> list[str | int]:
    stain = next((i for i, kind in enumerate(_STAINS) if re.fullmatch(kind, name)), 0)
    return [stain, *(int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d+)", name)))]


def _shared_length(names: Sequence[str]) -> int:
    agree = (len(set(letters)) == 1 for letters in zip(*names, strict=False))
    return sum(itertools.takewhile(bool, agree))
