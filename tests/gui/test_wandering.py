from wandering import Walk


def test_random_actions_with_jobs_in_flight_raise_nothing_and_lose_no_work(window, tmp_path):
    (folder := tmp_path / "files").mkdir()
    walk = Walk(window, folder, seed=1)
    walk.run(300)
    assert not walk.failures
    assert walk.with_jobs > 20 and len(walk.done) > 15
    assert min(walk.checked[kind] for kind in ("strokes", "corrections", "models")) > 20
