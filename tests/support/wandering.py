"""A seeded random walk through the window. Run this file with ACTIONS [SEED] for one."""

import contextlib
import gc
import importlib
import logging
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from driving import click_row, drag, drag_slider, messages, own_folders, pause, settle, tick
from pictures import discs, sparse_strokes
from PySide6 import QtWidgets as widgets
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QWheelEvent
from PySide6.QtTest import QTest

import sepviewer as sv
from sepviewer.gui.actions.open_images import new_document
from sepviewer.gui.base.document import Refinement
from sepviewer.gui.base.workspace import Step
from sepviewer.images.labels import as_strokes
from sepviewer.refining.refine import iter_checkpoints

_LEFT, _RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
_ALL, _BETWEEN_SAVES = ("strokes", "corrections", "models"), 100
_BY_JOB = {"open project": _ALL, "save project": _ALL, "import": ["strokes"], "refine": ["models"]}


def _may_change(action, step):
    """The kinds of work that an action is meant to remove or paint over."""
    if action in ("painted image", "New project", "answer Discard"):
        return _ALL
    if action == "answer &Yes":  # to closing an image, or to removing a class
        return "strokes", "corrections"
    on_show = {Step.MEASURE: ["corrections"], Step.OBJECTS: []}.get(step, ["strokes"])
    if action in ("Undo", "Redo"):
        return on_show
    edits = ("drag", "Delete", "Clear corrections", "Whole image")
    return on_show if action in edits and step in (Step.SEGMENT, Step.MEASURE) else ()


