"""Thinning objects to curves one voxel wide, without changing how they are connected."""

from typing import Any

import numpy as np

from sepviewer.data.arrays import Array
from sepviewer.kernels.jit import kernel
from sepviewer.measuring.core.packed_voxels import PackedVoxels

# A neighbourhood is 27 bits: x counts 1, y 3 and z 9.
_Z, _Y, _X = np.indices((3, 3, 3)).reshape(3, -1) - 1
_AWAY = abs(_Z) + abs(_Y) + abs(_X)


def _bits(chosen: Array) -> int:
    return int(np.sum(1 << np.flatnonzero(chosen)))


_AROUND, _FACES, _NEAR = _bits(_AWAY > 0), _bits(_AWAY == 1), _bits((_AWAY == 1) | (_AWAY == 2))
_LEFT, _RIGHT, _UPPER, _LOWER = _bits(_X < 1), _bits(_X > -1), _bits(_Y < 1), _bits(_Y > -1)
_TIP, _SIMPLE, _LINK, _ISTHMUS, _INNER = range(5)
_LASTING = 2
"""The rounds for which a voxel must join two parts, to count as a branch and not as a bump."""
_UNKNOWN = 255
_u: Any = np.uint64
_i: Any = np.int64


@kernel
def _along_x(bits: int) -> int:
    return bits | (bits & _LEFT) << 1 | (bits & _RIGHT) >> 1


@kernel
def _along_y(bits: int) -> int:
    return bits | (bits & _UPPER) << 3 | (bits & _LOWER) >> 3


@kernel
def _role(around: int) -> int:
    """Classify a voxel by its 26 neighbours.

    A voxel is simple if both its neighbours and the background beside it are in one piece (Bertrand
    and Malandain): removing it changes no connection.
    """
    others = around & around - 1
    if not others:
        return _TIP if around else _INNER
    reached, before = around & -around, 0
    while reached != before:
        before, flat = reached, _along_y(_along_x(reached))
        reached = (flat | flat << 9 | flat >> 9) & around
    if reached != around:
        return _ISTHMUS if others & others - 1 else _LINK
    free = ~around & _NEAR
    faces = free & _FACES
    reached, before = faces & -faces, 0
    while reached != before:
        before = reached
        reached = (_along_x(reached) | _along_y(reached) | reached << 9 | reached >> 9) & free
    return _SIMPLE if faces and reached & faces == faces else _INNER


@kernel
def thin(packed: PackedVoxels) -> tuple[Array, Array, Array, Array]:
    """Return the cells that are left; the others, in the order that they went; the round, from 1,
    that laid each of the first bare; and the cells of the surface.

    Each round peels one layer, in eight classes of voxels that are not neighbours. In reading
    order, a bar of even width would unravel from its end and vanish.
    """
    run_at, steps, firsts, corners = packed
    rows = steps.shape[1]
    middle, flat = rows // 2, rows == 3
    solid = (run_at >= 0).view(np.uint8)
    count = np.count_nonzero(solid)
    buried, joined = solid.copy(), np.zeros(len(run_at), np.uint8)
    rounds = np.zeros(len(run_at), np.uint16)
    # Unsigned indices spare numba a test for negative ones, which is half of the work here.
    active, layer, removed = np.empty((3, count + 1), np.uint32)
    classes, places = np.empty(count, np.uint8), np.empty(9, np.int64)
    known = np.full(512, _UNKNOWN, np.uint8)  # a plane has few enough neighbourhoods to remember

    def three(cell: int, run: int, row: int) -> int:
        at = cell + steps[run, row]
        return _i(solid[_u(at - 1)] | solid[_u(at)] << 1 | solid[_u(at + 1)] << 2) << 3 * row

    def judge(cell: int, run: int) -> int:
        around = three(cell, run, 0) | three(cell, run, 1) | three(cell, run, 2)
        if flat:
            if known[_u(around)] == _UNKNOWN:
                known[around] = _role(around << 9 & _AROUND)
            return _i(known[_u(around)])
        for row in range(3, 9):
            around |= three(cell, run, row)
        return _role(around & _AROUND)

    def bare(cell: int, length: int) -> int:
        active[_u(length)] = cell
        length += _i(buried[_u(cell)])
        buried[_u(cell)] = 0
        return length

    length, gone, before, round_ = 0, 0, -1, 1
    for each in range(len(firsts)):
        cell, run = _i(firsts[each]), _u(each)
        while solid[_u(cell)]:
            covered = solid[_u(cell - 1)] & solid[_u(cell + 1)]
            for apart in range(1, middle + 1, 2):
                covered &= solid[_u(cell + steps[run, middle - apart])]
                covered &= solid[_u(cell + steps[run, middle + apart])]
            active[_u(length)], buried[_u(cell)] = cell, covered
            length, cell = length + 1 - _i(covered), cell + 1
    surface = active[:length].astype(np.int32)
    while gone > before:
        places[:] = 0
        for index in range(length):
            own = _u(run_at[active[index]])
            x = corners[own, 2] + _i(active[index]) - firsts[own]
            classes[index] = 4 * (corners[own, 0] & 1) + 2 * (corners[own, 1] & 1) + (x & 1)
            places[classes[index] + 1] += 1
        for entry in range(8):
            places[entry + 1] += places[entry]
        for index in range(length):
            layer[_u(places[classes[index]])] = active[index]
            places[classes[index]] += 1
        before, length = gone, 0
        for index in range(places[8]):
            at, cell, run = layer[index], _i(layer[index]), _u(run_at[layer[index]])
            role = judge(cell, run)
            if role != _SIMPLE:
                rounds[at] = rounds[at] if rounds[at] else round_
                joined[at] = min(joined[at] + (role in (_LINK, _ISTHMUS)), _LASTING)
                if joined[at] == _LASTING and role in (_TIP, _LINK):
                    continue
                if role != _TIP:
                    active[length] = cell
                    length += 1
                    continue
            solid[at], removed[_u(gone)] = 0, cell
            gone, length = gone + 1, bare(cell + 1, bare(cell - 1, length))
            for apart in range(1, middle + 1, 2):
                length = bare(cell + steps[run, middle - apart], length)
                length = bare(cell + steps[run, middle + apart], length)
        round_ += 1
    left = np.flatnonzero(solid)
    return left, removed[:gone].view(np.int32), rounds[left], surface
