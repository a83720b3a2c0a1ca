"""Denoising: the time and quality beside SPAMS, BM3D and NL-means."""

import os

import bm3d
import numpy as np
import spams
from common import fastest, header, row, timed
from scipy import ndimage
from skimage.restoration import denoise_nl_means, estimate_sigma
from thesis_denoising import NAMES, SIGMA, denoised, noisy_pair

import sepviewer as sv
from sepviewer.denoising.core import omp
from sepviewer.denoising.core.patch_averaging import error_bound
from sepviewer.denoising.preview import psnr
from sepviewer.execution.tiling import run_tiles, thread_count
from sepviewer.kernels.convolution import convolve, outer_products, plan_filters
from sepviewer.kernels.simd import multiply
from sepviewer.kernels.synthetic import neuron

THREADS = thread_count()


def best_nl_means(noisy, clean, sigma, back=lambda values: values, size=7, distance=11):
    """The peer is given its best `h`, which a user could not know."""
    options = {"patch_size": size, "patch_distance": distance, "sigma": sigma}
    runs = [
        timed(lambda h=h: back(denoise_nl_means(noisy, h=h * sigma, **options)))
        for h in (0.3, 0.45, 0.6, 0.8)
    ]
    return max((psnr(result, clean), seconds) for seconds, result in runs)


def against_peers():
    profile = bm3d.BM3DProfile()
    profile.num_threads = THREADS
    header("Image", "Default, dB", "NL-means", "BM3D", "Default, s", "BM3D, s", "Times faster")
    for name in NAMES:
        clean, noisy = noisy_pair(name)
        jobs = (lambda x=noisy: denoised(x), lambda x=noisy: bm3d.bm3d(x, SIGMA, profile))
        ours, theirs = fastest(*jobs, rounds=3)
        scores = [psnr(job(), clean) for job in jobs]
        scores.insert(1, best_nl_means(noisy, clean, SIGMA)[0])
        row(name, *(f"{value:.2f}" for value in (*scores, ours, theirs)), f"{theirs / ours:.1f}")


def with_photon_noise():
    header(
        "Stack", "Noisy, dB", "Default", "NL-means", "After Anscombe", "Default, s", "NL-means, s"
    )
    rng = np.random.default_rng(11)
    shape = ndimage.gaussian_filter(neuron((32, 192, 192), 2.0, rng)[1] * 1.0, (0.8, 1, 1))
    for dark, bright in ((0.5, 8), (3, 40), (10, 400)):
        clean = 100 + 4 * (dark + bright * shape / shape.max())
        noisy = 100 + 4 * rng.poisson((clean - 100) / 4) + rng.normal(0, 2, clean.shape)
        image = sv.Image.from_array(np.rint(noisy).astype(np.uint16), "ZYX", (0.4, 0.2, 0.2))
        seconds, result = timed(lambda image=image: denoised(image))
        sizes = {"size": 5, "distance": 4}
        plain, slow = best_nl_means(noisy, clean, estimate_sigma(noisy), **sizes)
        roots = 2 * np.sqrt(np.maximum((noisy - 100) / 4 + 3 / 8 + 1 / 4, 0))
        stable, _ = best_nl_means(roots, clean, 1, lambda d: 100 + d * d - 1.5, **sizes)
        figures = psnr(noisy, clean), psnr(result, clean), plain, stable, seconds, slow
        row(f"{dark} to {dark + bright} photons", *(f"{value:.2f}" for value in figures))


def sparse_coding():
    header("Image", "Ours, s", "SPAMS, s", "Times faster", "Atoms a patch", "Squared error")
    for name in NAMES:
        noisy = (noisy_pair(name)[1] / SIGMA).astype(np.float32)
        coder = omp.make_coder(sv.learn_dictionary(noisy, 1).filters)
        rows = np.lib.stride_tricks.sliding_window_view(noisy, (8, 8)).reshape(-1, 64)
        rows, bound = rows - rows.mean(axis=1, keepdims=True), error_bound(64)

        def code(part, coder=coder, bound=bound):
            residuals = part.copy()
            return omp.encode(coder, residuals, bound).counts, residuals

        def ours(rows=rows, code=code):
            return run_tiles(code, np.array_split(rows, 64))

        def theirs(rows=rows, atoms=coder.atoms, bound=bound):
            return spams.omp(rows.T, atoms.T, L=omp.MOST_ATOMS, eps=bound, numThreads=THREADS)

        quick, slow = fastest(ours, theirs, rounds=3)
        (counts, residuals), codes = map(np.concatenate, zip(*ours(), strict=True)), theirs()
        errors = (np.mean(left**2) for left in (residuals, rows - codes.T @ coder.atoms))
        atoms = f"{counts.mean():.3f}, {codes.nnz / len(rows):.3f}"
        times = f"{quick:.3f}", f"{slow:.3f}", f"{slow / quick:.1f}"
        row(name, *times, atoms, ", ".join(f"{error:.4f}" for error in errors))


def ways_to_correlate():
    """Each patch with each atom, for the half of Barbara's patches that are more than noise."""
    noisy = noisy_pair("barbara")[1].astype(np.float32)[None]
    bank, rng = sv.learn_dictionary(noisy, SIGMA), np.random.default_rng(0)
    count, rows = noisy.size // 2, rng.random((256, 64), np.float32)
    dense, out = omp.make_coder(bank.filters), np.empty((256, 256), np.float32)
    header("Rank", "Dense atoms, ms", "Patches × separable filters × weights", "Convolving first")
    for rank in (9, 16, 25, 36, 40):
        found = sv.separate(bank, rank)
        coder = omp.make_coder(outer_products(found.factors), found.weights)
        plan, part = plan_filters(found.factors), np.empty((256, rank), np.float32)
        maps = np.empty((rank, 1, 8, 504), np.float32)

        def products(*steps):
            for _ in range(count // 256):
                for step in steps:
                    multiply(*step)

        def convolved(plan=plan, maps=maps, mixing=(part, coder.mixing, out)):
            for y in range(4, 508, 8):
                convolve(plan, noisy, (0, y, 4), maps)
                maps.reshape(len(maps), -1)[:, ::2].T.copy()
            products(mixing)

        times = fastest(
            lambda: products((rows, dense.analysis, out)),
            lambda c=coder, part=part: products((rows, c.analysis, part), (part, c.mixing, out)),
            convolved,
        )
        row(rank, *(f"{1000 * seconds:.0f}" for seconds in times))


if __name__ == "__main__":
    print(f"{THREADS} of {os.cpu_count()} cores")
    for part in (against_peers, with_photon_noise, sparse_coding, ways_to_correlate):
        part()
