"""Inference of column kinds, and parsing of numbers, dates, categories and text."""

import csv
import subprocess
import sys
from dataclasses import fields

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from costkit.cli.options import add_read_options
from costkit.errors import InputError
from costkit.io.cells.column import ColumnType
from costkit.io.cells.numbers import format_number_cells
from costkit.io.loading import load_table
from costkit.io.options import ReadOptions
from costkit.text import normalize_value

NAN = np.nan
INF = np.inf
INTEGERS = [str(number) for number in range(40)]


@pytest.fixture
def cell_loader(tmp_path):
    """A function that loads a CSV file with `cells` in column "x" and a constant column "other"."""

    def load_cells(cells, delimiter=",", other_cell="k", **options):
        path = tmp_path / "t.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter=delimiter)
            writer.writerow(["x", "other", "y"])
            writer.writerows([cell, other_cell, "a"] for cell in cells)
        return load_table(path, target="y", options=ReadOptions(**options))

    return load_cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.", ".5", "+3", "1e3", "-2E-2"], [1, 0.5, 3, 1000, -0.02]),
        (["inf", "-Infinity", "NaN", "∞"], [INF, -INF, NAN, INF]),
        (["1", "?", "N/A", "", " ", "#DIV/0!", "NA", "null", "-"], [1, *[NAN] * 8]),
        (["1,234.5", "12,345,678", "1,008", "12,34,567"], [1234.5, 12345678, 1008, 1234567]),
        (["1.234,5", "1.008", "0,25"], [1234.5, 1008, 0.25]),
        (["1\u202f234,5", "1 000", "1’000"], [1234.5, 1000, 1000]),
        (["0.125", "1.008"], [0.125, 1.008]),
        (["$5", "-$6.50", "$-7", "($1,200.00)", "$ 8"], [5, -6.5, -7, -1200, 8]),
        (["12,50 €", "EUR 3", "4 kr"], [12.5, 3, 4]),
        (["7.3%", "100 %", "۵٪"], [0.073, 1, 0.05]),
        (["−5", "5-", "(5)", "５"], [-5, -5, -5, 5]),
        (["۱۲٬۵۰۰ تومان", "۳٫۵"], [12500, 3.5]),
        (["12 kg", "3.5 kg", "", "4kg"], [12, 3.5, NAN, 4]),
        (["", ""], [NAN, NAN]),
    ],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_formatted_numbers_are_parsed(cell_loader, cells, expected, delimiter):
    np.testing.assert_array_equal(cell_loader(cells, delimiter).frame["x"], expected)


@pytest.mark.parametrize(
    ("cell", "delimiter", "other_cell", "options", "expected"),
    [
        ("1.008", ";", "2,5", {}, 1008),
        ("1,008", ";", "2,5", {}, 1.008),
        ("1.008", ";", "2.5", {}, 1.008),
        ("1.008", ",", "k", {}, 1.008),
        ("1,008", ",", "k", {}, 1008),
        ("1.008", "\t", "k", {}, 1.008),
        ("1.008", ",", "k", {"decimal": ","}, 1008),
        ("1,008", "\t", "k", {"decimal": ","}, 1.008),
    ],
)
def test_ambiguous_mark_is_resolved_by_option_other_column_or_separator(
    cell_loader, cell, delimiter, other_cell, options, expected
):
    table = cell_loader([cell, "7"], delimiter, other_cell, **options)
    assert list(table.frame["x"]) == [expected, 7]


def test_decimal_mark_is_inferred_from_cell_outside_the_sample(cell_loader):
    assert cell_loader(["1.008"] * 333 + ["1,5"] + ["7"] * 300, ";").frame["x"][0] == 1008
    assert cell_loader(["1.008"] * 333 + ["1.5"] + ["7"] * 300, ";").frame["x"][0] == 1.008


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1.5", "2.5", "3,5"], {}, r"Line 4 has '3,5' in column 'x'.*decimal point"),
        (["1.5"], {"decimal": ","}, r"Line 2 has '1.5'.*decimal comma"),
        ([*INTEGERS, "twelve"], {}, r"Line 42 has 'twelve' in column 'x'.*`missing='twelve'`"),
        (INTEGERS + ["refused"] * 2000, {}, r"'refused'.*2,000 such cells.*`categorical='x'`"),
        ([*INTEGERS * 9, "5k", "2m"], {}, "Line 362 has '5k'"),
        ([*INTEGERS, "Rs.500"], {}, "Line 42 has"),
        ([*INTEGERS, "USD100"], {}, "Line 42 has"),
        ([*INTEGERS, "500g"], {}, "Line 42 has"),
        ([*INTEGERS, "1O5"], {}, "Line 42 has"),
        (["0", "1"] * 5 + ["l"], {}, "Line 12 has 'l'"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], {}, "Line 4 has '01/15/2024'.*day first"),
        (["2024-01-31"] * 9 + ["2024-02-31"], {}, "Line 11 has '2024-02-31'.*not a date"),
    ],
)
def test_invalid_cell_raises_with_location(cell_loader, cells, options, message):
    with pytest.raises(InputError, match=message):
        cell_loader(cells, **options)


