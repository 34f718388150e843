"""`Fit`: the user's handle on the record of a fit, with an analyst's verbs.

Each verb imports what it needs when it is first used. Together they take a second, which a short fit would notice.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ppl_models import analysis, prediction
from ppl_models.api import saving
from ppl_models.corpus.options import Tokenizer
from ppl_models.errors import InputError
from ppl_models.record import storage
from ppl_models.record.record import Record

if TYPE_CHECKING:
    import xarray as xr

    from ppl_models.analysis.cells import By
    from ppl_models.analysis.flow import Flow
    from ppl_models.diagnostics import Diagnosis
    from ppl_models.report.plots import Plots


class Fit(Record):
    """Chains of one model on one corpus.

    Tables such as `topics` come from the best chain, and predictions pool all chains. The others are
    relabelled to match the best, as far as the model's symmetries allow.
    """

    @classmethod
    def of(cls, record: Record) -> Fit:
        return cls(**{field.name: getattr(record, field.name) for field in fields(record)})

    @property
    def num_topics_in_use(self) -> int:
        """How many topics hold more than next to no words. For `hdp`, that is the number which it has found."""
        return analysis.words.num_in_use(self)

    def facts(self) -> dict[str, Any]:
        found = {"num_topics_in_use": self.num_topics_in_use} if self.schema.learns_num_topics else {}
        return super().facts() | found

    def posterior_mean(self, site: str, chain: int | None = None) -> xr.DataArray:
        """One chain's mean of any latent site; for a discrete one, the probability of each value."""
        return analysis.sites.posterior_mean(self, site, chain)

    def summary(self, site: str, chain: int | None = None, probability: float = 0.9) -> pl.DataFrame:
        """A row for each entry of a site: its coordinates, mean, and equal-tailed interval (lower, upper)."""
        return analysis.sites.summary(self, site, chain, probability)

    def topic_word(self, field: str | None = None, chain: int | None = None) -> xr.DataArray:
        """(topic, word) rows that sum to 1, after any further axes such as era. By default, of the first word field."""
        return analysis.word_lists.named_table(self, field, chain)

    def topics(
        self, n: int = 10, by: str = "probability", field: str | None = None, chain: int | None = None
    ) -> pl.DataFrame:
        """topic, name, a column for each further axis such as era, field, rank, word, score.

        Args:
            by: "probability", or "frex", "lift" or "term_score", which favour words that set a topic apart.
            field: a word field, "authors", or the name of another table over words, such as a background.
        """
        return analysis.word_lists.top_words(self, n, by, field, chain)

    def overview(self, n: int = 7) -> pl.DataFrame:
        """topic, name, share, low, high, probability, frex, lift: a row for each topic, with three lists of words."""
        return analysis.name_sheet.overview(self, n)

    def typical_messages(self, n: int = 3, topic: int | str | None = None) -> pl.DataFrame:
        """topic, name, rank, id, thread_id, author, score, text: each topic's best messages in full, or one topic's."""
        return analysis.naming.only(self, analysis.typical.typical_messages(self, n), topic)

    def named(self, names: Any) -> Fit:
        """A new fit whose topics have these names, as in `{3: "Money", 7: "Money", 9: None}`.

        Topics of one name are merged, None sets one aside, and "" brings back its automatic name. Other topics keep
        their names. `names` may also be a list of all names, or a frame or CSV file with the columns topic and name.
        """
        is_table = isinstance(names, str | PathLike) or hasattr(names, "columns")
        return analysis.naming.named(self, analysis.name_sheet.read_names(self, names) if is_table else names)

    def prevalence(
        self,
        by: By = None,
        probability: float = 0.9,
        *,
        per: str = "thread",
        data: Any = None,
        bins: int | None = None,
    ) -> pl.DataFrame:
        """topic, name, a column for each of `by`, share, low, high, threads, messages, thin.

        The interval covers both the posterior and the sampling of threads. `thin` marks a cell of few threads.

        Args:
            by: a column of the messages; "year", "quarter", "month", "week" or "day"; or a list of these.
            per: what counts once: "thread", "message" or "word". Only the first keeps huge threads in check.
            data: your own table or file of further columns, joined by its column id, thread_id or author.
            bins: cut columns of numbers into this many ranges. Those with many fractions are cut into 5 anyway.
        """
        return analysis.prevalence.prevalence(self, by, probability, per=per, data=data, bins=bins)

    def contrast(
        self,
        by: By,
        reference: Any = None,
        probability: float = 0.9,
        *,
        per: str = "thread",
        data: Any = None,
        bins: int | None = None,
    ) -> pl.DataFrame:
        """topic, name, a column for each of `by`, reference, difference, low, high, threads, messages, thin.

        The difference is a value's share less that of `reference`, by default the first value that is not thin. With
        several columns, the first is compared within each cell of the others. The rest is as in `prevalence`.
        """
        return analysis.prevalence.contrast(self, by, reference, probability, per=per, data=data, bins=bins)

    def transform(
        self, messages: Any = None, by: str | None = None, chain: int | None = None
    ) -> pl.DataFrame:
        """Topic shares, as thread_id (and id, by "message") and topic_0, topic_1, ...

        By default, of the training data, and by message if the model gives each message a topic.
        """
        return analysis.prevalence.named_shares(self, messages, by, chain)

    def score(self, messages: Any, seed: int = 0, fields: Sequence[str] | None = None) -> pl.DataFrame:
        """thread_id, log_likelihood, tokens: half of each message's words, predicted from all the rest."""
        return prediction.scoring.score(self, messages, seed, fields)

    def score_threads(self, messages: Any, seed: int = 0) -> pl.DataFrame:
        """thread_id, log_likelihood, error: each whole thread's marginal likelihood, and its Monte Carlo error."""
        return prediction.scoring.score_threads(self, messages, seed)

    def perplexity(self, messages: Any, seed: int = 0, fields: Sequence[str] | None = None) -> float:
        """Of the words that `score` hides."""
        scores = self.score(messages, seed, fields)
        if not scores["tokens"].sum():
            raise InputError("these messages have no known words to score.")
        return float(np.exp(-float(scores["log_likelihood"].sum()) / float(scores["tokens"].sum())))

    def predict_outcome(self, messages: Any, site: str | None = None) -> pl.DataFrame:
        """thread_id (and id), prediction: the mean of an observed column, given the words alone."""
        return prediction.outcomes.predict(self, messages, site)

    def predict_commenters(
        self, messages: Any, n: int = 10, activity: Any = None, candidates: str = "all"
    ) -> pl.DataFrame:
        """thread_id, rank, author, score: who is likeliest to write a reply. Reads the posts only.

        `activity` holds later messages, of which a model that follows recent activity sees those dated before
        each post. `candidates="repliers"` names only those who replied in training.
        """
        return prediction.commenters.predict(self, messages, n, activity, candidates)

    @cached_property
    def flow(self) -> Flow:
        """The analyses of topic flow, for a model with a MarkovTree over messages."""
        return analysis.flow.Flow(self)

    @cached_property
    def plot(self) -> Plots:
        """Each plot of the report, as a Matplotlib figure."""
        from ppl_models.report.plots import Plots

        return Plots(self)

    def to_arviz(self) -> xr.DataTree:
        """Aligned chains with named dimensions, the log joint, and each thread's likelihood where that is exact."""
        from ppl_models.diagnostics.export import to_arviz

        return to_arviz(self)

    def to_pyldavis(self, field: str | None = None) -> dict[str, Any]:
        """The five arrays that `pyLDAvis.prepare` takes, with the option that keeps the topics in order."""
        return analysis.pyldavis.arrays(self, field)

    def diagnose(self) -> Diagnosis:
        """Did it run long enough, and would another run say the same?"""
        from ppl_models.diagnostics import diagnose

        return diagnose(self)

    def report(
        self,
        path: str | PathLike[str] = "report.html",
        others: Sequence[Fit] = (),
        comparison: pl.DataFrame | None = None,
        overwrite: bool = False,
        *,
        title: str | None = None,
        by: Sequence[str] | None = None,
    ) -> Path:
        """One HTML file that works offline, with `others` set beside this fit and a table from `compare`.

        Args:
            overwrite: replace a file at `path` even if it is no report.
            title: the forum's name. By default, that of the messages' community or file.
            by: the columns across which topics are compared. By default, the first few that look like groups.
        """
        from ppl_models.report import write_report

        return write_report(self, path, others, comparison, overwrite, title=title, by=by)

    def methods(self) -> str:
        """A paragraph for a paper: the data, preprocessing, model, priors, inference, diagnostics and versions."""
        from ppl_models.paper.methods import methods

        return methods(self)

    def pseudonymised(self) -> Fit:
        """A new fit in which authors are user_1, user_2, ...: as authors, in texts and columns, and among the words.

        Ids and the rest of each text stay, so someone who has the forum can still look a message up.
        """
        from ppl_models.paper import pseudonyms

        return pseudonyms.pseudonymised(self)

    def pseudonym_key(self) -> pl.DataFrame:
        """author, pseudonym: who is who in `pseudonymised`. No export holds this table."""
        from ppl_models.paper import pseudonyms

        return pseudonyms.key(self)

    def export(
        self,
        folder: str | PathLike[str],
        by: str | Sequence[By] | None = None,
        *,
        pseudonyms: bool = False,
        format: str = "pdf",
        width: float = 3.4,
        overwrite: bool = False,
        **options: Any,
    ) -> list[Path]:
        """Write a folder of tidy CSV files, figures for print, and the methods. Other keywords are `prevalence`'s.

        Args:
            by: the questions to answer, as in `["year", "flair", ["flair", "year"]]`. By default, one by period.
            pseudonyms: replace the authors' names throughout, as `pseudonymised` does.
            format, width: of the figures: "pdf", "svg" or "png", and inches.
            overwrite: replace files even if they are your own, or you have edited them.
        """
        from ppl_models.paper.folder import write_folder

        return write_folder(
            self,
            folder,
            by,
            pseudonyms=pseudonyms,
            format=format,
            width=width,
            overwrite=overwrite,
            **options,
        )

    def sample_more(self, num_draws: int = 200, progress: bool | None = None) -> Fit:
        """A fit with this many more draws in each chain, equal to one that had run that long at once.

        Another chain may then be the best. Once you have named any topic, all keep their numbers even so.
        """
        from ppl_models.fitting.running import extend

        return Fit.of(analysis.matching.continued(extend(self, num_draws, progress), self))

    def save(
        self, path: str | PathLike[str], text: bool = True, slim: bool = False, overwrite: bool = False
    ) -> None:
        """One compressed NetCDF file, which ArviZ opens.

        Args:
            text: False leaves out the messages' text and words, so that none can be read back.
            slim: also leave out the draws, for a small file that still predicts and gives the tables.
            overwrite: replace a file at `path` even if it is no fit.
        """
        saving.save(self, path, text, slim, overwrite)

    def __repr__(self) -> str:
        return f"Fit({self.name}, {', '.join(f'{name}={value!r}' for name, value in self.facts().items())})"

    def _repr_html_(self) -> str:
        return analysis.notebook.as_html(self)


def load(path: str | PathLike[str], model: Any = None, tokenizer: Tokenizer | None = None) -> Fit:
    """Open a saved fit. Only inference on new data needs `model`, for a function outside the zoo, or `tokenizer`."""
    return Fit.of(storage.load(path, model, tokenizer))
