"""What instruments and other programs write in their own ways."""

import gzip
import subprocess
import sys

import h5py
import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from czi_writer import write_subblocks
from formats import MOVIE, STACK, write_deltavision, write_mrc
from hypothesis import given
from hypothesis import strategies as st
from instruments import write_ndpi, write_stk

import sepviewer as sv
from sepviewer.data.image import describe_interval
from sepviewer.io.images.calibration import typed_seconds

RNG = np.random.default_rng(0)
BYTES = RNG.integers(0, 256, (20, 24), np.uint8)
RGB = RNG.integers(0, 256, (20, 24, 3), np.uint8)
RAMP = np.arange(256)


def last(image):
    return np.moveaxis(np.asarray(image)[0, :, 0], 0, -1)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("mode", ["P", "YCbCr", "CMYK"])
def test_a_tiffs_colours_are_those_that_pillow_shows(tmp_path, mode, lazy):
    picture = PIL.Image.fromarray(RGB).convert(mode)
    picture.save(tmp_path / "a.tif")
    image = sv.read_image(tmp_path / "a.tif", lazy=lazy)
    np.testing.assert_array_equal(last(image), picture.convert("RGB"))


@pytest.mark.parametrize(
    "table",
    [
        [RAMP] * 3,
        [255 - RAMP] * 3,
        [0 * RAMP, RAMP, 0 * RAMP],
        [RAMP, RAMP // 2, 0 * RAMP],
        np.clip([3 * RAMP, 3 * RAMP - 255, 3 * RAMP - 510], 0, 255),
    ],
    ids=["grey", "inverted", "green", "orange", "hot"],
)
def test_a_lookup_table_keeps_the_measured_values(tmp_path, table):
    tifffile.imwrite(tmp_path / "a.tif", BYTES, colormap=np.array(table, "u2") * 257)
    np.testing.assert_array_equal(last(sv.read_image(tmp_path / "a.tif")), BYTES[..., None])


def test_a_label_image_keeps_its_numbers(tmp_path):
    labels = np.kron(np.arange(30).reshape(5, 6) % 7, np.ones((9, 9))).astype("u1")
    colours = RNG.integers(0, 2**16, (3, 256), np.uint16) * (RAMP > 0)
    tifffile.imwrite(tmp_path / "a.tif", labels, colormap=colours)
    np.testing.assert_array_equal(last(sv.read_image(tmp_path / "a.tif"))[..., 0], labels)


def test_imagejs_signed_values(tmp_path):
    values = np.array([[-32768, -1], [0, 32767]], np.int16)
    stored, calibration = (
        (values.astype(int) + 32768).astype("u2"),
        {"cf": 0, "c0": -32768, "c1": 1},
    )
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, metadata=calibration)
    np.testing.assert_array_equal(
        last(sv.read_image(tmp_path / "a.tif"))[..., 0], values, strict=True
    )


def test_metamorphs_stack_and_its_newer_files_have_their_sizes(tmp_path):
    image = sv.read_image(write_stk(tmp_path / "a.stk", STACK, 2, 0.25))
    np.testing.assert_array_equal(image.data[0, 0], STACK)
    assert image.spacing == (2, 0.25, 0.25)
    for state, size in (("on", 0.65), ("off", None)):
        facts = [("state", "bool", state), ("units", "string", "um")]
        facts += [(axis, "float", 0.65) for axis in "xy"]
        text = "".join(
            '<prop id="spatial-calibration-{}" type="{}" value="{}"/>'.format(*f) for f in facts
        )
        text = f"<MetaData><PlaneInfo>{text}</PlaneInfo></MetaData>"
        options = {"description": text, "software": "MetaSeries", "metadata": None}
        tifffile.imwrite(tmp_path / "a.tif", BYTES, **options)
        assert sv.read_image(tmp_path / "a.tif").spacing == (None, size, size)


def test_picometres(tmp_path):
    metadata = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "pm"}
    tifffile.imwrite(tmp_path / "a.ome.tif", BYTES, metadata=metadata)
    assert sv.read_image(tmp_path / "a.ome.tif").spacing[2] == 250e-6


