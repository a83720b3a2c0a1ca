"""Finding a model's channels in an image: by name where both have names, and else by position."""

import re
from collections.abc import Sequence

from sepviewer.data.errors import ChannelNamesError, SepviewerError
from sepviewer.data.image import Image

LAYER_NAMES = "channels_named_by_layers"
"""In the provenance of an image whose names are napari's, and so need not be those of stains."""
# What programs call a channel that nobody has named, such as "Channel 1", "C2" or "Channel:0:1".
_NUMBERED = re.compile(r"(channel|ch|c|w|d)?[\s\d:_#.-]*")


def own_names(image: Image) -> tuple[str, ...]:
    """Return an image's channel names; none if it has only numbers for them."""
    names = tuple(image.channel_names)
    named = len(names) == image.channels and not all(_NUMBERED.fullmatch(_key(n)) for n in names)
    return names if named and LAYER_NAMES not in image.provenance else ()


def match_channels(
    image: Image, count: int, names: Sequence[str], wanted: Sequence[int], owner: str
) -> tuple[int, ...]:
    """Return the image's channel for each `wanted` one of the `count` that `owner` has.

    A channel whose name in `names` is empty need not be in the image.
    """
    own = [_key(name) for name in own_names(image)]
    keys = {index: _key(name) for index, name in enumerate(names) if name}
    in_place = image.channels == count and all(own[i] == key for i, key in keys.items() if own)
    if own and keys and not in_place:
        if all(own.count(key) == 1 == [*keys.values()].count(key) for key in keys.values()):
            return tuple(own.index(keys[index]) for index in wanted)
        raise ChannelNamesError(
            f"{image.name} has {_listed(image.channel_names)}, but {owner} "
            f"{_listed([name for name in names if name])}. If they are the same stains in the "
            "same order, ignore the channel names."
        )
    if image.channels != count:
        raise SepviewerError(
            f"{image.name} has {_counted(image.channels)}, but {owner} {_counted(count)}."
        )
    return tuple(wanted)


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


def _counted(count: int) -> str:
    return "1 channel" if count == 1 else f"{count} channels"


def _listed(names: Sequence[str]) -> str:
    return f"{_counted(len(names))} ({', '.join(names)})"
