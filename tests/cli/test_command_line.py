import gc
import io
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import tifffile
from pictures import f_measure

import sepviewer as sv
from sepviewer.__main__ import main

SLOW_TO_IMPORT = {"h5py", "pandas", "skimage", "sklearn", "torch", "zarr"} | {
    f"scipy.{name}" for name in ("fft", "ndimage", "optimize", "sparse", "spatial")
}


def test_separate_train_predict_and_info(run, scene):
    report = run("separate bank.npy --rank 6 -o small.npz --json")
    assert report["error"] == sv.separate(np.load("bank.npy"), 6).error
    assert run("info small.npz --json")["rank"] == 6
    run("train a.tif --labels strokes.tif --bank small.npz -o new.svmodel")
    assert "2 Structure" in run("info new.svmodel")
    (result,) = run("predict new.svmodel a.tif -o out --json")["results"]
    assert Path(result["output"]) == Path("out/a.tif")
    assert f_measure(tifffile.imread("out/a.tif") == 2, scene[1]) > 0.9
    assert run("info out/a.tif --json")["spacing_um"] == {"Z": None, "Y": 0.5, "X": 0.5}


def test_learn_gives_the_bank_of_the_api(run):
    run("learn a.tif -o learned.npz --count 4 --size 5,7 --steps 3 --region 10:90,:")
    region = slice(10, 90), slice(None)
    expected = sv.learn_bank([sv.read_image("a.tif")], 4, (5, 7), steps=3, region=region)
    np.testing.assert_array_equal(sv.read_bank("learned.npz").filters, expected.filters)
    report = run("separate learned.npz --rank 3 --sparsity 0.5 --method gradient --json")
    assert report["zeros"] > 0.4


def test_training_from_masks_and_writing_probabilities(run, scene):
    sv.write_image("mask.tif", scene[1] * np.uint8(255))
    sv.write_image("field.tif", np.ones_like(scene[1]))
    run("train a.tif a.tif --masks mask.tif mask.tif --within field.tif field.tif -o new")
    run("predict new a.tif -o out --probabilities")
    assert f_measure(tifffile.imread("out/a_probabilities.tif")[1] > 0.5, scene[1]) > 0.93


def test_the_thesis_pipeline_and_evaluate(run, scene):
    sv.write_image("mask.tif", scene[1])
    run("train a.tif --labels strokes.tif -o new --features separable --head logistic --rank 6")
    assert run("info new --json")["stages"][2:4] == ["responses", "logistic"]
    expected = sv.evaluate(sv.load_model("model").with_sensitivity({2: -3}), [scene[0]], [scene[1]])
    assert (
        run("evaluate model a.tif --masks mask.tif --sensitivity 2=-3 --json") == expected.figures()
    )


def test_every_image_gets_its_own_result_and_a_bad_one_stops_nothing(run):
    names = ["a.1.tif", "a.2.tif", "x/a.tif", "y/a.tif", "y/A.tiff"]
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(Path("a.tif").read_bytes())
    Path("bad.tif").write_text("notes")
    assert "bad.tif" in run(f"predict model bad.tif {' '.join(names)} -o out", 1)
    assert len({path.name.lower() for path in Path("out").iterdir()}) == 5


@pytest.mark.parametrize("ending", ["tif", "ome.tif", "ome.zarr", "h5", "png"])
def test_a_folder_gives_every_series_and_resumes(run, scene, ending):
    Path("day").mkdir()
    with tifffile.TiffWriter("day/two.ome.tif") as file:
        file.write(scene[0])
        file.write(scene[0][:50])
    line = f"predict model day -o day --format {ending}"
    assert run(line).count("Saved") == 2
    result = sv.read_image(f"day/two_series1_classes.{ending}")
    expected = sv.load_model("model").segment(scene[0][:50])
    np.testing.assert_array_equal(result.data, expected.data)
    assert result.provenance["model"] == expected.provenance["model"]
    assert [text[:12] for text in run(line).splitlines()] == ["Already done"] * 2


def test_probabilities_come_in_three_types_that_give_one_mask(run):
    masks = []
    for dtype, top in (("float32", 1), ("uint8", 255), ("uint16", 65535)):
        run(f"predict model a.tif -o {dtype} --probabilities --dtype {dtype}")
        result = sv.read_image(f"{dtype}/a_probabilities.tif").data
        assert result.dtype == dtype
        masks.append(result[0, 1] >= top / 2)
    assert masks[0].any() and all(np.array_equal(mask, masks[0]) for mask in masks)
    assert "one of float32" in run("predict model a.tif -o out --probabilities --dtype int8", 1)


