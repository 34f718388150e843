"""A record from which no message can be read back, and a slim one.

Besides the corpus, three things in a chain tell which words a message had: whatever it holds for each token; any
table of words for a thread, a message or an author; and precise topic shares, since those of a short message are
nearly a column of the topic-word table. The first two are left out, and the third is rounded.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ppl_inference import Estimate
from ppl_models.corpus import Corpus, withholding
from ppl_models.corpus.encoding import FIELDS
from ppl_models.corpus.views import COUNT_BY
from ppl_models.record.digest import Digest
from ppl_models.record.record import Record
from ppl_models.record.schema import VOCABULARY, Kind, Schema

_UNITS = ("thread", "message", "sentence", "reply")
_MAX_STEPS = 2**16


def without_words(fit: Record, digest: Digest) -> Record:
    corpus = Corpus(withholding.without_words(fit.corpus.contents, fit.corpus.fingerprint()))
    sites = fit.schema.sites
    private = {name for name in sites if _tells_of_words(fit, name)}
    local = {name for name, site in sites.items() if site.local} - private
    steps = cache(lambda unit, size: _steps(fit.corpus, unit, size))

    def rounded(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return arrays | {
            name: _rounded(array, steps(sites[name].dims[0], sites[name].shape[0]))
            for name, array in arrays.items()
            if name in local and array.ndim > 1
        }

    def public(chain: Estimate) -> Estimate:
        parts = [
            part for part, value in vars(chain).items() if isinstance(value, dict) and part != "move_rates"
        ]
        chain = _without(chain, parts, private.__contains__)
        # The mean of a thread's draws would undo the rounding.
        chain = _without(chain, ["draws", "traces"], local.__contains__)
        return replace(chain, means=rounded(chain.means), beliefs=rounded(chain.beliefs), state=None)

    learnt = [
        name for name in private if sites[name].kind is not Kind.DETERMINISTIC and not sites[name].local
    ]
    digest = replace(
        digest,
        predicts=digest.predicts and not set(learnt) & {*fit.chain().means, *fit.chain().sparse_means},
        shares={unit: _rounded(shares, steps(unit, len(shares))) for unit, shares in digest.shares.items()},
    )
    schema = _without_prose(fit.schema, fit.corpus, corpus)
    return replace(fit, corpus=corpus, schema=schema, chains=list(map(public, fit.chains)), digest=digest)


def slimmed(fit: Record) -> Record:
    """Of a record without its words. The draws go, but for those of the small sites that are not over words."""
    sites = fit.schema.sites
    over_words = {name for name, site in sites.items() if set(site.dims) & {*VOCABULARY.values(), "author"}}
    chains = [
        _without(replace(c, draws={}, moves={}), ["traces"], over_words.__contains__) for c in fit.chains
    ]
    assert fit.digest is not None
    return replace(fit, chains=chains, digest=replace(fit.digest, sealed=None, is_slim=True))


def _without(chain: Estimate, parts: list[str], goes: Callable[[str], bool]) -> Estimate:
    kept: dict[str, Any] = {
        part: {name: value for name, value in getattr(chain, part).items() if not goes(name)}
        for part in parts
    }
    return replace(chain, **kept)


def _tells_of_words(fit: Record, name: str) -> bool:
    """An axis that the schema could not name is taken for any axis of its size."""
    site, corpus, schema = fit.schema.sites[name], fit.corpus, fit.schema
    named = {*VOCABULARY.values(), *schema.labels, *schema.coords, "thread", "message", "sentence", "author"}
    dims = {dim.removeprefix("to_") for dim in site.dims}
    unnamed = {size for dim, size in zip(site.dims, site.shape) if dim.removeprefix("to_") not in named}
    vocabularies = set(map(len, corpus.encoder.vocabularies.values()))
    over_words = dims & set(VOCABULARY.values()) or unnamed & vocabularies
    over_owners = site.local or "author" in dims or unnamed & {corpus.num_authors, corpus.num_threads}
    if (over_words and over_owners) or unnamed & {len(getattr(corpus, field)) for field in schema.fields}:
        return True
    if site.local and site.kind is Kind.DETERMINISTIC:
        observed = [schema.sites[parent].observes[:1] for parent in site.parents if parent in schema.sites]
        if all(observed) or set(observed) & {(field,) for field in FIELDS}:  # computed from the data
            return True
    return site.local and (site.dims[0] not in _UNITS or _owners(corpus, site.dims[0], site.shape[0]) is None)


def _owners(corpus: Corpus, unit: str, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """For each token its unit and its message, and for each unit its thread. None if the corpus has no such axis."""
    message = corpus.contents.message
    if unit == "reply":
        views = (replies for replies in map(corpus.replies, COUNT_BY[::-1]) if len(replies) == size)
        return next(((view.of_word, corpus.comment_words.message, view.thread) for view in views), None)
    if unit == "sentence":
        owners = corpus.contents.sentence, corpus.contents.sentence, corpus.sentences.thread
    elif unit == "message":
        owners = message, message, corpus.messages.thread
    else:
        owners = corpus.messages.thread[message], message, np.arange(corpus.num_threads)
    return owners if len(owners[2]) == size else None


def _steps(corpus: Corpus, unit: str, size: int) -> np.ndarray:
    """Into how many steps each unit's shares are cut: a power of two, which compresses well.

    A message of n words is known to an nth of a word, so a lone word is known only by its topic. A thread is known
    no better than its shortest message, or that one could be had by subtracting the others. A unit without words
    has its thread's shares, and so its steps.
    """
    owners = _owners(corpus, unit, size)
    assert owners is not None
    owner, message, thread = owners
    shortest = np.full(size, np.iinfo(np.int32).max, np.int64)
    np.minimum.at(shortest, owner, np.bincount(message)[message])
    steps = np.bincount(owner, minlength=size) * shortest
    fallback = _MAX_STEPS if unit == "thread" else _steps(corpus, "thread", corpus.num_threads)[thread]
    return 2 ** np.log2(np.where(steps > 0, steps, fallback).clip(max=_MAX_STEPS)).astype(int)


def _rounded(array: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Shares still add up to 1, and are rounded up or down at random, so that their averages have no bias."""
    rows = array.reshape(len(steps), -1, array.shape[-1]).astype(float)
    scale, totals = steps[:, None, None], rows.sum(axis=-1, keepdims=True)
    if (rows >= 0).all() and np.allclose(totals, 1, atol=1e-3):
        running = np.cumsum(rows, axis=-1)
        offset = np.random.default_rng(0).random(totals.shape, np.float32)
        counts = np.diff(np.floor(running / running[..., -1:] * scale + offset), axis=-1, prepend=0)
    else:
        counts = np.rint(rows * scale)
    return (counts / scale).reshape(array.shape).astype(array.dtype)


def _without_prose(schema: Schema, whole: Corpus, public: Corpus) -> Schema:
    """The levels of a column that was left out may also name the entries of an axis."""
    prose = set(whole.table.columns) - set(public.table.columns)
    described = [
        columns[name] for columns in whole.encoder.columns.values() for name in prose & columns.keys()
    ]
    levels = {levels for statistics in described for levels in (statistics.levels, statistics.items)}
    coords = {
        dim: names
        for dim, names in schema.coords.items()
        if names not in levels and not any(name.partition("=")[0] in prose for name in names)
    }
    return replace(schema, coords=coords)
