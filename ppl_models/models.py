"""Naming a model: a function, a zoo name or `file.py:function`, with its keywords."""

import functools
import inspect
import json
import re
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ppl_models import zoo
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError

if TYPE_CHECKING:
    from ppl_inference import Trace

MAX_TOPICS = 10_000


@dataclass(frozen=True)
class Model:
    """A declaration with its keywords."""

    function: Callable[..., Any]
    keywords: Mapping[str, Any]

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def in_zoo(self) -> bool:
        return self.name in zoo.__all__ and getattr(zoo, self.name) is self.function

    def accepts(self, keyword: str) -> bool:
        parameters = list(inspect.signature(self.function).parameters.values())[1:]
        return any(p.name == keyword or p.kind is p.VAR_KEYWORD for p in parameters)

    def with_defaults(self, **keywords: Any) -> "Model":
        """With those of the keywords that it accepts and has not been given."""
        return replace(
            self, keywords={k: v for k, v in keywords.items() if self.accepts(k)} | dict(self.keywords)
        )

    def all_keywords(self) -> dict[str, Any]:
        parameters = list(inspect.signature(self.function).parameters.values())[1:]
        return {p.name: p.default for p in parameters if p.default is not p.empty} | dict(self.keywords)

    def trace(self, corpus: Corpus) -> "Trace":
        from ppl_inference import trace

        self._check()
        try:
            defaults = Model(self.function, {}).all_keywords()
            vectors = {
                k: np.array(v, float)
                for k, v in self.keywords.items()
                if isinstance(v, list | tuple) and isinstance(defaults.get(k), float)
            }
            return trace(self.function, (corpus,), {**self.keywords, **vectors})
        except AssertionError as error:
            axes = [axis for axis, size in corpus.axes().items() if not size and "vocabulary" not in axis]
            empty = (
                ["replies"]
                if any(a.startswith("replies") for a in axes)
                else [a.replace("_", " ") for a in axes]
            )
            if not empty:
                raise
            raise InputError(
                f"{self.name} needs {', '.join(empty)}, and the corpus has none. "
                "Give it messages with replies and words, or choose a model that does without."
            ) from error

    def _check(self) -> None:
        for keyword, value in self.keywords.items():
            if not self.accepts(keyword):
                accepted = ", ".join(list(inspect.signature(self.function).parameters)[1:]) or "none"
                raise InputError(f"{self.name} has no keyword {keyword!r}; its keywords are: {accepted}.")
            default = inspect.signature(self.function).parameters.get(keyword, inspect.Parameter.empty)
            is_number = type(getattr(default, "default", None)) in (int, float)
            if is_number and isinstance(value, str):
                raise InputError(f"{keyword} must be a number, not {value!r}.")
        topics = self.keywords.get("num_topics", 1)
        if not (isinstance(topics, Integral) and 1 <= int(topics) <= MAX_TOPICS):
            raise InputError(f"num_topics must be a whole number from 1 to {MAX_TOPICS:,}, not {topics!r}.")
        try:
            inspect.signature(self.function).bind(None, **self.keywords)
        except TypeError as error:
            raise InputError(f"{self.name} takes the corpus and keywords: {error}.") from None


def resolve(model: Any, keywords: Mapping[str, Any] | None = None) -> Model:
    """`model` is a function, or text such as `link_lda:count_by=comment` or `mine.py:model:alpha=0.5`."""
    if isinstance(model, str):
        model = _parse(model)
    elif isinstance(model, functools.partial) and not model.args:
        model = resolve(model.func, model.keywords)
    elif callable(model):
        model = Model(model, {})
    elif not isinstance(model, Model):
        raise InputError(f"a model is a function or a zoo name, not {type(model).__name__}; it comes first.")
    return replace(model, keywords={**model.keywords, **(keywords or {})})


def models() -> pl.DataFrame:
    """model, story: the zoo."""
    stories = [getattr(zoo, name).__doc__.splitlines()[0] for name in zoo.__all__]
    return pl.DataFrame({"model": zoo.__all__, "story": stories})


def _parse(text: str) -> Model:
    file, suffix, rest = text.partition(".py:")
    name, *settings = (rest if suffix else text).split(":")
    if suffix:
        function = _from_file(Path(file + ".py"), name)
    elif (name := name.strip().lower().replace("-", "_")) in zoo.__all__:
        function = getattr(zoo, name)
    else:
        raise InputError(
            f"no model is called {name!r}. Write file.py:function, or choose from {', '.join(zoo.__all__)}."
        )
    keywords = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"write {setting!r} in {text!r} as key=value.")
        keywords[key.strip().replace("-", "_")] = _value(value.strip())
    return Model(function, keywords)


def _value(text: str) -> Any:
    """JSON; or else `a,b` is a list of words, and `a,b/c,d` a list of lists."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        if re.fullmatch(r"[-+]?(\d+\.|\.\d+)", text):
            return float(text)
        if "/" in text:
            return [part.split(",") for part in text.split("/") if part]
        return text.split(",") if "," in text else text


def _from_file(path: Path, name: str) -> Callable[..., Any]:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Name a model as file.py:function.")
    namespace = runpy.run_path(str(path))
    if not callable(namespace.get(name)):
        raise InputError(f"{path} defines no function {name!r}.")
    return namespace[name]
