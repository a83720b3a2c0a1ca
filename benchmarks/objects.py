"""Sorting generated cells from a few clicks, beside a random forest on region properties.

An argument changes the seed. The defaults were chosen on seed 1.
"""

import sys
from pathlib import Path

import numpy as np
from common import header, row
from skimage.measure import regionprops
from sklearn.ensemble import RandomForestClassifier

import sepviewer as sv
from sepviewer.data.object_classes import Example, SorterRecord
from sepviewer.object_classes.crops import crop_objects

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from cells import FORMS, STAINS, field, forms

SCENES = {
    "Round, rod, crescent, star": (forms("round", "rod", "crescent", "star"), {}),
    "All nine shapes": (forms(*FORMS), {}),
    "All nine, of half the size": (forms(*FORMS), {"radius": 5.5}),
    "All nine, twice as variable": (forms(*FORMS), {"variation": 0.4}),
    "One shape, three sizes": ([("oval", size, 1, "even") for size in (0.65, 1, 1.5)], {}),
    "One shape, two brightnesses": ([("oval", 1, gain, "even") for gain in (1, 2)], {}),
    "One shape, four stains": ([("oval", 1, 1, stain) for stain in STAINS], {}),
    "Five shapes in 3D": (
        forms("round", "rod", "crescent", "dividing", "star"),
        {"radius": 8, "spacing": (2, 1, 1)},
    ),
}


def properties(labels, pixels, spacing):
    """Size, shape, convexity and intensity, as ilastik offers them; position says nothing here."""
    rows = []
    for region in regionprops(labels, pixels, spacing=spacing):
        values, axes = region.image_intensity[region.image], np.sqrt(region.inertia_tensor_eigvals)
        standard = (values - values.mean()) / values.std()
        flat = [] if labels.ndim == 3 else [region.perimeter, region.perimeter**2 / region.area]
        shape = [region.area, region.solidity, region.extent, *axes, axes[0] / axes[-1], *flat]
        levels = [values.mean(), values.std(), values.min(), values.max(), values.sum()]
        rows.append([*shape, *levels, np.mean(standard**3), np.mean(standard**4)])
    return np.array(rows)


def scene(kinds, options, rng):
    pixels, mask, centres, truth = field(kinds, 30, rng, **options)
    spacing = options.get("spacing")
    found = sv.measure(mask, sv.Image.from_array(pixels, "ZYX", spacing), networks=False)
    labels = np.asarray(found.labels)[0, 0]
    truth = truth[np.argsort(labels[tuple(centres.T)])]
    table = properties(np.squeeze(labels), np.squeeze(pixels), spacing)
    return crop_objects(found, np.arange(len(truth))), table, truth


def ours(portraits, truth, clicked):
    classes = tuple(sv.PixelClass.numbered(n + 1) for n in range(truth.max() + 1))
    examples = tuple(Example(truth[i] + 1, portraits[i : i + 1]) for i in clicked)
    return sv.Sorter(SorterRecord(classes, examples)).classify(portraits)[0]


def forest(table, truth, clicked):
    return RandomForestClassifier(random_state=0).fit(table[clicked], truth[clicked]).predict(table)


def clicks(truth, count, rng):
    return np.concatenate([rng.permutation(np.flatnonzero(truth == k))[:count] for k in set(truth)])


def percent_right(given, truth, clicked):
    return 100 * np.delete(given == truth, clicked).mean()


if __name__ == "__main__":
    rng = np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0)
    header("Cells", "One click: sepviewer", "Forest", "Three clicks: sepviewer", "Forest")
    for name, (kinds, options) in SCENES.items():
        portraits, table, truth = scene(kinds, options, rng)
        scores = [
            percent_right(method(data, truth, clicked), truth, clicked)
            for count in (1, 3)
            for clicked in [clicks(truth, count, rng) for _ in range(20)]
            for method, data in ((ours, portraits), (forest, table))
        ]
        row(name, *(f"{mean:.1f}" for mean in np.reshape(scores, (2, -1, 2)).mean(axis=1).ravel()))
