"""Results that are worked out once for each fit."""

from collections.abc import Callable
from functools import wraps
from weakref import WeakKeyDictionary

from ppl_models.record.record import Record


def remembered[T](function: Callable[[Record], T]) -> Callable[[Record], T]:
    """Unlike `functools.cache`, this lets a fit be freed. The result must not refer to the fit."""
    results: WeakKeyDictionary[Record, T] = WeakKeyDictionary()

    @wraps(function)
    def wrapper(fit: Record) -> T:
        if fit not in results:
            results[fit] = function(fit)
        return results[fit]

    return wrapper
