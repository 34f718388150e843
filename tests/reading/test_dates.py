from datetime import UTC, date, datetime

import polars as pl
import pytest

from ppl_models.reading import read, read_counted


def dated(*times):
    return pl.DataFrame({"created": times, "text": "x"})


@pytest.mark.parametrize(
    "spelling",
    [
        1710423000,
        1710423000_000,
        1710423000_000_000_000,
        "1710423000.0",
        "1710423000,0",
        "1,710,423,000",
        45365.5625,
        "20240314133000",
        "2024-03-14T13:30:00.000Z",
        "2024-03-14T14:30:00+01:00",
        "2024-03-14 13:30 UTC",
        "2024/3/14 13:30",
        "14.03.2024 13:30",
        "14/3/24, 13:30",
        "3/14/2024 1:30:00 PM",
        "13:30 14-03-2024",
        "March 14, 2024 9:30 am EDT",
        "14-Mar-24 13:30",
        "Thu, 14 Mar 2024 08:30:00 -0500",
        "Thu Mar 14 13:30:00 +0000 2024",
        "Thu Mar 14 2024 14:30:00 GMT+0100 (Central European Standard Time)",
        datetime(2024, 3, 14, 13, 30),
    ],
)
def test_spellings_of_one_time(spelling):
    assert read(dated(spelling))["created"].item() == datetime(2024, 3, 14, 13, 30, tzinfo=UTC)


def test_a_date_and_a_time_in_two_columns():
    messages = read(pl.DataFrame({"Date": [date(2024, 3, 14)], "Time": ["13:30"], "text": "x"}))
    assert messages["created"].item() == datetime(2024, 3, 14, 13, 30, tzinfo=UTC)


def test_day_or_month_first(refusal):
    assert "record 2: the date '01/02/2024'" in refusal(dated("01/01/2024", "01/02/2024"))
    assert read(dated("01/02/2024"), date_order="day-first")["created"][0].month == 2
    assert read(dated("01/02/2024"), date_order="month-first")["created"][0].month == 1
    assert read(dated("01/02/2024", "13/02/2024"))["created"][0].month == 2
    assert "one order" in refusal(dated("13/02/2024", "02/13/2024"))
    assert "month first" in refusal(dated("13/02/2024"), date_order="month-first")


def test_unreadable_dates(refusal):
    messages, counts = read_counted(dated("2024-03-14", "2024-03-15", "12:30", ""))
    assert messages["created"].null_count() == 2 and counts["unreadable_dates"] == 1
    assert "'3 days ago'" in refusal(dated("3 days ago"))


@pytest.mark.parametrize(
    "times",
    [
        (0, 1710423000),
        ("0", "45365.5625"),
        ("0", "20240314"),
        ("1970-01-01", "2024-03-14"),
        ("0001-01-01", "2024-03-14"),
    ],
)
def test_a_time_of_zero_is_unknown(times):
    messages, counts = read_counted(dated(*times))
    assert messages["created"].dt.year().to_list() == [None, 2024] and counts["zero_dates"] == 1


def test_times_that_count_from_zero_stay():
    assert read(dated(0, 60, 10**6))["created"].count() == 3
