"""What a diagnosis can say of a fit and of its parts. Each value is the text that stands in the tables."""

from enum import StrEnum


class Outcome(StrEnum):
    """Of the whole fit, from the worst to the best."""

    FAILED = "failed"
    NOT_CHECKED = "not checked"
    PASSED = "passed"

    def headline(self, reason: str) -> str:
        """The verdict's first sentence. The reason for a pass is what it leaves out."""
        link = ", but" if self is Outcome.PASSED else ":"
        return self.capitalize() + (f"{link} {reason}." if reason else ".")


class Quote(StrEnum):
    """What can be quoted of a site."""

    INTERVAL = "estimate and interval"
    ESTIMATE = "estimate only"
    NOTHING = "nothing"
    NOT_CHECKED = "not checked"


class Run(StrEnum):
    """Whether one chain ran long enough."""

    TOO_SHORT = "too short"
    FROZEN = "frozen"
    DRIFTING = "drifting"
    CREEPING = "creeping"
    SETTLED = "settled"


class Agreement(StrEnum):
    """Of the chains' draws of one quantity."""

    AGREE = "agree"
    DIFFER = "differ"
    CONSTANT = "constant"
    ONE_CHAIN = "one chain"
    TOO_FEW_DRAWS = "too few draws"


class Flaw(StrEnum):
    """Why a topic is not trusted."""

    UNUSED = "unused"
    DOES_NOT_RECUR = "does not recur"
    COPY = "copy"
    ONE_THREAD = "one thread"
    ONE_AUTHOR = "one author"


class Likeness(StrEnum):
    """Of a statistic of the data, to that of the model's simulations."""

    FITS = "fits"
    HIGHER = "data higher"
    LOWER = "data lower"
