"""Samplers derived from NumPyro declarations. Knows plates, tables and trees; nothing of text or files.

`__init__.pyi` lists the names that `ppl_models` may import. They load on first use, so that reading a file does
not wait for JAX.
"""

from typing import Any


def __getattr__(name: str) -> Any:
    import lazy_loader  # late, since the engine's own modules need only JAX, SciPy and NumPyro

    globals()["__getattr__"] = lazy_loader.attach_stub(__name__, __file__)[0]
    return globals()["__getattr__"](name)
