"""Looking at a declaration before fitting it: its plan, data drawn from it, and a test of its sampler."""

import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ppl_inference import (
    Check,
    Directives,
    Rule,
    SparseRows,
    Trace,
    build,
    check_sampler,
    explain_plan,
    plan,
    row_prior,
    simulate_sites,
    sparse_candidates,
)
from ppl_models.corpus import Corpus
from ppl_models.corpus.corpus import as_corpus
from ppl_models.corpus.counted import counted, with_counts
from ppl_models.corpus.simulated import (
    identify,
    rows_of_authors,
    sites_of_words,
    stacked_columns,
    with_authors,
)
from ppl_models.examples import tiny_corpus
from ppl_models.fitting.workers import working
from ppl_models.models import resolve
from ppl_models.prediction.peeking import trace_to_draw

# The most entries of a table that `simulate` draws if it need not.
_MAX_DRAWN = 2**24


def explain(
    model: Any,
    corpus: Any = None,
    *,
    maximize: Collection[str] = (),
    collapse: Collection[str] | None = None,
    kernels: Mapping[str, Callable[..., Any]] | None = None,
    rules: Sequence[Rule] = (),
    **keywords: Any,
) -> str:
    """Each site's conditional and the kernel chosen for it. Without a corpus, on a tiny stand-in."""
    corpus = tiny_corpus() if corpus is None else as_corpus(corpus)
    trace, directives = (
        resolve(model, keywords).trace(corpus),
        Directives(maximize, collapse, kernels or {}, rules),
    )
    return explain_plan(plan(trace, directives, sparse=sites_of_words(corpus, trace.observations)))


def simulate(
    model: Any, corpus: Any, *, seed: int = 0, given: Mapping[str, Any] | None = None, **keywords: Any
) -> Corpus:
    """A corpus of the same shape whose words, authors and outcomes are drawn from the model.

    Its `truth` holds every site's value, but for huge tables of threads' or authors' words, which are integrated
    out. `given` fixes some of them. If the model observes how many words each thread or message has, in all or of
    each kind, the messages take those lengths. Any other observed array than word ids, authors or columns has no
    place in a corpus, so its drawn value is in `truth` alone. The real values of what is drawn are never read:
    statistics of the words are those of random words, and any other use is refused.
    """
    declared, rng = resolve(model, keywords), np.random.default_rng(seed)
    corpus, trace = trace_to_draw(declared, as_corpus(corpus))
    given = {**_too_large(corpus, trace), **(given or {})}
    values, sizing = simulate_sites(trace, rng, given), None
    if resized := _resized(corpus, trace, values, rng):
        # The plates over tokens have changed, so all that does not lead to their sizes is drawn again.
        corpus, sizing = resized
        kept = {name: values[name] for name in trace.with_ancestors([sizing]) & values.keys()}
        trace = declared.trace(corpus)
        values = simulate_sites(trace, rng, {**given, **kept})
    changes, authors, homeless = [], [], []
    for name, array in trace.observations.items():
        if name == sizing:
            continue
        if identify(corpus, array):
            changes.append((array, values[name]))
        elif stacked_columns(corpus, array):
            changes += zip(array.T, values[name].T)
        elif (rows := rows_of_authors(corpus, array)) is not None:
            authors.append((rows, values[name]))
        else:
            homeless.append(name)
    if homeless:
        logging.getLogger(__name__).warning(
            "simulate: the corpus has no place for %s; see its truth", ", ".join(sorted(homeless))
        )
    drawn = corpus.with_observed(changes, values)
    for rows, author in authors:
        drawn = Corpus(with_authors(drawn, rows, author))
    return drawn


def _resized(
    corpus: Corpus, trace: Trace, values: Mapping[str, np.ndarray], rng: np.random.Generator
) -> tuple[Corpus, str] | None:
    """The corpus with the counts of tokens that a site drew, and that site."""
    for name, array in trace.observations.items():
        if trace.sites[name].discrete and not identify(corpus, array) and (key := counted(corpus, array)):
            is_small = values[name].sum(dtype=float) <= max(_MAX_DRAWN, 4 * len(corpus.contents.word))
            if is_small and (contents := with_counts(corpus, key, values[name], rng)):
                return Corpus(contents), name
    return None


def _too_large(corpus: Corpus, trace: Trace) -> dict[str, SparseRows]:
    large = [name for name in trace.sites if math.prod(trace.shape(name)) > _MAX_DRAWN]
    if not large:
        return {}
    graph = build(trace)
    names = [
        name for name in sparse_candidates(graph, sites_of_words(corpus, trace.observations)) if name in large
    ]
    return {name: SparseRows.of_prior(row_prior(graph, name), trace.shape(name)[0]) for name in names}


@working()
def check(
    model: Any,
    corpus: Any = None,
    *,
    replicates: int = 300,
    seed: int = 0,
    collapse: Collection[str] | None = None,
    kernels: Mapping[str, Callable[..., Any]] | None = None,
    rules: Sequence[Rule] = (),
    **keywords: Any,
) -> Check:
    """Geweke's joint-distribution test of the model's sampler, on a tiny corpus. The result is true if it passes.

    Unless given, `num_topics` is 3 and `alpha` and `eta` are 0.7: sparse priors would leave little to test.
    """
    declared = resolve(model, keywords).with_defaults(num_topics=3, alpha=0.7, eta=0.7)
    trace = declared.trace(tiny_corpus() if corpus is None else as_corpus(corpus))
    return check_sampler(trace, Directives((), collapse, kernels or {}, rules), replicates, seed=seed)
