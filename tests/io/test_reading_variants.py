"""The result of reading a table is independent of its source, encoding and layout."""

import hashlib
import inspect
import io
import json
import sys
from dataclasses import asdict, fields

import numpy as np
import pandas as pd
import pytest

from costkit.errors import InputError
from costkit.io.cells.column import ColumnType
from costkit.io.files import ensure_rereadable
from costkit.io.formats import delimited
from costkit.io.loading import load_table, read_table
from costkit.io.options import ReadOptions

from table_files import CLEAN_CSV, EXPECTED_FRAME, FILE_VARIANTS


def patch_stdin(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_read_table_with_target_gives_same_frame_for_every_variant(file_factory, variant):
    frame = read_table(file_factory(FILE_VARIANTS[variant]), "Churn")
    pd.testing.assert_frame_equal(frame, EXPECTED_FRAME)


# Only a target can select one of several sheets.
@pytest.mark.parametrize(
    "variant", [variant for variant in FILE_VARIANTS if variant != "workbook with a cover"]
)
def test_read_table_without_target_gives_same_frame_for_every_variant(file_factory, variant):
    frame = read_table(file_factory(FILE_VARIANTS[variant]))
    pd.testing.assert_frame_equal(frame, EXPECTED_FRAME)


@pytest.mark.parametrize(
    "content",
    [CLEAN_CSV.encode(), FILE_VARIANTS["gzip"], FILE_VARIANTS["parquet"]],
    ids=["csv", "gzip", "parquet"],
)
def test_load_table_reads_standard_input(monkeypatch, content):
    patch_stdin(monkeypatch, content)

    table = load_table("-", target="churn")

    pd.testing.assert_frame_equal(table.frame, EXPECTED_FRAME)
    assert table.name == "stdin"
    assert table.digest == hashlib.sha256(content).hexdigest()


def test_ensure_rereadable_passes_through_frames_and_files(file_factory):
    for source in (EXPECTED_FRAME, file_factory(CLEAN_CSV)):
        with ensure_rereadable(source) as readable_source:
            assert readable_source is source


def test_ensure_rereadable_copies_standard_input_to_temporary_file(monkeypatch):
    patch_stdin(monkeypatch, CLEAN_CSV.encode())
    with ensure_rereadable("-") as copy_path:
        for _ in range(2):
            pd.testing.assert_frame_equal(read_table(copy_path), EXPECTED_FRAME)
    assert not copy_path.exists()


def test_read_table_parameters_match_read_options_fields():
    parameters = inspect.signature(read_table).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}

    assert list(defaults) == ["source", "target", *(field.name for field in fields(ReadOptions))]
    assert all(defaults[field.name] == field.default for field in fields(ReadOptions))


def test_read_table_converts_string_dataframe_without_mutating_it():
    frame = pd.read_csv(io.StringIO(CLEAN_CSV), dtype=object, keep_default_na=False)
    original = frame.copy()

    pd.testing.assert_frame_equal(read_table(frame, "churn"), EXPECTED_FRAME)

    pd.testing.assert_frame_equal(frame, original)
    assert not frame.attrs


def test_read_table_converts_unusual_pandas_dtypes():
    frame = pd.DataFrame(
        {
            "mixed": [1, "2.5", None],
            "nullable": pd.array([1, None, 3], "Int64"),
            "wait": pd.to_timedelta([1, 2, None], unit="min"),
            "zoned": pd.date_range("2024-01-01 01:00", periods=3, tz="Europe/Paris"),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "band": pd.cut([1, 5, 9], [0, 4, 10]),
            "lists": [[1], [], None],
            7: [True, False, True],
        },
        index=pd.Index(["a", "b", "c"], name="key"),
    )

    actual = read_table(frame, 7)

    np.testing.assert_array_equal(actual["mixed"], [1, 2.5, np.nan])
    np.testing.assert_array_equal(actual["nullable"], [1, np.nan, 3])
    np.testing.assert_array_equal(actual["wait"], [60, 120, np.nan])
    assert actual["zoned"][0] == actual["month"][0] == pd.Timestamp("2024-01-01")
    assert list(actual["band"]) == ["(0, 4]", "(4, 10]", "(4, 10]"]
    assert list(actual["7"]) == ["True", "False", "True"]
    assert list(actual["key"]) == ["a", "b", "c"]


def test_reading_a_read_table_result_preserves_values_and_types(file_factory):
    path = file_factory("price;day;code;y\n1,5 €;31/01/2024;01;a\n2 €;01/02/2024;2;b\n")
    from_file = load_table(path, target="y", options=ReadOptions(categorical=["code"]))

    from_frame = load_table(read_table(path, "y", categorical="code"), target="y")

    pd.testing.assert_frame_equal(from_frame.frame, from_file.frame)
    assert from_frame.types == from_file.types
    for column_type in from_file.types.values():
        serialized = json.dumps(asdict(column_type))
        assert ColumnType(**json.loads(serialized)) == column_type


def test_load_table_notes_report_every_adjustment(file_factory):
    text = "Title\n,amount;x,y\n0,N/A,Yes\n\n1,5 €,YES \n"

    table = load_table(file_factory(text.encode("cp1252"), "sales.2024.csv"), target="y")

    notes = " ".join(table.notes)
    fragments = ["cp1252", "comma", "1 line above", "1 empty row", "index", "'N/A'", "€", "YES"]
    for fragment in fragments:
        assert fragment in notes
    assert table.name == "sales.2024"
    assert len(table.frame) == 2
    assert table.weights is None