def test_a_killed_batch_resumes_and_leaves_no_scratch_file(run, scene):
    sv.write_image("b.tif", np.stack([np.tile(scene[0], (5, 5))] * 30))
    line = "predict model a.tif b.tif -o out"
    with subprocess.Popen([sys.executable, "-m", "sepviewer", *line.split()]) as batch:
        while batch.poll() is None and not list(Path("out").glob(".b.tif*")):
            time.sleep(0.002)
        batch.kill()
    assert [path.name for path in Path("out").glob("[!.]*")] == ["a.tif"]
    assert [text[:5] for text in run(line).splitlines()] == ["Alrea", "Saved"]
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.tif", "b.tif"]


def test_files_are_replaced_only_on_request_and_originals_never(run):
    original = Path("a.tif").read_bytes()
    run("predict model a.tif -o .")
    assert "Already done" in run("predict model a.tif -o .")
    assert "--overwrite" in run("predict model a.tif -o . --sensitivity 2=1", 1)
    run("predict model a.tif -o . --overwrite")
    Path("other").mkdir()
    Path("other/a.tif").write_bytes(original)
    assert "not a result" in run("predict model a.tif -o other --overwrite", 1)
    assert "is an input" in run("train a.tif --labels strokes.tif -o a.tif --overwrite", 1)
    with pytest.raises(sv.SepviewerError, match="named as an image"):
        sv.load_model("model").save("a.tif")
    run("separate 3d --rank 2 -o b_sep_2.txt")
    assert "is an input" in run("separate b_weigths_2.txt -o b_sep_2.txt --overwrite", 1)
    assert Path("a.tif").read_bytes() == Path("other/a.tif").read_bytes() == original


@pytest.mark.parametrize("ending", ["tif", "ome.tif", "h5", "png"])
def test_a_result_is_closed_before_it_is_replaced(run, monkeypatch, request, ending):
    """Windows replaces no open file."""
    line, replace, held = f"predict model a.tif -o out --format {ending}", Path.replace, []

    def watched(scratch, target):
        opened = {Path(file.path) for file in psutil.Process().open_files()}
        held.append(opened & {scratch, target})
        return replace(scratch, target)

    monkeypatch.setattr(Path, "replace", watched)
    gc.disable()
    request.addfinalizer(gc.enable)
    run(f"{line} --measure --table csv")
    run(f"{line} --overwrite")
    assert held and not any(held)


def test_a_pipe_with_a_narrow_encoding_takes_any_name(run, monkeypatch):
    Path("a.tif").rename("σ.tif")
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["predict", "model", "σ.tif", "-o", "out"]) == 0
    pipe.seek(0)
    assert pipe.read().endswith("\\u03c3.tif\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("trian a.tif", "trian is neither"),
        ("info missing.tif", "missing.tif"),
        ("train a.tif -o new", "--labels"),
        ("train a.tif a.tif --labels strokes.tif -o new", "2 images"),
        ("train a.tif --labels strokes.tif -o model", "--overwrite"),
        ("train a.tif --labels strokes.tif -o no/model", "no folder"),
        ("train a.tif --labels strokes.tif -o new --threads 0", "at least 1"),
        ("predict a.tif a.tif -o out", "not a sepviewer model"),
        ("predict model a.tif -o out --voxel-size 1,x", "1,0.33,0.33"),
        ("learn a.tif -o bank.xyz", ".npz"),
        ("separate bank.npy --emphasis 1,1", "3 factor weights"),
        ("separate bank.npy --rank 0", "from 1 to 25"),
        ("separate bank.npy --rank many", "--rank"),
    ],
)
def test_bad_input_gets_one_line(run, line, cause):
    (message,) = run(line, 1).splitlines()
    assert cause in message


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("from sepviewer import *", {"PySide6", "napari", "torch"}),
        ("import sepviewer.__main__", {"numpy"}),
        ("from sepviewer import Model, denoise, learn_bank, measure, train", SLOW_TO_IMPORT),
        (
            "import sepviewer.batch.run, sepviewer.segmentation.evaluation, sepviewer.images.brush",
            SLOW_TO_IMPORT,
        ),
    ],
)
def test_imports_stay_light(code, heavy):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not heavy & set(loaded.split())
