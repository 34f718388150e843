"""A fit's MarkovTree, read from its schema and arrays. The model's function is not needed."""

from collections.abc import Callable
from functools import cached_property

import jax
import networkx as nx
import numpy as np
from scipy import sparse

from ppl_inference import MarkovTree, kernel_cache
from ppl_models.analysis import words
from ppl_models.analysis.sites import posterior_mean
from ppl_models.analysis.tallies import Forest, Tally
from ppl_models.analysis.topics import topic_word
from ppl_models.compile_cache import use_compilation_cache
from ppl_models.errors import InputError
from ppl_models.record.digest import Digest
from ppl_models.record.record import Record
from ppl_models.record.schema import VOCABULARY, Schema

_SMOOTHING = 0.1
# A small corpus needs more labellings than a large one for equally steady statistics.
_LABELLED_NODES, _MIN_LABELLINGS, _MAX_LABELLINGS = 200_000, 3, 20


def tree_sites(schema: Schema) -> list[str]:
    """The MarkovTrees over messages or sentences; one over topics comes first."""
    found = [name for name in schema.trees if schema.sites[name].dims in (("message",), ("sentence",))]
    topical = schema.labels["topic"].latents if "topic" in schema.labels else ()
    return sorted(found, key=lambda name: name not in topical)


def site_graph(schema: Schema) -> nx.DiGraph:
    """An edge from each site to those that depend on it."""
    graph = nx.DiGraph()
    graph.add_nodes_from(schema.sites)
    graph.add_edges_from(
        (parent, name) for name, site in schema.sites.items() for parent in site.parents if parent != name
    )
    return graph


