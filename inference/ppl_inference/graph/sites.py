"""A traced model: each site's distribution, as expressions of the other sites."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum, auto
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from ppl_inference.graph.expression import SEED, Node, ancestors, evaluate


class Form(StrEnum):
    """How an array of parameters gives probabilities."""

    PROBS = auto()
    LOGITS = auto()  # their logs, up to a constant
    WEIGHTS = auto()  # the probabilities up to a factor
    CHANCE = auto()  # the probability of a 1
    ODDS = auto()  # the log-odds of a 1


# These hold a row of values for each draw; the others hold one number.
ROW_FORMS = (Form.PROBS, Form.LOGITS, Form.WEIGHTS)


class Part(StrEnum):
    """An array of a site that the compiler reads by itself."""

    MASK = auto()
    SCALE = auto()
    START = auto()  # of a `numpyro.param`
    PARAMETER = auto()  # of a family in `COUNTING`
    TOTAL = auto()
    CONCENTRATION = auto()
    INITIAL = auto()
    TRANSITION = auto()
    PARENTS = auto()
    GROUP = auto()


# For each family that counts draws from a row of probabilities: its parameter, and how that is to be read.
COUNTING: dict[type, tuple[str, Form]] = {
    dist.CategoricalProbs: ("probs", Form.PROBS),
    dist.CategoricalLogits: ("logits", Form.LOGITS),
    dist.MultinomialProbs: ("probs", Form.PROBS),
    dist.MultinomialLogits: ("logits", Form.LOGITS),
    dist.BernoulliProbs: ("probs", Form.CHANCE),
    dist.BernoulliLogits: ("logits", Form.ODDS),
    dist.BinomialProbs: ("probs", Form.CHANCE),
    dist.BinomialLogits: ("logits", Form.ODDS),
}


@dataclass(frozen=True, eq=False, repr=False)
class Site:
    """A sample or param site, without its masks, expansions and `to_event` wrappers."""

    name: str
    family: type
    shape: tuple[int, ...]  # of its independent elements
    event_shape: tuple[int, ...]
    dtype: Any
    observed: bool
    discrete: bool
    plates: Mapping[int, str]  # by axis of `shape`
    # The distribution as a pytree, with nodes for the leaves that were traced.
    structure: Any
    leaves: tuple[Any, ...]
    # Its mask and scale, and the parameters that the rules read, each broadcast over `shape`.
    parts: Mapping[Part, Node]

    @property
    def is_param(self) -> bool:
        return Part.START in self.parts

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """A `numpyro.param`'s initial value."""
        return np.asarray(
            evaluate([self.parts[Part.START]], {SEED: np.asarray(rng.integers(2**31), np.uint32)})[0]
        )

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def value_shape(self) -> tuple[int, ...]:
        return self.shape + self.event_shape

    @property
    def nodes(self) -> list[Node]:
        return [leaf for leaf in self.leaves if isinstance(leaf, Node)]

    @property
    def inputs(self) -> frozenset[str]:
        """The sites that the distribution's parameters depend on."""
        return frozenset().union(*(node.inputs for node in self.nodes))

    @property
    def input_nodes(self) -> list[Node]:
        return [node for node in ancestors(self.nodes) if node.op == "input"]

    def fingerprinted(self) -> dict[str, Any]:
        """Its fields, with the parameters under their names, since each process has the leaves in another order."""
        named = {part.name: getattr(self, part.name) for part in fields(self)}
        return named | {"structure": jax.tree.unflatten(self.structure, self.leaves), "leaves": None}

    def distribution(self, values: Mapping[str, Any]) -> dist.Distribution:
        return self.with_leaves(evaluate(self.nodes, values))

    def with_leaves(self, arrays: Iterable[Any]) -> dist.Distribution:
        """The distribution, from the values of its `nodes`."""
        computed = iter(arrays)
        leaves = [next(computed) if isinstance(leaf, Node) else leaf for leaf in self.leaves]
        return jax.tree.unflatten(self.structure, leaves)

    def log_prob(self, values: Mapping[str, Any], value: Any) -> Any:
        """Of each element, before masks and scales."""
        distribution = self.distribution(values)
        log_prob = distribution.log_prob(value)
        if not self.event_shape and not constraints.is_dependent(distribution.support):
            # Without validation, NumPyro's densities go on past their supports.
            log_prob = jnp.where(
                distribution.support(jnp.asarray(value)) | jnp.isnan(value), log_prob, -jnp.inf
            )
        return jnp.broadcast_to(log_prob, self.shape)


@dataclass(frozen=True)
class Trace:
    sites: Mapping[str, Site]
    deterministic: Mapping[str, Node]
    observations: Mapping[str, Any]  # the very objects that the model passed as `obs`
    plate_sizes: Mapping[str, int] = field(default_factory=dict)  # likewise, as each plate got its size

    def shape(self, name: str) -> tuple[int, ...]:
        """Of a site's value, deterministic or not."""
        site = self.sites.get(name)
        return self.deterministic[name].shape if site is None else site.value_shape

    @property
    def nodes(self) -> list[Node]:
        """Of all parameters and deterministic sites."""
        sampled = [site for site in self.sites.values() if not site.is_param]
        parameters = (node for site in sampled for node in (*site.nodes, *site.parts.values()))
        return [*parameters, *self.deterministic.values()]

    def with_ancestors(self, names: Iterable[str]) -> set[str]:
        """These sites, and all that their distributions depend on."""
        found = set(names)
        for name, site in reversed(list(self.sites.items())):
            if name in found:
                found |= site.inputs.union(*(arg.inputs for node in site.input_nodes for arg in node.args))
        return found

    def with_constants(self, value_of: Callable[[Node], np.ndarray | None]) -> "Trace":
        """With a constant in the place of each node for which `value_of` gives an array."""

        @cache
        def rebuilt(node: Node) -> Node:
            if (value := value_of(node)) is not None:
                return Node("constant", node.shape, node.dtype, value=value)
            args, body = tuple(map(rebuilt, node.args)), node.body and rebuilt(node.body)
            return node if (args, body) == (node.args, node.body) else replace(node, args=args, body=body)

        def each(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: rebuilt(leaf) if isinstance(leaf, Node) else leaf, tree)

        sites = {n: replace(s, leaves=each(s.leaves), parts=each(s.parts)) for n, s in self.sites.items()}
        return replace(
            self, sites=sites, deterministic={n: rebuilt(x) for n, x in self.deterministic.items()}
        )

    def data(self) -> dict[str, np.ndarray]:
        """Each observed site's value, over all of its elements."""
        return {
            name: np.broadcast_to(np.asarray(value), self.sites[name].value_shape)
            for name, value in self.observations.items()
        }
