"""The thesis's Table 6.5: K-SVD denoising with separable dictionaries, at σ = 20."""

import numpy as np
from common import header, read, row

import sepviewer as sv
from sepviewer.denoising.preview import psnr

NAMES, SIGMA, DRAWS = ("barbara", "boat", "house"), 20, 3
# By method, rank, and whether the dictionary is Barbara's. The last figure corrects a misprint.
PUBLISHED = {
    ("K-SVD", None, False): (30.94, 30.36, 33.34),
    ("SEP-COMB*", 25, False): (30.21, 30.26, 33.13),
    ("SEP-TD*", 25, False): (30.27, 30.28, 33.17),
    ("SEP-COMB*", 36, False): (30.77, 30.36, 33.24),
    ("SEP-TD*", 36, False): (30.79, 30.36, 33.26),
    ("SEP-COMB*", 49, False): (30.90, 30.36, 33.32),
    ("SEP-TD*", 49, False): (30.91, 30.36, 33.33),
    ("SEP-COMB*", 64, False): (30.94, 30.36, 33.34),
    ("SEP-TD*", 64, False): (30.94, 30.36, 33.34),
    ("SEP-COMB*", 36, True): (None, 30.28, 32.41),
    ("SEP-TD*", 36, True): (None, 30.29, 32.43),
    ("SEP-COMB*", 64, True): (None, 30.36, 33.28),
    ("SEP-TD*", 64, True): (None, 30.36, 33.29),
}


def noisy_pair(name, draw=0):
    clean = np.asarray(read(f"denoise/{name}.png"))[0, 0, 0]
    return clean, clean + np.random.default_rng(draw).normal(0, SIGMA, clean.shape)


def denoised(noisy, *sigma, **options):
    return np.asarray(sv.denoise(noisy, *sigma, **options)).squeeze()


def table_6_5():
    pairs = {(name, draw): noisy_pair(name, draw) for name in NAMES for draw in range(DRAWS)}
    learned = {key: sv.learn_dictionary(noisy, SIGMA) for key, (_, noisy) in pairs.items()}
    header("PSNR, dB: ours (thesis)", *(name.title() for name in NAMES))

    def score(name, method, rank, borrowed, adapt):
        scores = []
        for draw in range(DRAWS):
            (clean, noisy), bank = pairs[name, draw], learned[NAMES[0] if borrowed else name, draw]
            if rank:
                bank = sv.separate(bank, rank, method="sep-comb" if "COMB" in method else "als")
            result = denoised(noisy, SIGMA, dictionary=bank, method="ksvd", adapt=adapt)
            scores.append(psnr(result, clean))
        return np.mean(scores)

    for (method, rank, borrowed), published in PUBLISHED.items():
        ways = (
            {", Barbara's filters": True, ", Barbara's atoms": False} if borrowed else {"": False}
        )
        for way, adapt in ways.items():
            cells = (
                f"{score(name, method, rank, borrowed, adapt):.2f} ({target:.2f})" if target else ""
                for name, target in zip(NAMES, published, strict=True)
            )
            row(method + f"({rank})" * bool(rank) + way, *cells)
