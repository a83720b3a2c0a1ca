"""What denoising learns from a channel: its noise, and a dictionary for its patches by K-SVD."""

import functools
import math
import threading

import numpy as np

from sepviewer.banks.library import voxel_steps
from sepviewer.banks.separation import Bank, as_dense
from sepviewer.data.arrays import Array, Floats
from sepviewer.data.bank import FilterBank
from sepviewer.data.denoising import Denoise, NoiseModel
from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image
from sepviewer.denoising.core import noise_model, omp, patches
from sepviewer.denoising.core.patch_averaging import detailed_patches, error_bound
from sepviewer.execution.progress import Progress
from sepviewer.execution.tiling import run_tiles, split
from sepviewer.kernels import normalisation

ATOMS, _PLAIN_ATOMS = 256, 20
_PATCH_2D, _VOXELS_3D = (1, 8, 8), 125
_SAMPLE_VOXELS, _BLOCK_SIDE, _BLOCK_DEPTH = 2**21, 96, 10
_SCANNED, _CHUNK = 2**17, 4096
_ROUNDS, _MOST_A_ROUND, _LEAST_TO_LEARN = 20, 30_000, 2 * ATOMS
_FARTHEST = 1e6  # deviations from the image's level, past which float32 loses the noise


def patch_size(image: Image, settings: Denoise) -> tuple[int, ...]:
    """Return the (z, y, x) size of a patch: the dictionary's, or else about a cube in space."""
    depth = image.volume_shape[0]
    if settings.dictionary is not None:
        size = (1, *settings.dictionary.size)[-3:]
        if size[0] > depth:
            raise SepviewerError(
                f"The dictionary's atoms are {size[0]} slices deep, and {image.name} has {depth}; "
                "use a 2D dictionary, or let one be learned."
            )
        return size
    steps = voxel_steps(image, settings.dimensions)
    if len(steps) == 2:
        return _PATCH_2D
    depth = int(np.clip(round((_VOXELS_3D / steps[0] ** 2) ** (1 / 3)), 2, min(depth, 7)))
    side = round(math.sqrt(_VOXELS_3D / depth))
    return depth, side, side


@functools.cache
def dct_dictionary(size: tuple[int, ...] = _PATCH_2D) -> FilterBank:
    """Return the overcomplete DCT dictionary that K-SVD starts from."""
    return _as_bank(patches.cosine_atoms(size, ATOMS), size, "Cosines")


def anscombe_and_fill(raw: Array, noise: NoiseModel) -> tuple[Floats, Array]:
    """Return the Anscombe transform, and where pixels with no value got their neighbours' mean."""
    volume = noise_model.anscombe(raw, noise)
    gaps = ~(abs(volume) < _FARTHEST)
    if gaps.any():
        volume[gaps] = np.nan
        normalisation.fill_gaps(volume, 0.0)
    return volume, gaps


