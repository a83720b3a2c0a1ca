"""The dock widgets: a page of the window, under a choice of layer."""

from typing import Any

import napari
from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QSplitter, QVBoxLayout, QWidget

from sepviewer.gui.base.controls import Choice, form
from sepviewer.gui.base.theme import style_sheet, theme_for
from sepviewer.gui.base.workspace import Step
from sepviewer.gui.plugin.bridge import Bridge
from sepviewer.gui.steps.filters.page import FiltersPage
from sepviewer.gui.steps.segment.page import SegmentPage
from sepviewer.gui.widgets.page import Page
from sepviewer.gui.widgets.status import StatusBar

_ROOM_FOR_NUMBERS = "NumberSlider QSpinBox { min-width: 96px; max-width: 96px; padding: 1px 0; }"


class _Panel(QWidget):
    """The page's plots go in a dock of their own, under the canvas, while the page wants them."""

    def __init__(self, bridge: Bridge, page: Page) -> None:
        super().__init__(minimumWidth=330)
        self.bridge, self.page = bridge, page
        self.layer = Choice({}, bridge.choose, "The layer to segment, or layers as channels")
        status = StatusBar(bridge.jobs, compact=True)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 0)
        source = form({"Image": self.layer})
        source.setContentsMargins(8, 0, 12, 0)
        for widget in (source, page, status):
            layout.addWidget(widget, int(widget is page))
        self._plots = QSplitter(childrenCollapsible=False)
        self._plots.setMinimumHeight(230)
        for widget in filter(None, (page.panel, page.side)):
            self._plots.addWidget(widget)
        self._dock: Any = None
        page.panel_changed.connect(self._show_plots)
        bridge.sources_changed.connect(self._list_layers)
        bridge.state.announced.connect(status.announce)
        bridge.state.events.dark.connect(self._restyle)
        self._restyle()
        self._list_layers()

    def showEvent(self, event: QShowEvent) -> None:
        self._show_plots()

    def hideEvent(self, event: QHideEvent) -> None:
        self._show_plots()

    def _show_plots(self) -> None:
        wanted = self.page.panel_open and self.isVisible()
        if wanted and self._dock is None:
            window, name = self.bridge.viewer.window, f"{self.page.title}: plots"
            self._dock = window.add_dock_widget(self._plots, name=name, area="bottom")
            self._dock.destroyed.connect(lambda: setattr(self, "_dock", None))
            # napari's own docks are tall, and would push the plots off a small screen.
            window._qt_window.setCorner(
                Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea
            )
        if self._dock is not None:
            self._dock.setVisible(wanted)

    def _list_layers(self) -> None:
        self.layer.set_options(self.bridge.choices or {"Open an image layer": ()})
        self.layer.show_value(self.bridge.sources)

    def _restyle(self) -> None:
        for widget in (self, self._plots):
            widget.setStyleSheet(style_sheet(theme_for(self.bridge.state.dark)) + _ROOM_FOR_NUMBERS)


class _Holder(QWidget):
    """What napari docks. A page listens to its workspace for good, so it is made once, and lent."""

    step: Step

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.bridge = bridge = _bridge_of(napari_viewer)
        if earlier := bridge.holders.get(self.step):
            self.panel: _Panel = earlier.panel
        else:
            self.panel = _Panel(bridge, self._make_page())
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.panel)
        bridge.holders[self.step] = self
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def _make_page(self) -> Page:
        raise NotImplementedError


class SegmentPanel(_Holder):
    step = Step.SEGMENT

    def _make_page(self) -> Page:
        return SegmentPage(self.bridge.state, self.bridge.jobs, self.bridge.results)


class FiltersPanel(_Holder):
    step = Step.FILTERS

    def _make_page(self) -> Page:
        page = FiltersPage(self.bridge.state, self.bridge.jobs, alone=True)
        self.bridge.state.step = self.step
        return page


def _bridge_of(viewer: Any) -> Bridge:
    # A plugin is given a proxy, whose layers are proxies too, and no way to reach the Qt window.
    viewer = getattr(viewer, "__wrapped__", viewer)
    window = viewer.window._qt_window
    return window.findChild(Bridge) or Bridge(viewer, window)
