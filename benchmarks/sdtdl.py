"""SDTDL on the slides' experiments, its speed beside TensorLy, and the choice of its defaults."""

import argparse
import gzip
from functools import partial

import numpy as np
import tensor_baselines as baselines
from common import data_folder, fastest, header, row
from scipy import ndimage
from scipy.io import loadmat
from threadpoolctl import threadpool_limits

from sepviewer.object_classes.estimator import SDTDLClassifier

SPLITS = 20


def coil(objects):
    views = np.load(data_folder() / "objects/coil100.npz")["images"][:objects]
    halved = views.reshape(-1, 32, 2, 32, 2, 3).mean(axis=(2, 4)) / 255
    return halved, np.arange(len(halved)) // views.shape[1]


def gait():
    content = loadmat(data_folder() / "objects/usf_gait.mat")
    return np.moveaxis(content["fea3D"], -1, 0).astype(float, order="C"), content["gnd"].ravel()


def digits(count=6000):
    def read(name, skipped):
        packed = (data_folder() / f"objects/mnist/train-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=skipped)

    images = read("images-idx3", 16).reshape(-1, 28, 28)
    return images[:count] / 255, read("labels-idx1", 8)[:count]


def blobs(classes, each):
    """3×24×24 patches: for each class one coloured disc, turned, shifted, dimmed and noisy."""
    rng = np.random.default_rng(0)
    disc, patches = np.hypot(*np.mgrid[-11.5:12, -11.5:12]) < 10, []
    for _ in range(classes):
        pattern = ndimage.gaussian_filter(rng.normal(size=(3, 24, 24)), (0.8, 2, 2))
        pattern = (10 * pattern + 0.5).clip(0, 1) * disc
        for _ in range(each):
            turned = ndimage.rotate(pattern, rng.uniform(-60, 60), (1, 2), reshape=False, order=1)
            moved = ndimage.shift(turned, (0, *rng.uniform(-2, 2, 2)), order=1)
            patches.append(moved * rng.uniform(0.7, 1.3) + 0.15 * rng.normal(size=moved.shape))
    return np.array(patches), np.arange(len(patches)) // each


def split(tensors, classes, amount, seed, most_tests=None):
    """Train on `amount` of each class, a count or a share, and test on the rest."""
    order = np.random.default_rng(seed).permutation(len(classes))
    groups = [order[classes[order] == name] for name in np.unique(classes)]
    counts = [amount if amount >= 1 else int(amount * len(group) + 0.5) for group in groups]
    train = np.concatenate([group[:count] for group, count in zip(groups, counts, strict=True)])
    test = order[~np.isin(order, train)][:most_tests]
    return tensors[train], classes[train], tensors[test], classes[test]


def sdtdl(train, classes, test, **settings):
    return SDTDLClassifier(**settings).fit(train, classes).predict(test)


def percent_right(method, train, classes, test, truth):
    try:
        return 100 * np.mean(method(train, classes, test) == truth)
    except baselines.Undefined:
        return np.nan


def spread(values, sign=""):
    if np.isnan(values).any():
        return "undefined"
    return f"{values.mean():{sign}.2f} ± {values.std(ddof=1):.2f}"


def compare(title, data, sparsity, amounts):
    ranks = baselines.even_ranks(data[0].shape[1:], sparsity * data[0][0].size)
    methods = {
        "SDTDL": partial(sdtdl, sparsity=sparsity),
        "SDTDL, λ = 0": partial(sdtdl, sparsity=sparsity, scatter=0),
        "SDTDL, default σ": sdtdl,
        "MPCA": partial(baselines.mpca, ranks=ranks),
        "MPCA, 97 % of scatter": lambda train, *rest: baselines.mpca(
            train, *rest, baselines.energy_ranks(train, 0.97)
        ),
        "DGTDA": partial(baselines.dgtda, ranks=ranks),
        "CMDA": partial(baselines.cmda, ranks=ranks),
        "Raw pixels": baselines.nearest,
    }
    scores = {name: np.empty((len(amounts), SPLITS)) for name in methods}
    for column, seed in np.ndindex(len(amounts), SPLITS):
        parts = split(*data, amounts[column], seed)
        for name, method in methods.items():
            scores[name][column, seed] = percent_right(method, *parts)
    titles = (f"{n:.1%}" if n < 1 else f"{n} view{'s' * (n > 1)}" for n in amounts)
    header(f"{title}, σ = {sparsity}, ranks {'×'.join(map(str, ranks))}", *titles)
    for name, table in scores.items():
        row(name, *map(spread, table))
    for rival in ("Raw pixels", "SDTDL, λ = 0"):
        row(f"SDTDL less {rival}", *(spread(gain, "+") for gain in scores["SDTDL"] - scores[rival]))


def accuracy():
    compare("COIL, 10 objects", coil(10), 0.031, (1, 2, 18, 36))
    compare("COIL, 17 objects", coil(17), 0.047, (1, 2, 18, 36))
    compare("Gait", gait(), 0.01, (0.125, 0.25, 0.5))


def speed():
    cases = {
        "COIL, 10 objects, 2 views": (coil(10), 2, 0.031),
        "COIL, 17 objects, 36 views": (coil(17), 36, 0.047),
        "Gait, 50 %": (gait(), 0.5, 0.01),
        "Patches, 2 classes, 700 and 5,000": (blobs(2, 2850), 350, SDTDLClassifier().sparsity),
    }
    beside = "TensorLy", "Ratio"
    header("Case", "Training, ms", *beside, "Classifying, ms", *beside, "Right, %", "TensorLy")
    for name, ((tensors, classes), amount, sparsity) in cases.items():
        train, classes, test, truth = split(tensors.astype(np.float32), classes, amount, 0)
        ours = SDTDLClassifier(sparsity)
        rivals = ours, baselines.TensorLySDTDL(**ours.get_params())
        cells = []
        for step, arguments in (("fit", (train, classes)), ("predict", (test,))):
            own, peer = fastest(*(partial(getattr(one, step), *arguments) for one in rivals))
            cells += [f"{1e3 * own:.1f}", f"{1e3 * peer:.1f}", f"{peer / own:.1f}"]
        row(name, *cells, *(f"{100 * np.mean(one.predict(test) == truth):.2f}" for one in rivals))


def defaults():
    """Vary one setting at a time, on data that the other tables' accuracies do not come from."""
    cases = {
        f"{name}, {count}": [split(*data, count, seed, most_tests=500) for seed in range(5)]
        for name, data in (("MNIST", digits()), ("Patches", blobs(6, 100)))
        for count in (2, 10, 50)
    }
    changes = {"sparsity": (0.01, 0.02, 0.05, 0.2), "scatter": (0, 0.1, 1), "iterations": (0, 10)}
    methods = {"Defaults": sdtdl, "Raw pixels": baselines.nearest}
    for name, values in changes.items():
        methods |= {f"{name} {value}": partial(sdtdl, **{name: value}) for value in values}
    header("Examples per class", *cases, "Mean")
    for name, method in methods.items():
        means = [np.mean([percent_right(method, *s) for s in splits]) for splits in cases.values()]
        row(name, *(f"{mean:.1f}" for mean in (*means, np.mean(means))))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (accuracy, speed, defaults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=tables, help="all of them if left out")
    chosen = parser.parse_args().table
    threadpool_limits(1)
    for name in [chosen] if chosen else tables:
        tables[name]()
