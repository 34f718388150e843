"""A fit as a notebook shows it."""

import numpy as np

from ppl_models.analysis.topics import topic_word
from ppl_models.analysis.words import usage_by_topic
from ppl_models.html_tables import html_table
from ppl_models.ranking import top
from ppl_models.record.record import Record, fields_with_topics

_MAX_TOPICS, _WORDS = 30, 8


def as_html(fit: Record) -> str:
    """The largest topics of the first word field, as far as the fit holds them without its model."""
    sizes = fit.corpus.sizes()
    caption = f"{fit!r} on {sizes['threads']:,} threads and {sizes['tokens']:,} tokens"
    field = next(iter(fields_with_topics(fit)), None)
    if not field or (usage := fit.chain().usage.get(fit.schema.topics[field].source)) is None:
        return html_table(caption, [])
    shares = usage_by_topic(fit, fit.schema.topics[field], usage) / usage.sum()
    table = topic_word(fit, field)
    words = [" ".join(table["word"].values[best]) for best in top(table.values, _WORDS)]
    largest = sorted(np.argsort(-shares, kind="stable")[:_MAX_TOPICS].tolist())
    caption += f": the {len(largest)} largest topics" if len(largest) < len(shares) else ""
    rows = [(topic, f"{shares[topic]:.1%}", words[topic]) for topic in largest]
    return html_table(caption, rows, ("topic", "share", field.replace("_", " ")))
