"""From messages or token lists to the contents of a corpus, for training and for new data."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus import boilerplate, columns, derived, detection, history, phrases, threads, vocabulary
from ppl_models.corpus.arrays import Ints, factorise, renumbering, run_starts, sizes_of_runs
from ppl_models.corpus.boilerplate import Boilerplate, Reasons
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.encoding import Encoding, Splitting
from ppl_models.corpus.options import Choice, Options, Tokenizer
from ppl_models.corpus.repeats import Shingles
from ppl_models.corpus.team import ALONE, Team
from ppl_models.corpus.tokens import (
    Lexer,
    Tokenised,
    Tokens,
    given_tokens,
    is_deleted,
    joined,
    message_texts,
)
from ppl_models.errors import InputError
from ppl_models.reading import spilling
from ppl_models.reading.columns import SCHEMA
from ppl_models.reading.series import nulls


@dataclass(frozen=True, eq=False)
class Screened:
    """An ordered table as it was read, its tokens, and the messages that each rule will leave out."""

    table: pl.DataFrame
    lexer: Lexer
    found: Tokenised
    boilerplate: Boilerplate
    reasons: Reasons
    team: Team


def screen(table: pl.DataFrame, choice: Choice, tokenizer: Tokenizer | None, team: Team = ALONE) -> Screened:
    """The first half of training, which the preview of a corpus shares."""
    if tokenizer is not None and not callable(tokenizer):
        raise InputError(f"tokenizer must be a function from text to a list of strings, not {tokenizer!r}.")
    options = choice.options("english", segment=False)
    if not team.agrees((options, tokenizer is None)):
        raise InputError(
            "the processes were given different options for preprocessing. Give them all the same."
        )
    table = team.without_copies(table)
    _check_authors(table, options, team)
    table, counts = boilerplate.without_placeholders(table, options)
    counts["deleted_bodies"] = int(is_deleted(table).sum())
    kept = threads.without_deleted(table) if options.drop_deleted else table
    counts["deleted_replies_and_descendants"] = len(table) - len(kept)
    table, counts["posts_above_roots"] = _rooted(kept, options, keep_lone_posts=False)
    table = team.divided(table)

    texts = message_texts(table)
    lexer = Lexer(detection.settle(choice, texts, tokenizer is not None, team), tokenizer)
    found = lexer.tokenise(texts)
    spilling.tidy()
    shingles = Shingles(found.tokens, table, lexer)
    learnt = boilerplate.learn(table, found, shingles, lexer.options, team)
    reasons = boilerplate.reasons(table, shingles, learnt, lexer.options)
    return Screened(table, lexer, found._replace(counts=counts | found.counts), learnt, reasons, team)


def train_on_messages(
    table: pl.DataFrame, choice: Choice, tokenizer: Tokenizer | None, team: Team = ALONE
) -> Contents:
    """Apply every rule. The result may be empty."""
    contents = train_on_screened(screen(table, choice, tokenizer, team))
    spilling.tidy()
    return contents


def train_on_screened(screened: Screened) -> Contents:
    lexer, options, team = screened.lexer, screened.lexer.options, screened.team
    table, found = boilerplate.leave_out(screened.table, screened.found, screened.reasons, lexer)
    keep, dropped = threads.size_rules(table, found.lengths, options)
    tokens, counts = found.tokens, found.counts | dropped
    if not keep.all():
        table, tokens = table.filter(keep), tokens.of_messages(keep)
    counts["stop_word_tokens"] = int(found.lengths[keep].sum()) - len(tokens)
    terms: tuple[str, ...] = ()
    if options.phrases:
        stream = lexer.stream(message_texts(table))
        terms = phrases.chosen(options.phrases, stream, lexer, int(team.total(len(table))), team)
        tokens, lengths, joins = phrases.with_phrases(stream, lexer, terms, len(table))
        counts |= {
            "stop_word_tokens": int(lengths.sum()) - len(tokens),
            phrases.JOINED: joins[phrases.JOINED],
        }
    splitting: Splitting = "built-in" if lexer.tokenizer is None else "own"
    return _train(
        table, tokens, lexer, counts, splitting, team, phrases=terms, boilerplate=screened.boilerplate
    )


def train_on_tokens(documents: Iterable[Iterable[str]]) -> Contents:
    table, tokens = _documents(documents)
    contents = _train(table, tokens, Lexer(Options(min_count=1, keep_boilerplate=True)), {}, "spaces", ALONE)
    return replace(contents, sentence_start=run_starts(contents.message))


def encode_messages(encoder: Encoding, table: pl.DataFrame) -> Contents:
    options, lexer = encoder.options, encoder.lexer()
    table, counts = boilerplate.without_placeholders(table, options)
    table, counts["posts_above_roots"] = _rooted(table, options, keep_lone_posts=True)
    counts["deleted_bodies"] = int(is_deleted(table).sum())
    found = lexer.tokenise(message_texts(table))
    reasons = boilerplate.reasons(table, Shingles(found.tokens, table, lexer), encoder.boilerplate, options)
    table, (tokens, lengths, left_out) = boilerplate.leave_out(table, found, reasons, lexer)
    counts |= left_out | {"stop_word_tokens": int(lengths.sum()) - len(tokens)}
    if encoder.phrases:
        tokens, with_phrases = encoder.tokens(message_texts(table))
        counts |= {name: with_phrases[name] for name in ("stop_word_tokens", phrases.JOINED)}
    return _encode(encoder, table, tokens, counts)


def encode_tokens(encoder: Encoding, documents: Iterable[Iterable[str]]) -> Contents:
    contents = _encode(encoder, *_documents(documents), {})
    return replace(contents, sentence_start=run_starts(contents.message))


def encode_contents(encoder: Encoding, source: Contents) -> Contents:
    """Another corpus's tokens, matched by string."""
    tokens = Tokens(source.word, source.message, list(source.encoder.vocabulary))
    contents = _encode(encoder, source.table, tokens, {})
    sentence_start = None
    if source.sentence_start is not None:
        sentence_start = run_starts(source.sentence[encoder.word_ids(tokens.strings)[tokens.id] >= 0])
    return replace(
        contents, sentence_start=sentence_start, placeholder=source.placeholder, truth=source.truth
    )


