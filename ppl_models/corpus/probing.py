"""A small stand-in for a corpus in which no two axes have the same size.

Tracing a model on a corpus and on its probe tells which axis of a site runs over what.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from ppl_models.corpus.arrays import Ints, owners, run_starts
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.encoding import FIELDS, Encoding
from ppl_models.corpus.rows import Messages, Threads
from ppl_models.corpus.tokens import joined
from ppl_models.corpus.views import Sentences, Words, count_replies
from ppl_models.errors import InputError

# More than a probe's tokens.
_LARGE = 2_000


def probe(real: Contents, in_use: Iterable[int]) -> Contents:
    """Its sizes also differ from those `in_use`, which is how it learns of lists: counting them all is slow."""
    taken = {*_sizes(real), *in_use}
    for seed in itertools.count():
        contents = _draw(real, np.random.default_rng(seed))
        sizes = _sizes(contents)
        if len(set(sizes) - taken) == len(sizes):
            break
    taken |= set(sizes)
    return replace(contents, drawn=_lists(contents, (n for n in itertools.count(50) if n not in taken)))


def _sizes(contents: Contents) -> list[int]:
    fields = [Words(contents, field) for field in FIELDS]
    sizes = [int(contents.is_post.sum()), len(contents.table), contents.num_authors]
    sizes += [size for words in fields for size in (len(words), words.vocab_size)]
    sizes += [len(count_replies(contents, fields[2], count_by)) for count_by in ("response", "comment")]
    # Each message with a word has a sentence, so a large corpus need not be split to rule out a tie.
    if run_starts(contents.message).sum() < _LARGE:
        with suppress(InputError):
            sizes.append(len(Sentences(contents)))
    return sizes


def _draw(real: Contents, rng: np.random.Generator) -> Contents:
    thread = owners(rng.integers(3, 7, rng.integers(7, 24)))
    is_post = run_starts(thread)
    size = len(thread)
    message = owners(rng.integers(2, 8, size))
    first = len(real.encoder.vocabulary)
    encoder, word = _dummy_words(real.encoder, len(message), rng)
    names = pl.Series([f"\x00author{number}" for number in range(rng.integers(3, 20))])
    author = rng.integers(0, len(names), size, np.int32)
    ids = pl.int_range(size, eager=True).cast(pl.String)
    post = np.flatnonzero(is_post)[thread]
    parent = np.where(rng.random(size) < 0.5, post, np.arange(size) - 1).clip(0)
    table = _sample_rows(real, is_post, rng).with_columns(
        id=ids,
        parent_id=pl.when(pl.lit(pl.Series(~is_post))).then(pl.lit(ids[parent])),
        thread_id=ids[post],
        author=names[author],
        created=pl.col("created").sort(nulls_last=True),
        title=pl.lit(None, pl.String),
        text=joined(word - first, message, encoder.vocabulary[first:], size),
    )
    return Contents(
        encoder=encoder,
        table=table,
        counts={},
        author=author + real.num_authors,
        known=np.ones(size, bool),
        placeholder=np.zeros(size, bool),
        new_authors=(*real.new_authors, *names),
        word=word,
        message=message,
        sentence_start=rng.random(len(word)) < 0.3,
    )


def _dummy_words(real: Encoding, size: int, rng: np.random.Generator) -> tuple[Encoding, Ints]:
    """Vocabularies that dummies lengthen, each by another number, and `size` tokens of those."""
    # Every message can use the first dummies; the last is in `words` alone.
    first = len(real.vocabulary)
    in_posts, in_comments = rng.integers(2, 40, 2).tolist()
    total = max(in_posts, in_comments) + int(rng.integers(1, 10))
    word = first + rng.integers(0, min(in_posts, in_comments), size, np.int32)
    word[-1] = first + total - 1
    encoder = replace(
        real,
        vocabulary=(*real.vocabulary, *(f"\x00word{number}" for number in range(total))),
        post_vocabulary_ids=(*real.post_vocabulary_ids, *range(first, first + in_posts)),
        comment_vocabulary_ids=(*real.comment_vocabulary_ids, *range(first, first + in_comments)),
    )
    return encoder, word


def _sample_rows(real: Contents, is_post: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    if real.table.is_empty():
        return real.table.clear(len(is_post))
    posts = rng.choice(np.flatnonzero(real.is_post), len(is_post))
    return real.table[np.where(is_post, posts, rng.integers(0, len(real.table), len(is_post)))]


def _lists(contents: Contents, free_sizes: Iterator[int]) -> dict[tuple[str, str, str, str], np.ndarray]:
    drawn = {}
    for rows in (Messages(contents), Threads(contents)):
        for name, statistics in contents.encoder.columns[rows.scope].items():
            if statistics.items:
                item = np.arange(next(free_sizes), dtype=np.int32)
                drawn[rows.scope, "lists", name, "id"] = item % len(statistics.items)
                drawn[rows.scope, "lists", name, "row"] = np.sort(item % len(rows))
    return drawn
