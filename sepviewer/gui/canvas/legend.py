"""A figure of the canvas, with a legend of its classes."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from sepviewer.data.image import PixelClass
from sepviewer.io.files import replacing

_ROW, _SWATCH, _EDGE = 22, 14, 10


def with_legend(canvas: QImage, classes: Sequence[PixelClass], pixel_ratio: float) -> QImage:
    picture = canvas.convertToFormat(QImage.Format.Format_RGB32)
    picture.setDevicePixelRatio(pixel_ratio)
    with QPainter(picture) as painter:
        widths = [painter.fontMetrics().horizontalAdvance(entry.name) for entry in classes]
        width = max(widths, default=0) + _SWATCH + 2 * _EDGE
        painter.fillRect(QRectF(_EDGE, _EDGE, width, _ROW * len(classes)), QColor(0, 0, 0, 170))
        painter.setPen(Qt.GlobalColor.white)
        for index, entry in enumerate(classes):
            top, inset = _EDGE + index * _ROW, (_ROW - _SWATCH) / 2
            painter.fillRect(QRectF(_EDGE + inset, top + inset, _SWATCH, _SWATCH), entry.colour)
            place = QRectF(_EDGE + _ROW + 2, top, width, _ROW)
            painter.drawText(place, Qt.AlignmentFlag.AlignVCenter, entry.name)
    return picture


def write_picture(path: Path, picture: QImage) -> None:
    with replacing(path) as scratch:
        if not picture.save(str(scratch), "PNG"):  # type: ignore[call-overload]
            raise OSError("the picture could not be saved there")