class Walk:
    """It never waits for a job, and answers each file chooser with any file, fitting or not."""

    def __init__(self, window, folder, seed):
        self.window, self.folder, self.rng = window, folder, np.random.default_rng(seed)
        self.done, self.failures, self.with_jobs, self.longest = Counter(), [], 0, (0.0, "")
        self.with_model, self.checked, self._refined = 0, Counter(), {}
        flat, stack = discs((90, 120)), discs((10, 50, 61), count=6, radius=5)
        movie = np.stack([[discs((45, 57), seed, 5)[0]] * 2 for seed in range(3)])
        for name, image in {
            "flat": flat[0],
            "strokes": sparse_strokes(flat[1]),
            "mask": flat[1].astype(np.uint8),
            "stack": sv.Image.from_array(stack[0], "ZYX", (1, 0.4, 0.4)),
            "movie": sv.Image.from_array(movie.astype(np.uint16), "TCYX", (0.5, 0.5)),
        }.items():
            sv.write_image(folder / f"{name}.tif", image)
        self.painted = [
            (sv.read_image(folder / f"{name}.tif"), sparse_strokes(truth))
            for name, truth in (("flat", flat[1]), ("stack", stack[1]))
        ]
        sv.write_bank(folder / "bank.npz", sv.generate_bank("gabor", 9))
        (folder / "notes.tif").write_text("not an image")
        (folder / "out").mkdir()

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def run(self, count):
        with self._watching():
            for _ in range(count):
                self.with_model += bool(self.window.state.segmentation.model)
                self.with_jobs += not self.window.jobs.idle
                before, step = self._work(), self.window.state.step
                by_jobs = self._brought_by_jobs()
                start, name = time.perf_counter(), self._act()
                self.longest = max(self.longest, (time.perf_counter() - start, name))
                self.done[name] += 1
                self._check_kept(before, {*_may_change(name, step), *by_jobs}, name)
                before, jobs = self._work(), sorted(self.window.jobs._running)
                by_jobs = self._brought_by_jobs()
                pause(self.pick((0, 0, 0.005, 0.03, 0.15)))
                self._check_kept(before, by_jobs, f"the jobs {jobs}")
                if sum(self.done.values()) % _BETWEEN_SAVES == 0:
                    self._check_reopening()
            self._come_to_rest()

    def _brought_by_jobs(self):
        """What an earlier action asked for may arrive whenever events run, as in a drag."""
        return {kind for key in self.window.jobs._running for kind in _BY_JOB.get(key, ())}

    def _come_to_rest(self):
        while jobs := self.window.jobs.labelled:
            self.window.jobs.stop(jobs[0])
        settle(self.window)
        messages(self.window)

    def _work(self):
        """Each kind of work, as values that are equal for as long as it is kept."""
        state, work = self.window.state, {"strokes": set(), "corrections": set(), "models": set()}

        def paint(strokes):  # whether its pages are slices or time points
            cells = {} if strokes is None else strokes.blocks
            return {(sum(at[:2]), *at[2:], cell.tobytes()) for at, cell in cells.items()}

        for document in state.documents:
            name, (painted, deleted, region) = (
                document.image.name,
                vars(document.corrections).values(),
            )
            places = {(sum(at[:2]), *at[2:]) for at in deleted}
            work["strokes"] |= {(name, cell) for cell in paint(document.strokes)}
            work["corrections"] |= {(name, part) for part in {*paint(painted), *places, *region}}
        if state.segmentation.refinement:
            work["models"].add(state.segmentation.refinement.model.record.cnn.readout.tobytes())
        return work

    def _check_kept(self, before, allowed, cause):
        for kind, now in self._work().items():
            self.checked[kind] += bool(before[kind]) and kind not in allowed
            if kind not in allowed and before[kind] - now:
                self.failures.append(f"{cause} lost {kind}")

    def _check_reopening(self):
        window, path = self.window, self.folder / "checked.svproject"
        self._come_to_rest()
        before = self._work()
        if any(before.values()) and not window.projects.unsaved and not window.projects.path:
            given = (document.sample_strokes for document in window.state.documents)
            if all(strokes is None for strokes in given):
                self.failures.append("closing would not ask about unsaved work")
        with mock.patch.object(widgets.QFileDialog, "getSaveFileName", lambda *_: (str(path), "")):
            window.projects.save(ask=True)
        settle(window)
        model = window.state.segmentation.model
        window.projects.open(path)
        settle(window)
        self._check_kept(before, (), "saving and reopening")
        self.checked["reopenings"] += 1
        if model and not (
            window.state.segmentation.model
            and window.state.segmentation.model.refined == model.refined
        ):
            self.failures.append("saving and reopening lost the model in use")

    def megabytes_when_empty(self):
        self.window.state.start_afresh()
        settle(self.window)
        widgets.QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
        pause(4)  # a window at rest gives freed memory back
        return psutil.Process().memory_info().rss / 1e6

    def _act(self):
        window, roll = self.window, self.rng.random()
        if boxes := [box for box in window.findChildren(widgets.QDialog) if box.isVisible()]:
            buttons = boxes[-1].findChildren(widgets.QPushButton)
            chosen = self.pick(buttons) if buttons else None
            name = f"answer {chosen.text() if chosen else ''}"
            chosen.click() if chosen else boxes[-1].close()
            return name
        if (
            not (window.state.segmentation.model or window.state.segmentation.training)
            and self.rng.random() < 0.12
        ):
            self._start_with_work(*self.pick(self.painted))  # or it would seldom get past painting
            return "painted image"
        if roll < 0.09:
            click_row(window.steps, self.pick((2, 3, 4, *range(window.steps.count()))))
            return "step"
        if roll < 0.11 or (roll < 0.4 and not window.state.document):
            window.open([self.folder / f"{self.pick(('flat', 'stack', 'movie'))}.tif"])
            return "open"
        if roll < 0.2:
            actions = window.menus.actions
            name = self.pick([n for n, a in actions.items() if a.isEnabled() and n != "Quit"])
            actions[name].trigger()
            return name
        if roll < 0.45 and window.state.canvas.view:
            return self._use_canvas(window.viewport.canvas.surface)
        kinds = (
            *(widgets.QAbstractButton, widgets.QComboBox, widgets.QSlider, widgets.QTabBar),
            *(widgets.QAbstractSpinBox, widgets.QLineEdit, widgets.QAbstractItemView),
            widgets.QGraphicsView,
        )
        usable = (w for w in window.findChildren(widgets.QWidget) if isinstance(w, kinds))
        widget = self.pick([w for w in usable if w.isVisible() and w.isEnabled()])
        name = widget.text() if isinstance(widget, widgets.QPushButton) else type(widget).__name__
        self._use(widget)
        return name

    def _start_with_work(self, image, strokes):
        state, strokes = self.window.state, as_strokes(strokes, image)
        if image not in self._refined:
            rounds = iter_checkpoints(sv.train([image], [strokes]), [image], [strokes], 60, steps=1)
            self._refined[image] = next(rounds).latest
        state.start_afresh()
        state.add_document(new_document(image, strokes))
        state.measuring.correct(deleted=((0, 0, 5, 5),))
        state.segmentation.refinement = Refinement(
            self._refined[image], state.segmentation.training_key, self.rng.random() < 0.3
        )

    def _points(self, widget, count):
        size = widget.width(), widget.height()
        return [
            QPoint(*place)
            for place in self.rng.integers(1 + np.array(size), size=(count, 2)).tolist()
        ]

    def _use_canvas(self, surface):
        if self.rng.random() < 0.15:
            at, turn = QPointF(*self._points(surface, 1)), QPoint(0, self.pick((-120, 120)))
            keys = self.pick((Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ControlModifier))
            nothing = Qt.MouseButton.NoButton, keys, Qt.ScrollPhase.NoScrollPhase, False
            widgets.QApplication.sendEvent(surface, QWheelEvent(at, at, QPoint(), turn, *nothing))
            return "wheel"
        if self.window.state.step is Step.SEGMENT:
            QTest.keyClick(self.window, self.pick("12"))
        drag(
            surface,
            self._points(surface, self.pick((1, 2, 4))),
            self.pick((_LEFT,) * 6 + (_RIGHT,)),
        )
        QTest.mouseMove(surface, *self._points(surface, 1))
        return "drag"

    def _use(self, widget):
        if isinstance(widget, widgets.QPushButton) and widget.menu():
            if actions := widget.menu().actions():
                self.pick(actions).trigger()
        elif isinstance(widget, widgets.QCheckBox):
            tick(widget)
        elif isinstance(widget, widgets.QComboBox):
            QTest.keyClick(widget, self.pick((Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_Home)))
        elif type(widget) is widgets.QSlider and widget.maximum() > widget.minimum():
            drag_slider(widget, self.rng.random())
        elif isinstance(widget, widgets.QAbstractSpinBox | widgets.QLineEdit):
            widget.selectAll()
            QTest.keyClicks(widget, self.pick(("0", "1", "3", "12", "0.4", "99999", "-2", "x")))
            QTest.keyClick(widget, Qt.Key.Key_Return)
        elif isinstance(widget, widgets.QAbstractScrollArea):
            drag(widget.viewport(), self._points(widget.viewport(), 1))
        else:
            drag(
                widget,
                [widget.rect().center()]
                if isinstance(widget, widgets.QAbstractButton)
                else self._points(widget, 2),
            )

    def _existing(self, kinds):
        files = sorted(path for path in self.folder.iterdir() if path.is_file())
        fitting = [path for path in files if f"*{path.suffix}" in kinds]
        return str(self.pick(fitting if fitting and self.rng.random() < 0.85 else files))

    @contextlib.contextmanager
    def _watching(self):
        def target(parent, title, proposal, kinds):
            return str(self.folder / f"saved{self.pick('12')}{Path(proposal).suffix}"), ""

        choosers = {
            "getOpenFileName": lambda *given: (self._existing(given[-1]), ""),
            "getOpenFileNames": lambda *given: ([self._existing(given[-1])], ""),
            "getSaveFileName": target,
            "getExistingDirectory": lambda *_: str(self.folder / self.pick(("out", "."))),
        }
        handler = logging.Handler(logging.ERROR)
        handler.emit = lambda record: self.failures.append(handler.format(record))
        log = logging.getLogger("sepviewer")
        log.addHandler(handler)
        with (
            mock.patch.multiple(widgets.QFileDialog, **choosers),
            mock.patch.object(widgets.QColorDialog, "getColor", lambda *_: QColor("teal")),
            mock.patch.object(widgets.QMessageBox, "about", lambda *_: None),
            mock.patch.object(sys, "excepthook", lambda *error: log.error("", exc_info=error)),
        ):
            yield
        log.removeHandler(handler)


if __name__ == "__main__":
    from sepviewer.gui.app.application import start_application
    from sepviewer.gui.app.window import MainWindow

    total, seed = map(int, [*sys.argv[1:], 0][:2])
    # Loaded when a feature first needs them, their 300 MB would look like growth.
    for library in ("torch", "sklearn.ensemble"):
        importlib.import_module(library)
    with tempfile.TemporaryDirectory() as home, own_folders(Path(home)):
        application, folder = start_application(), Path(home, "files")
        folder.mkdir()
        window = MainWindow()
        window.show()
        walk = Walk(window, folder, seed)
        for part in range(1, 11):
            walk.run(total // 10)
            print(f"{part * total // 10} actions: {walk.megabytes_when_empty():.0f} MB", flush=True)
        window.shut_down()
    print(
        f"{walk.with_jobs} met a running job, and {walk.with_model} a model.",
        "The longest, {1}, took {0:.2f} s.".format(*walk.longest),
    )
    print("Work was checked to be kept:", dict(walk.checked))
    print(*dict.fromkeys(walk.failures), f"{len(walk.failures)} failures", sep="\n\n")
    sys.exit(bool(walk.failures))
