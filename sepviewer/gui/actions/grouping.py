"""Showing which files are taken as the channels of one image, before they are."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QPlainTextEdit, QVBoxLayout, QWidget

from sepviewer.data.errors import SepviewerError
from sepviewer.gui.base.controls import button, form, label, row
from sepviewer.images.channel_groups import AUTO, SEPARATE, describe_groups, group_files
from sepviewer.io.images.channel_files import Groups

_MOST_LISTED = 200


class GroupingDialog(QDialog):
    """`usual` is what `AUTO` gives. `chosen` is called with a choice for `group_files`."""

    def __init__(
        self,
        parent: QWidget | None,
        paths: Sequence[Path],
        usual: Groups,
        chosen: Callable[[str], object],
        choice: str = AUTO,
    ) -> None:
        super().__init__(parent)
        self._paths, self._usual, self._chosen = paths, usual, chosen
        self.setWindowTitle("One file for each channel")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.listing = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.tokens = QLineEdit(choice * (choice not in (AUTO, SEPARATE)))
        self.tokens.setPlaceholderText("As found in the names")
        self.tokens.textChanged.connect(self._show)
        self.group = button("Take as channels", lambda: self._end(self._choice), role="main")
        self.separate = button("Keep the files apart", lambda: self._end(SEPARATE))
        hint = label(
            "To choose the channels or their order, type the part of the name that marks each, "
            "as in w2, w1.",
            "hint",
        )
        layout, space = QVBoxLayout(self), QWidget()
        buttons = row(
            space, button("Cancel", self.reject), self.separate, self.group, stretch=space
        )
        for widget in (self.listing, form({"Channels": self.tokens}), hint, buttons):
            layout.addWidget(widget)
        self.group.setDefault(True)
        self.resize(680, 380)
        self._show()

    @property
    def _choice(self) -> str:
        return self.tokens.text().strip(" ,") or AUTO

    def _show(self) -> None:
        try:
            groups = self._usual if self._choice == AUTO else group_files(self._paths, self._choice)
            lines = describe_groups(groups, self._paths, _MOST_LISTED)
        except SepviewerError as error:
            groups, lines = {}, [str(error)]
        self.listing.setPlainText("\n".join(lines) or "Each file is an image of its own.")
        self.group.setEnabled(bool(groups))

    def _end(self, choice: str) -> None:
        self.accept()
        self._chosen(choice)
