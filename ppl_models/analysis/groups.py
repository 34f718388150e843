"""Whether a fit's groups of users would be found again.

A mixture divides users into groups, and is sure of them, even if nothing sets them apart. Only groups that come
back are evidence of anything.
"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from ppl_models.analysis import words
from ppl_models.analysis.fitted_tree import FittedTree, tree_sites
from ppl_models.analysis.sites import posterior_mean
from ppl_models.analysis.users import messages_by_author
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind

MIN_AGREEMENT = 0.5
# Those with so many messages are judged. If they are too few, the most active users with two messages are.
_ACTIVE_MESSAGES, _ENOUGH_USERS, _MIN_USERS = 10, 20, 8
_STARTS, _STEPS = 5, 40
# A group's rows lean on those of all users by this many messages.
_SMOOTHING = 5.0


class Evidence(StrEnum):
    RECUR = "the groups recur"
    NONE = "no evidence of groups"
    NOT_CHECKED = "not checked"


class Groups(NamedTuple):
    """`agreement` is the adjusted Rand index over so many active `users`: 1 for the same groups, and 0 by chance."""

    latent: str
    users: int
    agreement: float | None

    @property
    def evidence(self) -> Evidence:
        if self.agreement is None:
            return Evidence.NOT_CHECKED
        return Evidence.RECUR if self.agreement >= MIN_AGREEMENT else Evidence.NONE


def group_latents(fit: Record) -> list[str]:
    """The sites that put each author in one of several groups."""
    several = {
        name for labels in fit.schema.labels.values() if len(labels.classes) > 1 for name in labels.latents
    }
    sites = fit.schema.sites.items()
    return [name for name, s in sites if s.kind is Kind.LATENT and s.dims == ("author",) and name in several]


def recurrence_of_groups(fit: Record, latent: str, chain: int | None = None) -> Groups:
    """The lesser agreement: with the other chains, and with groups sought afresh in each half of the threads.

    Chains alone would not do, since they can agree on a division that is only in these data's noise.
    """
    users, own = _active_users(fit), fit.best_chain if chain is None else chain
    if len(users) < _MIN_USERS:
        return Groups(latent, len(users), None)
    beliefs = [posterior_mean(fit, latent, number).values[users] for number in range(fit.num_chains)]
    trials = [[belief.argmax(axis=1) for number, belief in enumerate(beliefs) if number != own]]
    trees = [site for site in tree_sites(fit.schema) if fit.schema.trees[site].group == latent]
    if trees and (tree := FittedTree(fit, trees[0], chain)).unit == "message":
        trials.append(_in_each_half(tree, users, beliefs[own].shape[1]))
    groups = beliefs[own].argmax(axis=1)
    agreements = [np.median([adjusted_rand_index(groups, one) for one in trial]) for trial in trials if trial]
    return Groups(latent, len(users), float(min(agreements)) if agreements else None)


def _active_users(fit: Record) -> np.ndarray:
    written = messages_by_author(fit)
    count = max(np.count_nonzero(written >= _ACTIVE_MESSAGES), _ENOUGH_USERS)
    most_active = np.argsort(-written, kind="stable")[:count]
    return most_active[written[most_active] >= 2]


def _in_each_half(tree: FittedTree, users: np.ndarray, num_groups: int) -> list[np.ndarray]:
    """The fit's own labels of the messages lean towards its groups, so these come from the pooled tables."""
    rng, messages, size = np.random.default_rng(0), tree.fit.corpus.messages, tree.size
    labels = tree.labellings(most_probable=False, seed=0)[0].astype(int)
    cells = np.where(messages.parent < 0, size, labels[:, messages.parent]) * size + labels
    half = (rng.permutation(tree.fit.corpus.num_threads) % 2)[messages.thread]
    shape, found = (tree.fit.corpus.num_authors, (size + 1) * size), []
    for chosen in (half == 0, half == 1):
        authors = np.tile(messages.author[chosen], len(labels))
        counts = words.count_matrix(authors, cells[:, chosen].ravel(), shape)[users] / len(labels)
        mixtures = [_mixture(counts, size, num_groups, rng) for _ in range(_STARTS)]
        found.append(max(mixtures, key=lambda mixture: mixture[0])[1])
    return found


def _mixture(
    counts: sparse.csr_array, size: int, num_groups: int, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """EM on each user's counts of (parent's label or none, own label). Gives the log-likelihood, and the groups."""
    prior = _SMOOTHING * words.normalised(counts.sum(axis=0).reshape(-1, size) + 0.01)
    beliefs = rng.dirichlet(np.full(num_groups, 10.0), counts.shape[0])
    for _ in range(_STEPS):
        tables = words.normalised((counts.T @ beliefs).T.reshape(num_groups, -1, size) + prior)
        logs = counts @ np.log(tables.reshape(num_groups, -1)).T + np.log(beliefs.mean(axis=0) + 1e-12)
        beliefs = special.softmax(logs, axis=1)
    return float(special.logsumexp(logs, axis=1).sum()), beliefs.argmax(axis=1)


def adjusted_rand_index(first: np.ndarray, second: np.ndarray) -> float:
    """Hubert and Arabie (1985). It is 0 if everyone is in one group, which divides nobody."""
    table = words.count_matrix(first, second, (first.max() + 1, second.max() + 1)).toarray().astype(float)
    both, ours, theirs = (
        special.comb(part, 2).sum() for part in (table, table.sum(axis=1), table.sum(axis=0))
    )
    by_chance = ours * theirs / special.comb(len(first), 2)
    room = (ours + theirs) / 2 - by_chance
    return float((both - by_chance) / room) if room > 0 else 0.0
