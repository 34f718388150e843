"""A fit as a notebook shows it."""

import numpy as np

from ppl_models.analysis.naming import naming
from ppl_models.analysis.word_lists import pooled_words
from ppl_models.analysis.words import usage_by_topic
from ppl_models.html_tables import html_table
from ppl_models.record.record import Record, fields_with_topics

_MAX_TOPICS, _WORDS = 30, 8


def as_html(fit: Record) -> str:
    """The largest topics of the first word field, as far as the fit holds them without its model."""
    sizes = fit.corpus.sizes()
    caption = f"{fit!r} on {sizes['threads']:,} threads and {sizes['tokens']:,} tokens"
    field = next(iter(fields_with_topics(fit)), None)
    if not field or (usage := fit.chain().usage.get(fit.schema.topics[field].source)) is None:
        return html_table(caption, [])
    names = naming(fit)
    shares = names.summed(usage_by_topic(fit, fit.schema.topics[field], usage) / usage.sum())
    lists = pooled_words(fit, _WORDS, "probability")
    largest = sorted(np.argsort(-shares, kind="stable")[:_MAX_TOPICS].tolist())
    caption += f": the {len(largest)} largest topics" if len(largest) < len(shares) else ""
    rows = [
        (names.shown[row], names.names[names.shown[row]], f"{shares[row]:.1%}", " ".join(lists[row]))
        for row in largest
    ]
    return html_table(
        caption, rows, ("topic", "name", f"share of {field.replace('_', ' ')}", "likeliest words")
    )
