"""Making sure, by experiment, that what a model says of a thread does not depend on the threads beside it.

Some of the training threads are traced together and in parts. At the same values of the latent sites, the parts
must have the very terms of the density that the whole has.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpyro.distributions import constraints

from ppl_inference import Graph, ModelError, Pointwise, Trace, arbitrary_value, build, refusal
from ppl_models.corpus import Corpus, derived, samples
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.meaning import Role
from ppl_models.models import Model
from ppl_models.prediction.layout import Layout, Traced, layout_of, quietly
from ppl_models.prediction.statistics import REMEDY, Statistics, candidates, takes_statistics

_DRAWS = 3
# So many threads with the highest values form a part, for the lengths and for each of so many columns.
_EXTREMES, _MAX_COLUMNS = 4, 2


class _Dependence(ModelError):
    """The experiment ran, and the model failed it."""


@dataclass(frozen=True)
class Settled:
    """A model with its training statistics, which makes it a model of single threads.

    `shapes` are those of its shared sites in training, and `growing` the axes of those that may get newcomers.
    """

    declared: Model
    statistics: Statistics = field(default_factory=Statistics)
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    growing: frozenset[tuple[str, int]] = frozenset()

    def trace(self, corpus: Corpus) -> Trace:
        return self.checked(self.statistics.trace(self.declared, corpus))

    def traced(self, corpus: Corpus) -> Traced:
        """For the axes of its sites on these threads."""
        return self.statistics.traced(self.declared, corpus)

    def check_support(self, corpus: Corpus, graph: Graph) -> None:
        """Data that are scaled by their training range can leave it, and are then impossible under every latent."""
        for name, site in graph.trace.sites.items() if self.statistics else ():
            support = getattr(site.family, "support", None)
            support = constraints.nonnegative if support is constraints.simplex else support
            if (
                not site.observed
                or not isinstance(support, constraints.Constraint)
                or constraints.is_dependent(support)
            ):
                continue
            is_outside = ~np.asarray(support(graph.data[name])).reshape(site.size, -1).all(axis=1)
            read = [factor.position for factor in graph.factors if factor.site == name]
            if not read or not len(
                outside := np.intersect1d(np.flatnonzero(is_outside), np.concatenate(read))
            ):
                continue
            thread = self.traced(corpus).threads_of(name)
            is_stand_in = corpus.placeholder[corpus.threads.post]
            if thread is None or not is_stand_in[thread[outside * len(thread) // site.size]].all():
                raise refusal(
                    name,
                    f"observes values on these threads that a {site.family.__name__} cannot take, once they are "
                    "computed with the statistics of training",
                    "Keep them in range, as with np.clip(t, 0.01, 0.99) for dates later than those of training",
                )

    def checked(self, trace: Trace) -> Trace:
        """The trace, if the fitted values of the shared sites have their places in it."""
        for name in self.shapes.keys() & trace.sites.keys():
            new, old = trace.shape(name), self.shapes[name]
            if len(new) != len(old) or any(
                a < b or (a > b and (name, axis) not in self.growing)
                for axis, (a, b) in enumerate(zip(new, old))
            ):
                raise _Dependence(
                    f"site {name!r} has the shape {old} in training and {new} on other threads, so its fitted "
                    "rows have no place there. Index it by the corpus's own authors or levels, on an axis of "
                    "their own, or number your groups with np.unique(keys, return_inverse=True)."
                )
        return trace


def settled(model: Model, training: Corpus) -> Settled:
    """Raises `ModelError` if a thread's terms would depend on its company even so."""
    if _is_spared(model, training):
        return Settled(model)
    trace = model.trace(training)
    layout = layout_of(model, training, trace)
    failure: Exception | None = None
    for whole in _trials(training):
        try:
            return _first_to_pass(model, training, trace, layout, whole)
        except _Dependence:
            raise
        except Exception as error:  # these parts may be too small for the model
            failure = error
    raise ModelError(
        f"{model.name} runs on the training corpus, but not on a part of it ({type(failure).__name__}: {failure}), "
        "so it cannot be used on other threads. Take every array over threads, messages or words from the corpus "
        "that it is given, with your own as columns of the messages."
    ) from failure


def _is_spared(model: Model, training: Corpus) -> bool:
    """The tests put the zoo through the experiment, so its models need one only to find their statistics."""
    return model.in_zoo and not takes_statistics(model, Corpus(samples.runs(training.contents, np.arange(1))))


def _trials(corpus: Corpus) -> Iterator[Contents]:
    """First a sample with its extremes apart, since few statistics are the same for those. Then two halves."""
    training, threads = corpus.contents, samples.spread(corpus.contents)
    numeric = [n for n, column in corpus.encoder.columns["threads"].items() if column.mean is not None]
    asked = {name for rows in (corpus.threads, corpus.messages) for _, name in rows.asked}
    columns = sorted(set(numeric) - {"created", *derived.NAMES}, key=lambda name: (name not in asked, name))
    fresh = Corpus(training).threads
    values = [samples.thread_lengths(training), *(fresh.numbers(n).value for n in columns[:_MAX_COLUMNS])]
    orders = [threads[np.argsort(value[threads], kind="stable")] for value in values]
    yield samples.runs(training, orders[0][:1], *(np.sort(order[-_EXTREMES:]) for order in orders), threads)
    yield samples.runs(training, *np.array_split(np.arange(corpus.num_threads), 2))


