"""Point estimates by EM."""

from collections.abc import Callable

import numpy as np

from ppl_inference.compiler.conjugacy import conjugacies
from ppl_inference.compiler.topic_tables import topic_table_sites
from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import Graph
from ppl_inference.graph.families import sparse_dirichlet
from ppl_inference.graph.recorded import kept_deterministic, kept_latents
from ppl_inference.sampling.estimate import Estimate
from ppl_inference.updates.blocks import ColumnBlock, continuous_blocks
from ppl_inference.variational.mean_field import SETTLED, MeanField
from ppl_inference.variational.posterior import Predictor

_MAX_STEPS = 100
# Steps stop once they gain less than this share of the objective.
_TOLERANCE = 3e-5


def run_em(
    field: MeanField,
    num_steps: int | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Estimate:
    """`num_steps` of EM from the field's counts: by default, for as long as they help.

    EM raises the log-likelihood (or its mean-field bound) plus the sum of prior x log table.
    """
    graph = field.graph

    objective: list[float] = []
    left_out, earlier = -np.inf, (field.counts, field.positions)
    # Where every latent is summed out, the leave-one-out likelihood says when EM begins to overfit.
    # No count can be left out of a table that is computed from other sites.
    watch = bool(field.summed) and not field.beliefs and num_steps is None and not topic_table_sites(graph)
    while True:
        counts, scores = field.expect(leave_out=watch, update_without=False)
        objective.append(field.bound(scores))
        if np.isnan(objective[-1]):
            spoiled = [f.site for f in graph.factors if np.isnan(field.logs(f.source)).any()]
            broken = next(iter([*spoiled, *graph.continuous, *graph.trace.sites]))
            raise FloatingPointError(f"site {broken!r} has a density of NaN. Check its parameters and data.")
        if watch and scores.left_out < left_out:
            field.positions = earlier[1]
            field.set_counts(earlier[0])
            objective.pop()
            break
        flat = len(objective) > 2 and abs(objective[-1] - objective[-2]) < _TOLERANCE * abs(objective[-1])
        flat = flat or (watch and scores.left_out - left_out < _TOLERANCE * abs(scores.left_out))
        if len(objective) > (_MAX_STEPS if num_steps is None else num_steps) or (flat and num_steps is None):
            break
        left_out, earlier = scores.left_out, (field.counts, dict(field.positions))
        field.set_counts(counts)
        field.maximise(steps=5)
        progress("steps")
    for _ in range(0 if field.is_exact else _MAX_STEPS // 10):
        if field.expect()[1].change < SETTLED:
            break
    return _estimate(field, objective)


def em_steps(graph: Graph) -> dict[str, str]:
    """What EM does with each latent site, in words."""

    def e_step(name: str) -> str:
        tree = graph.latents[name].tree
        alone = all({term.latent for term in factor.terms} == {name} for factor, _ in graph.touching(name))
        method = "sum-product over the trees" if tree else "each element's posterior"
        return f"E step, {'exact' if alone else 'mean-field'}: {method}"

    steps = dict.fromkeys(
        (*graph.tables, *graph.sparse_tables), "M step: its normalised expected counts plus prior"
    )
    steps |= dict.fromkeys(graph.continuous, "M step: L-BFGS on the expected counts")
    for block in continuous_blocks(graph, list(graph.continuous)):
        steps |= block.em_steps if isinstance(block, ColumnBlock) else {}
    for name, conjugacy in conjugacies(graph).items():
        method = "its conditional mean, from" if conjugacy.family else "a line search on"
        steps[name] = f"M step: {method} the expected sufficient statistics"
    steps |= {name: e_step(name) for name in graph.latents}
    return {name: steps[name] for name in graph.trace.sites if name in steps}


def _estimate(field: MeanField, objective: list[float]) -> Estimate:
    graph, predictor = field.graph, Predictor(field)
    values = predictor.values()
    means = {name: values[name] for name in (*graph.tables, *graph.continuous)}
    for name in kept_deterministic(graph):
        if not (node := graph.trace.deterministic[name]).inputs & graph.latents.keys():
            means[name] = np.asarray(evaluate([node], values)[0])
    return Estimate(
        means=means,
        beliefs={name: predictor.beliefs(name) for name in kept_latents(graph)},
        usage={n: np.asarray(field.count(n)).reshape(t.matrix).sum(axis=1) for n, t in graph.tables.items()},
        scores=np.array(objective),
        sparse_means={
            name: np.asarray(sparse_dirichlet.excess(table, field.inputs, field.count(name)))
            for name, table in graph.sparse_tables.items()
        },
        sparse_layouts=sparse_dirichlet.layouts(graph),
    )
