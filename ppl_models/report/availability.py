"""What the page can show of a fit's topics. Some of it may take the model's function, which a saved fit can lack."""

from ppl_models.analysis.naming import naming
from ppl_models.analysis.prevalence import message_shares
from ppl_models.analysis.remembering import remembered
from ppl_models.analysis.topics import topic_word
from ppl_models.errors import InputError
from ppl_models.record.record import Record, fields_with_topics


@remembered
def _obstacle_to_words(fit: Record) -> str | None:
    try:
        for field in fields_with_topics(fit):
            topic_word(fit, field)
    except InputError as error:
        return f"The topics are left out: {error}"
    return None


@remembered
def _obstacle_to_shares(fit: Record) -> str | None:
    try:
        if has_cards(fit):
            message_shares(fit)
    except InputError as error:
        return f"The topics’ shares by period, group and author are left out: {error}"
    return None


def obstacle(fit: Record) -> str | None:
    """A sentence on what is left out, and why."""
    return _obstacle_to_words(fit) or _obstacle_to_shares(fit)


def has_cards(fit: Record) -> bool:
    return bool(fields_with_topics(fit)) and _obstacle_to_words(fit) is None


def has_shares(fit: Record) -> bool:
    """Whether each message's topics are known."""
    return has_cards(fit) and _obstacle_to_shares(fit) is None


def has_all_cards(fit: Record) -> bool:
    """A topic that was merged into another, or set aside, has no card."""
    return has_cards(fit) and naming(fit).is_as_fitted