@pytest.mark.parametrize("cell", ["€5", "₹500", "涪恐喉戒", "Łódź", "۱۲٫۵ ✅"])
def test_utf8_with_many_symbols_is_not_detected_as_code_page(file_factory, cell):
    path = file_factory("id,city,amount,y\n" + f"1,{cell},2.5,no\n" * 60)
    assert list(read_table(path, "city")["city"].cat.categories) == [cell]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1256", "شهر,مبلغ,تقلب\nتهران,1,بله\nمشهد,2,نه\n"),
        ("utf-8", "شهر,مبلغ,تقلب\nتهران,1,بله\nمشهد,2,نه\n"),
        ("cp1251", "город,сумма,отток\nПермь,1,да\nКазань,2,нет\n"),
        ("cp1250", "miasto,kwota,y\nŁódź,1,tak\nGdańsk,2,nie\n"),
        ("cp1254", "şehir,tutar,sonuç\nİstanbul,1,hayır\nMuğla,2,evet\n"),
        ("cp932", "都市,金額,解約\n東京,1,いいえ\n大阪,2,はい\n"),
    ],
)
def test_encoding_is_detected_for_non_english_text(file_factory, encoding, text):
    header, first_row, _ = (line.split(",") for line in text.splitlines())

    frame = read_table(file_factory(text.encode(encoding)), header[2])

    assert list(frame.columns) == header
    assert list(frame.iloc[0]) == [first_row[0], 1, first_row[2]]


@pytest.mark.parametrize("encoding", ["cp1250", "cp1252"])
def test_pound_amount_is_numeric_in_either_latin_code_page(file_factory, encoding):
    path = file_factory("fee,y\n£5,a\n".encode("cp1252"))
    assert read_table(path, encoding=encoding)["fee"][0] == 5


@pytest.mark.parametrize(
    ("encoding", "cell"),
    [("cp1251", "Казань"), ("cp1252", "£5 or 7°C"), ("cp1252", "it\u2019s late")],
)
def test_code_page_is_detected_from_one_non_ascii_column(file_factory, encoding, cell):
    row = f"Month-to-month,Electronic check,No internet service,{cell}\n"
    text = "contract,payment,service,y\n" + row * 30
    assert set(read_table(file_factory(text.encode(encoding)), "y")["y"]) == {cell}


def test_utf8_is_decoded_after_megabytes_of_ascii(file_factory):
    text = "n,y\n" + f"1,{'a' * 997}\n" * 4100 + "2,Köln\n"
    assert read_table(file_factory(text), "y")["y"].iloc[-1] == "Köln"


@pytest.mark.parametrize("block_size", [30, 47, 4000])
def test_quoted_line_breaks_are_parsed_across_blocks(file_factory, monkeypatch, block_size):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", block_size)
    multiline_rows = "".join(f'{index},a,"one\r\n""two"", {index % 2}"\r\n' for index in range(30))
    text = "x,y,note\r\n" + "0,a,plain\r\n" * 5 + multiline_rows

    frame = read_table(file_factory(text), "y")

    assert list(frame["note"][5:7]) == ['one\r\n"two", 0', 'one\r\n"two", 1']
    assert list(frame["x"][5:]) == list(range(30))
    with pytest.raises(InputError, match="Line 67 has 2 cells"):
        read_table(file_factory(text + "1,a\r\n"), "y")


@pytest.mark.parametrize("block_size", [40, 53, 4000])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_irregular_rows_keep_their_order_and_line_numbers(
    file_factory, monkeypatch, block_size, newline
):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", block_size)
    regular_lines = [f"{index},a," for index in range(8)]
    irregular_lines = ["", "8,a", " ", '9,"b', "", 'c",', '"a', 'footer"', "10,a,", "Total,"]
    path = file_factory(newline.join(["x,y,", *regular_lines, *irregular_lines]))
    with pytest.raises(InputError, match="Line 16 has 1 cell"):
        read_table(path, "y")

    frame = read_table(path, "y", skip_lines=16, totals="skip")

    assert list(frame["x"]) == list(range(11))
    notes = set(frame.attrs["notes"])
    assert {"Left out 2 empty rows.", "Left out the totals in line 19."} < notes


def test_spaces_inside_quotes_are_kept_when_spaces_follow_separators(file_factory):
    frame = read_table(file_factory('n, y\n1, "a, ""b"", c"\n'))
    assert list(frame["y"]) == ['a, "b", c']


@pytest.mark.parametrize(
    "text", [",a,fraud,\n0,1,fraud,\n1,2,ok,\n", "a,,fraud\n1,5,fraud\n2,6,ok\n"]
)
def test_row_with_label_equal_to_target_name_is_not_the_header(file_factory, text):
    assert list(read_table(file_factory(text), "fraud")["fraud"]) == ["fraud", "ok"]


def test_quote_inside_unquoted_cell_is_literal(file_factory):
    frame = read_table(file_factory('size,y\n5" nail,a\n6" nail,b\n'))
    assert list(frame["size"]) == ['5" nail', '6" nail']


def test_commas_in_single_numeric_column_are_decimal_marks(file_factory):
    assert list(read_table(file_factory("score\n0,5\n0,25\n"))["score"]) == [0.5, 0.25]


def test_resolve_column_prefers_exact_case_and_suggests_similar_name(file_factory):
    table = load_table(file_factory("b,B,Class ,y\n1,2,3,a\n"), target="y")
    assert [table.resolve_column(name) for name in ("b", "B", " class")] == ["b", "B", "Class"]
    with pytest.raises(InputError, match="Did you mean 'Class'"):
        table.resolve_column("clas")
