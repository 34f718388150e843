"""The record of a fit, which analysis, diagnostics and the report read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ppl_inference import Directives, Estimate, Plan, SparseRows, plan
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError, WordsWithheld
from ppl_models.forks import check_not_forked
from ppl_models.models import Model
from ppl_models.record import alignment
from ppl_models.record.digest import Digest
from ppl_models.record.schema import AUTHOR_DIMS, VOCABULARY, Schema
from ppl_models.record.settings import Method, Settings

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """Chains of one model on one corpus, relabelled to match the best of them.

    `orders` gives each chain's own label for each of the best chain's. A saved fit may lack its function,
    `declared`, and always lacks its `directives`. One that was saved without its words has a `digest`.
    `names` are those that a user gave to topics; None sets one aside. `sources` are the names of the files
    that the messages were read from, without their folders.
    """

    settings: Settings
    corpus: Corpus
    schema: Schema
    chains: Sequence[Estimate] = ()
    orders: Sequence[alignment.Orders] = ()
    declared: Model | None = None
    directives: Directives | None = None
    digest: Digest | None = None
    names: Mapping[int, str | None] = field(default_factory=dict)
    sources: Sequence[str] = ()

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone, since what is cached on a fit may hold compiled functions and closures."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def with_estimates(self, estimates: Sequence[Estimate]) -> Self:
        """A record like this one, from chains with their own labels."""
        orders = alignment.orders(self.schema, estimates, _best(estimates))
        chains = [alignment.relabelled(self.schema, *pair) for pair in zip(estimates, orders)]
        return replace(self, chains=chains, orders=orders)

    def renumbered(self, order: alignment.Orders) -> Self:
        """With the present label `order[dim][k]` as label `k`, in every chain."""
        chains = [alignment.relabelled(self.schema, chain, order) for chain in self.chains]
        orders = [{dim: own[dim][order[dim]] for dim in own} for own in self.orders]
        return replace(self, chains=chains, orders=orders)

    def as_sampled(self) -> list[Estimate]:
        """The chains with their own labels again."""
        return [
            alignment.relabelled(self.schema, c, alignment.inverse(order))
            for c, order in zip(self.chains, self.orders)
        ]

    @property
    def name(self) -> str:
        return self.settings.model

    @property
    def method(self) -> Method:
        return self.settings.method

    @property
    def num_chains(self) -> int:
        return len(self.chains)

    @property
    def num_draws(self) -> int:
        return self.chains[0].num_draws

    @property
    def num_topics(self) -> int:
        return len(self.schema.labels["topic"].classes) if "topic" in self.schema.labels else 0

    @cached_property
    def best_chain(self) -> int:
        """The one with the highest mean log joint, or the highest objective."""
        return _best(self.chains)

    @property
    def has_model(self) -> bool:
        return self.declared is not None and (self.digest is None or self.digest.predicts)

    @property
    def model(self) -> Model:
        if self.digest is not None and not self.digest.predicts:
            raise WordsWithheld(f"{self.name} may have learnt from single messages or authors, so using it")
        if self.declared is None:
            unsaved = (
                f", with its keywords {', '.join(self.settings.unsaved)}" if self.settings.unsaved else ""
            )
            raise InputError(
                f"this needs the function {self.name!r}, which a saved fit does not hold. "
                f"Pass it as model= to load, or as --model file.py:{self.name}{unsaved}."
            )
        return self.declared

    @cached_property
    def stand_in(self) -> Corpus:
        """The training corpus, for whatever needs only its sizes, its columns and how often each word occurs."""
        return self.corpus if self.digest is None else Corpus(replace(self.corpus.contents, withheld=None))

    @cached_property
    def repliers(self) -> np.ndarray:
        """The indices of the named authors who replied in training."""
        messages = self.corpus.messages
        return np.unique(messages.author[messages.known & (messages.parent >= 0)])

    def plan(self) -> Plan:
        """The model's plan on the training corpus."""
        if self.digest is not None and self.digest.is_slim:
            raise InputError("a slim fit holds neither the training words nor its chains. Use the whole fit.")
        if self.digest is not None:
            raise InputError(
                "this needs the words of the training messages, which this file does not hold. To add draws, repeat "
                "the fit with --resume (in Python, with checkpoint= this file and resume=True)."
            )
        if self.directives is None and self.settings.own_updates:
            raise InputError(
                "this fit used your own kernels or rules, which a saved fit does not hold. Fit it again."
            )
        directives = self.directives or Directives(self.settings.maximize, self.settings.collapse)
        sites = self.schema.sites
        sparse = [
            name for name, site in sites.items() if any(sites[parent].sparse for parent in site.parents)
        ]
        return plan(self.model.trace(self.corpus), directives, sparse=sparse)

    def sparse_rows(self, site: str, estimate: Estimate, num_rows: int | None = None) -> SparseRows:
        """A sparse table's posterior. Any rows beyond those of the fit have their prior."""
        if site not in estimate.sparse_means:
            raise WordsWithheld(f"{site!r} tells which words single threads or authors used, so reading it")
        num_rows = num_rows or self.schema.sites[site].shape[0]
        return SparseRows.with_mean(estimate.sparse_layouts[site], estimate.sparse_means[site], num_rows)

    def chain(self, chain: int | None = None) -> Estimate:
        """What one chain found; by default the best."""
        if chain is not None and not 0 <= chain < self.num_chains:
            raise InputError(f"chain must be from 0 to {self.num_chains - 1}, not {chain}.")
        return self.chains[self.best_chain if chain is None else chain]

    def labelled(self, array: np.ndarray, dims: Sequence[str], name: str | None = None) -> "xr.DataArray":
        """With words, authors and ids as coordinates."""
        import xarray as xr  # with pandas, a quarter of a second that a fit need not spend

        coords = {dim: self.coords(dim, size) for dim, size in zip(dims, array.shape)}
        return xr.DataArray(array, coords, tuple(dims), name)

    def coords(self, dim: str, size: int) -> np.ndarray:
        """The name of each entry of an axis, or else its number."""
        names: Sequence[Any] = self.schema.coords.get(dim, ())
        for word_field, vocabulary in VOCABULARY.items():
            names = self.corpus.encoder.vocabularies[word_field] if dim == vocabulary else names
        if dim in ("thread", "message"):
            names = self.corpus.thread_ids if dim == "thread" else self.corpus.message_ids
        elif dim in AUTHOR_DIMS:
            names = [f"(unknown {n})" if name is None else name for n, name in enumerate(self.corpus.authors)]
        return np.array(names, object) if len(names) == size else np.arange(size)

    def encode(self, messages: Any) -> Corpus:
        """New messages under this fit's vocabulary. Its `counts` say how many unseen words were dropped."""
        check_not_forked()
        return self.corpus.encoder.encode(messages)

    def facts(self) -> dict[str, Any]:
        run = {"num_draws": self.num_draws} if self.method is Method.GIBBS else {}
        return {
            "method": str(self.method),
            "num_topics": self.num_topics,
            "num_chains": self.num_chains,
            **run,
        }


def _best(chains: Sequence[Estimate]) -> int:
    return int(np.argmax([chain.score for chain in chains]))


def fields_with_topics(fit: Record) -> list[str]:
    return [field for field in fit.schema.topics if field != "authors"]


def word_fields(fit: Record) -> list[str]:
    """As `fields_with_topics`, for those who need at least one."""
    if fields := fields_with_topics(fit):
        return fields
    tables = word_tables(fit)
    remedy = f" For the rows of a table over words, pass field={tables[0]!r}." if tables else ""
    raise InputError(
        f"{fit.name} has no topics: no latent's values run along an axis of a word table.{remedy}"
    )


def word_tables(fit: Record) -> list[str]:
    sites = fit.schema.sites
    return [name for name in fit.chain().usage if set(sites[name].dims[-1:]) & set(VOCABULARY.values())]
