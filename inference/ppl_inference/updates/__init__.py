"""The steps that a plan is made of."""

from typing import Protocol

from ppl_inference.updates.sweep import Sweep


class Update(Protocol):
    """One step of a sweep, which must leave the conditional of its sites unchanged."""

    @property
    def sites(self) -> tuple[str, ...]: ...

    @property
    def description(self) -> str: ...

    def __call__(self, sweep: Sweep) -> None: ...
