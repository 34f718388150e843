"""Operations on arrays of indices that may have an entry for each of a hundred million tokens."""

from weakref import WeakValueDictionary

import numpy as np

_MIN_SHARED = 2**20

_ranges: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


def in_order(size: int) -> np.ndarray:
    """`arange(size)`. Long ones are one array for as long as anybody holds it, so it must not be written to."""
    if (found := _ranges.get(size)) is None:
        found = np.arange(size, dtype=np.int32 if size < 2**31 else np.int64)
        if size >= _MIN_SHARED:
            found.flags.writeable = False
            _ranges[size] = found
    return found


def is_rising(index: np.ndarray) -> bool:
    return index is _ranges.get(len(index)) or bool((index[1:] > index[:-1]).all())
