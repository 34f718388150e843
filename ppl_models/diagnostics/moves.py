"""How often assignments move, and whether those that stay put have reason to.

A message of many words may keep its topic for ever because no other fits, or because the topic's table has learnt
its words. Only the second is a fault. Scoring the message with its own words left out tells them apart.
"""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse, special

from ppl_models.analysis import assignments, axes
from ppl_models.analysis.words import count_matrix
from ppl_models.corpus.observed import ColumnValues
from ppl_models.diagnostics.columns import table
from ppl_models.record.record import Record, fields_with_topics
from ppl_models.record.schema import Kind

_LENGTHS = {"0": 0, "1-4": 1, "5-14": 5, "15-29": 15, "30-99": 30, "100+": 100}
# In nats: more than a parent, a thread or an author can usually say against an element's words.
_STUCK_MARGIN = 10.0
_MAX_STUCK = 0.01
# So many moves must have been due before their absence counts.
_MIN_DUE = 100


class Moves:
    def __init__(self, fit: Record) -> None:
        self.fit = fit
        self.latents = [name for name in fit.schema.sites if name in fit.chain().move_rates]

    def table(self) -> pl.DataFrame:
        """Averaged over chains."""
        return table("moves", (row for latent in self.latents for row in self._rows(latent)))

    def frozen(self, chain: int) -> list[str]:
        """The latents, and the continuous sites, that should have moved in this chain and did not."""
        estimate, sites = self.fit.chains[chain], self.fit.schema.sites
        still = [name for name in self.latents if not estimate.move_rates[name].any()]
        found = []
        for name in self.latents:
            stuck = self._stuck(chain, name)
            if stuck is not None and stuck.mean() > _MAX_STUCK:
                found.append(name)
            elif name in still:
                due = self._due(chain, name)
                unexplained = still == self.latents and not self._is_certain(name)
                found += [name] * bool(unexplained if due is None else due * estimate.num_draws > _MIN_DUE)
        for name, draws in (estimate.draws | estimate.traces).items():
            if sites[name].kind is Kind.CONTINUOUS and len(draws) > 3 and (draws == draws[0]).all():
                found += [name] * (draws[0].size > 0 and sites[name].family != "param")
        return found

    def _rows(self, latent: str) -> list[dict[str, Any]]:
        chains = self.fit.chains
        rate = np.mean([chain.move_rates[latent] for chain in chains])
        size = int(np.prod(self.fit.schema.sites[latent].shape))
        if latent not in chains[0].moves:
            return [{"latent": latent, "length": "all", "elements": size, "move_rate": float(rate)}]
        counts = np.stack([chain.moves[latent] for chain in chains])
        stuck = [self._stuck(chain, latent) for chain in range(len(chains))]
        parts = {"all": np.ones(size, bool)}
        if (lengths := self._lengths(latent)) is not None:
            band = np.digitize(lengths, list(_LENGTHS.values())) - 1
            parts |= {name: band == number for number, name in enumerate(_LENGTHS)}
        return [
            {
                "latent": latent,
                "length": name,
                "elements": int(part.sum()),
                "move_rate": counts[:, part].mean() / self.fit.num_draws,
                "never_moved": (counts[:, part] == 0).mean(),
                "stuck": None if stuck[0] is None else np.array(stuck)[:, part].mean(),
            }
            for name, part in parts.items()
            if part.any()
        ]

    def _lengths(self, latent: str) -> np.ndarray | None:
        """The words of each element; for a token's own latent, those of its message."""
        fit, shape = self.fit, self.fit.schema.sites[latent].shape
        if len(shape) != 1:
            return None
        if field := axes.TOKEN_FIELDS.get(axes.first_dim(fit, latent)):
            message = getattr(fit.corpus, field).message
            return np.bincount(message)[message]
        places = [axes.places_of(fit, latent, getattr(fit.corpus, field)) for field in fit.schema.fields]
        counts = [np.bincount(at, minlength=shape[0]) for at in places if at is not None]
        return np.sum(counts, axis=0) if counts else None

    def _stuck(self, chain: int, latent: str) -> np.ndarray | None:
        margins, moves = self._margins.get(latent), self.fit.chains[chain].moves
        if margins is None or latent not in moves:
            return None
        return (moves[latent] == 0) & (margins[chain] > _STUCK_MARGIN)

    def _due(self, chain: int, latent: str) -> float | None:
        """How many elements should move in a sweep, if that can be known."""
        if latent in self._margins:
            return float(special.expit(self._margins[latent][chain]).sum())
        for field in fields_with_topics(self.fit):
            is_emitter = self.fit.schema.topics[field].latent == latent
            if is_emitter and (batches := assignments.token_posteriors(self.fit, chain, field)):
                return float(sum((posterior * (1 - posterior)).sum() for _, posterior in batches))
        return None

    def _is_certain(self, latent: str) -> bool:
        """Whether it has one value only, or independent chains hold the same ones."""
        if any(
            latent in labels.latents and len(labels.classes) == 1
            for labels in self.fit.schema.labels.values()
        ):
            return True
        held = [chain.beliefs[latent].argmax(axis=1) for chain in self.fit.chains if latent in chain.beliefs]
        return len(held) > 1 and all(np.array_equal(held[0], other) for other in held)

    @cached_property
    def _margins(self) -> dict[str, list[np.ndarray]]:
        """For each topic latent that emits many words, by chain: see `rival_margins`."""
        fit, found = self.fit, {}
        emitters = [fit.schema.topics[field].latent for field in fields_with_topics(fit)]
        for field, latent in zip(fields_with_topics(fit), emitters):
            words, shape = getattr(fit.corpus, field), fit.schema.sites[latent].shape
            places, source = axes.places_of(fit, latent, words), fit.schema.topics[field].source
            simple = assignments.is_plain(fit, field) and emitters.count(latent) == 1 and len(shape) == 1
            # Anything else that it emits, such as an embedding, may have good reason to overrule the words.
            emitted = [
                s for s in fit.schema.sites.values() if s.kind is Kind.OBSERVED and latent in s.parents
            ]
            simple = simple and not any(isinstance(site.observes, ColumnValues) for site in emitted)
            if not simple or places is None or shape[0] == len(words) or fit.num_topics == 1:
                continue
            bags = count_matrix(places, words.id, (shape[0], words.vocab_size))
            prior = _prior(fit.chain().means[source], fit.chain().usage[source])
            states = [np.asarray(chain.state.latents[latent]) for chain in fit.chains if chain.state]
            if len(states) == fit.num_chains:
                found[latent] = [rival_margins(bags, state, fit.num_topics, prior) for state in states]
        return found


