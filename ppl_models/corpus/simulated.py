"""Putting the values that a simulation drew in the place of a corpus's observed ones."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus import derived
from ppl_models.corpus.arrays import MICROSECONDS_A_DAY, grouped, run_starts
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.encoding import FIELDS
from ppl_models.corpus.observed import ColumnValues, Observed, ReplyAuthors, WordIds
from ppl_models.corpus.plates import Views
from ppl_models.corpus.tokens import joined
from ppl_models.corpus.views import COUNT_BY
from ppl_models.errors import InputError

_ATTRIBUTES = {
    **dict.fromkeys(("numbers", "vectors"), ("value", "standard")),
    **dict.fromkeys(("categories", "lists"), ("id",)),
}


def with_observed(
    corpus: Views, changes: Sequence[tuple[Any, Any]], truth: Mapping[str, Any] | None
) -> Contents:
    """`changes` pairs an array of one of the views with its replacement."""
    values = {}
    for original, new in changes:
        key = _find(corpus, original)
        values[key] = np.asarray(new)
        if np.shape(new) != np.shape(original):
            raise InputError(
                f"the values for {'.'.join(key)} have shape {np.shape(new)}, not {np.shape(original)}."
            )
    return with_values(corpus, values, truth)


def with_values(
    corpus: Views, values: Mapping[Observed, np.ndarray], truth: Mapping[str, Any] | None
) -> Contents:
    contents = replace(corpus.contents, truth=truth, files=())
    fields = {}
    for key, new in values.items():
        if isinstance(key, WordIds):
            fields[key.field] = _indices(new, getattr(corpus, key.field).vocab_size, key)
        elif isinstance(key, ReplyAuthors):
            contents = _with_repliers(contents, corpus, key.count_by, _indices(new, corpus.num_authors, key))
        else:
            contents = _with_column(contents, corpus, key, new)
    return with_words(contents, corpus.contents, fields, "sentence" in corpus.axes()) if fields else contents


def _find(corpus: Views, original: Any) -> Observed:
    if (key := identify(corpus, original)) is not None:
        return key
    raise InputError(
        "an observed array is not one of the corpus's own, so its simulated values have no place. "
        "Observe word ids, reply authors or a column's values as the corpus gives them."
    )


def identify(corpus: Views, original: Any) -> Observed | None:
    """Which of the corpus's arrays this is. Identity decides; among equal arrays, one of a view in use."""
    in_use = list(observable(corpus))
    for key, array in in_use:
        if array is original:
            return key
    for key, array in in_use:
        if np.array_equal(array, original):
            return key
    twins = observable(_fully_opened(corpus))
    return next((key for key, array in twins if np.array_equal(array, original)), None)


def stacked_columns(corpus: Views, array: np.ndarray) -> bool:
    """Whether it is a matrix whose every column is another of the corpus's own arrays."""
    if np.ndim(array) != 2 or not identify(corpus, array[:, 0]):
        return False
    keys = [identify(corpus, column) for column in array.T]
    return all(keys) and len(set(keys)) == len(keys)


def sites_of_words(corpus: Views, observations: Mapping[str, Any]) -> list[str]:
    return [name for name, array in observations.items() if isinstance(identify(corpus, array), WordIds)]


def rows_of_authors(corpus: Views, array: np.ndarray) -> np.ndarray | None:
    """The messages whose authors the array holds, if it is `messages.author` or `threads.author`."""
    options = (np.arange(len(corpus.messages)), corpus.threads.post)
    return next((rows for rows in options if np.array_equal(corpus.messages.author[rows], array)), None)


def observable(corpus: Views) -> Iterator[tuple[Observed, np.ndarray]]:
    """The arrays of the views in use."""
    axes = corpus.axes()
    for field in FIELDS:
        if field in axes:
            yield WordIds(field), getattr(corpus, field).id
    for count_by in COUNT_BY:
        if f"replies_{count_by}" in axes:
            yield ReplyAuthors(count_by=count_by), corpus.replies(count_by).author
    for rows in (corpus.threads, corpus.messages):
        for (kind, name), view in rows.asked.items():
            for attribute in _ATTRIBUTES[kind]:
                yield ColumnValues(rows.scope, kind, name, attribute), getattr(view, attribute)


def _fully_opened(corpus: Views) -> Views:
    twin = Views(corpus.contents)
    for field in FIELDS:
        getattr(twin, field)
    for count_by in COUNT_BY:
        twin.replies(count_by)
    for rows in (twin.threads, twin.messages):
        for name in twin.encoder.columns[rows.scope]:
            for kind in _ATTRIBUTES:
                with suppress(InputError):
                    getattr(rows, kind)(name)
    return twin


