"""What each axis of a model's sites runs over, and so which sites belong to single threads.

The corpus's arrays and sizes carry their axes into a trace. An axis that none of them reaches is settled by
experiment: it is local if it grows when the same threads come twice.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppl_inference import Node, Trace, counterparts, site_axes
from ppl_models.corpus import Corpus, samples
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.meaning import Axes, Axis, Role, Size
from ppl_models.corpus.tagging import tagged
from ppl_models.corpus.tracking import Tracker, plain
from ppl_models.models import Model

type SiteAxes = tuple[Axis | None, ...]


class Traced:
    """A model's trace on a corpus whose arrays carry their meanings.

    A model may need the corpus itself, as one does that copies a view. Unless `strict`, it then gets that, and
    no axis is known.
    """

    def __init__(
        self, model: Model, corpus: Corpus, tracker: Tracker | None = None, strict: bool = False
    ) -> None:
        self.corpus_axes, self.tracker = Axes(corpus), tracker or Tracker()
        try:
            raw = model.trace(tagged(corpus, self.corpus_axes, self.tracker))
        except Exception:
            if strict:
                raise
            self.tracker.calls.clear()
            raw = model.trace(corpus)
        self._raw = raw
        sites = {
            name: replace(
                site,
                shape=tuple(map(int, site.shape)),
                event_shape=tuple(map(int, site.event_shape)),
                leaves=plain(site.leaves),
            )
            for name, site in raw.sites.items()
        }
        self.trace = Trace(sites, raw.deterministic, plain(dict(raw.observations)))

    @cached_property
    def axes_of(self) -> Callable[[Node | str], SiteAxes]:
        """Of a site, or of a node of the trace."""
        declared = {}
        for name, site in self._raw.sites.items():
            for axis, length in enumerate(site.value_shape):
                for size in (length, self._raw.plate_sizes.get(site.plates.get(axis, ""))):
                    if isinstance(size, Size) and size == length:
                        declared[name, axis] = size.axis
        return site_axes(self.trace, self.tracker.meaning_of, declared)

    def threads_of(self, site: str) -> np.ndarray | None:
        """The thread of each place along a site's first axis; -1 for an author or a group known from training."""
        axis = next(iter(self.axes_of(site)), None)
        return None if axis is None or axis.position is None else self.corpus_axes.threads_at(axis.position)


@dataclass(frozen=True)
class Layout:
    """`local` sites are inferred afresh for new threads. The sizes of local axes are those of a sample."""

    axes: Mapping[str, SiteAxes]
    local: frozenset[str]


def layout_of(model: Model, corpus: Corpus, trace: Trace, nodes: Mapping[str, Node] | None = None) -> Layout:
    """`trace` is the model's on this corpus. The axes of its `nodes` are given too, under those names."""
    threads = samples.spread(corpus.contents)
    sample = samples.runs(corpus.contents, threads)
    if (traced := _tried(model, sample, trace)) is None:
        sample, traced = corpus.contents, Traced(model, corpus)
    names = (*trace.sites, *traced.trace.deterministic)
    axes = {name: list(traced.axes_of(name)) for name in names}
    unknown = [(name, axis) for name in names for axis, known in enumerate(axes[name]) if known is None]
    latents = {name for name, site in trace.sites.items() if site.discrete and not site.observed}

    def growth(contents: Contents) -> dict[tuple[str, int], int]:
        other = (_tried(model, contents, trace) or traced).trace
        return {(n, axis): other.shape(n)[axis] - traced.trace.shape(n)[axis] for n, axis in unknown}

    if unknown and sample is not corpus.contents:
        for (name, axis), extra in growth(samples.runs(corpus.contents, threads, threads)).items():
            axes[name][axis] = Axis("", Role.LOCAL, traced.trace.shape(name)[axis]) if extra > 0 else None
    unknown = [(name, axis) for name, axis in unknown if axes[name][axis] is None]
    # A latent has no fitted value to keep, unless its axis is the same for all threads and authors.
    local = {n for n, axis in unknown if n in latents and trace.shape(n)[axis] != traced.trace.shape(n)[axis]}
    if any(n in latents or trace.shape(n)[axis] == corpus.num_authors for n, axis in unknown):
        for (name, axis), extra in growth(samples.with_more_authors(sample, 1)).items():
            if extra == 1 and trace.shape(name)[axis] == corpus.num_authors:
                axes[name][axis] = traced.corpus_axes.author
            elif extra and name in latents:
                local.add(name)
    twins = counterparts(trace, traced.trace) if nodes else {}
    for name, node in (nodes or {}).items():
        axes[name] = list(traced.axes_of(twins[node])) if node in twins else [None] * len(node.shape)
    local |= {name for name, known in axes.items() if any(axis and axis.role is Role.LOCAL for axis in known)}
    return Layout({name: tuple(known) for name, known in axes.items()}, frozenset(local))


@contextmanager
def quietly() -> Iterator[None]:
    """A made-up corpus can make a model's arithmetic warn, which says nothing of the user's data."""
    with warnings.catch_warnings(action="ignore"):
        yield


@quietly()
def _tried(model: Model, contents: Contents, like: Trace) -> Traced | None:
    """None if the model does not run on these threads as it did on all, as when it holds arrays of its own."""
    try:
        traced = Traced(model, Corpus(contents))
    except Exception:
        return None
    # The compiler may have added deterministic sites to `like`.
    computed = traced.trace.deterministic.keys() & like.deterministic.keys()
    if len(computed) < len(traced.trace.deterministic):
        return None
    ranks = ({n: len(t.shape(n)) for n in (*t.sites, *computed)} for t in (traced.trace, like))
    return traced if next(ranks) == next(ranks) else None
