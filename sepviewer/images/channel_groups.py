"""Which of the files given are the channels of one image."""

from collections.abc import Sequence
from pathlib import Path

from sepviewer.data.errors import SepviewerError
from sepviewer.data.model import ModelRecord
from sepviewer.io.files import printable
from sepviewer.io.images.channel_files import Groups, channel_tokens, group_channels
from sepviewer.io.images.registry import read_image, series_keys

AUTO, SEPARATE = "auto", "separate"


def group_files(paths: Sequence[Path], choice: str, model: ModelRecord | None = None) -> Groups:
    """Return each image's files, under the name that they share.

    `choice` is `AUTO`, `SEPARATE`, or the channels' tokens in order, as in "w1,w2". Files that have
    none of those tokens are left out. By default, files are grouped unless one alone has all the
    channels that the `model` takes.
    """
    if choice == SEPARATE:
        return {path: (path,) for path in paths}
    if choice != AUTO:
        return _by_tokens(paths, [token.strip().casefold() for token in choice.split(",")])
    groups = group_channels(paths)
    if model and any(model.channel_names):
        lone = [name for name, files in groups.items() if len(files) == 1]
        groups = {name: files for name, files in groups.items() if len(files) > 1}
        groups |= group_channels(lone, [*filter(None, model.channel_names)])
    whole, result = dict[object, bool](), Groups()
    for name, files in groups.items():
        kind = (channel_tokens(files), name.suffix) if len(files) > 1 else None
        if kind and kind not in whole:
            whole[kind] = _is_whole(files[0], model)
        result |= {file: (file,) for file in files} if whole.get(kind, True) else {name: files}
    order = {path: index for index, path in enumerate(paths)}
    return dict(sorted(result.items(), key=lambda item: min(map(order.__getitem__, item[1]))))


def describe_groups(groups: Groups, given: Sequence[Path], most: int = 3) -> list[str]:
    """Return a sentence and the first few groups; nothing if every file is an image of its own."""
    several = {name: files for name, files in groups.items() if len(files) > 1}
    lines = [
        f"  {name.name}: {' + '.join(file.name for file in files)}"
        for name, files in list(several.items())[:most]
    ]
    lines += [f"  and {len(several) - most} more"] * (len(several) > most)
    if several:
        count = sum(map(len, several.values()))
        images = f"{len(several)} images" if len(several) > 1 else "one image"
        lines.insert(0, f"{count} files are taken as the channels of {images}:")
    if left := sorted(set(given).difference(*groups.values())):
        more = f" and {len(left) - 1} more" * (len(left) > 1)
        lines.append(f"Left out, for having none of the tokens: {left[0].name}{more}.")
    return list(map(printable, lines))


def _is_whole(file: Path, model: ModelRecord | None) -> bool:
    """Return whether a file is an image of its own.

    A member of an OME-TIFF set brings the other channels itself.
    """
    try:
        return bool(
            series_keys(file) or (model and read_image(file, lazy=True).channels >= model.channels)
        )
    except SepviewerError:  # it is refused when its turn comes
        return bool(model and model.channels == 1)


def _by_tokens(paths: Sequence[Path], tokens: Sequence[str]) -> Groups:
    if not all(tokens) or len(set(tokens)) < len(tokens):
        raise SepviewerError("Give each channel's token once, with commas between, as in w1,w2.")
    groups, others = Groups(), list[Path]()
    # The usual groups first, since some names differ in more than their tokens.
    for name, files in group_channels(paths).items():
        own = dict(zip(map(str.casefold, channel_tokens(files)), files, strict=True))
        if len(files) > 1 and own.keys() >= set(tokens):
            groups[name if len(tokens) > 1 else own[tokens[0]]] = tuple(
                map(own.__getitem__, tokens)
            )
        else:
            others += (f for f in files if any(token in f.stem.casefold() for token in tokens))
    groups |= group_channels(others, tokens)
    if not groups:
        raise SepviewerError(f"No file has {' or '.join(tokens)} in its name.")
    return groups
