"""The Corpus: conversations as the flat arrays that models read."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import polars as pl

from ppl_models.corpus import building, placeholders, simulated, storage, withholding
from ppl_models.corpus.arrays import Days, Ints, Mask
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.encoding import Encoding
from ppl_models.corpus.history import COLUMNS, History, activity_of
from ppl_models.corpus.options import Tokenizer, choose_options
from ppl_models.corpus.plates import Views
from ppl_models.corpus.team import Team
from ppl_models.errors import InputError, WordsWithheld
from ppl_models.html_tables import html_table
from ppl_models.reading import read, read_explained, spilling
from ppl_models.reading.columns import SCHEMA

if TYPE_CHECKING:
    from ppl_inference import Cluster
    from ppl_models.corpus.recent import RecentAuthor


class NoWords(InputError):
    """Preprocessing left no word to fit."""


class Encoder(Encoding):
    """What a corpus learned from its training data, with the means to read new data in the same way."""

    def encode(self, messages: Any) -> "Corpus":
        """New messages, a Corpus or lists of tokens, under the training vocabularies and author indices."""
        if isinstance(messages, Corpus):
            source = as_corpus(messages).contents
            return Corpus(source if source.encoder == self else building.encode_contents(self, source))
        if isinstance(messages, list | tuple) and all(
            isinstance(d, list | tuple | np.ndarray) for d in messages[:1]
        ):
            return Corpus(building.encode_tokens(self, messages))
        if isinstance(messages, pl.DataFrame) and messages.is_empty():
            return Corpus(building.encode_tokens(self, []))
        return Corpus(building.encode_messages(self, read(messages)))


class Corpus(Views):
    """Threads, messages, authors and words."""

    def __init__(self, contents: Contents) -> None:
        if not isinstance(contents, Contents):
            raise InputError("make a corpus with Corpus.from_messages or Corpus.from_tokens.")
        if not isinstance(contents.encoder, Encoder):
            learnt = {part.name: getattr(contents.encoder, part.name) for part in fields(Encoding)}
            contents = replace(contents, encoder=Encoder(**learnt))
        super().__init__(contents)

    @classmethod
    def from_messages(
        cls,
        messages: Any,
        *,
        preset: str | None = None,
        tokenizer: Tokenizer | None = None,
        cluster: "Cluster | None" = None,
        **options: Any,
    ) -> "Corpus":
        """Tokenise and prune a message table, or anything that `read` takes.

        Args:
            preset: "blog-comments" or "topic-flow", the preprocessing of either paper. Keywords override it.
            tokenizer: a function from text to strings, in place of the built-in one.
            cluster: processes that all make this call, with the same messages or their own. Each gets its share.
            language: for stop words and stems; a name or a two-letter code. By default it is recognised from the text.
            stop_words: True for the language's list (the default), False for none, or your own words.
            more_stop_words: words to stop besides those.
            stem: treat the forms of a word as one, under its commonest spelling.
            segment: find the words of Chinese, Japanese or Thai. By default, if they lack spaces.
            phrases: True to make single terms of frequent phrases, or your own list.
            keep_boilerplate: keep bots' messages, repeated texts and placeholders.
            drop_authors: leave out these authors' messages.
            min_count: drop rarer words, field by field. By default 1, 2 or 5, as the field grows.
            min_messages, max_share: drop words found in fewer messages, or in a greater share of them.
            max_vocabulary: keep only this many of the most frequent words.
            shared_vocabulary: give the three word fields one vocabulary, to compare models.
            roots: "posts", or "comments" to make each top-level comment a thread.
            drop_deleted: drop deleted replies with their descendants.
            min_thread_size, min_post_words, min_comment_words: drop threads with fewer messages or words.
            reply_within_days: drop threads without a reply in that time.
        """
        chosen = choose_options(preset, options, split_contractions=tokenizer is None)
        team, table, files = Team(cluster), pl.DataFrame(schema=SCHEMA), tuple[str, ...]()
        if team.reads(messages):
            reading = read_explained(messages)
            table, files = reading.messages, reading.files
        contents = building.train_on_messages(table, chosen, tokenizer, team)
        return cls(replace(contents, files=files))._with_words()

    @classmethod
    def from_tokens(cls, docs: Iterable[Iterable[str]]) -> "Corpus":
        """Lists of strings, taken as they are; each is a thread of one post."""
        return cls(building.train_on_tokens(docs))._with_words()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], tokenizer: Tokenizer | None = None) -> "Corpus":
        """The inverse of `to_arrays`."""
        return cls(storage.from_arrays(arrays, tokenizer))

    def to_arrays(self, text: bool = True) -> dict[str, Any]:
        """Flat numeric arrays, and plain JSON under "meta". `text=False` omits all prose, and the words."""
        kept = self.contents if text else withholding.without_words(self.contents, self.fingerprint())
        return storage.to_arrays(kept)

    @property
    def encoder(self) -> Encoder:
        return cast(Encoder, self.contents.encoder)

    @property
    def counts(self) -> dict[str, int]:
        """What each preprocessing rule dropped."""
        return dict(self.contents.counts)

    @property
    def truth(self) -> Mapping[str, Any] | None:
        """The values behind a simulated corpus."""
        return self.contents.truth

    @property
    def placeholder(self) -> Mask:
        """The messages that `with_placeholders` or `padded` added."""
        return self.contents.placeholder

    @cached_property
    def thread_ids(self) -> list[str]:
        return self.table["thread_id"].filter(self.contents.is_post).to_list()

    @cached_property
    def message_ids(self) -> list[str]:
        return self.table["id"].to_list()

    @property
    def history(self) -> History:
        """The training data's record of who replied when."""
        if self.encoder.history is None:
            raise InputError(
                "an encoder made by from_dict holds no earlier activity. Use that of a corpus or of a saved fit."
            )
        return self.encoder.history

    def eras(self, count: int) -> Ints:
        """Each thread's era, of `count` that hold equally many training posts. Later posts are in the last."""
        return self.history.eras(self._moments, count)

    def recent(self, thread: Ints, half_life: float | None = None) -> "RecentAuthor":
        """A distribution over authors for each of these threads, by their share of the answers before its post.

        An answer's weight halves every `half_life` days; by default, `history.half_life`.
        """
        from ppl_models.corpus.recent import RecentAuthor

        half_life = self.history.half_life if half_life is None else float(half_life)
        if self._answers is None:
            activity = self.history.activity(self.encoder.authors, half_life)
        else:
            activity = activity_of(self._answers, self.active_authors, half_life)
        return RecentAuthor(activity, self._moments[thread], self.encoder.num_author_slots)

    @cached_property
    def _moments(self) -> Days:
        return self.history.moments(self.table, self.contents.is_share)

    @cached_property
    def active_authors(self) -> list[str | None]:
        """`authors`, and after them those who are known only from `with_activity`."""
        if self._answers is None:
            return self.authors
        known = set(self.authors)
        return [
            *self.authors,
            *(name for name in self._answers["author"].unique(maintain_order=True) if name not in known),
        ]

    @cached_property
    def _answers(self) -> pl.DataFrame | None:
        """Those of training and of `with_activity`; None without the latter."""
        later = self.contents.later
        return None if later is None else self.history.answers(self.table, later)

    def with_newcomers_apart(self) -> "Corpus":
        """With an index in each thread for an author whom training did not know, so that no thread informs another."""
        contents, slots = self.contents, self.encoder.num_author_slots
        new = contents.author >= slots
        pairs, number = np.unique(
            np.stack([contents.author[new], contents.thread[new]], axis=1), return_inverse=True, axis=0
        )
        if len(pairs) == len(contents.new_authors):
            return self
        author = contents.author.copy()
        author[new] = slots + number.ravel()
        names = tuple(contents.new_authors[old - slots] for old in pairs[:, 0])
        return Corpus(replace(contents, author=author, new_authors=names))

    def with_placeholders(self) -> "Corpus":
        """With a one-token reply by an unknown author at the end of each thread, dated like the post."""
        return Corpus(placeholders.with_placeholders(self.contents))

    def padded(self) -> "Corpus":
        """With one more thread, of a one-token post and a one-token reply, so that no plate is empty."""
        return Corpus(placeholders.padded(self.contents))

    def with_activity(self, messages: Any) -> "Corpus":
        """With later messages, of which `recent` counts those dated before each post."""
        if isinstance(messages, pl.DataFrame) and messages.is_empty():
            return self
        table = messages.table if isinstance(messages, Corpus) else read(messages)
        later = self.encoder.without_bots(table.select(COLUMNS))
        if later["created"].is_null().all():
            raise InputError(
                "the activity has no dates, so none of it is known to precede a post. Give it a column 'created'."
            )
        return Corpus(replace(self.contents, later=later))

    def only_posts(self) -> "Corpus":
        return Corpus(building.only_posts(self.contents))

    def fingerprint(self) -> str:
        """Equal for equal tokens, authors and reply trees."""
        if self.contents.withheld:
            return self.contents.withheld
        arrays = (self.contents.word, self.contents.message, self.contents.author, self.messages.parent)
        digest = hashlib.sha256()
        for array in arrays:
            for piece in spilling.pieces(len(array)):
                digest.update(np.asarray(array[piece], np.int32).tobytes())
        return digest.hexdigest()

    def shares_a_post(self, other: "Corpus") -> bool:
        """Ids alone do not tell: tables without any are numbered from the same start."""
        ours, theirs = (corpus.table[corpus.threads.post] for corpus in (self, other))
        text = [] if self.contents.withheld or other.contents.withheld else ["text"]
        return len(ours.join(theirs, on=["id", "author", "created", *text], how="semi", nulls_equal=True)) > 0

    def with_observed(
        self, changes: Sequence[tuple[Any, Any]], truth: Mapping[str, Any] | None = None
    ) -> "Corpus":
        """With simulated values: `changes` pairs an array of one of the views with its replacement."""
        return Corpus(simulated.with_observed(self, changes, truth))

    def sizes(self) -> dict[str, int]:
        """The headline numbers."""
        return {
            "threads": self.num_threads,
            "replies": len(self.table) - self.num_threads,
            "named_authors": self.table["author"].drop_nulls().n_unique(),
            "tokens": len(self.contents.word),
            "vocabulary": len(self.encoder.vocabulary),
            "post_vocabulary": len(self.encoder.post_vocabulary_ids),
            "comment_vocabulary": len(self.encoder.comment_vocabulary_ids),
        }

    def __repr__(self) -> str:
        return f"Corpus({', '.join(f'{name}={size:_}' for name, size in self.sizes().items())})"

    def _repr_html_(self) -> str:
        rows, dates = (
            {name: f"{size:,}" for name, size in self.sizes().items()},
            self.table["created"].dt.date(),
        )
        if dates.is_not_null().any():
            rows["dates"] = f"{dates.min()!s} to {dates.max()!s}"
        rows |= {f"preprocessing: {name}": f"{count:,}" for name, count in self.counts.items() if count}
        rows["frequent_words"] = ", ".join(self.encoder.vocabulary[:10])
        rows["columns"] = ", ".join(self.encoder.columns["messages"])
        return html_table("Corpus", [(name.replace("_", " "), value) for name, value in rows.items()])

    def _with_words(self) -> "Corpus":
        if len(self.contents.word):
            return self
        counts = {name: n for name, n in self.counts.items() if n and name != "messages_without_words"}
        dropped = ", ".join(f"{name.replace('_', ' ')}: {n:,}" for name, n in counts.items())
        if not dropped:
            raise NoWords("no words were found. Check the text, or pass a tokenizer.")
        raise NoWords(
            f"no words are left after preprocessing (dropped {dropped}). "
            "Relax the preset, the stop words or the frequency and size limits, or give more text."
        )


def as_corpus(corpus: Any) -> Corpus:
    """With no view in use yet, so that its axes are those that one model reads."""
    if not isinstance(corpus, Corpus):
        return Corpus.from_messages(corpus)
    if corpus.contents.withheld:
        raise WordsWithheld
    return Corpus(corpus.contents)
