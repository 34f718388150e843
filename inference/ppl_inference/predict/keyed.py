"""Random numbers that are named by what they are for, so that a unit draws the same ones in any company.

Each element has a 32-bit key, made from its unit's key and its place in the unit. A number is a hash of that key and
a counter. The functions on keys and uniforms take NumPy and JAX arrays alike.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

_GOLDEN = np.uint32(0x9E3779B9)
# A gamma proposal takes this many uniforms.
GAMMA_USES = 3


def mix(bits: Any) -> Any:
    """Wellons's `lowbias32`, a bijection in which each bit of the input flips each of the output half the time."""
    bits = (bits ^ bits >> 16) * np.uint32(0x7FEB352D)
    bits = (bits ^ bits >> 15) * np.uint32(0x846CA68B)
    return bits ^ bits >> 16


def branch(keys: Any, numbers: Any) -> Any:
    """A key for each pair of a key and a number."""
    return mix(keys + mix(numbers.astype(np.uint32) + _GOLDEN))


def content_keys(values: np.ndarray, unit: np.ndarray, num_units: int, seed: int) -> np.ndarray:
    """A key for each unit, from the seed and its bag of whole numbers."""
    keys = np.zeros(num_units, np.uint32)
    np.add.at(keys, unit, branch(np.uint32(zlib.crc32(str(seed).encode())), values))
    return mix(keys)


def element_keys(unit_keys: np.ndarray, site: str, unit: np.ndarray, order: np.ndarray | None = None) -> Any:
    """For elements of a site in these units, counted within each unit by `order` or else as they stand."""
    return branch(mix(unit_keys + np.uint32(zlib.crc32(site.encode())))[unit], ranks(unit, order))


def ranks(unit: np.ndarray, order: np.ndarray | None) -> np.ndarray:
    by_unit = np.argsort(unit, kind="stable") if order is None else np.lexsort((order, unit))
    sizes = np.bincount(unit)
    rank = np.empty(len(unit), np.int64)
    rank[by_unit] = np.arange(len(unit)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return rank


def uniform(keys: Any) -> Any:
    """Strictly between 0 and 1."""
    return ((keys >> 9).astype(np.int32).astype(np.float32) + 0.5) * np.float32(2**-23)


def normal(first: Any, second: Any) -> Any:
    """From two uniforms, by Box and Muller's method."""
    xp = first.__array_namespace__()
    return xp.sqrt(-2 * xp.log(first)) * xp.cos(np.float32(2 * np.pi) * second)


@dataclass(frozen=True)
class Noise:
    """The numbers of one step of each particle."""

    counters: np.ndarray  # (particle, 1)

    @classmethod
    def of(cls, num_particles: int) -> "Noise":
        return cls(mix(np.arange(1, num_particles + 1, dtype=np.uint32))[:, None])

    def __len__(self) -> int:
        return len(self.counters)

    def at(self, number: int) -> "Noise":
        """Independent numbers for the `number`-th use."""
        return Noise(branch(self.counters, np.array([number])))

    def keys(self, keys: np.ndarray) -> np.ndarray:
        """(particle, element)."""
        return mix(keys + self.counters)

    def uniform(self, keys: np.ndarray) -> np.ndarray:
        return uniform(self.keys(keys))

    def normal(self, keys: np.ndarray) -> np.ndarray:
        return normal(self.at(0).uniform(keys), self.at(1).uniform(keys))

    def log_gamma(self, keys: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """The log of a gamma draw for each of the shapes (particle, element). A shape of 0 gives -inf."""
        drawn, flat = self.keys(keys).ravel(), shapes.astype(np.float32).ravel()
        logs, waiting = np.empty_like(flat), np.arange(len(flat))
        while len(waiting):
            drawn = mix(drawn + _GOLDEN)
            with np.errstate(all="ignore"):
                logs[waiting], rejected = propose_log_gamma(drawn, flat)
            waiting, drawn, flat = waiting[rejected], drawn[rejected], flat[rejected]
        return logs.reshape(shapes.shape)


def propose_log_gamma(keys: Any, shapes: Any) -> tuple[Any, Any]:
    """One try of Marsaglia and Tsang's method: the log of a draw, and whether it is rejected."""
    xp = keys.__array_namespace__()
    first, second, third = (uniform(mix(keys ^ np.uint32(use + 1))) for use in range(GAMMA_USES))
    scale = xp.where(shapes < 1, shapes + 1, shapes) - np.float32(1 / 3)
    t = normal(first, second) / xp.sqrt(9 * scale)
    log_cube = 3 * xp.log1p(t)
    # Given acceptance, `spare` is the log of a fresh uniform, and Gamma(a) is Gamma(a + 1) times U^(1/a).
    spare = xp.log(third) - scale * (log_cube - t * (3 - t * (1.5 - t)))
    shrink = xp.where(shapes == 0, -np.inf, xp.where(shapes < 1, spare / shapes, 0))
    return xp.log(scale) + log_cube + shrink, (t <= -1) | (spare > 0)