def only_posts(source: Contents, among: np.ndarray | None = None) -> Contents:
    """Of all threads, or of those in `among`.

    Encoded afresh, so that not even the numbering of new authors depends on the replies.
    """
    chosen = source.is_post if among is None else source.is_post & np.isin(source.thread, among)
    kept = chosen[source.message]
    message = renumbering(chosen)[source.message[kept]]
    counts = {"unseen_words": 0, "unseen_tokens": 0}
    return _with_authors(
        source.encoder, source.table.filter(chosen), Tokens(source.word[kept], message, []), counts
    )


def _check_authors(table: pl.DataFrame, options: Options, team: Team) -> None:
    """Not an error, since the training part of a split may lack an author whom the whole has."""
    if options.drop_authors and (
        absent := set(options.drop_authors) - set(team.joined(table["author"].unique()))
    ):
        logging.getLogger(__name__).warning(
            "drop_authors: no message is by %s.", ", ".join(map(repr, sorted(absent)))
        )


def _rooted(table: pl.DataFrame, options: Options, keep_lone_posts: bool) -> tuple[pl.DataFrame, int]:
    rooted = threads.comments_as_roots(table, keep_lone_posts) if options.roots == "comments" else table
    return threads.ordered(rooted), len(table) - len(rooted)


def _documents(documents: Iterable[Iterable[str]]) -> tuple[pl.DataFrame, Tokens]:
    if isinstance(documents, str) or not isinstance(documents, Iterable):
        raise InputError("give a list of documents, each a list of strings.")
    documents = list(documents)
    tokens = given_tokens(documents)
    ids = pl.int_range(len(documents), eager=True).cast(pl.String)
    text = joined(tokens.id, tokens.message, tokens.strings, len(ids))
    blank = pl.DataFrame(schema=SCHEMA).clear(len(ids))
    return blank.with_columns(id=ids, thread_id=ids, text=text), tokens


