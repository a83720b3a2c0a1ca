"""Generated images with a known truth, and strokes such as a user might paint on them."""

from collections.abc import Sequence

import numpy as np
import scipy

from sepviewer.data.arrays import Array, box_between

_STROKE_LENGTH = 24


def neuron(
    shape: tuple[int, int, int], z_step: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return a confocal-like stack of one branching neuron among specks, and its boolean truth.

    `z_step` is the distance between slices, in pixels.
    """
    steps = np.array([z_step, 1.0, 1.0])
    extent = np.array(shape) * steps
    truth, glow = np.zeros(shape, bool), np.zeros(shape, np.float32)

    def stamp(centre: Array, radius: float, brightness: float, counts: bool) -> None:
        low = np.maximum(0, np.floor((centre - radius - 1) / steps)).astype(int)
        high = np.minimum(shape, np.ceil((centre + radius + 1) / steps) + 1).astype(int)
        box = box_between(low, np.maximum(low, high))
        axes = zip(np.ogrid[box], steps, centre, strict=True)
        distance = np.sqrt(sum((index * step - at) ** 2 for index, step, at in axes))
        glow[box] = np.maximum(glow[box], brightness * np.clip(radius + 0.5 - distance, 0, 1))
        truth[box] |= counts & (distance <= radius)

    soma = extent / 2
    stamp(soma, min(9.0, extent.min() / 4), 1.0, True)
    angles = np.linspace(0, 2 * np.pi, 5, endpoint=False) + rng.uniform(0, 2 * np.pi)
    tips = [(soma, np.array([0, np.sin(a), np.cos(a)]), 3.0) for a in angles]
    while tips:
        point, heading, radius = tips.pop()
        brightness = rng.uniform(0.6, 1.0) * min(1.0, radius / 2.6)
        for _ in range(int(rng.uniform(0.1, 0.2) * extent[1:].max())):
            heading = heading + rng.normal(0, 0.09, 3)
            heading[0] -= 0.05 * (point[0] / extent[0] - 0.5) + 0.02 * heading[0]
            heading /= np.linalg.norm(heading)
            point = point + heading
            stamp(point, radius, brightness, True)
        if radius > 1.8:
            sideways = np.array([rng.normal(0, 0.2), heading[2], -heading[1]])
            tips += [(point, heading + side * sideways, 0.82 * radius) for side in (-0.6, 0.6)]
    for _ in range(int(extent.prod() / 60_000)):
        stamp(rng.uniform(0, extent), rng.uniform(0.8, 1.8), rng.uniform(0.3, 0.9), False)

    blurred = scipy.ndimage.gaussian_filter(glow, np.array([1.6, 0.8, 0.8]) / steps)
    haze = np.linspace(6, 12, shape[2], dtype=np.float32)
    return (100 + 8 * rng.poisson(haze + 60 * blurred)).astype(np.uint16), truth


def paint_strokes(
    classes: Array, planes: Sequence[int], count: int, rng: np.random.Generator
) -> Array:
    """Paint `count` short strokes per class on each of these slices of a ZYX image of classes.

    Strokes stay in their class, turn to follow thin structures, and often start near another
    class, which is where people correct mistakes. Pixels of class 0 are never painted.
    """
    strokes = np.zeros(classes.shape, np.uint8)
    for z in planes:
        for number in np.unique(classes[z][classes[z] > 0]):
            inside = classes[z] == number
            depth = scipy.ndimage.distance_transform_edt(inside)
            near = inside & (depth <= 6)
            starts = np.argwhere(inside), np.argwhere(near if near.any() else inside)
            path = np.zeros(inside.shape, bool)
            for stroke in range(count):
                start = np.asarray(rng.choice(starts[stroke % 2]))
                _walk(path, depth, start, rng.uniform(0, 2 * np.pi))
            # Keep off the very edge, except where that would leave nothing of a thin structure.
            safe = (depth > 1) | (inside & (scipy.ndimage.maximum_filter(depth, 3) < 2))
            strokes[z][scipy.ndimage.binary_dilation(path) & safe] = number
    return strokes


def _walk(path: Array, depth: Array, start: Array, angle: float) -> None:
    point, last = start.astype(float), np.array(depth.shape) - 1
    turns = np.array([0, -0.4, 0.4, -0.8, 0.8])
    for _ in range(_STROKE_LENGTH):
        path[tuple(np.rint(point).astype(int))] = True
        headings = np.column_stack([np.sin(angle + turns), np.cos(angle + turns)])
        ahead = np.rint(np.clip(point + 2 * headings, 0, last)).astype(int)
        room = np.minimum(depth[tuple(ahead.T)], 3)
        if not room.any():
            return
        angle += turns[room.argmax()]
        point = np.clip(point + headings[room.argmax()], 0, last)