def _prior(means: np.ndarray, usage: np.ndarray) -> float:
    """A word that a topic never drew has the mean prior / (usage + words * prior)."""
    least, used = means.min(axis=1).astype(float), usage >= 1
    priors = least * usage / np.maximum(1 - least * means.shape[1], 1e-9)
    return float(np.clip(priors[used].min(initial=10), 1e-6, 10))


def rival_margins(bags: sparse.csr_array, topic: np.ndarray, num_topics: int, prior: float) -> np.ndarray:
    """For each row of (element, word): how many nats better another topic predicts it than its own, without it."""
    size, width = bags.shape
    counts = (count_matrix(topic, np.arange(size), (num_topics, size)) @ bags).toarray().astype(float)
    totals, lengths = counts.sum(axis=1) + prior * width, bags.sum(axis=1)
    scores = bags @ np.log((counts.T + prior) / totals).astype(np.float32)
    scores[np.arange(size), topic] = -np.inf
    element, repeats = np.repeat(np.arange(size), np.diff(bags.indptr)), bags.data
    repeated = np.flatnonzero(repeats > 1)

    def predictive(chosen: np.ndarray, is_own: bool) -> np.ndarray:
        mass, total = counts[chosen[element], bags.indices] + prior - is_own * repeats, totals[chosen]
        logs, total = np.log(mass), total - is_own * lengths
        logs[repeated] = special.gammaln(mass[repeated] + repeats[repeated]) - special.gammaln(mass[repeated])
        return np.bincount(element, logs, size) - special.gammaln(total + lengths) + special.gammaln(total)

    return np.where(lengths > 0, predictive(scores.argmax(axis=1), False) - predictive(topic, True), -np.inf)
