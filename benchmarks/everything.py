"""Time every feature through the API, the command line and the window. It needs a display.

The inputs are awkward on purpose, and no default was chosen on them. Run it twice after a change
to the code, since the first run compiles. `--no-start-up` leaves out the first table.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from common import fastest, header, row, timed
from scipy import ndimage

import sepviewer as sv
from sepviewer.gui.app.application import start_application
from sepviewer.kernels.synthetic import paint_strokes

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
application = start_application()

import driving  # noqa: E402
from PySide6.QtWidgets import QFileDialog  # noqa: E402

from sepviewer.gui.app.window import MainWindow  # noqa: E402

# T, C, Z, Y, X, and the number of classes
INPUTS = {
    "Small: 203×317, 4 channels, 8 classes": ((1, 4, 1, 203, 317), 8),
    "Large: 2311×3007, 4 channels, 8 classes": ((1, 4, 1, 2311, 3007), 8),
    "Movie: 150 time points of 187×251": ((150, 1, 1, 187, 251), 2),
    "Thin stack: 3×1201×1433, 2 channels, 3 classes": ((1, 2, 3, 1201, 1433), 3),
    "Stack: 47×509×611": ((1, 1, 47, 509, 611), 2),
}
LEARNING_STEPS, REFINING_SECONDS = 10, 10
FEATURES = (
    *("Open", "Learn", "Separate", "Train", "Stroke", "Segment", "Export", "Evaluate"),
    *("Measure", "Sort", "Preview", "Denoise", "Save", "Reopen", "Refine"),
)


def make_files(shape, classes):
    """Blobs whose classes differ in their channels, with photon noise, as uint16."""
    (frames, channels, *volume), rng = shape, np.random.default_rng(5)
    colours = np.vstack([np.zeros(channels), rng.uniform(8, 60, (classes - 1, channels))])
    pixels, strokes = np.empty(shape, np.uint16), np.zeros((frames, *volume), np.uint8)
    for frame in range(frames):
        field = ndimage.gaussian_filter(rng.normal(size=volume), (2, 5, 5), mode="wrap")
        blobs, count = ndimage.label(field > np.quantile(field, 0.88))
        truth = np.append(0, 1 + np.arange(count) % (classes - 1))[blobs]
        glow = ndimage.gaussian_filter(np.moveaxis(colours[truth], -1, 0), (0, 0.4, 1, 1))
        pixels[frame] = 200 + 7 * rng.poisson(6 + glow)
        if frame == 0:
            corner = np.s_[:, :400, :400]
            strokes[0][corner] = paint_strokes(truth[corner] + 1, [volume[0] // 2], 8, rng)
    sv.write_image("a.tif", sv.Image(pixels, (0.7, 0.27, 0.27)))
    sv.write_image("strokes.tif", sv.Image(strokes[:, None]))


def by_api(refines):
    times = {}

    def step(name, work):
        times[name], result = timed(work)
        return result

    image, strokes = step("Open", lambda: sv.read_image("a.tif")), sv.read_image("strokes.tif")
    bank = step("Learn", lambda: sv.learn_bank([image], steps=LEARNING_STEPS))
    step("Separate", lambda: sv.separate(bank, sparsity=0.3))
    model = step("Train", lambda: sv.train([image], [strokes]))
    mask = step("Segment", lambda: model.segment(image))
    step("Export", lambda: model.predict(image, "chances.tif"))
    step("Evaluate", lambda: sv.evaluate(model, [image], [mask]))
    step("Measure", lambda: sv.measure(mask, image).save("api.xlsx"))
    step("Denoise", lambda: sv.denoise(image, out="clean.tif"))
    if refines:
        step("Refine", lambda: sv.refine(model, [image], [strokes], seconds=REFINING_SECONDS))
    return times


def by_window(window, refines):
    times, state = {}, window.state

    def step(name, action, path=None):
        answers = {"getOpenFileNames": ([path], ""), "getExistingDirectory": path}
        answers |= dict.fromkeys(("getOpenFileName", "getSaveFileName"), (path, ""))
        with mock.patch.multiple(QFileDialog, **{k: lambda *_, a=a: a for k, a in answers.items()}):
            start = time.perf_counter()
            action()
            driving.settle(window)
        times[name] = time.perf_counter() - start
        assert not driving.messages(window)

    def press(widget):
        return partial(driving.click, widget)

    def go(title):
        return partial(driving.click_step, window, title)

    menu = {text: action.trigger for text, action in window.menus.actions.items()}
    step("Open", menu["Open images…"], "a.tif")
    driving.go_to(window, "Filters")
    window.filters.learning.steps.setValue(LEARNING_STEPS)
    step("Learn", press(window.filters.learning.button))
    step("Separate", partial(driving.type_into, window.filters.sparsity.box, 30))
    driving.pick(window.filters.load, "Built-in")
    driving.go_to(window, "Segment")
    step("Train", menu["Import strokes…"], "strokes.tif")
    step("Stroke", partial(driving.paint, window, 0, (5, 5), (5, 30)))
    step("Segment", press(window.segment.segment))
    step("Export", menu["Export probabilities…"], "window.tif")
    step("Evaluate", press(window.segment.check))
    driving.click(window.segment.check)
    step("Measure", go("Measure"))
    driving.go_to(window, "Objects")

    def teach():
        for kind in (1, 2):
            state.sorting.selected_class = kind
            state.sorting.example_toggled.emit(kind)

    step("Sort", teach)
    step("Preview", go("Denoise"))
    step("Denoise", press(window.denoise.export), "window_clean.tif")
    step("Save", menu["Save the project"], "a.svproject")
    step("Reopen", partial(window.open, [Path("a.svproject")]))
    if refines:
        driving.click(window.segment.refine)
        window.segment.refining.time.show_value(REFINING_SECONDS)
        step("Refine", press(window.segment.refining.start))
        driving.click(window.segment.refine)
    state.start_afresh()
    driving.settle(window)
    return times


def by_command(refines):
    lines = {
        "Open": "info a.tif",
        "Learn": f"learn a.tif -o bank.npz --steps {LEARNING_STEPS}",
        "Separate": "separate bank.npz --sparsity 0.3",
        "Train": "train a.tif --labels strokes.tif -o a.svmodel",
        "Segment": "predict a.svmodel a.tif -o out",
        "Export": "predict a.svmodel a.tif -o out --probabilities",
        "Evaluate": "evaluate a.svmodel a.tif --masks out/a.tif",
        "Measure": "measure out/a.tif --images a.tif -o a.xlsx",
        "Sort": "measure out/a.tif --images a.tif --sorter a.svproject -o sorted.xlsx",
        "Denoise": "denoise a.tif -o clean",
        "Refine": f"refine a.svmodel a.tif --labels strokes.tif -o b --seconds {REFINING_SECONDS}",
    }
    return {
        name: timed(partial(python, "-m", "sepviewer", *line.split()))[0]
        for name, line in lines.items()
        if refines or name != "Refine"
    }


def python(*words):
    return subprocess.run([sys.executable, *words], check=True, stdout=subprocess.PIPE).stdout


# Each program ends once it has painted its window; ours waits for a condition first.
OURS = """
import os, sys
from PySide6.QtCore import QTimer
from sepviewer.gui.app.application import run_window, start_application
application = start_application()
def poll():
    for window in application.topLevelWidgets():
        if hasattr(window, "state") and {ready}:
            window.repaint()
            os._exit(0)
