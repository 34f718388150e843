"""A site's prior in words, for the record of a fit."""

from typing import Any

import jax
import numpy as np

from ppl_inference import Trace, evaluate, family_name


def prior_of(trace: Trace, name: str) -> str:
    """Such as "Normal(loc 0, scale from sigma)". It is empty for a site that is observed, discrete or a parameter."""
    site = trace.sites[name]
    if site.observed or site.discrete or site.is_param:
        return ""
    declared = jax.tree.unflatten(site.structure, site.leaves)
    given = {
        part: value for part in declared.arg_constraints if (value := vars(declared).get(part)) is not None
    }
    parts = [
        f"{part} {_in_words(value)}" if len(given) > 1 else _in_words(value) for part, value in given.items()
    ]
    return family_name(site) + f"({', '.join(parts)})" * bool(parts)


def _in_words(value: Any) -> str:
    if inputs := getattr(value, "inputs", None):
        return f"from {' and '.join(sorted(inputs))}"
    while (
        getattr(value, "op", None) == "broadcast_in_dim"
    ):  # a number is not spread over a vocabulary to be read
        (value,) = value.args
    values = np.asarray(evaluate([value], {})[0] if hasattr(value, "op") else value, float)
    ends = (values.min(), values.max()) if values.size else ()
    return " to ".join(dict.fromkeys(f"{end:.4g}" for end in ends))
