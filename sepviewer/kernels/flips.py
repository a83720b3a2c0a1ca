"""Mirror images and quarter turns, by which a few examples stand for every direction."""

from sepviewer.data.arrays import Array

FLIPS = 8
"""The first four only mirror."""


def flipped(array: Array, flip: int, square: bool) -> Array:
    """View (…, z, y, x) values in one of `FLIPS`. Only `square` pixels can be turned."""
    flip_x, flip_y, turn = (flip >> bit & 1 for bit in range(3))
    flip_z = flip_x ^ flip_y ^ turn
    array = array[..., :: 1 - 2 * flip_z, :: 1 - 2 * flip_y, :: 1 - 2 * flip_x]
    return array.swapaxes(-1, -2) if turn and square else array
