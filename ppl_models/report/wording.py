"""How the page writes numbers, days and commands."""

from datetime import date
from typing import Any

from markupsafe import Markup, escape

from ppl_models.text import short, visible

MISSING = "–"


def plain(value: Any) -> str:
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return _with_minus(f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:.3g}")
    return short(str(value), 300)


def count(value: float) -> str:
    """A count that may be an expected one, and so need not be whole."""
    return "<1" if 0 < value < 0.5 else f"{value:,.0f}"


def counted(value: float, noun: str, plural: str | None = None) -> str:
    """Such as "1 reply" or "1,200 replies"."""
    return f"{count(value)} {noun if count(value) == '1' else plural or f'{noun}s'}"


def percent(value: float) -> str:
    """Only what is exactly nothing or everything reads 0% or 100%."""
    if 0 < value < 0.0005:
        return "<0.1%"
    if 0.995 <= value < 1:
        return ">99%"
    return f"{value:.1%}" if 0 < value < 0.0995 else f"{value:.0%}"


def points(value: float) -> str:
    """A difference of two shares, in percentage points."""
    return _with_minus(f"{100 * value:+.{2 if abs(value) < 0.00095 else 1}f}")


def signed(value: float) -> str:
    return "+" * (value > 0) + fixed(value, 1 if abs(value) >= 10 else 2)


def fixed(value: float, decimals: int) -> str:
    return _with_minus(f"{value:z,.{decimals}f}")


def day(when: date) -> str:
    return f"{when.day} {when:%B %Y}"


def with_code(sentence: str) -> Markup:
    """What stands between backticks is set as code."""
    parts = enumerate(visible(sentence).split("`"))
    return Markup().join(
        Markup("<code>{}</code>").format(text) if at % 2 else escape(text) for at, text in parts
    )


def _with_minus(number: str) -> str:
    return number.replace("-", "−")
