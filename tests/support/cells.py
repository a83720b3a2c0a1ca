"""Fields of generated cells of several kinds, at random poses."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation


def _lobed(lobes, depth):
    return lambda z, y, x: np.hypot(
        np.hypot(y, x) / (1 + depth * np.cos(lobes * np.arctan2(y, x))), 1.3 * z
    )


def _ball(z, y, x):
    return np.sqrt(z**2 + y**2 + x**2)


# Each is below 1 inside the cell.
FORMS = {
    "round": _ball,
    "oval": lambda z, y, x: _ball(1.2 * z, 1.25 * y, x / 1.25),
    "rod": lambda z, y, x: _ball(z, y, np.maximum(abs(x) - 1, 0)) / 0.55,
    "crescent": lambda z, y, x: np.maximum(
        _ball(1.4 * z, y, x) / 1.2, 2 - np.hypot(y, x - 0.7) / 0.9
    ),
    "budding": lambda z, y, x: np.minimum(_ball(z, y, x + 0.3) / 0.9, _ball(z, y, x - 0.9) / 0.5),
    "dividing": lambda z, y, x: _ball(z, y, abs(x) - 0.6) / 0.72,
    "triangle": _lobed(3, 0.22),
    "square": _lobed(4, 0.13),
    "star": _lobed(5, 0.35),
}
STAINS = {
    "even": lambda level, x: 1 + 0 * level,
    "rim": lambda level, x: 0.5 + level**2,
    "core": lambda level, x: 1.5 - level**2,
    "polar": lambda level, x: 1 + 0.5 * np.tanh(2 * x),
}


def field(kinds, each, rng, radius=11.0, spacing=None, variation=0.2):
    """Return pixels, a mask, and each cell's centre and kind.

    A kind is (form, size, brightness, stain). With a (z, y, x) `spacing`, the field is a stack.
    """
    steps = np.array(spacing or (1, 1, 1), float)
    half = np.ceil(2.4 * radius * max(kind[1] for kind in kinds) / steps).astype(int)
    half[0] *= bool(spacing)
    truth = rng.permutation(np.repeat(np.arange(len(kinds)), each))
    across, side = int(np.ceil(np.sqrt(len(truth)))), 2 * half + 1
    pixels = np.zeros(side * (1, across, across), np.float32)
    mask, centres = np.zeros(pixels.shape, bool), []
    for index, (form, size, brightness, stain) in enumerate(kinds[kind] for kind in truth):
        corner = side * (0, *divmod(index, across))
        turn = (
            Rotation.random(random_state=rng)
            if spacing
            else Rotation.from_rotvec([rng.uniform(0, 7), 0, 0])
        )
        grid = (np.argwhere(np.ones(side)) - half + rng.uniform(-0.5, 0.5, 3) * (half > 0)) * steps
        stretch = (
            radius * size * np.exp(rng.normal(0, variation / 2) + rng.normal(0, variation / 4, 3))
        )
        z, y, x = (turn.apply(grid) / stretch * (1, rng.choice([-1, 1]), 1)).T.reshape(3, *side)
        bumps = ndimage.gaussian_filter(rng.normal(size=side), radius / 4 / steps, mode="wrap")
        level = FORMS[form](z, y, x) + variation / 5 * bumps / bumps.std()
        parts, _ = ndimage.label(level < 1)
        inside = parts == np.bincount(parts.ravel())[1:].argmax() + 1
        box = tuple(map(slice, corner, corner + side, strict=True))
        mask[box] = inside
        gain = 100 * brightness * np.exp(rng.normal(0, variation))
        pixels[box] = inside * gain * STAINS[stain](np.minimum(level, 1), x)
        centres.append(corner + np.unravel_index(np.argmin(level + 9 * ~inside), side))
    pixels = ndimage.gaussian_filter(pixels, 0.7 / steps)
    return rng.poisson(pixels + 10).astype(np.uint16), mask, np.array(centres), truth


def forms(*names):
    return [(name, 1, 1, "even") for name in names]
