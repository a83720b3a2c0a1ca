import struct

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from pictures import pixels_of, sparse_strokes

import sepviewer as sv
from sepviewer.io.images import registry

RAMP = np.arange(5 * 32 * 48, dtype=np.uint16).reshape(5, 32, 48)
SIZES = st.none() | st.sampled_from([0.004, 0.33, 1.0, 2.5, 170.0])


@given(
    st.tuples(*[st.integers(1, 4)] * 5),
    st.sampled_from(["u1", "u2", ">u2", "i2", "i4", "i8", "f4", "f8", "?"]),
    st.tuples(SIZES, SIZES, SIZES),
)
def test_tiff_round_trip(tmp_path_factory, shape, dtype, spacing):
    path = tmp_path_factory.mktemp("细胞 é") / "µ 1.tif"
    pixels = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    names = tuple(f"<µ & {channel}>" for channel in range(shape[1]))
    sv.write_image(path, sv.Image(pixels, spacing, channel_names=names))
    for read in (sv.read_image(path), registry.read_image(path, lazy=True)):
        np.testing.assert_array_equal(read, pixels, strict=False)
        assert (read.data.shape, read.spacing, read.channel_names) == (shape, spacing, names)


def test_a_result_is_a_calibrated_imagej_file_with_its_classes(model, scene, tmp_path):
    movie = sv.Image.from_array(np.stack([[scene[0]] * 3] * 2), "TZYX", (2, 0.5, 0.5))
    model.segment(movie, out=tmp_path / "a.tif", tile=40)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.series[0].axes == "TZYX"
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (2, "um")
        assert file.pages[0].resolution == (2, 2)
        np.testing.assert_array_equal(file.asarray(), pixels_of(model.segment(movie)))
    with PIL.Image.open(tmp_path / "a.tif") as picture:
        assert {colour for _, colour in picture.convert("RGB").getcolors()} == {
            (0, 0, 0),
            (230, 159, 0),
        }
    read = sv.read_image(tmp_path / "a.tif")
    assert (read.classes, read.background) == (model.classes, 1)


def test_unnamed_pages_are_slices_until_told_otherwise(tmp_path):
    for plane in RAMP:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    image = sv.read_image(tmp_path / "a.tif")
    assert image.data.shape == (1, 1, 5, 32, 48)
    assert "5 as Z" in image.notes[0]
    for axes, shape in (("TYX", (5, 1, 1)), ("cyx", (1, 5, 1))):
        changed = sv.read_image(tmp_path / "a.tif", axes=axes)
        assert changed.data.shape[:3] == shape
        np.testing.assert_array_equal(pixels_of(changed), RAMP)
    with pytest.raises(sv.SepviewerError, match="do not fit"):
        sv.read_image(tmp_path / "a.tif", axes="TZYX")


@pytest.mark.parametrize(
    "layout", [{}, {"byteorder": ">"}, {"compression": "zlib", "tile": (16, 16)}]
)
def test_regions_are_read_from_disk(tmp_path, layout):
    tifffile.imwrite(tmp_path / "a.tif", RAMP, **layout)
    image = registry.read_image(tmp_path / "a.tif", lazy=True)
    assert not isinstance(image.data, np.ndarray)
    np.testing.assert_array_equal(image.data[0, 0, 1:4, 5::3, 17], RAMP[1:4, 5::3, 17])


@pytest.mark.parametrize(
    ("resolution", "unit", "size"),
    [
        (72, "inch", None),
        (300, "inch", None),
        (28.35, "centimeter", None),
        (1, "none", None),
        (20000, "centimeter", 0.5),
        (50800, "inch", 0.5),
    ],
)
def test_placeholder_resolutions_are_no_calibration(tmp_path, resolution, unit, size):
    tifffile.imwrite(tmp_path / "a.tif", RAMP[0], resolution=[resolution] * 2, resolutionunit=unit)
    assert sv.read_image(tmp_path / "a.tif").spacing == (None, size, size)


