"""Arrays that keep their meaning through NumPy, and report each step that a model takes with them.

The origin of a value is lost where NumPy gives no hook: in `np.asarray`, in `plain[tracked]`, in lists and in
Polars. Whoever relies on the steps must check the result by experiment.
"""

import sys
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppl_models.corpus.meaning import SOMETHING_LOCAL, Axis, Meaning, Role, labelled

# Of the arrays of one shape, the meanings of so many are remembered, since a loop may make millions.
_MAX_REMEMBERED = 256
_KEEPS_VALUES = (np.maximum, np.minimum, np.clip, np.where, np.stack, np.column_stack, np.concatenate)
_KEEPS_AXES = (np.where, np.clip, np.nan_to_num, np.round, np.copy, np.isin, np.digitize)


class Place(NamedTuple):
    """A function called on a line of the model."""

    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Step:
    """The `count`-th call at a `place`, with plain arrays. `meanings` are those of the tracked ones, in order."""

    place: Place
    count: int
    function: Any
    args: tuple[Any, ...]
    keywords: Mapping[str, Any]
    meanings: Sequence[Meaning]

    @cached_property
    def result(self) -> Any:
        return self.function(*self.args, **self.keywords)


class Unique(NamedTuple):
    """The arguments of a call of `np.unique`."""

    ar: np.ndarray
    return_index: bool = False
    return_inverse: bool = False
    return_counts: bool = False
    axis: int | None = None

    @classmethod
    def of(cls, args: Sequence[Any], keywords: Mapping[str, Any]) -> "Unique":
        return cls(*args, **{name: value for name, value in keywords.items() if name in cls._fields})

    def axes_of(self, grouped: Meaning) -> tuple[Axis | None, ...]:
        """Those of the inverse."""
        return grouped.axes if self.axis is None else (grouped.axes[self.axis],)