def test_text_and_numeric_missing_tokens_are_applied_and_recorded(cell_loader):
    table = cell_loader(["-999", "Refused", "-999.0", *INTEGERS], missing=["refused", "-999"])
    np.testing.assert_array_equal(table.frame["x"], [NAN] * 3 + list(range(40)))
    assert table.types["x"].missing == ("refused", "-999")
    assert any("'Refused' as missing" in note for note in table.notes)


@pytest.mark.parametrize(
    "cells",
    [
        ["none", "1", "2 to 4", "more than 4"] * 9,
        ["1 year", "2 years", "3 to 4"] * 9,
        ["0", "1", "2", "0", "3+"] * 9,
        ["1A", "2A", "3A"],
        [f"{1 + index % 22}:{10 + index % 55}" for index in range(300)],
        ["250.01", "428", "V58", "E909.1", *INTEGERS * 9],
        ["85123A", "84406B", *map(str, range(22_000, 22_300))],
        ["NA", "EU", "None"],
        ["1.2.3", "1.2.10"],
        ["USD100", "USD200"],
        ["may", "jun"],
        ["4000123412341234561", "4000123412341234562"],
        [f"Store number {index % 300}" for index in range(1000)],
    ],
    ids=lambda cells: cells[0],
)
def test_codes_and_mixed_values_are_inferred_as_category(cell_loader, cells):
    table = cell_loader(cells)
    assert table.types["x"].kind == "category"
    assert list(table.frame["x"]) == cells


def test_equivalent_spellings_are_merged_into_one_level(cell_loader):
    levels = cell_loader(["Gold", "GOLD ", "Gold", "Zoë", "Zoe\u0308", "?", ""]).frame["x"]
    assert list(levels.cat.categories) == ["Gold", "Zoë"]
    assert list(levels.cat.codes) == [0, 0, 0, 1, 1, -1, -1]


def test_categorical_option_overrides_inferred_kind(cell_loader):
    table = cell_loader(["01", "2", "1.0"], categorical=["X"])
    assert list(table.frame["x"]) == ["01", "2", "01"]


def test_unique_phrases_are_inferred_as_text(cell_loader):
    table = cell_loader([f" the parcel came {days} days late" for days in range(30)] + [""])
    assert table.types["x"].kind == "text"
    assert table.frame["x"][0] == "the parcel came 0 days late"
    assert pd.isna(table.frame["x"][30])


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "2024.01.31", "31.01.2024", "31.01.24", "31/01/2024"),
        *("1/31/24", "31-01-2024", "31 Jan 2024", "31-JAN-24", "31JAN2024", "January 31, 2024"),
        *("Wed, Jan 31st 2024", "2024年1月31日", "۱۴۰۲/۱۱/۱۱", "1/31/2024 12:00 AM"),
        *("2024-01-31T00:00:00Z", "2024-01-31T03:30:00+03:30", "30/01/2024 7:00:00 pm -0500"),
    ],
)
def test_date_formats_are_parsed(cell_loader, cell):
    dates = cell_loader([cell, "", "N/A"]).frame["x"]
    assert dates[0] == cell_loader([cell]).frame["x"][0] == pd.Timestamp("2024-01-31")
    assert dates[1:].isna().all()


@pytest.mark.parametrize(
    ("solar", "gregorian"),
    [("1357/11/22", "1979-02-11"), ("1403/12/30", "2025-03-20"), ("1404/01/01", "2025-03-21")],
)
def test_solar_hijri_dates_are_converted_to_gregorian(cell_loader, solar, gregorian):
    assert cell_loader([solar]).frame["x"][0] == pd.Timestamp(gregorian)


def test_ambiguous_date_order_is_resolved_by_other_column(cell_loader):
    table = cell_loader(["01/02/2024"], other_cell="25/12/2023")
    assert table.frame["x"][0] == pd.Timestamp("2024-02-01")


