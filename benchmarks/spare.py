"""Scores on images that no test uses, with strokes of our own too: where settings are chosen.

The cell tasks are scored on their spare images, the vessels on six other training retinas, and the
membranes on the training stack. Arguments choose among the banks.
"""

import sys

import numpy as np
from common import cell_tasks, data_folder, header, read, row, tasks
from tasks import score

import sepviewer as sv

sys.path.insert(0, str(data_folder().parent / "peers"))
from cell_tasks import object_strokes

BANKS = {
    "default": {},
    "none": {"features": "invariants"},
    "one-layer": {"features": "combined"},
    **{f"rank-{rank}": {"rank": rank} for rank in (8, 4, 1)},
}


def redrawn(item, rng):
    """New strokes, on the slices that the task's own are on."""
    given, objects = (np.asarray(read(item[role]))[0, 0] for role in ("strokes", "truth"))
    strokes = np.zeros_like(given)
    for z in np.flatnonzero(given.any(axis=(1, 2))):
        strokes[z] = object_strokes(objects[z], rng, 12 if len(given) == 1 else 4)
    return strokes


def cases():
    """Yield each task's name, training images, sets of strokes, and items to score."""
    retinas = [
        {
            "image": f"drive/training/images/{n}_training.tif",
            "truth": f"drive/training/1st_manual/{n}_manual1.gif",
            "mask": f"drive/training/mask/{n}_training_mask.gif",
        }
        for n in (24, 26, 28, 30, 33, 37)
    ]
    lines = {
        "vessels": retinas,
        "membranes": [{"image": "isbi/train.tif", "truth": "isbi/train_truth.tif"}],
    }
    for name, task in (cell_tasks() | tasks()).items():
        if name in ("crowded-gaps", "fibres"):
            continue
        images, given = (
            [read(item[role]) for item in task["train"]] for role in ("image", "strokes")
        )
        if name in lines:
            yield name, images, [given], lines[name]
        else:
            rng = np.random.default_rng(1)
            yield (
                name,
                images,
                [given, [redrawn(item, rng) for item in task["train"]]],
                task["spare"],
            )


if __name__ == "__main__":
    listed = list(cases())
    header("F, best F", *(case[0] for case in listed), "Mean", "Segmenting, s")
    for bank in sys.argv[1:] or BANKS:
        figures, seconds = [], 0
        for _, images, paintings, items in listed:
            settings = BANKS[bank]
            results = [score(sv.train(images, own, **settings), items) for own in paintings]
            figures.append(np.mean([scores[1:] for scores, _ in results], axis=0))
            seconds += np.mean([took for _, took in results])
        cells = (f"{f:.3f}, {best:.3f}" for f, best in [*figures, np.mean(figures, axis=0)])
        row(bank, *cells, f"{seconds:.1f}")
