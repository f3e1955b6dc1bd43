"""Format-specific values and layouts, and the errors for unsupported formats and options."""

import gzip
import io
import pickle
import sqlite3
import tarfile
from contextlib import closing
from datetime import datetime, time, timedelta
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from costkit.errors import InputError
from costkit.io.cells.column import ColumnType
from costkit.io.loading import load_table, read_table
from costkit.io.streaming import stream_table

from table_files import (
    CLEAN_CSV,
    EXPECTED_FRAME,
    FILE_VARIANTS,
    build_workbook,
    build_zip,
    read_zip_members,
    write_to_bytes,
)

DURATIONS = [timedelta(minutes=90), timedelta(hours=26, seconds=5), timedelta(0)]
TIMES_OF_DAY = [time(0, 0, 30), time(9, 15), time(23, 59, 59)]
TIME_FRAME = pd.DataFrame({"wait": DURATIONS, "at": TIMES_OF_DAY})
# openpyxl stores no value for a formula.
FORMULA_WORKBOOK = build_workbook(
    cover=[["=1+1"]], data=[["a", "b", "y"], [1, 2, "no"], [2, "=A3*2", "yes"]]
)


def build_parquet(columns, **options):
    return write_to_bytes(partial(pq.write_table, pa.table(columns), **options))


def replace_in_workbook(workbook, old, new):
    """Return `workbook` with the bytes `old` replaced by `new` in its XML."""
    members = read_zip_members(workbook)
    assert any(old in content for content in members.values())
    return build_zip({name: content.replace(old, new) for name, content in members.items()})


def build_tar():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))
    return buffer.getvalue()


def build_sqlite_database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table t (a)")
        return connection.serialize()


@pytest.mark.parametrize(
    "content",
    [
        build_workbook(data=[["wait", "at"], *zip(DURATIONS, TIMES_OF_DAY, strict=True)]),
        TIME_FRAME.to_parquet(),
        build_parquet(
            {"wait": pa.array(DURATIONS, "duration[s]"), "at": pa.array(TIMES_OF_DAY, "time32[ms]")}
        ),
        TIME_FRAME.to_csv(index=False),
        TIME_FRAME.to_json(orient="records", lines=True, date_format="iso"),
        "wait,at\n1:30,12:00:30 AM\n26:00:05,9:15 am\n0:00,11:59:59 PM\n",
    ],
    ids=["workbook", "parquet", "coarser parquet", "pandas csv", "json", "spreadsheet csv"],
)
def test_read_table_converts_durations_and_times_of_day_to_seconds(file_factory, content):
    frame = read_table(file_factory(content))
    assert frame.to_dict("list") == {"wait": [5400, 93605, 0], "at": [30, 33300, 86399]}


def test_stream_table_converts_days_to_seconds_in_duration_column(file_factory):
    column_types = load_table(TIME_FRAME[["wait"]], target=None).types

    csv_path = file_factory("wait,n\n2 days,1\n-1 days +23:00:00,1\n")
    (batch,) = stream_table(csv_path, column_types)
    assert list(batch.frame["wait"]) == [172_800, -3600]

    workbook_path = file_factory(write_to_bytes(TIME_FRAME.to_excel))
    (batch,) = stream_table(workbook_path, column_types)
    assert list(batch.frame["wait"]) == [5400, 93605, 0]


def test_workbook_merged_cells_are_filled_except_captions(file_factory):
    sheet_rows = [
        ["shop", "a", "b", "y"],
        ["north", 1, 2, "no"],
        [None, 3, None, "yes"],
        ["Old shops"],
    ]
    workbook = build_workbook(["A2:A3", "B3:C3", "A4:D4"], data=sheet_rows)

    frame = read_table(file_factory(workbook), "y")

    assert frame.iloc[1].tolist() == ["north", 3, 3, "yes"]
    assert frame.iloc[2, 1:].isna().all()
    assert any("merged" in note for note in frame.attrs["notes"])


@pytest.mark.parametrize("target", ["y", "fee", None])
def test_workbook_two_row_header_is_merged(file_factory, target):
    sheet_rows = [
        ["id", "Money", None, "y"],
        [None, "amount", "fee", None],
        [1, 5, 6, "a"],
        [2, 7, 8, "b"],
    ]
    workbook = build_workbook(["A1:A2", "B1:C1", "D1:D2"], data=sheet_rows)

    frame = read_table(file_factory(workbook), target)

    assert list(frame.columns) == ["id", "amount", "fee", "y"]
    assert list(frame["amount"]) == [5, 7]


def test_first_data_row_of_text_is_not_merged_into_header(file_factory):
    text = "city,kind,amount,y,\nRome,,n/a,no,check\n" + "Oslo,a,1,no,\n" * 3
    assert len(read_table(file_factory(text), "y")) == 4


@pytest.mark.parametrize("value_xml", [b"<v></v>", b"", b"<v>0</v>"])
def test_workbook_unevaluated_formula_raises_with_cell_address(file_factory, value_xml):
    path = file_factory(replace_in_workbook(FORMULA_WORKBOOK, b"</f><v />", b"</f>" + value_xml))
    with pytest.raises(InputError, match="Cell B3 has a formula with no stored value"):
        read_table(path, "y")
    assert list(read_table(path, "y", skip_lines=3)["b"]) == [2]


