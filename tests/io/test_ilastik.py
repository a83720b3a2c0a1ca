import json

import h5py
import numpy as np
import pytest

import sepviewer as sv
from sepviewer.__main__ import main


def blank(shape, axes, name="image"):
    return sv.Image.from_array(np.zeros(shape, "u1"), axes, name=name)


@pytest.fixture
def project(tmp_path):
    with h5py.File(path := tmp_path / "a.ilp", "w") as file:
        file["workflowName"], file["ilastikVersion"] = "Pixel Classification", "1.4.0"
        file["PixelClassification/LabelNames"] = [b"Ground", "Kern µ".encode()]
        file["PixelClassification/LabelColors"] = [[255, 0, 0], [0, 16, 255]]
        for index, name in enumerate(("one", "two-data")):
            raw = file.create_group(f"Input Data/infos/lane{index:04}/Raw Data")
            raw["nickname"], raw["axistags"] = (
                name,
                json.dumps({"axes": [{"key": k} for k in "xyc"]}),
            )
            block = f"PixelClassification/LabelSets/labels{index:03}/block0000"
            file[block] = np.array([[[index + 1]], [[0]]], "u1")
            file[block].attrs["blockSlice"] = "[40:42,5:6,0:1]"
    return path


def test_the_command_trains_on_a_projects_strokes(project, tmp_path):
    images = [str(tmp_path / name) for name in ("one.tif", "two.tif")]
    for seed, path in enumerate(images):
        sv.write_image(path, np.random.default_rng(seed).random((32, 48), "f4"))
    assert main(["train", *images, "--labels", str(project), "-o", str(tmp_path / "model")]) == 0
    assert [entry.name for entry in sv.load_model(tmp_path / "model").classes] == [
        "Ground",
        "Kern µ",
    ]


def test_strokes_and_classes_come_over_for_the_named_image(project):
    strokes = sv.read_ilastik_strokes(project, blank((32, 48), "YX", "two.h5"))
    assert np.argwhere(np.asarray(strokes) == 2).tolist() == [[0, 0, 0, 5, 40]]
    assert strokes.classes[1] == sv.PixelClass(2, "Kern µ", "#0010ff")


@pytest.mark.parametrize(
    ("shape", "name", "cause"),
    [((48, 32), "one.tif", "outside"), ((32, 48), "x.tif", "one, two-data")],
)
def test_the_wrong_image_is_refused(project, shape, name, cause):
    with pytest.raises(sv.SepviewerError, match=cause):
        sv.read_ilastik_strokes(project, blank(shape, "YX", name))


@pytest.mark.parametrize("name", ["pc-oc-133", "mitocheckPixelClassification"])
def test_real_projects(data, name):
    path, expected = data / "ilastik" / f"{name}.ilp", np.zeros((5, 80, 80), "u1")
    with h5py.File(path) as file:
        for block in file["PixelClassification/LabelSets/labels000"].values():
            t, x, y, *_ = (
                slice(*map(int, s.split(":"))) for s in block.attrs["blockSlice"][1:-1].split(",")
            )
            expected[t, y, x] = block[()][..., 0, 0].swapaxes(1, 2)
    strokes = sv.read_ilastik_strokes(path, blank(expected.shape, "TYX"))
    np.testing.assert_array_equal(np.squeeze(strokes), expected)
    assert set(np.unique(expected)) == {0, 1, 2}


def test_the_only_painted_image_s_strokes_go_to_no_other(project, run):
    with h5py.File(project, "a") as file:
        del file["PixelClassification/LabelSets/labels001/block0000"]
    sv.write_image("one.tif", sv.read_image("a.tif"))
    assert "none just for a.tif" in run(f"train one.tif a.tif --labels {project.name} -o m", 1)
