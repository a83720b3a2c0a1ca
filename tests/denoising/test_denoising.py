"""Denoising: its numerics against references, and what it promises of any image."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import Virtual, discs, f_measure, pixels_of, sparse_strokes
from scipy import fft, ndimage
from skimage import draw
from skimage.restoration import denoise_nl_means

import sepviewer as sv
from sepviewer.data.arrays import whole
from sepviewer.data.denoising import Denoise, NoiseModel
from sepviewer.denoising import lazy as denoised_inputs
from sepviewer.denoising.core import collaborative_wiener, noise_model, omp, patches
from sepviewer.denoising.core.patch_averaging import average_patches, error_bound
from sepviewer.denoising.denoiser import Denoiser
from sepviewer.denoising.preview import Comparison, LivePreview, comparison_picture, psnr
from sepviewer.images.view import View

WHITE = noise_model.variance_law(NoiseModel(1.0), 1.0)


def glow(shape=(120, 150), seed=0):
    """Clean blobs, from 0 to 1."""
    return ndimage.gaussian_filter(discs(shape, seed, 14)[1] * 1.0, 1.2)


def photons(clean, seed=0):
    return np.random.default_rng(seed).poisson(clean).astype(np.uint16)


def error(found, clean):
    return np.mean((pixels_of(found) - clean) ** 2)


def plain_pursuit(atoms, patch, bound):
    """Tries every atom by least squares at every step."""
    chosen, residual = [], patch
    while residual @ residual > bound and len(chosen) < omp.MOST_ATOMS:
        sets = [[*chosen, atom] for atom in range(len(atoms)) if atom not in chosen]
        left = [patch - np.linalg.lstsq(atoms[s].T, patch)[0] @ atoms[s] for s in sets]
        best = np.argmin(np.square(left).sum(axis=1))
        chosen, residual = sets[best], left[best]
    return chosen, residual


@given(st.integers(0, 10**6), st.integers(9, 40), st.floats(0.05, 1.2))
def test_the_pursuit_equals_least_squares_at_each_step(seed, count, share):
    rng = np.random.default_rng(seed)
    coder = omp.make_coder(rng.standard_normal((count, 5, 5)))
    mixed = (rng.standard_normal((2, 4)) @ coder.atoms[:4]).astype(np.float32)
    residuals, bound = mixed.copy(), share * float(np.sum(mixed[0] ** 2))
    codes = omp.encode(coder, residuals, bound)
    np.testing.assert_allclose(
        np.einsum("nk,nkp->np", codes.values, coder.atoms[codes.chosen]) + residuals,
        mixed,
        atol=1e-5,
    )
    for patch, residual, used in zip(mixed, residuals, codes.counts, strict=True):
        chosen, expected = plain_pursuit(coder.atoms.astype(float), patch.astype(float), bound)
        assert used == len(chosen)
        np.testing.assert_allclose(residual, expected, atol=1e-3)


def test_a_separable_dictionary_codes_as_its_reconstruction_does():
    rng = np.random.default_rng(0)
    bank = sv.separate(rng.standard_normal((90, 6, 6)), 9)
    quick, dense = (
        omp.make_coder(bank.filters, bank.weights),
        omp.make_coder(bank.reconstruct().filters),
    )
    assert quick.analysis.shape == (36, 9)
    np.testing.assert_allclose(quick.analysis @ quick.mixing, dense.analysis, atol=1e-5)


def test_ksvd_recovers_a_planted_dictionary():
    rng = np.random.default_rng(0)
    planted = omp.make_coder(rng.standard_normal((30, 5, 5))).atoms
    signals = np.einsum(
        "nk,nkp->np", rng.normal(0, 1, (3000, 2)), planted[rng.integers(30, size=(3000, 2))]
    )
    atoms = signals[:40]
    for _ in range(30):
        coder, residuals = omp.make_coder(atoms), signals.astype(np.float32)
        atoms = omp.ksvd_update(coder.atoms, residuals, omp.encode(coder, residuals, 0.25))
    assert np.mean(abs(planted @ atoms.T).max(axis=1) > 0.97) >= 0.9


def test_patches_are_averaged_as_a_plain_loop_does():
    rng = np.random.default_rng(0)
    volume = (4 * np.sin(np.arange(14) / 2) + rng.normal(0, 1, (3, 9, 14))).astype(np.float32)
    size, coder = (2, 4, 4), omp.make_coder(patches.cosine_atoms((2, 4, 4), 40))
    sums, counts = np.zeros((2, *volume.shape))
    for corner in np.ndindex(2, 6, 11):
        box = tuple(slice(at, at + n) for at, n in zip(corner, size, strict=True))
        patch = (volume[box] - volume[box].mean()).ravel().astype(float)
        residual = plain_pursuit(coder.atoms.astype(float), patch, error_bound(32))[1]
        sums[box] += volume[box] - residual.reshape(size)
        counts[box] += 1
    corners = patches.flat_places([np.arange(n) for n in (2, 6, 11)], volume.shape)
    found = average_patches(coder, volume, corners, size, WHITE, lambda: None)
    np.testing.assert_allclose(found, sums / counts, atol=0.02)


@pytest.mark.parametrize(("size", "corner"), [((1, 8, 8), (0, 3, 30)), ((2, 5, 5), (1, 20, 2))])
def test_a_group_is_found_and_filtered_as_scipy_does(size, corner):
    rng = np.random.default_rng(1)
    guide = ndimage.gaussian_filter(rng.normal(0, 12, (4, 30, 41)), 1).astype(np.float32)
    volume = (guide + rng.normal(0, 1, guide.shape)).astype(np.float32)
    guides, noisy = (np.lib.stride_tricks.sliding_window_view(v, size) for v in (guide, volume))
    moves, reach = (
        np.indices(guides.shape[:3]).reshape(3, -1).T - corner,
        collaborative_wiener.search_reach(size),
    )
    places = moves[(abs(moves) <= reach).all(axis=1) & (moves[:, 2] < reach[2])] + corner
    distances = np.square(guides[*places.T] - guides[corner]).sum(axis=(1, 2, 3))
    group = places[np.argsort(distances)[:16]]
    power = fft.dctn(guides[*group.T], norm="ortho") ** 2
    shares = power / (power + 1)
    shares.flat[0] = 1
    filtered = fft.idctn(shares * fft.dctn(noisy[*group.T], norm="ortho"), norm="ortho")
    sums, counts = np.zeros((2, *volume.shape))
    for place, patch in zip(group, filtered, strict=True):
        sums[*map(slice, place, place + size, strict=True)] += patch
        counts[*map(slice, place, place + size, strict=True)] += 1
    one = patches.flat_places([[at] for at in corner], volume.shape)
    found = collaborative_wiener.filter_groups(volume, guide, one, size, WHITE, lambda: None)
    np.testing.assert_allclose(found, sums / np.where(counts, counts, np.nan), atol=1e-3)


@pytest.mark.parametrize("sigma", [2, 10, 40])
def test_even_noise_is_measured(sigma):
    pixels = 200 * glow((256, 256)) + np.random.default_rng(0).normal(0, sigma, (256, 256))
    found = noise_model.estimate_noise(pixels[None])
    assert (found.gain, found.least**0.5) == (0, pytest.approx(sigma, rel=0.04))


@pytest.mark.parametrize(("gain", "offset", "dark"), [(1, 0, 0.5), (6, 400, 3), (0.01, -2, 20)])
def test_photon_noise_is_measured(gain, offset, dark):
    smooth = ndimage.gaussian_filter(glow((300, 300)), 2)
    found = noise_model.estimate_noise(offset + gain * photons(dark + 150 * smooth)[None] * 1.0)
    assert found.gain == pytest.approx(gain, rel=0.15)
    in_the_dark = max(found.least, found.gain * (offset + gain * dark - found.zero))
    assert in_the_dark == pytest.approx(gain**2 * dark, rel=0.15)


@pytest.mark.parametrize("rate", [0.1, 0.5, 2, 10, 300])
def test_evened_photons_have_the_stated_variance_and_keep_their_mean(rate):
    model, counts = NoiseModel(0.05, 1.0), photons(np.full(400_000, rate))
    values = noise_model.anscombe(counts, model)
    mean = values.mean(dtype=np.float64).astype(np.float32)
    assert noise_model.variance_at(mean, noise_model.variance_law(model, 1)) == pytest.approx(
        values.var(), rel=0.12
    )
    assert noise_model.inverse_anscombe(np.array([mean]), model)[0] == pytest.approx(
        counts.mean(), rel=0.015
    )


def test_the_default_beats_non_local_means():
    clean = 40 + 150 * glow()
    noisy = clean + np.random.default_rng(0).normal(0, 20, clean.shape)
    peer = denoise_nl_means(noisy, 7, 11, h=12, sigma=20)
    assert error(sv.denoise(noisy), clean) < 0.89 * error(peer, clean)  # 0.5 dB


def test_the_thesis_s_figures_are_reached(data):
    clean = pixels_of(sv.read_image(data / "denoise/barbara.png"))
    noisy = clean + np.random.default_rng(0).normal(0, 20, clean.shape)
    bank = sv.learn_dictionary(noisy, 20)
    assert bank.shape == (256, 8, 8)
    for rank, published in {None: 30.94, 25: 30.27, 36: 30.79}.items():
        result = sv.denoise(noisy, 20, dictionary=bank, rank=rank, method="ksvd")
        assert psnr(pixels_of(result), clean) > published - 0.15
    house = pixels_of(sv.read_image(data / "denoise/house.png"))
    noisy = house + np.random.default_rng(0).normal(0, 20, house.shape)
    adapted = sv.denoise(noisy, 20, dictionary=bank, rank=36, method="ksvd", adapt=True)
    assert psnr(pixels_of(adapted), house) > 32.43 - 0.15


def test_knowing_that_noise_grows_with_the_signal_pays():
    clean = 2 + 300 * glow((200, 200))
    noisy = photons(clean).astype(np.float32)
    even = sv.denoise(noisy, np.std(noisy - clean))
    assert error(sv.denoise(noisy), clean) < 0.5 * error(even, clean)


@pytest.mark.parametrize(("z_step", "size"), [(0.2, (5, 5, 5)), (0.6, (2, 8, 8)), (3.0, (8, 8))])
def test_patches_follow_the_voxel_size(z_step, size):
    image = sv.Image.from_array(photons(3 + 30 * glow((12, 40, 40))), "ZYX", (z_step, 0.2, 0.2))
    assert sv.learn_dictionary(image).size == size


def test_a_stack_gains_from_its_depth():
    clean = 3 + 20 * glow((16, 64, 64))
    deep, flat = (sv.denoise(photons(clean), dimensions=n, dtype="f4") for n in (None, 2))
    assert error(deep, clean) < 0.7 * error(flat, clean)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i2", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize("dark", [0.3, 12])
def test_type_mean_and_voxel_size_are_kept(dtype, dark):
    clean = dark + 25 * glow()
    pixels = photons(clean).astype(dtype)
    before = pixels.copy()
    result = sv.denoise(sv.Image.from_array(pixels, "YX", (0.3, 0.4), channel_names=("GFP",)))
    assert result.data.dtype == np.dtype(dtype).newbyteorder("=")
    assert (result.spacing, result.channel_names) == ((None, 0.3, 0.4), ("GFP",))
    found, background = pixels_of(result).astype(float), clean < dark + 0.001
    assert found.mean() == pytest.approx(pixels.mean(dtype=float), rel=0.01)
    assert found[background].mean() == pytest.approx(pixels[background].mean(dtype=float), rel=0.05)
    assert error(result, clean) < 0.3 * error(pixels, clean)
    np.testing.assert_array_equal(pixels, before)


def drawing():
    rng, pixels = np.random.default_rng(0), np.zeros((200, 200), np.uint8)
    for _ in range(25):
        pixels[draw.disk(rng.uniform(20, 180, 2), rng.uniform(3, 14))] = rng.integers(80, 250)
        pixels[draw.line(*rng.integers(0, 200, 4))] = rng.integers(80, 250)
    return pixels


@pytest.mark.parametrize(
    "pixels",
    [
        drawing(),
        glow(),
        (20 + 200 * glow() + np.linspace(0, 30, 150)).astype(np.uint8),
        discs()[1],
        np.indices((64, 64)).sum(axis=0) % 2 * 255,
        np.zeros((40, 40)),
        np.full((5, 40, 40), 255, np.uint8),
        np.full((40, 40), np.nan),
        *(photons(np.full(shape, 9)) for shape in [(1, 1), (5, 7), (1, 300), (40, 6, 6)]),
    ],
)
def test_a_clean_constant_or_tiny_image_comes_back_as_it_was(pixels):
    result = sv.denoise(pixels)
    np.testing.assert_array_equal(pixels_of(result), np.squeeze(pixels))
    assert "left as it is" in result.notes[0]


@pytest.mark.parametrize("shape", [(16, 16), (17, 300), (2, 32, 32), (3, 16, 19)])
def test_small_and_thin_images_are_denoised(shape):
    pixels = np.random.default_rng(0).normal(50, 5, shape)
    assert pixels_of(sv.denoise(pixels, 5)).std() < 2


@pytest.mark.parametrize(("top", "dtype"), [(255, "u1"), (4095, "u2")])
def test_saturated_areas_stay_saturated(top, dtype):
    clean = top * (0.1 + 1.6 * glow())
    pixels = np.clip(clean + np.random.default_rng(0).normal(0, top / 20, clean.shape), 0, top)
    found = pixels_of(sv.denoise(pixels.astype(dtype)))
    assert found.max() == top and (found[ndimage.binary_erosion(clean > 1.2 * top)] == top).all()
    assert error(found, np.minimum(clean, top)) < 0.5 * error(pixels, np.minimum(clean, top))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_units_do_not_matter(scale):
    clean = 5 + 60 * glow()
    plain, scaled = (pixels_of(sv.denoise(photons(clean) * np.float32(s))) / s for s in (1, scale))
    assert error(scaled, clean) == pytest.approx(error(plain, clean), rel=0.1)


def test_gaps_and_hot_pixels_stay_and_spoil_nothing():
    clean = 50 + 100 * glow()
    pixels = (clean + np.random.default_rng(0).normal(0, 8, clean.shape)).astype(np.float32)
    pixels[30:36, 40:60], pixels[5, 5], pixels[90, 90] = np.nan, np.inf, 1e30
    found, odd = pixels_of(sv.denoise(pixels)), ~(pixels < 1e3)
    np.testing.assert_array_equal(found[odd], pixels[odd])
    assert np.mean((found - clean)[~odd] ** 2) < 15 and abs(found - clean)[~odd].max() < 35


@pytest.mark.parametrize(("shape", "tiles"), [((97, 131), (32, 50)), ((30, 50, 70), (17,))])
@pytest.mark.parametrize("method", ["grouped", "ksvd"])
def test_tiles_and_threads_do_not_change_the_result(shape, tiles, method):
    pixels = photons(4 + 50 * glow(shape))
    whole = sv.denoise(pixels, threads=1, method=method)
    for tile in tiles:
        np.testing.assert_array_equal(
            sv.denoise(pixels, tile=tile, threads=3, method=method), whole
        )


def test_each_channel_and_time_point_is_on_its_own():
    movie = np.array(
        [[photons(k * (1 + 9 * glow((60, 70), k))) for k in ks] for ks in ((2, 9), (30, 4))]
    )
    found = np.asarray(sv.denoise(sv.Image.from_array(movie, "TCYX")))
    for place in np.ndindex(2, 2):
        np.testing.assert_array_equal(found[place][0], pixels_of(sv.denoise(movie[place])))


def test_a_sigma_of_a_narrow_type_does_not_overflow():
    pixels = photons(200 + 100 * glow((48, 48)))
    np.testing.assert_array_equal(sv.denoise(pixels, np.uint8(16)), sv.denoise(pixels, 16))


def test_an_infinite_pixel_does_not_blank_the_removed_noise():
    raw = np.random.default_rng(0).normal(size=(1, 20, 20)).astype(np.float32)
    clean = np.zeros_like(raw)
    raw[0, 0, 0] = clean[0, 0, 0] = np.inf
    shown = comparison_picture(raw, clean, Comparison.REMOVED, 0, [(0, 1)])
    assert shown[0, 0, 0] == 0.5 and shown.std() == pytest.approx(1 / 6, rel=0.05)


def test_strength_orders_the_smoothing():
    pixels = photons(10 + 50 * glow())
    removed = [error(sv.denoise(pixels, strength=s), pixels * 1.0) for s in (0, 0.5, 1, 3)]
    assert removed[0] == 0 and (np.diff(removed) > 0).all()


def test_a_large_image_streams_within_the_budget(tmp_path):
    source = Virtual(photons(5 + 40 * glow((2, 200, 210))), (1, 2500, 2600), most=2**20)
    sv.denoise(source.pattern[0])  # so that loading the kernels is not counted
    tracemalloc.start()
    result = sv.denoise(sv.Image.from_array(source, "ZYX"), out=tmp_path / "a.tif", memory=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8 and result.data[0, 0, 0, :200, :210].std() < source.pattern[0].std()


def test_cancelling_leaves_no_file(tmp_path):
    progress = sv.Progress(lambda _: progress.cancel())
    with pytest.raises(sv.Cancelled):
        sv.denoise(photons(5 + 40 * glow()), out=tmp_path / "a.tif", tile=40, progress=progress)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sigma": -1}, "from 0 up"),
        ({"sigma": np.nan}, "from 0 up"),
        ({"sigma": 1e200}, "from 0 up"),
        ({"strength": None}, "strength"),
        ({"sparsity": "much"}, "Sparsity"),
        ({"seed": 1.5}, "seed"),
        ({"tile": (32, 32)}, "one whole number"),
        ({"tile": 32.5}, "one whole number"),
        ({"strength": 9}, "strength"),
        ({"method": "bm3d"}, "grouped or ksvd"),
        ({"rank": 0}, "rank"),
        ({"dtype": "u1"}, "float32"),
        ({"dictionary": np.ones((4, 49, 49))}, "no dictionary"),
        ({"dictionary": np.ones((4, 4, 4, 4))}, "4 slices deep"),
        ({"memory": 0.001}, "memory budget"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(sv.SepviewerError, match=cause):
        sv.denoise(photons(5 + 40 * glow()), **options)


def test_neither_the_original_nor_a_segmentation_is_touched(tmp_path, model, scene):
    sv.write_image(path := tmp_path / "a.tif", scene[0])
    with pytest.raises(sv.SepviewerError, match="never replaced"):
        sv.denoise(sv.read_image(path), out=path)
    with pytest.raises(sv.SepviewerError, match="segmentation"):
        sv.denoise(model.segment(scene[0]))


@pytest.fixture(scope="module")
def faint():
    truth = discs((120, 150), 0, 14)[1]
    return photons(6 + 10 * glow()), sparse_strokes(truth)


@pytest.mark.parametrize("suffix", ["tif", "ome.tif", "zarr", "h5", "png"])
def test_a_model_denoises_its_inputs_as_its_training_image_was(faint, tmp_path, suffix):
    pixels, strokes = faint
    options = {"strength": 1.2, "dictionary": sv.separate(sv.learn_dictionary(pixels), 20)}
    sv.denoise(pixels, out=tmp_path / f"a.{suffix}", **options)
    sv.train([sv.read_image(tmp_path / f"a.{suffix}")], [strokes]).save(tmp_path / "a.svmodel")
    model, other = sv.load_model(tmp_path / "a.svmodel"), photons(6 + 10 * glow(seed=3), 3)
    assert model.record.denoise.strength == 1.2
    np.testing.assert_array_equal(model.predict(other), model.predict(sv.denoise(other, **options)))
    assert f_measure(pixels_of(model.segment(other)) == 2, discs((120, 150), 3, 14)[1]) > 0.85


@pytest.mark.parametrize("most_at_once", [0, 2**25])
def test_denoising_while_training_equals_denoising_first(faint, monkeypatch, most_at_once):
    monkeypatch.setattr(denoised_inputs, "_MOST_AT_ONCE", most_at_once)
    pixels, strokes = faint
    first, during = (
        sv.train([sv.denoise(pixels)], [strokes]),
        sv.train([pixels], [strokes], denoise=True),
    )
    np.testing.assert_allclose(first.predict(pixels), during.predict(pixels), atol=1e-5)
    refined = sv.refine(during, [pixels], [strokes], seconds=0.5)
    assert refined.record.denoise == sv.Denoise()


@pytest.mark.parametrize("rate", [2, 6, 40])
def test_a_denoising_model_finds_nothing_in_an_empty_well(faint, rate):
    model = sv.train([faint[0]], [faint[1]], denoise=True)
    well = photons(np.full((300, 300), rate))
    for image in (well, sv.denoise(well)):
        assert (pixels_of(model.segment(image)) == 1).all()


def test_images_denoised_differently_do_not_train_one_model(faint):
    images = [sv.denoise(faint[0], strength=s) for s in (1, 2)]
    with pytest.raises(sv.SepviewerError, match="different settings"):
        sv.train(images, [faint[1]] * 2)


def test_the_command_denoises_resumes_and_shares_its_dictionary(run, scene, tmp_path):
    sv.write_image(
        "clean.tif", (30 + 140 * ndimage.gaussian_filter(scene[1] * 1.0, 1)).astype("u1")
    )
    report = run("denoise a.tif -o . --save-dictionary atoms.npy --reference clean.tif --json")
    assert report["psnr_by_rank"]["64"] > report["noisy_psnr"] + 4
    result = sv.read_image("a_denoised.tif")
    np.testing.assert_array_equal(result, sv.denoise(scene[0]))
    assert result.spacing == (None, 0.5, 0.5)
    assert "Already done" in run("denoise a.tif -o .")
    assert "other settings" in run("denoise a.tif -o . --strength 2", 1)
    run("denoise a.tif -o out --dictionary atoms.npy")
    np.testing.assert_array_equal(sv.read_image("out/a.tif"), result)
    run("denoise . -o all")
    assert not list(tmp_path.glob("all/*denoised*"))
    run("train a.tif --labels strokes.tif --denoise -o m")
    assert "denoise" in run("info m --json")["stages"]


@pytest.mark.parametrize("normal, depth", [(0, 70), (0, None), (2, 5), (None, None)])
def test_the_preview_of_a_deep_stack_is_the_result_and_is_made_in_slabs(normal, depth):
    image = sv.Image.from_array(photons(3 + 30 * glow((200, 32, 32))), "ZYX")
    denoiser, everything = Denoiser(image, Denoise()), whole(image.volume_shape)
    result = denoiser.region(0, 0, everything)
    region, depths = denoiser.region, []
    denoiser.region = lambda *at: depths.append(len(clean := region(*at))) or clean
    is_volume = normal is None
    view = View.volume(image, 0) if is_volume else View.flat(image, 0, normal, depth, everything)
    preview = LivePreview(denoiser, view, 1)
    assert preview.render(everything, lambda _: None, sv.Progress())
    np.testing.assert_allclose(preview.picture[0], view.flatten(result[view.box]), atol=1)
    assert max(depths) < 200
