"""Which message, thread or tokens each element of a site stands for, known from the schema and the corpus alone."""

import numpy as np

from ppl_models.corpus.observed import ColumnValues, ReplyAuthors
from ppl_models.corpus.views import COUNT_BY, Replies, Words
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind

TOKEN_FIELDS = {"token": "words", "post_token": "post_words", "comment_token": "comment_words"}
_VIEWS = {"message": "messages", "thread": "threads", "sentence": "sentences", "author": "authors"}


def first_dim(fit: Record, site: str) -> str:
    """The corpus's name for the site's first axis, or "": a model's own plate may merely have such a name."""
    info, corpus = fit.schema.sites[site], fit.corpus
    dim = next(iter(info.dims), "").removesuffix("_index")
    if dim == "reply":
        return dim if any(len(corpus.replies(count_by)) == info.shape[0] for count_by in COUNT_BY) else ""
    view = {**TOKEN_FIELDS, **_VIEWS}.get(dim)
    return dim if view and len(getattr(corpus, view)) == info.shape[0] else ""


def messages_of(fit: Record, site: str) -> np.ndarray | None:
    """For each place along the site's first axis, its message or the first of them."""
    corpus, dim = fit.corpus, first_dim(fit, site)
    observes = fit.schema.sites[site].observes
    if dim in TOKEN_FIELDS:
        return getattr(corpus, TOKEN_FIELDS[dim]).message
    if dim == "reply":
        return _replies(fit, site).message
    if dim == "sentence":
        return corpus.sentences.message
    if isinstance(observes, ColumnValues) and observes.is_lists:
        row = getattr(corpus, observes.scope).lists(observes.name).row
        return row if observes.scope == "messages" else corpus.threads.post[row]
    return {"message": np.arange(len(corpus.messages)), "thread": corpus.threads.post}.get(dim)


def threads_of(fit: Record, site: str) -> np.ndarray | None:
    """For each place along the site's first axis."""
    messages = messages_of(fit, site)
    return None if messages is None else fit.corpus.messages.thread[messages]


def places_of(fit: Record, site: str, words: Words) -> np.ndarray | None:
    """For each token, its place along the site's first axis."""
    dim = first_dim(fit, site)
    if TOKEN_FIELDS.get(dim) == words.field:
        return np.arange(len(words))
    if dim in ("message", "thread", "sentence"):
        return getattr(words, dim)
    if dim == "author":
        return fit.corpus.messages.author[words.message]
    return _replies(fit, site).of_word if (dim, words.field) == ("reply", "comment_words") else None


def num_observations(fit: Record) -> int:
    """Tokens, or for a model without words the size of its observed sites."""
    tokens = sum(len(getattr(fit.corpus, field)) for field in fit.schema.fields)
    sizes = [np.prod(site.shape) for site in fit.schema.sites.values() if site.kind is Kind.OBSERVED]
    return max(tokens or int(sum(sizes)), 1)


def _replies(fit: Record, site: str) -> Replies:
    views = map(fit.corpus.replies, COUNT_BY[::-1])
    observed = (info.observes for info in fit.schema.sites.values())
    named = [array.count_by for array in observed if isinstance(array, ReplyAuthors)]
    size = fit.schema.sites[site].shape[0]
    return next(v for v in (*map(fit.corpus.replies, named), *views) if len(v) == size)
