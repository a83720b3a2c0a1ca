"""File choosers, questions and failures."""

from collections.abc import Callable, Mapping
from pathlib import Path

import platformdirs
from PySide6.QtCore import QSettings, Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from sepviewer.data.errors import SepviewerError
from sepviewer.io.images.registry import SUFFIXES


def log_path() -> Path:
    return platformdirs.user_log_path("sepviewer") / "sepviewer.log"


def preferences() -> QSettings:
    path = platformdirs.user_config_path("sepviewer") / "preferences.ini"
    return QSettings(str(path), QSettings.Format.IniFormat)


def file_kind(name: str, *suffixes: str) -> str:
    return f"{name} ({' '.join(f'*{suffix}' for suffix in suffixes)})"


IMAGES = file_kind("Images", *SUFFIXES)


def choose_images(parent: QWidget) -> list[Path]:
    kinds = f"{IMAGES};;All files (*)"
    names, _ = QFileDialog.getOpenFileNames(parent, "Open images", _folder(), kinds)
    return [_remembered(name) for name in names]


def choose_file(parent: QWidget, title: str, kind: str) -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, title, _folder(), f"{kind};;All files (*)")
    return _remembered(name) if name else None


def choose_folder(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title, _folder())
    return _remembered(name) if name else None


def choose_target(parent: QWidget, title: str, stem: str, kinds: dict[str, str]) -> Path | None:
    """Ask where to save. `kinds` names each suffix; the chosen one is added if none is typed."""
    suffixes = {file_kind(name, suffix): suffix for suffix, name in kinds.items()}
    proposal = str(Path(_folder(), stem + next(iter(kinds))))
    name, kind = QFileDialog.getSaveFileName(parent, title, proposal, ";;".join(suffixes))
    if not name:
        return None
    if name.lower().removesuffix("f").endswith(tuple(s.removesuffix("f") for s in kinds)):
        return _remembered(name)
    path = _remembered(name + suffixes.get(kind, next(iter(kinds))))
    # The chooser asked about the name as typed, not about this one.
    buttons = QMessageBox.StandardButton
    if path.exists() and _box(parent, f"Replace {path.name}?", buttons.Yes).exec() != buttons.Yes:
        return None
    return path


def confirm(parent: QWidget, question: str, action: Callable[[], object]) -> None:
    yes = QMessageBox.StandardButton.Yes
    box = _box(parent, question, yes)
    box.button(yes).clicked.connect(action)
    box.open()


def ask(parent: QWidget, question: str, choices: Mapping[str, Callable[[], object]]) -> None:
    """Offer three choices: the usual one, one that discards, and one that does nothing."""
    box = _box(parent, question, QMessageBox.StandardButton.Yes)
    box.setStandardButtons(QMessageBox.StandardButton.NoButton)
    kinds = QMessageBox.ButtonRole
    roles = kinds.AcceptRole, kinds.DestructiveRole, kinds.RejectRole
    for (text, action), role in zip(choices.items(), roles, strict=True):
        box.addButton(text, role).clicked.connect(lambda _, call=action: call())
    box.open()


def show_failure(parent: QWidget, error: BaseException) -> None:
    if isinstance(error, SepviewerError):
        text = str(error)
    elif isinstance(error, MemoryError):
        text = "There is not enough memory for this. Close other images or programs, and try again."
    else:
        text = f"Something went wrong: {error}\n\nYour work is kept. Details are in {log_path()}."
    if all(box.text() != text for box in parent.findChildren(QMessageBox) if box.isVisible()):
        _box(parent, text, QMessageBox.StandardButton.Ok).open()


def _box(parent: QWidget, text: str, accept: QMessageBox.StandardButton) -> QMessageBox:
    asks = accept != QMessageBox.StandardButton.Ok
    icon = QMessageBox.Icon.Question if asks else QMessageBox.Icon.Warning
    buttons = accept | QMessageBox.StandardButton.Cancel if asks else accept
    box = QMessageBox(icon, "sepviewer", text, buttons, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return box


def _folder() -> str:
    return str(preferences().value("folder", str(Path.home())))


def _remembered(name: str) -> Path:
    preferences().setValue("folder", str(Path(name).parent))
    return Path(name)