def _indices(values: np.ndarray, size: int, key: Observed) -> np.ndarray:
    if not np.all((values >= 0) & (values < size) & (values == np.floor(values))):
        raise InputError(f"the values for {'.'.join(key)} must be whole numbers from 0 to {size - 1}.")
    return values.astype(np.int32)


def with_words(contents: Contents, source: Contents, fields: dict[str, np.ndarray], stops: bool) -> Contents:
    if "words" in fields and len(fields) > 1:
        raise InputError("words holds the post and comment words, so they cannot be simulated as well as it.")
    word = source.word.copy()
    rewritten = np.any([source.covered_by(field) for field in fields], axis=0)
    keep = ~rewritten[source.message]  # A rewritten message keeps none of its real words.
    for field, ids in fields.items():
        positions = source.in_field(field)
        word[positions], keep[positions] = source.encoder.to_words[field][ids], True
    word, message = word[keep], source.message[keep]
    starts, strings = run_starts(source.sentence[keep]), source.encoder.vocabulary
    # For a model of sentences, full stops let the text be read again into the same ones.
    ends = np.roll(starts, -1) & (stops and source.encoder.splitting == "built-in")
    text = joined(
        word + len(strings) * ends, message, [*strings, *(f"{s}." for s in strings)], len(source.table)
    )
    unchanged = pl.lit(pl.Series(~rewritten))
    return replace(
        contents,
        table=contents.table.with_columns(
            title=pl.when(unchanged).then("title"),
            text=pl.when(unchanged).then("text").otherwise(pl.lit(text)),
        ),
        word=word,
        message=message,
        sentence_start=starts,
        word_author=None if contents.word_author is None else contents.word_author[keep],
    )


def with_authors(corpus: Views, rows: np.ndarray, drawn: np.ndarray) -> Contents:
    """With these authors for these messages. Unknown authors stay unknown."""
    contents = corpus.contents
    author = contents.author.copy()
    author[rows] = drawn
    names = pl.Series(corpus.authors, dtype=pl.String)[author]
    table = contents.table.with_columns(author=pl.when(pl.Series(contents.known)).then(names))
    return replace(contents, table=table, author=author)


def _with_repliers(contents: Contents, corpus: Views, count_by: str, drawn: np.ndarray) -> Contents:
    """A message takes the author of its first unit."""
    unit = corpus.replies(count_by).of_message
    contents = with_authors(Views(contents), unit >= 0, drawn[unit[unit >= 0]])
    responder = word_author = None
    if count_by == "response":
        responder = np.maximum(unit, 0)
    elif count_by == "verbosity":
        word_author = contents.author[contents.message]
        word_author[contents.in_field("comment_words")] = drawn
    return replace(contents, responder=responder, word_author=word_author)


def _with_column(contents: Contents, corpus: Views, key: ColumnValues, new: np.ndarray) -> Contents:
    scope, kind, name, attribute = key
    view = getattr(getattr(corpus, scope), kind)(name)
    rows = corpus.threads.post if scope == "threads" else np.arange(len(contents.table))
    table = contents.table
    old = derived.column(table, name)
    if kind == "numbers":
        new = new.astype(np.float32)
        statistics = contents.encoder.columns[scope][name]
        values = pl.Series(new, dtype=pl.Float64)
        if attribute == "standard":
            values = values * statistics.sd + statistics.mean
        if old.dtype == pl.Datetime or old.dtype == pl.Date:
            values = (values * MICROSECONDS_A_DAY).cast(pl.Int64).cast(pl.Datetime("us")).cast(old.dtype)
    elif kind == "vectors":
        new = new.astype(np.float32)
        values = pl.Series(new).arr.to_list()
        old = values.clear(len(old))
    else:
        new = _indices(new, view.size, key)
        values = pl.Series(view.levels)[new]
    if kind == "lists":
        values = grouped(values, view.row, len(rows))
        values = values if old.dtype == pl.List else values.list.join(",")
    else:
        rows, values = rows[view.known], values.filter(view.known)
    source = np.arange(len(table))
    source[rows] = len(table) + np.arange(len(rows))
    column = pl.concat([old.cast(values.dtype, strict=False), values])[source].alias(name)
    drawn = {other: array for other, array in contents.drawn.items() if other[2] != name}
    drawn[scope, kind, name, attribute] = new
    return replace(contents, table=table.with_columns(column), drawn=drawn)
