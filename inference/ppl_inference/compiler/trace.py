"""Running a NumPyro function abstractly, to get each site's distribution as expressions of the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.primitives import Messenger

from ppl_inference.compiler.recording import placeholder, record
from ppl_inference.declare.markov_tree import MarkovTree
from ppl_inference.errors import ModelError, refusal
from ppl_inference.graph.expression import SEED, ancestors, evaluate
from ppl_inference.graph.sites import COUNTING, ROW_FORMS, Part, Site, Trace


def trace(
    model: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    learn_params: bool = True,
) -> Trace:
    """Nothing of the size of the data is computed, so `beta[z]` may well be tokens x vocabulary."""
    recorder = _Recorder(learn_params)

    def run() -> Any:
        with numpyro.validation_enabled(False), recorder:
            model(*args, **(kwargs or {}))
        return recorder.arrays

    try:
        nodes = record(run)
    except jax.errors.JAXTypeError as error:
        raise ModelError(
            "the model uses a site's value in Python or NumPy code (an `if`, `int()`, or an index into a NumPy "
            f"array){recorder.place()}. Use jnp.where, and wrap such an array in jnp.asarray."
        ) from error
    sites = {}
    for name, site in recorder.sites.items():
        leaves, parts = nodes["sites"][name]
        merged = tuple(leaves.get(position, leaf) for position, leaf in enumerate(site.leaves))
        sites[name] = replace(site, leaves=merged, parts=parts)
    for name, node in nodes["observations"].items():
        if node.inputs:
            raise refusal(name, "observes a value computed from other sites", "Pass data alone as obs=")
        has_slots = any(earlier.op == "slot" for earlier in ancestors([node]))
        recorder.observations[name] = node if has_slots else evaluate([node], {})[0]
    return Trace(sites, nodes["deterministic"], recorder.observations, recorder.plate_sizes)


@dataclass
class _Unwrapped:
    base: Any
    shape: tuple[int, ...]
    parts: dict[Part, Any] = field(default_factory=dict)


class _Recorder(Messenger):
    def __init__(self, learn_params: bool) -> None:
        super().__init__()
        self.learn_params = learn_params
        self.sites: dict[str, Site] = {}
        self.observations: dict[str, Any] = {}
        self.plate_sizes: dict[str, int] = {}
        self.arrays: dict[str, dict[str, Any]] = {"sites": {}, "deterministic": {}, "observations": {}}

    def place(self) -> str:
        return f", after site {list(self.sites)[-1]!r}" if self.sites else ""

    def process_message(self, msg: dict[str, Any]) -> None:
        msg["stop"] = True
        kind, name = msg["type"], msg.get("name", "")
        if kind == "param" and msg["value"] is not None:
            return  # substituted: a constant
        if kind == "sample" or (kind == "param" and self.learn_params and name not in self.sites):
            if name in self.sites:
                raise refusal(name, "is declared twice", "Give each site its own name")
            (self._sample if kind == "sample" else self._param)(msg)
        elif kind == "param" and self.learn_params:
            msg["value"] = placeholder(name, self.sites[name].value_shape, float)
        elif kind == "deterministic":
            self.arrays["deterministic"][name] = msg["value"]
        elif kind == "plate" and msg["args"][1] not in (None, msg["args"][0]):
            raise ModelError(
                f"plate {name!r} is subsampled, and exact updates need all of it. Drop subsample_size."
            )
        elif kind == "plate":
            self.plate_sizes[name] = msg["args"][0]
        elif kind == "control_flow":
            raise ModelError(
                f"the model samples inside scan or cond{self.place()}. "
                "Declare a chain as a MarkovTree, and a branch with jnp.where."
            )

    def _sample(self, msg: dict[str, Any]) -> None:
        name, value = msg["name"], msg["value"]
        if value is not None and not msg["is_observed"]:
            return  # substituted: a constant
        fn = msg["fn"]
        value = value if value is None or isinstance(value, jax.Array | np.ndarray) else np.asarray(value)
        outer = tuple(msg["kwargs"].get("sample_shape") or ()) + fn.batch_shape
        if value is not None:
            try:
                outer = np.broadcast_shapes(outer, np.shape(value)[: np.ndim(value) - fn.event_dim])
            except ValueError:
                reason = f"has the shape {fn.shape()}, but observes an array of shape {np.shape(value)}"
                raise refusal(name, reason, "Check its plates and the arrays that index its tables") from None
        inner = _unwrap(fn, outer)
        if msg["scale"] is not None:
            inner.parts[Part.SCALE] = _spread(msg["scale"], len(inner.shape) - len(outer), inner.shape)
        frames = [frame for frame in msg["cond_indep_stack"] if len(outer) + frame.dim >= 0]
        plates = {len(outer) + frame.dim: frame.name for frame in frames}
        if value is not None:
            traced = isinstance(value, jax.core.Tracer)
            (self.arrays["observations"] if traced else self.observations)[name] = value
        msg["value"] = self._add(name, inner, plates, value)

    def _param(self, msg: dict[str, Any]) -> None:
        name, support = msg["name"], msg["kwargs"].get("constraint", constraints.real)
        start = numpyro.handlers.seed(msg["fn"], jax.random.key(placeholder(SEED, (), jnp.uint32)))(
            *msg["args"]
        )
        shape = jnp.shape(start)
        batch = shape[: len(shape) - support.event_dim]
        inner = _Unwrapped(
            dist.ImproperUniform(support, batch, shape[len(batch) :]), batch, {Part.START: start}
        )
        msg["value"] = self._add(name, inner, {}, None)

    def _add(self, name: str, inner: _Unwrapped, plates: dict[int, str], value: Any) -> jax.Array:
        base, shape = inner.base, inner.shape
        discrete = bool(getattr(base.support, "is_discrete", False))
        dtype = jnp.result_type(value) if value is not None else int if discrete else float
        leaves, structure = jax.tree.flatten(base)
        traced = {position: leaf for position, leaf in enumerate(leaves) if isinstance(leaf, jax.core.Tracer)}
        self.arrays["sites"][name] = (traced, inner.parts | _parameters(base, shape))
        kept = tuple(None if position in traced else leaf for position, leaf in enumerate(leaves))
        self.sites[name] = Site(
            name,
            type(base),
            shape,
            base.event_shape,
            dtype,
            value is not None,
            discrete,
            plates,
            structure,
            kept,
            {},
        )
        return placeholder(name, shape + base.event_shape, dtype)


def _unwrap(fn: Any, outer: tuple[int, ...]) -> _Unwrapped:
    masks = []
    event_shape = fn.event_shape
    while isinstance(fn, dist.Independent | dist.ExpandedDistribution | dist.MaskedDistribution):
        if isinstance(fn, dist.MaskedDistribution) and fn._mask is not True:
            masks.append((fn._mask, fn.event_dim))
        fn = fn.base_dist
    inner = _Unwrapped(fn, outer + event_shape[: len(event_shape) - fn.event_dim])
    for mask, event_dim in masks:
        mask = _spread(jnp.asarray(mask, bool), event_dim - fn.event_dim, inner.shape)
        inner.parts[Part.MASK] = inner.parts[Part.MASK] & mask if Part.MASK in inner.parts else mask
    return inner


def _spread(array: Any, trailing: int, shape: tuple[int, ...]) -> jax.Array:
    return jnp.broadcast_to(jnp.reshape(array, jnp.shape(array) + (1,) * trailing), shape)


def _parameters(base: Any, shape: tuple[int, ...]) -> dict[Part, Any]:
    if type(base) in COUNTING:
        attribute, form = COUNTING[type(base)]
        value = getattr(base, attribute)
        row = jnp.shape(value)[-1:] if form in ROW_FORMS else ()
        parts = {Part.PARAMETER: jnp.broadcast_to(value, shape + row)}
        if hasattr(base, "total_count"):
            parts[Part.TOTAL] = jnp.broadcast_to(base.total_count, shape)
        return parts
    if type(base) is dist.Dirichlet:
        return {Part.CONCENTRATION: jnp.broadcast_to(base.concentration, shape + base.event_shape)}
    if type(base) is dist.Beta:
        pair = [jnp.broadcast_to(part, shape) for part in (base.concentration0, base.concentration1)]
        return {Part.CONCENTRATION: jnp.stack(pair, axis=-1)}
    if type(base) is MarkovTree:
        parts = {Part.INITIAL: base.initial, Part.TRANSITION: base.transition, Part.PARENTS: base.parents}
        return parts if base.group is None else parts | {Part.GROUP: base.group}
    return {}
