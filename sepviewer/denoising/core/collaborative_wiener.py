"""Collaborative Wiener filtering of groups of similar patches, as in BM3D's second step.

This is the collaborative Wiener filter of Dabov et al. (2007), with K-SVD's result as the guide.
Units are those of `patch_averaging`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sepviewer.data.arrays import Array, Floats
from sepviewer.denoising.core.noise_model import variance_at
from sepviewer.denoising.core.omp import dot
from sepviewer.denoising.core.patch_averaging import mean_of, weighted_mean
from sepviewer.denoising.core.patches import cosine_basis, gather, pixel_offsets
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.simd import FLOAT, address, multiply

_GROUP = 16
_RUN, _RUNS = 16, 4  # candidates that lie side by side, and how many such runs go at once
_INDEX_MASK = 2047
_FAR = np.float32(1e38)
_CHUNK = 1024


def search_reach(size: Sequence[int]) -> tuple[int, int, int]:
    """Return how far along z, y and x a patch looks for its like."""
    return (0, 12, 16) if size[0] == 1 else (2, 4, 8)


def search_fits(size: Sequence[int], shape: Sequence[int]) -> bool:
    """Return whether even a patch in a corner of the volume has a group's worth of candidates."""
    places = np.minimum(np.subtract(shape, size) + 1, np.maximum(1, search_reach(size)))
    return bool(places.min() > 0 and places.prod() >= _GROUP)


def filter_groups(
    volume: Floats,
    guide: Floats,
    corners: Array,
    size: Sequence[int],
    law: Floats,
    check: Callable[[], object],
) -> Floats:
    """Denoise by the groups of the patches at `corners`. A pixel that none holds is NaN."""
    offsets, reach = pixel_offsets(size, volume.shape), search_reach(size)
    z, y, x = np.meshgrid(
        *(np.arange(-r, r + 1) for r in reach[:2]), np.arange(-reach[2], reach[2], _RUN)
    )
    runs = np.stack([z.ravel(), y.ravel(), x.ravel()], axis=1)
    # Runs may start before a row or end after it, so they must find memory there.
    padded = np.pad(guide.ravel(), 2 * _RUN)
    guide, last = padded[2 * _RUN : -2 * _RUN], np.subtract(volume.shape, size)
    across, within = cosine_basis((_GROUP,)), cosine_basis(tuple(size))
    transforms = across, np.ascontiguousarray(within.T), np.ascontiguousarray(across.T), within
    sums = np.zeros((volume.size, 2), np.float32)
    for first in range(0, len(corners), _CHUNK):
        check()
        some = corners[first : first + _CHUNK]
        groups = _match(guide, np.array(volume.shape), last, some, offsets, runs, _GROUP)
        _filter(volume.ravel(), guide, groups, offsets, law, *transforms, sums)
    return weighted_mean(sums).reshape(volume.shape)


@intrinsic
def _distances(context, out, starts, patch, offsets, count):  # type: ignore[no-untyped-def]
    """Write the squared distances from `patch` to the candidates of `_RUNS` runs."""
    index, scalar, int32 = ir.IntType(64), ir.FloatType(), ir.IntType(32)
    vector = ir.VectorType(scalar, _RUN)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, starts, patch, offsets, count = arguments

        def at(kind: Any, base: Any, place: Any, size: int) -> Any:
            place = builder.add(base, builder.mul(place, index(size)))
            return builder.inttoptr(place, kind.as_pointer())

        bases = [builder.load(at(index, starts, index(j), 8)) for j in range(_RUNS)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in bases]
        with cgutils.for_range(builder, count) as loop:
            offset = builder.load(at(index, offsets, loop.index, 8))
            value = builder.load(at(scalar, patch, loop.index, FLOAT))
            own = builder.insert_element(vector(ir.Undefined), value, int32(0))
            own = builder.shuffle_vector(own, own, ir.VectorType(int32, _RUN)(None))
            for base, slot in zip(bases, sums, strict=True):
                gap = builder.fsub(builder.load(at(vector, base, offset, FLOAT), align=FLOAT), own)
                builder.store(builder.fadd(builder.load(slot), builder.fmul(gap, gap)), slot)
        for j, slot in enumerate(sums):
            builder.store(builder.load(slot), at(vector, out, index(j), _RUN * FLOAT), align=FLOAT)

    return types.void(*[types.int64] * 5), emit


