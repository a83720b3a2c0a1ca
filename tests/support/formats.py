"""One small movie, written in each format."""

import json
import struct

import h5py
import mrcfile
import nibabel
import nrrd
import numpy as np
import tifffile
import zarr
from czi_writer import write_subblocks

MOVIE = np.random.default_rng(0).integers(0, 4096, (2, 2, 3, 10, 12), np.uint16)
STACK = MOVIE[0, 0]
SPACING = (2, 0.5, 0.25)
NAMES = ("DAPI", "µ-GFP")


def write_czi(path):
    tiles = [
        (MOVIE[t, c, z, :, x : x + 6], {"X": x - 40, "Y": 7, "T": t, "C": c, "Z": z})
        for t, c, z in np.ndindex(MOVIE.shape[:3])
        for x in (0, 6)
    ]
    channels = "".join(f'<Channel Name="{name}"/>' for name in NAMES)
    distances = "".join(
        f'<Distance Id="{axis}"><Value>{size}e-6</Value></Distance>'
        for axis, size in zip("ZYX", SPACING, strict=True)
    )
    xml = (
        f"<ImageDocument><Metadata><Scaling><Items>{distances}</Items></Scaling><Information>"
        f"<Image><Dimensions><Channels>{channels}</Channels></Dimensions></Image>"
        "</Information></Metadata></ImageDocument>"
    )
    write_subblocks(path, tiles, xml)


def write_lif(path):
    """Stored as T, Z, C, Y, X, with rows padded."""
    stored = np.pad(MOVIE, [(0, 0)] * 4 + [(0, 2)]).transpose(0, 2, 1, 3, 4).copy()
    t, z, c, y, x = stored.strides
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" Min="0" Max="4095" '
        f'NameOfMeasuredQuantity="" Unit="" LUTName="{name}" IsLUTInverted="0" '
        f'BytesInc="{n * c}" BitInc="0"/>'
        for n, name in enumerate(NAMES)
    )
    axes = [(12, 2.5e-7, x), (10, 5e-7, y), (3, -2e-6, z), (2, 1, t)]
    dimensions = "".join(
        f'<DimensionDescription DimID="{n}" NumberOfElements="{size}" Origin="0" Unit="m" '
        f'Length="{(size - 1) * step}" BytesInc="{stride}" BitInc="0"/>'
        for n, (size, step, stride) in enumerate(axes, 1)
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="a">'
        f"<Data><Image><ImageDescription><Channels>{channels}</Channels>"
        f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
        f'<Memory Size="{stored.nbytes}" MemoryBlockID="b"/>'
        "</Element></Children></Element></LMSDataContainerHeader>"
    )
    head = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, stored.nbytes, 0x2A, 1) + b"b\0"
    path.write_bytes(head + block + stored.tobytes())


def write_lsm(path, positions=1):
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    info["MagicNumber"], info["StructureSize"], info["ScanType"] = 0x0400494C, info.nbytes, 6
    for axis, size in zip(("Time", "Channels", "Z", "Y", "X"), MOVIE.shape, strict=True):
        info[f"Dimension{axis}"] = size
    for axis, size in zip("ZYX", SPACING, strict=True):
        info[f"VoxelSize{axis}"] = size * 1e-6
    info["DimensionP"] = positions
    tags = [(34412, "B", info.nbytes, info.tobytes(), False)]
    layout = {"planarconfig": "separate", "metadata": None}
    with tifffile.TiffWriter(path) as file:
        for p, t, z in np.ndindex(positions, 2, 3):
            file.write(MOVIE[t, :, z] + p, extratags=() if p or t or z else tags, **layout)
            file.write(np.zeros((3, 4, 4), np.uint8), photometric="rgb", subfiletype=1, **layout)
    # Zeiss stores two channels' bit depths behind an offset, although they would fit in the tag.
    content, entry = path.read_bytes(), struct.pack("<HHI", 258, 3, 2)
    depths = struct.pack("<HH", 16, 16)
    path.write_bytes(
        content.replace(entry + depths, entry + struct.pack("<I", len(content))) + depths
    )


