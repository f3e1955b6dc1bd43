"""Writing tables to files and standard output."""

import csv
import gzip
import io
import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from costkit.errors import InputError
from costkit.io.writing import TableWriter
from costkit.text import make_unique_name

TABLE = pa.table({"name": ["Zoë", 'a "b", c', None], "p": [0.5, -1.0, None]})
EXPECTED_CSV = 'name,p\nZoë,0.5\n"a ""b"", c",-1\n,\n'
CELL_TEXTS = st.text('a,"\n\r =é', max_size=4)


def round_trip_csv(table, directory, *, verbatim):
    """Write `table` as CSV, and return its header and rows as the csv module parses them."""
    path = directory / "out.csv"
    TableWriter(path, verbatim).write([table])
    text = path.read_bytes().decode()
    return list(csv.reader(io.StringIO(text, newline="")))


def test_csv_to_stdout_quotes_only_where_needed(capsys):
    TableWriter().write([TABLE[:0], TABLE[:1], TABLE[1:]])
    assert capsys.readouterr().out == EXPECTED_CSV


@pytest.mark.parametrize("row_count", [0, 1, 3])
def test_json_to_stdout_is_one_array(capsys, row_count):
    TableWriter(as_json=True).write([TABLE[:0], TABLE[:row_count]])
    assert json.loads(capsys.readouterr().out) == TABLE[:row_count].to_pylist()


def test_write_selects_format_by_suffix(tmp_path):
    for name in ("t.csv.gz", "t.parquet", "t.tsv"):
        TableWriter(tmp_path / name).write([TABLE[:1], TABLE[1:]])
    assert gzip.decompress((tmp_path / "t.csv.gz").read_bytes()).decode() == EXPECTED_CSV
    assert pq.read_table(tmp_path / "t.parquet") == TABLE
    assert (tmp_path / "t.tsv").read_bytes().startswith(b"name\tp\n")
    with pytest.raises(InputError, match=r"Cannot write \.xlsx"):
        TableWriter(tmp_path / "t.xlsx").write([TABLE])


def test_csv_formats_timestamps_booleans_and_dictionaries_as_plain_text(tmp_path):
    days = [datetime(2024, 1, 31), datetime(2024, 1, 31, 9, 30)]
    table = pa.table({"d": days, "b": [True, None], "c": pa.array(["x", "y"]).dictionary_encode()})
    _, *data_rows = round_trip_csv(table, tmp_path, verbatim=False)
    assert data_rows == [["2024-01-31", "True", "x"], ["2024-01-31 09:30:00", "", "y"]]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =A1", '=F("a","b")'])
def test_csv_escapes_formulas_unless_verbatim(tmp_path, text):
    table = pa.table({text: ["-1", text]})
    escaped = "'" + text
    assert round_trip_csv(table, tmp_path, verbatim=False) == [[escaped], ["-1"], [escaped]]
    assert round_trip_csv(table, tmp_path, verbatim=True) == [[text], ["-1"], [text]]


def test_csv_does_not_escape_signed_amounts(tmp_path):
    texts = ["-1", "+2.5e-3", "-1.234,5", "-$5", "-5 €", "-7%", "-3 kg", "-", "-inf", "", "a=b"]
    _, *data_rows = round_trip_csv(pa.table({"x": texts}), tmp_path, verbatim=False)
    assert data_rows == [[text] for text in texts]


@given(st.lists(st.tuples(CELL_TEXTS, CELL_TEXTS)))
def test_verbatim_csv_round_trips_any_text(tmp_path_factory, cell_pairs):
    columns = [pa.array([pair[index] for pair in cell_pairs], pa.string()) for index in range(2)]
    table = pa.table(columns, names=["a", "a"])
    _, *data_rows = round_trip_csv(table, tmp_path_factory.getbasetemp(), verbatim=True)
    assert data_rows == [list(pair) for pair in cell_pairs]


def test_failed_write_preserves_existing_file(tmp_path):
    def iter_failing_batches():
        yield TABLE
        raise InputError("a bad row")

    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(InputError, match="a bad row"):
        TableWriter(tmp_path / "out.csv").write(iter_failing_batches())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_make_unique_name_appends_first_unused_suffix():
    assert make_unique_name("decision", ["a"]) == "decision"
    assert make_unique_name("decision", ["Decision ", "decision_2"]) == "decision_3"