class ChannelModel:
    """One channel at one time point. Each part is worked out once, from a bounded sample."""

    def __init__(
        self,
        image: Image,
        frame: int,
        channel: int,
        size: tuple[int, ...],
        sigma: float | None,
        seed: int,
        start: Bank | None,
    ) -> None:
        self._data, self._place = image.data, (frame, channel)
        self._size, self._sigma, self._seed, self._start = size, sigma, seed, start
        self._lock = threading.RLock()
        self._noise: NoiseModel | None = None
        self._dictionary: FilterBank | None = None

    @property
    def noise(self) -> NoiseModel:
        with self._lock:
            if self._noise is None:
                blocks = self._sample()
                self._noise = noise_model.estimate_noise(np.concatenate(blocks), self._sigma)
            return self._noise

    def dictionary(self, threads: int | None, progress: Progress) -> FilterBank:
        """Learn the dictionary by K-SVD.

        It stays as it starts where there is no noise, or too little structure to learn from.
        """
        with self._lock:
            if self._dictionary is None:
                start = as_dense(self._start or dct_dictionary(self._size))
                atoms = (
                    self._learned(start.filters, threads, progress) if self.noise.least else None
                )
                self._dictionary = (
                    start if atoms is None else _as_bank(atoms, self._size, "Learned")
                )
            return self._dictionary

    def _sample(self) -> Array:
        """Return (blocks, z, y, x) spread over the volume, or the whole of a small one."""
        shape = self._data.shape[2:]
        if math.prod(shape) <= _SAMPLE_VOXELS:
            return np.asarray(self._data[self._place])[None]
        depth = 1 if self._size[0] == 1 else max(_BLOCK_DEPTH, self._size[0])
        size = np.minimum(shape, (depth, _BLOCK_SIDE, _BLOCK_SIDE))
        counts = -(-np.array(shape) // size)
        wanted = min(counts.prod(), _SAMPLE_VOXELS // size.prod())
        chosen = np.sort(np.random.default_rng(0).choice(counts.prod(), wanted, replace=False))
        starts = np.minimum(np.transpose(np.unravel_index(chosen, counts)) * size, shape - size)
        boxes = (
            map(slice, start.tolist(), (start + size).tolist(), strict=True) for start in starts
        )
        return np.array([self._data[*self._place, *box] for box in boxes])

    def _learned(self, atoms: Floats, threads: int | None, progress: Progress) -> Floats | None:
        blocks, size, rng = self._sample(), self._size, np.random.default_rng(self._seed)
        volume = anscombe_and_fill(np.concatenate(blocks), self.noise)[0]
        law, bound = noise_model.variance_law(self.noise, 1.0), error_bound(math.prod(size))
        z, y, x = (np.arange(n - taps + 1) for n, taps in zip(blocks.shape[1:], size, strict=True))
        z = np.add.outer(np.arange(len(blocks)) * blocks.shape[1], z).ravel()
        pool = _stratified_sample(patches.flat_places((z, y, x), volume.shape), _SCANNED, rng)
        # Noise alone passes the bound now and then, and must not become an atom.
        strict = noise_model.variance_law(self.noise, 1.1)
        results = run_tiles(
            lambda part: detailed_patches(volume, pool[part], size, strict)[1],
            split(pool.shape, [_CHUNK]) if len(pool) else [],
            threads,
            progress.part(0, 0),
        )
        pool = pool[np.concatenate(results)] if results else pool
        if len(pool) < _LEAST_TO_LEARN:
            return None

        def coded(coder: omp.OMPCoder, some: Array) -> tuple[Array, ...]:
            residuals = detailed_patches(volume, some, size, law)[0]
            return residuals, *omp.encode(coder, residuals, bound)

        # The plainest atoms stay, so that the dictionary also serves images unlike this one.
        plain = patches.axis_aligned_atoms(atoms)[:_PLAIN_ATOMS]
        # Each round draws patches afresh, and the early ones need few.
        most = min(_MOST_A_ROUND, max(len(pool) // 2, _LEAST_TO_LEARN))
        for done, count in enumerate(np.geomspace(most / 4, most, _ROUNDS).astype(int), 1):
            coder, some = omp.make_coder(atoms), _stratified_sample(pool, count, rng)
            chunks = [some[part] for part in split(some.shape, [_CHUNK // 2])]
            parts = run_tiles(functools.partial(coded, coder), chunks, threads, progress.silent())
            residuals, *codes = map(np.concatenate, zip(*parts, strict=True))
            atoms = omp.ksvd_update(coder.atoms, residuals, omp.Codes(*codes))
            atoms[plain] = coder.atoms[plain]
            progress(done / _ROUNDS)
        return atoms


def _as_bank(atoms: Floats, size: tuple[int, ...], name: str) -> FilterBank:
    return FilterBank(atoms.reshape(-1, *size[size[0] == 1 :]), name)


def _stratified_sample(corners: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw one sample from each of `count` equal stretches, so that they stay in the order of
    memory.
    """
    if len(corners) <= count:
        return corners
    return corners[((np.arange(count) + rng.random(count)) * (len(corners) / count)).astype(int)]
