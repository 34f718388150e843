"""Whose words each topic holds, worked out from a saved fit without its model where possible."""

from collections.abc import Iterator, Mapping

import numpy as np

from ppl_inference import Estimate
from ppl_models.analysis.axes import places_of
from ppl_models.analysis.words import count_matrix, usage_by_topic
from ppl_models.corpus.arrays import run_starts
from ppl_models.corpus.views import Words
from ppl_models.prediction.shares import transform
from ppl_models.record.record import Record, word_fields
from ppl_models.record.schema import Kind

_TOKENS_A_BATCH = 20_000


def topic_tokens(fit: Record, usage: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """(..., topic): the words drawn from each topic, given the (..., row) usage of tables."""
    emissions = {
        emission.source: emission for field, emission in fit.schema.topics.items() if field != "authors"
    }
    if not emissions or not emissions.keys() <= usage.keys():
        return None
    return np.sum(
        [usage_by_topic(fit, emission, usage[source]) for source, emission in emissions.items()], axis=0
    )


def topic_shares(fit: Record, chain: Estimate) -> np.ndarray | None:
    """(draw, topic)."""
    tokens = topic_tokens(fit, chain.usage_traces)
    return None if tokens is None else tokens / np.maximum(tokens.sum(axis=1, keepdims=True), 1)


def lengths(fit: Record) -> np.ndarray:
    """For each message, the number of its words in the fields that have topics."""
    size = len(fit.corpus.table)
    return np.sum(
        [np.bincount(getattr(fit.corpus, f).message, minlength=size) for f in word_fields(fit)], axis=0
    )


def topics_by_message(fit: Record, chain: int) -> np.ndarray:
    """(message, topic): expected numbers of words. Raises `InputError` if only the missing model could tell."""
    parts = [_in_field(fit, chain, field) for field in word_fields(fit)]
    if all(part is not None for part in parts):
        return np.sum(parts, axis=0)
    shares = transform(fit, by="message", chain=chain).drop("thread_id", "id").to_numpy()
    return shares * lengths(fit)[:, None]


def _in_field(fit: Record, chain: int, field: str) -> np.ndarray | None:
    estimate, latent, words = fit.chains[chain], fit.schema.topics[field].latent, getattr(fit.corpus, field)
    site, size = fit.schema.sites[latent], len(fit.corpus.messages)
    places = places_of(fit, latent, words)
    if places is None or len(site.shape) != 1:
        return None
    if latent in estimate.beliefs:
        return count_matrix(words.message, places, (size, site.shape[0])) @ estimate.beliefs[latent]
    if fit.digest is not None:
        return None
    if (batches := token_posteriors(fit, chain, field)) is not None:
        total = np.zeros((size, fit.num_topics), np.float32)
        for part, posterior in batches:
            message = words.message[part]
            starts = np.flatnonzero(run_starts(message))
            total[message[starts]] += np.add.reduceat(posterior, starts)
        return total
    if estimate.state is None:
        return None
    # The last sweep, which still has the chain's own labels.
    last = np.asarray(estimate.state.latents[latent])[places]
    return count_matrix(words.message, last, (size, fit.num_topics)).toarray()[:, fit.orders[chain]["topic"]]


def token_posteriors(fit: Record, chain: int, field: str) -> Iterator[tuple[slice, np.ndarray]] | None:
    """Batches of (token, topic) at the tables' means, if each token draws its topic from its row of one table."""
    emission, means = fit.schema.topics[field], fit.chains[chain].means
    words: Words = getattr(fit.corpus, field)
    latent = fit.schema.sites[emission.latent]
    if not is_plain(fit, field) or latent.shape != (len(words),) or len(latent.parents) != 1:
        return None
    (name,) = latent.parents
    rows = places_of(fit, name, words)
    if (
        rows is None
        or fit.schema.sites[name].kind is not Kind.TABLE
        or means[name].shape[1:] != (fit.num_topics,)
    ):
        return None
    by_word = np.ascontiguousarray(means[emission.source].T)

    def batch(part: slice) -> tuple[slice, np.ndarray]:
        weights = means[name].take(rows[part], axis=0) * by_word.take(words.id[part], axis=0)
        weights /= np.maximum(np.einsum("nk->n", weights), np.finfo(np.float32).tiny)[:, None]
        return part, weights

    return (batch(slice(start, start + _TOKENS_A_BATCH)) for start in range(0, len(words), _TOKENS_A_BATCH))


def is_plain(fit: Record, field: str) -> bool:
    """Whether the field's words depend on their topic and on one (topic, word) table, and on nothing else."""
    emission, sites = fit.schema.topics[field], fit.schema.sites
    parents = set(sites[emission.site].parents)
    table = emission.source in fit.chain().usage and len(sites[emission.source].shape) == 2
    return table and parents == {emission.latent, emission.source}
