"""How a fit was made, in the form in which it is saved."""

import json
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum, auto
from importlib.metadata import version
from typing import Any

import jax.numpy as jnp
import numpy as np

from ppl_inference import Directives
from ppl_models.models import Model

_PACKAGES = ("ppl-models", "jax", "numpyro")
# These mark a keyword that was an array.
_ARRAY, _JAX_ARRAY = "__array__", "__jax_array__"
# A file holds every keyword that its model had. These values stand for those that the zoo has gained since.
_IMPLIED_KEYWORDS = {"structural_topics": {"correlated": False}}


class Method(StrEnum):
    GIBBS = auto()
    EM = auto()


@dataclass(frozen=True)
class Settings:
    """How a fit was made, as plain JSON. `unsaved` names the keywords and updates that JSON cannot hold."""

    model: str
    in_zoo: bool
    keywords: Mapping[str, Any]
    unsaved: list[str]
    method: Method
    seed: int
    num_warmup: int | None
    num_steps: int | None
    edges: str
    maximize: list[str]
    collapse: list[str] | None
    own_updates: bool
    search: bool = False
    init: str | None = None  # what it started from, with a checksum
    versions: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", Method(self.method))

    @classmethod
    def of(
        cls,
        model: Model,
        directives: Directives,
        method: str,
        seed: int,
        num_warmup: int | None,
        num_steps: int | None,
        edges: str,
        search: bool = False,
        init: str | None = None,
    ) -> "Settings":
        keywords, unsaved = cls.plain(model.all_keywords())
        unsaved = [name for name in unsaved if name in model.keywords]
        collapse = None if directives.collapse is None else list(directives.collapse)
        has_updates = bool(directives.kernels or directives.rules)
        return cls(
            model.name,
            model.in_zoo,
            keywords,
            unsaved,
            Method(method),
            seed,
            num_warmup,
            num_steps,
            edges,
            list(directives.maximize),
            collapse,
            has_updates,
            search,
            init,
            {"Python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
        )

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> "Settings":
        implied = _IMPLIED_KEYWORDS.get(saved["model"], {}) if saved["in_zoo"] else {}
        return cls(**{**saved, "keywords": {**implied, **saved["keywords"]}})

    @staticmethod
    def plain(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The keywords as JSON holds them, and the names of those that it cannot."""
        saved = {}
        for name, value in keywords.items():
            with suppress(AttributeError, TypeError, ValueError):
                if _has_text_keys(value):
                    saved[name] = json.loads(json.dumps(value, default=_as_json))
        return saved, [name for name in keywords if name not in saved]


def _as_json(array: Any) -> Any:
    return (
        {_ARRAY if isinstance(array, np.ndarray) else _JAX_ARRAY: array.tolist()}
        if array.ndim
        else array.item()
    )


def _has_text_keys(value: Any) -> bool:
    """JSON would turn other keys into text."""
    if isinstance(value, Mapping):
        return all(isinstance(key, str) and _has_text_keys(item) for key, item in value.items())
    return not isinstance(value, list | tuple) or all(map(_has_text_keys, value))


def restored(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `Settings.plain`."""

    def as_array(stored: dict[str, Any]) -> Any:
        if _JAX_ARRAY in stored:
            return jnp.array(stored[_JAX_ARRAY])
        return np.array(stored[_ARRAY]) if _ARRAY in stored else stored

    return json.loads(json.dumps(keywords), object_hook=as_array)
