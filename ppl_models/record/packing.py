"""Nested mappings, sequences, arrays and frames as plain JSON beside a list of flat arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus.storage import frame_as_bytes, frame_from_bytes


class Packer:
    """Collects the `arrays` of all that it packs. An array that it meets twice is held once."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._met: dict[int, tuple[Any, int]] = {}

    def pack(self, value: Any) -> Any:
        if value is None or (isinstance(value, str | int | float) and not isinstance(value, np.generic)):
            return value
        if isinstance(value, Mapping):
            return {"mapping": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return {"list" if isinstance(value, list) else "tuple": list(map(self.pack, value))}
        if isinstance(value, pl.DataFrame):
            return {"frame": self.pack(frame_as_bytes(value))}
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"a {type(value).__name__} cannot be saved")
        if id(value) not in self._met:
            self._met[id(value)] = value, len(self.arrays)
            self.arrays.append(array.ravel().view(np.uint8) if array.dtype == bool else array.ravel())
        return {"array": self._met[id(value)][1], "shape": array.shape, "bool": array.dtype == bool}


def unpack(packed: Any, array: Callable[[int], np.ndarray]) -> Any:
    """The inverse of `Packer.pack`, given a way to read each of its arrays."""
    match packed:
        case {"mapping": pairs}:
            return {unpack(key, array): unpack(item, array) for key, item in pairs}
        case {"list": items}:
            return [unpack(item, array) for item in items]
        case {"tuple": items}:
            return tuple(unpack(item, array) for item in items)
        case {"frame": content}:
            return frame_from_bytes(unpack(content, array))
        case {"array": number, "shape": shape, "bool": is_bool}:
            return (array(number).astype(bool) if is_bool else array(number)).reshape(shape)
    return packed