class Tracker:
    """The tracked arrays of one run of a model."""

    def __init__(self) -> None:
        self.calls: Counter[Place] = Counter()
        self._known: dict[tuple[int, ...], deque[tuple[np.ndarray, Meaning]]] = defaultdict(
            lambda: deque(maxlen=_MAX_REMEMBERED)
        )

    def result_of(self, step: Step) -> Any:
        """What the model gets from a step."""
        return step.result

    def track(self, array: np.ndarray, meaning: Meaning | None = None) -> "Tracked":
        tracked = array.view(Tracked)
        tracked.tracker, tracked.original = self, array
        if meaning is not None:
            tracked.meaning = self.remember(array, meaning)
        return tracked

    def remember(self, array: np.ndarray, meaning: Meaning) -> Meaning:
        """The meaning, without any axis that does not fit the array."""
        axes = meaning.axes if len(meaning.axes) == array.ndim else (None,) * array.ndim
        fitting = tuple(axis if axis and axis.size == size else None for axis, size in zip(axes, array.shape))
        meaning = replace(meaning, axes=fitting)
        if meaning.values or any(fitting):
            self._known[array.shape].appendleft((array, meaning))
        return meaning

    def meaning_of(self, array: np.ndarray) -> Meaning | None:
        """That of the tracked array which this one is, or is a copy of, as JAX makes to change a dtype."""
        known = self._known.get(array.shape, ())
        for other, meaning in known:
            if (other.ctypes.data, other.strides) == (array.ctypes.data, array.strides):
                return meaning
        if array.dtype.kind not in "biuf" or not array.size or array.min() == array.max():
            return None  # it could be a copy of anything
        alike = (pair for pair in known if pair[0].dtype.kind == array.dtype.kind)
        return next((m for other, m in alike if np.array_equal(other.astype(array.dtype), array)), None)

    def call(self, function: Any, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
        plain_args, plain_keywords = plain(args), plain(dict(keywords))
        if (place := _place(function)) is None or keywords.get("out") is not None:
            result = function(*plain_args, **plain_keywords)
            return result if keywords.get("out") is None else self._tracked(result, None)
        if function == np.add.at and isinstance(args[1], tuple):
            self.remember(plain_args[0], Meaning(tuple(_meaning(index).values for index in args[1])))
        self.calls[place] += 1
        meanings = [array.meaning for array in leaves((args, keywords)) if isinstance(array, Tracked)]
        result = self.result_of(
            Step(place, self.calls[place], function, plain_args, plain_keywords, meanings)
        )
        if function is np.unique:
            return self._groups(Unique.of(plain_args, plain_keywords), meanings[0], result)
        is_array = type(result) is np.ndarray
        return self._tracked(result, _derived(function, args, keywords, result) if is_array else None)

    def _groups(self, call: Unique, grouped: Meaning, result: Any) -> Any:
        tracked = self._tracked(result, None)
        if not call.return_inverse or isinstance(inverse := result[1 + call.return_index], Tracked):
            return tracked
        role = Role.LOCAL if grouped.is_local_index else Role.GROWING
        meaning = Meaning(call.axes_of(grouped), Axis("group", role, result[0].shape[call.axis or 0]))
        return tuple(self.track(part, meaning) if part is inverse else t for part, t in zip(result, tracked))

    def _tracked(self, result: Any, meaning: Meaning | None) -> Any:
        if type(result) in (tuple, list):
            return type(result)(self._tracked(part, None) for part in result)
        return self.track(result, meaning) if type(result) is np.ndarray else result


class Tracked(np.ndarray):
    """An array of a corpus, or one that was computed from such arrays."""

    tracker: Tracker
    meaning: Meaning
    original: np.ndarray | None

    def __array_finalize__(self, source: Any) -> None:
        self.tracker = getattr(source, "tracker", None) or Tracker()
        self.meaning, self.original = Meaning((None,) * self.ndim), None

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        return self.tracker.call(ufunc if method == "__call__" else getattr(ufunc, method), args, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return self.tracker.call(function, tuple(args), keywords)

    def __getitem__(self, index: Any) -> Any:
        return self.tracker.call(np.ndarray.__getitem__, (self, index), {})

    def __iter__(self) -> Iterator[Any]:
        return iter(plain(self))

    def __repr__(self) -> str:
        return repr(plain(self))

    def __str__(self) -> str:
        return str(plain(self))

    # NumPy's own versions of these would show only a sum, and divide it by the new length.
    def mean(self, *args: Any, **keywords: Any) -> Any:
        return np.mean(self, *args, **keywords)

    def std(self, *args: Any, **keywords: Any) -> Any:
        return np.std(self, *args, **keywords)

    def var(self, *args: Any, **keywords: Any) -> Any:
        return np.var(self, *args, **keywords)

    def astype(self, *args: Any, **keywords: Any) -> Any:
        return self.tracker.track(plain(self).astype(*args, **keywords), self.meaning)

    def reshape(self, *args: Any, **keywords: Any) -> Any:
        return self._rearranged(plain(self).reshape(*args, **keywords))

    def ravel(self, *args: Any, **keywords: Any) -> Any:
        return self._rearranged(plain(self).ravel(*args, **keywords))

    def _rearranged(self, array: np.ndarray) -> "Tracked":
        return self.tracker.track(
            array, self.meaning if array.shape == self.shape else replace(self.meaning, axes=())
        )

    def copy(self, *args: Any, **keywords: Any) -> Any:
        return self.tracker.track(plain(self).copy(*args, **keywords), self.meaning)


def plain(value: Any) -> Any:
    """With plain arrays for tracked ones, also inside lists, tuples and dicts."""
    if isinstance(value, Tracked):
        return value.view(np.ndarray) if value.original is None else value.original
    if type(value) in (tuple, list):
        return type(value)(map(plain, value))
    return {name: plain(part) for name, part in value.items()} if type(value) is dict else value


def leaves(value: Any) -> Iterator[Any]:
    """Whatever is inside lists, tuples and dicts."""
    if isinstance(value, tuple | list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from leaves(part)
    else:
        yield value


def _place(function: Any) -> Place | None:
    """None for a step that JAX or NumPyro takes, which is no part of the model."""
    frame = sys._getframe()
    while (module := frame.f_globals.get("__name__", "")) == __name__ or module.partition(".")[0] == "numpy":
        assert frame.f_back is not None
        frame = frame.f_back
    if module.partition(".")[0] in ("jax", "numpyro", "ppl_inference"):
        return None
    owner = getattr(getattr(function, "__self__", None), "__name__", "")
    return Place(frame.f_code.co_filename, frame.f_lineno, f"{owner} {function.__name__}")


def _meaning(value: Any) -> Meaning:
    return value.meaning if isinstance(value, Tracked) else Meaning(())


def _derived(
    function: Any, args: tuple[Any, ...], keywords: Mapping[str, Any], result: np.ndarray
) -> Meaning:
    first = _meaning(args[0]) if args else Meaning(())
    if function is np.ndarray.__getitem__:
        return Meaning(_indexed(first.axes, args[1]), first.values, first.column)
    if function is np.bincount:
        return Meaning((first.values,))
    if function is np.flatnonzero and len(first.axes) == 1 and first.axes[0]:
        return Meaning((first.axes[0].part(result),), first.axes[0])
    operands = list(leaves(args))
    values = _values(function, operands[1:] if function is np.where else operands, result)
    if function in (np.stack, np.column_stack) and args:
        axis = keywords.get("axis", args[1] if len(args) > 1 else 0) if function is np.stack else 1
        return Meaning(_stacked(args[0], axis, result.ndim), values)
    if (isinstance(function, np.ufunc) and function.signature is None) or function in _KEEPS_AXES:
        columns = {_meaning(operand).column for operand in operands if isinstance(operand, Tracked)}
        return Meaning(
            _broadcast(operands, result.ndim), values, columns.pop() if len(columns) == 1 else None
        )
    return Meaning((), values)


def _values(function: Any, operands: Sequence[Any], result: np.ndarray) -> Axis | None:
    if result.dtype.kind not in "iu":
        return None
    pointed_to = {_meaning(operand).values for operand in operands if isinstance(operand, Tracked)}
    if len(pointed_to) == 1 and function in _KEEPS_VALUES:
        return pointed_to.pop()
    return SOMETHING_LOCAL if any(axis and axis.role is Role.LOCAL for axis in pointed_to) else None


def _broadcast(operands: Sequence[Any], ndim: int) -> tuple[Axis | None, ...]:
    known = [_meaning(operand).axes for operand in operands]
    return tuple(
        next((axes[place] for axes in known if len(axes) >= -place and axes[place]), None)
        for place in range(-ndim, 0)
    )


def _stacked(parts: Sequence[Any], axis: int, ndim: int) -> tuple[Axis | None, ...]:
    """Columns that are stacked by hand name the new axis, as those of a design do."""
    axes = list(_broadcast(list(parts), ndim - 1))
    names = [_meaning(part).column for part in parts]
    labels = [name or f"column {number}" for number, name in enumerate(names)]
    is_named = any(names) and len(set(labels)) == len(labels)
    axes.insert(axis % ndim, labelled("covariate", labels) if is_named else None)
    return tuple(axes)


def _indexed(axes: Sequence[Axis | None], index: Any) -> tuple[Axis | None, ...]:
    parts = index if isinstance(index, tuple) else (index,)
    if any(part is Ellipsis for part in parts) or sum(np.ndim(plain(part)) > 0 for part in parts) > 1:
        return ()
    waiting, found = list(axes), list[Axis | None]()
    for part in parts:
        axis = None if part is None or not waiting else waiting.pop(0)
        if part is None or (isinstance(part, slice) and part == slice(None)):
            found.append(axis)
        elif isinstance(part, slice) or (np.ndim(plain(part)) == 1 and np.asarray(part).dtype == bool):
            found.append(axis and axis.part(plain(part)))
        elif np.ndim(plain(part)):
            found += _meaning(part).axes or [None] * np.ndim(plain(part))
    return (*found, *waiting)
