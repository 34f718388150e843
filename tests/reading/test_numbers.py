import polars as pl
import pytest

from ppl_models.reading import read, read_counted, read_explained
from ppl_models.reading.numbers import why_not_numbers


def sheet(write, *columns):
    rows = zip(["text", *"abcdef"], *([name, *cells] for name, cells in zip("xy", columns)))
    return write("\n".join(map(";".join, rows)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,250,000", "1,250", "12"], [1_250_000, 1250, 12]),
        (["1.250,5", "3"], [1250.5, 3]),
        (["1,250.50", "0.125"], [1250.5, 0.125]),
        (["1'250", "12,34,567"], [1250, 1_234_567]),
        (["1\u202f250,00", "-3,00"], [1250, -3]),
        (["95%", "7,5 %", "0"], [0.95, 0.075, 0]),
        (["$1,250.00", "($3.50)", "-$2"], [1250, -3.5, -2]),
        (["12,50 €", "3-"], [12.5, -3]),
        (["1.2K", "3M", "40"], [1200, 3_000_000, 40]),
        (["1.5E+03", "2"], [1500, 2]),
        (["#DIV/0!", "#WERT!", "-", "4"], [None, None, None, 4]),
        (["1.125", "2.250"], [1.125, 2.25]),
        (["123456789012345678", "1"], [123456789012345678, 1]),
        *(
            (cells, cells)
            for cells in (["4K", "8K"], ["1.2.3", "1.2"], ["2024-01", "2024-02"], ["1,2,3", "4"])
        ),
    ],
)
def test_numbers_as_spreadsheets_save_them(cells, expected, write):
    assert read(sheet(write, cells))["x"].to_list() == expected


def test_error_cells_are_counted(write):
    assert read_counted(sheet(write, ["#REF!", "2", "3"]))[1]["error_cells"] == 1


def test_other_columns_or_the_caller_settle_what_is_ambiguous(write):
    assert read(sheet(write, ["1,250", "12"], ["0.5", "1"]))["x"].to_list() == [1250, 12]
    assert read(sheet(write, ["1.250", "12"], ["0,5", "1"]))["x"].to_list() == [1250, 12]
    assert read(sheet(write, ["1,125", "12"], ["0,5", "1"]))["x"].to_list() == [1.125, 12]
    assert read(sheet(write, ["1.250", "12"], ["0.5", "1"]))["x"].dtype == pl.String
    path = sheet(write, ["12", "1,250"])
    assert "record 2: '1,250' may be a fraction or thousands" in " ".join(str(read_explained(path)).split())
    assert [read(path, decimal=mark)["x"][1] for mark in ("point", "comma")] == [1250, 1.25]


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["1", "2", "twelve"], "record 3: 'twelve'"),
        (["5%", "30", "7%"], "record 2: '30' lacks the %"),
        (["rye", "wheat", "3"], None),
        (["007", "8", "9"], None),
    ],
)
def test_the_cell_in_the_way_is_named(cells, named):
    reason = why_not_numbers(pl.Series("x", cells))
    assert reason is None if named is None else named in reason


@pytest.mark.parametrize("units", [",,,points,-", "-,(UTC),-,[n],%", ",yyyy-mm-dd,,count,"])
def test_a_row_of_units(units, write):
    rows = ["id,date,text,score,share", "1,2024-03-14,a,3,0.5", "2,2024-03-15,b,4,1"]
    messages, counts = read_counted(write("\n".join([rows[0], units, *rows[1:]])))
    assert messages.equals(read(write("\n".join(rows)))) and counts == {"rows_of_units": 1}


def test_a_first_message_without_a_number_is_no_row_of_units(write):
    assert read(write("text,score\nHello,none\nBye,3")).height == 2
