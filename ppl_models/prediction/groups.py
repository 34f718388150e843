"""A model's own grouping by `np.unique`, carried over to new threads.

The groups of training keep their numbers. A key that training never saw gets a new group in each thread that has
it, so that no thread learns from another.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl_models.corpus.meaning import Axes, Axis, Meaning, Role
from ppl_models.corpus.tracking import Tracker, Unique


@dataclass(frozen=True)
class Groups:
    """`keys` has a row for each group, and `counts` how often training had it."""

    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, call: Unique) -> "Groups":
        return cls(*np.unique(_rows(call), return_counts=True, axis=_along(call)))

    def half_forgotten(self) -> "Groups":
        """As many groups, of which every second matches nothing, so that training threads have new keys."""
        return Groups(self.keys[np.arange(len(self.keys)) // 2 * 2], self.counts)


class Regrouped:
    """What a call of `np.unique` gives on new threads."""

    def __init__(self, known: Groups, call: Unique, meaning: Meaning, axes: Axes, tracker: Tracker) -> None:
        rows, count = _rows(call), len(known.keys)
        code = np.unique(np.concatenate([known.keys, rows]), return_inverse=True, axis=_along(call))[
            1
        ].ravel()
        group_of_code = np.full(len(code), -1)
        group_of_code[code[:count][::-1]] = np.arange(count)[::-1]
        group = group_of_code[code[count:]]

        new, along = np.flatnonzero(group < 0), call.axes_of(meaning)
        position = along[0].position if len(along) == 1 and along[0] else None
        # Where an element's thread is not known, it shares its new group with no other.
        thread = new if position is None else axes.threads_at(position[new])
        pairs = np.stack([thread, code[count:][new]], axis=1)
        _, first, number = np.unique(pairs, return_index=True, return_inverse=True, axis=0)
        group[new] = count + number.ravel()

        begins = None if position is None else np.concatenate([np.full(count, -1), position[new[first]]])
        axis = Axis("group", Role.GROWING, count + len(first), position=begins)
        self._call, self._meaning, self._tracker = call, Meaning(along, axis), tracker
        self._inverse = group.reshape(np.shape(call.ar)) if call.axis is None else group
        self._counts = np.pad(known.counts, (0, len(first)))
        self.keys = np.moveaxis(np.concatenate([known.keys, rows[new[first]]]), 0, call.axis or 0)

    def result(self) -> Any:
        inverse = [self._tracker.track(self._inverse, self._meaning)] * self._call.return_inverse
        parts = (self.keys, *inverse, *[self._counts] * self._call.return_counts)
        return parts if len(parts) > 1 else self.keys

    def search(self, wanted: Any) -> Any:
        """In place of `np.searchsorted` in the keys, which are no longer sorted."""
        if np.array_equal(wanted, self._call.ar):
            return self._tracker.track(self._inverse, self._meaning)
        order = np.argsort(self.keys, kind="stable")
        return order[np.searchsorted(self.keys, wanted, sorter=order).clip(max=len(order) - 1)]


def _rows(call: Unique) -> np.ndarray:
    return np.ravel(call.ar) if call.axis is None else np.moveaxis(call.ar, call.axis, 0)


def _along(call: Unique) -> int | None:
    return None if call.axis is None else 0
