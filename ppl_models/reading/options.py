"""What the caller chose, checked once, and the filters among it."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.columns import Chosen, match_columns, spellings
from ppl_models.reading.dates import DATE_ORDERS, parse_times
from ppl_models.reading.fields import field_times
from ppl_models.reading.formats import Format
from ppl_models.reading.numbers import Decimal
from ppl_models.reading.records import Table
from ppl_models.reading.sources import NoMessages

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Options:
    format: Format | None
    encoding: str | None
    private: bool
    source_column: str | None
    decimal: Decimal | None
    columns: Chosen
    date_order: str | None
    communities: list[str]
    since: datetime | None
    until: datetime | None

    def __post_init__(self) -> None:
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"--date-order is {' or '.join(DATE_ORDERS)}, not {self.date_order!r}.")

    def select(self, table: Table, batch: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
        """Apply the filters to a batch, so that what they leave out is never held."""
        name = table.name
        if self.communities:
            community = pl.coalesce(self._columns(name, batch, "community", "--community")).cast(pl.String)
            wanted = _community_key(pl.lit(pl.Series(self.communities))).implode()
            kept = batch.filter(_community_key(community).is_in(wanted))
            counts["other_communities"] += batch.height - kept.height
            batch = kept
        if self.since or self.until:
            found = self._columns(name, batch, "created", "--since or --until")
            times = field_times(table, batch, found, self.date_order, Counter())
            bounds = [times >= self.since] if self.since else []
            kept = batch.filter(*bounds, *([times < self.until] if self.until else []))
            counts["outside_dates"] += batch.height - kept.height
            batch = kept
        return batch

    def _columns(self, name: str, batch: pl.DataFrame, field: str, option: str) -> list[str]:
        if found := spellings(batch.columns, field, self.columns):
            return found
        matched = match_columns(name, batch, self.columns)
        if field in matched:
            return matched[field]
        error = InputError if matched.keys() & {"text", "title"} else NoMessages
        raise error(f"{name} has no column for {option} to use. Name it with --columns {field}=COLUMN.")


def _community_key(names: pl.Expr) -> pl.Expr:
    return names.str.strip_chars().str.to_lowercase().str.replace(r"^/?r/", "")


def parse_decimal(decimal: str | None) -> Decimal | None:
    if decimal not in (None, *(mark.value for mark in Decimal)):
        raise InputError(f"--decimal is point or comma, not {decimal!r}.")
    return Decimal(decimal) if decimal else None


def parse_bound(option: str, value: str | float | date | None, date_order: str | None) -> datetime | None:
    if value is None:
        return None
    text = str(value).strip()
    text += {4: "-01-01", 7: "-01" if "-" in text else ""}.get(len(text), "")
    try:
        return parse_times(option, pl.Series([text]), date_order, Counter()).item() or EPOCH
    except InputError as error:
        raise InputError(f"{option}: cannot read {value!r} as one date. Write it as 2024-01-31.") from error