def test_a_qptiff_has_its_channels_and_not_its_label(tmp_path):
    pages = [("FullResolution", "DAPI", BYTES), ("FullResolution", "Cy5", BYTES + 1)]
    pages += [(kind, "", RGB[:n]) for n, kind in enumerate(("Thumbnail", "Overview", "Label"), 5)]
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as file:
        for kind, name, pixels in pages:
            root = "PerkinElmer-QPI-ImageDescription"
            text = f"<{root}><ImageType>{kind}</ImageType><Name>{name}</Name></{root}>"
            size = {"resolution": (20000, 20000), "resolutionunit": 3}
            file.write(pixels, description=text, software="PerkinElmer-QPI", metadata=None, **size)
    image = sv.read_image(tmp_path / "a.qptiff")
    assert (image.series_count, image.channel_names) == (1, ("DAPI", "Cy5"))
    assert image.spacing == (None, 0.5, 0.5)


def test_an_ndpi_has_its_slide_and_not_its_macro_picture(tmp_path):
    pictures = {20: BYTES, -1: BYTES[:8, :9], -2: BYTES[:6, :9]}
    image = sv.read_image(write_ndpi(tmp_path / "a.ndpi", pictures))
    np.testing.assert_array_equal(image.data[0, 0, 0], BYTES)
    assert (image.series_count, image.spacing) == (1, (None, 0.5, 0.5))


def test_an_scn_has_its_scans_and_not_its_overview(tmp_path):
    def scan(page, pixels, width, height):
        size = f'sizeX="{pixels.shape[1]}" sizeY="{pixels.shape[0]}"'
        return (
            f'<image name="{page}"><pixels {size}><dimension {size} r="0" ifd="{page}"/></pixels>'
            f'<view sizeX="{width}" sizeY="{height}"/></image>'
        )

    scans = scan(0, RGB[:8], 90000, 70000) + scan(1, RGB, 12000, 10000)
    text = f'<scn xmlns="a"><collection sizeX="90000" sizeY="70000">{scans}</collection></scn>'
    with tifffile.TiffWriter(tmp_path / "a.scn") as file:
        file.write(RGB[:8], description=text, metadata=None)
        file.write(RGB, metadata=None)
    image = sv.read_image(tmp_path / "a.scn")
    np.testing.assert_array_equal(last(image), RGB)
    assert (image.series_count, image.spacing) == (1, (None, 0.5, 0.5))


def test_axes_of_length_one_and_several_colour_channels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[None, None, None, None], photometric="minisblack")
    np.testing.assert_array_equal(sv.read_image(tmp_path / "a.tif").data[0, 0], STACK)
    tifffile.imwrite(tmp_path / "a.ome.tif", np.array([RGB, ~RGB]), metadata={"axes": "CYXS"})
    image = sv.read_image(tmp_path / "a.ome.tif")
    np.testing.assert_array_equal(last(image), np.concatenate([RGB, ~RGB], axis=2))


def test_files_under_other_names(tmp_path):
    write_deltavision(tmp_path / "a.dv")
    image = sv.read_image((tmp_path / "a.dv").rename(tmp_path / "a.mrc"))
    np.testing.assert_array_equal(image, MOVIE)
    assert image.spacing == (2, 0.5, 0.25)
    write_mrc(tmp_path / "b.map")
    (tmp_path / "b.map.gz").write_bytes(gzip.compress((tmp_path / "b.map").read_bytes()))
    np.testing.assert_array_equal(sv.read_image(tmp_path / "b.map.gz"), MOVIE[:, :1])
    PIL.Image.fromarray(RGB).save(tmp_path / "a.bmp")
    np.testing.assert_array_equal(last(sv.read_image(tmp_path / "a.bmp")), RGB)


def test_czi_planes_need_not_start_at_zero(tmp_path):
    planes = np.ndindex(MOVIE.shape[:3])
    blocks = [(MOVIE[t, c, z], {"T": t + 4, "C": c + 1, "Z": z + 9}) for t, c, z in planes]
    write_subblocks(tmp_path / "a.czi", blocks)
    np.testing.assert_array_equal(sv.read_image(tmp_path / "a.czi"), MOVIE)


