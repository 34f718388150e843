"""The command `diagnose`."""

from typing import Any


def register(commands: Any) -> None:
    pass
