"""The controls for what the model looks at, each with its automatic value on show."""

from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QDoubleSpinBox, QMenu, QPushButton, QVBoxLayout, QWidget

from sepviewer.gui.base.controls import Choice, Fold, checkbox, form, label, show_text
from sepviewer.gui.base.workspace import Workspace
from sepviewer.info import describe_features

_FEATURES = {
    "Full (recommended)": "full",
    "One layer, not deep": "combined",
    "Without the bank": "invariants",
    "Separable responses": "separable",
    "Reconstructed responses": "reconstructed",
    "Dense responses": "dense",
    "Oriented flux": "oof",
}
_HEADS = {"Small network": "network", "Random forest": "forest", "Logistic (ℓ1)": "logistic"}


class FeatureForm(QWidget):
    def __init__(self, state: Workspace) -> None:
        super().__init__()
        self._state = state
        self.channels = QPushButton()
        self.channels.setToolTip("Automatic leaves out channels that do not help.")
        self.channels.setMenu(menu := QMenu(self.channels))
        self._menu = menu
        self.size_box = QDoubleSpinBox(minimum=0, maximum=1e6, decimals=1)
        self.size_box.setSpecialValueText("Automatic")
        self.size_box.setKeyboardTracking(False)
        self.size_box.setToolTip("How wide the structures are, from thin fibres to whole cells")
        self.size_box.valueChanged.connect(
            lambda size: state.segmentation.configure(structure_size=size or None)
        )

        def choose(name: str, value: object) -> None:
            state.segmentation.configure(**{name: value})

        self.choices = {
            name: Choice(options, partial(choose, name), tip)
            for name, options, tip in (
                ("dimensions", {"Automatic": None, "2D": 2, "3D": 3}, "2D goes slice by slice."),
                ("features", _FEATURES, "The last four are the thesis's pipelines."),
                ("head", _HEADS, "The forest and the regression are the thesis's."),
            )
        }
        self.switches = {
            name: checkbox(text, lambda on, n=name: state.segmentation.configure(**{n: on}), tip)  # type: ignore[misc]
            for name, text, tip in (
                (
                    "same_scale",
                    "Never rescale intensities",
                    "For when brightness itself is the signal. No image is then rescaled for "
                    "another bit depth, gain or bleaching.",
                ),
                (
                    "directional",
                    "Direction matters",
                    "For classes that differ by which way they run. Otherwise a structure is "
                    "found at any angle.",
                ),
            )
        }
        self._in_use = label(role="hint")
        rows: dict[str, QWidget] = {"Channels": self.channels, "Structure size": self.size_box}
        self.fold = Fold(
            "Advanced",
            form({**rows, "2D or 3D": self.choices["dimensions"]}),
            self._in_use,
            *self.switches.values(),
            form({"Features": self.choices["features"], "Classifier": self.choices["head"]}),
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.fold)
        for signal in (state.events.document, state.image_changed):
            signal.connect(self._list_channels)
        for signal in (state.segmentation.events.settings, state.segmentation.events.model):
            signal.connect(self._refresh)
        self._list_channels()

    def _list_channels(self) -> None:
        looks = self._state.document.displays if self._state.document else ()
        self._menu.clear()
        for channel, name in [(None, "Automatic"), *enumerate(look.name for look in looks)]:
            action: Any = self._menu.addAction(name.replace("&", "&&"))
            action.setCheckable(True)
            action.triggered.connect(lambda _, c=channel: self._toggle(c))
        self._refresh()

    def _toggle(self, channel: int | None) -> None:
        chosen = (
            set()
            if channel is None
            else set(self._state.segmentation.settings.channels or ()) ^ {channel}
        )
        self._state.segmentation.configure(channels=tuple(sorted(chosen)) or None)
        self._refresh()

    def _refresh(self) -> None:
        state, settings = self._state, self._state.segmentation.settings
        chosen = settings.channels or ()
        for channel, action in enumerate(self._menu.actions(), -1):
            action.setChecked(channel in chosen or (channel < 0 and not chosen))
        self.channels.setText(", ".join(str(channel + 1) for channel in chosen) or "Automatic")
        with QSignalBlocker(self.size_box):
            self.size_box.setSuffix(
                " µm" if state.document and state.document.image.spacing[2] else " px"
            )
            self.size_box.setValue(settings.structure_size or 0)
        for name, choice in self.choices.items():
            choice.show_value(getattr(settings, name))
        for name, switch in self.switches.items():
            switch.setChecked(getattr(settings, name))
        show_text(
            self._in_use,
            f"In use: {describe_features(state.segmentation.model.record)}."
            if state.segmentation.model
            else "",
        )
