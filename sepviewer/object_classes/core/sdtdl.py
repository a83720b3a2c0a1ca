"""Sparse discriminative tensor dictionary learning (Sofuoglu and Aviyente 2018).

Each class learns one square orthogonal dictionary D_n per mode, for the objective

    Σ_k ‖Y_k − X_k ×₁ D₁ ×₂ D₂ …‖² + λ·Σ_n tr(D_nᵀ S_n D_n),    ‖X_k‖₀ ≤ τ

where the Y_k are its tensors, the X_k their codes, and S_n is the scatter within all classes along
mode n. A new tensor is coded by every class, and goes to the one with the nearest training code.

Orthogonal factors cancel in every sum over the other modes. So S_n never changes, and Eq. 2 can
be formed from the codes and the coefficients they were cut from, without rebuilding a tensor.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.simd import multiply

LONGEST_MODE = 1024
"""An update takes the cube of a mode's length, and a dictionary holds its square."""
RIDGE = 1e-4
"""The pull towards the current dictionary, as a share of the class's mean energy per atom."""
SMOOTHNESS = 1e-6
"""Likewise, the preference for smooth atoms that settles what the data leave open at the start."""

_CHUNK = 2**16  # values coded at a time: with their products, they stay in the L2 cache
_FEWEST = 4  # tensors in a chunk, so that vectors share their passes over a long dictionary
_MAGNITUDE = 0x7FFFFFFF  # a float32's bits without the sign, which sort as its size does


@dataclass(frozen=True, eq=False)
class Codebook:
    """One class's dictionaries, and its training codes as a table with a column for each."""

    dictionaries: list[Floats]
    """For each mode, atoms in columns: those that hold most of the codes' energy come first."""
    rows: Array
    """The table's row for each coefficient. Those that no code uses share row 0, of zeros."""
    table: Floats
    energies: Array


@dataclass(frozen=True, eq=False)
class Codebooks:
    classes: list[Codebook]
    shape: tuple[int, ...]
    kept: int
    peak: float
    """The unit of codes and distances: the largest magnitude in training."""


def peak_of(tensors: Array) -> float:
    """Return the largest magnitude, without a copy; not finite if any value is not."""
    return max(float(tensors.max()), -float(tensors.min()))


def learn(tensors: Array, labels: Array, kept: int, scatter: float, iterations: int) -> Codebooks:
    """Learn from (n, …) tensors whose labels cover 0, 1…, keeping τ = `kept` coefficients each."""
    peak, shape = peak_of(tensors) or 1.0, tensors.shape[1:]
    groups = [_stacked(tensors[labels == label], peak) for label in range(labels.max() + 1)]
    within, moments = zip(*(_second_moments(group, shape) for group in groups), strict=True)
    scatters = [np.linalg.eigh(scatter * sum(mode)) for mode in zip(*within, strict=True)]
    classes = [
        _codebook(group, *_refine(group, moment, scatters, kept, iterations), kept)
        for group, moment in zip(groups, moments, strict=True)
    ]
    return Codebooks(classes, shape, kept, peak)


def nearest_distances(books: Codebooks, tensors: Array) -> Array:
    """Return (n, classes) squared distances to each class's nearest code (Eq. 3), in units of
    peak².
    """
    distances = np.empty((len(books.classes), len(tensors)))
    products = [_products(book.dictionaries) for book in books.classes]
    for span in _chunks(tensors):
        chunk = _stacked(tensors[span], books.peak)
        for book, steps, out in zip(books.classes, products, distances, strict=True):
            coefficients = _project(chunk, steps)
            _nearest(coefficients, books.kept, book.rows, book.table, book.energies, out[span])
    return np.ascontiguousarray(distances.T)


