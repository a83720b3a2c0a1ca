"""Small files in the layouts that instruments write."""

import json
import struct
import uuid
from xml.etree import ElementTree

import numpy as np
import tifffile

_OME = "http://www.openmicroscopy.org/Schemas/OME/2016-06"


def _urn(name):
    return uuid.uuid5(uuid.NAMESPACE_URL, name).urn


def ome_xml(images, holder):
    """Each image is its shape as TCZYX, its attributes, and the file of each (t, c, z) plane."""
    root = ElementTree.Element("OME", xmlns=_OME, UUID=_urn(holder))
    pages = {}
    for number, (shape, attributes, planes) in enumerate(images):
        sizes = {f"Size{axis}": str(size) for axis, size in zip("TCZYX", shape, strict=True)}
        image = ElementTree.SubElement(root, "Image", ID=f"Image:{number}")
        pixels = ElementTree.SubElement(
            image, "Pixels", sizes | attributes, DimensionOrder="XYZCT", Type="uint16"
        )
        for place, name in planes.items():
            pages[name] = pages.get(name, -1) + 1
            first = {f"First{axis}": str(n) for axis, n in zip("TCZ", place, strict=True)}
            data = ElementTree.SubElement(pixels, "TiffData", first, IFD=str(pages[name]))
            data.set("PlaneCount", "1")
            ElementTree.SubElement(data, "UUID", FileName=name).text = _urn(name)
    return ElementTree.tostring(root, "unicode")


def write_ome_set(folder, arrays, name_of, master=None, attributes=lambda _: {}):
    """`name_of(image, t, c, z)` is a plane's file, or None. Only a `master` describes the set."""
    folder.mkdir(exist_ok=True)
    images, pages = [], {}
    for number, array in enumerate(arrays):
        names = {place: name_of(number, *place) for place in np.ndindex(array.shape[:3])}
        names = {place: name for place, name in names.items() if name}
        images.append((array.shape, attributes(number), names))
        for place, name in names.items():
            pages.setdefault(name, []).append(array[place].astype("u2"))
    if master and master not in pages:
        (folder / master).write_text(ome_xml(images, master))
    for name, planes in pages.items():
        text = ome_xml(images, name)
        if master and name != master:
            pointer = f'<BinaryOnly MetadataFile="{master}" UUID="{_urn(master)}"/>'
            text = f'<OME xmlns="{_OME}" UUID="{_urn(name)}">{pointer}</OME>'
        options = {"description": text, "metadata": None, "photometric": "minisblack"}
        tifffile.imwrite(folder / name, np.array(planes), **options)
    return [folder / name for name in pages]


def write_mmstack(path, planes, **summary):
    """Micro-Manager's image stack file. `planes` has uint8 pixels by (c, z, t, position)."""
    summary = {"MicroManagerVersion": "2.0", "Channels": 1, "Slices": 1, **summary}
    blocks = [json.dumps(summary).encode().ljust(400), b"ImageJ=1.51s\nunit=um\n\0"]
    blocks += [struct.pack("<2I", 20000, 1), b'{"Camera": "one"}\0']
    starts = 40 + np.cumsum([0, *map(len, blocks)])
    body, index, at = b"", [], int(starts[-1])
    for number, (place, pixels) in enumerate(planes.items(), 1):
        (height, width), data = pixels.shape, at + 2 + 12 * 13 + 4
        numbers = {256: width, 257: height, 258: 8, 259: 1, 262: 1, 273: data, 278: height}
        tags = {code: (4, 1, n) for code, n in (numbers | {279: pixels.size, 296: 3}).items()}
        tags |= {270: (2, len(blocks[1]), starts[1]), 51123: (2, len(blocks[3]), starts[3])}
        tags |= dict.fromkeys((282, 283), (5, 1, starts[2]))
        index += [*place, at]
        at = data + pixels.size
        body += struct.pack("<H", len(tags))
        body += b"".join(struct.pack("<2H2I", code, *tags[code]) for code in sorted(tags))
        body += struct.pack("<I", at * (number < len(planes))) + pixels.tobytes()
    marks = 54773648, at, 483765892, 0, 99384722, 0, 2355492, len(blocks[0])
    head = b"II*\0" + struct.pack("<9I", starts[-1], *marks)
    tail = np.array([3453623, len(planes), *index], "<u4").tobytes()
    path.write_bytes(head + b"".join(blocks) + body + tail)
    return path


def write_stk(path, stack, step, pixel):
    """MetaMorph's stack: one directory, with the planes one after another behind its strip."""
    count, height, width = stack.shape
    distances = np.tile([step * 100, 100, 2459000, 0, 2459000, 0], (count, 1)).astype("<u4")
    blocks = [distances.tobytes(), struct.pack("<2I", round(pixel * 1000), 1000)]
    blocks += [struct.pack("<I", 3) + b"um\0\0"]
    starts = 8 + np.cumsum([0, *map(len, blocks)])
    blocks += [struct.pack("<8I", 3, 1, 4, starts[1], 5, starts[1], 6, starts[2])]
    data = starts[3] + len(blocks[3])
    numbers = {256: width, 257: height, 258: 16, 259: 1, 262: 1, 273: data, 278: height}
    tags = {code: (4, 1, n) for code, n in (numbers | {279: stack[0].nbytes}).items()}
    tags |= {33628: (4, 4, starts[3]), 33629: (5, count, starts[0])}
    entries = b"".join(struct.pack("<2H2I", code, *tags[code]) for code in sorted(tags))
    head = b"II*\0" + struct.pack("<I", data + stack.nbytes)
    tail = struct.pack("<H", len(tags)) + entries + bytes(4)
    path.write_bytes(head + b"".join(blocks) + stack.astype("<u2").tobytes() + tail)
    return path


def write_ndpi(path, pictures):
    """Hamamatsu's TIFF with 64-bit offsets, from a grey picture by magnification, of 0.5 µm."""
    shared = b"Hamamatsu\0" + struct.pack("<2I", 20000, 1)
    body, first = b"", 12 + len(shared)
    for number, (lens, pixels) in enumerate(pictures.items(), 1):
        (height, width), data = pixels.shape, first + len(body) + 2 + 16 * 14 + 8
        numbers = {256: width, 257: height, 258: 8, 259: 1, 262: 1, 273: data, 278: height}
        numbers |= {279: pixels.size, 296: 3, 65420: 1}
        tags = {code: (4, 1, n) for code, n in numbers.items()} | {271: (2, 10, 12)}
        tags |= {282: (5, 1, 22), 283: (5, 1, 22), 65421: (11, 1, np.float32(lens).view("u4"))}
        body += struct.pack("<H", len(tags))
        body += b"".join(struct.pack("<2H2I", code, *tags[code]) for code in sorted(tags))
        body += struct.pack("<Q", (data + pixels.size) * (number < len(pictures)))
        body += bytes(4 * len(tags)) + pixels.tobytes()
    path.write_bytes(b"II*\0" + struct.pack("<Q", first) + shared + body)
    return path
