"""A random table that is written in a random format is read back unchanged."""

import csv
import gzip

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from costkit.io.loading import read_table

from table_files import build_workbook, build_zip, convert_to_sheet_rows

LEVELS = ["NA", "None", "a;b", "c, d", 'say "hi"', "two\nlines", "Zoë", "تهران", "x|y", "=1+1"]


@st.composite
def generate_frames(draw):
    """Generate frames whose first row determines the decimal mark and the date order."""
    row_count = draw(st.integers(1, 12))

    def draw_column(elements):
        return draw(st.lists(elements, min_size=row_count, max_size=row_count))

    thousandths = st.integers(-(10**10), 10**10).map(lambda number: number / 1000)
    amounts = [0.5, *draw_column(thousandths | st.just(np.nan))]
    counts = [1.0, *draw_column(st.integers(0, 10**7))]
    levels = ["NA", "EU", *draw_column(st.sampled_from(LEVELS))[1:]]
    day_offsets = pd.to_timedelta([0, *draw_column(st.integers(0, 999))], "D")
    labels = ["no", *draw_column(st.sampled_from(["yes", "no"]))]
    frame = pd.DataFrame(
        {
            "amount, net": amounts,
            "count": counts,
            "Größe": levels,
            "day": pd.Timestamp("2020-01-31") + day_offsets,
            "y": labels,
        }
    )
    return frame[draw(st.permutations(list(frame.columns)))]


@st.composite
def generate_delimited_contents(draw, frame):
    """Generate `frame` as encoded delimited text, with random formatting."""
    # Each pair is a decimal mark and a thousands separator.
    mark_translation = str.maketrans(".,", draw(st.sampled_from([".,", ",.", ", ", ".'"])))
    number_format = draw(st.sampled_from(["{:.15g}", "{:,.15g}", "${:,.15g}", "{:.15g} €"]))
    newline = draw(st.sampled_from(["\n", "\r\n"]))
    title = draw(st.sampled_from(["", "Report" + newline * 2]))
    body = frame.to_csv(
        sep=draw(st.sampled_from(",;\t|")),
        index=draw(st.booleans()),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        na_rep=draw(st.sampled_from(["", "?", "N/A", "#DIV/0!"])),
        float_format=lambda number: number_format.format(number).translate(mark_translation),
        date_format=draw(st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y"])),
        lineterminator=newline,
    )
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
    return (title + body).encode(encoding)


@st.composite
def generate_file_contents(draw, frame):
    """Generate `frame` as the bytes of a file, most often as plain text."""
    container = draw(st.sampled_from(["text", "text", "text", "gzip", "zip", "parquet", "xlsx"]))
    if container == "parquet":
        return frame.to_parquet()
    if container == "xlsx":
        # The space stops openpyxl from writing a formula.
        return build_workbook(data=convert_to_sheet_rows(frame.replace("=1+1", " =1+1")))

    content = draw(generate_delimited_contents(frame))
    if container == "gzip":
        return gzip.compress(content)
    if container == "zip":
        return build_zip({"t": content})
    return content


@settings(max_examples=150)
@given(st.data())
def test_read_table_round_trips_random_frame_in_random_format(tmp_path_factory, data):
    frame = data.draw(generate_frames())
    path = tmp_path_factory.getbasetemp() / "random"
    path.write_bytes(data.draw(generate_file_contents(frame)))

    actual = read_table(path, "y").astype({"Größe": "str", "y": "str"})

    expected = frame.astype({"day": "datetime64[us]"})
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
