"""Small pieces of the diagnosis's sentences."""

from collections.abc import Collection, Iterable
from typing import Any

from ppl_models.record.record import Record
from ppl_models.record.settings import Method


def run_noun(fit: Record) -> str:
    return "start" if fit.method is Method.EM else "chain"


def numbered(noun: str, numbers: Collection[Any]) -> str:
    """Such as "topics 0, 2 and 5"."""
    return f"{noun}{'s' * (len(numbers) > 1)} {listed(numbers)}"


def listed(items: Iterable[Any]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last
