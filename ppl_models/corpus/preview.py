"""Before fitting: what would spoil the topics, and what each rule of preprocessing removed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus import building, phrases
from ppl_models.corpus.arrays import factorise
from ppl_models.corpus.building import Screened
from ppl_models.corpus.corpus import Corpus
from ppl_models.corpus.options import Tokenizer, choose_options
from ppl_models.corpus.repeats import Shingles
from ppl_models.corpus.terms import Kind
from ppl_models.corpus.tokens import Stream, is_deleted, is_left_out, message_texts
from ppl_models.corpus.vocabulary import messages_per_word
from ppl_models.errors import InputError, check_counts
from ppl_models.html_tables import html_table
from ppl_models.reading import read
from ppl_models.text import printable, short, table_lines

_TEXT_WIDTH = 70
_EXAMPLES = 6

_HEADINGS = {
    "removed": "What each rule removed",
    "words": "The commonest words. One that is in every kind of message can go, by --more-stop-words",
    "repeated": "Repeated texts. --keep-boilerplate keeps those that are left out",
    "authors": "The authors who wrote most. --drop-authors leaves out their messages",
    "bots": "The accounts that are left out as bots",
    "phrases": "Frequent phrases. --phrases makes single terms of all, and --phrase-list of those that you name",
}


@dataclass(frozen=True, eq=False, repr=False)
class Preview:
    """Print it, or read its frames. `corpus` is the one that these options make, ready to fit.

    Attributes:
        removed: rule, count, examples; the rules are those of `corpus.counts`.
        words: word, uses, messages, share (of the messages), top_author_share (of its uses).
        repeated: text, copies, authors, left_out.
        authors: author, messages, threads, words, share (of the corpus's words).
        bots: author, messages, example.
        phrases: phrase, uses, messages, score, joined.
    """

    corpus: Corpus
    removed: pl.DataFrame
    words: pl.DataFrame
    repeated: pl.DataFrame
    authors: pl.DataFrame
    bots: pl.DataFrame
    phrases: pl.DataFrame

    def summary(self) -> dict[str, Any]:
        return {"language": self.corpus.encoder.options.language, **self.corpus.sizes()}

    def tables(self) -> dict[str, pl.DataFrame]:
        return {name: getattr(self, name) for name in _HEADINGS}

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        sizes = [(name.replace("_", " "), _cell(value)) for name, value in self.summary().items()]
        return html_table("Corpus", sizes) + "".join(
            html_table(_HEADINGS[name], (list(map(_cell, row)) for row in frame.iter_rows()), frame.columns)
            for name, frame in self.tables().items()
            if len(frame)
        )

    def _lines(self) -> Iterator[str]:
        yield (
            "Read as {language}: {threads:,} threads, {replies:,} replies, {named_authors:,} named authors, "
            "and {tokens:,} uses of {vocabulary:,} words."
        ).format(**self.summary() | {"language": self.summary()["language"].title()})
        for name, frame in self.tables().items():
            if len(frame):
                yield from ("", f"{_HEADINGS[name]}:")
                yield from (f"  {line}" for line in table_lines(frame, _cell))


def preview(
    messages: Any,
    *,
    n: int = 15,
    preset: str | None = None,
    tokenizer: Tokenizer | None = None,
    **options: Any,
) -> Preview:
    """Show what would spoil the topics, in tables of `n` rows. Other arguments are `Corpus.from_messages`'s."""
    check_counts(n=n)
    if isinstance(messages, Corpus):
        raise InputError(
            "a Corpus no longer holds what was removed; give preview the messages and the options."
        )
    choice = choose_options(preset, options, split_contractions=tokenizer is None)
    screened = building.screen(read(messages), choice, tokenizer)
    corpus = Corpus(building.train_on_screened(screened))
    stream = screened.lexer.stream(message_texts(corpus.table))
    frequent = (
        phrases.frequent(stream, len(corpus.table)).sort("uses", descending=True, maintain_order=True).head(n)
    )
    return Preview(
        corpus=corpus,
        removed=_removed(corpus, stream),
        words=_words(corpus, n),
        repeated=_repeated(screened).head(n),
        authors=_authors(corpus).head(n),
        bots=_bots(screened),
        phrases=frequent.with_columns(
            joined=pl.Series(corpus.encoder.word_ids(frequent["phrase"].to_list()) >= 0)
        ),
    )


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.3f}"
    return printable(short(", ".join(value) if isinstance(value, list) else value or "", _TEXT_WIDTH))