def write_oif(path):
    (folder := path.with_suffix(".oif.files")).mkdir()
    for t, c, z in np.ndindex(MOVIE.shape[:3]):
        tifffile.imwrite(folder / f"s_C{c + 1:03}Z{z + 1:03}T{t + 1:03}.tif", MOVIE[t, c, z])
    tifffile.imwrite(folder / "s_C001-R001.tif", STACK[0, :4])
    lines = [
        *("[ProfileSaveInfo]", 'Name="a"', 'Version="2.0.0.0"'),
        *("[Axis Parameter Common]", 'AxisOrder="XYCZT"'),
        *("[Axis 3 Parameters Common]", 'AxisCode="Z"', "MaxSize=3", "Interval=2000.0"),
        *('PixUnit="nm"', "[Reference Image Parameter]", "HeightConvertValue=0.5"),
        *('HeightUnit="um"', "WidthConvertValue=0.25", 'WidthUnit="um"'),
        *(f'[Channel {n} Parameters]\r\nCH Name="{name}"' for n, name in enumerate(NAMES, 1)),
    ]
    path.write_bytes(("\ufeff" + "\r\n".join(lines)).encode("utf-16-le"))


def write_deltavision(path):
    header = bytearray(1024)
    struct.pack_into(">4i24x3f", header, 0, 12, 10, 12, 6, *SPACING[::-1])
    struct.pack_into(">H", header, 96, 0xC0A0)
    struct.pack_into(">2h12x3h", header, 180, 2, 1, 2, 435, 525)
    path.write_bytes(header + MOVIE.transpose(0, 2, 1, 3, 4).astype(">u2").tobytes())


def write_imaris(path):
    def describe(group, **texts):
        for key, text in texts.items():
            group.attrs[key] = np.frombuffer(str(text).encode(), "S1")

    with h5py.File(path, "w") as file:
        for t, c in np.ndindex(2, 2):
            group = file.create_group(f"DataSet/ResolutionLevel 0/TimePoint {t}/Channel {c}")
            group["Data"] = np.pad(MOVIE[t, c], (0, 4))
            describe(group, ImageSizeZ=3, ImageSizeY=10, ImageSizeX=12)
            describe(file.require_group(f"DataSetInfo/Channel {c}"), Name=NAMES[c])
        image = file.create_group("DataSetInfo/Image")
        describe(
            image, ExtMin0=-1, ExtMin1=0, ExtMin2=0, ExtMax0=2, ExtMax1=5, ExtMax2=6, Unit="um"
        )


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("a/b", data=MOVIE.transpose(0, 4, 3, 2, 1), compression=1)
        steps = dict(zip("zyx", SPACING, strict=True))
        tags = [{"key": key, "resolution": steps.get(key, 0)} for key in "txyzc"]
        dataset.attrs["axistags"] = json.dumps({"axes": tags})
        dataset.attrs["axis_units"] = json.dumps(dict.fromkeys("zyx", "micrometer"))


def add_pyramid(group, pixels=MOVIE):
    group.create_array("full", data=pixels, chunks=(1, 1, 2, 4, 4))
    pyramid = {
        "axes": [{"name": "t", "type": "time"}, {"name": "stain", "type": "channel"}]
        + [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"],
        "datasets": [
            {"path": "full", "coordinateTransformations": [{"scale": [1, 1, *SPACING]}]},
        ],
        "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1000, 1000, 1000]}],
    }
    ome = {"multiscales": [pyramid], "omero": {"channels": [{"label": name} for name in NAMES]}}
    group.attrs.update(ome if group.metadata.zarr_format == 2 else {"ome": ome})


def write_zarr(path):
    add_pyramid(zarr.open_group(path, zarr_format=2 if path.suffix else 3))


def write_mrc(path):
    with mrcfile.new(path, MOVIE[:, 0].copy()) as file:
        file.voxel_size = tuple(1e4 * size for size in SPACING[::-1])


def write_nrrd(path):
    header = {
        "encoding": "gzip" if "gzip" in path.name else "raw",
        "kinds": ["list", "domain", "domain", "domain"],
        "space dimension": 3,
        "space directions": [[np.nan] * 3, [0, -0.25, 0], [0.3, 0, 0.4], [0, 0, 2]],
        "space units": ["um"] * 3,
    }
    nrrd.write(str(path), np.moveaxis(MOVIE[0], 0, -1), header, index_order="C")


def write_nifti(path):
    file = nibabel.Nifti1Image(MOVIE.transpose(4, 3, 2, 0, 1), np.diag([*SPACING[::-1], 1]))
    file.header.set_xyzt_units("micron")
    file.to_filename(path)
