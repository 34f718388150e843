"""Making sure that a model does not read the values that it is to predict or to draw.

The model is traced again with those values scrambled. Nothing but the observations of them may change.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import reduce

import numpy as np

from ppl_inference import ModelError, Pointwise, Trace, arbitrary_value, build, refusal, same_constants
from ppl_models.corpus import Corpus, scrambling
from ppl_models.corpus.observed import ColumnValues, WordIds
from ppl_models.corpus.scrambling import Scramble
from ppl_models.corpus.simulated import identify
from ppl_models.models import Model
from ppl_models.prediction.company import Settled, settled
from ppl_models.prediction.layout import Traced, quietly

_DRAWS = 3
# Each thread's values are scrambled from these shares of the way through it.
_CUTS = (0, 0.3, 0.6)
_AS_A_SITE = "Let other sites depend on the latents behind them instead"


class Target(Enum):
    """What a model is asked to predict, and so may not read."""

    WORDS = auto()  # some of the words, from the others
    OUTCOMES = auto()  # the observed columns, from the words
    THREADS = auto()  # all that it observes, each part from those before it in its thread


def check_hidden(model: Settled, corpus: Corpus, target: Target) -> None:
    """Raise `ModelError` if the model reads what it is to predict in this corpus."""
    if model.declared.in_zoo:  # the tests put these through the experiment
        return
    corpus = Corpus(corpus.contents)
    trace = model.trace(corpus)
    if target is Target.THREADS:
        _check_order(model, corpus, trace)
        return
    keys = {name: identify(corpus, array) for name, array in trace.observations.items()}
    if target is Target.WORDS:
        hidden = {name for name, key in keys.items() if isinstance(key, WordIds)}
        scrambles = [scrambling.of_words(corpus, list(trace.observations.values()))]
        remedy = (
            "Compare it on whole threads, with task='threads', where a word may depend on those before it"
        )
    else:
        columns = {name: key for name, key in keys.items() if isinstance(key, ColumnValues)}
        hidden, scrambles = set(columns), list(scrambling.of_columns(corpus, columns.values()))
        remedy = "Use a column as an outcome or as a covariate, but not as both"
    for name, site in trace.sites.items():
        for read in sorted(hidden & site.inputs.union(*(part.inputs for part in site.parts.values()))):
            raise refusal(name, f"reads the values of {read!r}, which are to be predicted", _AS_A_SITE)
    for scramble, site_name in _readers(model.trace, corpus, trace, scrambles, hidden):
        raise refusal(
            site_name, f"is computed from {scramble.name}, and so sees what is to be predicted", remedy
        )


def trace_to_draw(model: Model, corpus: Corpus) -> tuple[Corpus, Trace]:
    """A trace that owes nothing to the real values of what it observes, and the corpus that it is of.

    That is the one given, or one with random words if the model reads only statistics of the words.
    """
    trace = model.trace(corpus)
    if model.in_zoo:
        return corpus, trace
    try:
        _check_drawn(model.trace, corpus, _all_scrambles(corpus, trace))
    except ModelError as reading:
        observations = list(trace.observations.values())
        random = Corpus(
            scrambling.of_words(corpus, observations, avoid_real=False).everywhere(corpus.contents)
        )
        trace = model.trace(random)
        words, *others = _all_scrambles(random, trace)
        try:
            _check_drawn(settled(model, random).trace, random, [words])
        except ModelError:
            raise reading from None
        _check_drawn(model.trace, random, others)
        return random, trace
    return corpus, trace


def _check_drawn(trace_on: Callable[[Corpus], Trace], corpus: Corpus, scrambles: Sequence[Scramble]) -> None:
    for scramble, site in _readers(trace_on, corpus, trace_on(corpus), scrambles, None):
        raise refusal(
            site,
            f"is computed from the real values of {scramble.name}, which a simulation is to draw",
            "Pass what it needs as a keyword, or let it depend on latent sites alone",
        )


def _all_scrambles(corpus: Corpus, trace: Trace) -> list[Scramble]:
    observations = list(trace.observations.values())
    words, authors = scrambling.of_words(corpus, observations), scrambling.of_authors(corpus, observations)
    return [words, *authors, *scrambling.of_columns(corpus)]


def _readers(
    trace_on: Callable[[Corpus], Trace],
    corpus: Corpus,
    trace: Trace,
    scrambles: Sequence[Scramble],
    hidden: Collection[str] | None,
) -> Iterator[tuple[Scramble, str]]:
    """The sites that read scrambled values. Only the `hidden` sites may observe them; with None, any site."""
    if not _is_blind(trace_on, corpus, trace, scrambles, hidden):
        for scramble in scrambles:
            experiment = _Experiment(trace_on, corpus, scramble, np.ones(len(scramble.position), bool))
            if hidden is not None or experiment.observing:
                yield from ((scramble, site) for site in experiment.changes(hidden))


@quietly()
def _is_blind(
    trace_on: Callable[[Corpus], Trace],
    corpus: Corpus,
    trace: Trace,
    scrambles: Sequence[Scramble],
    hidden: Collection[str] | None,
) -> bool:
    """The quick test, which most models pass: with everything scrambled at once, no constant changes."""
    contents = reduce(lambda contents, scramble: scramble.everywhere(contents), scrambles, corpus.contents)
    try:
        other = trace_on(Corpus(contents))
    except Exception:  # the slow test will name the cause
        return False
    return same_constants(trace, other) and (hidden is None or _observing(trace, other) <= set(hidden))


def _observing(trace: Trace, other: Trace) -> set[str]:
    return {
        name
        for name, array in trace.observations.items()
        if not np.array_equal(array, other.observations.get(name, ()), equal_nan=True)
    }


def _check_order(model: Settled, corpus: Corpus, trace: Trace) -> None:
    """The density is that of the threads only if each value depends on none but earlier ones."""
    scrambles = _all_scrambles(corpus, trace)
    if _is_blind(model.trace, corpus, trace, scrambles, None):
        return
    traced = model.traced(corpus)
    behind: dict[Scramble, set[str]] = {scramble: set() for scramble in scrambles}
    too_early: dict[Scramble, set[str]] = {scramble: set() for scramble in scrambles}
    for scramble in scrambles:
        thread = traced.corpus_axes.threads_at(scramble.position)
        starts, ends = (np.searchsorted(thread, np.arange(corpus.num_threads), s) for s in ("left", "right"))
        for share in _CUTS:
            place = np.where(ends > starts, starts + (share * (ends - starts)).astype(int), -1)
            cut = np.append(scramble.position, np.inf)[place]
            experiment = _Experiment(model.trace, corpus, scramble, scramble.position >= cut[thread])
            if not experiment.observing:
                break
            behind[scramble] |= trace.with_ancestors(experiment.observing)
            changes = experiment.changes(None).items()
            too_early[scramble] |= {
                site for site, changed in changes if _is_early(traced, site, changed, cut)
            }
    # One kind of value may depend on any of another kind, as words on their author, unless that is mutual.
    for first, second in ((first, second) for first in behind for second in behind):
        if too_early[second] & behind[first] and (sites := too_early[first] & behind[second]):
            raise refusal(
                min(sites),
                f"is computed from {first.name} at or after its own place, so the model gives threads no probability",
                "Let each value depend only on earlier ones, such as those of the parent message",
            )


def _is_early(traced: Traced, site: str, changed: np.ndarray | None, cut: np.ndarray) -> bool:
    """Whether any changed element comes no later than its thread's cut, or has no known place."""
    axis = next(iter(traced.axes_of(site)), None)
    if axis is None or axis.position is None or changed is None:
        return True
    position = axis.position[changed.reshape(axis.size, -1).any(axis=1)]
    return bool((position <= cut[traced.corpus_axes.threads_at(position)]).any())


