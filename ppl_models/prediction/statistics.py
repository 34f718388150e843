"""What a model computed from its training corpus, such as a mean or word frequencies, kept for new threads.

A statistic is a value whose shape does not follow the threads although it is computed from them. It is caught as a
step in NumPy, or failing that as a constant of the trace. `company` checks that nothing escaped.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import jax
import numpy as np

from ppl_inference import (
    ModelError,
    Node,
    Trace,
    ancestors,
    counterparts,
    evaluate,
    refusal,
    with_constant_nodes,
)
from ppl_models.corpus import Corpus, samples
from ppl_models.corpus.meaning import Axes, Role
from ppl_models.corpus.tagging import tagged
from ppl_models.corpus.tracking import Place, Step, Tracker, Unique, leaves
from ppl_models.models import Model
from ppl_models.prediction.groups import Groups, Regrouped
from ppl_models.prediction.layout import Traced

REMEDY = (
    "Compute the statistic with NumPy straight from the corpus's arrays, as in x.mean(), "
    "np.bincount(x, minlength=size) or np.unique(np.stack([x, y], 1), axis=0, return_inverse=True), "
    "which keep their training values; or compute it beforehand and pass it as a keyword"
)

_MAX_REPEATS = 10_000

type _Key = tuple[Place, int]


class _Kind(Enum):
    VALUE = auto()
    # A whole number may be a statistic, or a size that has to follow the threads, as the longest message's.
    WHOLE = auto()
    SIZE = auto()  # a count, or the index of a thread or of one of its parts
    TALLY = auto()  # by word, level, author or group
    GROUPS = auto()


class _Noted(NamedTuple):
    kind: _Kind
    shapes: tuple[tuple[int, ...], ...]
    read: tuple[tuple[int, ...], ...]  # the shapes of its arguments
    value: Any


@dataclass(frozen=True)
class Statistics:
    """The training values of `steps` in NumPy, and of `constants`, which are nodes of `reference`."""

    steps: Mapping[_Key, _Noted] = field(default_factory=dict)
    reference: Trace | None = None
    constants: Mapping[Node, np.ndarray] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.steps or self.constants)

    @property
    def has_groups(self) -> bool:
        return any(noted.kind is _Kind.GROUPS for noted in self.steps.values())

    def values(self) -> list[np.ndarray]:
        held = [vars(n.value) if n.kind is _Kind.GROUPS else n.value for n in self.steps.values()]
        return [np.asarray(value) for value in leaves([held, list(self.constants.values())])]

    def half_forgotten(self) -> "Statistics":
        """See `Groups.half_forgotten`."""
        steps = {
            key: noted._replace(value=noted.value.half_forgotten()) if noted.kind is _Kind.GROUPS else noted
            for key, noted in self.steps.items()
        }
        return replace(self, steps=steps)

    def traced(self, model: Model, corpus: Corpus) -> Traced:
        """With the steps in NumPy held."""
        return Traced(model, corpus, _Replay(self.steps, Axes(corpus)), strict=bool(self.steps))

    def replaying(self, corpus: Corpus) -> Any:
        """The corpus for one plain run of the model, with the steps in NumPy held."""
        axes = Axes(corpus)
        return tagged(corpus, axes, _Replay(self.steps, axes)) if self.steps else corpus

    def trace(self, model: Model, corpus: Corpus) -> Trace:
        """With all of them held."""
        trace = self.traced(model, corpus).trace if self.steps else model.trace(corpus)
        if self.reference is None or not self.constants:
            return trace
        trace = with_constant_nodes(trace)
        twins = counterparts(self.reference, trace)
        for node in self.constants:
            if node not in twins or twins[node].shape != node.shape:
                reason = "reads a statistic of the corpus that has another form on these threads"
                raise refusal(_reader(self.reference, node), reason, REMEDY)
        return trace.with_constants({twins[node]: value for node, value in self.constants.items()}.get)


def takes_statistics(model: Model, corpus: Corpus) -> bool:
    """Whether the model has NumPy group, tally or average the corpus's arrays. This costs a single trace."""
    Traced(model, corpus, log := _Log())
    return any(n.kind in (_Kind.GROUPS, _Kind.TALLY) or n.shapes == ((),) for n in log.noted.values())


def candidates(model: Model, training: Corpus, part: Corpus, whole: Corpus) -> Iterator[Statistics]:
    """Ways to hold the statistics, the likeliest first. `part` and `whole` are samples of the training threads."""
    corpora = (Corpus(samples.with_more_authors(part.contents, 1)), whole, training)
    logs = [_Log(), _Log()]
    traces = [Traced(model, corpus, log).trace for corpus, log in zip(corpora, logs)]
    logs.append(_Log(_summaries(logs)))
    traces.append(Traced(model, training, logs[2]).trace)
    steps = {key: logs[2].noted[key] for key in _summaries(logs)}

    # Whole numbers that differ between the samples are first left free: the experiment will tell if that is wrong.
    tested = {
        key: noted.kind
        for key, noted in steps.items()
        if noted.kind in (_Kind.WHOLE, _Kind.SIZE) and logs[0].noted[key].value != logs[1].noted[key].value
    }
    sizes = {key for key, noted in steps.items() if noted.kind is _Kind.SIZE}
    for free in dict.fromkeys(map(frozenset, (sizes | tested.keys(), sizes, ()))):
        held = Statistics({key: noted for key, noted in steps.items() if key not in free})
        try:
            replayed = [held.trace(model, corpus) for corpus in corpora[:2]] if held else traces[:2]
        except Exception:  # a size was held
            continue
        yield Statistics(held.steps, *_constants(replayed[0], replayed[1], traces[2]))
    yield Statistics()