def test_workbook_formulas_outside_table_or_in_skipped_totals_are_ignored(file_factory):
    sheet_rows = [["a", "y"], [1, "no", None, "=SUM(A:A)"], [2, "yes"], ["=SUM(A2:A3)", "Total"]]
    frame = read_table(file_factory(build_workbook(data=sheet_rows)), "y", totals="skip")
    assert list(frame["a"]) == [1, 2]


def test_workbook_cached_formula_values_are_read(file_factory):
    evaluated_to_four = replace_in_workbook(FORMULA_WORKBOOK, b"</f><v />", b"</f><v>4</v>")
    assert list(read_table(file_factory(evaluated_to_four), "y")["b"]) == [2, 4]

    evaluated_to_zero = replace_in_workbook(evaluated_to_four, b"<v>4", b"<v>0")
    evaluated_to_zero = replace_in_workbook(evaluated_to_zero, b'fullCalcOnLoad="1"', b"")
    assert list(read_table(file_factory(evaluated_to_zero), "y")["b"]) == [2, 0]

    empty_string = replace_in_workbook(FORMULA_WORKBOOK, b'<c r="B3">', b'<c r="B3" t="str">')
    np.testing.assert_array_equal(read_table(file_factory(empty_string), "y")["b"], [2, np.nan])


def test_workbook_error_cells_are_missing_and_noted(file_factory):
    workbook = build_workbook(data=[["a", "y"], [1.008, "no"], ["#DIV/0!", "yes"]])
    frame = read_table(file_factory(workbook), "y")
    np.testing.assert_array_equal(frame["a"], [1.008, np.nan])
    assert "Read '#DIV/0!' as missing: 'a'." in frame.attrs["notes"]


