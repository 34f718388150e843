"""A corpus that hands a model its arrays and sizes with their meanings."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ppl_models.corpus import columns
from ppl_models.corpus.meaning import Axes, Axis, Meaning, Role, Size, labelled
from ppl_models.corpus.plates import Views
from ppl_models.corpus.rows import Messages, Threads
from ppl_models.corpus.tracking import Tracker, plain
from ppl_models.corpus.vectors import Vectors
from ppl_models.corpus.views import Replies, Sentences, Words

type Meanings = Mapping[str, Callable[[Any], Meaning | Axis]]


def tagged(corpus: Views, axes: Axes, tracker: Tracker) -> Any:
    """It reads like the corpus itself."""
    return _Tagged(corpus, axes, tracker, axes.thread, _of_corpus(axes))


class _Tagged:
    """A view whose arrays run over `rows`, unless `meanings` say otherwise. For a size, they give its axis."""

    def __init__(self, view: Any, axes: Axes, tracker: Tracker, rows: Axis, meanings: Meanings) -> None:
        self._view, self._axes, self._tracker = view, axes, tracker
        self._rows, self._meanings = rows, meanings

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._view)

    def __len__(self) -> int:
        return len(self._view)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._view, name)
        if inspect.ismethod(value):
            return partial(self._call, name)
        vars(self)[name] = self._tag(name, value, None)
        return vars(self)[name]

    def _call(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        result = getattr(self._view, name)(*plain(args), **plain(keywords))
        return self._tag(name, result, next(iter((*args, *keywords.values())), None))

    def _tag(self, name: str, value: Any, argument: Any) -> Any:
        if view := _view_of(value, argument, self._axes, self._rows):
            return _Tagged(value, self._axes, self._tracker, *view)
        if isinstance(value, np.ndarray):
            meaning = self._meanings[name](argument) if name in self._meanings else Meaning((self._rows,))
            assert isinstance(meaning, Meaning)
            return self._tracker.track(value, meaning)
        axis = self._meanings[name](argument) if name in self._meanings else None
        return Size.of(axis) if isinstance(axis, Axis) else value


def _of_corpus(axes: Axes) -> Meanings:
    return {
        "num_threads": lambda _: axes.thread,
        "num_authors": lambda _: axes.author,
        "placeholder": lambda _: Meaning((axes.message,)),
        "eras": lambda count: Meaning((axes.thread,), Axis("era", Role.FIXED, count)),
    }


def _view_of(view: Any, argument: Any, axes: Axes, rows: Axis) -> tuple[Axis, Meanings] | None:
    """What a view runs over, and the meanings of its arrays. `argument` is what it was asked for by."""
    if isinstance(view, Words):
        tokens, vocabulary = axes.tokens(view.field), axes.vocabulary(view.field)
        return tokens, {
            **_indices(axes, tokens),
            "id": lambda _: Meaning((tokens,), vocabulary),
            "vocab_size": lambda _: vocabulary,
            **dict.fromkeys(("matching", "frequencies"), lambda _: Meaning((vocabulary,))),
        }
    if isinstance(view, Replies):
        units = axes.replies(argument)
        return units, {
            **_indices(axes, units),
            "of_word": lambda _: Meaning((axes.tokens("comment_words"),), units),
            "of_message": lambda _: Meaning((axes.message,), units),
        }
    if isinstance(view, Sentences):
        return axes.sentence, _indices(axes, axes.sentence)
    if isinstance(view, Messages | Threads):
        units = axes.message if isinstance(view, Messages) else axes.thread
        return units, {
            **_indices(axes, units),
            "depth": lambda _: Meaning((units,), column="depth"),
            "periods": lambda count: Meaning((units, Axis("period", Role.FIXED, count))),
        }
    return _column_of(view, argument, axes, rows)


def _column_of(view: Any, name: Any, axes: Axes, rows: Axis) -> tuple[Axis, Meanings] | None:
    if isinstance(view, columns.Numbers):
        return rows, dict.fromkeys(("value", "standard"), lambda _: Meaning((rows,), column=name))
    if isinstance(view, Vectors):
        coordinate = Axis("coordinate", Role.FIXED, view.size)
        arrays = dict.fromkeys(("value", "standard"), lambda _: Meaning((rows, coordinate)))
        return rows, {**arrays, "size": lambda _: coordinate}
    if isinstance(view, columns.Design):
        return rows, {"matrix": lambda _: Meaning((rows, labelled("covariate", view.names)))}
    if not isinstance(view, columns.Categories | columns.Lists):
        return None
    levels = labelled(name, view.levels)
    units = axes.items(name, rows, view.row) if isinstance(view, columns.Lists) else rows
    return units, {
        "id": lambda _: Meaning((units,), levels),
        "size": lambda _: levels,
        "row": lambda _: Meaning((units,), rows),
        "find": lambda _: Meaning((None,), levels),
        "indicator": lambda _: Meaning((rows, levels)),
    }


def _indices(axes: Axes, units: Axis) -> Meanings:
    """The arrays that have one name in every view."""
    return {
        "thread": lambda _: Meaning((units,), axes.thread),
        "message": lambda _: Meaning((units,), axes.message),
        "post": lambda _: Meaning((units,), axes.message),
        "sentence": lambda _: Meaning((units,), axes.sentence),
        "author": lambda _: Meaning((units,), axes.author),
        "parent": lambda _: Meaning((units,), units),
    }
