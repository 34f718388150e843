"""What each site of a fitted model is about. Plain data, so that a saved fit needs no model to be read."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum, auto
from typing import Any

from ppl_inference import Labels
from ppl_models.corpus.encoding import FIELDS
from ppl_models.corpus.observed import Observed, ReplyAuthors, WordIds, from_saved

# The dimension of each vocabulary, and of each field's tokens.
VOCABULARY = {"words": "word", "post_words": "post_word", "comment_words": "comment_word"}
# A site's second axis over the same things has "to_" before its name.
AUTHOR_DIMS = ("author", "to_author")
# Fold-in and the tables know these dimensions by name.
RESERVED_DIMS = ("author", *VOCABULARY.values(), "topic", "thread", "message")


class Kind(StrEnum):
    TABLE = auto()
    LATENT = auto()  # discrete
    CONTINUOUS = auto()
    DETERMINISTIC = auto()
    OBSERVED = auto()


@dataclass(frozen=True)
class SiteInfo:
    """What a site is, and the names of its axes.

    A local site is inferred afresh for new threads. `observes` is empty unless the site observes one of the
    corpus's own arrays.
    """

    kind: Kind
    family: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    local: bool
    parents: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    observes: Observed | tuple[()] = ()
    # Along this axis the data tell only differences, as they do of a covariate's effects under a softmax.
    offset_axis: int | None = None
    # Its distribution in words, such as "Dirichlet(0.1)". Older files do not hold it.
    prior: str = ""
    # Of a latent: whether its number of values is only an upper bound, so that some may be left empty.
    bounded: bool = False
    # Of a table: whether only the cells that the data can read were held, and so no draws.
    sparse: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", Kind(self.kind))
        object.__setattr__(self, "observes", from_saved(self.observes))

    def contrasts(self, values: Any) -> Any:
        """A value of the site, or draws of it, without the common offset that the data cannot see."""
        if self.offset_axis is None:
            return values
        return values - values.mean(axis=self.offset_axis - len(self.shape), keepdims=True)


@dataclass(frozen=True)
class Emission:
    """`source` has a row over the values of `site` for each value of `latent`, along `axis`.

    `dims` name the axes of the rows if the source is computed, and so has no `SiteInfo` to name them.
    """

    site: str
    source: str
    latent: str
    axis: int
    dims: tuple[str, ...] = ()


@dataclass(frozen=True)
class TreeInfo:
    """The sites that hold a MarkovTree's tables ("" for others), and the latent that picks among them."""

    initial: str
    transition: str
    group: str


@dataclass(frozen=True)
class Schema:
    sites: Mapping[str, SiteInfo]
    # By dimension name. The topics' come first, as "topic".
    labels: Mapping[str, Labels]
    # The topic-word table of each word field, and the topic-author table under "authors".
    topics: Mapping[str, Emission]
    trees: Mapping[str, TreeInfo]
    coords: Mapping[str, tuple[str, ...]]  # of covariates and levels; the corpus has the others
    plan: str

    def observing(self, what: str) -> list[str]:
        """The sites that observe a word field, or "authors"."""
        return sites_observing(self.sites, what)

    @property
    def fields(self) -> list[str]:
        return [field for field in FIELDS if self.observing(field)]

    @property
    def learns_num_topics(self) -> bool:
        return any(self.sites[emission.latent].bounded for emission in self.topics.values())

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> "Schema":
        def each(kind: Any, part: str) -> dict[str, Any]:
            return {
                name: kind(**{k: _tuples(v) for k, v in stored.items()})
                for name, stored in state[part].items()
            }

        parts = (
            each(SiteInfo, "sites"),
            each(Labels, "labels"),
            each(Emission, "topics"),
            each(TreeInfo, "trees"),
        )
        return cls(*parts, {name: tuple(values) for name, values in state["coords"].items()}, state["plan"])


def variable_name(site: str) -> str:
    """A site's name in a dataset, where it may not be that of a dimension."""
    return f"{site}_site" if site in (*RESERVED_DIMS, "chain", "draw") else site


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def sites_observing(sites: Mapping[str, SiteInfo], what: str) -> list[str]:
    if what == "authors":
        return [name for name, site in sites.items() if isinstance(site.observes, ReplyAuthors)]
    return [name for name, site in sites.items() if site.observes == WordIds(what)]
