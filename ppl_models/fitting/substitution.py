"""Fitting a model to simulated values for which a corpus has no place, such as a matrix that the model builds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np
from numpyro.primitives import Messenger

from ppl_inference import Trace
from ppl_models.models import Model


def observing(model: Model, trace: Trace, values: Mapping[str, Any]) -> Model:
    """The model with these values at each observed site that has others in its `trace`."""
    differing = {
        name: (trace.observations[name], np.asarray(values[name], seen.dtype))
        for name, seen in trace.data().items()
        if not np.allclose(seen, values[name], equal_nan=True)
    }
    if not differing:
        return model

    @wraps(model.function)
    def substituted(*args: Any, **keywords: Any) -> Any:
        with _Substitute(differing):
            return model.function(*args, **keywords)

    return replace(model, function=substituted)


class _Substitute(Messenger):
    """A fit also runs its model on samples of the threads to learn its axes, and those keep their own values."""

    def __init__(self, pairs: Mapping[str, tuple[Any, np.ndarray]]) -> None:
        super().__init__()
        self._pairs = pairs

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["name"] in self._pairs:
            real, drawn = self._pairs[msg["name"]]
            if np.shape(msg["value"]) == np.shape(real):
                msg["value"] = drawn
