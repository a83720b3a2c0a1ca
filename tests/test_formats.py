import json

import numpy as np
import pytest

import sepviewer as sv
from sepviewer.io import images


def test_real_files_give_their_sizes_voxel_size_and_sum(data):
    entries = json.loads((data / "formats/expected.json").read_text())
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
            images.read_image(path, lazy=True).data[region], image.data[region], name
        )
        last = 3 if name == "leica_tiles_tzc.lif" else entry["series"] - 1  # a series to a tile
        assert images.read_image(path, last).series == last
        with pytest.raises(sv.SepviewerError, match=f"has {last + 1} series"):
            sv.read_image(path, last + 1)
