import numpy as np
import pytest
from fields import count, lines_across, nuclei

import sepviewer as sv


def stains(names, seed=1):
    """40 objects in the channel whose name starts with D, and 10 in each other."""
    planes = [
        nuclei([1000] * (40 if name[0] in "Dd" else 10), seed + 50 * (name[0] not in "Dd"))[0]
        for name in names
    ]
    return sv.Image.from_array(np.array(planes), "CYX", channel_names=names, name="well.tif")


def strokes(seed):
    return lines_across(nuclei([1000] * 40, seed)[1] > 0)


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "a.svmodel"
    sv.train([stains(("DAPI", "Actin"), 0)], [strokes(0)]).save(path)
    return sv.load_model(path)


@pytest.mark.parametrize(
    "names", [("Actin", "DAPI"), ("actin ", "dapi"), ("GFP", "Actin", "DAPI"), ("DAPI", "Actin")]
)
def test_channels_are_found_by_name(named, names):
    assert named.channel_names == ("DAPI", "Actin")
    assert count(named, stains(names)) == 40


@pytest.mark.parametrize("names", [(), ("Channel 1", "Channel 2"), ("Channel:0:0", "Channel:0:1")])
def test_unnamed_channels_go_by_position(named, names):
    assert count(named, sv.Image(stains(("D", "A")).data, channel_names=names)) == 40


@pytest.mark.parametrize("names", [("DNA", "Actin"), ("DAPI",), ("DAPI", "Actin", "DAPI")])
def test_names_that_cannot_be_matched_are_both_listed(named, names):
    with pytest.raises(sv.SepviewerError, match=rf"well.tif .*\({', '.join(names)}\).*DAPI, Actin"):
        named.segment(stains(names))


def test_names_can_be_ignored(named, run):
    image = stains(("DNA", "Phalloidin"))
    assert (np.asarray(named.segment(image, ignore_channel_names=True)) == 2).any()
    named.save("named")
    sv.write_image("other.tif", image)
    assert "--ignore-channel-names" in run("predict named other.tif -o out", 1)
    run("predict named other.tif -o out --ignore-channel-names")


def test_training_images_are_matched_too_and_only_chosen_channels_are_needed():
    images = [stains(("DAPI", "Actin"), 0), stains(("Actin", "DAPI"), 2)]
    model = sv.train(images, [strokes(0) % 2, 2 * (strokes(2) == 2)], channels=[0])
    assert count(model, stains(("RFP", "DAPI"))) == 40
    with pytest.raises(sv.SepviewerError, match=r"DNA, Actin.*DAPI, Actin"):
        sv.train([images[0], stains(("DNA", "Actin"))], [strokes(0), strokes(1)])