def _chunks(tensors: Array) -> Iterator[slice]:
    step = max(_FEWEST, _CHUNK // tensors[0].size)
    return (slice(start, start + step) for start in range(0, len(tensors), step))


def _layout(shape: Sequence[int]) -> list[int]:
    """Return the modes as stored: shortest first, so that every product runs along long rows."""
    return sorted(range(len(shape)), key=lambda mode: shape[mode])


def _strides(shape: Sequence[int]) -> list[int]:
    """Return, for each mode, how many stored values lie between its neighbours."""
    layout = _layout(shape)
    return [math.prod(shape[m] for m in layout[layout.index(n) + 1 :]) for n in range(len(shape))]


def _stacked(tensors: Array, peak: float) -> Floats:
    """Return one row for each tensor, in the stored layout and in units of `peak`."""
    stored = tensors.transpose(0, *(mode + 1 for mode in _layout(tensors.shape[1:])))
    scaled = np.empty(stored.shape, np.float32)
    # Rounding once, from float64, gives the same values whatever the data's scale was.
    np.divide(stored, peak, out=scaled, dtype=np.float64, casting="same_kind")
    return scaled.reshape(len(tensors), -1)


def _gram(first: Array, second: Array, length: int, stride: int) -> Array:
    """Return A·Bᵀ in float64, for the unfoldings A and B of two stacks along one mode."""
    if stride == 1:
        return (first.reshape(-1, length).T @ second.reshape(-1, length)).astype(np.float64)
    slabs = (-1, length, stride)
    if first is second:  # NumPy would call BLAS's symmetric product, far slower on small slabs
        second = second.copy()
    return (first.reshape(slabs) @ second.reshape(slabs).mT).sum(axis=0, dtype=np.float64)


def _second_moments(group: Floats, shape: Sequence[int]) -> tuple[list[Array], list[Array]]:
    """Return, for each mode, a class's scatter about its mean and about zero."""
    mean = group.mean(axis=0, dtype=np.float64)
    centred = group - mean
    within, moments = [], []
    for mode in zip(shape, _strides(shape), strict=True):
        within.append(_gram(centred, centred, *mode))
        moments.append(within[-1] + len(group) * _gram(mean, mean, *mode))
    return within, moments


def _first_dictionary(moment: Array) -> Array:
    """Return the higher-order SVD's factor, completed by the smoothest atoms if it lacks rank."""
    steps = np.diff(np.eye(len(moment)), axis=0)
    roughness = SMOOTHNESS * _mean_energy(moment) * (steps.T @ steps)
    return np.linalg.eigh(roughness - moment)[1]


def _mean_energy(moment: Array) -> float:
    return float(np.trace(moment)) / len(moment) or 1.0


def _refine(
    group: Floats,
    moments: Sequence[Array],
    scatters: Sequence[tuple[Array, Array]],
    kept: int,
    iterations: int,
) -> tuple[list[Array], Floats]:
    """Alternate between a class's codes and its dictionaries, mode by mode, and return both."""
    dictionaries = [_first_dictionary(moment) for moment in moments]
    ridges = [RIDGE * _mean_energy(moment) for moment in moments]
    strides = _strides([len(moment) for moment in moments])
    coefficients = _project(group, _products(dictionaries))
    for _ in range(iterations):
        codes = _cut(coefficients, kept)
        for mode, (old, stride) in enumerate(zip(dictionaries, strides, strict=True)):
            gram = _gram(codes, codes, len(old), stride)
            cross = _gram(coefficients, codes, len(old), stride)
            new, triangle = np.linalg.qr(_sylvester(old, gram, cross, scatters[mode], ridges[mode]))
            dictionaries[mode] = new
            coefficients = _project(coefficients, [_product(old.T @ new, stride)])
            if mode + 1 < len(strides):  # after the last mode, the codes are cut afresh
                codes = _project(codes, [_product(triangle.T, stride)])
    return dictionaries, _cut(coefficients, kept)


def _sylvester(
    old: Array, gram: Array, cross: Array, scatter: tuple[Array, Array], ridge: float
) -> Array:
    """Solve D·(gram + ridge) + λS·D = old·(cross + ridge), given λS's eigendecomposition.

    That is Eq. 2 with a ridge centred on the old dictionary: one centred on zero would erase the
    atoms that no code uses, and leave the QR to invent them from rounding errors.
    """
    spreads, left = scatter
    usages, right = np.linalg.eigh(gram)
    target = left.T @ (old @ cross + ridge * old) @ right
    divisors = np.maximum(spreads, 0)[:, None] + (np.maximum(usages, 0) + ridge)
    return left @ (target / divisors) @ right.T


def _codebook(group: Floats, learned: Sequence[Array], codes: Floats, kept: int) -> Codebook:
    shape = [len(dictionary) for dictionary in learned]
    squares = np.einsum("ki,ki->i", codes, codes)
    dictionaries = []
    for atoms, stride in zip(learned, _strides(shape), strict=True):
        usage = np.einsum("bas->a", squares.reshape(-1, len(atoms), stride))
        # Neither even nor odd, so that symmetric atoms get a definite sign too.
        signs = np.copysign(1, np.exp(-np.arange(len(atoms)) / len(atoms)) @ atoms)
        ordered = (atoms * signs)[:, np.argsort(-usage, kind="stable")]
        dictionaries.append(np.ascontiguousarray(ordered, np.float32))
    # Coded again exactly as in prediction, so that a training tensor finds itself, ties and all.
    codes = _cut(_project(group, _products(dictionaries)), kept)
    used = codes.any(axis=0)
    table = np.zeros((used.sum() + 1, len(codes)), np.float32)
    table[1:] = codes[:, used].T
    energies = np.einsum("ik,ik->k", table, table, dtype=np.float64)
    return Codebook(dictionaries, np.cumsum(used) * used, table, energies)


def _product(atoms: Array, stride: int) -> tuple[Floats, int]:
    """Return the arguments with which `_mode_product` multiplies a mode by the transpose of
    `atoms`.
    """
    return np.ascontiguousarray(atoms if stride == 1 else atoms.T, np.float32), stride


def _products(dictionaries: Sequence[Array]) -> list[tuple[Floats, int]]:
    return list(
        map(_product, dictionaries, _strides([len(atoms) for atoms in dictionaries]), strict=True)
    )


def _project(stack: Floats, products: Sequence[tuple[Floats, int]]) -> Floats:
    for matrix, stride in products:
        source, stack = stack, np.empty_like(stack)
        _mode_product(source, matrix, stride, stack)
    return stack


@kernel
def _mode_product(stack: Floats, matrix: Floats, stride: int, out: Floats) -> None:
    length = len(matrix)
    if stride == 1:
        multiply(stack.reshape(-1, length), matrix, out.reshape(-1, length))
        return
    slabs, results = stack.reshape(-1, length, stride), out.reshape(-1, length, stride)
    for slab in range(len(slabs)):
        multiply(matrix, slabs[slab], results[slab])


@kernel
def _count_from(bits: Array, level: int) -> int:
    # The casts keep numba from widening to 64 bits, which would halve the vectors' lanes.
    count, floor = np.int32(0), np.int32(level)
    for i in range(len(bits)):
        count = np.int32(count + (np.int32(bits[i] & _MAGNITUDE) >= floor))
    return int(count)


@kernel
def _select(bits: Array, kept: int, places: Array) -> None:
    """Put in `places[:kept]` where the largest floats lie; of equal ones, the first win.

    Bisecting for a level that just `kept` values reach takes about a dozen vectorised counts,
    which is quicker than the branches of a partial sort.
    """
    low, high, reaching = 0, _MAGNITUDE, len(bits)
    while reaching > kept and high - low > 1:
        middle = (low + high) // 2
        count = _count_from(bits, middle)
        if count >= kept:
            low, reaching = middle, count
        else:
            high = middle
    level, taken = low if reaching == kept else high, np.uint64(0)
    for i in range(len(bits)):
        places[taken] = i
        taken += np.uint64((bits[i] & _MAGNITUDE) >= level)
    tied = np.int64(taken)
    for i in range(len(bits)):
        if tied == kept:
            break
        if (bits[i] & _MAGNITUDE) == low:
            places[tied] = i
            tied += 1


@kernel
def _cut(coefficients: Floats, kept: int) -> Floats:
    """Return the codes: each row with all but its `kept` largest magnitudes zeroed."""
    codes, bits = np.zeros_like(coefficients), coefficients.view(np.int32)
    places = np.empty(kept + 1, np.uint32)
    for row in range(len(codes)):
        _select(bits[row], kept, places)
        for place in places[:kept]:
            codes[row, place] = coefficients[row, place]
    return codes


@kernel
def _nearest(
    coefficients: Floats, kept: int, rows: Array, table: Floats, energies: Array, out: Array
) -> None:
    """Cut each row to a code, and write its least squared distance to the table's columns.

    ‖x − t‖² = ‖x‖² + ‖t‖² − 2·x·t, where the product reads just τ of the table's rows. The sums
    are in float64, because a bright background makes the three terms nearly cancel.
    """
    bits, places = coefficients.view(np.int32), np.empty(kept + 1, np.uint32)
    weights, picks = np.empty(kept + 4), np.zeros(kept + 4, np.uint32)
    sums = np.empty_like(energies)
    for tensor in range(len(coefficients)):
        _select(bits[tensor], kept, places)
        energy, shared = 0.0, 0
        for place in places[:kept]:
            value = np.float64(coefficients[tensor, place])
            energy += value * value
            weights[shared], picks[shared] = -2 * value, rows[place]
            shared += rows[place] > 0
        weights[shared : shared + 4] = 0
        for k in range(len(sums)):
            sums[k] = energies[k]
        for i in range(0, shared, 4):  # four rows to each pass over the sums
            a, b, c, d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
            p, q, r, s = picks[i], picks[i + 1], picks[i + 2], picks[i + 3]
            for k in range(len(sums)):
                sums[k] += (a * table[p, k] + b * table[q, k]) + (c * table[r, k] + d * table[s, k])
        least = sums[0]
        for k in range(len(sums)):
            least = min(least, sums[k])
        out[tensor] = max(energy + least, 0.0)
