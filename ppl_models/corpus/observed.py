"""The arrays of a corpus that a site can observe. A saved fit holds each as the list of its fields."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from ppl_models.corpus.encoding import FIELDS


class WordIds(NamedTuple):
    """Such as `corpus.post_words.id`."""

    field: str
    attribute: Literal["id"] = "id"


class ReplyAuthors(NamedTuple):
    """`corpus.replies(count_by).author`."""

    view: Literal["replies"] = "replies"
    count_by: str = "response"
    attribute: Literal["author"] = "author"


class ColumnValues(NamedTuple):
    """Such as `corpus.threads.numbers("score").standard`."""

    scope: str
    kind: str
    name: str
    attribute: str

    @property
    def is_numbers(self) -> bool:
        return self.kind == "numbers"

    @property
    def is_vectors(self) -> bool:
        return self.kind == "vectors"

    @property
    def is_lists(self) -> bool:
        return self.kind == "lists"


type Observed = WordIds | ReplyAuthors | ColumnValues


def from_saved(saved: Sequence[Any]) -> Observed | tuple[()]:
    """The empty tuple stands for a site that observes none of the corpus's own arrays."""
    if not saved:
        return ()
    if saved[0] in FIELDS:
        return WordIds(*saved)
    return ReplyAuthors(*saved) if saved[0] == "replies" else ColumnValues(*saved)
