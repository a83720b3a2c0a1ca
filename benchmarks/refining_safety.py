"""Whether refining from strokes ever makes a model worse: every task, briefly, without bfloat16.

Arguments choose among the tasks. With --quick, nothing is refined.
"""

import sys

from common import cell_tasks, header, read, row, tasks
from tasks import score, trainer

import sepviewer as sv
from sepviewer.refining.core import trainer as tuning

SECONDS = () if "--quick" in sys.argv else (10, 30, 60)

if __name__ == "__main__":
    tuning._has_bfloat16 = lambda device: False
    wanted = set(sys.argv[1:]) - {"--quick"}
    header("Task", "F, quick", *(f"After {seconds} s" for seconds in SECONDS))
    for name, task in (tasks() | cell_tasks()).items():
        if wanted and name not in wanted:
            continue
        quick, cells = trainer(task)(), []
        labelled = [[read(item[role]) for item in task["train"]] for role in ("image", "strokes")]
        for seconds in SECONDS:
            model = sv.refine(quick, *labelled, seconds=seconds)
            cells.append("kept" if model is quick else f"{score(model, task['test'])[0][1]:.3f}")
        row(name, f"{score(quick, task['test'])[0][1]:.3f}", *cells)
