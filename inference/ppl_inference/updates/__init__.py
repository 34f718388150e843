"""The steps that a plan is made of."""

from typing import Protocol

from ppl_inference.sweep import Sweep


class Update(Protocol):
    """One step of a sweep, which must leave the conditional of its sites unchanged."""

    sites: tuple[str, ...]
    description: str

    def __call__(self, sweep: Sweep) -> None: ...
