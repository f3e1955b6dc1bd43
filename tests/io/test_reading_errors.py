"""An ambiguous or malformed table raises an error that names the option to resolve it."""

import gzip
import re
from typing import NamedTuple

import pytest

from costkit.errors import InputError, convert_parameters_to_options
from costkit.io.loading import read_table

from table_files import CLEAN_CSV, FILE_VARIANTS, build_workbook, build_zip


class ResolvableError(NamedTuple):
    """A file that raises an error, and has two rows once `option` is set to `value`."""

    content: str | bytes
    cli_message: str
    option: str
    value: object


RESOLVABLE_ERRORS = {
    "long row": ResolvableError(
        "a,y\n1,no\n2,5,no\n3,yes\n", r"Line 3 has 3 cells.*--skip-line 3", "skip_lines", [3]
    ),
    "short row": ResolvableError(
        "a,b,y\n1,1,no\n\n2\n3,1,yes\n", r"Line 4 .*'b'.*--skip-line 4", "skip_lines", [4]
    ),
    "totals row": ResolvableError(
        "a,n,y\nx,1,0\nz,2,1\nTotal,3,1\n", r"Line 4 .*'a'.*--totals", "totals", "skip"
    ),
    "duplicate names": ResolvableError(
        "a,a,y\n1,2,no\n3,4,yes\n", r"line 1.*1 and 2.*--rename-r", "rename_repeats", True
    ),
    "ambiguous date order": ResolvableError(
        "d,y\n1/2/2024,0\n3/4/2024,1\n", r"Line 2.*'d'.*--date-order", "date_order", "dmy"
    ),
    "ambiguous decimal mark": ResolvableError(
        "a;y\n5;0\n1.008;1\n", r"Line 3 has '1.008' in column 'a'.*--decimal", "decimal", ","
    ),
    "unusual separator": ResolvableError(
        "a:y\n1:0\n2:1\n", "no column 'y'.*--separator", "separator", ":"
    ),
    "ambiguous sheet": ResolvableError(
        build_workbook(a=[["y"], [1]], b=[["y"], [0], [1]]), "'a', 'b'.*--sheet", "sheet", "B"
    ),
    "control characters": ResolvableError(
        "a,y\n\1,0\n\2,1\n", "cannot be detected.*--encoding", "encoding", "utf-8"
    ),
}


@pytest.mark.parametrize("case", RESOLVABLE_ERRORS.values(), ids=list(RESOLVABLE_ERRORS))
def test_read_table_error_names_the_option_that_resolves_it(file_factory, case):
    path = file_factory(case.content)
    with pytest.raises(InputError, match=f"`{case.option}[`=]") as error_info:
        read_table(path, "y")
    assert re.search(case.cli_message, convert_parameters_to_options(str(error_info.value)))
    assert len(read_table(path, "y", **{case.option: case.value})) == 2


def test_total_label_is_data_if_repeated_or_with_totals_keep(file_factory):
    repeated_label = file_factory("brand,n,y\nTotal,1,0\nShell,2,1\nTotal,3,1\n")
    assert len(read_table(repeated_label, "y")) == 3

    last_row_label = file_factory("brand,n,y\nShell,2,1\nTotal,3,1\n")
    assert len(read_table(last_row_label, "y", totals="keep")) == 2


@pytest.mark.parametrize("target", ["class", "1.", None])
def test_read_table_requires_no_header_if_first_row_has_values(file_factory, target):
    path = file_factory("1/31/1998,0.8,0.8,1.\n2/1/1998,?,1.5,0.\n")
    with pytest.raises(InputError, match=r"Line 1 holds values.*`no_header=True`.*column4"):
        read_table(path, target)

    frame = read_table(path, "column4", no_header=True)
    assert list(frame["column4"]) == ["1.", "0."]


def test_numeric_names_are_accepted_with_target_or_header_line(file_factory):
    path = file_factory("0,1,y\n5,6,a\n")
    assert list(read_table(path, "y").columns) == ["0", "1", "y"]
    assert list(read_table(path, header_line=1).columns) == ["0", "1", "y"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,y\n", {}, "no rows"),
        ('y,b\n1,"x\n0,z\n1,w\n', {}, "quote opens in line 2"),
        ('a,b,y\n1,"x,0\n2,z,1\n3,"w,1\n', {}, "quote opens in line 2"),
        ('y,"b\n1,x\n0,z\n', {}, "quote opens in line 1"),
        ("a,b,y\n1,2,3\n1,2,3\n1,2,5,\n1,2,3\n1,2,3\n", {}, "Line 4 has 4 cells"),
        (gzip.compress(CLEAN_CSV.encode())[:-20], {}, "truncated"),
        (FILE_VARIANTS["parquet"][:-20], {}, "truncated"),
        (FILE_VARIANTS["workbook"][:-200], {}, "truncated"),
        (build_zip({"a.csv": CLEAN_CSV, "b.csv": CLEAN_CSV}), {}, "'a.csv', 'b.csv'"),
        (FILE_VARIANTS["workbook"], {"sheet": "date"}, "Did you mean 'data'"),
        (
            FILE_VARIANTS["windows code page"],
            {"encoding": "utf-8"},
            "not in one encoding.*`encoding`",
        ),
        (CLEAN_CSV, {"encoding": "utf-9"}, "no encoding 'utf-9'"),
        (CLEAN_CSV, {"decimal": ";"}, "`decimal` is"),
        (CLEAN_CSV, {"separator": "::"}, "`separator` is"),
        (CLEAN_CSV, {"header_line": 40}, "`header_line`"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_read_table_rejects_malformed_file_or_invalid_option(
    file_factory, content, options, message
):
    with pytest.raises(InputError, match=message):
        read_table(file_factory(content), "y", **options)


def test_error_line_number_counts_empty_lines_and_quoted_line_breaks(file_factory):
    text = "a,y\n" + "1,0\n\n" * 150_000 + '2,"x\nz"\n3\n'
    with pytest.raises(InputError, match="Line 300004 has 1 cell"):
        read_table(file_factory(text), "y")


def test_read_table_error_names_nonexistent_path(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent\.csv"):
        read_table(tmp_path / "absent.csv")
