"""Proving that an expression is a power of an input, or linear in it."""

import itertools
import operator
from collections.abc import Callable, Collection, Sequence

import numpy as np

from ppl_inference.compiler.index_rules import INDEX_RULES
from ppl_inference.graph import expression
from ppl_inference.graph.expression import Node

# Each entry is one of these powers of an element of the input, times something that does not depend on the input.
# None stands for any other function.
type Powers = frozenset[float] | None

UNRELATED, FIRST = frozenset([0.0]), frozenset([1.0])

_FIXED_POWERS = {"sqrt": 0.5, "rsqrt": -0.5, "square": 2, "convert_element_type": 1, "copy": 1, "neg": 1}
_PRODUCTS: dict[str, Callable[[float, float], float]] = {"mul": operator.add, "div": operator.sub}


def powers(node: Node, name: str) -> Powers:
    return _followed(node, name, powers_after)


def is_linear(node: Node, name: str) -> bool:
    """Whether each entry is a sum of multiples of the input's elements, plus something unrelated."""

    def rule(step: Node, args: Sequence[Powers]) -> Powers:
        found = _any_of(args) if step.op in ("add", "sub") else powers_after(step, args)
        return found if found is not None and found <= UNRELATED | FIRST else None

    return _followed(node, name, rule) is not None


def powers_after(node: Node, args: Sequence[Powers]) -> Powers:
    """Those of an operation's result, from those of its arguments."""
    known = [arg for arg in args if arg is not None]
    if len(known) < len(args):
        return None
    if all(arg == UNRELATED for arg in known):
        return UNRELATED
    if node.op in _PRODUCTS:
        return frozenset(itertools.starmap(_PRODUCTS[node.op], itertools.product(*known)))
    if (exponent := _exponent(node)) is not None:
        return frozenset(power * exponent for power in known[0]) if node.dtype.kind == "f" else None
    if node.op == "select_n":
        return _any_of(known[1:]) if known[0] == UNRELATED else None
    if node.op in ("concatenate", "stack"):
        return _any_of(known)
    return known[0] if node.op in INDEX_RULES and all(arg == UNRELATED for arg in known[1:]) else None


def is_nonnegative(node: Node, positive: Collection[str]) -> bool:
    """As far as can be told, where the inputs named in `positive` are."""
    if node.op == "input":
        return node.value in positive
    if node.op in ("exp", "logistic", "abs", "square"):
        return True
    if not node.inputs:
        return bool(np.all(np.asarray(expression.evaluate([node], {})[0]) >= 0))
    if node.body:
        return is_nonnegative(node.body, positive)
    keeps_sign = node.op in (*INDEX_RULES, *_PRODUCTS, "add", "select_n", "reduce_sum", "dot_general")
    keeps_sign |= _exponent(node) is not None and node.op != "neg"
    values = node.args[1:] if node.op == "select_n" else node.args[:1] if node.op == "gather" else node.args
    return keeps_sign and all(is_nonnegative(arg, positive) for arg in values)


def _exponent(node: Node) -> float | None:
    if node.op == "integer_pow":
        return node.params["y"]
    if node.op == "pow" and not node.args[1].inputs:
        exponents = np.unique(expression.evaluate([node.args[1]], {})[0])
        return float(exponents[0]) if len(exponents) == 1 else None
    return _FIXED_POWERS.get(node.op)


def _any_of(args: Sequence[Powers]) -> Powers:
    return None if None in args else frozenset().union(*filter(None, args))


def _followed(node: Node, name: str, rule: Callable[[Node, Sequence[Powers]], Powers]) -> Powers:
    found: dict[Node, Powers] = {}
    for step in expression.ancestors([node], through_calls=True):
        if name not in step.inputs or step.op == "input":
            found[step] = FIRST if name in step.inputs else UNRELATED
        else:
            found[step] = found[step.body] if step.body else rule(step, [found[arg] for arg in step.args])
    return found[node]
