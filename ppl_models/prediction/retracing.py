"""Sparing a small input the tracing of the model, which is most of the time that it would take.

The model is traced once on a corpus that hands it slots for arrays, and notes all that it reads. That trace
serves any corpus that gives the same answers, but for the values in those arrays.
"""

import inspect
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Number
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ppl_inference import Trace, fill_slots, slot
from ppl_models.corpus import Corpus
from ppl_models.models import Model
from ppl_models.prediction.company import Settled, settled
from ppl_models.record.record import Record

# A corpus is small up to this many tokens. Its fields are then lengthened to one of a few sizes.
_LENGTHS = (1024, 4096, 16384)
_MAX_KEPT = 16
_SLOT_TYPES = (np.bool_, np.int32, np.float32)

type Path = Callable[[Corpus], Any]


def padded(corpus: Corpus, fields: list[str]) -> Corpus:
    """`corpus.padded()`. If it is small, the stand-in post and reply round up the lengths of these fields."""
    corpus = corpus.padded()
    contents = corpus.contents
    if len(contents.word) > _LENGTHS[-1]:
        return corpus
    repeats = np.ones(len(contents.word), int)
    for field in fields:
        length = len(getattr(corpus, field))
        repeats[-1 if field == "comment_words" else -2] = 1 + min(n for n in _LENGTHS if n >= length) - length
    by_token = {
        name: getattr(contents, name) for name in ("word", "message", "sentence_start", "word_author")
    }
    longer: dict[str, Any] = {
        name: np.repeat(array, repeats) for name, array in by_token.items() if array is not None
    }
    return Corpus(replace(contents, **longer))


class _Reads(NamedTuple):
    """What the model asked for, each with the answer that it got."""

    arrays: list[tuple[Path, np.ndarray]]
    others: list[tuple[Path, Any]]

    def arrays_in(self, corpus: Corpus) -> list[np.ndarray] | None:
        """None unless the model would take the same steps on this corpus."""
        if not all(_is_same(path(corpus), answer) for path, answer in self.others):
            return None
        arrays = [path(corpus) for path, _ in self.arrays]
        alike = all((a.shape, a.dtype) == (b.shape, b.dtype) for a, (_, b) in zip(arrays, self.arrays))
        return arrays if alike else None


class Traces:
    """One model's traces on small corpora."""

    def __init__(self, model: Model) -> None:
        self._model, self._takes_slots = model, True
        self._kept: deque[tuple[_Reads, Trace]] = deque(maxlen=_MAX_KEPT)

    def on(self, corpus: Corpus) -> Trace:
        if not self._takes_slots or len(corpus.contents.word) > 3 * _LENGTHS[-1]:
            return self._model.trace(corpus)
        for reads, trace in tuple(self._kept):
            if (arrays := reads.arrays_in(corpus)) is not None:
                return fill_slots(trace, arrays)
        reads = _Reads([], [])
        try:
            trace = self._model.trace(_watched(corpus, lambda whole: whole, reads))
            filled = fill_slots(trace, [array for _, array in reads.arrays])
        except Exception:  # it computes with NumPy or Polars; any other fault shows again
            plain = self._model.trace(corpus)
            self._takes_slots = False
            return plain
        self._kept.appendleft((reads, trace))
        return filled


_KEPT: WeakKeyDictionary[Record, tuple[Settled, Traces]] = WeakKeyDictionary()


def settled_model(fit: Record) -> Settled:
    """The fit's model with its training statistics. They are found, and tried out, on first use."""
    if fit not in _KEPT:
        _KEPT[fit] = settled(fit.model, fit.stand_in), Traces(fit.model)
    return _KEPT[fit][0]


def trace_on(fit: Record, corpus: Corpus) -> Trace:
    """The model's trace on new threads."""
    model = settled_model(fit)
    return model.trace(corpus) if model.statistics else model.checked(_KEPT[fit][1].on(corpus))


class _View:
    def __init__(self, target: Any, path: Path, reads: _Reads) -> None:
        self._target, self._path, self._reads = target, path, reads

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._target)

    def __len__(self) -> int:
        return self._ask(len)

    def __getattr__(self, name: str) -> Any:
        is_method = inspect.ismethod(getattr(self._target, name))
        return partial(self._call, name) if is_method else self._ask(attrgetter(name))

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_plain([*args, *kwargs.values()]):
            raise TypeError(f"the call of {name} cannot be repeated")
        return self._ask(methodcaller(name, *args, **kwargs))

    def _ask(self, step: Callable[[Any], Any]) -> Any:
        path = self._path
        return _watched(step(self._target), lambda corpus: step(path(corpus)), self._reads)


def _watched(value: Any, path: Path, reads: _Reads) -> Any:
    if isinstance(value, np.ndarray) and value.dtype in _SLOT_TYPES:
        reads.arrays.append((path, value))
        return slot(len(reads.arrays) - 1, value)
    if _is_plain(value):
        reads.others.append((path, value))
        return value
    if type(value).__module__.startswith("ppl_models.corpus") and not hasattr(value, "log_prob"):
        return _View(value, path, reads)
    raise TypeError(f"a {type(value).__name__} cannot be watched")


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | Number | np.ndarray)


def _is_same(value: Any, earlier: Any) -> bool:
    return value is earlier or np.array_equal(value, earlier)
