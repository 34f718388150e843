"""The groups into which a model divides the users, and whether to believe in them."""

from typing import NamedTuple

import polars as pl

from ppl_models.analysis import words
from ppl_models.analysis.groups import Evidence, Groups, group_latents, recurrence_of_groups
from ppl_models.analysis.sites import posterior_mean
from ppl_models.errors import InputError
from ppl_models.record.record import Record
from ppl_models.report.tables import (
    Column,
    Number,
)
from ppl_models.report.wording import percent

# The columns of `Flow.group_profiles` that the page shows.
PROFILE = (
    Column("more_of", "More of", "topics that they write in more than the other users do"),
    Column("less_of", "Less of", "the reverse"),
    Number("keep_topic", "Keep the topic", "their replies that do", write=percent),
    Column("changes", "Typical changes", "changes of topic that they make more often than the others"),
)


class UserGroups(NamedTuple):
    """`members` has author, group and confidence, and no rows if there is no evidence of groups."""

    check: Groups
    members: pl.DataFrame

    @classmethod
    def of(cls, fit: Record) -> "UserGroups | None":
        authors = fit.corpus.encoder.authors
        if not authors or not (latents := group_latents(fit)):
            return None
        try:
            check = recurrence_of_groups(fit, latents[0])
            beliefs = words.normalised(posterior_mean(fit, latents[0]).values[: len(authors)])
        except InputError:  # only the model's function, which is not loaded, could tell
            return None
        members = pl.DataFrame({"author": authors, "group": beliefs.argmax(1), "confidence": beliefs.max(1)})
        return cls(check, members.clear() if check.evidence is Evidence.NONE else members)

    @property
    def recur(self) -> bool:
        return self.check.evidence is Evidence.RECUR

    @property
    def finding(self) -> str:
        if self.check.evidence is Evidence.NONE:
            return (
                "There is no evidence of groups of users. The model divides them whatever the data, but another run "
                "divides them differently, so no group is shown."
            )
        if self.recur:
            return f"Another run puts the {self.check.users:,} most active users in much the same groups."
        return "Nothing shows whether another run would find these groups, so they may be chance."