def _train(
    table: pl.DataFrame,
    tokens: Tokens,
    lexer: Lexer,
    counts: dict[str, int],
    splitting: Splitting,
    team: Team,
    **learnt: Any,
) -> Contents:
    options = lexer.options
    keys: Callable[[list[str]], list[str]] = list if splitting == "spaces" else lexer.keys
    tokens, pruned = vocabulary.prune(tokens, keys, int(team.total(len(table))), options, team)
    post = threads.is_post(table)
    in_posts, in_comments = team.total(vocabulary.field_frequencies(tokens, post))
    post_ids, pruned["rare_in_posts_tokens"] = vocabulary.field_vocabulary(in_posts, options)
    comment_ids, pruned["rare_in_comments_tokens"] = vocabulary.field_vocabulary(in_comments, options)
    # Every member has the ids, authors, dates and other columns of all messages, but none of the others' prose.
    wide = derived.with_all(table, team.joined(table["thread_id"].filter(post)))
    wide = team.joined(wide.with_columns(title=None, text=None))
    codes, names = factorise(wide["author"])
    table = spilling.moved_to_disk(table, but=["text"])
    encoder = Encoding(
        options=options,
        splitting=splitting,
        vocabulary=tuple(tokens.strings),
        post_vocabulary_ids=tuple(post_ids.tolist()),
        comment_vocabulary_ids=tuple(comment_ids.tolist()),
        authors=tuple(names.to_list()),
        num_author_slots=len(names) + wide["author"].null_count(),
        columns={
            "messages": columns.describe(wide),
            "threads": columns.describe(wide.filter(threads.is_post(wide))),
        },
        tokenizer=lexer.tokenizer,
        history=history.History(spilling.moved_to_disk(wide.select(history.COLUMNS), but=())),
        **learnt,
    )
    contents = _contents(
        encoder, table, tokens, counts, _own_slots(codes, len(names))[team.place(len(table))], ()
    )
    return replace(
        contents, counts=team.counted(counts) | pruned | team.counted(contents.counts), is_share=team.size > 1
    )


def _encode(encoder: Encoding, table: pl.DataFrame, tokens: Tokens, counts: dict[str, int]) -> Contents:
    ids = encoder.word_ids(tokens.strings)
    seen = tokens.recoded(ids, [])
    unseen = {"unseen_words": int((ids < 0).sum()), "unseen_tokens": len(tokens) - len(seen)}
    return _with_authors(encoder, table, seen, counts | unseen)


def _with_authors(encoder: Encoding, table: pl.DataFrame, seen: Tokens, counts: dict[str, int]) -> Contents:
    """New data whose tokens already have the encoder's ids."""
    in_post = threads.is_post(table)[seen.message]
    codes, names = factorise(table["author"])
    index = encoder.author_index
    newcomers = [name for name in names if name not in index]
    unseen = {name: slot for slot, name in enumerate(newcomers, encoder.num_author_slots)}
    slots = np.array([*(index[name] if name in index else unseen[name] for name in names), -1], np.int32)
    counts = counts | {
        "unseen_in_posts_tokens": int((encoder.from_words["post_words"][seen.id[in_post]] < 0).sum()),
        "unseen_in_comments_tokens": int((encoder.from_words["comment_words"][seen.id[~in_post]] < 0).sum()),
        "unseen_authors": len(unseen),
    }
    author = _own_slots(slots[codes], encoder.num_author_slots + len(unseen))
    return _contents(encoder, table, seen, counts, author, (*unseen, *[None] * table["author"].null_count()))


def _own_slots(author: Ints, first: int) -> Ints:
    """Give each unknown author, marked -1, an index of its own from `first` on."""
    return np.where(author < 0, first + renumbering(author < 0), author)


def _contents(
    encoder: Encoding,
    table: pl.DataFrame,
    tokens: Tokens,
    counts: dict[str, int],
    author: Ints,
    new_authors: tuple[str | None, ...],
) -> Contents:
    return Contents(
        encoder=encoder,
        table=table,
        counts=counts
        | {"messages_without_words": int((sizes_of_runs(tokens.message, len(table)) == 0).sum())},
        author=author,
        known=~nulls(table["author"]),
        placeholder=np.zeros(len(table), bool),
        new_authors=new_authors,
        word=tokens.id,
        message=tokens.message,
    )