def test_bigdataviewer_is_unsigned_and_has_its_channels_and_voxel_size(tmp_path):
    pixels = MOVIE * 16
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for t, c, level in np.ndindex(2, 2, 2):
            coarse = pixels[t, c, :, :: level + 1, :: level + 1]
            file[f"t{t:05}/s{c:02}/{level}/cells"] = coarse.view("i2")
            file.require_group(f"s{c:02}").require_dataset("resolutions", (2, 3), "f8")
    size = "<voxelSize><unit>micron</unit><size>0.25 0.5 2</size></voxelSize>"
    setups = "".join(
        f"<ViewSetup><id>{c}</id>{size}<attributes><channel>{c}</channel></attributes></ViewSetup>"
        for c in (0, 1)
    )
    (tmp_path / "a.xml").write_text(f"<SpimData><ViewSetups>{setups}</ViewSetups></SpimData>")
    image = sv.read_image(tmp_path / "a.h5")
    np.testing.assert_array_equal(image.data, pixels, strict=True)
    assert (image.series_count, image.spacing) == (1, (2, 0.5, 0.25))


def test_ome_zarr_before_it_named_its_axes(tmp_path):
    group = zarr.open_group(tmp_path / "a.zarr", zarr_format=2)
    group.create_array("0", data=MOVIE)
    group.attrs["multiscales"] = [{"version": "0.2", "datasets": [{"path": "0"}]}]
    np.testing.assert_array_equal(sv.read_image(tmp_path / "a.zarr"), MOVIE)


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be replaced there")
@pytest.mark.parametrize("in_place", [False, True])
def test_a_file_that_is_written_again_while_open_gives_no_pixels(tmp_path, in_place):
    tifffile.imwrite(path := tmp_path / "a.tif", BYTES)
    image = sv.read_image(path, lazy=True)
    tifffile.imwrite(other := path if in_place else tmp_path / "b.tif", BYTES, description="x" * 99)
    other.replace(path)
    with pytest.raises(sv.SepviewerError, match="changed since it was opened"):
        np.asarray(image)


def test_an_hdf5_file_that_is_being_written_is_said_to_be_in_use(tmp_path):
    sv.write_image(path := tmp_path / "a.h5", BYTES)
    code = "import h5py, sys; f = h5py.File(sys.argv[1], 'a'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as writer:
        writer.stdout.readline()
        for read in (sv.read_image, lambda file: sv.read_ilastik_strokes(file, BYTES)):
            with pytest.raises(sv.SepviewerError, match="in use by another program"):
                read(path)
        writer.communicate(b"\n")


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".h5", ".zarr"])
def test_the_interval_is_written_and_passed_on_to_results(tmp_path, suffix, model, scene):
    movie = sv.Image.from_array(np.array([scene[0]] * 2), "TYX", interval=90.5)
    mask = model.segment(movie)
    for image in (movie, mask, sv.denoise(movie), sv.measure(mask).labels):
        sv.write_image(tmp_path / f"a{suffix}", image)
        assert sv.read_image(tmp_path / f"a{suffix}").interval == 90.5


def test_the_commands_show_and_correct_the_interval(run, scene):
    metadata = {"axes": "TYX", "finterval": 5, "tunit": "min"}
    tifffile.imwrite("m.tif", np.array([scene[0]] * 2, "f4"), imagej=True, metadata=metadata)
    assert "5 min" in run("info m.tif")
    run("predict model m.tif -o out --interval 12")
    assert run("info out/m.tif --json")["interval_s"] == 12
    assert "positive number" in run("info m.tif --interval 0", 1)


def test_real_files_state_their_intervals(data):
    for name, seconds in (("imagej_tzcyx_mixed_units.tif", 3 * 3600), ("nikon_cluster.nd2", 10.65)):
        assert sv.read_image(data / "formats" / name).interval == pytest.approx(seconds, rel=0.01)


@given(st.floats(1e-3, 1e6))
def test_an_interval_can_be_typed_as_it_is_shown(seconds):
    shown = describe_interval(seconds)
    assert typed_seconds(shown.replace(".", ",")) == pytest.approx(seconds, rel=1e-3)