class FittedTree:
    """`dim` names the tree's states, such as "topic" or "act", and `unit` its nodes."""

    def __init__(self, fit: Record, site: str | None, chain: int | None) -> None:
        sites = tree_sites(fit.schema)
        if not sites:
            raise InputError(
                f"{fit.name} has no MarkovTree over messages, so no flow. Fit topic_flow instead."
            )
        if site not in (None, *sites):
            raise InputError(f"{fit.name} has no tree {site!r}; it has {', '.join(sites)}.")
        self.fit, self.chain, self.site = fit, chain, site or sites[0]
        self.estimate, self.info = fit.chain(chain), fit.schema.trees[self.site]
        self.dim = next(dim for dim, labels in fit.schema.labels.items() if self.site in labels.latents)
        self.size = len(fit.schema.labels[self.dim].classes)
        (self.unit,) = fit.schema.sites[self.site].dims
        # The word fields that the tree's states have a say in.
        below = nx.descendants(site_graph(fit.schema), self.site)
        self.fields = [field for field in fit.schema.fields if below & set(fit.schema.observing(field))]
        self.field = (self.fields or ["words"])[0]

    @cached_property
    def forest(self) -> Forest:
        corpus = self.fit.corpus
        if self.unit == "sentence":
            return Forest(corpus.sentences.parent, corpus.sentences.message)
        return Forest(corpus.messages.parent, corpus.messages.thread)

    @cached_property
    def beliefs(self) -> np.ndarray:
        """(node, state)."""
        return self._beliefs(self.site)

    def _beliefs(self, site: str) -> np.ndarray:
        kept = self.estimate.beliefs.get(site)
        return posterior_mean(self.fit, site, self.chain).values if kept is None else kept

    @cached_property
    def sizes(self) -> np.ndarray:
        """The expected number of nodes in each state."""
        return self.beliefs.sum(axis=0, dtype=float)

    def stack(self, name: str, rank: int) -> np.ndarray | None:
        """The initial (rank 1) or transition (rank 2) tables, stacked; None unless they are a site."""
        table = self.estimate.means.get(name)
        if table is None or table.shape[-rank:] != (self.size,) * rank:
            return None
        return table.reshape(-1, *table.shape[-rank:])

    def _pooled(self, name: str, rank: int) -> np.ndarray | None:
        if (stack := self.stack(name, rank)) is None:
            return None
        usage = self.estimate.usage[name].reshape(*stack.shape[:-1], 1).astype(float)
        return words.normalised((stack * (usage + 1e-9)).sum(axis=0))

    @cached_property
    def initial(self) -> np.ndarray:
        """Stacked tables are averaged by use, and one that the model computes is counted instead."""
        table = self._pooled(self.info.initial, 1)
        return (
            words.normalised(self.beliefs[self.forest.roots].sum(axis=0) + _SMOOTHING)
            if table is None
            else table
        )

    @cached_property
    def transition(self) -> np.ndarray:
        """As `initial`."""
        table = self._pooled(self.info.transition, 2)
        if table is None:
            counted = Tally(self.forest, self.beliefs.argmax(axis=1)[None], self.size).pairs
            return words.normalised(counted + _SMOOTHING)
        return table

    @cached_property
    def author_groups(self) -> np.ndarray | None:
        """(author, group), if a latent of each author picks the tables."""
        site = self.fit.schema.sites.get(self.info.group)
        return self._beliefs(self.info.group) if site and site.dims == ("author",) else None

    @cached_property
    def vocabulary(self) -> np.ndarray:
        return np.array(self.fit.corpus.encoder.vocabularies[self.field], object)

    @cached_property
    def word_table(self) -> np.ndarray:
        """(state, word): the model's own table of each state's words, if it has one."""
        name = self._table_name(self.field)
        return self.emission(self.field) if name is None else topic_word(self.fit, name, self.chain).values

    def word_ids(self, strings: list[str]) -> np.ndarray:
        """Each one's place in `vocabulary`, or -1."""
        encoder = self.fit.corpus.encoder
        ids = encoder.word_ids(strings)
        return np.where(ids < 0, -1, encoder.from_words[self.field][ids])

    def _table_name(self, field: str) -> str | None:
        wanted = (self.dim, VOCABULARY[field])
        return next(
            (name for name in self.estimate.usage if self.fit.schema.sites[name].dims == wanted), None
        )

    def _counts(self, field: str) -> sparse.csr_array:
        tokens = getattr(self.fit.corpus, field)
        return words.count_matrix(
            getattr(tokens, self.unit), tokens.id, (len(self.beliefs), tokens.vocab_size)
        )

    def emission(self, field: str) -> np.ndarray:
        """p(word | state). Where other sites have a say too, as a background does, it is counted (Eq. 3)."""
        if (name := self._sole_table(field)) is not None:
            return topic_word(self.fit, name, self.chain).values
        if field in (kept := self._digest.emissions.get(self.site, {})):
            return kept[field]
        return words.normalised((self._counts(field).T @ self.beliefs).T + _SMOOTHING)

    def counted_emissions(self) -> dict[str, np.ndarray]:
        """Those that cannot be had without the messages' words."""
        counted = [field for field in {self.field, *self.fields} if self._sole_table(field) is None]
        return {field: self.emission(field).astype(np.float32) for field in sorted(counted)}

    def _sole_table(self, field: str) -> str | None:
        """The table from which each state draws a field's words, if nothing else has a say in them."""
        schema, name = self.fit.schema, self._table_name(field)
        parents = {parent for site in schema.observing(field) for parent in schema.sites[site].parents}
        return name if parents == {name, self.site} else None

    @property
    def _digest(self) -> Digest:
        """What a fit without its words has kept of this chain."""
        return (self.chain in (None, self.fit.best_chain) and self.fit.digest) or Digest()

    def log_emission(self, field: str) -> np.ndarray:
        """(word, state)."""
        return np.log(np.maximum(self.emission(field), np.finfo(np.float32).tiny)).T

    def labellings(self, most_probable: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Labellings of the forest as it is, and with replies shuffled, each as (labelling, node).

        Shuffling the fit's labels would not do: the model itself gives a short reply its parent's topic,
        which would pass for flow. So the words are shuffled, and both forests are labelled alike.
        """
        if self.site in self._digest.labellings and not most_probable and seed == 0:
            return self._digest.labellings[self.site]
        rng = np.random.default_rng(seed)
        count = int(np.clip(_LABELLED_NODES // len(self.beliefs), _MIN_LABELLINGS, _MAX_LABELLINGS))
        shufflings = [self.forest.shuffling(rng) for _ in range(count)]
        if not self.fields:  # the states explain no words, so their labels are all there is to shuffle
            labels = self.beliefs.argmax(axis=1)
            return labels[None], labels[np.array(shufflings)]
        logs = np.sum([self._counts(field) @ self.log_emission(field) for field in self.fields], axis=0)
        logs = (logs - logs.max(axis=1, keepdims=True)).astype(np.float32)
        label = self._labeller(most_probable, rng)
        with kernel_cache():
            real = [label(logs) for _ in range(1 if most_probable else count)]
            return np.array(real), np.array([label(logs[source]) for source in shufflings])

    def _labeller(self, most_probable: bool, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        """From (node, state) log-likelihoods to a label for each node."""
        use_compilation_cache()
        tree = MarkovTree(
            self.initial.astype(np.float32), self.transition.astype(np.float32), self.forest.parent
        )
        if most_probable:
            return tree.most_probable
        return lambda logs: tree.sample_posterior(jax.random.key(int(rng.integers(2**31))), logs)
