"""A digest of everything that tracing a kernel depends on, which is the same in every process."""

import dataclasses
import hashlib
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import jax
import jax.extend.core
import numpy as np

from ppl_inference.runtime import hardware

ENGINE = __name__.partition(".")[0]
# The code of these is named by their versions, and the engine's by its source.
_LIBRARIES = ("jax", "jaxlib", "numpy", "numpyro", "scipy")
_OF_COMPILING = ("jax_disable_most_optimizations", "jax_compilation_cache_dir")
_PLAIN = (type(None), bool, int, float, str, bytes)


class Unnamed(Exception):
    """Something holds code that could change unnoticed, such as a user's own function or distribution."""


def fingerprint(function: Callable[..., Any], arguments: Any) -> str:
    """Of a function of the engine with these arguments, of which the traced ones count by their types."""
    if _source_stamps() != _STAMPS_AT_IMPORT or not _STAMPS_AT_IMPORT:
        raise Unnamed("the engine's files are not those that were imported")
    versions = [getattr(sys.modules.get(name), "__version__", "") for name in _LIBRARIES]
    settings = {name: repr(value) for name, value in jax.config.values.items() if name not in _OF_COMPILING}
    digest = _Digest()
    try:
        digest.add((function, jax.tree.flatten(arguments)))
    except RecursionError as error:
        raise Unnamed("the expressions are too deep") from error
    surroundings = (
        sys.version,
        versions,
        sorted(settings.items()),
        jax.default_backend(),
        hardware.current(),
    )
    digest.add(repr((_source_digest(), surroundings, _globals_within_reach(function))))
    return digest.hash.hexdigest()


def _source_stamps() -> list[tuple[Path, int, int]]:
    try:
        return [(path, (status := path.stat()).st_mtime_ns, status.st_size) for path in _SOURCES]
    except OSError:
        return []


_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_STAMPS_AT_IMPORT = _source_stamps()


@cache
def _source_digest() -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in _SOURCES)).hexdigest()


def _globals_within_reach(function: Callable[..., Any]) -> list[tuple[str, str, Any]]:
    """The constants and functions of the modules that it can reach, which a program may have replaced."""
    found: list[tuple[str, str, Any]] = []
    modules = [function.__module__]
    for module in modules:
        for name, value in list(vars(sys.modules[module]).items()):
            home = value.__name__ if isinstance(value, ModuleType) else ""
            if isinstance(value, FunctionType | type):
                home = value.__module__ or ""
                if not _is_known(home) and home.partition(".")[0] not in sys.stdlib_module_names:
                    raise Unnamed(f"{module}.{name} has been replaced")
                found.append((module, name, (home, value.__qualname__)))
            elif name.isupper() and _is_plain(value):
                found.append((module, name, value))
            if home.startswith(f"{ENGINE}.") and not home.startswith(__package__) and home not in modules:
                modules.append(home)
    return found


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, _PLAIN)


def _is_known(module: str | None) -> bool:
    return (module or "").partition(".")[0] in (ENGINE, "builtins", *_LIBRARIES)


@cache
def _own_primitives() -> set[Any]:
    """A user may define a primitive too, under any name."""
    modules = (jax.extend.core.primitives, jax.lax)
    return {value for module in modules for name, value in vars(module).items() if name.endswith("_p")}


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        # Objects are numbered as they are met, since expressions share their parts and are compared by identity.
        self._seen: dict[int, tuple[int, Any]] = {}

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN:
            self.hash.update(repr(value).encode() + b"\0")
        elif isinstance(value, jax.core.Tracer):
            self.add(repr(jax.typeof(value)) + str(jax.typeof(value).weak_type))
        elif isinstance(value, type | FunctionType):
            is_local = "<" in value.__qualname__ or getattr(value, "__closure__", None)
            if is_local or not _is_known(value.__module__):
                raise Unnamed(value.__qualname__)
            self.add(f"{value.__module__}.{value.__qualname__}")
        else:
            self.add(kind)
            parts = self._parts(value)
            self.add(len(parts))
            for part in parts:
                self.add(part)

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, Enum):
            return [value.name]
        if isinstance(value, tuple | list):
            return list(value)
        if isinstance(value, frozenset | set) and all(type(item) is str for item in value):
            return sorted(value)
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, np.dtype | int | float):
            return [repr(value)]
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            unrepeated = value[(*(slice(None if step else 1) for step in value.strides), ...)]
            return [value.dtype, value.shape, unrepeated.shape, hashlib.sha256(unrepeated.tobytes()).digest()]
        if isinstance(value, jax.tree_util.PyTreeDef):
            if value.node_data() and value.node_data()[0].__module__.startswith("numpyro"):
                raise Unnamed("NumPyro orders an object's children differently in each process")
            return [value.node_data(), *value.children()]
        if isinstance(value, jax.sharding.NamedSharding):
            return [repr(value)]
        if isinstance(value, jax.extend.core.Primitive) and value in _own_primitives():
            return [value.name]
        return self._attributes(value)

    def _attributes(self, value: Any) -> list[Any]:
        if not (type(value).__module__.startswith((ENGINE, "numpyro")) and hasattr(value, "__dict__")):
            raise Unnamed(type(value).__qualname__)
        if id(value) in self._seen:
            return ["again", self._seen[id(value)][0]]
        self._seen[id(value)] = (len(self._seen), value)
        if hasattr(value, "fingerprinted"):
            return [value.fingerprinted()]
        if not dataclasses.is_dataclass(value):
            return sorted(vars(value).items())
        fields = [field.name for field in dataclasses.fields(value) if not field.metadata.get("incidental")]
        return [(name, getattr(value, name)) for name in fields]
