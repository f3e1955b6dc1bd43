"""Tables that exceed a size limit are rejected with bounded memory and CPU time."""

import gzip
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from costkit.io.limits import (
    DECOMPRESSION_ALLOWANCE_BYTES,
    MAX_CELL_LENGTH,
    MAX_COLUMNS,
    MAX_LINE_LENGTH,
)
from costkit.io.loading import read_table

from table_files import build_zip, read_zip_members, write_to_bytes

# Prints one line for each path in its arguments: the table's shape or the error message.
RESOURCE_LIMITED_SCRIPT = """
import resource, sys
from costkit.io.loading import read_table
from costkit.errors import InputError
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        print(read_table(path, "y").shape)
    except InputError as error:
        print(error)
"""
EXPECTED_MESSAGE_BY_FILE = {
    "sparse_sheet": "15,000,000 cells in a sheet",
    "shared_strings": "more than 250 MB",
    "dictionary_parquet": "more than 250 MB",
    "dictionary_feather": "more than 250 MB",
    "nested_parquet": "more than 250 MB",
    "many_columns": "20,001 columns",
    "long_cell": "line 3, column 'a', is longer than the limit",
    "long_line": "line is longer than the limit",
    "gzip": "decompresses to more than",
    "zip": "decompresses to more than",
    "empty_lines": "decompresses to more than",
    "full_size_sheet": "cells in a sheet",
    "distant_cell": "cells in a sheet",
}


def write_oversized_text_files(directory):
    (directory / "many_columns").write_text("y" + ",a" * MAX_COLUMNS + "\n1" + ",1" * MAX_COLUMNS)
    (directory / "long_cell").write_text("a,y\nb,1\n" + "x" * (MAX_CELL_LENGTH + 1) + ",0\n")
    (directory / "long_line").write_bytes(gzip.compress(b"a,y\n" + b"x" * 2 * MAX_LINE_LENGTH))

    repetitive_csv = b"a,y\n" + (b"1" * 97 + b",0\n") * (DECOMPRESSION_ALLOWANCE_BYTES // 80)
    (directory / "gzip").write_bytes(gzip.compress(repetitive_csv))
    (directory / "zip").write_bytes(build_zip({"t.csv": repetitive_csv}))

    header = ",".join(["y", *(f"c{index}" for index in range(500))]).encode()
    empty_lines = b"\n" * 2 * DECOMPRESSION_ALLOWANCE_BYTES
    (directory / "empty_lines").write_bytes(gzip.compress(header + empty_lines))


def build_sparse_workbook(**value_by_address):
    workbook = openpyxl.Workbook()
    for address, value in value_by_address.items():
        workbook.active[address] = value
    return write_to_bytes(workbook.save)


def write_oversized_workbooks(directory):
    (directory / "full_size_sheet").write_bytes(build_sparse_workbook(A1="y", XFD1048576=1))
    (directory / "distant_cell").write_bytes(build_sparse_workbook(XFD5000="y"))
    sparse_workbook = build_sparse_workbook(A1="y", AT1000000=1)
    (directory / "sparse_sheet").write_bytes(sparse_workbook)

    # Every cell refers to the same long shared string.
    rows_xml = "".join(
        f'<row><c r="A{row_number}" t="s"><v>0</v></c></row>' for row_number in range(1, 100_000)
    )
    replaced_members = {
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows_xml}</sheetData></worksheet>",
        "xl/sharedStrings.xml": "<sst><si><t>" + "x" * 30_000 + "</t></si></sst>",
    }
    members = read_zip_members(sparse_workbook) | replaced_members
    (directory / "shared_strings").write_bytes(build_zip(members))


def write_oversized_arrow_files(directory):
    repeated_string = pa.DictionaryArray.from_arrays(np.zeros(200_000, np.int8), ["x" * 50_000])
    parquet_options = {"store_schema": False, "write_statistics": False}

    table = pa.table({"y": repeated_string})
    pq.write_table(table, directory / "dictionary_parquet", **parquet_options)
    feather.write_feather(table, directory / "dictionary_feather")

    single_list = pa.ListArray.from_arrays([0, len(repeated_string)], repeated_string)
    pq.write_table(pa.table({"y": single_list}), directory / "nested_parquet", **parquet_options)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux resource limits")
def test_read_table_rejects_oversized_files_within_resource_limits(tmp_path):
    write_oversized_text_files(tmp_path)
    write_oversized_workbooks(tmp_path)
    write_oversized_arrow_files(tmp_path)

    command = [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, *EXPECTED_MESSAGE_BY_FILE]
    messages = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()

    for expected, message in zip(EXPECTED_MESSAGE_BY_FILE.values(), messages, strict=True):
        assert expected in message


def test_read_table_accepts_wide_table_and_cell_of_maximum_length(tmp_path):
    frame = pd.DataFrame(np.arange(6000).reshape(3, 2000)).add_prefix("c")
    frame = frame.assign(note=["é" * MAX_CELL_LENGTH, "b", "c"], y=list("aba"))
    frame.to_csv(tmp_path / "t.csv", index=False)

    actual = read_table(tmp_path / "t.csv", "y")

    assert actual.shape == (3, 2002)
    assert len(actual["note"][0]) == MAX_CELL_LENGTH
