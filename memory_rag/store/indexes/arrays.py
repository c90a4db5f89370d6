"""The array types of search, and the few operations on sorted and growing arrays that it needs."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]
Array = TypeVar("Array", bound=NDArray[Any])

NO_ROWS: Ints = np.zeros(0, dtype=np.int64)


def locate(ordered: Ints, wanted: Ints) -> tuple[Ints, Mask]:
    """Where each wanted number is in an ordered array, and whether it is there at all."""
    if not len(ordered):
        return np.zeros_like(wanted), np.zeros(wanted.shape, dtype=np.bool_)
    places = ordered[:-1].searchsorted(wanted)  # So that no place lies past the end.
    return places, ordered[places] == wanted


def look_up(ordered: Ints, values: NDArray[Any], wanted: Ints) -> Floats:
    """The value that goes with each wanted number, or 0."""
    if not len(ordered):
        return np.zeros(wanted.shape, dtype=np.float32)
    places, present = locate(ordered, wanted)
    found: Floats = np.multiply(values[places], present, dtype=np.float32)
    return found


def summed(keys: Ints, values: NDArray[Any]) -> tuple[Ints, Floats]:
    """The distinct keys in order, each with the sum of its values."""
    if not len(keys):
        return keys, np.zeros(0, dtype=np.float32)
    order = keys.argsort(kind="stable")
    keys = keys[order]
    firsts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    return keys[firsts], np.add.reduceat(values[order], firsts, dtype=np.float32)


def distinct(*arrays: Ints) -> Ints:
    """`np.unique` of them all. That takes several times as long for a few hundred numbers, and imports numpy.ma."""
    numbers = np.sort(np.concatenate(arrays))
    return numbers[np.concatenate([[True], numbers[1:] != numbers[:-1]])] if len(numbers) else numbers


def is_in(numbers: Any, wanted: Any) -> Mask:
    """`np.isin` for whole numbers, without the same costs."""
    return locate(np.sort(np.asarray(wanted, dtype=np.int64)), np.asarray(numbers))[1]


def best(rows: Ints, scores: Floats, count: int) -> Ints:
    """The `count` rows with the highest scores, best first. Of equals, the newest go first."""
    if len(rows) > count:
        high = scores >= np.partition(scores, -count)[-count]
        rows, scores = rows[high], scores[high]
    return rows[np.lexsort((-rows, -scores))[:count]]


def appended(buffer: Array, used: int, new: Any) -> Array:
    """The buffer with `new` after its first `used` rows. It is the same array, unless that had no room."""
    end = used + len(new)
    if end > len(buffer):
        # The system gives a page of memory only when it is first written, so the spare room is free.
        grown = np.empty_like(buffer, shape=(2 * end, *buffer.shape[1:]))
        grown[:used] = buffer[:used]
        buffer = grown
    buffer[used:end] = new
    return buffer
