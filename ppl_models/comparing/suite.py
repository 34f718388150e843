"""One split and one vocabulary, on which models and baselines are scored thread by thread."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

import polars as pl

from ppl_models.api import fit as fitting
from ppl_models.api.handle import Fit
from ppl_models.comparing.cells import Cells
from ppl_models.comparing.entries import Entry
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.evaluation.baselines import BASELINES
from ppl_models.evaluation.metrics import precision
from ppl_models.evaluation.split import split_with_late
from ppl_models.evaluation.task import CommenterTask
from ppl_models.prediction.scoring import score_threads


class Suite:
    """A model is fitted only if one of its cells is missing, and only the latest fit stays in memory."""

    def __init__(
        self, messages: Any, test: float, preprocessing: Mapping[str, Any], cells: Cells, split: str = "time"
    ) -> None:
        if isinstance(messages, Corpus):
            messages, preprocessing = messages.table, _preprocessing_of(messages, preprocessing)
        train, held_out, late = split_with_late(messages, test, split)
        self.train = Corpus.from_messages(train, **preprocessing)
        self.late = self.train.encoder.without_bots(late)
        self.test = self.train.encoder.encode(held_out)
        self.task = cache(lambda protocol: CommenterTask(self.train, self.test, protocol, self.late))
        self.fit = lru_cache(1)(lambda entry: fitting.fit(entry.model, self.train, **entry.options))
        self._cells = cells
        words = [self.train.encoder.to_dict(), self.train.fingerprint(), self.test.fingerprint()]
        self._data = [self.train.table, self.test.table, self.late, *words]

    def cell(self, entry: Entry, what: Any, read: Callable[[Fit], pl.DataFrame]) -> pl.DataFrame:
        """Any frame read from a model's fit, kept under the name `what`."""
        return self._cells.get([self._data, entry.key(), what], lambda: read(self.fit(entry)))

    def heldout(self, entry: Entry, fields: list[str]) -> pl.DataFrame:
        """thread_id, log_likelihood, tokens. Every model is asked for the same hidden words."""
        return self.cell(entry, ["heldout", fields], lambda fit: fit.score(self.test, fields=fields))

    def threads(self, entry: Entry) -> pl.DataFrame:
        """thread_id, log_likelihood, error. Each fit has its own Monte Carlo noise, so that they average it out."""
        return self.cell(entry, "threads", lambda fit: score_threads(fit, self.test, fit.settings.seed))

    def commenters(self, entry: Entry, protocol: str) -> pl.DataFrame:
        """thread_id, p@5, ..., oracle, and whether the row counts `third_parties` alone."""

        def read(fit: Fit) -> pl.DataFrame:
            live = protocol == "live"
            activity, candidates = (self._activity(), "all") if live else (None, "repliers")
            return self._precision(
                fit.predict_commenters(self.test, self.task(protocol).depth, activity, candidates)
            )

        return self.cell(entry, ["commenters", protocol], read)

    def baseline(self, name: str, protocol: str) -> pl.DataFrame:
        """As `commenters`."""
        key = [self._data, name, protocol]
        return self._cells.get(key, lambda: self._precision(BASELINES[name](self.task(protocol))))

    def _precision(self, predictions: pl.DataFrame) -> pl.DataFrame:
        return pl.concat(
            precision(predictions, self.test, third_parties=alone).with_columns(third_parties=alone)
            for alone in (False, True)
        )

    def _activity(self) -> pl.DataFrame | None:
        """None if a test post has no date, since nothing is then known to precede it."""
        if self.test.table["created"][self.test.threads.post].has_nulls():
            return None
        return pl.concat([self.test.table, self.late], how="diagonal_relaxed")


def _preprocessing_of(corpus: Corpus, given: Mapping[str, Any]) -> dict[str, Any]:
    """A corpus's own rules, to be learned again from the training threads. Its roots are already posts."""
    encoder = corpus.encoder
    if fixed := sorted(given.keys() & {"preset", "language"}):
        raise InputError(f"a Corpus has its own {fixed[0]}. Give the messages instead, as in corpus.table.")
    if encoder.splitting == "spaces" and any(len(word.split()) != 1 for word in encoder.vocabulary):
        raise InputError("tokens that hold spaces cannot be split from the text again. Join them with '_'.")
    tokenizer = given["tokenizer"] if "tokenizer" in given else encoder.splitter()
    return {**vars(encoder.options), "roots": "posts", **given, "tokenizer": tokenizer}
