"""What the bank adds to segmentation, how the thesis's pipelines do, and how a model travels."""

import numpy as np
from common import header, read, row, structure, tasks
from scenes import SCENES
from tasks import trainer

import sepviewer as sv
from sepviewer.kernels.synthetic import paint_strokes

VARIANTS = {
    "Default": {},
    "No bank": {"features": "invariants"},
    "One layer, not deep": {"features": "combined"},
    "Separable responses alone": {"features": "separable"},
    "Separable responses, logistic": {"features": "separable", "head": "logistic"},
    "Oriented flux, logistic": {"features": "oof", "head": "logistic"},
}


def on_task(task, settings):
    model = trainer(task, **settings)()
    images, masks, fields = (
        [read(item[key]) if key in item else None for item in task["test"]]
        for key in ("image", "truth", "mask")
    )
    return sv.evaluate(model, images, masks, fields)


def on_scene(make, settings):
    rng = np.random.default_rng(7)
    (pixels, classes), *unseen = (make(rng) for _ in range(4))
    model = sv.train([pixels], paint_strokes(classes[None], [0], 14, rng)[0], **settings)
    return sv.evaluate(model, *zip(*unseen, strict=True))


def on_noisy_stack():
    images, truth = (
        [read("diadem/OP_1.tif"), read("diadem/OP_3.tif")],
        structure("diadem/OP_3_truth.tif"),
    )
    planes = np.argsort(truth.sum(axis=(1, 2)))[[-1, -8]]
    strokes = [
        read("diadem/OP_1_strokes.tif"),
        paint_strokes(truth + 1, planes, 5, np.random.default_rng(0)),
    ]
    header("Strokes", "F on OP_3", "Volume marked, over the true volume")
    for name, count in (("OP_1's", 1), ("OP_1's, and 20 on OP_3", 2)):
        model = sv.train(images[:count], strokes[:count])
        marked = np.sum(model.segment(images[1]).data == 2) / truth.sum()
        row(name, f"{sv.evaluate(model, images[1:], [truth]).f:.3f}", f"{marked:.2f}")


if __name__ == "__main__":
    header("AUC, best F", *tasks(), *SCENES)
    for name, settings in VARIANTS.items():
        results = [on_task(task, settings) for task in tasks().values()]
        results += [on_scene(make, settings) for make in SCENES.values()]
        row(name, *(f"{quality.auc:.3f}, {quality.best_f:.3f}" for quality in results))
    on_noisy_stack()
