"""Times, as epochs or in their common spellings, to UTC."""

import re
from collections import Counter
from datetime import UTC, datetime

import polars as pl
from dateutil import parser

from ppl_models.errors import InputError
from ppl_models.reading.series import constant, is_blank, microseconds

TIME = pl.Datetime("us", "UTC")
DATE_ORDERS = ("day-first", "month-first")
DAY_AND_MONTH = (
    r"^(?:[A-Za-z]+,? )?(?<before>[0-9]+:[0-9:]+(?: ?[AaPp][Mm])?,? )?"
    r"(?<first>[0-9]{1,2})(?<mark>[/. -]) ?(?<second>[0-9]{1,2})[/. -] ?(?<year>[0-9]{4}|[0-9]{2})"
    r"(?<after>(?:[ ,T].*)?)$"
)
ISO_FORMATS = (
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%d",
    "%Y-%m-%d %I:%M:%S %p",
    "%Y-%m-%d %I:%M %p",
)
ZONE_HOURS = {
    **{"UTC": 0, "UT": 0, "GMT": 0, "Z": 0},
    **{"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9},
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
}
COMPACT = r"^(19|20)[0-9]{2}([01][0-9][0-3][0-9]([0-9]{4}|[0-9]{6})?)?$"  # 2024, 20240131, 202401311200
SPREADSHEET_DAYS = (25_569, 73_050)  # 1970 to 2099, as spreadsheets count days
DAY = 86_400 * 10**6
YEAR = 365 * DAY
YEAR_10000 = 253_402_300_800 * 10**6


def parse_times(
    name: str, values: pl.Series, date_order: str | None, counts: Counter[str], relative: bool = False
) -> pl.Series:
    """A time without a zone is UTC. A few unreadable ones become null.

    A column of them is an error, unless it is known to hold `relative` times such as "2 days ago".
    """
    if values.dtype in (pl.Datetime, pl.Date):
        return _without_zeros(microseconds(values).cast(TIME), counts, alone=False)
    return _without_zeros(_from_cells(name, values, date_order, counts, relative), counts, alone=True)


def _without_zeros(times: pl.Series, counts: Counter[str], alone: bool) -> pl.Series:
    """Programs write an unknown time as zero, which in some zone is the start of 1970, or of the year 1.

    Among other times of 1970 it is a true one, for some data count from their own start. If there is no other
    time at all, `alone` decides.
    """
    micros = times.to_physical()
    if not times.count() or micros.min() > DAY:  # type: ignore[operator]
        return times
    zero = ((micros.abs() <= DAY) | (micros < -1000 * YEAR)).fill_null(False)
    others = micros.filter(~zero).drop_nulls()
    is_unknown = (others.abs() > YEAR).all() if len(others) else alone and micros.drop_nulls().n_unique() == 1
    if not is_unknown:
        return times
    counts["zero_dates"] += int(zero.sum())
    return times.set(zero, None)


def _from_cells(
    name: str, values: pl.Series, date_order: str | None, counts: Counter[str], relative: bool
) -> pl.Series:
    texts = values.cast(pl.String)
    is_iso = texts.str.contains("^[0-9]{4}-").all()
    times = _from_text(texts) if is_iso else _from_any_spelling(name, texts, date_order)
    if times.null_count() == texts.null_count():
        return times
    unread = (times.is_null() & texts.is_not_null()).arg_true()
    if 2 * len(unread) > texts.count() and not relative:
        raise InputError(
            f"{name}, record {unread[0] + 1}: {texts[unread[0]][:60]!r} in column {values.name!r} is "
            "not a date. Write dates as 2024-01-31 12:00, or pass --columns created= to read without them."
        )
    counts["unreadable_dates"] += len(unread)
    return times


def holds_dates(column: pl.Series) -> bool:
    """Whether most of a column's first values are times since 1980, as durations and counts are not."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Time):
        return False
    texts = column.drop_nulls().head(50).cast(pl.String).replace("", None).drop_nulls()
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.count():
        return 2 * (numbers > 10 * YEAR / 10**6).sum() > len(texts)
    dated = texts.str.contains(DAY_AND_MONTH) | (
        texts.str.contains("[0-9]{4}") & _from_text(texts).is_not_null()
    )
    return 2 * dated.sum() > len(texts)


def _from_any_spelling(name: str, texts: pl.Series, date_order: str | None) -> pl.Series:
    times = _from_numbers(texts)
    if times.null_count() == texts.null_count():
        return times
    spelled = pl.select(pl.when(times.is_null()).then(texts)).to_series()
    return times.fill_null(_from_text(_year_first(name, spelled, date_order)))


def _from_numbers(texts: pl.Series) -> pl.Series:
    digits = texts.str.replace(r"^([0-9]+),([0-9]+)$", "${1}.${2}")
    grouped = texts.str.contains(r"^[0-9]{1,3}([,.'\s][0-9]{3}){3,}$").fill_null(False)
    if grouped.any():
        digits = digits.str.replace_all("[^0-9]", "").zip_with(grouped, digits)
    numbers = digits.cast(pl.Float64, strict=False).fill_nan(None)
    stated = numbers.filter(numbers != 0)
    if len(stated) and stated.is_between(*SPREADSHEET_DAYS).all():
        numbers = ((numbers - SPREADSHEET_DAYS[0]).clip(0) * 86_400).round()
    elif len(stated) and texts.str.contains(f"{COMPACT}|^0$").all():
        whole = texts.replace("0", "1970").str.replace(r"^(....)$", "${1}0101").str.pad_end(14, "0")
        return whole.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", time_zone="UTC", strict=False)
    # Seconds, milliseconds, microseconds and nanoseconds do not overlap between 1973 and 5138.
    size = pl.lit(numbers).abs()
    scale = (
        pl.when(size < 1e11).then(1e6).when(size < 1e14).then(1e3).when(size < 1e17).then(1).otherwise(1e-3)
    )
    micros = (pl.lit(numbers) * scale).round()
    return pl.select(
        pl.when(micros.is_between(-3e15, YEAR_10000 - 1e6)).then(micros).cast(pl.Int64).cast(TIME)
    ).to_series()


def _day_first(name: str, texts: pl.Series, parts: pl.DataFrame, date_order: str | None) -> bool:
    """Whether the day comes before the month, as the caller says or the column as a whole shows."""
    first, second = parts["first"], parts["second"]
    days_first, months_first = (first > 12) & (second <= 12), (second > 12) & (first <= 12)
    if date_order:
        day_first = date_order == "day-first"
    elif days_first.any() or months_first.any():
        day_first = days_first.sum() >= months_first.sum()
    elif (parts["mark"] == ".").all() or (first == second).all():  # no country writes 01.31.2024
        day_first = True
    else:
        row = (first != second).arg_true()[0]
        raise InputError(
            f"{name}, record {row + 1}: the date {texts[row][:60]!r} may have the day or the month first. "
            "Pass --date-order day-first or --date-order month-first."
        )
    if len(against := (months_first if day_first else days_first).arg_true()):
        raise InputError(
            f"{name}, record {against[0] + 1}: the date {texts[against[0]][:60]!r} cannot have the "
            f"{'day' if day_first else 'month'} first. Write all dates in one order, and check --date-order."
        )
    return day_first


def _year_first(name: str, texts: pl.Series, date_order: str | None) -> pl.Series:
    """Rewrite `31/01/2024` and `01/31/24` as `2024-01-31`."""
    parts = texts.str.extract_groups(DAY_AND_MONTH).struct.unnest()
    parts = parts.with_columns(pl.col("first", "second", "year").cast(pl.Int32))
    if not parts["year"].count():
        return texts
    day, month = ("first", "second") if _day_first(name, texts, parts, date_order) else ("second", "first")
    year = pl.col("year")
    century = pl.when(year >= 100).then(0).when(year < 70).then(2000).otherwise(1900)
    clock = (
        (pl.col("before").fill_null("") + pl.col("after"))
        .str.strip_chars_start(", T")
        .str.strip_chars_end(", ")
    )
    rewritten = pl.format("{}-{}-{} {}", century + year, month, day, clock).str.strip_chars()
    return parts.select(pl.coalesce(rewritten, texts)).to_series()


def _from_text(texts: pl.Series) -> pl.Series:
    times = constant(None, TIME, len(texts))
    iso = pl.first().str.extract(r"^([0-9]{4}[-/.].*?) ?(?:Z|UTC)?$")
    iso = iso.str.replace(r"^(....).([0-9]+)[-/.]([0-9]+)(?:T| |$)", "${1}-${2}-${3} ").str.strip_chars_end()
    spelled = texts.to_frame().select(iso).to_series()
    for spelling in ISO_FORMATS:
        if times.null_count() > spelled.null_count():
            parsed = spelled.str.to_datetime(spelling, time_unit="us", time_zone="UTC", strict=False)
            times = parsed if is_blank(times) else times.fill_null(parsed)
    if times.null_count() == texts.null_count():
        return times
    others = texts.filter(times.is_null()).drop_nulls().unique(maintain_order=True)
    if not any(map(_parse_one, others.head(1000))):  # spares a slow pass over a column that has no dates
        return times
    parsed = pl.Series([_parse_one(text) for text in others], dtype=TIME)
    return times.fill_null(texts.replace_strict(others, parsed, default=None))


def _offset(zone: str | None, seconds: int | None) -> int:
    return seconds if seconds is not None else 3600 * ZONE_HOURS[zone or "UTC"]


def _parse_one(text: str) -> datetime | None:
    # JavaScript writes `GMT+0100 (Zone name)`, whose sign dateutil would reverse.
    text = re.sub(r"(GMT|UTC)(?=[+-])| \(.*\)$", "", text[:100])
    try:
        time = parser.parse(text, default=datetime(1, 1, 1), tzinfos=_offset)
        return time.astimezone(UTC) if time.year > 1 else None
    except (ValueError, ArithmeticError, KeyError):
        return None
