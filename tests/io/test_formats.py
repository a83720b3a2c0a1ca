import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import h5py
import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from czi_writer import write_subblocks
from formats import (
    MOVIE,
    NAMES,
    SPACING,
    STACK,
    add_pyramid,
    write_czi,
    write_deltavision,
    write_hdf5,
    write_imaris,
    write_lif,
    write_lsm,
    write_mrc,
    write_nifti,
    write_nrrd,
    write_oif,
    write_zarr,
)

import sepviewer as sv
from sepviewer.io.images import registry

pytestmark = pytest.mark.filterwarnings("ignore:`json_encoders` is deprecated")  # within nd2

GENERATED = {
    "a.czi": (write_czi, MOVIE, NAMES),
    "a.lif": (write_lif, MOVIE, NAMES),
    "a.lsm": (write_lsm, MOVIE, ()),
    "a.oif": (write_oif, MOVIE, NAMES),
    "a.dv": (write_deltavision, MOVIE, ("435 nm", "525 nm")),
    "a.ims": (write_imaris, MOVIE, NAMES),
    "a.h5": (write_hdf5, MOVIE, ()),
    "v4.ome.zarr": (write_zarr, MOVIE, NAMES),
    "v5": (write_zarr, MOVIE, NAMES),
    "a.mrc": (write_mrc, MOVIE[:, :1], ()),
    "a.nrrd": (write_nrrd, MOVIE[:1], ()),
    "a.nhdr": (write_nrrd, MOVIE[:1], ()),
    "gzip.nrrd": (write_nrrd, MOVIE[:1], ()),
    "a.nii": (write_nifti, MOVIE, ()),
    "a.nii.gz": (write_nifti, MOVIE, ()),
}


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_file_reads_whole_and_by_region_from_threads(tmp_path, name):
    write, pixels, names = GENERATED[name]
    (folder := tmp_path / "细胞 é").mkdir()
    write(path := folder / name)
    image = sv.read_image(path)
    np.testing.assert_array_equal(image.data, pixels, strict=True)
    assert (image.spacing, image.channel_names) == (pytest.approx(SPACING), names)

    stored = registry.read_image(path, lazy=True).data
    assert isinstance(stored, np.ndarray) == ("gz" in name)
    regions = [np.s_[-1, :, n % 3 :, n % 7 :: 2, n % 11 :: 3] for n in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for region, block in zip(regions, pool.map(stored.__getitem__, regions), strict=True):
            np.testing.assert_array_equal(block, pixels[region])
    with pytest.raises(sv.SepviewerError, match="has 1 series"):
        sv.read_image(path, 1)


@pytest.mark.parametrize("kept", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("name", sorted({*GENERATED} - {"a.oif", "a.nhdr", "v4.ome.zarr", "v5"}))
def test_a_truncated_file_is_refused_by_name(tmp_path, name, kept):
    GENERATED[name][0](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(sv.SepviewerError, match=f"{name}.*(truncated|damaged)"):
        sv.read_image(path)


@pytest.mark.parametrize("suffix", [entry.suffixes[0] for entry in registry.FORMATS])
def test_text_under_an_images_name_is_refused(tmp_path, suffix):
    (path := tmp_path / f"notes{suffix}").write_text("some notes\n" * 200)
    with pytest.raises(sv.SepviewerError, match=f"notes{suffix}"):
        sv.read_image(path)


def test_czi_scenes_are_series_and_colour_is_red_first(tmp_path):
    colour = np.moveaxis(STACK, 0, -1)[..., ::-1].copy()
    scenes = [(colour[:4], {"S": 0}), (colour, {"X": 100, "S": 1})]
    write_subblocks(path := tmp_path / "a.czi", scenes)
    image = sv.read_image(path, 1)
    np.testing.assert_array_equal(image.data[0, :, 0], STACK)
    assert image.spacing == (None, None, None)
    assert "2 series" in image.notes[0]


def test_a_later_czi_tile_covers_an_earlier_one_and_gaps_are_zero(tmp_path):
    places = {1: {"X": 0, "M": 1}, 2: {"X": 2, "M": 0}, 3: {"X": 7, "M": 2}}
    tiles = [(np.full((2, 4), value, "u1"), place) for value, place in places.items()]
    write_subblocks(path := tmp_path / "a.czi", tiles)
    assert sv.read_image(path).data[0, 0, 0, 0].tolist() == [1, 1, 1, 1, 2, 2, 0, 3, 3, 3, 3]


def test_a_czi_in_several_files_is_refused(tmp_path):
    planes = [(plane, {"Z": z}) for z, plane in enumerate(STACK)]
    write_subblocks(path := tmp_path / "a.czi", planes, parts=(0, 0, 1))
    with pytest.raises(sv.SepviewerError, match="several files"):
        sv.read_image(path)


def test_lsm_positions_are_series_and_thumbnails_are_not(tmp_path):
    write_lsm(path := tmp_path / "a.lsm", positions=3)
    image = sv.read_image(path, 2)
    np.testing.assert_array_equal(image, MOVIE + 2)
    assert "3 series" in image.notes[0]
    assert sv.read_image(image.source, axes="ZCTYX").series_count == 3


def test_slices_stack_in_numeric_order_beside_clutter(tmp_path):
    for n in range(1, 13):
        tifffile.imwrite(tmp_path / (f"z{n}.tif" if n % 3 else f"Z{n}.TIF"), STACK[0] * 0 + n)
    for name in ("Thumbs.db", "._z1.tif", "preview.png"):
        (tmp_path / name).write_text("clutter")
    assert sv.read_image(tmp_path).data[0, 0, :, 0, 0].tolist() == list(range(1, 13))

    tifffile.imwrite(tmp_path / "z5.tif", STACK[0, :4])
    unopened = registry.read_image(tmp_path, lazy=True)
    assert unopened.data[0, 0, 11, 0, 0] == 12
    with pytest.raises(sv.SepviewerError, match=r"slices differ.*z5\.tif"):
        unopened.data[0, 0, 4]


def test_slices_take_their_axes_from_their_names(tmp_path):
    with pytest.raises(sv.SepviewerError, match="no image files"):
        sv.read_image(tmp_path)
    for t, c, z in np.ndindex(MOVIE.shape[:3]):
        tifffile.imwrite(tmp_path / f"mouse7_t{t}_z{z + 9}_ch{c:02}.tif", MOVIE[t, c, z])
    np.testing.assert_array_equal(sv.read_image(tmp_path), MOVIE)


def test_a_folder_of_stacks_is_a_movie(tmp_path):
    for t, frame in enumerate(MOVIE):
        sv.write_image(tmp_path / f"{t}.tif", sv.Image(frame[None], SPACING, channel_names=NAMES))
    image = sv.read_image(tmp_path)
    np.testing.assert_array_equal(image, MOVIE)
    assert (image.spacing, image.channel_names) == (SPACING, NAMES)


def test_the_fields_of_a_plate_are_series(tmp_path):
    plate = zarr.open_group(tmp_path, zarr_format=2)
    plate.attrs["plate"] = {"wells": [{"path": "A/1"}, {"path": "B/1"}]}
    for n, row in enumerate("AB"):
        well = plate.create_group(f"{row}/1", attributes={"well": {"images": [{"path": "f"}]}})
        add_pyramid(well.create_group("f"), MOVIE + n)
    np.testing.assert_array_equal(sv.read_image(tmp_path, 1), MOVIE + 1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"compressor": {"id": "pickle"}}, "pickle"), ({"shape": [2**25, 2**25]}, "header claims")],
)
def test_a_zarr_array_that_is_unsafe_to_read_is_refused(tmp_path, change, cause):
    zarr.create_array(tmp_path, data=STACK[0], zarr_format=2)
    description = tmp_path / ".zarray"
    description.write_text(json.dumps(json.loads(description.read_text()) | change))
    with pytest.raises(sv.SepviewerError, match=cause):
        sv.read_image(tmp_path)


