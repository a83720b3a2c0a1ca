"""Getting the kernels ready: loading them or, on a first run, compiling them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.core import event

from sepviewer.data.image import Image
from sepviewer.execution.progress import Progress

KERNELS_TO_SEGMENT, KERNELS_IN_ALL = 72, 250
"""About how many functions a first run compiles, numba's own included. They size progress bars."""


@contextlib.contextmanager
def watching_compiler(compiled: Callable[[int], object]) -> Iterator[None]:
    """Call `compiled` with a running count whenever numba ends a function, on whichever thread."""

    class Counter(event.Listener):
        count = 0

        def on_start(self, _: Any) -> None:
            compiled(self.count)

        def on_end(self, _: Any) -> None:
            self.count += 1

    with event.install_listener("numba:compile", Counter()):
        yield


def warm_segmenting(progress: Progress) -> None:
    """Load or compile the kernels of segmenting, by doing a tiny job."""
    from sepviewer.segmentation.training import train

    pixels = _spots((24, 24))
    options: dict[str, Any] = {"threads": 1, "progress": progress.silent()}
    train([pixels], [1 + (pixels > 30)], **options).segment(pixels, **options)


def warm_the_rest(progress: Progress) -> None:
    # Imported here, since the window imports this module as it starts.
    from sepviewer.banks.learning import learn_bank
    from sepviewer.banks.separation import separate
    from sepviewer.denoising.denoiser import denoise
    from sepviewer.measuring.measure import measure
    from sepviewer.segmentation.training import train

    options: dict[str, Any] = {"threads": 1, "progress": progress.silent()}
    for pixels in (_spots((64, 64)), _spots((12, 24, 24))):
        image, strokes = Image.from_array(pixels), 1 + (pixels > 30)
        model = train([image], [strokes], **options)
        measure(model.segment(image, **options), image, split=True, fill_holes=True, **options)
        denoise(image, 1, **options)
        separate(learn_bank([image], 4, 5, steps=2, **options), 2, 0.5)


def _spots(shape: tuple[int, ...]) -> Any:
    waves = np.prod(np.sin(np.indices(shape) / 2), axis=0)
    return np.random.default_rng(0).poisson(20 + 40 * np.maximum(waves, 0)).astype(np.uint16)