@quietly()
def _first_to_pass(model: Model, training: Corpus, trace: Trace, layout: Layout, whole: Contents) -> Settled:
    parts = samples.split(whole)
    shapes = {n: s.value_shape for n, s in trace.sites.items() if not (s.observed or n in layout.local)}
    failures: list[Exception] = []
    for statistics in candidates(model, training, Corpus(parts[0]), Corpus(whole)):
        growing = frozenset(
            (name, place)
            for name in shapes
            for place, axis in enumerate(layout.axes[name])
            if (axis.role is Role.GROWING if axis else statistics.has_groups)
        )
        tried = Settled(model, statistics.half_forgotten(), shapes, growing)
        # A key such as author * num_authors + recipient changes when new authors come.
        corpora = [samples.with_more_authors(part, int(statistics.has_groups)) for part in parts]
        try:
            graphs = [build(tried.trace(Corpus(contents))) for contents in (whole, *corpora)]
            _compare(graphs[0], graphs[1:], layout, shapes)
        except Exception as error:
            failures.append(error)
        else:
            return Settled(model, statistics, shapes, growing)
    raise next((error for error in failures if isinstance(error, _Dependence)), failures[0])


def _compare(
    whole: Graph, parts: Sequence[Graph], layout: Layout, shapes: Mapping[str, Sequence[int]]
) -> None:
    graphs, sites = [whole, *parts], whole.trace.sites
    for name in (name for part in parts for name in part.trace.sites.keys() ^ sites.keys()):
        raise _dependence(name)
    names = [n for n in sites if n in layout.local and len({graph.trace.shape(n) for graph in graphs}) > 1]
    densities, rng = [Pointwise(graph, names) for graph in graphs], np.random.default_rng(0)
    values: dict[str, list[np.ndarray]] = {}
    for _ in range(_DRAWS):
        for name, site in sites.items():
            if not site.observed and (name not in values or site.discrete):
                values[name] = _shared_out(graphs, name, layout, shapes.get(name), rng)
        found = [
            density({n: each[number] for n, each in values.items()})
            for number, density in enumerate(densities)
        ]
        for name in names:
            together, apart = np.sort(found[0][name]), np.sort(np.concatenate([f[name] for f in found[1:]]))
            if len(together) != len(apart) and not sites[name].observed:  # such as a spare row
                together, apart = together[[0, -1]], apart[[0, -1]]
            if len(together) != len(apart) or not np.allclose(together, apart, 3e-5, 3e-5, equal_nan=True):
                raise _dependence(name)


def _dependence(site: str) -> _Dependence:
    reason = "changes for a thread with the threads beside it: it reads a statistic of the corpus, or another thread"
    return _Dependence(str(refusal(site, reason, REMEDY)))


def _shared_out(
    graphs: Sequence[Graph],
    name: str,
    layout: Layout,
    trained: Sequence[int] | None,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """An arbitrary value of a site in the whole, and the same value in each part.

    All newcomers get one value, and so do all places of a local axis whose order is not known.
    """
    picks = []
    for place, axis in enumerate(layout.axes[name]):
        sizes = [graph.trace.shape(name)[place] for graph in graphs]
        if axis and axis.role is Role.LOCAL and axis.position is not None and sizes[0] == sum(sizes[1:]):
            whole = np.arange(sizes[0])
            picks.append([whole, *np.split(whole, np.cumsum(sizes[1:-1]))])
        else:
            last = trained[place] if trained else sizes[0] if len(set(sizes)) == 1 else 0
            picks.append([np.arange(size).clip(max=last) for size in sizes])
    shape = tuple(1 + max(int(pick.max(initial=0)) for pick in each) for each in picks)
    value = np.asarray(arbitrary_value(graphs[0], name, shape, rng))
    chosen = ([each[number] for each in picks] for number in range(len(graphs)))
    return [value if tuple(map(len, pick)) == shape else value[np.ix_(*pick)] for pick in chosen]


@quietly()
def training_statistics(model: Model, training: Corpus) -> list[np.ndarray]:
    """Every value that the model computes from all of the corpus, as far as they can be found."""
    if _is_spared(model, training):
        return []
    model.trace(training)  # a fault of the corpus itself is the caller's to see
    whole = next(_trials(training))
    try:
        return next(candidates(model, training, Corpus(samples.split(whole)[0]), Corpus(whole))).values()
    except Exception:  # it runs on this corpus alone, and `settled` says so if other threads come
        return []