def test_hdf5_datasets_are_series_but_other_files_are_not_read(tmp_path):
    write_hdf5(tmp_path / "other.h5")
    STACK.tofile(raw := tmp_path / "other.raw")
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["a_link"] = h5py.ExternalLink("other.h5", "a/b")
        file["b_plain"] = STACK
        file.create_dataset("c_outside", STACK.shape, "u2", external=str(raw))
    image = sv.read_image(path)
    np.testing.assert_array_equal(image.data[0, 0], STACK)
    assert all(part in " ".join(image.notes) for part in ("3 as Z", "2 series", "b_plain"))
    with pytest.raises(sv.SepviewerError, match="in other files"):
        sv.read_image(path, 1)


def test_a_detached_nrrd_header_stays_in_its_folder(tmp_path):
    write_nrrd(header := tmp_path / "a.nhdr")
    (moved := tmp_path / "b" / "a.nhdr").parent.mkdir()
    shutil.copy(header, moved)
    with pytest.raises(sv.SepviewerError, match=r"a\.raw, which is missing"):
        sv.read_image(moved)
    moved.write_text(header.read_text().replace("a.raw", "../a.raw"))
    with pytest.raises(sv.SepviewerError, match="outside its folder"):
        sv.read_image(moved)


def test_mrc_follows_its_axis_order_and_imods_unsigned_bytes(tmp_path):
    pixels = STACK.astype(np.uint8)
    with mrcfile.new(path := tmp_path / "a.mrc", pixels.view(np.int8)) as file:
        file.header.mapc, file.header.mapr = 2, 1
    content = bytearray(path.read_bytes())
    content[152:156] = b"IMOD"
    path.write_bytes(content)
    np.testing.assert_array_equal(sv.read_image(path).data[0, 0], pixels.swapaxes(1, 2))


