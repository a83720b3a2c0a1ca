"""Images that are saved as one file for each channel."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fields import lines_across, nuclei
from hypothesis import given
from hypothesis import strategies as st

import sepviewer as sv
from sepviewer import project as projects
from sepviewer.data.strokes import Strokes
from sepviewer.images.channel_groups import group_files
from sepviewer.segmentation.settings import TrainSettings

GUID = "-1A2B-3C4D-5E6F-0123456789AB"
STYLES = [
    ("plate_{}_s1_w1.TIF", "plate_{}_s1_w2.TIF"),
    ("p_{}_s1_w1AAAAAAAA" + GUID + ".tif", "p_{}_s1_w2BBBBBBBB" + GUID + ".tif"),
    ("exp_{}_w1DAPI_s3.TIF", "exp_{}_w2FITC_s3.TIF"),
    ("{}_z0_ch00.tif", "{}_z0_ch01.tif"),
    ("AS_09125_{}f00d0.tif", "AS_09125_{}f00d1.tif"),
    ("Channel1-05-{}.bmp", "Channel2-05-{}.bmp"),
    ("{}f01p01-ch2sk1fk1fl1.tiff", "{}f01p01-ch10sk1fk1fl1.tiff"),
    ("C1-{}.tif", "C2-{}.tif"),
    ("{}_DAPI.png", "{}_GFP.png", "{}_Cy5.png"),
]
WELLS = {"A01": 6, "C02": 0, "D03": 15}


@given(st.sampled_from(STYLES), st.randoms())
def test_usual_names_are_grouped_by_well_in_the_channels_order(style, random):
    wanted = {tuple(Path(name.format(well)) for name in style) for well in WELLS}
    paths = sorted(path for files in wanted for path in files)
    random.shuffle(paths)
    assert set(group_files(paths, "auto").values()) == wanted


@pytest.mark.parametrize(
    "names",
    ["C01 C02", "p_D01 p_D02", "mouse_d1 mouse_d7", "a_s1 a_s2", "batch1 batch2", "a/x_w1 b/x_w2"],
)
def test_wells_days_sites_and_other_folders_are_no_channels(names):
    assert len(group_files([Path(f"{name}.tif") for name in names.split()], "auto")) == 2


def test_the_names_of_real_assays(data):
    for name, tokens in (
        ("translocation", ("Channel1", "Channel2")),
        ("mitotic_index", ("d0", "d1")),
    ):
        paths = sorted((data / "assays" / name).glob("*.tif"))
        groups = group_files(paths, "auto")
        assert len(groups) == len(paths) / 2
        assert {sv.read_image(files[::-1]).channel_names for files in groups.values()} == {tokens}
    foci = sorted((data / "assays/foci").glob("*.tif"))
    assert list(group_files(foci, "hoe, h2ax").values()) == [tuple(foci[::-1])]


def write_plate(tokens=("w1", "w2")):
    """The cells are in the second channel, and the first has others."""
    Path("day").mkdir()
    for seed, (well, count) in enumerate({**WELLS, "E04": 40}.items()):
        pixels, labels = nuclei([900] * count, seed)
        sv.write_image(f"day/{well}_{tokens[0]}.tif", nuclei([900] * 30, 9 + seed)[0])
        sv.write_image(f"day/{well}_{tokens[1]}.tif", pixels)
    sv.write_image("E04_strokes.tif", lines_across(labels > 0))


def counts(folder):
    table = pd.read_csv(f"{folder}/measurements_summary.csv")
    return {Path(file).stem: count for file, count in table[["file", "count"]].values}


@pytest.mark.parametrize(
    ("tokens", "option"),
    [(("w1", "w2"), ""), (("GFP", "DAPI"), ""), (("memb", "nuc"), "--channel-files memb,nuc")],
)
def test_a_plate_is_trained_on_counted_and_measured(run, tokens, option):
    write_plate(tokens)
    run(f"train day --labels E04_strokes.tif -o two {option}")
    assert sv.load_model("two").channels == 2
    run("predict two day -o out --measure --table csv")
    assert counts("out") == {**WELLS, "E04": 40}
    assert run("predict two day -o out").count("Already done") == 4
    run(f"measure out --images day -o again.csv {option}")
    again, first = pd.read_csv("again_objects.csv"), pd.read_csv("out/measurements_objects.csv")
    for column in (f"mean_intensity_{token}" for token in tokens):
        np.testing.assert_allclose(again[column], first[column])
    assert run(f"evaluate two day --masks out --json {option}")["f"] > 0.99


def test_the_grouping_is_shown_first_and_an_incomplete_well_fails_alone(run):
    write_plate()
    run("train day/E04_w1.tif day/E04_w2.tif --labels E04_strokes.tif -o two")
    assert "A01.tif: A01_w1.tif + A01_w2.tif" in run("info day/A01_w2.tif day/A01_w1.tif")
    Path("day/C02_w1.tif").unlink()
    said = run("predict two day -o out --measure --table csv", 1)
    assert said.startswith("6 files are taken as the channels of 3 images")
    assert "C02_w2.tif has 1 channel" in said
    assert counts("out") == {"A01": 6, "D03": 15, "E04": 40}
    assert "taken as" not in run("predict two day -o apart --channel-files separate", 1)


def test_a_model_of_one_channel_takes_each_file_or_the_chosen_ones(run):
    write_plate()
    run("train day/E04_w2.tif --labels E04_strokes.tif -o one")
    assert len(run("predict one day -o all --json")["results"]) == 8
    assert len(run("measure all --images day --json")["summary"]) == 8
    run("predict one day -o out --channel-files w2 --measure --table csv")
    assert counts("out") == {f"{well}_w2": count for well, count in {**WELLS, "E04": 40}.items()}
    run("measure out --images day -o both.csv")
    assert {"mean_intensity_w1", "mean_intensity_w2"} < set(pd.read_csv("both_objects.csv"))


def test_a_list_is_read_as_channels_or_refused_with_the_reason(run):
    write_plate()
    files = ["day/A01_w2.tif", "day/A01_w1.tif"]
    given = np.concatenate([sv.read_image(file) for file in files], axis=1)
    np.testing.assert_array_equal(sv.read_image(files, in_order=True), given)
    np.testing.assert_array_equal(sv.read_image(files), given[:, ::-1])
    for paths, cause in (([], "No file"), (sorted(Path("day").iterdir()), "several images")):
        with pytest.raises(sv.SepviewerError, match=cause):
            sv.read_image(paths)
    with pytest.raises(sv.SepviewerError, match="one size"):
        sv.read_image([files[0], "a.tif"])


def test_a_project_finds_all_the_files_and_relinks_them(run, model):
    write_plate()
    image = sv.read_image(["day/A01_w2.tif", "day/A01_w1.tif"], in_order=True, interval=3)
    painted = projects.ProjectEntry(
        image, Strokes(image.label_shape), projects.fingerprint_of(image)
    )
    path = Path("a.svproject")
    projects.save_project(path, projects.Project((painted,), model.classes, TrainSettings(), {}))
    again = projects.open_project(path).images[0].image
    assert (again.channel_files, again.interval) == (image.channel_files, 3)
    files = [Path("day/A01_w1.tif").rename("moved.tif"), Path("day/A01_w2.tif")]
    missing = projects.open_project(path).missing
    found, changed, strangers = projects.relink(missing, files)
    np.testing.assert_array_equal(found[missing[0]].image, image)
    sv.write_image(files[1], image.data[0, 0, 0] + 1)
    assert (changed, strangers) == ({}, [])
    assert list(map(len, projects.relink(missing, files))) == [0, 1, 0]
