"""Whose words each topic holds, worked out from a saved fit without its model where possible."""

from collections.abc import Iterator

import numpy as np

from ppl_models.analysis.words import count_matrix
from ppl_models.corpus.views import Words
from ppl_models.diagnostics.axes import places_of
from ppl_models.prediction.shares import transform
from ppl_models.record.record import Record, fields_with_topics
from ppl_models.record.schema import Kind

_TOKENS_A_BATCH = 100_000


def topics_by_message(fit: Record, chain: int) -> np.ndarray:
    """(message, topic): expected numbers of words. Raises `InputError` if only the missing model could tell."""
    parts = [_in_field(fit, chain, field) for field in fields_with_topics(fit)]
    if all(part is not None for part in parts):
        return np.sum(parts, axis=0)
    shares = transform(fit, by="message", chain=chain).drop("thread_id", "id").to_numpy()
    messages = np.concatenate([getattr(fit.corpus, field).message for field in fields_with_topics(fit)])
    return shares * np.bincount(messages, minlength=len(shares))[:, None]


def _in_field(fit: Record, chain: int, field: str) -> np.ndarray | None:
    estimate, latent, words = fit.chains[chain], fit.schema.topics[field].latent, getattr(fit.corpus, field)
    site, size = fit.schema.sites[latent], len(fit.corpus.messages)
    places = places_of(fit, latent, words)
    if places is None or len(site.shape) != 1:
        return None
    if latent in estimate.beliefs:
        return count_matrix(words.message, places, (size, site.shape[0])) @ estimate.beliefs[latent]
    if estimate.state is not None:  # the last sweep, which still has the chain's own labels
        last = count_matrix(
            words.message, np.asarray(estimate.state.latents[latent])[places], (size, fit.num_topics)
        )
        return last.toarray()[:, fit.orders[chain]["topic"]]
    batches = token_posteriors(fit, chain, field)
    if batches is None:
        return None
    total = np.zeros((size, fit.num_topics), np.float32)
    for part, posterior in batches:
        total += (
            count_matrix(words.message[part], np.arange(len(posterior)), (size, len(posterior))) @ posterior
        )
    return total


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
        weights = means[name][rows[part]] * by_word[words.id[part]]
        return part, weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)

    return (batch(slice(start, start + _TOKENS_A_BATCH)) for start in range(0, len(words), _TOKENS_A_BATCH))


def is_plain(fit: Record, field: str) -> bool:
    """Whether the field's words depend on their topic and on one (topic, word) table, and on nothing else."""
    emission, sites = fit.schema.topics[field], fit.schema.sites
    parents = set(sites[emission.site].parents)
    table = emission.source in fit.chain().usage and len(sites[emission.source].shape) == 2
    return table and parents == {emission.latent, emission.source}
