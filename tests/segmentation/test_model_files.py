import io
import json
import zipfile

import numpy as np
import pytest

import sepviewer as sv


@pytest.fixture
def saved(model, tmp_path):
    model.save(path := tmp_path / "a.svmodel")
    return path


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_saved_model_predicts_the_same(model, saved, scene):
    np.testing.assert_array_equal(sv.load_model(saved).predict(scene[0]), model.predict(scene[0]))


def test_a_newer_version_is_refused_and_left_untouched(saved):
    rewrite(saved, "manifest.json", lambda text: json.dumps({**json.loads(text), "version": 99}))
    before = saved.read_bytes()
    with pytest.raises(sv.SepviewerError, match="newer sepviewer"):
        sv.load_model(saved)
    assert saved.read_bytes() == before


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("arrays/0.npy", lambda _: npy(np.array([print])), "not real numbers"),
        ("arrays/4.npy", lambda _: npy(np.ones((2, 3), "f4")), "one .* array per axis"),
        ("arrays/2.npy", lambda _: npy(np.ones((2, 3), "f4")), "not usable"),
        ("arrays/0.npy", lambda old: old.replace(b",), }         ", b",999999999), }"), "claims"),
        ("manifest.json", lambda old: old.replace(b"10.4", b"1e9"), "scales are invalid"),
        ("manifest.json", lambda old: old.replace(b"texture", b"other"), "damaged"),
        ("manifest.json", lambda old: old[:100], "damaged"),
    ],
)
def test_a_damaged_model_is_refused(saved, member, change, cause):
    rewrite(saved, member, change)
    with pytest.raises(sv.SepviewerError, match=rf"a\.svmodel.*{cause}"):
        sv.load_model(saved)


def test_a_truncated_model_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(sv.SepviewerError, match="damaged"):
        sv.load_model(saved)


def test_a_full_disk_leaves_the_last_good_save(model, saved, monkeypatch):
    before = saved.read_bytes()

    def fail(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(sv.SepviewerError, match="No space left"):
        model.save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]
