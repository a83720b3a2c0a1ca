"""Every format that results are saved in."""

import random
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import sepviewer as sv
from sepviewer.data.image import Image, PixelClass
from sepviewer.execution.tiling import split
from sepviewer.io.images.registry import region_writer

SUFFIXES = (".tif", ".ome.tif", ".zarr", ".h5", ".png")
NAMES = ("=1+1", "<a&b>", 'µ "&amp;"\n\x01')
CLASSES = tuple(PixelClass(i + 1, name, f"#{i + 1}0a0b0") for i, name in enumerate(NAMES))
PROVENANCE = {"model": "<a&b>.svmodel", "settings": {"tile": [1, 2], "cut": 0.5, "gpu": None}}
ONES = np.ones((4, 5), np.uint8)


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=15)
@given(data=st.data())
def test_regions_from_threads_read_back(tmp_path_factory, suffix, data):
    flat = suffix == ".png"
    most = (1, 1, 1, 7, 7) if flat else (2, 3, 2, 7, 7)
    shape = tuple(data.draw(st.integers(1, size)) for size in most)
    types = ("uint8", "uint16") if flat else ("uint8", "uint16", "int32", "float32", "float64")
    pixels = np.random.default_rng(0).uniform(0, 255, shape)
    image = Image(
        pixels.astype(data.draw(st.sampled_from(types))),
        data.draw(st.tuples(*[st.sampled_from((None, 0.33, 0.5, 2.0))] * 3)),
        channel_names=data.draw(st.sampled_from(((), NAMES[: shape[1]]))),
        classes=data.draw(st.sampled_from(((), CLASSES))),
        background=data.draw(st.integers(0, 3)),
        provenance=data.draw(st.sampled_from(({}, PROVENANCE))),
    )
    boxes = split(shape, (1, 2, 2, 4, 4))
    random.Random(0).shuffle(boxes)
    path = tmp_path_factory.mktemp("written") / f"a{suffix}"
    with region_writer(path, image) as regions, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda box: regions.__setitem__(box, image.data[box]), boxes))
        assert not path.exists()
    read = sv.read_image(path)
    np.testing.assert_array_equal(np.asarray(read), image.data, strict=True)
    for field in ("spacing", "channel_names", "classes", "background", "provenance"):
        assert getattr(read, field) == getattr(image, field)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_only_a_complete_result_replaces_the_last(tmp_path, suffix):
    sv.write_image(path := tmp_path / f"a{suffix}", ONES)
    with pytest.raises(KeyboardInterrupt), region_writer(path, Image.from_array(ONES)):
        raise KeyboardInterrupt
    assert np.asarray(sv.read_image(path)).min() == 1
    sv.write_image(path, 2 * ONES)
    assert np.asarray(sv.read_image(path)).min() == 2
    with pytest.raises(sv.SepviewerError, match="Cannot write"):
        sv.write_image(tmp_path / "missing" / path.name, ONES)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("in_a_zarr", [False, True])
def test_a_zarr_replaces_nothing_else(tmp_path, in_a_zarr):
    path = tmp_path / "a.zarr"
    sv.write_image(path, ONES) if in_a_zarr else path.mkdir()
    (path / "notes.txt").write_text("mine")
    with pytest.raises(sv.SepviewerError, match="choose another name"):
        sv.write_image(path, ONES)
    assert (path / "notes.txt").read_text() == "mine"


def test_a_zarr_that_holds_an_input_is_kept(tmp_path):
    sv.write_image(path := tmp_path / "a.zarr", ONES)
    with pytest.raises(sv.SepviewerError, match="is an input"):
        sv.write_image(path, sv.read_image(path / "0"))


@pytest.mark.parametrize(("classes", "value"), [((), 2), (CLASSES, 1)])
def test_a_pyramid_averages_all_but_classes(tmp_path, classes, value):
    stripes = np.tile(np.array([[1], [3]], np.uint8), (2, 1101))
    sv.write_image(tmp_path / "a.zarr", Image.from_array(stripes, None, (1, 2), classes=classes))
    root = zarr.open_group(tmp_path / "a.zarr", mode="r")
    levels = root.attrs["multiscales"][0]["datasets"]
    assert levels[-1]["coordinateTransformations"][0]["scale"][3:] == [4, 8]
    for level, shape in zip(levels[1:], [(2, 551), (1, 276)], strict=True):
        np.testing.assert_array_equal(root[level["path"]][0, 0, 0], np.full(shape, value))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ome.tif"])
def test_an_ordinary_viewer_shows_class_colours(tmp_path, suffix):
    numbers = np.array([[1, 2, 3]], np.uint8)
    sv.write_image(path := tmp_path / f"a{suffix}", Image.from_array(numbers, classes=CLASSES))
    with PIL.Image.open(path) as picture:
        np.testing.assert_array_equal(picture, numbers)
        assert np.asarray(picture.convert("RGB"))[0, :, 0].tolist() == [0x10, 0x20, 0x30]


def test_ome_xml_keeps_names_as_text(tmp_path):
    image = Image.from_array(np.stack([ONES, ONES]), "CYX", channel_names=NAMES[:2])
    sv.write_image(path := tmp_path / "a.ome.tiff", image)
    channels = ElementTree.fromstring(tifffile.tiffcomment(path)).findall(".//{*}Channel")
    assert tuple(channel.get("Name") for channel in channels) == NAMES[:2]


@pytest.mark.parametrize(
    ("pixels", "cause"), [(np.stack([ONES, ONES]), "one plane"), (ONES / 2, "uint8 or uint16")]
)
def test_png_refuses_what_it_cannot_hold(tmp_path, pixels, cause):
    with pytest.raises(sv.SepviewerError, match=cause):
        sv.write_image(tmp_path / "a.png", pixels)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("dtype", "quarter", "top"), [("uint8", 64, 255), ("uint16", 16384, 65535)]
)
def test_probabilities_are_scaled_and_rounded(tmp_path, dtype, quarter, top):
    near_half = np.nextafter(np.float32(0.5), np.array([0, 0.5, 1], np.float32))
    chances = np.array([[0, 0.25, 1, *near_half]], np.float32)
    sv.write_image(path := tmp_path / "a.png", chances, dtype=dtype)
    levels = np.asarray(sv.read_image(path)).ravel()
    assert levels[:3].tolist() == [0, quarter, top]
    np.testing.assert_array_equal(levels / top >= 0.5, chances[0] >= 0.5)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1.5, "uint8"), (np.nan, "uint8"), (1, "uint16"), (0.5, "int8"), (0.5, "x")],
)
def test_only_probabilities_are_scaled(tmp_path, value, dtype):
    with pytest.raises(sv.SepviewerError, match="probabilities"):
        sv.write_image(tmp_path / "a.tif", np.full((2, 2), value), dtype=dtype)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_spot_keeps_its_place_and_a_movie_stays_time(tmp_path, suffix, model):
    spot = np.zeros((32, 48), np.uint8)
    spot[5, 40] = 1
    sv.write_image(path := tmp_path / f"µ 1{suffix}", Image.from_array(spot, "YX", (2, 0.5, 0.5)))
    read = sv.read_image(path)
    assert (read.data.shape, read.spacing) == ((1, 1, 1, 32, 48), (2, 0.5, 0.5))
    assert np.argwhere(read.data[0, 0, 0]).tolist() == [[5, 40]]
    if suffix != ".png":
        model.segment(Image.from_array(np.stack([spot] * 5), "TYX"), path)
        assert sv.read_image(path).data.shape == (5, 1, 1, 32, 48)