def _summaries(logs: Sequence["_Log"]) -> list[_Key]:
    """The steps that give the same shape from arrays of other shapes, outside loops over the data."""
    found = []
    for key, last in logs[-1].noted.items():
        calls = {log.calls[key[0]] for log in logs}
        if len(calls) > 1 or 0 in calls or any(key not in log.noted for log in logs):
            continue
        noted = [log.noted[key] for log in logs]
        is_fixed = len({n.shapes for n in noted}) == 1 and all(0 not in shape for shape in last.shapes)
        if last.kind in (_Kind.TALLY, _Kind.GROUPS) or (is_fixed and len({n.read for n in noted}) > 1):
            found.append(key)
    return found


def _constants(part: Trace, whole: Trace, training: Trace) -> tuple[Trace, dict[Node, np.ndarray]]:
    """`whole`, and those of its nodes that are statistics, at their training values."""
    part, whole, training = map(with_constant_nodes, (part, whole, training))
    in_part, in_training = counterparts(whole, part), counterparts(whole, training)
    chosen = []
    for node in (node for node in in_training if node in in_part and not node.inputs):
        twins = (node, in_part[node], in_training[node])
        if len({twin.shape for twin in twins}) > 1 or jax.dtypes.issubdtype(node.dtype, jax.dtypes.extended):
            continue
        if node.op == "constant":
            # JAX adds an axis's length to negative indices, and that length must stay the new one.
            is_length = not node.shape and node.dtype.kind in "iu"
            if not is_length and any(not np.array_equal(node.value, t.value, equal_nan=True) for t in twins):
                chosen.append(node)
        elif len({tuple(arg.shape for arg in twin.args) for twin in twins}) > 1:
            chosen.append(node)
    values = evaluate([in_training[node] for node in chosen], {})
    return whole, dict(zip(chosen, map(np.asarray, values)))


def _reader(trace: Trace, node: Node) -> str:
    readers = {name: [*site.nodes, *site.parts.values()] for name, site in trace.sites.items()}
    readers |= {name: [value] for name, value in trace.deterministic.items()}
    return next(name for name, nodes in readers.items() if node in ancestors(nodes))


class _Log(Tracker):
    """Notes the shapes of each step, and the values of those that are `kept`."""

    def __init__(self, kept: Sequence[_Key] = ()) -> None:
        super().__init__()
        self._kept = set(kept)
        self.noted: dict[_Key, _Noted] = {}

    def result_of(self, step: Step) -> Any:
        key = (step.place, step.count)
        # A loop over the data would fill the memory, and holds no statistic.
        if step.count <= _MAX_REPEATS and (kind := _kind(step)):
            value = step.result if kind in (_Kind.WHOLE, _Kind.SIZE) else None
            if key in self._kept:
                is_groups = kind is _Kind.GROUPS
                value = Groups.of(Unique.of(step.args, step.keywords)) if is_groups else deepcopy(step.result)
            self.noted[key] = _Noted(kind, _shapes(step.result), _shapes((step.args, step.keywords)), value)
        return step.result


def _kind(step: Step) -> _Kind | None:
    """None for a step that is never held. A truth value is one, since it may end a loop over the data."""
    result, values = step.result, step.meanings[0].values if step.meanings else None
    is_local = values is not None and values.role is Role.LOCAL
    if step.function is np.unique:
        return None if is_local or Unique.of(step.args, step.keywords).return_index else _Kind.GROUPS
    if step.function is np.bincount and values is not None:
        return None if is_local else _Kind.TALLY
    if isinstance(result, np.integer):
        counts = step.function in (np.sum, np.add.reduce, np.count_nonzero)
        return _Kind.SIZE if is_local or counts else _Kind.WHOLE
    is_numeric = all(isinstance(part, np.ndarray | np.floating) for part in leaves(result))
    return _Kind.VALUE if is_numeric else None


def _shapes(value: Any) -> tuple[tuple[int, ...], ...]:
    return tuple(part.shape for part in leaves(value) if isinstance(part, np.ndarray | np.generic))


class _Replay(Tracker):
    """Gives the model the training values of these steps."""

    def __init__(self, steps: Mapping[_Key, _Noted], axes: Axes) -> None:
        super().__init__()
        self._steps, self._axes = steps, axes
        self._regrouped: list[Regrouped] = []

    def result_of(self, step: Step) -> Any:
        if step.function is np.searchsorted and len(step.args) > 1:
            for regrouped in self._regrouped:
                if step.args[0] is regrouped.keys:
                    return regrouped.search(step.args[1])
        if (noted := self._steps.get((step.place, step.count))) is None:
            return step.result
        if noted.kind is _Kind.GROUPS:
            call = Unique.of(step.args, step.keywords)
            self._regrouped.append(Regrouped(noted.value, call, step.meanings[0], self._axes, self))
            return self._regrouped[-1].result()
        if noted.kind is _Kind.TALLY:
            return np.pad(noted.value, (0, max(len(step.result) - len(noted.value), 0)))
        # A single number is not computed again, since these threads may have nothing to take it of.
        if noted.shapes != ((),) and _shapes(step.result) != noted.shapes:
            raise ModelError(
                f"line {step.place.line} of {step.place.file} computes a statistic of the corpus that has another "
                f"shape on these threads than in training. {REMEDY}."
            )
        return deepcopy(noted.value)
