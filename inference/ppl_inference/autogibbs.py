"""`AutoGibbs`: the derived sampler as a NumPyro kernel."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from ppl_inference.checks.explain import explain_plan
from ppl_inference.compiler.trace import trace
from ppl_inference.errors import ModelError, refusal
from ppl_inference.graph import density
from ppl_inference.graph.recorded import kept_deterministic
from ppl_inference.kernels import streams
from ppl_inference.runtime.compiling import nested
from ppl_inference.sampling.plan import Directives, Plan, Rule, plan
from ppl_inference.search import leave_one_out, starts
from ppl_inference.search.relaxed import relax
from ppl_inference.search.tables import Guidance
from ppl_inference.updates import Tuned
from ppl_inference.updates.sweep import State, Sweep

# The keyword under which NumPyro's `Gibbs` passes the values of the other blocks' sites.
_OTHER_BLOCKS = "_gibbs_sites"


class AutoGibbsState(NamedTuple):
    z: dict[str, Array]
    chain: State
    i: Array
    num_warmup: Array
    rng_key: Array


class AutoGibbs(MCMCKernel):
    """Exact Gibbs sweeps derived from a NumPyro model, after a fast start.

    Samples hold the tables, the continuous sites and the deterministic ones. Discrete sites are as large as the
    data, so they are left out unless named in `keep`, or unless the model has no other latent site.

    Args:
        maximize: tables to set to their normalised counts plus prior; these are not reported.
        collapse: tables to integrate out. By default, those of latents that emit many draws.
        kernels: by site, your own `kernel(key, value, conditional)`.
        rules: functions that are asked for each site's updates before the built-in rules are.
    """

    sample_field = "z"
    default_fields = ("z",)

    def __init__(
        self,
        model: Callable[..., Any],
        *,
        keep: Collection[str] = (),
        maximize: Collection[str] = (),
        collapse: Collection[str] | None = None,
        kernels: Mapping[str, Callable[..., Any]] | None = None,
        rules: Sequence[Rule] = (),
    ) -> None:
        self.model, self._keep = model, (keep,) if isinstance(keep, str) else tuple(keep)
        self._directives = Directives(maximize, collapse, kernels or {}, rules, is_traced=True)
        self._plan: Plan | None = None
        self._reported: list[str] = []
        self._sample_fn: Any = None

    def explain(self, *args: Any, **kwargs: Any) -> str:
        return explain_plan(plan(trace(self.model, args, kwargs, learn_params=False), self._directives))

    def init(
        self, rng_key: Array, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> Any:
        kwargs = dict(model_kwargs or {})
        others = kwargs.pop(_OTHER_BLOCKS, None)
        with jax.core.eval_context():  # parallel chains call this while tracing
            self._plan = plan(
                trace(self.model, model_args, kwargs, learn_params=False), self._directives, others or ()
            )
            self._reported = self._choose_reported(self._plan, others)
            _ = self._plan.layout
        # MCMC compiles `sample` once for each of these, so new data need a new one.
        self._sample_fn = self._sample_one
        if is_prng_key(rng_key):
            return self._first_state(rng_key, num_warmup, init_params, others or {})
        starts = [jax.tree.map(lambda leaf, n=n: leaf[n], init_params) for n in range(len(rng_key))]
        states = [self._first_state(key, num_warmup, start, {}) for key, start in zip(rng_key, starts)]
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)

    def sample(self, state: AutoGibbsState, model_args: Any, model_kwargs: Any) -> AutoGibbsState:
        kwargs = dict(model_kwargs or {})
        others = kwargs.pop(_OTHER_BLOCKS, {})
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((model_args, kwargs))):
            raise ModelError("AutoGibbs derives its plan from the data's values. Leave jit_model_args off.")
        if state.i.ndim:
            return lax.map(lambda one: self._sample_one(one, others), state)
        return self._sample_one(state, others)

    def refresh(self, state: AutoGibbsState, model_args: Any, model_kwargs: Any) -> AutoGibbsState:
        """Nothing in the state depends on the other blocks."""
        return state

    def wrap_model(self, wrapper: Callable[..., Any]) -> "AutoGibbs":
        """`Gibbs` wraps a model to condition it, which this kernel does in its own graph."""
        return copy.copy(self)

    def get_constrain_fn(self, model_args: Any, model_kwargs: Any) -> Callable[[Any], Any]:
        return lambda values: values

    def _choose_reported(self, plan: Plan, others: Mapping[str, Any] | None) -> list[str]:
        graph = plan.graph
        for name in set(self._keep) - graph.trace.sites.keys():
            raise refusal(name, "is not a site of this model", "Take it out of keep=")
        for name in plan.maximised & graph.continuous.keys():
            raise refusal(name, "is continuous, and MCMC cannot maximise it", "Sample it, or use fit()")
        if others is not None:
            return [name for name in (*graph.tables, *graph.continuous, *graph.latents) if name not in others]
        names = [name for name in (*graph.tables, *graph.continuous) if name not in plan.maximised]
        return list(dict.fromkeys([*(names or graph.latents), *kept_deterministic(graph), *self._keep]))

    def _first_state(
        self, key: Array, num_warmup: int, values: Any, others: Mapping[str, Any]
    ) -> AutoGibbsState:
        assert self._plan is not None
        graph, bits = self._plan.graph, _stream(key)
        traced = isinstance(bits, jax.core.Tracer)
        with jax.core.eval_context():
            rng = np.random.default_rng(0 if traced else np.asarray(bits))
            chain = starts.start(
                self._plan, Guidance(search=False), rng, lambda _: None, self._given(others)
            ).state
        if (
            traced and (relaxed := relax(graph)).soft.latents
        ):  # a parallel chain's topics must come from its own key
            with nested():
                counts = leave_one_out.from_traced_key(relaxed.soft, key)
                chain.latents.update(starts.drawn_from(relaxed, counts, streams.apart(bits, 2))[0])
        chain.latents.update(
            {n: jnp.ravel(v).astype(jnp.int32) for n, v in (values or {}).items() if n in graph.latents}
        )
        for name in (values or {}).keys() & chain.positions.keys():
            site, known = graph.continuous[name], {**graph.inputs, **others, **values}
            chain.positions[name] = density.unconstrain(key, site, jnp.asarray(values[name], float), known)
        work = Sweep(self._plan.layout, chain, bits, self._plan.maximised, False, self._given(others))
        work.begin(-1 % 2**32)
        with jax.core.eval_context():
            for update in self._plan.updates:
                if isinstance(update, Tuned):
                    update.prepare(work)
        with nested():
            z = work.site_values(self._reported)
        return AutoGibbsState(z, work.state, jnp.zeros((), int), jnp.asarray(num_warmup), key)

    def _given(self, others: Mapping[str, Any]) -> dict[str, Array]:
        assert self._plan is not None
        return {
            name: jnp.asarray(v, float) for name, v in others.items() if name in self._plan.graph.continuous
        }

    def _sample_one(self, state: AutoGibbsState, others: Mapping[str, Any]) -> AutoGibbsState:
        assert self._plan is not None
        plan = self._plan
        work = Sweep(
            plan.layout,
            state.chain,
            _stream(state.rng_key),
            plan.maximised,
            threaded=False,
            given=self._given(others),
        )
        work.latents |= {n: jnp.ravel(v).astype(jnp.int32) for n, v in others.items() if n in work.latents}
        work.begin(state.i, adapt=state.i < state.num_warmup)
        with nested():
            plan.run(work)
            return state._replace(z=work.site_values(self._reported), chain=work.state, i=state.i + 1)


def _stream(key: Array) -> Array:
    return jax.random.bits(key, (2,), jnp.uint32)
