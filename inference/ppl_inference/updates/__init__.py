"""The steps that a plan is made of."""

from typing import Protocol, runtime_checkable

from ppl_inference.updates.sweep import Sweep


class Update(Protocol):
    """One step of a sweep, which must leave the conditional of its sites unchanged."""

    @property
    def sites(self) -> tuple[str, ...]: ...

    @property
    def description(self) -> str: ...

    def __call__(self, sweep: Sweep) -> None: ...


@runtime_checkable
class Tuned(Protocol):
    """An update that keeps step sizes in the chain's state. `prepare` puts their first values there."""

    def prepare(self, sweep: Sweep) -> None: ...
