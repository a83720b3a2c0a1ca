"""The dark and light looks."""

from dataclasses import dataclass

from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication, QWidget


@dataclass(frozen=True)
class Theme:
    window: str
    panel: str
    field: str
    line: str
    text: str
    muted: str
    accent: str
    second: str
    backdrop: str
    third: str = "#009e73"


DARK = Theme(
    "#23262d",
    "#1a1c21",
    "#30343d",
    "#434956",
    "#e8eaee",
    "#a3aab8",
    "#2f81d6",
    "#e69f00",
    "#1a1c21",
)
LIGHT = Theme(
    "#f3f4f6",
    "#ffffff",
    "#ffffff",
    "#c3c8d0",
    "#1d2128",
    "#586070",
    "#0b69c7",
    "#b36200",
    "#d5d9df",
)

_STYLE = """
QLabel[role="title"] {{ font-size: 15pt; font-weight: 600; }}
QLabel[role="heading"] {{ font-weight: 600; margin-top: 6px; }}
QLabel[role="hint"] {{ color: {muted}; }}
QLabel[role="advice"] {{
    background: {field}; border-left: 3px solid {second}; border-radius: 2px; padding: 6px;
}}
QPushButton {{
    background: {field}; border: 1px solid {line}; border-radius: 4px; padding: 5px 8px;
}}
QPushButton:hover, QPushButton:focus {{ border-color: {accent}; }}
QPushButton:checked, QPushButton[role="main"] {{
    background: {accent}; border-color: {accent}; color: white;
}}
QPushButton[role="main"] {{ font-weight: 600; padding: 8px; }}
QPushButton[role="main"]:focus {{ border-color: {text}; }}
QPushButton:disabled {{ background: {window}; border-color: {line}; color: {muted}; }}
QToolButton[role="fold"] {{ border: none; font-weight: 600; padding: 4px 0; }}
QListWidget#steps {{ background: {panel}; border: none; outline: none; font-size: 11pt; }}
QListWidget#steps::item {{ padding: 11px 8px; border-left: 3px solid transparent; }}
QListWidget#steps::item:selected {{
    background: {window}; color: {text}; border-left: 3px solid {accent};
}}
QCheckBox::indicator:unchecked {{
    background: {field}; border: 1px solid {muted}; border-radius: 2px;
}}
QToolButton[role="plain"] {{ border: none; padding: 2px 6px; }}
QToolButton[role="plain"]:hover {{ background: {field}; }}
QTabWidget::pane {{ border: none; }}
QTabBar::tab {{ color: {muted}; padding: 5px 6px; border-bottom: 2px solid transparent; }}
QTabBar::tab:selected {{ color: {text}; border-bottom-color: {accent}; }}
QScrollArea {{ border: none; }}
QStatusBar::item {{ border: none; }}
"""


def theme_for(dark: bool) -> Theme:
    return DARK if dark else LIGHT


def style_sheet(theme: Theme) -> str:
    return _STYLE.format(**vars(theme))


def apply_theme(window: QWidget, theme: Theme) -> None:
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.field), QColor(theme.window))
    for roles, colour in (
        ((role.Base, role.ToolTipBase), theme.panel),
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), theme.text),
        ((role.PlaceholderText,), theme.muted),
        ((role.Highlight, role.Accent, role.Link), theme.accent),
        ((role.HighlightedText,), "white"),
    ):
        for entry in roles:
            palette.setColor(entry, QColor(colour))
    for entry in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, entry, QColor(theme.muted))
    QApplication.setPalette(palette)
    window.setStyleSheet(style_sheet(theme))
