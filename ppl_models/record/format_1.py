"""Reading a file of format 1 as one of the current format.

It has a group `chain_N` of flat arrays for each chain, listed in the description, and a group `corpus`.
"""

from collections.abc import Mapping
from typing import Any

_PARTS = ("means", "beliefs", "usage", "traces", "moves", "recurrence")
_STATE = ("latents", "positions", "tuning")
# These were among a chain's "statistics", with a prefix to each name.
_STATISTICS = {"move_rates": "moved ", "usage_traces": "usage "}


def contents(file: Any, description: Mapping[str, Any]) -> dict[str, Any]:
    """What format 2 holds under "contents"."""
    has_state = description["settings"]["method"] == "gibbs"
    chains = [
        _chain(file[f"chain_{number}"], listing, has_state)
        for number, listing in enumerate(description["chains"])
    ]
    return {
        "chains": [chain for chain, _ in chains],
        "orders": [orders for _, orders in chains],
        "corpus": {name: variable[...] for name, variable in file["corpus"].variables.items()},
        "digest": None,
    }


def _chain(group: Any, listing: Mapping[str, Any], has_state: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    parts: dict[str, Any] = {kind: {} for kind in (*_PARTS, *_STATE, "statistics", "orders")}
    for position, ((kind, name, *inner), shape) in enumerate(listing["arrays"]):
        array = group[f"array_{position}"][...].reshape(shape)
        parts[kind][name] = (*parts[kind].get(name, ()), array) if inner else array
    statistics = parts["statistics"]
    chain = {kind: parts[kind] for kind in _PARTS}
    chain |= {name: listing[name] for name in ("thin", "num_warmup", "num_draws")}
    chain["scores"] = statistics["log_joint" if listing["num_draws"] else "objective"]
    chain["state"] = tuple(parts[kind] for kind in _STATE) if has_state else None
    for part, prefix in _STATISTICS.items():
        chain[part] = {n.removeprefix(prefix): a for n, a in statistics.items() if n.startswith(prefix)}
    return chain, parts["orders"]
