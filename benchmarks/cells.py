"""Accuracy and speed on the tasks of cells/tasks.json, beside Convpaint, on one thread each."""

import argparse
import json
import subprocess

from common import cell_tasks, data_folder, fastest, header, read, row
from tasks import score, trainer
from threadpoolctl import threadpool_limits

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has napari-convpaint")
    python, script = parser.parse_args().peer, data_folder().parent / "peers" / "cell_peers.py"
    threadpool_limits(1)
    theirs, totals = ("Convpaint's F", "Its s", "Ratio") * bool(python), [0.0, 0.0]
    header("Task", "F", "Best F", "Training, s", "Segmenting, s", *theirs)
    for name, task in cell_tasks().items():
        (fit,), model = fastest(train := trainer(task), rounds=1), train()
        model.predict(read(task["train"][0]["image"]))  # loads the kernels
        (_, f, best), seconds = score(model, task["test"])
        cells = [f"{f:.3f}", f"{best:.3f}", f"{fit:.1f}", f"{seconds:.2f}"]
        if python:
            lines = subprocess.check_output([python, script, "convpaint", name]).splitlines()
            peer = json.loads(lines[-1])
            totals = [totals[0] + seconds, totals[1] + peer["seconds"]]
            cells += [f"{peer['f']:.3f}", peer["seconds"], f"{peer['seconds'] / seconds:.1f}"]
        row(name, *cells)
    if python:
        row(
            "All",
            "",
            "",
            "",
            f"{totals[0]:.2f}",
            "",
            f"{totals[1]:.1f}",
            f"{totals[1] / totals[0]:.1f}",
        )
