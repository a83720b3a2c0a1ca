"""`SeparableBank.apply` beside OpenCV's sepFilter2D and SciPy's convolve1d, on one thread each."""

from functools import partial

import cv2
import numpy as np
from common import fastest, header, row
from scipy import ndimage

import sepviewer as sv

CASES = [
    ((584, 565), 25, 21),
    ((2048, 2048), 25, 21),
    ((333, 1001), 9, 8),
    ((60, 256, 256), 16, 13),
    ((7, 301, 417), 16, 13),
]


def by_opencv(bank, image):
    out = np.empty((bank.rank, *image.shape), np.float32)
    anchor = [(size - 1) // 2 for size in bank.size[::-1]]
    for target, y, x in zip(out, *bank.factors, strict=True):
        cv2.sepFilter2D(image, -1, x[::-1], y[::-1], target, anchor, 0, cv2.BORDER_REFLECT)
    return out


def by_scipy(bank, image):
    out = np.empty((bank.rank, *image.shape), np.float32)
    for target, *factors in zip(out, *bank.factors, strict=True):
        for axis, factor in enumerate(factors):
            ndimage.convolve1d(target if axis else image, factor, axis, target, mode="reflect")
    return out


if __name__ == "__main__":
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    header("Image", "Filters", "Off SciPy", "sepviewer", "Peer", "Ratio", "Two threads")
    for shape, rank, taps in CASES:
        factors = [rng.standard_normal((rank, taps), np.float32) / taps**0.5 for _ in shape]
        bank = sv.SeparableBank(tuple(factors), np.eye(rank), 0.0)
        image = rng.random(shape, np.float32)
        name, peer = ("OpenCV", by_opencv) if len(shape) == 2 else ("SciPy", by_scipy)
        exact = by_scipy(bank, image)
        np.testing.assert_allclose(peer(bank, image), exact, atol=1e-4)
        difference = abs(bank.apply(image) - exact).max()
        one, two, theirs = fastest(
            partial(bank.apply, image, threads=1),
            partial(bank.apply, image, threads=2),
            partial(peer, bank, image),
            rounds=7 if image.size > 10**6 else 25,
        )
        row(
            "×".join(map(str, shape)),
            f"{rank} of {taps} taps",
            f"{difference:.0e}",
            f"{1e3 * one:.1f} ms",
            f"{name} {1e3 * theirs:.1f} ms",
            f"{theirs / one:.1f}×",
            f"{one / two:.2f}×",
        )