@kernel
def _match(
    guide: Floats, shape: Array, last: Array, corners: Array, offsets: Array, runs: Array, size: int
) -> Array:
    """Return the corners of each patch's most similar patches, itself first."""
    groups, patch = np.empty((len(corners), size), np.uint64), np.empty(len(offsets), np.float32)
    starts, columns = np.empty(len(runs) + _RUNS, np.int64), np.empty(len(runs), np.int64)
    distances = np.empty(len(starts) * _RUN, np.float32)
    keys, base = distances.view(np.uint32), address(guide)
    for n in range(len(corners)):
        corner = np.int64(corners[n])
        row, x = divmod(corner, shape[2])
        z, y = divmod(row, shape[1])
        gather(guide, corners[n], offsets, patch)
        count = itself = 0
        for r in range(len(runs)):
            dz, dy, dx = runs[r, 0], runs[r, 1], runs[r, 2]
            if 0 <= z + dz <= last[0] and 0 <= y + dy <= last[1]:
                starts[count] = base + FLOAT * (corner + (dz * shape[1] + dy) * shape[2] + dx)
                if dz == dy == 0 and dx <= 0:
                    itself = count * _RUN - dx
                columns[count], count = x + dx, count + 1
        starts[count : count + _RUNS] = base
        for r in range(0, count, _RUNS):
            out, some = address(distances) + r * _RUN * FLOAT, address(starts) + 8 * r
            _distances(out, some, address(patch), address(offsets), len(offsets))
        for r in range(count):
            if not 0 <= columns[r] <= last[2] + 1 - _RUN:
                for i in range(_RUN):
                    if not 0 <= columns[r] + i <= last[2]:
                        distances[r * _RUN + i] = _FAR
        distances[itself] = _FAR
        # A candidate's number rides in the low bits, so each next nearest is a plain minimum.
        for i in range(count * _RUN):
            keys[i] = keys[i] & ~_INDEX_MASK | i
        groups[n, 0], floor = corners[n], np.uint32(0)
        for k in range(1, size):
            least = np.uint32(0xFFFFFFFF)
            for i in range(count * _RUN):
                least = min(least, np.uint32(keys[i] - floor))
            run, lane = divmod(np.int64(least + floor) & _INDEX_MASK, _RUN)
            groups[n, k], floor = (starts[run] - base) // FLOAT + lane, np.uint32(least + floor + 1)
    return groups


@kernel
def _filter(
    volume: Floats,
    guide: Floats,
    groups: Array,
    offsets: Array,
    law: Floats,
    across: Floats,
    within: Floats,
    back_across: Floats,
    back_within: Floats,
    sums: Floats,
) -> None:
    shape = groups.shape[1], len(offsets)
    noisy, clean = np.empty(shape, np.float32), np.empty(shape, np.float32)
    halfway = np.empty(shape, np.float32)
    spectrum, shares = noisy.reshape(-1), clean.reshape(-1)
    for group in groups:
        for k in range(len(group)):
            gather(volume, group[k], offsets, noisy[k])
            gather(guide, group[k], offsets, clean[k])
        variance = variance_at(mean_of(shares), law)
        multiply(noisy, within, halfway)
        multiply(across, halfway, noisy)
        multiply(clean, within, halfway)
        multiply(across, halfway, clean)
        total = spectrum[0]
        for i in range(len(shares)):
            power = shares[i] * shares[i]
            shares[i] = power / (power + variance)
            spectrum[i] *= shares[i]
        spectrum[0], shares[0] = total, 1  # the group's mean is kept whole
        multiply(back_across, noisy, halfway)
        multiply(halfway, back_within, noisy)
        weight = np.float32(1) / np.sqrt(dot(shares, shares))
        for k in range(len(group)):
            corner, patch = group[k], noisy[k]
            for p in range(len(offsets)):
                sums[corner + offsets[p], 0] += weight * patch[p]
                sums[corner + offsets[p], 1] += weight
