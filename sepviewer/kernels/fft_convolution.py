"""Convolution with dense filters, by FFT."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from sepviewer.data.arrays import Array, Floats


class FFTConvolver:
    """Dense filters transformed once, for sources of at most `shape`."""

    def __init__(self, filters: Array, shape: Sequence[int]) -> None:
        self.size = filters.shape[1:]
        self._shape = tuple(scipy.fft.next_fast_len(n, real=True) for n in shape[-len(self.size) :])
        self._axes = tuple(range(-len(self.size), 0))
        # Axis by axis, so that the padding is transformed as late as it can be.
        self._spectra = scipy.fft.rfft(filters.astype(np.float32), self._shape[-1])
        for axis in self._axes[-2::-1]:
            self._spectra = scipy.fft.fft(self._spectra, self._shape[axis], axis)

    def __len__(self) -> int:
        return len(self._spectra)

    def convolve(self, source: Floats) -> Iterator[Floats]:
        """Yield each filter's response wherever it lies wholly inside `source`.

        Axes of `source` before the filters' own are filtered slice by slice.
        """
        spectrum = scipy.fft.rfftn(source, self._shape, self._axes)
        extent = source.shape[-len(self.size) :]
        inside = [slice(taps - 1, n) for taps, n in zip(self.size, extent, strict=True)]
        for entry in self._spectra:
            response = entry * spectrum
            for axis in self._axes[:-1]:
                response = scipy.fft.ifft(response, axis=axis, overwrite_x=True)
                response = response[..., inside[axis], *[slice(None)] * (-1 - axis)]
            yield scipy.fft.irfft(response, self._shape[-1])[..., inside[-1]]
