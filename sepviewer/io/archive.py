"""Versioned zip archives of JSON and arrays. Reading one runs no code and unpacks no file."""

import base64
import dataclasses
import functools
import hashlib
import io
import json
import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.data.errors import SepviewerError
from sepviewer.io.files import replacing

MAX_UNPACKED_BYTES = 2**30
_MAX_MANIFEST_BYTES = 2**24
_MANIFEST = "manifest.json"
_ARRAY_KEY = "$array"


def _flattened(content: Any) -> tuple[str, dict[str, Array]]:
    arrays: dict[str, Array] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = f"arrays/{len(arrays)}.npy"
            arrays[name] = value
            return {_ARRAY_KEY: name}
        if isinstance(value, np.generic):
            return value.item()
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}

    return json.dumps(content, default=plain, indent=1), arrays


def digest(content: Any) -> str:
    """Return a SHA-256 of what `write_archive` would store."""
    text, arrays = _flattened(content)
    total = hashlib.sha256(text.encode())
    for array in arrays.values():
        total.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return total.hexdigest()


def as_json(content: Any) -> Any:
    """Convert nested dataclasses to JSON values, with arrays as base64 of their .npy."""
    text, arrays = _flattened(content)

    def inlined(entry: dict[str, Any]) -> Any:
        if _ARRAY_KEY not in entry:
            return entry
        np.save(file := io.BytesIO(), arrays[entry[_ARRAY_KEY]], allow_pickle=False)
        return {_ARRAY_KEY: base64.b64encode(file.getvalue()).decode()}

    return json.loads(text, object_hook=inlined)


def from_json[Record](kind: type[Record], content: Any) -> Record:
    def unpacked(entry: dict[str, Any]) -> Any:
        if _ARRAY_KEY not in entry:
            return entry
        return read_npy(io.BytesIO(base64.b64decode(entry[_ARRAY_KEY])))

    return validated(kind, json.loads(json.dumps(content), object_hook=unpacked))


def write_archive(path: Path, kind: str, version: int, content: Any) -> None:
    """Store nested dataclasses, lists and arrays. Equal content gives equal bytes."""
    manifest = {"format": f"sepviewer {kind}", "version": version, "content": content}
    text, arrays = _flattened(manifest)
    if (
        sum(array.nbytes for array in arrays.values()) + 2 * _MAX_MANIFEST_BYTES
        > MAX_UNPACKED_BYTES
    ):
        raise SepviewerError(f"Cannot write {path}: it would be over {MAX_UNPACKED_BYTES:,} bytes.")
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(name)
            entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w") as member:
                np.save(member, array, allow_pickle=False)


def read_archive(path: Path, kind: str, version: int) -> Any:
    """Return the content as dictionaries, lists and arrays."""
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(archive)
        if archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES:
            raise SepviewerError("Its description is implausibly large.")
        text = archive.read(_MANIFEST)
        header = json.loads(text)
        if header["format"] != f"sepviewer {kind}":
            raise SepviewerError(f"It is a {header['format']}, not a sepviewer {kind}.")
        if header["version"] > version:
            raise SepviewerError(
                f"It was saved by a newer sepviewer ({kind} format {header['version']}; this one "
                f"reads up to {version}). Update sepviewer to open it."
            )
        unread = set(archive.namelist())

        def with_arrays(entry: dict[str, Any]) -> Any:
            if _ARRAY_KEY not in entry:
                return entry
            unread.remove(entry[_ARRAY_KEY])  # each once, or the size limit would mean nothing
            with archive.open(entry[_ARRAY_KEY]) as member:
                return read_npy(member)

        return json.loads(text, object_hook=with_arrays)["content"]


def validated[Record](kind: type[Record], content: Any) -> Record:
    """Build nested dataclasses from an archive's content, checking the type of every field."""
    return _validator(kind).validate_python([content])[0]  # type: ignore[arg-type]


@functools.cache
def _validator(kind: Any) -> Any:
    import pydantic  # slow to import, and training does not need it

    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    # In a list, because pydantic takes no configuration for a bare dataclass.
    return pydantic.TypeAdapter(list[kind], config=config)


def check_unpacked_size(archive: zipfile.ZipFile) -> None:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise SepviewerError(f"It unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes.")


def read_npy(file: IO[bytes]) -> Array:
    """Read a NumPy array of numbers, checking the size that it claims before making room."""
    formats = np.lib.format
    old = formats.read_magic(file) == (1, 0)
    shape, _, dtype = (formats.read_array_header_1_0 if old else formats.read_array_header_2_0)(
        file
    )
    if dtype.kind not in "buif":
        ragged = " (were its rows of different sizes?)" if dtype.hasobject else ""
        raise SepviewerError(f"It holds {dtype} values, not real numbers{ragged}.")
    if math.prod(shape) * dtype.itemsize > MAX_UNPACKED_BYTES:
        raise SepviewerError(f"It claims an array of more than {MAX_UNPACKED_BYTES:,} bytes.")
    file.seek(0)
    return formats.read_array(file, allow_pickle=False)