@pytest.mark.parametrize(
    "spellings",
    [
        ["Yes", " YES ", "ｙｅｓ"],
        ["1", "1.0", "1.", "01", "+1", "1,0", "۱", "1.000000e+00"],
        ["0", "-0.0"],
        ["100", "100.0", "1e+02"],
        ["علي", "علی"],
    ],
)
def test_normalize_value_gives_one_key_for_equivalent_spellings(spellings):
    assert len(set(map(normalize_value, spellings))) == 1


def test_normalize_value_gives_distinct_keys_for_distinct_values():
    texts = ["1", "10", "-1", "1,000", "1E1", "1" * 40, "1" * 39 + "2"]
    assert len(set(map(normalize_value, texts))) == len(texts)


@pytest.mark.parametrize(
    ("column_type", "texts"),
    [
        (ColumnType("number"), ["0.073", "2", ""]),
        (ColumnType("number", ",", "€"), ["0,073 €", "2 €", ""]),
        (ColumnType("number", ".", "$"), ["$0.073", "$2", ""]),
        (ColumnType("number", ".", "%"), ["7.3%", "200%", ""]),
    ],
)
def test_format_number_cells_uses_column_format_and_round_trips(cell_loader, column_type, texts):
    assert format_number_cells(np.array([0.073, 2, NAN]), column_type).to_pylist() == texts
    np.testing.assert_array_equal(cell_loader(texts).frame["x"], [0.073, 2, NAN])


def test_cli_reading_options_match_read_options_fields():
    @click.command()
    @add_read_options
    def build_options(**options):
        assert set(options) == {field.name for field in fields(ReadOptions)}
        return ReadOptions(**options)

    def parse_arguments(*arguments):
        return CliRunner().invoke(build_options, arguments, standalone_mode=False).return_value

    assert parse_arguments() == ReadOptions()
    options = parse_arguments("--separator", "tab", "--skip-line", "3")
    assert options == ReadOptions(separator="\t", skip_lines=(3,))


def test_importing_io_does_not_import_heavy_libraries():
    script = (
        "import sys, costkit.io, costkit.dataset.labels, costkit.io.writing;"
        "print([name for name in ('sklearn', 'scipy', 'python_calamine') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("code", ["V58", "e909.1", "12A", "AB-1234", "SW1A 1AA"])
@pytest.mark.parametrize("code_count", [1, 7, 300])
def test_numbers_mixed_with_alphanumeric_codes_are_inferred_as_category(
    cell_loader, code, code_count
):
    cells = ["250.01", *INTEGERS * 5, *[code] * code_count]
    assert list(cell_loader(cells).frame["x"]) == cells


@pytest.mark.parametrize(
    ("name", "start", "step", "expected_kind"),
    [
        ("opened", 33_000, 50, "date"),
        ("OrderDate", 45_000.25, 7, "date"),
        ("created_at", 1_700_000_000, 86_400, "date"),
        ("epoch_seconds", 1_700_000_000, 86_400, "date"),
        ("bytes_received", 1_700_000_000, 86_400, "number"),
        ("earned", 30_000, 500, "number"),
        ("revenue_per_day", 45_000, 9, "number"),
        ("x", 20_240_100, 7, "number"),
        ("zip", 43_000, 7, "number"),
        ("age_days", 15_000, 7, "number"),
    ],
)
def test_numeric_dates_are_inferred_from_range_and_column_name(name, start, step, expected_kind):
    frame = pd.DataFrame({name: start + step * np.arange(40)})
    assert load_table(frame, target=None).types[name].kind == expected_kind


@pytest.mark.parametrize(("name", "month_count"), [("x", 24), ("period", 3), ("YearMonth", 3)])
def test_compact_months_are_read_as_dates(name, month_count):
    months = pd.date_range("2021-01-01", periods=month_count, freq="MS").repeat(5)
    frame = pd.DataFrame({name: months.strftime("%Y%m").astype(int)})
    assert load_table(frame, target=None).frame[name].tolist() == months.tolist()


@pytest.mark.parametrize(("name", "last_value"), [("code", 200_106), ("period", 200_152)])
def test_codes_and_weeks_that_resemble_months_stay_numbers(name, last_value):
    frame = pd.DataFrame({name: np.arange(200_101, last_value + 1).repeat(5)})
    assert load_table(frame, target=None).types[name].kind == "number"
