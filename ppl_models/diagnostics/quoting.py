"""What can be quoted of each site: its intervals, its estimates alone, or nothing.

A continuous site is read with its interval, so the chains must agree on it by R-hat. The tables of a topic model
seldom do on real text, where thousands of words make each chain's intervals tiny. Their estimates stand as long
as the chains' differences are too small to change a reading.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppl_models.analysis.design_effect import latents_by_word
from ppl_models.analysis.groups import Evidence, Groups
from ppl_models.analysis.matching import MIN_SIMILARITY
from ppl_models.diagnostics import between
from ppl_models.diagnostics.between import Mixing
from ppl_models.diagnostics.statuses import Agreement, Quote
from ppl_models.diagnostics.topics import Topics, shared_topics
from ppl_models.diagnostics.wording import listed, run_noun
from ppl_models.record.record import Record, fields_with_topics
from ppl_models.record.schema import Kind, SiteInfo

_MIN_ESS = 50
# Chains differ on a row of a table if one of its probabilities is this far apart.
_MAX_GAP = 0.1
# A row over more values than this, such as words, is compared by its cosine, if it was drawn from often enough.
_MAX_NARROW, _MIN_WIDE_USAGE = 10, 100
# A table cannot be quoted if the rows that differ hold more than this share of its use.
_MAX_DIFFERING_USE = 0.1
# Runs differ on a concentration if an entry is this far apart, as a share of the largest one.
_MAX_RELATIVE_GAP = 0.2
_NAMED_ENTRIES = 3

type Row = dict[str, Any]


class Judgement(NamedTuple):
    """`disagreements` has a row for each entry that the runs differ on, the worst first.

    It says nothing of the site's entries for the `excepted` topics, which do not recur.
    """

    quote: Quote
    reason: str | None = None
    disagreements: Sequence[Row] = ()
    excepted: Sequence[int] = ()


@dataclass(frozen=True)
class Sites:
    """`repeats` says whether the threads repeat their words more than the model expects."""

    fit: Record
    mixing: Mapping[str, Mixing]
    topics: Topics | None
    groups: Sequence[Groups]
    repeats: bool

    def judgements(self) -> dict[str, Judgement]:
        """For every site with an estimate, and every site that groups users."""
        known = {*self.fit.chain().means, *(one.latent for one in self.groups)}
        return {
            name: self._judged(name, site) for name, site in self.fit.schema.sites.items() if name in known
        }

    def _judged(self, name: str, site: SiteInfo) -> Judgement:
        for groups in self.groups:
            labels = next(one for one in self.fit.schema.labels.values() if groups.latent in one.latents)
            if name == groups.latent or any(name == other for other, _ in labels.axes):
                if groups.evidence is Evidence.NONE:
                    return Judgement(Quote.NOTHING, str(groups.evidence))
                if groups.evidence is Evidence.NOT_CHECKED:
                    return Judgement(Quote.NOT_CHECKED, "the groups were not checked")
        if site.kind is Kind.LATENT:
            return Judgement(Quote.ESTIMATE, "a discrete site has no interval")
        recurring = between.entries_of_topics(
            self.fit, name, None if self.topics is None else self.topics.recurs
        )
        if recurring.size and not recurring.any():
            return Judgement(Quote.NOTHING, "no topic comes back in another run")
        if site.kind is Kind.TABLE and self.topics is None and fields_with_topics(self.fit):
            return Judgement(Quote.NOT_CHECKED, "the topics were not")
        if site.local and self.topics is not None:
            judgement = self._alone() if self.topics.recurs is None else self._by_rhat(name, recurring)
        else:
            judgement = (self._table if site.kind is Kind.TABLE else self._continuous)(name, recurring)
        if self.topics is None or recurring.all():
            return judgement
        return judgement._replace(excepted=np.flatnonzero(np.logical_not(self.topics.recurs)).tolist())

    def _alone(self) -> Judgement:
        return Judgement(Quote.NOT_CHECKED, f"there is no other {run_noun(self.fit)} to compare with")

    def _by_rhat(self, name: str, recurring: np.ndarray) -> Judgement:
        """Whether the intervals stand, of a site whose estimates do."""
        if name not in self.mixing:
            return Judgement(Quote.ESTIMATE, "maximising gives no interval")
        if self.fit.num_chains == 1:
            return Judgement(Quote.ESTIMATE, "one chain cannot check an interval")
        mixing = self.mixing[name].among(recurring)
        if mixing.status is Agreement.DIFFER:
            return Judgement(
                Quote.ESTIMATE, "the chains are close, but further apart than their intervals allow"
            )
        if mixing.status is not Agreement.AGREE or np.median(mixing.ess) < _MIN_ESS:
            return Judgement(Quote.ESTIMATE, f"an interval takes {_MIN_ESS} effective draws")
        return Judgement(Quote.INTERVAL)

    def _continuous(self, name: str, recurring: np.ndarray) -> Judgement:
        fit = self.fit
        if self._is_steady_concentration(name, recurring):
            is_checked = fit.num_chains > 1 or self._rests_on_topics_that_recur(name)
            return self._by_rhat(name, recurring) if is_checked else self._alone()
        means = between.site_means(fit, name).reshape(fit.num_chains, -1)
        if name in self.mixing:
            mixing = self.mixing[name].among(recurring)
            worst = np.argsort(-mixing.rhat)[: np.count_nonzero(mixing.rhat >= between.MAX_RHAT)]
            places, rhats = mixing.entries[worst], mixing.rhat[worst].tolist()
        else:  # without draws, only the site's own size gives a scale
            gaps = np.ptp(means, axis=0) * recurring.ravel()
            places = np.argsort(-gaps)[: np.count_nonzero(gaps > _MAX_GAP * np.abs(means).max(initial=1))]
            rhats = [None] * len(places)
        if len(places):
            named = zip(between.entry_names(fit, name, places), places, rhats)
            rows = [
                {"entry": entry, **between.spread(fit, means[:, at]), "rhat": rhat}
                for entry, at, rhat in named
            ]
            reason = self._disagreement(name, rows)
            if name in self.mixing and 2 * len(rows) < (examined := len(mixing.entries)):
                reason += f", though not on the other {examined - len(rows)} entries that were examined"
            return Judgement(Quote.NOTHING, reason, rows)
        if fit.num_chains == 1:
            return self._alone()
        if self.repeats and latents_by_word(fit, name):
            reason = "the model takes each word as fresh evidence, while real threads repeat theirs"
            return Judgement(Quote.ESTIMATE, reason)
        return self._by_rhat(name, recurring)

    def _is_steady_concentration(self, name: str, recurring: np.ndarray) -> bool:
        """Whether a positive site only sets the priors of tables, and is much the same in all halves of the chains.

        Such a site sums up its tables, and creeps as they do, so it is held to their standard and not to R-hat.
        """
        sites = self.fit.schema.sites
        children = {child.kind for child in sites.values() if name in child.parents}
        if name not in self.mixing or self.mixing[name].num_draws < 2 or children != {Kind.TABLE}:
            return False
        chains = [(chain.draws | chain.traces)[name] for chain in self.fit.chains]
        halves = np.array([half.mean(axis=0) for draws in chains for half in np.array_split(draws, 2)])
        gaps = np.ptp(halves, axis=0) * recurring
        if sites[name].family == "Dirichlet":
            return bool(gaps.sum(axis=-1).max() / 2 <= _MAX_GAP)
        return min(map(np.min, chains)) > 0 and bool(gaps.max() <= _MAX_RELATIVE_GAP * halves.max())

    def _rests_on_topics_that_recur(self, name: str) -> bool:
        """Whether the search has checked all the labels that the site's tables have."""
        schema = self.fit.schema
        tables = {child for child, site in schema.sites.items() if name in site.parents}
        dims = {dim for dim, labels in schema.labels.items() for site, _ in labels.axes if site in tables}
        return dims == {"topic"} and self.topics is not None and self.topics.recurs is not None

    def _table(self, name: str, recurring: np.ndarray) -> Judgement:
        if self.fit.num_chains == 1:
            return self._by_rhat(name, recurring) if self._follows_what_recurs(name) else self._alone()
        rows, share = self._differing_rows(name)
        if share > _MAX_DIFFERING_USE:
            return Judgement(Quote.NOTHING, self._disagreement(name, rows), rows)
        if rows:
            return Judgement(Quote.ESTIMATE, self._disagreement(name, rows), rows)
        return self._by_rhat(name, recurring)

    def _follows_what_recurs(self, name: str) -> bool:
        """Whether a table counts only latents that were checked without a second chain, and so is checked too."""
        schema, checked = self.fit.schema, {groups.latent for groups in self.groups}
        if len(schema.sites[name].shape) > 2 and any(name == one.source for one in schema.topics.values()):
            return False  # topics that recur on the whole may still be numbered differently in each slice
        if self.topics is not None and self.topics.recurs is not None:
            checked |= {*schema.labels["topic"].latents}
        readers = [(child, *site.parents) for child, site in schema.sites.items() if name in site.parents]
        return all(n in checked for names in readers for n in names if schema.sites[n].kind is Kind.LATENT)

    def _differing_rows(self, name: str) -> tuple[list[Row], float]:
        """Where another chain with the same topics differs from the best, and those rows' share of the use."""
        fit, site, usage = self.fit, self.fit.schema.sites[name], self.fit.chain().usage[name]
        means = between.site_means(fit, name).reshape(fit.num_chains, len(usage), -1)
        masks = [between.entries_of_topics(fit, name, marks) for marks in shared_topics(fit, self.topics)]
        compared = np.reshape(masks, means.shape)
        best = means[fit.best_chain]
        labelled = {axis for labels in fit.schema.labels.values() for axis in labels.axes}
        if best.shape[1] > _MAX_NARROW and (name, len(site.shape) - 1) not in labelled:
            lengths = np.linalg.norm(means, axis=2)
            cosines = np.einsum("crv,rv->cr", means, best) / lengths / lengths[fit.best_chain]
            gaps = (
                np.where(compared.any(axis=2), MIN_SIMILARITY - cosines, 0) * (usage >= _MIN_WIDE_USAGE)
            ).max(0)
            places = np.argsort(-gaps)[: np.count_nonzero(gaps > 0)]
            rows: list[Row] = [{"entry": entry} for entry in between.entry_names(fit, name, places, -1)]
        else:
            cell_gaps = (np.abs(means - best) * compared).max(axis=0)
            # A row that was seldom drawn from differs by chance, by up to twice its posterior's deviation.
            gaps = cell_gaps.max(axis=1) - np.maximum(_MAX_GAP, (usage + 1) ** -0.5)
            places = np.argsort(-gaps)[: np.count_nonzero(gaps > 0)]
            cells = cell_gaps[places].argmax(axis=1)
            named = zip(between.entry_names(fit, name, places * best.shape[1] + cells), places, cells)
            rows = [
                {"entry": entry, **between.spread(fit, means[:, row, cell])} for entry, row, cell in named
            ]
        return rows, float(usage[places].sum() / max(usage[compared[fit.best_chain].any(axis=1)].sum(), 1))

    def _disagreement(self, name: str, rows: Sequence[Row]) -> str:
        fit, worst = self.fit, rows[0]
        subject = f"the {run_noun(fit)}s" if fit.num_chains > 1 else "the two halves of the chain"
        more = [f"{len(rows) - _NAMED_ENTRIES} more"] if len(rows) > _NAMED_ENTRIES else []
        entries = listed([*(row["entry"] for row in rows[:_NAMED_ENTRIES]), *more])
        figures = [f"R-hat up to {worst['rhat']:.3g}"] if worst.get("rhat") else []
        if fit.num_chains > 1 and "low" in worst:
            figures.append(f"{worst['entry']} ranges from {worst['low']:.3g} to {worst['high']:.3g}")
        return f"{subject} disagree on {entries}" + (f" ({'; '.join(figures)})" if figures else "")
