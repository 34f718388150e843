"""Returning freed memory to the system."""

import ctypes
import sys
from functools import cache
from typing import Any


@cache
def _malloc_trim() -> Any:
    return getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def trim_heap() -> None:
    """The GNU C library keeps freed blocks of under 32 MB, and after work in pieces those add up to gigabytes."""
    if trim := _malloc_trim():
        trim(0)