def _removed(corpus: Corpus, stream: Stream) -> pl.DataFrame:
    """With the commonest of the terms that a rule removed."""
    tokens, options = stream.tokens, corpus.encoder.options
    uses = np.bincount(tokens.id, minlength=len(tokens.strings))
    lost = (stream.kinds == Kind.WORD) & (corpus.encoder.word_ids(tokens.strings) < 0)
    common = lost & (messages_per_word(tokens) > options.max_share * len(corpus.table))
    terms = {
        "stop_word_tokens": stream.kinds == Kind.STOP_WORD,
        "number_tokens": stream.kinds == Kind.NUMBER,
        "single_letter_tokens": stream.kinds == Kind.SINGLE_LETTER,
        "common_words": common,
        # Words beyond the limit are commoner than the rare ones, and so come first among the rest.
        "excess_words" if corpus.counts["excess_words"] else "rare_words": lost & ~common,
    }

    def examples(rule: str) -> list[str]:
        found = np.flatnonzero(terms[rule] & (uses > 0)) if rule in terms else np.zeros(0, int)
        return [tokens.strings[term] for term in found[np.argsort(-uses[found], kind="stable")[:_EXAMPLES]]]

    rows = [(rule, count, examples(rule)) for rule, count in corpus.counts.items() if count]
    schema = pl.Schema({"rule": pl.String(), "count": pl.Int64(), "examples": pl.List(pl.String)})
    return pl.DataFrame(rows, schema, orient="row")


def _words(corpus: Corpus, n: int) -> pl.DataFrame:
    contents = corpus.contents
    top = contents.word < n  # The vocabulary starts with the commonest.
    message = contents.message[top]
    uses = pl.DataFrame({"id": contents.word[top], "message": message, "author": contents.author[message]})
    words = uses.group_by("id").agg(
        uses=pl.len(),
        messages=pl.n_unique("message"),
        share=pl.n_unique("message") / len(corpus.table),
        top_author_share=pl.col("author").unique_counts().max() / pl.len(),
    )
    names = pl.Series("word", corpus.encoder.vocabulary[:n], pl.String)
    return words.sort("id").select(names, pl.exclude("id"))


def _repeated(screened: Screened) -> pl.DataFrame:
    """Those that weigh most: copies times words. The copies of a template count as one text, as do a bot's."""
    table = screened.table
    shingles = Shingles(screened.found.tokens, table, screened.lexer)
    starts = shingles.starts_of(np.array(screened.boilerplate.passages, np.uint32))
    template = np.full(len(table), 2**32)
    np.minimum.at(template, shingles.tokens.message[starts], shingles.hashes[starts])
    left_out, by_bot = screened.reasons.any(), screened.reasons.bot
    template[by_bot] = -1 - factorise(table["author"])[0][by_bot]
    is_template = pl.Series(left_out & (template < 2**32))
    return (
        table.select("text", "author", words=pl.Series(shingles.sizes), left_out=pl.Series(left_out))
        .with_columns(
            template=pl.when(is_template).then(pl.Series(template)), exact=pl.when(~is_template).then("text")
        )
        .filter(~is_deleted(table) & ~is_left_out(table) & (shingles.sizes > 0), pl.col("text") != "")
        .group_by("template", "exact", "left_out", maintain_order=True)
        .agg(
            pl.first("text"),
            pl.sum("words"),
            copies=pl.len(),
            authors=pl.col("author").drop_nulls().n_unique(),
        )
        .filter(pl.col("copies") > 2)
        .sort("words", descending=True, maintain_order=True)
        .select("text", "copies", "authors", "left_out")
    )


def _authors(corpus: Corpus) -> pl.DataFrame:
    words = np.bincount(corpus.contents.message, minlength=len(corpus.table))
    return (
        corpus.table.select("author", "thread_id", words=pl.Series(words))
        .drop_nulls("author")
        .group_by("author")
        .agg(messages=pl.len(), threads=pl.n_unique("thread_id"), words=pl.sum("words"))
        .with_columns(share=pl.col("words") / max(int(words.sum()), 1))
        .sort("words", "author", descending=[True, False])
    )


def _bots(screened: Screened) -> pl.DataFrame:
    """All of them, since each is a judgement that the user should be able to check."""
    messages = screened.table.filter(screened.reasons.bot).group_by("author")
    return messages.agg(messages=pl.len(), example=pl.first("text")).sort(
        "messages", "author", descending=[True, False]
    )
