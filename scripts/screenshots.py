"""Take the docs' pictures by doing the tutorial in the real window. Needs a display of 1366×768."""

import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import sepviewer as sv
from sepviewer.gui.app.application import start_application

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests" / "support"))
application = start_application()

import driving  # noqa: E402
import napari.qt  # noqa: E402
from driving import choose, click, go_to, settle, type_into  # noqa: E402
from PIL import Image  # noqa: E402
from PySide6.QtWidgets import QFileDialog  # noqa: E402

from sepviewer.gui.app.window import MainWindow  # noqa: E402


def shoot(window, name):
    driving.photograph(window, path := ROOT / "docs" / "images" / f"{name}.png")
    Image.open(path).convert("RGB").save(path, optimize=True)


def answering(name):
    answers = {"getExistingDirectory": lambda *_: name, "getSaveFileName": lambda *_: (name, "")}
    return mock.patch.multiple(QFileDialog, **answers)


def tutorial(window):
    def look(name):
        settle(window)
        shoot(window, name)

    state, mode = window.state, window.viewport.mode
    look("welcome")
    click(window.welcome.neuron)
    look("painting")
    choose(mode, "3D")
    look("segment")
    go_to(window, "Images")
    choose(mode, "Maximum projection")
    look("images")
    go_to(window, "Objects")
    sizes = state.measuring.measurement.objects.volume_um3.sort_values().index
    for kind, rows in enumerate((sizes[-1:], sizes[-12:-9])):
        driving.click_row(window.objects.classes.list, kind)
        for row in rows:
            point = driving.screen_point(window, *state.measuring.measurement.place_of(row)[2:])
            driving.drag(window.viewport.canvas.surface, [point])
            settle(window)
    look("objects")
    go_to(window, "Measure")
    type_into(window.measure.smallest, 30)
    for tabs in (window.measure.results.tables, window.measure.results.plots):
        tabs.setCurrentIndex(1)
    look("measure")
    go_to(window, "Denoise")
    choose(mode, "Slices")
    look("denoise")

    go_to(window, "Batch")
    Path("day1").mkdir()
    for name in ("control", "treated"):
        sv.write_image(f"day1/{name}.tif", state.document.image)
    with answering("neuron.svproject"):
        window.menus.actions["Save the project"].trigger()
    for control, folder in ((window.batch.add_folder, "day1"), (window.batch.output, "results")):
        with answering(folder):
            click(control)
    choose(window.batch.measure, "Into an Excel workbook")
    click(window.batch.run)
    look("batch")

    window.menus.actions["New project"].trigger()
    click(window.welcome.retina)
    settle(window)
    go_to(window, "Filters")
    driving.click_in(window.filters.views.galleries["Original"], 10, 10)
    look("filters")


def plugin():
    napari.qt.get_qapp()
    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1366, 768)
    viewer.open_sample("sepviewer", "neuron")
    settle(viewer.window.add_plugin_dock_widget("sepviewer", "Segment")[1].bridge)
    shoot(viewer.window._qt_window, "napari")
    viewer.close()


if __name__ == "__main__":
    plugin()
    with tempfile.TemporaryDirectory() as home, driving.own_folders(Path(home)):
        os.chdir(home)
        window = MainWindow()
        window.resize(1366, 768)
        window.show()
        tutorial(window)
        window.shut_down()
        os.chdir(ROOT)
