"""The views of a corpus that a model's plates run over."""

from functools import cached_property

import polars as pl

from ppl_models.corpus.contents import Contents
from ppl_models.corpus.encoding import FIELDS, Encoding
from ppl_models.corpus.rows import Messages, Threads
from ppl_models.corpus.views import Replies, Sentences, Words, count_replies


class Views:
    """Each is made on first use and then kept."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self._replies: dict[str, Replies] = {}

    @property
    def encoder(self) -> Encoding:
        return self.contents.encoder

    @property
    def table(self) -> pl.DataFrame:
        """The message table; row i is message i."""
        return self.contents.table

    @property
    def num_threads(self) -> int:
        return len(self.threads)

    @property
    def num_authors(self) -> int:
        """Named authors, and one more for each message by an unknown author."""
        return self.contents.num_authors

    @cached_property
    def authors(self) -> list[str | None]:
        """The name at each author index; None for an unknown author."""
        unknown = [None] * (self.encoder.num_author_slots - len(self.encoder.authors))
        return [*self.encoder.authors, *unknown, *self.contents.new_authors]

    @cached_property
    def messages(self) -> Messages:
        return Messages(self.contents)

    @cached_property
    def threads(self) -> Threads:
        return Threads(self.contents)

    @cached_property
    def sentences(self) -> Sentences:
        return Sentences(self.contents)

    @cached_property
    def words(self) -> Words:
        return Words(self.contents, "words")

    @cached_property
    def post_words(self) -> Words:
        return Words(self.contents, "post_words")

    @cached_property
    def comment_words(self) -> Words:
        return Words(self.contents, "comment_words")

    def replies(self, count_by: str) -> Replies:
        """A unit for each comment word ("verbosity"), author in a thread ("response") or "comment"."""
        if count_by not in self._replies:
            self._replies[count_by] = count_replies(self.contents, self.comment_words, count_by)
        return self._replies[count_by]

    def axes(self) -> dict[str, int]:
        """The size of the thread, message and author axes, and of those of the views used so far."""
        sizes = {"thread": self.num_threads, "message": len(self.table), "author": self.num_authors}
        fields = [vars(self)[field] for field in FIELDS if field in vars(self)]
        if "sentences" in vars(self) or any("sentence" in vars(words) for words in fields):
            sizes["sentence"] = len(self.sentences)
        for words in fields:
            sizes |= {words.field: len(words), f"{words.field}_vocabulary": words.vocab_size}
        sizes |= {f"replies_{count_by}": len(replies) for count_by, replies in self._replies.items()}
        for rows in (self.messages, self.threads):
            for (kind, name), view in rows.asked.items():
                if kind == "lists":
                    sizes[f"{rows.scope}_lists_{name}"] = len(view)
        return sizes
