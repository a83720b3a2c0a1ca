"""How soon the real window answers a stroke and the rank slider. Needs a display."""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import Repeated, header, read, row, tasks
from scipy import ndimage

import sepviewer as sv
from sepviewer.gui.app.application import start_application

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
application = start_application()

import driving  # noqa: E402
from PySide6.QtCore import Qt, QTimer  # noqa: E402
from PySide6.QtTest import QTest  # noqa: E402

from sepviewer.data.strokes import Strokes  # noqa: E402
from sepviewer.gui.actions.open_images import new_document  # noqa: E402
from sepviewer.gui.app.process import freeze_libraries  # noqa: E402
from sepviewer.gui.app.window import MainWindow  # noqa: E402
from sepviewer.images.labels import as_strokes  # noqa: E402


class Stalls:
    """The longest that the event loop goes without running a 1 ms timer."""

    def __init__(self):
        self.last, self.longest = time.perf_counter(), 0.0
        self.timer = QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer, timeout=self.tick)
        self.timer.start()

    def tick(self):
        now = time.perf_counter()
        self.last, self.longest = now, max(self.longest, now - self.last)


def spread(seconds):
    return f"{1e3 * np.median(seconds):.0f} ms (at most {1e3 * max(seconds):.0f})"


def time_strokes(window, image, strokes):
    state, canvas = window.state, window.viewport.canvas
    state.add_document(new_document(image, strokes))
    driving.go_to(window, "Segment")
    waits, stalls = [], []
    for index in range(10):
        driving.paint(window, 0, (250 + 5 * index, 30), (252 + 5 * index, 60))
        old, start, watch = state.canvas.overlay, time.perf_counter(), Stalls()
        driving.wait_for(
            lambda old=old: state.canvas.overlay is not old and not state.segmentation.training
        )
        canvas.surface.repaint()
        waits.append(time.perf_counter() - start)
        driving.settle(window)
        watch.timer.stop()
        stalls.append(watch.longest)
    state.remove_document(state.document)
    return spread(waits), spread(stalls)


def time_objects(window):
    """A mask of 100,000 spots: the wait for each action, and the longest stall during it."""
    rng, state = np.random.default_rng(0), window.state
    mask = ndimage.gaussian_filter(rng.normal(size=(5000, 5000)), 2) > 0.2
    document = new_document(sv.Image.from_array(mask.astype(np.uint8), "YX", (0.5, 0.5)))
    document.is_mask = True
    state.add_document(document)
    table, wiggle = window.measure.results.objects, itertools.count(1)

    def teach():
        state.sorting.selected_class = 1 + (number := next(wiggle)) % 2
        state.sorting.example_toggled.emit(1000 * number)

    actions = {
        "Changing the smallest object": lambda: window.measure.smallest.setValue(
            next(wiggle) / 100
        ),
        "Sorting the table": lambda: table.horizontalHeader().sectionClicked.emit(1),
        "Scrolling it": lambda: table.verticalScrollBar().setValue(5000 * next(wiggle)),
        "Choosing a row": lambda: table.selectRow(3000 * next(wiggle)),
        "Clicking an example": teach,
    }
    for name, action in actions.items():
        driving.go_to(window, "Objects" if action is teach else "Measure")
        waits, stalls = [], []
        for _ in range(7):
            start, watch = time.perf_counter(), Stalls()
            action()
            driving.pause(0.002)
            driving.wait_for(lambda: window.jobs.idle)
            waits.append(time.perf_counter() - start)
            driving.settle(window)
            watch.timer.stop()
            stalls.append(watch.longest)
        row(
            f"{name}, of {len(state.measuring.measurement.objects):,}",
            spread(waits[2:]),
            spread(stalls[2:]),
        )
    state.remove_document(document)


def time_opening(window, folder, stack):
    waits = {}
    for depth in (20, 1950):
        path = Path(folder, f"{depth}.tif")
        sv.write_image(path, sv.Image.from_array(Repeated(stack, (depth, 1024, 1024)), "ZYX"))
        waits[path] = []
    for path in [*waits] * 5:
        start = time.perf_counter()
        window.open([path])
        driving.wait_for(lambda: window.state.canvas.view)
        window.viewport.canvas.surface.repaint()
        waits[path].append(time.perf_counter() - start)
        driving.settle(window)
        window.state.remove_document(window.state.document)
        driving.settle(window)
    for path, seconds in waits.items():
        row(f"{path.stat().st_size / 1e6:.0f} MB", spread(seconds))


def time_slider(window):
    page, reports = window.filters, []
    window.state.segmentation.configure(
        bank=sv.learn_bank([read(tasks()["vessels"]["train"][0]["image"])], steps=40)
    )
    driving.go_to(window, "Filters")
    page.analysis.reported.connect(lambda _, final: reports.append(time.perf_counter()))
    for name, slider in (("Rank, from 25 up", page.rank), ("Sparsity, from 0 up", page.sparsity)):
        first, last = [], []
        for _ in range(4):
            reports.clear()
            start = time.perf_counter()
            QTest.keyClick(
                slider.slider, Qt.Key.Key_PageUp if slider is page.sparsity else Qt.Key.Key_Up
            )
            driving.settle(window)
            first.append(reports[0] - start)
            last.append(reports[-1] - start)
        row(name, spread(first), spread(last))


if __name__ == "__main__":
    window = MainWindow()
    window.viewport.canvas.started.connect(freeze_libraries)
    window.show()
    header("Image", "Stroke to overlay", "Longest stall")
    for name, task in tasks().items():
        image = read(task["train"][0]["image"])
        strokes = as_strokes(read(task["train"][0]["strokes"]), image)
        row(name, *time_strokes(window, image, strokes))
    with tempfile.TemporaryDirectory() as folder:
        stack = np.asarray(image)[0, 0]
        large = sv.Image.from_array(Repeated(stack, (7740, 512, 512)), "ZYX", image.spacing)
        sv.write_image(path := Path(folder, "large.tif"), large)
        large = sv.read_image(path)
        row(
            "fibres repeated to 2 GB",
            *time_strokes(window, large, Strokes(large.label_shape, strokes.blocks)),
        )
        header("Stack", "From opening to its first slice")
        time_opening(window, folder, stack.astype(np.uint16))
    header("Slider, on 121×21×21", "First picture", "Settled")
    time_slider(window)
    header("Objects", "Settled", "Longest stall")
    time_objects(window)
    window.shut_down()
