"""The rows of a comparison: each model with its keywords, and with the options of its fit."""

import functools
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from ppl_models.analysis.words import halves
from ppl_models.api import fit as fitting
from ppl_models.corpus import Corpus, Options
from ppl_models.corpus.corpus import as_corpus
from ppl_models.corpus.simulated import identify
from ppl_models.errors import InputError
from ppl_models.models import Model, resolve
from ppl_models.record.record import Record

PREPROCESSING = ("preset", "tokenizer", *(field.name for field in fields(Options)))

_FITTING = list(inspect.signature(fitting.fit).parameters)[2:-1]
_BY_SITE = ("maximize", "collapse")


@dataclass(frozen=True, eq=False)
class Entry:
    """`observes` holds the word fields that the model generates, and "replies" if it generates their authors."""

    name: str
    model: Model
    options: Mapping[str, Any]
    observes: frozenset[str]

    @property
    def num_topics(self) -> int | None:
        return self.model.all_keywords().get("num_topics")

    @property
    def fields(self) -> set[str]:
        """Of post_words and comment_words, those that it models."""
        return halves(self.observes)

    def reseeded(self, count: int) -> list["Entry"]:
        """Itself, and then its fits with the next seeds."""
        first = self.options.get("seed", 0)
        return [
            self,
            *(replace(self, options={**self.options, "seed": first + more}) for more in range(1, count)),
        ]

    def key(self) -> Any:
        """What a fit depends on besides the data. It has no JSON if the model's source cannot be read."""
        function = self.model.function
        try:
            source = Path(inspect.getfile(function)).read_text(encoding="utf-8")
            closure = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
            line = function.__code__.co_firstlineno
        except (AttributeError, OSError, TypeError, ValueError):
            return function
        return [source, line, self.model.name, closure, self.model.all_keywords(), dict(self.options)]


def entries(models: Any, corpus: Corpus, keywords: Mapping[str, Any]) -> list[Entry]:
    """One for each model and number of topics. Each is traced now, so that no mistake waits for a fit.

    A keyword, or a site to maximise or collapse, goes to the models that have it; some model must.
    """
    if refused := {"checkpoint", "resume"} & keywords.keys():
        raise InputError(
            f"compare has no {min(refused)}=; pass cells=, a folder in which to keep finished work."
        )
    if isinstance(keywords.get("init"), Record):
        raise InputError(
            "an earlier fit may have seen the test threads, and fits that share a start agree. Leave out init=."
        )
    named = _named(models)
    options = {name: value for name, value in keywords.items() if name in _FITTING}
    model_keywords = {name: value for name, value in keywords.items() if name not in _FITTING}
    for keyword in model_keywords:
        if not any(model.accepts(keyword) for model in named.values()):
            raise InputError(
                f"{keyword!r} is no option of compare, of fit, of the corpus or of any of the models."
            )
    sweep = (
        [{"num_topics": k} for k in _numbers(model_keywords.pop("num_topics"))]
        if "num_topics" in model_keywords
        else [{}]
    )
    found = []
    for name, model in named.items():
        free = model.accepts("num_topics") and "num_topics" not in model.keywords
        for setting in sweep if free else sweep[:1]:
            found.append(_entry(name, model.with_defaults(**model_keywords, **setting), corpus, options))
    for directive in _BY_SITE:
        used = {site for entry in found for site in entry.options.get(directive) or ()}
        if unused := set(_sites(options.get(directive))) - used:
            raise InputError(f"cannot {directive} {min(unused)!r}: none of the models has such a site.")
    return found


def _named(models: Any) -> dict[str, Model]:
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        several = isinstance(models, Iterable) and not isinstance(models, str)
        pairs = [(_name(model), model) for model in (models if several else [models])]
    if not pairs:
        raise InputError("name at least one model to compare.")
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"two models are called {twice[0]!r}. Drop one, or pass a dict from names to models."
        )
    return {name: resolve(model) for name, model in pairs}


def _name(model: Any) -> str:
    if isinstance(model, str):
        return model
    resolved = resolve(model)
    settings = resolved.keywords.items() if isinstance(model, functools.partial | Model) else ()
    return ":".join([resolved.name, *(f"{key}={value}" for key, value in settings)])


def _numbers(num_topics: Any) -> list[Any]:
    several = isinstance(num_topics, Iterable) and not isinstance(num_topics, str)
    if not (numbers := list(dict.fromkeys(num_topics)) if several else [num_topics]):
        raise InputError("num_topics must be a number, or a list of at least one.")
    return numbers


def _sites(sites: Any) -> Sequence[str]:
    return [sites] if isinstance(sites, str) else list(sites or ())


def _entry(name: str, model: Model, corpus: Corpus, options: Mapping[str, Any]) -> Entry:
    corpus = as_corpus(corpus)
    trace = model.trace(corpus)
    keys = (identify(corpus, array) for array in trace.observations.values())
    entry = Entry(name, model, options, frozenset(key[0] for key in keys if key))
    chosen = {
        directive: [site for site in _sites(options[directive]) if site in trace.sites]
        for directive in _BY_SITE
        if options.get(directive) is not None
    }
    return replace(entry, options={**options, **chosen})
