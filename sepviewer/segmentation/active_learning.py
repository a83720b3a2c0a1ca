"""Finding where another stroke would teach the model most."""

from collections.abc import Sequence

import numpy as np
import scipy

from sepviewer.data.arrays import Box, box_between
from sepviewer.data.strokes import Corner, Strokes
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles
from sepviewer.segmentation.overlay import uncertainty
from sepviewer.segmentation.prediction import Predictor, biased_logits

_SIDE = 512
_MOST_TILES = 32
_NEIGHBOURHOOD = 11  # every border is uncertain along a line; a doubtful area fills this square
_KNOWN = 25  # no place this near a stroke, or one already shown, is offered


def least_certain(
    predictor: Predictor, strokes: Strokes, shown: Sequence[Corner], progress: Progress
) -> Corner:
    """Search a bounded sample of the image's slices, a different one on each call."""
    shape = predictor.image.label_shape
    sides = np.minimum((1, 1, _SIDE, _SIDE), shape)
    grid = tuple((-(-np.array(shape) // sides)).tolist())
    count = int(np.prod(grid))
    picks = np.random.default_rng(len(shown)).choice(count, min(count, _MOST_TILES), replace=False)
    corners = np.minimum(np.transpose(np.unravel_index(picks, grid)) * sides, shape - sides)

    def search(corner: list[int]) -> tuple[float, Corner]:
        frame, *starts = corner
        box: Box = box_between(starts, (starts + sides[1:]))
        (doubt,) = uncertainty(biased_logits(predictor.record, predictor.scores(frame, box)))
        known = strokes[frame, *box][0] > 0
        for place in shown:
            y, x = np.subtract(place, corner)[2:]
            if place[:2] == tuple(corner[:2]) and 0 <= y < sides[2] and 0 <= x < sides[3]:
                known[y, x] = True
        doubt = scipy.ndimage.uniform_filter(
            doubt, _NEIGHBOURHOOD, mode="constant"
        ) - scipy.ndimage.maximum_filter(known, _KNOWN)
        y, x = np.unravel_index(doubt.argmax(), doubt.shape)
        return float(doubt[y, x]), (frame, starts[0], starts[1] + int(y), starts[2] + int(x))

    return max(run_tiles(search, corners.tolist(), progress=progress))[1]