def test_nifti_values_are_scaled_and_colours_are_channels(tmp_path):
    file = nibabel.Nifti2Image(STACK[0].T, None)
    file.header.set_slope_inter(0.5, -3)
    file.to_filename(path := tmp_path / "a.nii")
    np.testing.assert_array_equal(sv.read_image(path).data[0, 0, 0], STACK[0] / 2 - 3)
    colours = np.rec.fromarrays([STACK.T.astype("u1") // n for n in (1, 2, 3)], names="R,G,B")
    nibabel.Nifti1Image(np.array(colours, [(c, "u1") for c in "RGB"]), None).to_filename(path)
    np.testing.assert_array_equal(sv.read_image(path).data[0, 1], STACK.astype("u1") // 2)


def test_real_files_name_their_channels_and_are_refused_when_cut(data, tmp_path):
    for name in ("nikon_cluster.nd2", "zeiss_test.lsm", "leica_xz.lif", "zeiss_tiles_z.czi"):
        path = data / "formats" / name
        assert sv.read_image(path).channel_names, name
        (tmp_path / name).write_bytes(path.read_bytes()[: path.stat().st_size // 4])
        with pytest.raises(sv.SepviewerError, match=f"{name}.*(truncated|damaged)"):
            sv.read_image(tmp_path / name)


def test_real_files_give_their_sizes_voxel_size_and_sum(data):
    entries = json.loads((data / "formats/expected.json").read_text("utf-8"))
    assert entries
    for entry in entries:
        name, path = entry["path"], data / "formats" / entry["path"]
        image = sv.read_image(path)
        assert dict(zip("TCZYX", image.data.shape, strict=True)) == entry["sizes"], name
        assert image.data.dtype == entry["dtype"], name
        sizes = image.spacing, [entry["spacing_um"][axis] for axis in "ZYX"]
        np.testing.assert_allclose(*np.array(sizes, float), rtol=1e-5, err_msg=name)
        assert np.sum(np.asarray(image), dtype=float) == pytest.approx(entry["sum"], rel=1e-9), name
        region = np.s_[-1:, -1:, ::2, ::3, 1::2]
        np.testing.assert_array_equal(
            registry.read_image(path, lazy=True).data[region], image.data[region], name
        )
        last = 3 if name == "leica_tiles_tzc.lif" else entry["series"] - 1  # a series to a tile
        assert registry.read_image(path, last).series == last
        with pytest.raises(sv.SepviewerError, match=f"has {last + 1} series"):
            sv.read_image(path, last + 1)
