"""Draw the application's icon: a separable filter, beside the row and column that make it."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

TAPS = np.array([-0.7, 1.0, -0.7])
BLUE, ORANGE, DARK = np.array([(86, 180, 233), (230, 159, 0), (26, 28, 33)])

if __name__ == "__main__":
    picture = Image.new("RGBA", (1024, 1024))
    pen = ImageDraw.Draw(picture)
    pen.rounded_rectangle((32, 32, 992, 992), 200, tuple(DARK))
    starts, values = (140, 368, 544, 720), np.outer([1, 0.7, 1, 0.7], [1, *TAPS])
    values[1:, 0] = 0.7, 1, 0.7
    for (row, column), value in np.ndenumerate(values):
        if row or column:
            colour = DARK + abs(value) * ((ORANGE if value > 0 else BLUE) - DARK)
            x, y = starts[column], starts[row]
            pen.rounded_rectangle((x, y, x + 164, y + 164), 28, tuple(colour.astype(int)))
    folder = Path(__file__).parents[1] / "resources" / "icons"
    small = picture.resize((256, 256), Image.Resampling.LANCZOS)
    for name in ("sepviewer.png", "sepviewer.ico"):
        small.save(folder / name)