timer = QTimer(interval=5, timeout=poll)
timer.start()
run_window([__import__("pathlib").Path(name) for name in sys.argv[1:]])
"""
NAPARI = """
import os, sys, napari, napari.qt
viewer = napari.Viewer()
for name in sys.argv[1:]:
    viewer.open(name)
napari.qt.get_qapp().processEvents()
os._exit(0)
"""


def start_up():
    sv.write_image("b.tif", np.random.default_rng(0).integers(4000, size=(509, 611), dtype="u2"))
    header("Start-up", "s", "Bare napari, s", "Ratio")
    for name, ready, files in (
        ("To the window", "True", []),
        ("To the canvas behind it", "window.viewport.canvas.viewer", []),
        ("To an image in it", "window.state.canvas.view", ["b.tif"]),
    ):
        programs = OURS.format(ready=ready), NAPARI
        ours, theirs = fastest(*(partial(python, "-c", code, *files) for code in programs))
        row(name, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}")
    row("`--help`", f"{fastest(partial(python, '-m', 'sepviewer', '--help'))[0]:.2f}", "", "")
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR="cache"):
        segmenting = "from sepviewer.precompile import *; warm_segmenting(Progress())"
        row(
            "First run: compiling to segment",
            f"{timed(partial(python, '-c', segmenting))[0]:.0f}",
            "",
            "",
        )
        rest = json.loads(python("-m", "sepviewer", "prepare", "--json"))["seconds"]
        row("First run: compiling the rest", f"{rest:.0f}", "", "")


def report(results):
    def cell(feature, ways):
        return " / ".join(f"{times[feature]:.2f}" if feature in times else "–" for times in ways)

    header("s: API / window / command", *results)
    for feature in FEATURES:
        row(feature, *(cell(feature, ways) for ways in results.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, driving.own_folders(Path(scratch)):
        os.chdir(scratch)
        if "--no-start-up" not in sys.argv:
            start_up()
        window = MainWindow()
        window.show()
        results = {}
        # The first is done twice, since the first time loads libraries and kernels.
        for index, (title, case) in enumerate([next(iter(INPUTS.items())), *INPUTS.items()]):
            (folder := Path(scratch, str(index))).mkdir()
            os.chdir(folder)
            make_files(*case)
            refines = index == 1  # it goes by the clock, so one input shows its overhead
            ways = by_api, partial(by_window, window), by_command
            results[title] = [run(refines) for run in ways[: 3 if index else 2]]
        report(results)
        window.shut_down()
        os.chdir(Path(__file__).parent)