class _Experiment:
    """The model's traces with the marked values as they are, and scrambled."""

    @quietly()
    def __init__(
        self, trace_on: Callable[[Corpus], Trace], corpus: Corpus, scramble: Scramble, marked: np.ndarray
    ) -> None:
        try:
            self._real, self._other = (
                trace_on(Corpus(scramble.apply(corpus.contents, mask))) for mask in (marked & False, marked)
            )
        except Exception as error:
            raise ModelError(
                f"the model no longer runs when {scramble.name} take other values ({error}), so it reads them. "
                "Use them only as obs=."
            ) from error
        # The sites whose observations are these values, or are computed from them.
        self.observing = _observing(self._real, self._other)

    @quietly()
    def changes(self, hidden: Collection[str] | None) -> dict[str, np.ndarray | None]:
        """The elements of each site whose density changes although the hidden sites observe the real values.

        None stands for a site that changes in shape, or that observes the values without being hidden.
        """
        real, other = self._real, self._other
        found: dict[str, np.ndarray | None] = {
            name: None
            for name in (*real.sites, *other.sites)
            if name not in real.sites.keys() & other.sites.keys()
            or real.shape(name) != other.shape(name)
            or (hidden is not None and name in self.observing and name not in hidden)
        }
        if found or same_constants(real, other):
            return found
        graphs, rng = [build(trace, real.data()) for trace in (real, other)], np.random.default_rng(0)
        densities = [Pointwise(graph, list(real.sites)) for graph in graphs]
        for _ in range(_DRAWS):
            latents = (name for name, site in real.sites.items() if not site.observed)
            values = {name: arbitrary_value(graphs[0], name, real.shape(name), rng) for name in latents}
            before, after = (density(values) for density in densities)
            for name in real.sites:
                if (changed := self._changed(name, before, after)).any():
                    earlier = found.get(name)
                    found[name] = changed if earlier is None else changed | earlier
        return found

    def _changed(
        self, site: str, before: Mapping[str, np.ndarray], after: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        changed = ~np.isclose(before[site], after[site], 1e-5, 1e-5, equal_nan=True)
        # A mask by value only leaves some out, unless it chooses between several sites.
        if self.observing == {site}:
            changed &= ~(np.isnan(before[site]) | np.isnan(after[site]))
        return changed
