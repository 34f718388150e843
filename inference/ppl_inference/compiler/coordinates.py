"""Positions in an array that depend on data and on the values of discrete latents."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import reduce
from typing import Any

import numpy as np


class Running(Enum):
    """What runs over an axis as a latent's value does, without being a latent of the model."""

    VALUE = auto()  # the value of the site that is being read
    GROUP = auto()  # a tree's stacked tables
    PARENT = auto()  # the state of a node's parent


VALUE = Running.VALUE

type Variable = str | Running


class Opaque(Exception):
    """The expression is not a lookup."""


@dataclass(frozen=True, eq=False)
class Index:
    """`offset[element] + sum(steps[latent][its value])`. A scalar offset holds for every element."""

    offset: np.ndarray
    steps: Mapping[Variable, np.ndarray] = field(default_factory=dict)

    def __add__(self, other: "Index") -> "Index":
        steps = {name: self.steps.get(name, 0) + step for name, step in other.steps.items()}
        zero = other.offset.ndim == 0 and other.offset == 0
        offset = self.offset if zero else np.asarray(self.offset + other.offset)
        return Index(offset, {**self.steps, **steps})

    def __mul__(self, factor: Any) -> "Index":
        if factor == 1:
            return self
        return Index(np.asarray(self.offset * factor), {name: s * factor for name, s in self.steps.items()})

    def is_value_of(self, name: Variable, size: int) -> bool:
        """Whether this is exactly that latent's value, which runs over all `size` positions."""
        only = list(self.steps) == [name] and self.offset.ndim == 0
        return only and np.array_equal(self.offset + self.steps[name], np.arange(size))


def constant(value: Any) -> Index:
    return Index(np.asarray(value))


def varying(name: Variable, size: int) -> Index:
    return Index(np.asarray(0), {name: np.arange(size)})


def ravel(coordinates: Sequence[Index], shape: Sequence[int]) -> Index:
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    parts = [coordinate * stride for coordinate, stride in zip(coordinates, strides)]
    return reduce(Index.__add__, parts) if parts else ZERO


ZERO = constant(0)
type Coordinates = tuple[Index, ...]
