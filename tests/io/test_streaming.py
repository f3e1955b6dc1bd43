"""Streaming a new file with the column types of the training file."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from costkit.errors import InputError
from costkit.io.cells.column import ColumnType
from costkit.io.formats import delimited
from costkit.io.loading import load_table
from costkit.io.options import ReadOptions
from costkit.io.streaming import stream_table
from costkit.text import normalize_value

TRAINING_TYPES = {
    "amount": ColumnType("number", convention=",", separator=";"),
    "day": ColumnType("date", convention="dmy"),
    "code": ColumnType("category"),
}


class StreamResult(NamedTuple):
    """All batches of a stream, concatenated."""

    raw_cells: pa.Table
    frame: pd.DataFrame


@pytest.fixture
def text_streamer(file_factory):
    """A function that writes text to a file, streams it and returns a `StreamResult`."""

    def stream_text(text, column_types=TRAINING_TYPES, notes=None, **options):
        path = file_factory(text)
        batches = list(stream_table(path, column_types, ReadOptions(**options), notes))
        assert all(len(batch.raw_cells) == len(batch.frame) for batch in batches)
        return StreamResult(
            pa.concat_tables(batch.raw_cells for batch in batches),
            pd.concat([batch.frame for batch in batches], ignore_index=True),
        )

    return stream_text


@pytest.mark.parametrize("plain_row_count", [0, 1, 300])
@pytest.mark.parametrize("separator", ",;\t")
def test_single_text_column_is_not_split(text_streamer, separator, plain_row_count):
    texts_with_separators = ["late; cold", 'a | b, "c"', "two\nlines; x\ty", "1;2"]
    texts = ["on time"] * plain_row_count + texts_with_separators
    csv_text = pd.DataFrame({"note": texts}).to_csv(index=False, sep=separator)

    result = text_streamer(csv_text, {"note": ColumnType("text")})

    assert result.frame["note"].tolist() == texts


def test_batch_has_unconverted_cells_and_frame_with_training_names(text_streamer):
    notes = []
    text = "Export\n; CODE ;extra;Day;amount\n0;03; x ;2024-01-31;1,50 €\n"

    result = text_streamer(text, notes=notes)

    assert result.raw_cells.to_pylist() == [
        {"": "0", " CODE ": "03", "extra": " x ", "Day": "2024-01-31", "amount": "1,50 €"}
    ]
    assert result.frame.to_dict("records") == [
        {"amount": 1.5, "day": pd.Timestamp("2024-01-31"), "code": "03"}
    ]
    assert "semicolon" in notes[0]
    assert any("€" in note for note in notes)


@pytest.mark.parametrize(
    ("amount", "day"),
    [
        ("1.008", "01/02/2024"),
        ("1008.0", "1 Feb 2024"),
        ("1008,0", "45323"),
        ("1,008.00", "20240201"),
    ],
)
def test_single_row_uses_training_convention_where_ambiguous(text_streamer, amount, day):
    frame = text_streamer(f"amount;day;code\n{amount};{day};1\n").frame
    assert frame["amount"][0] == 1008
    assert frame["day"][0] == pd.Timestamp("2024-02-01")


def test_inferred_convention_overrides_training_convention(text_streamer):
    frame = text_streamer("amount,day,code\n1.008,01/02/2024,1\n2.5,01/31/2024,1\n").frame
    assert frame["amount"][0] == 1.008
    assert frame["day"][0] == pd.Timestamp("2024-01-02")


@pytest.mark.parametrize(
    ("training_text", "new_text", "expected"),
    [
        ("a;y\n0,5;1\n", "a,b\n1.008,x\n", 1.008),
        ("a,y\n0.5,1\n", "a;b\n1,008;x\n", 1.008),
        ("a,y\n0.5,1\n", "a;b\n1.008;x\n", 1.008),
        ('a,y\n"0,5",1\n', "a,b\n1.008,x\n", 1008),
        ("a;y\n0.5;1\n", "a;b\n1,008;x\n", 1008),
    ],
)
def test_changed_separator_implies_its_usual_decimal_mark(
    text_streamer, file_factory, training_text, new_text, expected
):
    column_types = load_table(file_factory(training_text, "training.csv"), target="y").types
    assert text_streamer(new_text, {"a": column_types["a"]}).frame["a"][0] == expected


def test_floats_in_mixed_column_ignore_training_decimal_comma(tmp_path):
    frame = pd.DataFrame({"amount": [1.008, "N/A"]})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    for source in (frame, tmp_path / "t.xlsx"):
        (batch,) = stream_table(source, {"amount": TRAINING_TYPES["amount"]})
        np.testing.assert_array_equal(batch.frame["amount"], [1.008, np.nan])


def test_convention_of_first_batch_applies_to_later_batches(text_streamer, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 50)
    column_types = {"amount": ColumnType("number", convention=",", separator=",")}
    ambiguous_rows = "1.008,x\n" * 40

    point_first = "amount,b\n2.5,x\n" + ambiguous_rows
    assert text_streamer(point_first, column_types).frame["amount"].max() == 2.5

    point_last = "amount,b\n" + ambiguous_rows + "2.5,x\n"
    with pytest.raises(InputError, match=r"Line 42 has '2.5'.*`decimal=','`"):
        text_streamer(point_last, column_types)
    assert text_streamer(point_last, column_types, decimal=".").frame["amount"].max() == 2.5


def test_numeric_levels_have_same_keys_in_every_format(tmp_path):
    frame = pd.DataFrame({"code": [1, 2, 3, None], "n": 1})
    (tmp_path / "t.csv").write_text("code,n\n1,1\n2,1\n03,1\n,1\n")
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    frame.to_parquet(tmp_path / "t.parquet")

    for source in (frame, frame.astype("category"), *tmp_path.iterdir()):
        (batch,) = stream_table(source, {"code": TRAINING_TYPES["code"]})
        assert [normalize_value(level) for level in batch.frame["code"].dropna()] == ["1", "2", "3"]


def test_empty_rows_of_dataframe_are_kept():
    frame = pd.DataFrame({"amount": [None, 1.0]})
    (batch,) = stream_table(frame, {"amount": TRAINING_TYPES["amount"]})
    np.testing.assert_array_equal(batch.frame["amount"], [np.nan, 1])


def test_training_missing_tokens_apply_to_new_file(text_streamer):
    result = text_streamer("a,b\nrefused,1\n", {"a": ColumnType("number", missing=["Refused"])})
    assert result.frame["a"].isna().all()


def test_text_in_numeric_column_raises_with_location(text_streamer):
    with pytest.raises(InputError, match="Line 2 has 'lots' in column 'amount'"):
        text_streamer("amount,day,code\nlots,,\n")


def test_missing_columns_are_listed_in_error(text_streamer):
    with pytest.raises(InputError, match=r"lacks the columns 'amount', 'code'.*'amout'"):
        text_streamer("amout,day\n1,2024-01-01\n")
    with pytest.raises(InputError, match="lacks the column 'b'"):
        text_streamer("B,c\n1,2\n", dict.fromkeys("bB", ColumnType("number")))


def test_duplicate_names_raise_only_if_requested(text_streamer):
    text = "a,x,x\n1,2,3\n"
    result = text_streamer(text, {"a": ColumnType("number")})
    assert result.raw_cells.column_names == ["a", "x", "x"]
    with pytest.raises(InputError, match="columns 2 and 3"):
        text_streamer(text, {"x": ColumnType("number")})


def test_no_requested_columns_gives_frame_without_columns(text_streamer):
    result = text_streamer("a;b\n1,5;x\n2;z\n", {})
    assert result.raw_cells.shape == (2, 2)
    assert result.frame.shape == (2, 0)


def test_source_without_rows_gives_one_empty_batch(text_streamer, tmp_path):
    column_types = TRAINING_TYPES | {"note": ColumnType("text")}
    result = text_streamer("amount,day,code,note\n", column_types)
    assert result.raw_cells.shape == (0, 4)
    assert result.frame.shape == (0, 4)

    result.frame.to_parquet(tmp_path / "t.parquet")
    result.frame.to_excel(tmp_path / "t.xlsx", index=False)
    for source in (result.frame, tmp_path / "t.parquet", tmp_path / "t.xlsx"):
        assert [batch.frame.shape for batch in stream_table(source, column_types)] == [(0, 4)]


def test_load_table_raw_cells_align_with_frame(file_factory):
    path = file_factory(",Price ,y\n0,$1.50,a\n\n1,$2,b\n")
    table = load_table(path, target="y", keep_raw=True)
    assert table.raw_cells[table.column_indices["Price"]].to_pylist() == ["$1.50", "$2"]
    assert list(table.frame["Price"]) == [1.5, 2]


def test_single_column_keeps_empty_cells_but_not_empty_lines(text_streamer):
    text = pd.DataFrame({"note": ["a; b", None, "c"]}).to_csv(index=False)
    result = text_streamer(text + "\n", {"note": ColumnType("text")})
    assert result.frame["note"].isna().tolist() == [False, True, False]


def test_unitless_percentages_are_fractions_or_raise_if_too_large(text_streamer):
    column_types = load_table(pd.DataFrame({"rate": ["12.5%", "3%"]}), target=None).types
    for cell in ("12.5%", "0.125"):
        assert list(text_streamer(f"rate,n\n{cell},1\n", column_types).frame["rate"]) == [0.125]

    with pytest.raises(InputError, match=r"Line 2 has '12\.5'.*held percentages"):
        text_streamer("rate,n\n12.5,1\n", column_types)
    with pytest.raises(InputError, match=r"Row 1 has '12\.5'.*held percentages"):
        next(stream_table(pd.DataFrame({"rate": [12.5]}), column_types))


def test_training_code_page_decodes_short_non_unicode_file(file_factory):
    training_path = file_factory("a,y\nWrocław,1\n".encode("cp1250"))
    options = ReadOptions(encoding="cp1250")
    column_types = load_table(training_path, target="y", options=options).types

    for encoding in ("cp1250", "utf-8", "utf-16"):
        (batch,) = stream_table(file_factory("a,y\nę,1\n".encode(encoding)), column_types)
        assert list(batch.frame["a"]) == ["ę"]
