"""Accuracy and speed on the tasks of tasks.json, beside ilastik's recipe, on one thread each."""

import argparse
import json
import subprocess
from functools import partial

import numpy as np
from common import data_folder, fastest, header, read, row, structure, tasks, timed
from sklearn.metrics import precision_recall_curve, roc_auc_score
from threadpoolctl import threadpool_limits

import sepviewer as sv

ILASTIK_FILTER_GAIN = 4.6  # ilastik's own filters against VIGRA's, in 2D


def trainer(task, **settings):
    images = [read(item["image"]) for item in task["train"]]
    strokes = [read(item["strokes"]) for item in task["train"]]
    return partial(sv.train, images, strokes, threads=1, **settings)


def all_labels_trainer(**settings):
    numbers, folder = range(21, 41), "drive/training"
    return partial(
        sv.train,
        [read(f"{folder}/images/{n}_training.tif") for n in numbers],
        masks=[read(f"{folder}/1st_manual/{n}_manual1.gif") for n in numbers],
        within=[read(f"{folder}/mask/{n}_training_mask.gif") for n in numbers],
        threads=1,
        **settings,
    )


def score(model, items):
    """AUC, F and best F, pooled over the test pixels, and the seconds spent predicting."""
    pooled, seconds = [], 0.0
    for item in items:
        image, truth = read(item["image"]), structure(item["truth"])
        inside = structure(item["mask"]) if "mask" in item else np.ones_like(truth)
        took, chances = timed(partial(model.predict, image, threads=1))
        found = chances.data[0, 1] > 0.5  # which is what `segment` gives
        pooled.append((chances.data[0, 1][inside], found[inside], truth[inside]))
        seconds += took
    chances, found, truth = map(np.concatenate, zip(*pooled, strict=True))
    f = 2 * np.sum(found & truth) / (found.sum() + truth.sum())
    precision, recall, _ = precision_recall_curve(truth, chances)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
    return (roc_auc_score(truth, chances), f, best), seconds


def figures(values):
    return ", ".join(f"{value:.4f}" for value in values)


def beside_peer(python, name, fit, seconds):
    script = data_folder().parent / "peers" / "ilastik_recipe.py"
    peer = json.loads(subprocess.check_output([python, script, name]))
    features, forest, their_fit = (peer["seconds"][key] for key in ("features", "forest", "fit"))
    return (
        figures([peer["auc"], peer["f"], peer["best_f"]]),
        f"{their_fit:.2f} s ({their_fit / fit:.1f}×)",
        f"{features + forest:.1f} s ({(features + forest) / seconds:.0f}×)",
        f"{(features / ILASTIK_FILTER_GAIN + forest) / seconds:.0f}×",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has VIGRA")
    parser.add_argument("--only", metavar="TASK")
    parser.add_argument("--seed", type=int, default=0)
    python, only, seed = vars(parser.parse_args()).values()
    threadpool_limits(1)
    theirs = ("Peer's AUC, F, best F", "Peer's fit", "Peer's prediction", "With features ÷ 4.6")
    header("Task", "AUC, F, best F", "Training", "Prediction", *theirs * bool(python))
    for name, task in [*tasks().items(), ("DRIVE, all labels", tasks()["vessels"])]:
        if only not in (None, name):
            continue
        train = trainer(task, seed=seed) if name in tasks() else all_labels_trainer(seed=seed)
        (fit,), model = fastest(train, rounds=2), train()
        model.segment(read(task["train"][0]["image"]))  # loads the kernels
        scores, seconds = score(model, task["test"])
        peer = beside_peer(python, name, fit, seconds) if python and name in tasks() else ()
        row(name, figures(scores), f"{fit:.2f} s", f"{seconds:.2f} s", *peer)