def test_a_z_step_of_one_unit_is_implied_by_imagej(tmp_path):
    metadata = {"axes": "ZYX", "unit": "micron", "ImageJ": "1.54f"}
    tifffile.imwrite(tmp_path / "a.tif", RAMP, imagej=True, resolution=(4, 4), metadata=metadata)
    assert sv.read_image(tmp_path / "a.tif").spacing == (1, 0.25, 0.25)


def test_pictures(tmp_path):
    deep = np.moveaxis(RAMP[:4], 0, -1).copy()
    (tmp_path / "deep.PNG").write_bytes(imagecodecs.png_encode(deep))
    np.testing.assert_array_equal(pixels_of(sv.read_image(tmp_path / "deep.PNG")), RAMP[:3])
    frames = [PIL.Image.fromarray(np.full((8, 9), 50 * n, np.uint8)) for n in range(3)]
    frames[0].save(tmp_path / "a.gif", save_all=True, append_images=frames[1:])
    assert sv.read_image(tmp_path / "a.gif").data[:, :, 0, 0, 0].tolist() == [[0], [50], [100]]
    frames[2].convert("CMYK").save(tmp_path / "a.jpg", dpi=(300, 300))
    photo = sv.read_image(tmp_path / "a.jpg")
    assert (photo.channels, photo.spacing) == (3, (None, None, None))
    np.testing.assert_allclose(photo, 100, atol=2)


def test_palette_strokes_count_by_their_indices(model, scene, tmp_path):
    picture = PIL.Image.fromarray(sparse_strokes(scene[1]))
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 200, 90])
    picture.save(tmp_path / "strokes.png")
    trained = sv.train([scene[0]], [sv.read_image(tmp_path / "strokes.png")])
    np.testing.assert_array_equal(trained.predict(scene[0]), model.predict(scene[0]))


@pytest.mark.parametrize("kept", [0.001, 0.3, 0.6, 0.98])
@pytest.mark.parametrize(
    "layout", [{}, {"imagej": True}, {"compression": "zlib", "metadata": None}]
)
def test_a_truncated_tiff_is_refused(tmp_path, layout, kept):
    tifffile.imwrite(path := tmp_path / "cut.tif", RAMP, **layout)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(sv.SepviewerError, match=r"cut\.tif.*(truncated|damaged)"):
        sv.read_image(path)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_header_that_claims_a_petabyte_is_refused(tmp_path, compression):
    tifffile.imwrite(path := tmp_path / "a.tif", RAMP[0], metadata=None, compression=compression)
    content = bytearray(path.read_bytes())
    with tifffile.TiffFile(path) as file:
        for name in ("ImageWidth", "ImageLength"):
            struct.pack_into("<I", content, file.pages[0].tags[name].valueoffset, 2**25)
    path.write_bytes(content)
    with pytest.raises(sv.SepviewerError, match="header claims"):
        sv.read_image(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.tif", "not a TIFF"),
        ("a.png", "not a PNG"),
        ("a.xyz", "Fiji"),
        ("b.tif", "(No such file|cannot find)"),
    ],
)
def test_what_is_no_image_is_refused_by_name(tmp_path, name, cause):
    (tmp_path / f"a{name[1:]}").write_text("some notes")
    with pytest.raises(sv.SepviewerError, match=f"{name}.*{cause}"):
        sv.read_image(tmp_path / name)


def test_writing_never_replaces_an_input_or_changes_values(model, tmp_path):
    sv.write_image(path := tmp_path / "a.tif", RAMP)
    with pytest.raises(sv.SepviewerError, match="is an input"):
        model.segment(sv.read_image(path), out=path)
    with pytest.raises(sv.SepviewerError, match="do not fit"):
        sv.write_image(path, np.full((2, 2), 2**40))
    with pytest.raises(sv.SepviewerError, match="Cannot write"):
        sv.write_image(tmp_path / "missing" / "a.tif", RAMP)
    np.testing.assert_array_equal(tifffile.imread(path), RAMP)