def test_parquet_int96_dates_beyond_nanosecond_range_are_read(file_factory):
    dates = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 1, 31)]
    content = build_parquet(
        {"until": dates}, use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert list(read_table(file_factory(content))["until"]) == dates


@pytest.mark.parametrize("frequency", ["M", "Q", "D", "Y"])
def test_read_table_converts_periods_to_start_dates(file_factory, frequency):
    frame = pd.DataFrame({"when": pd.PeriodIndex(["2024-01-01", None], freq=frequency)})
    parquet_path = file_factory(frame.to_parquet(), "t.parquet")
    feather_path = file_factory(write_to_bytes(frame.to_feather), "t")
    period_start = pd.Timestamp("2024-01-01")

    for source in (frame, parquet_path, feather_path):
        assert list(read_table(source)["when"]) == [period_start, pd.NaT]
    if frequency != "Y":  # In CSV, a year is indistinguishable from a number.
        assert read_table(file_factory(frame.to_csv(index=False)))["when"][0] == period_start


def test_parquet_named_range_index_becomes_column(file_factory):
    frame = pd.DataFrame({"a": [1, 2, 3]}, index=pd.RangeIndex(10, 16, 2, name="case"))
    (batch,) = stream_table(file_factory(frame.to_parquet()), {"a": ColumnType("number")})
    assert batch.raw_cells.to_pydict() == {"a": [1, 2, 3], "case": [10, 12, 14]}


def test_integers_beyond_float_precision_stay_distinct(file_factory):
    identifiers = [-9000000000000000001, -9000000000000000002, 9000000000000000001]
    frame = pd.DataFrame({"id": identifiers, "n": 1})
    contents = [
        frame.to_parquet(),
        frame.to_csv(index=False),
        frame.to_json(orient="records", lines=True),
    ]
    for content in contents:
        assert list(read_table(file_factory(content))["id"]) == list(map(str, identifiers))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_numeric_missing_token_matches_at_any_precision(dtype):
    frame = pd.DataFrame({"a": np.array([99.9, 1.5], dtype)})
    np.testing.assert_array_equal(read_table(frame, missing=99.9)["a"], [np.nan, 1.5])


def test_arrow_strings_are_inferred_and_dictionaries_stay_categorical(file_factory):
    cells = pa.array(["5%", "7%"])
    columns = {"a": cells, "b": cells.cast(pa.large_string()), "c": cells.dictionary_encode()}

    frame = read_table(file_factory(build_parquet(columns | {"d": [["x"], None]})))
    assert frame.iloc[0].tolist() == [0.05, 0.05, "5%", "['x']"]

    string_view_table = pa.table({"a": cells.cast(pa.string_view())})
    assert list(read_table(string_view_table)["a"]) == [0.05, 0.07]

    delta_encoded = build_parquet(
        columns, use_dictionary=False, column_encoding={"a": "DELTA_BYTE_ARRAY"}
    )
    assert list(read_table(file_factory(delta_encoded))["a"]) == [0.05, 0.07]


def test_arff_keel_dialect_is_read(file_factory):
    text = (
        "@relation yeast\n@attribute Mcg real [0.1, 1.0]\n@attribute Sex{1, 2}\n"
        "@attribute n integer[0,9]\n@attribute Class {positive, negative}\n"
        "@inputs Mcg, Sex, n\n@outputs Class\n@data\n"
        "1.008, 1, <null>, negative\n0.5, 2, 3, positive"
    )
    frame = read_table(file_factory(text, "yeast.dat"))
    assert [str(dtype) for dtype in frame.dtypes] == ["float64", "category"] * 2
    assert frame.iloc[1].tolist() == [0.5, "2", 3, "positive"]
    np.testing.assert_array_equal(frame[["Mcg", "n"]].iloc[0], [1.008, np.nan])


def test_arff_sparse_rows_escapes_and_declared_types_are_read(file_factory):
    text = (
        "@relation r\n@attribute 'a \\'b\\'' real\n@attribute zip string\n"
        "@attribute day date 'dd/MM/yyyy'\n@attribute y {'no way',yes}\n@data\n"
        "{0 2, 1 '007', 2 01/02/2024}\n{1 '5 %, or 6', 3 yes}\n{}\n"
    )
    frame = read_table(file_factory(text))
    assert list(frame.columns) == ["a 'b'", "zip", "day", "y"]
    assert frame.iloc[0].tolist() == [2, "007", pd.Timestamp("2024-02-01"), "no way"]
    assert frame.iloc[1].tolist() == [0, "5 %, or 6", pd.NaT, "yes"]


@pytest.mark.parametrize("attribute_index", ["-1", "-2", "-3", "2", "x"])
def test_arff_sparse_row_with_invalid_attribute_index_is_rejected(file_factory, attribute_index):
    header = "@relation r\n@attribute a real\n@attribute b real\n@data\n"
    path = file_factory(f"{header}{{0 1}}\n{{{attribute_index} 5}}\n")
    with pytest.raises(InputError, match="Line 6 has a value without a valid attribute index"):
        read_table(path)


def test_json_lines_nested_absent_and_mixed_values_are_read(file_factory):
    lines = ['{"a": 1, "card": {"type": "x"}}', "", '{"a": "N/A", "b": NaN}', '{"a": 2.5, "b": 3}']
    frame = read_table(file_factory("\r\n".join(lines).encode("utf-16")))
    np.testing.assert_array_equal(frame["a"], [1, np.nan, 2.5])
    np.testing.assert_array_equal(frame["b"], [np.nan, np.nan, 3])
    assert frame["card.type"].isna().tolist() == [False, True, True]


INVALID_CONTENT_BY_MESSAGE = {
    "Stata": write_to_bytes(EXPECTED_FRAME[["amount"]].to_stata),
    "pickle": gzip.compress(pickle.dumps(EXPECTED_FRAME)),
    "NumPy": write_to_bytes(partial(np.save, arr=np.zeros(3))),
    "ORC": EXPECTED_FRAME[["amount"]].to_orc(),
    "SQLite": build_sqlite_database(),
    "Zstandard": pa.compress(CLEAN_CSV.encode(), "zstd", asbytes=True),
    "tar": build_tar(),
    "HTML": EXPECTED_FRAME.to_html(),
    "one JSON document": EXPECTED_FRAME.to_json(date_format="iso"),
    "JSON document": EXPECTED_FRAME.to_json(orient="records", date_format="iso", indent=2),
    "LIBSVM": "+1 1:0.5 3:2\n-1 2:1\n",
    "Line 2 is not a JSON object.*`skip_lines=2`": '{"y": 1}\n{"y": \n',
    "Line 4 has 1 value for 2 attributes": "@attribute a real\n@attribute y real\n@data\n1",
    "no line @data": "@relation r\n@attribute y real\n",
    "truncated": FILE_VARIANTS["feather"][:-20],
}


@pytest.mark.parametrize("message", INVALID_CONTENT_BY_MESSAGE)
def test_read_table_error_names_unsupported_format_or_defect(file_factory, message):
    with pytest.raises(InputError, match=message):
        read_table(file_factory(INVALID_CONTENT_BY_MESSAGE[message]), "y")


@pytest.mark.parametrize(
    ("variant", "option", "value", "reason"),
    [
        ("clean", "sheet", 2, "is for a workbook, and this is delimited text"),
        ("parquet", "encoding", "cp1252", "is for delimited text, and this is Parquet"),
        ("workbook", "separator", ";", "this is a workbook"),
        ("feather", "no_header", True, "is for delimited text or a workbook"),
        ("arff", "header_line", 1, "this is ARFF"),
        ("json lines", "totals", "skip", "this is JSON Lines"),
        ("clean", "skip_lines", 99, "is out of range"),
        ("parquet", "skip_lines", 99, "is out of range"),
        ("workbook", "skip_lines", 99, "is out of range"),
        ("arff", "skip_lines", 99, "the last line is 15"),
    ],
)
def test_read_table_rejects_inapplicable_option(file_factory, variant, option, value, reason):
    with pytest.raises(InputError, match=f"`{option}.*{reason}"):
        read_table(file_factory(FILE_VARIANTS[variant]), **{option: value})
