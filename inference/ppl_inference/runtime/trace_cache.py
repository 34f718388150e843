"""Keeping what kernels trace to on disk, since tracing one takes several times as long as loading it compiled.

An entry is StableHLO from `jax.export`, with the structure of the results as JSON. Reading it runs no code.
"""

import json
import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

from ppl_inference.runtime import disk_cache
from ppl_inference.runtime.fingerprints import ENGINE, Unnamed, fingerprint

# JAX promises nothing about this call in other releases, but an entry is only ever read by the one that wrote it.
_SPARSE_PRODUCT = [jax.export.DisabledSafetyCheck.custom_call("cpu_csr_sparse_dense_ffi")]


def call(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """The function of these arguments, some of which are being traced, without running it if it ever has been."""
    leaves, structure = jax.tree.flatten(args)
    traced = [leaf for leaf in leaves if isinstance(leaf, jax.core.Tracer)]

    def of_traced(*arrays: Any) -> Any:
        given = iter(arrays)
        filled = (next(given) if isinstance(leaf, jax.core.Tracer) else leaf for leaf in leaves)
        return function(*jax.tree.unflatten(structure, filled))

    entry = None
    if folder := disk_cache.folder_in_use():
        with suppress(Unnamed):
            name = fingerprint(function, args)
            path = Path(folder, f"trace_{function.__name__}-{name}-cache")
            entry = _read(path) or _written(path, of_traced, traced)
    if entry is None:
        return function(*args)
    # A new entry is called in the same way as an old one, so that both lead to the same compiled kernel.
    outline, _, exported = entry.partition(b"\n")
    return _rebuilt(json.loads(outline), iter(jax.export.deserialize(bytearray(exported)).call(*traced)))


def _read(path: Path) -> bytes | None:
    """None if the entry is missing or, by its checksum, damaged."""
    try:
        return zlib.decompress(path.read_bytes())
    except (OSError, zlib.error):
        return None


def _written(path: Path, function: Callable[..., Any], traced: list[Any]) -> bytes | None:
    """None if JAX cannot export it. Any error of the function's own is raised when it is traced again."""
    outlines = []

    def flat(*arrays: Any) -> list[Any]:
        leaves, structure = jax.tree.flatten(function(*arrays))
        outlines.append(_outline(structure))
        return leaves

    types = [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=jax.typeof(x).weak_type) for x in traced]
    try:
        exported = jax.export.export(jax.jit(flat), disabled_checks=_SPARSE_PRODUCT)(*types).serialize()
    except (ValueError, TypeError, NotImplementedError):
        return None
    entry = json.dumps(outlines[0]).encode() + b"\n" + exported
    # The name ends as an entry's does, so that one left by a killed process is tidied away in the end.
    partial = path.with_name(f"partial-{os.getpid()}-{threading.get_ident()}-cache")
    with suppress(OSError):
        partial.write_bytes(zlib.compress(entry, 1))
        partial.replace(path)
    return entry


_CONTAINERS: dict[str, Callable[[list[Any]], Any]] = {
    "tuple": tuple,
    "list": list,
    "NoneType": lambda _: None,
}


def _outline(structure: Any) -> Any:
    """None for an array, and otherwise a container's kind and its children's outlines."""
    if structure.node_data() is None:
        return None
    (kind, keys), children = structure.node_data(), [_outline(child) for child in structure.children()]
    if kind is dict and all(type(key) is str for key in keys):
        return {"keys": keys, "children": children}
    if kind.__module__ == "builtins" and kind.__name__ in _CONTAINERS:
        return {"container": kind.__name__, "children": children}
    if _named_tuple(kind.__module__, kind.__name__) is kind:
        return {"named_tuple": [kind.__module__, kind.__name__], "children": children}
    raise Unnamed(kind.__name__)


def _rebuilt(outline: Any, arrays: Iterator[Any]) -> Any:
    if outline is None:
        return next(arrays)
    children = [_rebuilt(child, arrays) for child in outline["children"]]
    if "keys" in outline:
        return dict(zip(outline["keys"], children))
    if "container" in outline:
        return _CONTAINERS[outline["container"]](children)
    return tuple.__new__(_named_tuple(*outline["named_tuple"]), children)


def _named_tuple(module: str, name: str) -> Any:
    """One of the engine's own, or else None."""
    kind = getattr(sys.modules.get(module), name, None) if module.startswith(f"{ENGINE}.") else None
    return kind if isinstance(kind, type) and issubclass(kind, tuple) else None
