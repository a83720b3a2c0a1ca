"""Writing small, uncompressed CZI files, after the segment layout that libCZI documents."""

import struct

import numpy as np

_PIXEL_TYPES = {("u1", 1): 0, ("u2", 1): 1, ("f4", 1): 2, ("u1", 3): 3, ("u2", 3): 4}
_HEADER_BYTES = 32 + 512


def _segment(name, content):
    content = content.ljust(-(-len(content) // 32) * 32, b"\0")
    return struct.pack("<16sqq", name, len(content), len(content)) + content


def write_subblocks(path, subblocks, xml="<ImageDocument/>", parts=(0,)):
    """Each subblock is its (y, x) or (y, x, BGR) pixels, and where they start along each axis."""
    body, entries = b"", []
    for number, (pixels, starts) in enumerate(subblocks):
        pixels = np.atleast_3d(pixels)
        sizes = {"X": pixels.shape[1], "Y": pixels.shape[0]}
        starts = {"X": 0, "Y": 0, "C": 0, "M": number} | starts
        kind = _PIXEL_TYPES[pixels.dtype.str[1:], pixels.shape[2]]
        part, position = parts[number % len(parts)], _HEADER_BYTES + len(body)
        entry = struct.pack("<2siqii6xi", b"DV", kind, position, part, 0, len(starts))
        for axis, start in starts.items():
            size = sizes.get(axis, 1)
            entry += struct.pack("<4siifi", axis.encode(), start, size, 0, size)
        header = (struct.pack("<iiq", 0, 0, pixels.nbytes) + entry).ljust(256, b"\0")
        body += _segment(b"ZISRAWSUBBLOCK", header + pixels.tobytes())
        entries.append(entry)
    text = xml.encode()
    metadata = _segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(text)) + text)
    directory = _segment(
        b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries)
    )
    end = _HEADER_BYTES + len(body)
    header = struct.pack("<ii8x32xiqq", 1, 0, 0, end + len(metadata), end).ljust(512, b"\0")
    path.write_bytes(_segment(b"ZISRAWFILE", header) + body + metadata + directory)
