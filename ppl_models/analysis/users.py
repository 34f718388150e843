"""Who writes about what, and who is like whom."""

import numpy as np
import polars as pl

from ppl_models.analysis import words
from ppl_models.analysis.naming import naming, with_names
from ppl_models.analysis.topics import topic_word
from ppl_models.errors import InputError, check_counts
from ppl_models.ranking import ranked, top
from ppl_models.record.record import Record


def messages_by_author(fit: Record) -> np.ndarray:
    """For each named author."""
    messages = fit.corpus.messages
    return np.bincount(messages.author[messages.known], minlength=len(fit.corpus.encoder.authors))


def author_topics(fit: Record, chain: int | None = None) -> np.ndarray:
    """(named author, topic): how much each wrote in each topic.

    From the model's topic-author table, its authors' topic shares, or its messages' topics, whichever it has.
    """
    corpus, estimate, named = fit.corpus, fit.chain(chain), len(fit.corpus.encoder.authors)
    if named and "authors" in fit.schema.topics:
        table = topic_word(fit, "authors", chain).values
        weights = (table * words.topic_counts(fit, "authors", chain)[:, None]).T[:named]
        if fit.schema.topics["authors"].site in fit.schema.observing("authors"):
            weights[~np.isin(np.arange(len(weights)), fit.repliers)] = 0  # the others have only the prior
        return weights
    for name, site in fit.schema.sites.items():
        if named and site.dims == ("author", "topic") and name in estimate.usage:
            return estimate.means[name][:named] * messages_by_author(fit)[:named, None]
    if named and (beliefs := words.message_topics(fit, chain)) is not None:
        shape = (corpus.num_authors, len(beliefs))
        return (words.count_matrix(corpus.messages.author, np.arange(len(beliefs)), shape) @ beliefs)[:named]
    reason = (
        f"{fit.name} ties topics to neither authors nor messages" if named else "no message has an author"
    )
    raise InputError(f"{reason}, so nothing can be said of users.")


def leading_authors(fit: Record, n: int = 5, chain: int | None = None) -> pl.DataFrame:
    """topic, name, rank, author, share: who wrote most of each topic, among named authors."""
    check_counts(n=n)
    shares = words.normalised(naming(fit).summed(author_topics(fit, chain)).T)
    topic, rank, author = ranked(shares, n)
    names = pl.Series(fit.corpus.encoder.authors, dtype=pl.String)[author]
    columns = {"rank": rank, "author": names, "share": shares[topic, author]}
    return with_names(fit, pl.DataFrame({"topic": naming(fit).shown[topic], **columns}))


def like_minded(fit: Record, n: int = 3, num_users: int = 200, chain: int | None = None) -> pl.DataFrame:
    """author, messages, rank, other, similarity, topic, name: the nearest `n` among the `num_users` most active.

    Similarity is the Bhattacharyya coefficient of two users' topic shares, and `topic` adds most to it.
    """
    check_counts(n=n, num_users=num_users)
    weights = naming(fit).summed(author_topics(fit, chain))
    written = messages_by_author(fit)[: len(weights)]
    active = top(np.where(weights.any(axis=1), written, -1)[None], num_users)[0]
    active = active[weights[active].any(axis=1)]
    if len(active) < 2:
        raise InputError("like-minded users need at least two named authors.")
    roots = np.sqrt(words.normalised(weights[active]))
    similarity = roots @ roots.T
    np.fill_diagonal(similarity, -1)
    user, rank, other = ranked(similarity, min(n, len(active) - 1))
    names = pl.Series(fit.corpus.encoder.authors, dtype=pl.String)[active]
    pairs = pl.DataFrame(
        {
            "author": names[user],
            "messages": written[active][user],
            "rank": rank,
            "other": names[other],
            "similarity": similarity[user, other].clip(max=1),
            "topic": naming(fit).shown[(roots[user] * roots[other]).argmax(axis=1)],
        }
    )
    return with_names(fit, pairs)
