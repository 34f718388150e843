"""Further draws of the latents that a regression explains.

Effects follow the assignments at once, but the assignments answer slowly, since rare words hold on to their
topics. One draw of them for each draw of the effects leaves the effects' intervals about a tenth too narrow.
"""

from collections.abc import Sequence

from ppl_inference.graph import offsets
from ppl_inference.graph.factor_graph import Graph
from ppl_inference.runtime.compiling import is_nested
from ppl_inference.updates import Update
from ppl_inference.updates.continuous import Hamiltonian
from ppl_inference.updates.elements import Elements
from ppl_inference.updates.sweep import Sweep
from ppl_inference.updates.token_scan import TokenScan

# The rounds go on up to this many elements x values in a sweep. With few elements, one round mixes well.
_MAX_WORK, _MAX_ROUNDS, _MIN_ELEMENTS = 20_000_000, 4, 5_000


class FurtherRounds:
    """The warm-up has no use for them, and a sweep that is compiled whole would grow by each."""

    def __init__(self, updates: Sequence[Update], rounds: int) -> None:
        self.sites = tuple(name for update in updates for name in update.sites)
        self.description = f"{rounds} more times in each sweep after the warm-up"
        self._updates = [*updates] * rounds

    def __call__(self, sweep: Sweep) -> None:
        for update in () if is_nested() or sweep.adapt else self._updates:
            sweep.forget(sweep.graph.tables)
            update(sweep)


def further_rounds(graph: Graph, updates: Sequence[Update]) -> list[FurtherRounds]:
    """Of the latents whose chances a shared real-valued site sets, and of the rows that lie between the two."""
    steps = [update for update in updates if isinstance(update, Hamiltonian)]
    effects = {name for step in steps if not step.by_rows for name in step.sites}
    effects &= {site.name for site in offsets.candidates(graph)}
    chosen: list[Update] = []
    work = 0
    for update in (update for update in updates if isinstance(update, Elements | TokenScan)):
        latent = graph.latents[update.sites[0]]
        inputs = {n for f in graph.factors if f.site == latent.name for n in graph.sources[f.source].inputs}
        rows = [step for step in steps if step.by_rows and step.sites[0] in inputs]
        inputs |= {name for step in rows for name in graph.continuous[step.sites[0]].inputs}
        if inputs & effects and latent.size >= _MIN_ELEMENTS:
            chosen += [*rows, update]
            work += latent.size * latent.num_values
    rounds = min(_MAX_WORK // work, _MAX_ROUNDS) if work else 0
    return [FurtherRounds(chosen, rounds)] if rounds else []
